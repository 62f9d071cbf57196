#include "reduction.h"
#include "walk.h"

enum { ROW_CHUNK = 2048, COLUMN_CHUNK = 128, COLUMN_BLOCK = 256, MOMENT_COUNT = 3 };

/* Finds the groups where they lie. False if the reduced axes are not neighbours in memory. */
static bool group_in_place(simd_grouping *grouping, const graft_tensor *tensor, uint32_t axes) {
    int order[GRAFT_MAX_RANK];
    simd_memory_order(tensor, order);
    bool neighbours = true;
    grouping->outer = grouping->count = grouping->inner = 1;
    for (int i = tensor->rank - 1; i >= 0; i--) {
        size_t size = tensor->shape[order[i]];
        if (axes & GRAFT_BIT(order[i])) {
            neighbours &= grouping->outer == 1 || size == 1;
            grouping->count *= size;
        } else {
            grouping->steps[order[i]] = (int64_t)(grouping->outer * grouping->inner);
            *(grouping->count == 1 ? &grouping->inner : &grouping->outer) *= size;
        }
    }
    return neighbours;
}

simd_grouping simd_group_axes(simd_plan *plan, const graft_tensor *tensor, uint32_t axes,
                              graft_dtype dtype) {
    simd_grouping grouping = {0};
    if (group_in_place(&grouping, tensor, axes)) {
        grouping.values = simd_as_dtype(plan, tensor, dtype);
        if (grouping.values.tensor)
            plan->dense = tensor;
        return grouping;
    }
    grouping.outer *= grouping.inner;
    grouping.inner = 1;
    grouping.values = simd_scratch(plan, dtype, grouping.outer * grouping.count);
    int64_t reduced = 1;
    for (int axis = tensor->rank - 1; axis >= 0; axis--) {
        bool reduces = axes & GRAFT_BIT(axis);
        grouping.values.step[axis] =
            reduces ? reduced : grouping.steps[axis] * (int64_t)grouping.count;
        reduced *= reduces ? tensor->shape[axis] : 1;
    }
    simd_space space = simd_space_of(tensor);
    simd_view from = simd_view_of(tensor, tensor->rank);
    simd_add_copy(plan, &space, &grouping.values, &from);
    return grouping;
}

simd_view simd_result_scratch(simd_plan *plan, const simd_grouping *grouping, graft_dtype dtype) {
    simd_view view = simd_scratch(plan, dtype, grouping->outer * grouping->inner);
    memcpy(view.step, grouping->steps, sizeof grouping->steps);
    return view;
}

typedef struct reduction_stage {
    simd_stage head;
    simd_reducer reducer;
    simd_grouping grouping;
    simd_partials partials;
} reduction_stage;

static void run_reduction(const simd_stage *head, const simd_job *job) {
    const reduction_stage *stage = (const reduction_stage *)head;
    const simd_partials *partials = &stage->partials;
    const float *values = (const float *)simd_view_data(&stage->grouping.values, job);
    float *results = (float *)simd_view_data(&partials->view, job);
    size_t count = stage->grouping.count, inner = stage->grouping.inner;
    size_t blocks = simd_divide_up(inner, COLUMN_BLOCK);
    simd_range share =
        simd_share(stage->grouping.outer * partials->chunks * blocks, job->piece, job->pieces);
    size_t column = share.first % blocks * COLUMN_BLOCK, result_row = share.first / blocks;
    size_t outer = result_row / partials->chunks;
    size_t first = result_row % partials->chunks * partials->chunk_size;
    for (size_t item = share.first; item < share.end; item++) {
        const float *from = values + (outer * count + first) * inner + column;
        float *to = results + result_row * inner + column;
        size_t length = simd_min(partials->chunk_size, count - first);
        if (inner == 1)
            job->isa->reduction->row(stage->reducer, from, length, to, partials->plane);
        else
            job->isa->reduction->columns(stage->reducer, from, length, inner,
                                         simd_min(COLUMN_BLOCK, inner - column), to,
                                         partials->plane);
        if ((column += COLUMN_BLOCK) < inner)
            continue;
        column = 0;
        result_row++;
        if ((first += length) == count) {
            first = 0;
            outer++;
        }
    }
}

simd_partials simd_reduce_chunks(simd_plan *plan, const simd_grouping *grouping,
                                 simd_reducer reducer) {
    size_t groups = grouping->outer * grouping->inner;
    reduction_stage stage = {
        {.run = run_reduction, .work = groups * grouping->count}, reducer, .grouping = *grouping};
    simd_partials *partials = &stage.partials;
    partials->chunk_size = grouping->inner == 1 ? ROW_CHUNK : COLUMN_CHUNK;
    partials->chunks = simd_divide_up(grouping->count, partials->chunk_size);
    partials->plane = groups * partials->chunks;
    partials->view = simd_scratch(
        plan, GRAFT_F32, partials->plane * (reducer == REDUCER_MOMENTS ? MOMENT_COUNT : 1));
    simd_add_stage(plan, &stage, sizeof stage);
    return *partials;
}

simd_view simd_reduce_groups(simd_plan *plan, const simd_grouping *grouping, simd_reducer reducer) {
    simd_grouping level = *grouping;
    do {
        simd_partials partials = simd_reduce_chunks(plan, &level, reducer);
        level.values = partials.view;
        level.count = partials.chunks;
        reducer = reducer == REDUCER_SQUARES ? REDUCER_SUM : reducer;
    } while (level.count > 1);
    memcpy(level.values.step, grouping->steps, sizeof grouping->steps);
    return level.values;
}
