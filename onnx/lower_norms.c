/* Lowers normalisations, softmax among them. */
#include "lowering.h"

enum { BATCH_NORM_INPUTS = 5 };

/* The opsets at which an op's meaning changed. */
enum {
    NO_IS_TEST_OPSET = 7,
    VARIANCE_NORM_AXES_OPSET = 9,
    SOFTMAX_ONE_AXIS_OPSET = 13,
    GROUP_NORM_PER_CHANNEL_OPSET = 21
};

static const float default_epsilon = 1e-5F;

static void pass_epsilon(lowering *l) {
    pass_attribute(l, "epsilon", KIND_FLOAT, "epsilon");
}

static void refuse_batch_statistics(lowering *l) {
    source_attribute(l, "momentum", KIND_FLOAT);
    bool training = l->opset < NO_IS_TEST_OPSET ? !source_int(l, "is_test", 0)
                                                : source_int(l, "training_mode", 0) != 0;
    if (training || source_output(l, 1))
        lower_refuse(l, "training is not supported: call model.eval() before exporting");
    /* With one statistic for each channel, the flag makes no difference. */
    const onnx_tensor *scale = source_input(l, 1)->known;
    if (!source_int(l, "spatial", 1) && !(scale && scale->rank == 1))
        lower_refuse(l, "spatial=0 is not supported");
}

/* The statistics of an f16 tensor may be f32, and then may not fit in f16. */
static void lower_batch_norm(lowering *l) {
    refuse_batch_statistics(l);
    onnx_value *x = source_input(l, 0);
    bool mixed = false;
    for (size_t i = 1; i < BATCH_NORM_INPUTS; i++)
        mixed = mixed || source_input(l, i)->type != x->type;
    onnx_value *inputs[BATCH_NORM_INPUTS];
    for (size_t i = 0; i < BATCH_NORM_INPUTS; i++)
        inputs[i] = mixed ? emit_cast(l, source_input(l, i), ONNX_F32) : source_input(l, i);
    onnx_value *y = emit(l, "batch_norm", inputs[0], NULL);
    l->principal = l->node;
    for (size_t i = 1; i < BATCH_NORM_INPUTS; i++)
        emit_input(l, i, inputs[i]);
    pass_epsilon(l);
    if (mixed)
        emit_cast_like(l, y, x);
}

static void lower_instance_norm(lowering *l) {
    emit_with_inputs(l, "group_norm", 3);
    pass_epsilon(l);
}

/* Repeats each element of `values` until there is one for every channel of `x`. */
static onnx_value *per_channel(lowering *l, onnx_value *values, onnx_value *x) {
    onnx_value *channels = emit_size(l, x, 1);
    onnx_value *repeats = emit(l, "div", channels, emit_shape(l, values));
    return emit_reshape(l, emit(l, "expand", emit_unsqueeze(l, values, -1), repeats), INTS(-1));
}

static void lower_group_norm(lowering *l) {
    onnx_value *x = source_input(l, 0);
    onnx_value *scale = source_input(l, 1);
    onnx_value *bias = source_input(l, 2);
    if (l->opset < GROUP_NORM_PER_CHANNEL_OPSET) {
        scale = per_channel(l, scale, x);
        bias = per_channel(l, bias, x);
    }
    int64_t groups = source_required(l, "num_groups", KIND_INT)->i;
    if (groups < 1)
        lower_invalid(l, "\"num_groups\" is below 1");
    emit(l, "group_norm", x, scale);
    emit_input(l, 2, bias);
    emit_int(l, "groups", groups);
    pass_epsilon(l);
    source_attribute(l, "stash_type", KIND_INT); /* sums are at least f32 anyway */
}

static onnx_value *mean_over(lowering *l, onnx_value *x, onnx_value *axes) {
    return emit_reduce(l, "mean", x, axes);
}

static onnx_value *root_mean_square(lowering *l, onnx_value *x, onnx_value *axes, float epsilon) {
    onnx_value *mean = mean_over(l, emit(l, "mul", x, x), axes);
    return emit(l, "sqrt", emit_with_number(l, "add", mean, epsilon), NULL);
}

/* The mean and the inverse standard deviation, over `axis` and all after it. */
static void emit_statistics(lowering *l, int64_t axis) {
    onnx_value *x = emit_cast(l, source_input(l, 0), ONNX_F32);
    onnx_value *axes = emit_axes_from(l, x, axis);
    onnx_value *mean = mean_over(l, x, axes);
    if (source_output_wanted(l, 1))
        mean = emit_output(l, 1);
    if (!source_output_wanted(l, 2))
        return;
    onnx_value *centred = emit(l, "sub", x, mean);
    float epsilon = source_float(l, "epsilon", default_epsilon);
    emit(l, "reciprocal", root_mean_square(l, centred, axes, epsilon), NULL);
    emit_output(l, 2);
}

static void lower_layer_norm(lowering *l) {
    bool stash_is_f32 = source_int(l, "stash_type", ONNX_F32) == ONNX_F32;
    if (source_output_wanted(l, 1) || source_output_wanted(l, 2)) {
        if (!stash_is_f32)
            lower_refuse(l, "its statistics are supported as float only");
        emit_statistics(l, source_int(l, "axis", -1));
    }
    emit_with_inputs(l, "layer_norm", 3);
    pass_attribute(l, "axis", KIND_INT, "axis");
    pass_epsilon(l);
    emit_output(l, 0);
}

/* The squares of an f16 tensor may not fit in f16. */
onnx_value *emit_rms_norm(lowering *l, onnx_value *x, onnx_value *scale, int64_t axis,
                          float epsilon) {
    onnx_value *wide = emit_cast(l, x, ONNX_F32);
    onnx_value *root = root_mean_square(l, wide, emit_axes_from(l, x, axis), epsilon);
    return emit(l, "mul", emit_cast_like(l, emit(l, "div", wide, root), scale), scale);
}

static void lower_rms_norm(lowering *l) {
    source_attribute(l, "stash_type", KIND_INT);
    emit_rms_norm(l, source_input(l, 0), source_input(l, 1), source_int(l, "axis", -1),
                  source_float(l, "epsilon", default_epsilon));
}

static void lower_mean_variance_norm(lowering *l) {
    const float epsilon = 1e-9F;
    const Onnx__Attribute *given = source_attribute(l, "axes", KIND_INTS);
    onnx_value *axes =
        given ? emit_indices(l, given->ints, given->n_ints) : emit_indices(l, INTS(0, 2, 3));
    if (l->opset < VARIANCE_NORM_AXES_OPSET && source_int(l, "across_channels", 0))
        axes = NULL;
    onnx_value *x = emit_cast(l, source_input(l, 0), ONNX_F32);
    onnx_value *y = emit(l, "sub", x, mean_over(l, x, axes));
    if (source_int(l, "normalize_variance", 1))
        y = emit(l, "div", y, emit_with_number(l, "add", root_mean_square(l, y, axes, 0), epsilon));
    emit_cast_like(l, y, source_input(l, 0));
}

/* A vector of zeros stays one. */
static void lower_lp_norm(lowering *l) {
    int64_t p = source_int(l, "p", 2);
    if (p != 1 && p != 2)
        lower_invalid(l, "\"p\" is neither 1 nor 2");
    onnx_value *x = emit_cast(l, source_input(l, 0), ONNX_F32);
    onnx_value *axis = emit_index(l, source_int(l, "axis", -1));
    onnx_value *norm = p == 1 ? emit_reduce(l, "sum", emit(l, "abs", x, NULL), axis)
                              : emit_reduce(l, "l2", x, axis);
    onnx_value *is_zero = emit_test(l, "equal", norm, emit_number_like(l, 0, x));
    norm = emit_where(l, is_zero, emit_number_like(l, 1, x), norm);
    emit_cast_like(l, emit(l, "div", x, norm), source_input(l, 0));
}

/* The mean over neighbouring channels is a pool, once the channels are the rows of an image. */
static void lower_lrn(lowering *l) {
    const float alpha = 1e-4F;
    const float beta = 0.75F;
    int64_t size = source_count(l, "size");
    onnx_value *x = emit_cast(l, source_input(l, 0), ONNX_F32);
    onnx_value *rows = emit_unsqueeze(l, emit_reshape(l, emit(l, "mul", x, x), INTS(0, 0, -1)), 1);
    onnx_value *mean = emit(l, "pool", rows, NULL);
    emit_word(l, "function", "average");
    emit_ints(l, "kernel", INTS(size, 1));
    emit_ints(l, "padding", INTS((size - 1) / 2, 0, size / 2, 0));
    emit_flag(l, "count_include_pad", true);
    onnx_value *base = emit_scaled(l, mean, source_float(l, "alpha", alpha));
    base = emit_with_number(l, "add", base, source_float(l, "bias", 1));
    onnx_value *factor = emit_with_number(l, "pow", base, -source_float(l, "beta", beta));
    factor = emit_reshape_to(l, factor, VALUES(emit_shape(l, x)));
    emit_cast_like(l, emit(l, "mul", x, factor), source_input(l, 0));
}

static onnx_value *emit_hardmax(lowering *l, onnx_value *x, int64_t axis) {
    onnx_value *largest = emit(l, "argmax", x, NULL);
    largest->type = ONNX_I64;
    emit_int(l, "axis", axis);
    onnx_value *positions = emit_aligned(l, x, emit_iota(l, emit_size(l, x, axis)), axis);
    return emit_cast_like(l, emit_test(l, "equal", positions, largest), x);
}

/* The old Softmax spans `axis` and all after it. */
onnx_value *emit_softmax(lowering *l, onnx_value *x, int64_t opset) {
    bool old = opset < SOFTMAX_ONE_AXIS_OPSET;
    int64_t axis = source_int(l, "axis", old ? 1 : -1);
    bool flatten = old && axis != -1;
    onnx_value *y = flatten ? emit(l, "flatten", x, NULL) : x;
    if (flatten)
        emit_int(l, "axis", axis);
    if (strcmp(l->rule->onnx, "Hardmax") == 0) {
        y = emit_hardmax(l, y, flatten ? -1 : axis);
    } else {
        y = emit(l, "softmax", y, NULL);
        emit_int(l, "axis", flatten ? -1 : axis);
    }
    l->principal = l->node;
    if (strcmp(l->rule->onnx, "LogSoftmax") == 0)
        emit_flag(l, "log", true);
    return flatten ? emit_reshape_to(l, y, VALUES(emit_shape(l, x))) : y;
}

static void lower_softmax(lowering *l) {
    emit_softmax(l, source_input(l, 0), l->opset);
}

const lowering_rule onnx_norm_rules[] = {
    {"BatchNormalization", lower_batch_norm, NULL, FLOATS, 5, 5},
    {"InstanceNormalization", lower_instance_norm, NULL, FLOATS, 3, 3},
    {"GroupNormalization", lower_group_norm, NULL, FLOATS, 3, 3},
    {"LayerNormalization", lower_layer_norm, NULL, FLOATS, 2, 3},
    {"RMSNormalization", lower_rms_norm, NULL, FLOATS, 2, 2},
    {"SimplifiedLayerNormalization", lower_rms_norm, NULL, FLOATS, 2, 2},
    {"MeanVarianceNormalization", lower_mean_variance_norm, NULL, FLOATS, 1, 1},
    {"LpNormalization", lower_lp_norm, NULL, FLOATS, 1, 1},
    {"LRN", lower_lrn, NULL, FLOATS, 1, 1},
    {"Softmax", lower_softmax, NULL, FLOATS, 1, 1},
    {"LogSoftmax", lower_softmax, NULL, FLOATS, 1, 1},
    {"Hardmax", lower_softmax, NULL, FLOATS, 1, 1},
    {0},
};
