/* A heap holds the best elements so far, with the worst of them on top. */
#include "heap.h"
#include "ops.h"
#include "reduction.h"
#include "walk.h"

/* The axis comes last in all three. Values are f32 or i64. */
typedef struct top_k_stage {
    simd_stage head;
    simd_view x, values, indices;
    size_t size, k;
    bool largest;
} top_k_stage;

/* The greater, the better. Places are negated, so that the earlier of two equals wins. */
static heap_entry entry_at(const top_k_stage *stage, const void *row, size_t place) {
    int64_t key = stage->x.dtype == GRAFT_F32 ? float_key(((const float *)row)[place])
                                              : ((const int64_t *)row)[place];
    return (heap_entry){stage->largest ? key : ~key, -(int64_t)place};
}

/* How many elements from `place` on a vector test finds to be no better than the worst. */
static size_t skip_worse(const top_k_stage *stage, const simd_job *job, const float *row,
                         size_t place, heap_entry worst) {
    const float sign = stage->largest ? 1 : -1;
    return job->isa->reduction->skip_bounded(row + place, stage->size - place, sign,
                                             row[-worst.place] * sign);
}

static void find_best(const top_k_stage *stage, const simd_job *job, const void *row,
                      heap_entry *heap) {
    size_t place = 0;
    for (; place < stage->k; place++)
        heap[place] = entry_at(stage, row, place);
    heap_build(heap, stage->k);
    while (place < stage->size) {
        if (stage->x.dtype == GRAFT_F32)
            place += skip_worse(stage, job, row, place, heap[0]);
        for (size_t end = simd_min(place + job->isa->lanes, stage->size); place < end; place++) {
            heap_entry entry = entry_at(stage, row, place);
            if (entry.key > heap[0].key)
                heap_replace(heap, stage->k, 0, entry);
        }
    }
}

static void run_top_k(const simd_stage *head, const simd_job *job) {
    const top_k_stage *stage = (const top_k_stage *)head;
    const size_t bytes = graft_dtype_size(stage->x.dtype), k = stage->k;
    heap_entry *heap = (heap_entry *)job->local;
    simd_range share = simd_share(head->items, job->piece, job->pieces);
    for (size_t i = share.first; i < share.end; i++) {
        const char *row = simd_view_data(&stage->x, job) + i * stage->size * bytes;
        char *values = simd_view_data(&stage->values, job) + i * k * bytes;
        int64_t *indices = (int64_t *)simd_view_data(&stage->indices, job) + i * k;
        find_best(stage, job, row, heap);
        for (size_t left = k; left > 0; left--) {
            indices[left - 1] = -heap_pop(heap, left).place;
            memcpy(values + (left - 1) * bytes, row + indices[left - 1] * bytes, bytes);
        }
    }
}

/* Room for the tensor with the axis innermost. */
static simd_view scratch_along(simd_plan *plan, const graft_tensor *tensor, int axis,
                               graft_dtype dtype) {
    simd_view view = simd_scratch(plan, dtype, graft_element_count(tensor));
    int64_t step = tensor->shape[axis];
    for (int i = tensor->rank - 1; i >= 0; i--) {
        view.step[i] = i == axis ? 1 : step;
        step *= i == axis ? 1 : tensor->shape[i];
    }
    return view;
}

void simd_plan_top_k(simd_plan *plan, const graft_node *node) {
    enum { WORK_PER_RESULT = 64 };
    const graft_tensor *x = node->inputs[0], *values = node->outputs[0];
    const int axis = (int)graft_attr_int(node, "axis");
    const graft_dtype dtype = simd_wide_dtype(x->dtype);
    const simd_split split = simd_split_at(x, axis);
    top_k_stage stage = {
        .size = split.size, .k = values->shape[axis], .largest = graft_attr_int(node, "largest")};
    stage.head = (simd_stage){
        run_top_k, .work = graft_element_count(x) + graft_element_count(values) * WORK_PER_RESULT,
        .items = split.outer * split.inner, .local_bytes = stage.k * sizeof(heap_entry)};
    if (split.inner == 1) {
        stage.x = simd_dense_input(plan, x, dtype);
    } else {
        simd_space space = simd_space_of(x);
        simd_view from = simd_view_of(x, x->rank);
        stage.x = scratch_along(plan, x, axis, dtype);
        simd_add_copy(plan, &space, &stage.x, &from);
    }
    stage.values = scratch_along(plan, values, axis, dtype);
    stage.indices = scratch_along(plan, values, axis, GRAFT_I64);
    simd_add_stage(plan, &stage, sizeof stage);
    simd_write_output(plan, values, &stage.values);
    simd_write_output(plan, node->outputs[1], &stage.indices);
}
