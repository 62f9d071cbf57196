#include "ops.h"

#include <inttypes.h>

typedef struct gather_stage {
    simd_stage head;
    const graft_tensor *x, *indices, *y;
    size_t outer, index_count, slice_bytes;
    int64_t size; /* of the axis */
} gather_stage;

static int64_t index_at(const graft_tensor *indices, size_t i) {
    return indices->dtype == GRAFT_I32 ? ((const int32_t *)indices->data)[i]
                                       : ((const int64_t *)indices->data)[i];
}

static graft_status check_indices(const simd_stage *head, graft_reason *reason) {
    const gather_stage *stage = (const gather_stage *)head;
    for (size_t i = 0; i < stage->index_count; i++) {
        int64_t index = index_at(stage->indices, i);
        if (index < -stage->size || index >= stage->size)
            return graft_fail(reason, GRAFT_INVALID, NULL,
                              "index %" PRId64 " is out of range for an axis of size %" PRId64,
                              index, stage->size);
    }
    return GRAFT_OK;
}

static void run_gather(const simd_stage *head, const simd_job *job) {
    const gather_stage *stage = (const gather_stage *)head;
    size_t bytes = stage->slice_bytes;
    simd_range share = simd_share(stage->outer * stage->index_count, job->piece, job->pieces);
    size_t outer = share.first / stage->index_count, i = share.first % stage->index_count;
    for (size_t slice = share.first; slice < share.end; slice++) {
        int64_t index = index_at(stage->indices, i);
        size_t source = outer * stage->size + (index < 0 ? index + stage->size : index);
        char *to = (char *)stage->y->data + slice * bytes;
        const char *from = (const char *)stage->x->data + source * bytes;
        if (bytes == sizeof(float))
            memcpy(to, from, sizeof(float));
        else
            memcpy(to, from, bytes);
        if (++i == stage->index_count) {
            i = 0;
            outer++;
        }
    }
}

void simd_plan_gather(simd_plan *plan, const graft_node *node) {
    const graft_tensor *x = node->inputs[0];
    int64_t axis = graft_attr_int(node, "axis");
    gather_stage stage = {
        .head = {run_gather, check_indices, .work = graft_element_count(node->outputs[0])},
        .x = x,
        .indices = node->inputs[1],
        .y = node->outputs[0],
        .outer = 1,
        .index_count = graft_element_count(node->inputs[1]),
        .slice_bytes = graft_dtype_size(x->dtype),
        .size = x->shape[axis],
    };
    for (int i = 0; i < x->rank; i++)
        if (i != axis)
            *(i < axis ? &stage.outer : &stage.slice_bytes) *= x->shape[i];
    plan->all_dense = true;
    simd_add_stage(plan, &stage, sizeof stage);
}
