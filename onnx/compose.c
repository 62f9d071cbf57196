/* Writes common nodes, and small groups of them, in one call each. */
#include "lowering.h"

#include <math.h>

onnx_value *emit_indices(lowering *l, const int64_t *values, size_t count) {
    return emit_constant(l, onnx_tensor_make(&l->graph->job, ONNX_I64, 1, count, values));
}

onnx_value *emit_integer(lowering *l, int64_t value) {
    return emit_constant(l, onnx_tensor_make(&l->graph->job, ONNX_I64, 0, 1, &value));
}

onnx_value *emit_with_number(lowering *l, const char *op, onnx_value *x, float number) {
    return emit(l, op, x, emit_number_like(l, number, x));
}

onnx_value *emit_scaled(lowering *l, onnx_value *x, float factor) {
    if (!x || factor == 1)
        return x;
    if (x->type != ONNX_UNKNOWN && !onnx_type_of(x->type)->is_float && truncf(factor) != factor)
        lower_refuse(l, "a fractional factor is not supported on integers");
    return emit_with_number(l, "mul", x, factor);
}

onnx_value *emit_plus(lowering *l, onnx_value *a, onnx_value *b) {
    if (!a || !b)
        return a ? a : b;
    return emit(l, "add", a, b);
}

onnx_value *emit_test(lowering *l, const char *op, onnx_value *a, onnx_value *b) {
    onnx_value *result = emit(l, op, a, b);
    result->type = ONNX_BOOL;
    return result;
}

onnx_value *emit_where(lowering *l, onnx_value *condition, onnx_value *a, onnx_value *b) {
    onnx_value *result = emit(l, "where", condition, a);
    emit_input(l, 2, b);
    result->type = a->type;
    return result;
}

static onnx_value *emit_with_list(lowering *l, const char *op, onnx_value *x, const char *key,
                                  const int64_t *values, size_t count) {
    onnx_value *y = emit(l, op, x, NULL);
    emit_ints(l, key, values, count);
    return y;
}

onnx_value *emit_reshape(lowering *l, onnx_value *x, const int64_t *shape, size_t rank) {
    return emit_with_list(l, "reshape", x, "shape", shape, rank);
}

onnx_value *emit_transpose(lowering *l, onnx_value *x, const int64_t *perm, size_t rank) {
    return emit_with_list(l, "transpose", x, "perm", perm, rank);
}

onnx_value *emit_unsqueeze(lowering *l, onnx_value *x, int64_t axis) {
    return emit_with_list(l, "unsqueeze", x, "axes", &axis, 1);
}

onnx_value *emit_squeeze(lowering *l, onnx_value *x, int64_t axis) {
    return emit_with_list(l, "squeeze", x, "axes", &axis, 1);
}

onnx_value *emit_gather(lowering *l, onnx_value *x, onnx_value *indices, int64_t axis) {
    onnx_value *y = emit(l, "gather", x, indices);
    emit_int(l, "axis", axis);
    return y;
}

onnx_value *emit_element(lowering *l, onnx_value *list, int64_t index) {
    return emit(l, "gather", list, emit_integer(l, index));
}

onnx_value *emit_concat(lowering *l, int64_t axis, onnx_value *const *parts, size_t count) {
    onnx_value *last = NULL;
    size_t used = 0;
    for (size_t i = 0; i < count; i++) {
        last = parts[i] ? parts[i] : last;
        used += parts[i] != NULL;
    }
    if (used < 2)
        return used ? last : emit_indices(l, NULL, 0);
    onnx_value *y = emit_with_values(l, "concat", parts, count);
    emit_int(l, "axis", axis);
    return y;
}

onnx_value *emit_reshape_to(lowering *l, onnx_value *x, onnx_value *const *parts, size_t count) {
    onnx_value *y = emit(l, "reshape", x, emit_concat(l, 0, parts, count));
    emit_flag(l, "allow_zero", true);
    return y;
}

onnx_value *emit_slice(lowering *l, onnx_value *x, int64_t axis, onnx_value *start,
                       onnx_value *end) {
    onnx_value *y = emit(l, "slice", x, NULL);
    emit_parameter(l, "starts", 1, start ? start : emit_index(l, 0));
    emit_parameter(l, "ends", 2, end ? end : emit_index(l, TO_END));
    emit_ints(l, "axes", &axis, 1);
    return y;
}

onnx_value *emit_slice_at(lowering *l, onnx_value *x, int64_t axis, int64_t start, int64_t end) {
    return emit_slice(l, x, axis, emit_index(l, start), emit_index(l, end));
}

onnx_value *emit_reversed(lowering *l, onnx_value *x, int64_t axis) {
    onnx_value *y = emit_slice_at(l, x, axis, -1, -TO_END);
    emit_ints(l, "steps", INTS(-1));
    return y;
}

onnx_value *emit_reduce(lowering *l, const char *function, onnx_value *x, onnx_value *axes) {
    onnx_value *y = emit(l, "reduce", x, NULL);
    emit_word(l, "function", function);
    emit_parameter(l, "axes", 1, axes);
    return y;
}

onnx_value *emit_reduce_axis(lowering *l, const char *function, onnx_value *x, int64_t axis) {
    onnx_value *y = emit_reduce(l, function, x, emit_index(l, axis));
    emit_flag(l, "keep_dims", false);
    return y;
}

onnx_value *emit_sizes(lowering *l, onnx_value *x, int64_t start, int64_t end) {
    onnx_value *sizes = emit_shape(l, x);
    emit_int(l, "start", start);
    if (end != TO_END)
        emit_int(l, "end", end);
    return sizes;
}

onnx_value *emit_product(lowering *l, onnx_value *sizes) {
    return emit_reduce(l, "prod", sizes, NULL);
}

static onnx_value *emit_range(lowering *l, int64_t start, onnx_value *end) {
    onnx_value *range = emit(l, "range", emit_index(l, start), end);
    emit_input(l, 2, emit_index(l, 1));
    return range;
}

onnx_value *emit_axes_from(lowering *l, onnx_value *x, int64_t axis) {
    if (axis == -1)
        return emit_index(l, -1);
    return emit_range(l, axis, axis < 0 ? emit_index(l, 0) : emit_shape(l, emit_shape(l, x)));
}

onnx_value *emit_iota(lowering *l, onnx_value *count) {
    return emit_range(l, 0, count);
}

onnx_value *emit_diagonals(lowering *l, onnx_value *rows, onnx_value *columns) {
    onnx_value *row = emit_unsqueeze(l, emit_iota(l, rows), 1);
    return emit(l, "sub", emit_iota(l, columns), row);
}

onnx_value *emit_strides(lowering *l, onnx_value *shape) {
    onnx_value *rank = emit_shape(l, shape);
    onnx_value *later = emit_test(l, "greater", emit_diagonals(l, rank, rank), emit_integer(l, 0));
    return emit_reduce_axis(l, "prod", emit_where(l, later, shape, emit_integer(l, 1)), 1);
}

onnx_value *emit_coordinates(lowering *l, onnx_value *shape) {
    onnx_value *flat = emit_unsqueeze(l, emit_iota(l, emit_product(l, shape)), 1);
    return emit(l, "mod", emit(l, "div", flat, emit_strides(l, shape)), shape);
}

onnx_value *emit_aligned(lowering *l, onnx_value *a, onnx_value *b, int64_t axis) {
    onnx_value *shape = emit_shape(l, b);
    onnx_value *rank = emit_shape(l, shape);
    onnx_value *following = emit_slice(l, emit_sizes(l, a, axis, TO_END), 0, rank, NULL);
    onnx_value *ones = emit(l, "clip", following, NULL);
    emit_int(l, "alpha", 1);
    emit_int(l, "beta", 1);
    return emit_reshape_to(l, b, VALUES(shape, ones));
}
