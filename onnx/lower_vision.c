/* Lowers the ops that sample and crop images, and that choose among boxes. */
#include "lowering.h"

enum { ROI_COORDINATES_OPSET = 16, IMAGE_SIDES = 4 };

static void lower_grid_sample(lowering *l) {
    static const char *const modes[] = {SAME("linear"), "bilinear", "linear", SAME("nearest"),
                                        SAME("cubic"),  "bicubic",  "cubic",  NULL};
    static const char *const paddings[] = {SAME("zeros"), SAME("border"), SAME("reflection"), NULL};
    onnx_value *x = source_input(l, 0);
    onnx_value *grid = source_input(l, 1);
    bool mixed = x->type != grid->type && x->type && grid->type;
    onnx_value *image = mixed ? emit_cast(l, x, ONNX_F32) : x;
    onnx_value *y = emit(l, "grid_sample", image, mixed ? emit_cast(l, grid, ONNX_F32) : grid);
    l->principal = l->node;
    pass_word(l, "mode", "mode", modes);
    pass_word(l, "padding_mode", "padding_mode", paddings);
    pass_flag(l, "align_corners", "align_corners");
    if (mixed)
        emit_cast_like(l, y, x);
}

/* Every pixel's position, last axis first and from -1 to 1, goes through the batch's matrices. */
static void lower_affine_grid(lowering *l) {
    onnx_value *theta = source_input(l, 0);
    onnx_value *shape = emit_slice_at(l, source_input(l, 1), 0, 2, TO_END);
    onnx_value *sizes = emit_cast(l, shape, ONNX_F32);
    onnx_value *last = emit_with_number(l, "sub", sizes, 1);
    onnx_value *span =
        source_int(l, "align_corners", 0) ? emit_with_number(l, "max", last, 1) : sizes;
    onnx_value *points = emit_scaled(l, emit_cast(l, emit_coordinates(l, shape), ONNX_F32), 2);
    points = emit(l, "div", emit(l, "sub", points, last), span);
    points = emit(l, "pad", emit_reversed(l, points, 1), NULL);
    emit_ints(l, "padding", INTS(0, 0, 0, 1));
    emit_int(l, "value", 1);
    onnx_value *grid = emit(l, "matmul", emit_cast_like(l, points, theta), theta);
    emit_flag(l, "transpose_b", true);
    onnx_value *batch = emit_size(l, theta, 0);
    emit_reshape_to(l, grid, VALUES(batch, shape, emit_size(l, theta, 1)));
}

static void lower_roi_align(lowering *l) {
    static const char *const modes[] = {"avg", "average", SAME("max"), NULL};
    static const char *const mappings[] = {SAME("half_pixel"), SAME("output_half_pixel"), NULL};
    static const char *const counts[] = {"output_height", "output_width", "sampling_ratio"};
    emit_with_inputs(l, "roi_align", 3);
    pass_word(l, "mode", "mode", modes);
    if (l->opset < ROI_COORDINATES_OPSET)
        emit_word(l, "coordinates", "output_half_pixel");
    else
        pass_word(l, "coordinate_transformation_mode", "coordinates", mappings);
    for (size_t i = 0; i < ONNX_COUNT(counts); i++)
        pass_attribute(l, counts[i], KIND_INT, counts[i]);
    pass_attribute(l, "spatial_scale", KIND_FLOAT, "spatial_scale");
}

static void lower_non_max_suppression(lowering *l) {
    static const char *const parameters[] = {"max_per_class", "iou_threshold", "score_threshold"};
    onnx_value *padded = emit_with_inputs(l, "non_max_suppression", 2);
    l->principal = l->node;
    padded->type = ONNX_I64;
    for (size_t i = 0; i < ONNX_COUNT(parameters); i++)
        emit_scalar_parameter(l, parameters[i], i + 2, source_input(l, i + 2));
    pass_flag(l, "center_point_box", "center_point_box");
    emit_slice(l, padded, 0, NULL, emit_further_output(l, ONNX_I64));
}

static void lower_image_scaler(lowering *l) {
    onnx_value *y = emit_with_number(l, "mul", source_input(l, 0), source_float(l, "scale", 1));
    const Onnx__Attribute *given = source_attribute(l, "bias", KIND_FLOATS);
    if (!given || !given->n_floats)
        return;
    const onnx_tensor *bias =
        onnx_tensor_make(&l->graph->job, ONNX_F32, 1, given->n_floats, given->floats);
    emit(l, "add", y,
         emit_reshape(l, emit_cast_like(l, emit_constant(l, bias), y), INTS(-1, 1, 1)));
}

/* `border` is left, top, right and bottom. `scale`, a height and a width, replaces the last two. */
static void lower_crop(lowering *l) {
    const Onnx__Attribute *border = source_required(l, "border", KIND_INTS);
    const Onnx__Attribute *size = source_attribute(l, "scale", KIND_INTS);
    bool valid = border->n_ints == IMAGE_SIDES && (!size || !size->n_ints || size->n_ints == 2);
    for (size_t i = 0; valid && i < IMAGE_SIDES; i++)
        valid = (uint64_t)border->ints[i] <= INT32_MAX &&
                (!size || i >= size->n_ints || (uint64_t)size->ints[i] <= INT32_MAX);
    if (!valid) {
        lower_invalid(l, "\"border\" needs four sizes, and \"scale\" two");
        return;
    }
    int64_t starts[2], ends[2];
    for (size_t axis = 0; axis < 2; axis++) {
        int64_t margin = border->ints[3 - axis];
        starts[axis] = border->ints[1 - axis];
        ends[axis] = margin ? -margin : TO_END;
        if (size && size->n_ints)
            ends[axis] = starts[axis] + size->ints[axis];
    }
    emit_with_inputs(l, "slice", 1);
    emit_ints(l, "starts", starts, 2);
    emit_ints(l, "ends", ends, 2);
    emit_ints(l, "axes", INTS(2, 3));
}

/* A negative padding crops. */
static void lower_center_crop_pad(lowering *l) {
    const Onnx__Attribute *axes = source_attribute(l, "axes", KIND_INTS);
    onnx_value *x = source_input(l, 0);
    onnx_value *sizes = emit_shape(l, x);
    if (axes)
        sizes = emit_gather(l, sizes, emit_indices(l, axes->ints, axes->n_ints), 0);
    onnx_value *growth = emit(l, "sub", emit_cast(l, source_input(l, 1), ONNX_I64), sizes);
    onnx_value *before = emit(l, "div", growth, emit_index(l, 2));
    onnx_value *after = emit(l, "sub", growth, before);
    emit(l, "pad", x, emit_concat(l, 0, VALUES(before, after)));
    pass_attribute(l, "axes", KIND_INTS, "axes");
}

const lowering_rule onnx_vision_rules[] = {
    {"GridSample", lower_grid_sample, NULL, FLOATS, 2, 2},
    {MICROSOFT "GridSample", lower_grid_sample, NULL, FLOATS, 2, 2},
    {"AffineGrid", lower_affine_grid, NULL, FLOATS, 2, 2},
    {"RoiAlign", lower_roi_align, NULL, FLOATS, 3, 3},
    {"NonMaxSuppression", lower_non_max_suppression, NULL, FLOATS, 2, 5},
    {"ImageScaler", lower_image_scaler, NULL, FLOATS, 1, 1},
    {"Crop", lower_crop, NULL, ANY_TYPE, 1, 1},
    {"CenterCropPad", lower_center_crop_pad, NULL, ANY_TYPE, 2, 2},
    {0},
};
