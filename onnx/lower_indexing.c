/* Lowers the ops that read, write or select elements by their indices. */
#include "lowering.h"

static onnx_value *emit_scatter(lowering *l, onnx_value *x, onnx_value *indices,
                                onnx_value *updates) {
    static const char *const reductions[] = {SAME("none"), SAME("add"), SAME("mul"),
                                             SAME("min"),  SAME("max"), NULL};
    onnx_value *y = emit(l, "scatter", x, indices);
    l->principal = l->node;
    emit_input(l, 2, updates);
    pass_word(l, "reduction", "reduction", reductions);
    return y;
}

static void lower_scatter_elements(lowering *l) {
    emit_scatter(l, source_input(l, 0), source_input(l, 1), source_input(l, 2));
    pass_attribute(l, "axis", KIND_INT, "axis");
}

/* Turns the coordinates in the last axis into row-major indices. A coordinate out of range gives
 * an index beyond every tensor, which the run reports, and never that of another element. */
static onnx_value *flat_indices(lowering *l, onnx_value *coordinates, onnx_value *sizes) {
    const int64_t beyond = INT64_C(1000000000000000);
    coordinates = emit_cast(l, coordinates, ONNX_I64);
    onnx_value *negative = emit_test(l, "less", coordinates, emit_integer(l, 0));
    onnx_value *counted = emit_where(l, negative, emit(l, "add", coordinates, sizes), coordinates);
    onnx_value *inside = emit_test(l, "equal", emit(l, "mod", counted, sizes), counted);
    onnx_value *terms = emit(l, "mul", counted, emit_strides(l, sizes));
    return emit_reduce_axis(l, "sum", emit_where(l, inside, terms, emit_integer(l, beyond)), -1);
}

/* The operands of GatherND or ScatterND, with the indexed axes of the data made into one. */
typedef struct flattened {
    onnx_value *data;
    onnx_value *indices;
} flattened;

static flattened flatten_indexed_axes(lowering *l, int64_t batch_axes) {
    onnx_value *x = source_input(l, 0);
    onnx_value *coordinates = source_input(l, 1);
    onnx_value *depth = emit_size(l, coordinates, -1);
    onnx_value *shape = emit_sizes(l, x, batch_axes, TO_END);
    /* Unlike a slice, this fails if there are more coordinates than axes. */
    onnx_value *sizes = emit_gather(l, shape, emit_iota(l, depth), 0);
    onnx_value *indices = flat_indices(l, coordinates, sizes);
    onnx_value *count = emit_product(l, sizes);
    if (batch_axes) {
        onnx_value *batch = emit_sizes(l, x, 0, batch_axes);
        onnx_value *batches = emit_product(l, batch);
        onnx_value *starts = emit(l, "mul", emit_iota(l, batches), count);
        starts = emit_reshape_to(l, starts, VALUES(batch));
        indices = emit(l, "add", indices, emit_aligned(l, indices, starts, 0));
        count = emit(l, "mul", count, batches);
    }
    onnx_value *rest = emit_slice(l, shape, 0, depth, NULL);
    return (flattened){emit_reshape_to(l, x, VALUES(count, rest)), indices};
}

static void lower_gather_nd(lowering *l) {
    int64_t batch_axes = source_int(l, "batch_dims", 0);
    if (batch_axes < 0)
        lower_invalid(l, "\"batch_dims\" is negative");
    flattened flat = flatten_indexed_axes(l, batch_axes);
    emit_gather(l, flat.data, flat.indices, 0);
}

static void lower_scatter_nd(lowering *l) {
    flattened flat = flatten_indexed_axes(l, 0);
    onnx_value *y = emit_scatter(l, flat.data, flat.indices, source_input(l, 2));
    emit_flag(l, "slices", true);
    emit_reshape_to(l, y, VALUES(emit_shape(l, source_input(l, 0))));
}

/* 0, 1, ... along one axis of `x`, in a shape that broadcasts to it. */
static onnx_value *positions_along(lowering *l, onnx_value *x, int64_t axis) {
    return emit_aligned(l, x, emit_iota(l, emit_size(l, x, axis)), axis);
}

static void lower_tensor_scatter(lowering *l) {
    static const char *const modes[] = {"linear", "", SAME("circular"), NULL};
    int64_t axis = source_int(l, "axis", -2);
    onnx_value *cache = source_input(l, 0);
    onnx_value *update = source_input(l, 1);
    onnx_value *indices = positions_along(l, update, axis);
    if (source_input(l, 2))
        indices = emit(l, "add", indices, emit_aligned(l, update, source_input(l, 2), 0));
    if (*source_word(l, "mode", modes))
        indices = emit(l, "mod", indices, emit_size(l, cache, axis));
    emit_scatter(l, cache, emit(l, "expand", indices, emit_shape(l, update)), update);
    emit_int(l, "axis", axis);
}

static void lower_reverse_sequence(lowering *l) {
    int64_t axis = source_int(l, "time_axis", 0);
    onnx_value *x = source_input(l, 0);
    onnx_value *times = positions_along(l, x, axis);
    onnx_value *lengths = emit_aligned(l, x, source_input(l, 1), source_int(l, "batch_axis", 1));
    onnx_value *mirrored = emit(l, "sub", emit(l, "sub", lengths, emit_integer(l, 1)), times);
    onnx_value *indices = emit_where(l, emit_test(l, "less", times, lengths), mirrored, times);
    emit(l, "gather_elements", x, emit(l, "expand", indices, emit_shape(l, x)));
    emit_int(l, "axis", axis);
}

static void lower_one_hot(lowering *l) {
    int64_t axis = source_int(l, "axis", -1);
    onnx_value *depth = emit_reshape(l, emit_cast(l, source_input(l, 1), ONNX_I64), INTS(1));
    onnx_value *indices = emit_unsqueeze(l, emit_cast(l, source_input(l, 0), ONNX_I64), axis);
    onnx_value *negative = emit_test(l, "less", indices, emit_integer(l, 0));
    indices = emit_where(l, negative, emit(l, "add", indices, depth), indices);
    onnx_value *hot =
        emit_test(l, "equal", indices, emit_aligned(l, indices, emit_iota(l, depth), axis));
    onnx_value *off = emit_element(l, source_input(l, 2), 0);
    emit_where(l, hot, emit_element(l, source_input(l, 2), 1), off);
}

static onnx_value *emit_nonzero(lowering *l, onnx_value *x) {
    onnx_value *padded = emit(l, "nonzero", x, NULL);
    l->principal = l->node;
    padded->type = ONNX_I64;
    return emit_slice(l, padded, 1, NULL, emit_further_output(l, ONNX_I64));
}

static void lower_nonzero(lowering *l) {
    emit_nonzero(l, source_input(l, 0));
}

static void lower_compress(lowering *l) {
    const Onnx__Attribute *axis = source_attribute(l, "axis", KIND_INT);
    onnx_value *x = axis ? source_input(l, 0) : emit_reshape(l, source_input(l, 0), INTS(-1));
    emit_gather(l, x, emit_squeeze(l, emit_nonzero(l, source_input(l, 1)), 0), axis ? axis->i : 0);
}

static onnx_value *diagonals_of(lowering *l, onnx_value *x) {
    onnx_value *rows = emit_size(l, x, -2);
    return emit_diagonals(l, rows, emit_size(l, x, -1));
}

static void lower_trilu(lowering *l) {
    onnx_value *x = source_input(l, 0);
    onnx_value *k = source_input(l, 1) ? source_input(l, 1) : emit_integer(l, 0);
    const char *beyond = source_int(l, "upper", 1) ? "less" : "greater";
    onnx_value *dropped = emit_test(l, beyond, diagonals_of(l, x), k);
    emit_where(l, dropped, emit_number_like(l, 0, x), x);
}

static void lower_eye_like(lowering *l) {
    onnx_value *x = source_input(l, 0);
    onnx_value *eye =
        emit_test(l, "equal", diagonals_of(l, x), emit_integer(l, source_int(l, "k", 0)));
    onnx_type type = source_type(l, "dtype", ONNX_UNKNOWN);
    if (type)
        emit_cast(l, eye, type);
    else
        emit_cast_like(l, eye, x);
}

const lowering_rule onnx_indexing_rules[] = {
    {"GatherND", lower_gather_nd, NULL, ANY_TYPE, 2, 2},
    {"ScatterND", lower_scatter_nd, NULL, ANY_TYPE, 3, 3},
    {"ScatterElements", lower_scatter_elements, NULL, ANY_TYPE, 3, 3},
    {"Scatter", lower_scatter_elements, NULL, ANY_TYPE, 3, 3},
    {"TensorScatter", lower_tensor_scatter, NULL, ANY_TYPE, 2, 3},
    {"ReverseSequence", lower_reverse_sequence, NULL, ANY_TYPE, 2, 2},
    {"OneHot", lower_one_hot, NULL, NUMBERS, 3, 3},
    {"NonZero", lower_nonzero, NULL, ANY_TYPE, 1, 1},
    {"Compress", lower_compress, NULL, ANY_TYPE, 2, 2},
    {"Trilu", lower_trilu, NULL, ANY_TYPE, 1, 2},
    {MICROSOFT "Trilu", lower_trilu, NULL, ANY_TYPE, 1, 2},
    {"EyeLike", lower_eye_like, NULL, ANY_TYPE, 1, 1},
    {0},
};
