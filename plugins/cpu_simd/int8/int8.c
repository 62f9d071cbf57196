#include "../dequantize.h"
#include "blocks.h"
#include "elementwise.h"
#include "layer.h"
#include "pool.h"

size_t simd_fusable_nodes(const simd_isas *isas, const graft_step *step) {
    int8_layer layer;
    size_t count = 1;
    if (simd_widens_in_each_run(isas->floats, step, 0))
        return count;
    /* A layer's own weights lie inside it. */
    if (int8_match_layer(step, 0, &layer))
        count = layer.chain.end;
    while (count < step->node_count && !int8_match_layer(step, count, &layer) &&
           !int8_match_pool(step, count) && !simd_widens_in_each_run(isas->floats, step, count))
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
    else if (int8_match_blocks(step))
        *status = int8_prepare_blocks(isas, step, reason);
    else
        return false;
    return true;
}
