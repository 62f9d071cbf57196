/* Lowers the ops that need the position of each tap of a sliding window. */
#include "lowering.h"

static onnx_value *list_or(lowering *l, const char *name, int64_t otherwise) {
    const Onnx__Attribute *list = source_attribute(l, name, KIND_INTS);
    return list ? emit_indices(l, list->ints, list->n_ints) : emit_index(l, otherwise);
}

/* One number for each axis of `image`: those of "pads" for the beginnings, or for the ends. */
static onnx_value *padding_at(lowering *l, onnx_value *image, int64_t side) {
    onnx_value *rank = emit_shape(l, image);
    onnx_value *pads = emit(l, "expand", list_or(l, "pads", 0), emit(l, "add", rank, rank));
    return emit_element(l, emit_reshape(l, pads, INTS(2, -1)), side);
}

/* The input's coordinates under each tap of each window, as [taps, windows, axes]. */
static onnx_value *window_taps(lowering *l, onnx_value *kernel, onnx_value *windows) {
    onnx_value *corners = emit(l, "mul", emit_coordinates(l, windows), list_or(l, "strides", 1));
    corners = emit(l, "sub", corners, padding_at(l, windows, 0));
    onnx_value *taps = emit(l, "mul", emit_coordinates(l, kernel), list_or(l, "dilations", 1));
    return emit(l, "add", emit_unsqueeze(l, taps, 1), corners);
}

static onnx_value *flat_taps(lowering *l, onnx_value *taps, onnx_value *image) {
    return emit_reduce_axis(l, "sum", emit(l, "mul", taps, emit_strides(l, image)), 2);
}

/* Adds each block into a padded image of zeros, and cuts the padding off. */
static void lower_col2im(lowering *l) {
    onnx_value *x = source_input(l, 0);
    onnx_value *image = source_input(l, 1);
    onnx_value *block = source_input(l, 2);
    onnx_value *one = emit_index(l, 1);
    onnx_value *before = padding_at(l, image, 0);
    onnx_value *after = padding_at(l, image, 1);
    onnx_value *padded = emit(l, "add", emit(l, "add", image, before), after);
    onnx_value *reach = emit(l, "mul", emit(l, "sub", block, one), list_or(l, "dilations", 1));
    onnx_value *room = emit(l, "sub", emit(l, "sub", padded, reach), one);
    onnx_value *blocks = emit(l, "add", emit(l, "div", room, list_or(l, "strides", 1)), one);
    onnx_value *indices =
        flat_taps(l, emit(l, "add", window_taps(l, block, blocks), before), padded);

    onnx_value *batch = emit_size(l, x, 0);
    onnx_value *updates =
        emit_reshape_to(l, x, VALUES(batch, emit_index(l, -1), emit_shape(l, indices)));
    onnx_value *planes = emit_sizes(l, updates, 0, 2);
    onnx_value *flat = emit_concat(l, 0, VALUES(planes, emit_product(l, padded)));
    onnx_value *y = emit(l, "scatter", emit(l, "expand", emit_number_like(l, 0, x), flat), indices);
    l->principal = l->node;
    emit_input(l, 2, updates);
    emit_int(l, "axis", 2);
    emit_flag(l, "slices", true);
    emit_word(l, "reduction", "add");
    y = emit_reshape_to(l, y, VALUES(planes, padded));
    onnx_value *axes = emit_axes_from(l, y, 2);
    emit(l, "pad", y, emit(l, "neg", emit_concat(l, 0, VALUES(before, after)), NULL));
    emit_input(l, 3, axes);
}

/* Finds the first tap of each window that holds the maximum. A tap in the padding stands for the
 * window's first real one. */
onnx_value *emit_pool_indices(lowering *l, onnx_value *x, onnx_value *y) {
    onnx_value *image = emit_sizes(l, x, 2, TO_END);
    onnx_value *area = emit_product(l, image);
    onnx_value *taps = window_taps(l, list_or(l, "kernel_shape", 1), emit_sizes(l, y, 2, TO_END));
    onnx_value *inside =
        emit_reduce_axis(l, "min", emit_test(l, "equal", emit(l, "mod", taps, image), taps), 2);
    taps = flat_taps(l, taps, image);
    onnx_value *first = emit_reduce_axis(l, "min", emit_where(l, inside, taps, area), 0);
    taps = emit_where(l, inside, taps, first);

    onnx_value *planes = emit_reshape_to(l, x, VALUES(emit_index(l, -1), area));
    onnx_value *best = emit(l, "argmax", emit_gather(l, planes, taps, 1), NULL);
    emit_int(l, "axis", 1);
    emit_flag(l, "keep_dims", false);
    best->type = ONNX_I64;
    onnx_value *indices = emit(l, "gather_elements", taps, best);
    onnx_value *starts = emit(l, "mul", emit_iota(l, emit_size(l, planes, 0)), area);
    indices = emit(l, "add", indices, emit_unsqueeze(l, starts, 1));
    return emit_reshape_to(l, indices, VALUES(emit_shape(l, y)));
}

/* The indices count through the whole output. */
static void lower_max_unpool(lowering *l) {
    onnx_value *x = source_input(l, 0);
    if (source_input(l, 2))
        lower_refuse(l, "runtimes disagree on the meaning of output_shape: export it as a scatter");
    source_required(l, "kernel_shape", KIND_INTS);
    onnx_value *image = emit(l, "sub", emit_sizes(l, x, 2, TO_END), emit_index(l, 1));
    image = emit(l, "mul", image, list_or(l, "strides", 1));
    image = emit(l, "add", image, list_or(l, "kernel_shape", 1));
    for (int64_t side = 0; side < 2; side++)
        image = emit(l, "sub", image, padding_at(l, image, side));
    onnx_value *shape = emit_concat(l, 0, VALUES(emit_sizes(l, x, 0, 2), image));
    onnx_value *count = emit_product(l, shape);
    onnx_value *zeros = emit(l, "expand", emit_number_like(l, 0, x), count);
    onnx_value *updates = emit_reshape(l, x, INTS(-1));
    onnx_value *y = emit(l, "scatter", zeros, emit_reshape(l, source_input(l, 1), INTS(-1)));
    emit_input(l, 2, updates);
    emit_reshape_to(l, y, VALUES(shape));
}

/* Samples the input under every moved tap, as [batch * offset groups, channels, taps, windows]. */
static onnx_value *sample_moved_taps(lowering *l, onnx_value *x, onnx_value *kernel,
                                     onnx_value *offsets) {
    onnx_value *image = emit_sizes(l, x, 2, TO_END);
    onnx_value *taps = window_taps(l, kernel, emit_sizes(l, offsets, 2, TO_END));
    onnx_value *count =
        emit(l, "mul", emit_size(l, x, 0), emit_index(l, source_int(l, "offset_group", 1)));
    onnx_value *axes = emit_shape(l, image);
    onnx_value *moves =
        emit_reshape_to(l, emit_cast(l, offsets, ONNX_F32),
                        VALUES(count, emit_size(l, taps, 0), axes, emit_index(l, -1)));
    moves = emit_transpose(l, moves, INTS(0, 1, 3, 2));
    onnx_value *half = emit_scaled(l, emit_cast(l, image, ONNX_F32), 0.5F);
    onnx_value *centres =
        emit(l, "sub", emit_with_number(l, "add", emit_cast(l, taps, ONNX_F32), 0.5F), half);
    onnx_value *grid = emit_reversed(l, emit(l, "div", emit(l, "add", moves, centres), half), -1);
    onnx_value *planes =
        emit_reshape_to(l, emit_cast(l, x, ONNX_F32), VALUES(count, emit_index(l, -1), image));
    return emit_cast_like(l, emit(l, "grid_sample", planes, grid), x);
}

static void lower_deform_conv(lowering *l) {
    enum { X, WEIGHTS, OFFSETS, BIAS, MASK };
    onnx_value *x = source_input(l, X);
    onnx_value *weights = source_input(l, WEIGHTS);
    const Onnx__Attribute *kernel = source_attribute(l, "kernel_shape", KIND_INTS);
    if ((kernel && kernel->n_ints != 2) || (weights->known && weights->known->rank != 4))
        lower_refuse(l, "only two spatial axes are supported");
    onnx_value *samples =
        sample_moved_taps(l, x, emit_sizes(l, weights, 2, TO_END), source_input(l, OFFSETS));
    if (source_input(l, MASK)) {
        onnx_value *each = emit_sizes(l, samples, 2, TO_END);
        samples = emit(
            l, "mul", samples,
            emit_reshape_to(l, source_input(l, MASK), VALUES(emit_indices(l, INTS(-1, 1)), each)));
    }
    onnx_value *batch = emit_size(l, x, 0);
    onnx_value *groups = emit_indices(l, INTS(source_int(l, "group", 1), -1));
    onnx_value *rows = emit_reshape_to(
        l, weights, VALUES(groups, emit_product(l, emit_sizes(l, weights, 1, TO_END))));
    onnx_value *bias = source_input(l, BIAS);
    bias = bias ? emit_reshape_to(l, bias, VALUES(groups, emit_index(l, 1))) : NULL;
    onnx_value *y =
        emit(l, "matmul", rows,
             emit_reshape_to(l, samples, VALUES(batch, groups, emit_size(l, samples, 3))));
    l->principal = l->node;
    emit_input(l, 2, bias);
    emit_reshape_to(
        l, y, VALUES(batch, emit_index(l, -1), emit_sizes(l, source_input(l, OFFSETS), 2, TO_END)));
}

const lowering_rule onnx_window_rules[] = {
    {"Col2Im", lower_col2im, NULL, NUMBERS, 3, 3},
    {"MaxUnpool", lower_max_unpool, NULL, FLOATS, 2, 3},
    {"DeformConv", lower_deform_conv, NULL, FLOATS, 3, 5},
    {0},
};
