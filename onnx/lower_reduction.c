/* Lowers reductions, running sums and searches for the largest elements. */
#include "lowering.h"

static void pass_keep_dims(lowering *l) {
    if (!source_int(l, "keepdims", 1))
        emit_flag(l, "keep_dims", false);
}

static onnx_value *reduce_keeping_axes(lowering *l, const char *function, onnx_value *x) {
    onnx_value *y = emit_reduce(l, function, x, NULL);
    l->principal = l->node;
    pass_parameter(l, "axes", "axes", 1);
    pass_flag(l, "noop_with_empty_axes", "empty_means_none");
    return y;
}

static onnx_value *reduce(lowering *l, const char *function, onnx_value *x) {
    onnx_value *y = reduce_keeping_axes(l, function, x);
    pass_keep_dims(l);
    return y;
}

static void lower_reduce(lowering *l) {
    reduce(l, l->rule->op, source_input(l, 0));
}

static void lower_l1(lowering *l) {
    reduce(l, "sum", emit_with_inputs(l, "abs", 1));
}

static void lower_sum_square(lowering *l) {
    reduce(l, "sum", emit(l, "mul", source_input(l, 0), source_input(l, 0)));
}

static void lower_log_sum(lowering *l) {
    onnx_value *x = source_input(l, 0);
    emit_cast_like(l, emit(l, "log", reduce(l, "sum", emit_cast(l, x, ONNX_F32)), NULL), x);
}

/* The largest element is taken out first, so that nothing overflows. */
static void lower_log_sum_exp(lowering *l) {
    onnx_value *x = emit_cast(l, source_input(l, 0), ONNX_F32);
    onnx_value *largest = reduce_keeping_axes(l, "max", x);
    onnx_value *infinite = emit_test(l, "is_inf", largest, NULL);
    largest = emit_where(l, infinite, emit_number_like(l, 0, x), largest);
    onnx_value *sum = reduce(l, "sum", emit(l, "exp", emit(l, "sub", x, largest), NULL));
    largest = emit_reshape_to(l, largest, VALUES(emit_shape(l, sum)));
    emit_cast_like(l, emit(l, "add", emit(l, "log", sum, NULL), largest), source_input(l, 0));
}

static void lower_argmax(lowering *l) {
    emit_with_inputs(l, "argmax", 1)->type = ONNX_I64;
    if (strcmp(l->rule->onnx, "ArgMin") == 0)
        emit_flag(l, "largest", false);
    pass_attribute(l, "axis", KIND_INT, "axis");
    pass_flag(l, "select_last_index", "select_last");
    pass_keep_dims(l);
}

static void lower_top_k(lowering *l) {
    onnx_value *values = emit_with_inputs(l, "top_k", 1);
    onnx_value *indices = emit_further_output(l, ONNX_I64);
    if (source_input(l, 1))
        emit_scalar_parameter(l, "k", 1, source_input(l, 1));
    else
        emit_int(l, "k", source_required(l, "k", KIND_INT)->i);
    pass_attribute(l, "axis", KIND_INT, "axis");
    if (!source_int(l, "largest", 1))
        emit_flag(l, "largest", false);
    source_attribute(l, "sorted", KIND_INT); /* it always is */
    emit_result(l, 0, values);
    emit_result(l, 1, indices);
}

static void lower_cumsum(lowering *l) {
    emit_with_inputs(l, "cumsum", 1);
    emit_scalar_parameter(l, "axis", 1, source_input(l, 1));
    pass_flag(l, "exclusive", "exclusive");
    pass_flag(l, "reverse", "reverse");
}

const lowering_rule onnx_reduction_rules[] = {
    {"ReduceSum", lower_reduce, "sum", NUMBERS, 1, 2},
    {"ReduceMean", lower_reduce, "mean", NUMBERS, 1, 2},
    {"ReduceMax", lower_reduce, "max", ANY_TYPE, 1, 2},
    {"ReduceMin", lower_reduce, "min", ANY_TYPE, 1, 2},
    {"ReduceProd", lower_reduce, "prod", NUMBERS, 1, 2},
    {"ReduceL2", lower_reduce, "l2", NUMBERS, 1, 2},
    {"ReduceL1", lower_l1, NULL, NUMBERS, 1, 2},
    {"ReduceSumSquare", lower_sum_square, NULL, NUMBERS, 1, 2},
    {"ReduceLogSum", lower_log_sum, NULL, NUMBERS, 1, 2},
    {"ReduceLogSumExp", lower_log_sum_exp, NULL, NUMBERS, 1, 2},
    {"ArgMax", lower_argmax, NULL, NUMBERS, 1, 1},
    {"ArgMin", lower_argmax, NULL, NUMBERS, 1, 1},
    {"TopK", lower_top_k, NULL, NUMBERS, 1, 2},
    {"CumSum", lower_cumsum, NULL, NUMBERS, 2, 2},
    {0},
};
