/* Lowers constants, and the ops that resample, move or rename data. */
#include "lowering.h"

/* The opsets at which an op's meaning changed. */
enum { NO_IS_TEST_OPSET = 7, RESIZE_COORDINATES_OPSET = 11, DROPOUT_INPUTS_OPSET = 12 };

/* NULL for an input that is left out, or known to be empty, which once stood for that. */
static onnx_value *filled_input(const lowering *l, size_t index) {
    onnx_value *value = source_input(l, index);
    return value && value->known && !value->known->count ? NULL : value;
}

/* Where the scales leave every size as it was, the frameworks copy. */
static void emit_scales(lowering *l, onnx_value *scales) {
    emit_parameter(l, "scales", 2, scales);
    if (scales)
        emit_flag(l, "copy_same_size", true);
}

static onnx_value *emit_old_resize(lowering *l, onnx_value *x, onnx_value *scales, const char *mode,
                                   const char *rounding) {
    onnx_value *y = emit(l, "resize", x, NULL);
    emit_word(l, "mode", mode);
    emit_word(l, "coordinates", "asymmetric");
    if (strcmp(mode, "nearest") == 0)
        emit_word(l, "rounding", rounding);
    emit_scales(l, scales);
    return y;
}

static const char *old_resize_mode(lowering *l) {
    static const char *const modes[] = {SAME("nearest"), SAME("linear"), "bilinear", "linear",
                                        NULL};
    return source_word(l, "mode", modes);
}

static onnx_value *upsample_scales(lowering *l) {
    onnx_job *job = &l->graph->job;
    if (source_input(l, 1))
        return source_input(l, 1);
    if (source_attribute(l, "height_scale", KIND_FLOAT)) {
        const float scales[] = {1, 1, source_float(l, "height_scale", 1),
                                source_required(l, "width_scale", KIND_FLOAT)->f};
        return emit_constant(l, onnx_tensor_make(job, ONNX_F32, 1, ONNX_COUNT(scales), scales));
    }
    const Onnx__Attribute *list = source_required(l, "scales", KIND_FLOATS);
    return emit_constant(l, onnx_tensor_make(job, ONNX_F32, 1, list->n_floats, list->floats));
}

static void lower_upsample(lowering *l) {
    emit_old_resize(l, source_input(l, 0), upsample_scales(l), old_resize_mode(l), "floor");
}

static bool may_shrink(const onnx_value *scales) {
    const onnx_tensor *known = source_small(scales);
    for (size_t i = 0; known && i < known->count; i++)
        if (onnx_tensor_float(known, i) < 1)
            return true;
    return !known;
}

/* Opset 10's nearest neighbour rounds up on the axes that shrink, and down on those that grow. */
static onnx_value *emit_opset_10_resize(lowering *l, onnx_value *x) {
    onnx_value *scales = upsample_scales(l);
    const char *mode = old_resize_mode(l);
    if (strcmp(mode, "nearest") == 0 && may_shrink(scales)) {
        onnx_value *shrinking = emit(l, "clip", scales, NULL);
        emit_int(l, "beta", 1);
        x = emit_old_resize(l, x, shrinking, mode, "ceil");
        scales = emit(l, "clip", scales, NULL);
        emit_int(l, "alpha", 1);
    }
    return emit_old_resize(l, x, scales, mode, "floor");
}

static onnx_value *emit_resize(lowering *l, onnx_value *x) {
    static const char *const modes[] = {SAME("nearest"), SAME("linear"), SAME("cubic"), NULL};
    static const char *const mappings[] = {SAME("half_pixel"),         SAME("half_pixel_symmetric"),
                                           SAME("pytorch_half_pixel"), SAME("align_corners"),
                                           SAME("asymmetric"),         SAME("tf_half_pixel_for_nn"),
                                           SAME("tf_crop_and_resize"), NULL};
    static const char *const roundings[] = {SAME("round_prefer_floor"), SAME("round_prefer_ceil"),
                                            SAME("floor"), SAME("ceil"), NULL};
    static const char *const aspects[] = {SAME("stretch"), SAME("not_larger"), SAME("not_smaller"),
                                          NULL};
    if (l->opset < RESIZE_COORDINATES_OPSET)
        return emit_opset_10_resize(l, x);
    onnx_value *y = emit(l, "resize", x, NULL);
    const char *mode = source_word(l, "mode", modes);
    const char *mapping = source_word(l, "coordinate_transformation_mode", mappings);
    const char *rounding = source_word(l, "nearest_mode", roundings);
    emit_word(l, "mode", mode);
    emit_word(l, "coordinates", mapping);
    if (strcmp(mode, "nearest") == 0)
        emit_word(l, "rounding", rounding);
    if (source_attribute(l, "cubic_coeff_a", KIND_FLOAT) && strcmp(mode, "cubic") == 0)
        pass_attribute(l, "cubic_coeff_a", KIND_FLOAT, "cubic_a");
    if (source_float(l, "extrapolation_value", 0) != 0)
        pass_attribute(l, "extrapolation_value", KIND_FLOAT, "extrapolation");
    pass_word(l, "keep_aspect_ratio_policy", "aspect", aspects);
    pass_attribute(l, "axes", KIND_INTS, "axes");
    pass_flag(l, "exclude_outside", "exclude_outside");
    pass_flag(l, "antialias", "antialias");
    if (strcmp(mapping, "tf_crop_and_resize") == 0)
        emit_parameter(l, "roi", 1, filled_input(l, 1));
    emit_scales(l, filled_input(l, 2));
    emit_parameter(l, "sizes", 3, filled_input(l, 3));
    return y;
}

/* Graft resizes no i8, which the images of a quantised model may be. */
static void lower_resize(lowering *l) {
    onnx_value *x = source_input(l, 0);
    if (x->type == ONNX_I8)
        emit_cast(l, emit(l, "round", emit_resize(l, emit_cast(l, x, ONNX_F32)), NULL), ONNX_I8);
    else
        emit_resize(l, x);
}

static void lower_pad(lowering *l) {
    static const char *const modes[] = {SAME("constant"), SAME("reflect"), SAME("edge"),
                                        SAME("wrap"), NULL};
    onnx_value *value = filled_input(l, 2);
    const onnx_tensor *known = source_small(value);
    emit_with_inputs(l, "pad", 1);
    pass_word(l, "mode", "mode", modes);
    pass_parameter(l, "pads", "padding", 1);
    if (!value)
        pass_attribute(l, "value", KIND_FLOAT, "value");
    else if (known && onnx_type_of(known->type)->is_float)
        emit_float(l, "value", onnx_tensor_float(known, 0));
    else
        emit_input(l, 2, value);
    emit_parameter(l, "axes", 3, source_input(l, 3));
}

static void lower_blocks(lowering *l) {
    static const char *const orders[] = {"DCR", "dcr", "CRD", "crd", NULL};
    emit_with_inputs(l, l->rule->op, 1);
    emit_int(l, "block", source_required(l, "blocksize", KIND_INT)->i);
    emit_word(l, "order", source_word(l, "mode", orders));
}

static void lower_transpose(lowering *l) {
    emit_with_inputs(l, "transpose", 1);
    pass_attribute(l, "perm", KIND_INTS, "perm");
}

static void lower_with_axis(lowering *l) {
    emit_with_inputs(l, l->rule->op, l->proto->n_input);
    pass_attribute(l, "axis", KIND_INT, "axis");
}

static void lower_with_axes(lowering *l) {
    emit_with_inputs(l, l->rule->op, 1);
    pass_parameter(l, "axes", "axes", 1);
}

static void lower_slice(lowering *l) {
    static const char *const parameters[] = {"starts", "ends", "axes", "steps"};
    emit_with_inputs(l, "slice", 1);
    for (size_t i = 0; i < ONNX_COUNT(parameters); i++)
        pass_parameter(l, parameters[i], parameters[i], i + 1);
}

static void emit_part(lowering *l, size_t index, onnx_value *start, onnx_value *end, int64_t axis) {
    if (index && !source_output_wanted(l, index))
        return;
    emit_slice(l, source_input(l, 0), axis, start, end);
    l->principal = index ? l->principal : l->node;
    emit_output(l, index);
}

static void split_at_known_sizes(lowering *l, const onnx_tensor *sizes, int64_t axis) {
    if (sizes->count != l->proto->n_output || sizes->type != ONNX_I64) {
        lower_invalid(l, "it needs one int64 size for each output");
        return;
    }
    int64_t start = 0;
    for (size_t i = 0; i < sizes->count; i++) {
        int64_t size = onnx_tensor_integer(sizes, i);
        if (size < 0 || size > INT64_MAX - start) {
            lower_invalid(l, "a size is negative or too large");
            return;
        }
        emit_part(l, i, emit_index(l, start), emit_index(l, start + size), axis);
        start += size;
    }
}

/* Without `sizes` the parts are equal, but for a last one that may be smaller. */
static void split_at_computed_sizes(lowering *l, onnx_value *sizes, int64_t axis) {
    int64_t parts = (int64_t)l->proto->n_output;
    onnx_value *size = NULL;
    if (!sizes) {
        onnx_value *length = emit_size(l, source_input(l, 0), axis);
        onnx_value *rounded_up = emit(l, "add", length, emit_index(l, parts - 1));
        size = emit(l, "div", rounded_up, emit_index(l, parts));
    }
    onnx_value *start = emit_index(l, 0);
    for (int64_t i = 0; i < parts; i++) {
        if (sizes)
            size = emit(l, "gather", sizes, emit_index(l, i));
        onnx_value *end = i ? emit(l, "add", start, size) : size;
        emit_part(l, (size_t)i, start, end, axis);
        start = end;
    }
}

static void lower_split(lowering *l) {
    int64_t axis = source_int(l, "axis", 0);
    int64_t parts = (int64_t)l->proto->n_output;
    if (source_int(l, "num_outputs", parts) != parts)
        lower_invalid(l, "\"num_outputs\" is not the number of its outputs");
    const Onnx__Attribute *list = source_attribute(l, "split", KIND_INTS);
    const onnx_tensor *known = list && list->n_ints ? onnx_tensor_make(&l->graph->job, ONNX_I64, 1,
                                                                       list->n_ints, list->ints)
                                                    : source_small(filled_input(l, 1));
    if (known)
        split_at_known_sizes(l, known, axis);
    else
        split_at_computed_sizes(l, filled_input(l, 1), axis);
}

static void lower_tile(lowering *l) {
    emit_with_inputs(l, "tile", 1);
    emit_parameter(l, "repeats", 1, source_input(l, 1));
}

static void lower_with_shape(lowering *l) {
    emit_with_inputs(l, l->rule->op, 1);
    pass_parameter(l, "shape", "shape", 1);
    pass_flag(l, "allowzero", "allow_zero");
}

static void lower_shape(lowering *l) {
    emit_shape(l, source_input(l, 0));
    pass_attribute(l, "start", KIND_INT, "start");
    pass_attribute(l, "end", KIND_INT, "end");
}

static void lower_size(lowering *l) {
    emit_reduce_axis(l, "prod", emit_shape(l, source_input(l, 0)), 0);
}

static void lower_range(lowering *l) {
    emit_with_inputs(l, "range", 3);
    source_attribute(l, "stash_type", KIND_INT); /* steps are never summed in f16 */
}

static void lower_identity(lowering *l) {
    if (!lower_pass_sequence(l, 0, source_input(l, 0)))
        emit_with_inputs(l, "identity", 1)->known = source_input(l, 0)->known;
}

/* It may read a weight, since it only decides whether a node is refused. */
static bool is_zero(const onnx_value *value) {
    const onnx_tensor *known = value ? value->known : NULL;
    return known && known->count == 1 && onnx_tensor_float(known, 0) == 0;
}

static void lower_dropout(lowering *l) {
    source_attribute(l, "ratio", KIND_FLOAT);
    source_attribute(l, "seed", KIND_INT);
    bool training = l->opset < NO_IS_TEST_OPSET
                        ? !source_int(l, "is_test", 0)
                        : source_input(l, 2) && !is_zero(source_input(l, 2));
    if (training && !is_zero(source_input(l, 1)))
        lower_refuse(l, "training is not supported: call model.eval() before exporting");
    if (l->opset >= DROPOUT_INPUTS_OPSET && source_output_wanted(l, 1)) {
        const bool kept = true;
        onnx_value *mask =
            emit_constant(l, onnx_tensor_make(&l->graph->job, ONNX_BOOL, 0, 1, &kept));
        emit(l, "expand", mask, emit_shape(l, source_input(l, 0)));
        emit_output(l, 1);
    }
    lower_identity(l);
    emit_output(l, 0);
}

/* The tensor of a Constant that gives numbers in place of one. */
static const onnx_tensor *listed_constant(lowering *l) {
    onnx_job *job = &l->graph->job;
    const Onnx__Attribute *given = source_attribute(l, "value_float", KIND_FLOAT);
    if (given)
        return onnx_tensor_make(job, ONNX_F32, 0, 1, &given->f);
    given = source_attribute(l, "value_int", KIND_INT);
    if (given)
        return onnx_tensor_make(job, ONNX_I64, 0, 1, &given->i);
    given = source_attribute(l, "value_floats", KIND_FLOATS);
    if (given)
        return onnx_tensor_make(job, ONNX_F32, 1, given->n_floats, given->floats);
    given = source_attribute(l, "value_ints", KIND_INTS);
    if (given)
        return onnx_tensor_make(job, ONNX_I64, 1, given->n_ints, given->ints);
    lower_refuse(l, "only dense numbers are supported");
    return NULL;
}

static void lower_constant(lowering *l) {
    onnx_value *output = source_output(l, 0);
    const Onnx__Attribute *value = source_attribute(l, "value", KIND_TENSOR);
    const onnx_tensor *listed = value ? NULL : listed_constant(l);
    if (output && value) {
        onnx_define_constant(l->graph, output, value->t);
    } else if (output && listed) {
        output->type = listed->type;
        output->known = listed;
        output->constant = true;
    }
}

static void lower_constant_of_shape(lowering *l) {
    onnx_job *job = &l->graph->job;
    const float zero = 0;
    const Onnx__Attribute *given = source_attribute(l, "value", KIND_TENSOR);
    onnx_value fill = {.name = l->name};
    if (given)
        onnx_define_constant(l->graph, &fill, given->t);
    else
        fill.known = onnx_tensor_make(job, ONNX_F32, 0, 1, &zero);
    if (!fill.known) {
        lower_refuse(l, "the type %s is not supported", onnx_type_of(fill.type)->name);
    } else if (fill.known->count != 1) {
        lower_invalid(l, "\"value\" is not one number");
    } else {
        const onnx_tensor *scalar = onnx_tensor_make(job, fill.known->type, 0, 1, fill.known->data);
        emit(l, "expand", emit_constant(l, scalar), NULL);
        emit_parameter(l, "shape", 1, source_input(l, 0));
    }
}

const lowering_rule onnx_data_rules[] = {
    {"Constant", lower_constant, NULL, 0, 0, 0},
    {"ConstantOfShape", lower_constant_of_shape, NULL, GRAFT_BIT(GRAFT_I64), 1, 1},
    {"Identity", lower_identity, NULL, ANY_TYPE, 1, 1},
    {"Dropout", lower_dropout, NULL, FLOATS, 1, 3},
    {"Reshape", lower_with_shape, "reshape", ANY_TYPE, 1, 2},
    {"Expand", lower_with_shape, "expand", ANY_TYPE, 2, 2},
    {"Flatten", lower_with_axis, "flatten", ANY_TYPE, 1, 1},
    {"Concat", lower_with_axis, "concat", ANY_TYPE, 1, SIZE_MAX},
    {"Gather", lower_with_axis, "gather", ANY_TYPE, 2, 2},
    {"GatherElements", lower_with_axis, "gather_elements", ANY_TYPE, 2, 2},
    {"Squeeze", lower_with_axes, "squeeze", ANY_TYPE, 1, 2},
    {"Unsqueeze", lower_with_axes, "unsqueeze", ANY_TYPE, 1, 2},
    {"Transpose", lower_transpose, NULL, ANY_TYPE, 1, 1},
    {"Slice", lower_slice, NULL, ANY_TYPE, 1, 5},
    {"Split", lower_split, NULL, ANY_TYPE, 1, 2},
    {"Tile", lower_tile, NULL, ANY_TYPE, 2, 2},
    {"Shape", lower_shape, NULL, ANY_TYPE, 1, 1},
    {"Size", lower_size, NULL, ANY_TYPE, 1, 1},
    {"Range", lower_range, NULL, NUMBERS, 3, 3},
    {"Pad", lower_pad, NULL, ANY_TYPE, 1, 4},
    {"Resize", lower_resize, NULL, FLOATS | BYTES, 1, 4},
    {"Upsample", lower_upsample, NULL, PIXELS, 1, 2},
    {"DepthToSpace", lower_blocks, "depth_to_space", ANY_TYPE, 1, 1},
    {"SpaceToDepth", lower_blocks, "space_to_depth", ANY_TYPE, 1, 1},
    {0},
};
