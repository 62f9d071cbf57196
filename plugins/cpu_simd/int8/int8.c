#include "elementwise.h"
#include "layer.h"
#include "pool.h"

size_t simd_nodes_before_int8(const graft_step *step) {
    int8_layer layer;
    size_t count = 1;
    while (count < step->node_count && !int8_match_layer(step, count, &layer) &&
           !int8_match_pool(step, count))
        count++;
    return count;
}

bool simd_prepare_int8(const simd_isas *isas, graft_step *step, graft_status *status,
                       graft_reason *reason) {
    int8_layer layer;
    int8_dynamic dynamic;
    if (int8_match_layer(step, 0, &layer))
        *status = int8_prepare_layer(isas, step, reason);
    else if (int8_match_pool(step, 0))
        *status = int8_prepare_pool(step, reason);
    else if (int8_match_chain(step, &layer.chain))
        *status = int8_prepare_chain(isas, &layer.chain, step, reason);
    else if (int8_match_dynamic(step, &dynamic))
        *status = int8_prepare_dynamic(isas, &dynamic, step, reason);
    else
        return false;
    return true;
}
