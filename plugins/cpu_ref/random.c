#include "../common/random.h"
#include "ref.h"

graft_status graft_ref_random(const graft_node *node, const graft_call *call,
                              graft_reason *reason) {
    (void)reason;
    random_stream stream = random_stream_of(node, call);
    float numbers[RANDOM_BLOCK];
    ref_range part = ref_part(call, graft_element_count(node->outputs[0]));
    for (int64_t i = part.begin; i < part.end; i++) {
        if (i == part.begin || i % RANDOM_BLOCK == 0)
            random_block(&stream, i / RANDOM_BLOCK, numbers);
        ref_store(node->outputs[0], i, numbers[i % RANDOM_BLOCK]);
    }
    return GRAFT_OK;
}
