/* Lowers convolutions, products and pooling. */
#include "lowering.h"

enum { MAX_SPATIAL_AXES = 3 };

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

onnx_value *emit_conv(lowering *l, onnx_value *x, onnx_value *weights, onnx_value *bias) {
    bool transposed = strcmp(l->rule->onnx, "ConvTranspose") == 0;
    onnx_value *y = emit(l, "conv", x, weights);
    l->principal = l->node;
    emit_input(l, 2, bias);
    if (transposed)
        emit_flag(l, "transposed", true);
    if (source_int(l, "group", 1) != 1)
        pass_attribute(l, "group", KIND_INT, "groups");
    size_t axes = pass_window(l, weights);
    if (transposed)
        pass_per_axis(l, "output_padding", "output_padding", 0, axes);
    const Onnx__Attribute *size = source_attribute(l, "output_shape", KIND_INTS);
    if (size && size->n_ints) {
        /* Some exporters begin with the batch and the channels. */
        size_t skipped = axes && size->n_ints == axes + 2 ? 2 : 0;
        emit_ints(l, "output_size", size->ints + skipped, size->n_ints - skipped);
    }
    return y;
}

static void lower_conv(lowering *l) {
    emit_conv(l, source_input(l, 0), source_input(l, 1), source_input(l, 2));
}

onnx_value *emit_pool(lowering *l, const char *function, onnx_value *x) {
    onnx_value *y = emit(l, "pool", x, NULL);
    l->principal = l->node;
    emit_word(l, "function", function);
    if (strstr(l->rule->onnx, "Global"))
        return y;
    const Onnx__Attribute *kernel = source_required(l, "kernel_shape", KIND_INTS);
    if (!kernel->n_ints)
        lower_invalid(l, "\"kernel_shape\" is empty");
    emit_attribute(l, "kernel", kernel);
    pass_window(l, NULL);
    pass_flag(l, "ceil_mode", "ceil_mode");
    pass_flag(l, "count_include_pad", "count_include_pad");
    return y;
}

static void lower_pool(lowering *l) {
    emit_pool(l, l->rule->op, source_input(l, 0));
}

static void lower_max_pool(lowering *l) {
    onnx_value *x = source_input(l, 0);
    onnx_value *y = x->type == ONNX_I8
                        ? emit_cast(l, emit_pool(l, "max", emit_cast(l, x, ONNX_F32)), ONNX_I8)
                        : emit_pool(l, "max", x);
    y = emit_result(l, 0, y);
    bool column_major = source_int(l, "storage_order", 0);
    if (!source_output_wanted(l, 1))
        return;
    const Onnx__Attribute *auto_pad = source_attribute(l, "auto_pad", KIND_STRING);
    if (column_major || (auto_pad && strstr(onnx_or_empty(auto_pad->s), "SAME")))
        lower_refuse(l, "its indices need explicit padding and storage_order=0");
    emit_result(l, 1, emit_pool_indices(l, x, y));
}

/* The power is a float in opset 1. */
static float lp_power(lowering *l) {
    return l->opset == 1 ? source_float(l, "p", 2) : (float)source_int(l, "p", 2);
}

/* A window's sum is its average times its size. */
static void lower_lp_pool(lowering *l) {
    float p = lp_power(l);
    onnx_value *x = emit_cast(l, source_input(l, 0), ONNX_F32);
    onnx_value *powers =
        p == 2 ? emit(l, "mul", x, x) : emit_with_number(l, "pow", emit(l, "abs", x, NULL), p);
    onnx_value *mean = emit_pool(l, "average", powers);
    const Onnx__Attribute *kernel = source_attribute(l, "kernel_shape", KIND_INTS);
    if (kernel)
        emit_flag(l, "count_include_pad", true);
    if (source_int(l, "ceil_mode", 0) || source_int(l, "count_include_pad", 0))
        lower_refuse(l, "ceil_mode is not supported: pad the input instead");
    onnx_value *window =
        kernel ? emit_indices(l, kernel->ints, kernel->n_ints) : emit_sizes(l, x, 2, TO_END);
    onnx_value *sum = emit(l, "mul", mean, emit_cast(l, emit_product(l, window), ONNX_F32));
    emit_cast_like(l, emit_with_number(l, "pow", sum, 1 / p), source_input(l, 0));
}

static void lower_matmul(lowering *l) {
    emit_with_inputs(l, "matmul", 2);
}

onnx_value *emit_gemm(lowering *l, onnx_value *a, onnx_value *b, onnx_value *bias) {
    float alpha = source_float(l, "alpha", 1);
    float beta = source_float(l, "beta", 1);
    source_attribute(l, "broadcast", KIND_INT); /* the bias always does */
    bias = beta == 0 ? NULL : emit_scaled(l, bias, beta);
    onnx_value *product = emit(l, "matmul", a, b);
    l->principal = l->node;
    pass_flag(l, "transA", "transpose_a");
    pass_flag(l, "transB", "transpose_b");
    if (alpha != 1)
        return emit_plus(l, emit_scaled(l, product, alpha), bias);
    emit_input(l, 2, bias);
    return product;
}

static void lower_gemm(lowering *l) {
    emit_gemm(l, source_input(l, 0), source_input(l, 1), source_input(l, 2));
}

const lowering_rule onnx_layer_rules[] = {
    {"Conv", lower_conv, NULL, FLOATS, 2, 3},
    {"ConvTranspose", lower_conv, NULL, FLOATS, 2, 3},
    {"Gemm", lower_gemm, NULL, NUMBERS, 2, 3},
    {"MatMul", lower_matmul, NULL, NUMBERS, 2, 2},
    {"MaxPool", lower_max_pool, NULL, FLOATS | BYTES, 1, 1},
    {"AveragePool", lower_pool, "average", FLOATS, 1, 1},
    {"GlobalMaxPool", lower_pool, "max", PIXELS, 1, 1},
    {"GlobalAveragePool", lower_pool, "average", FLOATS, 1, 1},
    {"LpPool", lower_lp_pool, NULL, FLOATS, 1, 1},
    {"GlobalLpPool", lower_lp_pool, NULL, FLOATS, 1, 1},
    {0},
};
