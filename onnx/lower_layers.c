/* Lowers convolutions, products, pooling, normalisation and reductions. */
#include "lowering.h"

#include <math.h>

enum { MAX_SPATIAL_AXES = 3, BATCH_NORM_INPUTS = 5 };

/* The opsets at which an op's meaning changed. */
enum { NO_IS_TEST_OPSET = 7, SOFTMAX_ONE_AXIS_OPSET = 13, GROUP_NORM_PER_CHANNEL_OPSET = 21 };

/* Passes on a list of `count` integers (0: any number), unless all are at the default. */
static void pass_per_axis(lowering *l, const char *name, const char *key, int64_t standard,
                          size_t count) {
    const Onnx__Attribute *list = source_attribute(l, name, KIND_INTS);
    for (size_t i = 0; list && i < list->n_ints; i++) {
        if (list->ints[i] == standard)
            continue;
        if (count && list->n_ints != count)
            lower_invalid(l, "\"%s\" has %zu elements and not %zu", name, list->n_ints, count);
        if (list->ints[i] < standard)
            lower_invalid(l, "\"%s\" has an element below %d", name, (int)standard);
        emit_attribute(l, key, list);
        return;
    }
}

/* Passes on what convolution and pooling share, and returns the number of axes, or 0 if unknown. */
static size_t pass_window(lowering *l, const onnx_value *weights) {
    static const char *const modes[] = {"NOTSET",     "",           "VALID",
                                        "none",       "SAME_UPPER", "same_upper",
                                        "SAME_LOWER", "same_lower", NULL};
    const Onnx__Attribute *kernel = source_attribute(l, "kernel_shape", KIND_INTS);
    size_t axes = kernel ? kernel->n_ints : 0;
    if (weights && weights->known && weights->known->rank > 2)
        axes = weights->known->rank - 2;
    if (axes > MAX_SPATIAL_AXES)
        lower_refuse(l, "it has %zu spatial axes, and at most %d are supported", axes,
                     MAX_SPATIAL_AXES);
    pass_per_axis(l, "strides", "stride", 1, axes);
    pass_per_axis(l, "dilations", "dilation", 1, axes);
    const char *auto_pad = source_word(l, "auto_pad", modes);
    if (*auto_pad)
        emit_word(l, "auto_pad", auto_pad);
    if (*auto_pad || (weights && source_attribute(l, "output_shape", KIND_INTS)))
        source_attribute(l, "pads", KIND_INTS); /* overridden */
    else
        pass_per_axis(l, "pads", "padding", 0, 2 * axes);
    return axes;
}

static void lower_conv(lowering *l) {
    bool transposed = strcmp(l->rule->onnx, "ConvTranspose") == 0;
    emit_with_inputs(l, "conv", 3);
    if (transposed)
        emit_flag(l, "transposed", true);
    if (source_int(l, "group", 1) != 1)
        pass_attribute(l, "group", KIND_INT, "groups");
    size_t axes = pass_window(l, source_input(l, 1));
    if (transposed)
        pass_per_axis(l, "output_padding", "output_padding", 0, axes);
    const Onnx__Attribute *size = source_attribute(l, "output_shape", KIND_INTS);
    if (size && size->n_ints) {
        /* Some exporters begin with the batch and the channels. */
        size_t skipped = axes && size->n_ints == axes + 2 ? 2 : 0;
        emit_ints(l, "output_size", size->ints + skipped, size->n_ints - skipped);
    }
}

static void lower_global_pool(lowering *l) {
    emit_with_inputs(l, "pool", 1);
    emit_word(l, "function", l->rule->op);
}

static void lower_pool(lowering *l) {
    lower_global_pool(l);
    const Onnx__Attribute *kernel = source_required(l, "kernel_shape", KIND_INTS);
    if (!kernel->n_ints)
        lower_invalid(l, "\"kernel_shape\" is empty");
    emit_attribute(l, "kernel", kernel);
    pass_window(l, NULL);
    pass_flag(l, "ceil_mode", "ceil_mode");
    pass_flag(l, "count_include_pad", "count_include_pad");
    source_attribute(l, "storage_order", KIND_INT); /* of the indices, which are refused */
}

static void lower_matmul(lowering *l) {
    emit_with_inputs(l, "matmul", 2);
}

static onnx_value *scaled(lowering *l, onnx_value *value, float factor) {
    if (!value || factor == 1)
        return value;
    if (value->type != ONNX_UNKNOWN && !onnx_type_of(value->type)->is_float &&
        truncf(factor) != factor)
        lower_refuse(l, "a fractional factor is not supported on integers");
    return emit(l, "mul", value, emit_number_like(l, factor, value));
}

static void lower_gemm(lowering *l) {
    float alpha = source_float(l, "alpha", 1);
    float beta = source_float(l, "beta", 1);
    source_attribute(l, "broadcast", KIND_INT); /* the bias always does */
    onnx_value *bias = beta == 0 ? NULL : scaled(l, source_input(l, 2), beta);
    onnx_value *product = emit_with_inputs(l, "matmul", 2);
    l->principal = l->node;
    pass_flag(l, "transA", "transpose_a");
    pass_flag(l, "transB", "transpose_b");
    if (alpha == 1) {
        emit_input(l, 2, bias);
        return;
    }
    product = scaled(l, product, alpha);
    if (bias)
        emit(l, "add", product, bias);
}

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
    const int64_t last = -1;
    onnx_value *channels = emit_size(l, x, 1);
    onnx_value *repeats = emit(l, "div", channels, emit_shape(l, values));
    onnx_value *column = emit(l, "unsqueeze", values, NULL);
    emit_ints(l, "axes", &last, 1);
    onnx_value *flat = emit(l, "reshape", emit(l, "expand", column, repeats), NULL);
    emit_ints(l, "shape", &last, 1);
    return flat;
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
    onnx_value *mean = emit(l, "reduce", x, axes);
    emit_word(l, "function", "mean");
    return mean;
}

/* The mean and the inverse standard deviation, over `axis` and all after it. */
static void emit_statistics(lowering *l, int64_t axis) {
    const float default_epsilon = 1e-5F;
    onnx_value *x = emit_cast(l, source_input(l, 0), ONNX_F32);
    onnx_value *end = axis < 0 ? emit_index(l, 0) : emit_shape(l, emit_shape(l, x));
    onnx_value *axes = emit(l, "range", emit_index(l, axis), end);
    emit_input(l, 2, emit_index(l, 1));
    onnx_value *mean = mean_over(l, x, axes);
    if (source_output_wanted(l, 1))
        mean = emit_output(l, 1);
    if (!source_output_wanted(l, 2))
        return;
    onnx_value *centred = emit(l, "sub", x, mean);
    onnx_value *variance = mean_over(l, emit(l, "mul", centred, centred), axes);
    onnx_value *epsilon = emit_number_like(l, source_float(l, "epsilon", default_epsilon), x);
    emit(l, "reciprocal", emit(l, "sqrt", emit(l, "add", variance, epsilon), NULL), NULL);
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

/* The old Softmax spans `axis` and all after it. */
static void lower_softmax(lowering *l) {
    onnx_value *x = source_input(l, 0);
    bool old = l->opset < SOFTMAX_ONE_AXIS_OPSET;
    int64_t axis = source_int(l, "axis", old ? 1 : -1);
    bool flatten = old && axis != -1;
    onnx_value *rows = flatten ? emit(l, "flatten", x, NULL) : x;
    if (flatten)
        emit_int(l, "axis", axis);
    onnx_value *y = emit(l, "softmax", rows, NULL);
    l->principal = l->node;
    emit_int(l, "axis", flatten ? -1 : axis);
    if (strcmp(l->rule->onnx, "LogSoftmax") == 0)
        emit_flag(l, "log", true);
    if (flatten) {
        emit(l, "reshape", y, emit_shape(l, x));
        emit_flag(l, "allow_zero", true);
    }
}

static void pass_keep_dims(lowering *l) {
    if (!source_int(l, "keepdims", 1))
        emit_flag(l, "keep_dims", false);
}

static void lower_reduce(lowering *l) {
    emit_with_inputs(l, "reduce", 1);
    emit_word(l, "function", l->rule->op);
    pass_parameter(l, "axes", "axes", 1);
    pass_flag(l, "noop_with_empty_axes", "empty_means_none");
    pass_keep_dims(l);
}

static void lower_argmax(lowering *l) {
    emit_with_inputs(l, "argmax", 1)->type = ONNX_I64;
    pass_attribute(l, "axis", KIND_INT, "axis");
    pass_flag(l, "select_last_index", "select_last");
    pass_keep_dims(l);
}

const lowering_rule onnx_layer_rules[] = {
    {"Conv", lower_conv, NULL, FLOATS, 2, 3},
    {"ConvTranspose", lower_conv, NULL, FLOATS, 2, 3},
    {"Gemm", lower_gemm, NULL, NUMBERS, 2, 3},
    {"MatMul", lower_matmul, NULL, NUMBERS, 2, 2},
    {"MaxPool", lower_pool, "max", PIXELS, 1, 1},
    {"AveragePool", lower_pool, "average", FLOATS, 1, 1},
    {"GlobalMaxPool", lower_global_pool, "max", PIXELS, 1, 1},
    {"GlobalAveragePool", lower_global_pool, "average", FLOATS, 1, 1},
    {"BatchNormalization", lower_batch_norm, NULL, FLOATS, 5, 5},
    {"InstanceNormalization", lower_instance_norm, NULL, FLOATS, 3, 3},
    {"GroupNormalization", lower_group_norm, NULL, FLOATS, 3, 3},
    {"LayerNormalization", lower_layer_norm, NULL, FLOATS, 2, 3},
    {"Softmax", lower_softmax, NULL, FLOATS, 1, 1},
    {"LogSoftmax", lower_softmax, NULL, FLOATS, 1, 1},
    {"ReduceSum", lower_reduce, "sum", NUMBERS, 1, 2},
    {"ReduceMean", lower_reduce, "mean", NUMBERS, 1, 2},
    {"ReduceMax", lower_reduce, "max", ANY_TYPE, 1, 2},
    {"ReduceMin", lower_reduce, "min", ANY_TYPE, 1, 2},
    {"ReduceProd", lower_reduce, "prod", NUMBERS, 1, 2},
    {"ReduceL2", lower_reduce, "l2", NUMBERS, 1, 2},
    {"ArgMax", lower_argmax, NULL, NUMBERS, 1, 1},
    {0},
};
