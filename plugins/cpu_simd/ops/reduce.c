/* reduce, argmax and softmax. */
#include "integer.h"
#include "ops.h"
#include "reduction.h"

#include <math.h>

/* Turns a view over the input's axes into one over the output's. */
static void drop_reduced_axes(simd_view *view, const graft_node *node, uint32_t axes) {
    int rank = node->inputs[0]->rank, kept = 0;
    for (int axis = 0; axis < rank && node->outputs[0]->rank < rank; axis++)
        if (!(axes & GRAFT_BIT(axis)))
            view->step[kept++] = view->step[axis];
}

void simd_add_reduction(simd_plan *plan, const graft_node *node, uint32_t axes,
                        simd_reduction function) {
    simd_reducer reducer = function == REDUCE_MAX    ? REDUCER_MAX
                           : function == REDUCE_MIN  ? REDUCER_MIN
                           : function == REDUCE_PROD ? REDUCER_PRODUCT
                           : function == REDUCE_L2   ? REDUCER_SQUARES
                                                     : REDUCER_SUM;
    const graft_tensor *x = node->inputs[0], *y = node->outputs[0];
    simd_grouping grouping = simd_group_axes(plan, x, axes, GRAFT_F32);
    simd_view results = simd_reduce_groups(plan, &grouping, reducer);
    drop_reduced_axes(&results, node, axes);

    simd_program program = {.space = simd_space_of(y)};
    simd_value value = simd_load(&program, &results);
    if (function == REDUCE_MEAN)
        value = simd_emit_affine(&program, value, 1.0F / (float)grouping.count, 0);
    else
        value = simd_emit_function(&program, reducer == REDUCER_SQUARES ? SIMD_SQRT : SIMD_IDENTITY,
                                   value);
    plan->step->kernel_name = "reduce";
    simd_fuse_and_add(plan, &program, value, y->rank == x->rank ? x->layout : GRAFT_LAYOUT_PLAIN);
}

void simd_plan_reduce(simd_plan *plan, const graft_node *node) {
    const graft_attr *listed = graft_attr_find(node, "axes");
    uint32_t axes = 0;
    for (size_t i = 0; i < listed->count; i++)
        axes |= GRAFT_BIT(listed->ints[i]);
    const graft_tensor *x = node->inputs[0];
    simd_reduction function = CHOICE_OF(node, "function", SIMD_REDUCTIONS);
    bool picks = function == REDUCE_MAX || function == REDUCE_MIN;
    if (simd_is_float(x->dtype) || (picks && graft_dtype_size(x->dtype) == 1)) {
        simd_add_reduction(plan, node, axes, function);
        return;
    }
    simd_view results = simd_reduce_integers(plan, x, axes, function);
    drop_reduced_axes(&results, node, axes);
    simd_write_output(plan, node->outputs[0], &results);
    plan->step->kernel_name = "integer";
}

typedef struct argmax_stage {
    simd_stage head;
    simd_grouping grouping;
    simd_view results;
    bool select_last, largest;
} argmax_stage;

/* NaN always wins, as in NumPy. */
static int64_t place_of_greatest(const float *values, size_t count, size_t stride, bool last,
                                 float sign) {
    ptrdiff_t step = last ? -1 : 1, place = last ? (ptrdiff_t)count - 1 : 0, best_place = place;
    float best = -INFINITY;
    for (size_t i = 0; i < count; i++, place += step) {
        float value = values[(size_t)place * stride] * sign;
        if (isnan(value))
            return place;
        best_place = value > best ? place : best_place;
        best = value > best ? value : best;
    }
    return best_place;
}

/* `flip` is all ones to find the least. */
static int64_t place_of_greatest_integer(const int64_t *values, size_t count, size_t stride,
                                         bool last, int64_t flip) {
    size_t best = 0;
    for (size_t i = 1; i < count; i++) {
        int64_t value = values[i * stride] ^ flip, held = values[best * stride] ^ flip;
        best = value > held || (last && value == held) ? i : best;
    }
    return (int64_t)best;
}

static void run_argmax(const simd_stage *head, const simd_job *job) {
    const argmax_stage *stage = (const argmax_stage *)head;
    const void *values = simd_view_data(&stage->grouping.values, job);
    int64_t *results = (int64_t *)simd_view_data(&stage->results, job);
    size_t count = stage->grouping.count, inner = stage->grouping.inner;
    simd_range share = simd_share(stage->grouping.outer * inner, job->piece, job->pieces);
    for (size_t i = share.first; i < share.end; i++) {
        size_t first = i / inner * count * inner + i % inner;
        results[i] = stage->grouping.values.dtype == GRAFT_F32
                         ? place_of_greatest((const float *)values + first, count, inner,
                                             stage->select_last, stage->largest ? 1 : -1)
                         : place_of_greatest_integer((const int64_t *)values + first, count, inner,
                                                     stage->select_last, stage->largest ? 0 : -1);
    }
}

void simd_plan_argmax(simd_plan *plan, const graft_node *node) {
    const graft_tensor *x = node->inputs[0], *y = node->outputs[0];
    uint32_t axes = GRAFT_BIT(graft_attr_int(node, "axis"));
    graft_dtype dtype = graft_dtype_size(x->dtype) == 1 ? GRAFT_F32 : simd_wide_dtype(x->dtype);
    argmax_stage stage = {.head = {.run = run_argmax, .work = graft_element_count(x)},
                          .grouping = simd_group_axes(plan, x, axes, dtype),
                          .largest = graft_attr_int(node, "largest"),
                          .select_last = graft_attr_int(node, "select_last")};
    stage.results = simd_result_scratch(plan, &stage.grouping, GRAFT_I64);
    simd_add_stage(plan, &stage, sizeof stage);
    drop_reduced_axes(&stage.results, node, axes);
    simd_write_output(plan, y, &stage.results);
}

/* Starts a program with x minus its maximum, which no exponential overflows on. */
static simd_value load_shifted(simd_program *program, const simd_view *x, const simd_view *maxima) {
    simd_value value = simd_load(program, x);
    return simd_emit_binary(program, SIMD_SUB, value, simd_load(program, maxima));
}

void simd_plan_softmax(simd_plan *plan, const graft_node *node) {
    const graft_tensor *x = node->inputs[0];
    simd_grouping grouping =
        simd_group_axes(plan, x, GRAFT_BIT(graft_attr_int(node, "axis")), GRAFT_F32);
    simd_view values = grouping.values, maxima = simd_reduce_groups(plan, &grouping, REDUCER_MAX);

    simd_program first = {.space = simd_space_of(x)};
    simd_value value = simd_emit_function(&first, SIMD_EXP, load_shifted(&first, &values, &maxima));
    grouping.values = simd_scratch_like(plan, x, GRAFT_F32);
    simd_store(&first, &grouping.values, value);
    simd_add_program(plan, &first);
    simd_view sums = simd_reduce_groups(plan, &grouping, REDUCER_SUM);

    simd_program second = {.space = first.space};
    simd_value sum = simd_load(&second, &sums);
    if (graft_attr_int(node, "log")) {
        sum = simd_emit_function(&second, SIMD_LOG, sum);
        value = simd_emit_binary(&second, SIMD_SUB, load_shifted(&second, &values, &maxima), sum);
    } else {
        value = simd_emit_binary(&second, SIMD_DIV, simd_load(&second, &grouping.values), sum);
    }
    simd_fuse_and_add(plan, &second, value, x->layout);
}
