/* Lowers quantised ops to float layers between `dequantize` and `quantize` nodes.
 *
 * A layer with weights takes its operands unscaled, and the scales are applied to its sums. A
 * backend then rounds as ONNX Runtime does, whether it sums in integers or, up to 2^24, in f32.
 */
#include "lowering.h"

enum { BYTE_BITS = 8 };

onnx_value *emit_dequantize(lowering *l, onnx_value *x, onnx_value *scale, onnx_value *zero_point) {
    onnx_value *y = emit(l, "dequantize", x, scale);
    emit_input(l, 2, zero_point);
    y->type = scale ? scale->type : ONNX_F32;
    return y;
}

/* `type` counts only without a zero point. */
static onnx_value *emit_quantize(lowering *l, onnx_value *x, onnx_value *scale,
                                 onnx_value *zero_point, onnx_type type) {
    type = zero_point ? zero_point->type : type;
    if (type != ONNX_U8 && type != ONNX_I8 && type != ONNX_UNKNOWN)
        lower_refuse(l, "it gives the type %s: quantise to int8 or uint8",
                     onnx_type_of(type)->name);
    onnx_value *y = emit(l, "quantize", x, scale);
    emit_input(l, 2, zero_point);
    if (!zero_point && type == ONNX_I8)
        emit_word(l, "to", "i8");
    y->type = type;
    return y;
}

static void pass_granularity(lowering *l) {
    pass_attribute(l, "axis", KIND_INT, "axis");
    if (source_int(l, "block_size", 0))
        pass_attribute(l, "block_size", KIND_INT, "block");
}

/* Graft has no 16-bit integers, so such a value lives only in its f32 twin. */
static bool is_16_bit(onnx_type type) {
    return type == ONNX_U16 || type == ONNX_I16;
}

/* The scale or the zero point as f32, in a shape that broadcasts to `x`. */
static onnx_value *along_axis(lowering *l, onnx_value *x, size_t index) {
    if (source_int(l, "block_size", 0))
        lower_refuse(l, "blocks of 16-bit integers are not supported: quantise to int8 or uint8");
    onnx_value *given = source_input(l, index);
    if (!given)
        return emit_number_like(l, 0, x);
    return emit_aligned(l, x, emit_cast(l, given, ONNX_F32), source_int(l, "axis", 1));
}

static void quantize_to_16_bits(lowering *l, onnx_type type) {
    onnx_value *x = emit_cast(l, source_input(l, 0), ONNX_F32);
    onnx_value *steps = emit(l, "round", emit(l, "div", x, along_axis(l, x, 1)), NULL);
    onnx_value *wide = emit(l, "clip", emit(l, "add", steps, along_axis(l, x, 2)), NULL);
    emit_int(l, "alpha", type == ONNX_U16 ? 0 : INT16_MIN);
    emit_int(l, "beta", type == ONNX_U16 ? UINT16_MAX : INT16_MAX);
    emit(l, "identity", wide, NULL)->type = type;
    emit_output(l, 0)->wide = wide;
}

static void dequantize_16_bits(lowering *l, onnx_value *scale) {
    onnx_value *x = emit_cast(l, source_input(l, 0), ONNX_F32);
    onnx_value *steps = emit(l, "sub", x, along_axis(l, x, 2));
    emit_cast_like(l, emit(l, "mul", steps, along_axis(l, x, 1)), scale);
}

static void lower_quantize(lowering *l) {
    onnx_value *x = source_input(l, 0);
    onnx_value *scale = source_input(l, 1);
    onnx_value *zero_point = source_input(l, 2);
    onnx_type type = source_type(l, "output_dtype", zero_point ? zero_point->type : ONNX_U8);
    source_attribute(l, "saturate", KIND_INT);  /* of 8-bit floats */
    source_attribute(l, "precision", KIND_INT); /* the division is in f32 */
    if (is_16_bit(type)) {
        quantize_to_16_bits(l, type);
        return;
    }
    if (x->type != scale->type || !onnx_type_of(x->type)->is_float) {
        x = emit_cast(l, x, ONNX_F32);
        scale = emit_cast(l, scale, ONNX_F32);
    }
    emit_quantize(l, x, scale, zero_point, type);
    pass_granularity(l);
}

static void lower_dequantize(lowering *l) {
    onnx_type type = source_type(l, "output_dtype", ONNX_UNKNOWN);
    onnx_value *scale = type ? emit_cast(l, source_input(l, 1), type) : source_input(l, 1);
    if (is_16_bit(source_input(l, 0)->type)) {
        dequantize_16_bits(l, scale);
        return;
    }
    emit_dequantize(l, source_input(l, 0), scale, source_input(l, 2));
    pass_granularity(l);
}

typedef struct quantized {
    onnx_value *values;
    onnx_value *scale;
    onnx_value *zero_point; /* may be NULL */
} quantized;

static onnx_value *extreme(lowering *l, const char *function, onnx_value *x) {
    onnx_value *y = emit_reduce(l, function, x, NULL);
    emit_flag(l, "keep_dims", false);
    return y;
}

/* The range of a byte is made to span `x` and zero. */
static quantized quantize_to_own_range(lowering *l, onnx_value *x) {
    onnx_value *above = emit(l, "relu", extreme(l, "max", x), NULL);
    onnx_value *below = emit(l, "relu", emit(l, "neg", extreme(l, "min", x), NULL), NULL);
    onnx_value *range = emit(l, "add", above, below);
    onnx_value *all_zero = emit_test(l, "equal", range, emit_number_like(l, 0, x));
    onnx_value *step = emit_with_number(l, "div", range, UINT8_MAX);
    onnx_value *scale = emit_where(l, all_zero, emit_number_like(l, 1, x), step);
    onnx_value *zero_point = emit_quantize(l, below, scale, NULL, ONNX_U8);
    return (quantized){emit_quantize(l, x, scale, zero_point, ONNX_U8), scale, zero_point};
}

static void lower_dynamic_quantize(lowering *l) {
    quantized y = quantize_to_own_range(l, source_input(l, 0));
    l->principal = l->node;
    emit_result(l, 0, y.values);
    emit_result(l, 1, y.scale);
    emit_result(l, 2, y.zero_point);
}

/* The values minus their zero points, of which there is one, or one per position along `axis`. */
static onnx_value *unscaled(lowering *l, onnx_value *values, onnx_value *zero_point, int64_t axis) {
    if (!zero_point)
        return emit_dequantize(l, values, NULL, NULL);
    zero_point = emit_reshape(l, zero_point, INTS(-1));
    onnx_value *one = emit_number_like(l, 1, &(onnx_value){.type = ONNX_F32});
    onnx_value *y =
        emit_dequantize(l, values, emit(l, "expand", one, emit_shape(l, zero_point)), zero_point);
    emit_int(l, "axis", axis);
    return y;
}

static onnx_value *unscaled_product(lowering *l, quantized a, quantized b) {
    onnx_value *rows = unscaled(l, a.values, a.zero_point, -2);
    onnx_value *product = emit(l, "matmul", rows, unscaled(l, b.values, b.zero_point, -1));
    l->principal = l->node;
    return product;
}

static onnx_value *unscaled_conv(lowering *l, quantized x, quantized weights, onnx_value *bias) {
    onnx_value *image = unscaled(l, x.values, x.zero_point, 1);
    bias = bias ? emit_cast(l, bias, ONNX_F32) : NULL;
    return emit_conv(l, image, unscaled(l, weights.values, weights.zero_point, 0), bias);
}

static quantized integer_operand(const lowering *l, size_t index) {
    return (quantized){source_input(l, index), NULL, source_input(l, index + 2)};
}

/* The product is written twice, and only what is read stays: in f32 for the Cast that nearly
 * always follows, and exactly for any other reader. */
static void lower_matmul_integer(lowering *l) {
    quantized a = integer_operand(l, 0);
    quantized b = integer_operand(l, 1);
    onnx_value *rows = emit_cast(l, unscaled(l, a.values, a.zero_point, -2), ONNX_I32);
    emit(l, "matmul", rows, emit_cast(l, unscaled(l, b.values, b.zero_point, -1), ONNX_I32));
    onnx_value *exact = emit_output(l, 0);
    exact->wide = unscaled_product(l, a, b);
}

/* What the low or the high four bits of each byte add to it. */
static onnx_value *half_byte(lowering *l, onnx_value *bytes, bool high) {
    enum { LOW_BITS = 0x0f };
    onnx_value *low = bytes ? emit_with_number(l, "bit_and", bytes, LOW_BITS) : NULL;
    return bytes && high ? emit(l, "sub", bytes, low) : low;
}

static quantized half_operand(lowering *l, size_t index, bool high) {
    quantized whole = integer_operand(l, index);
    onnx_value *values = half_byte(l, whole.values, high);
    return (quantized){values, NULL, half_byte(l, whole.zero_point, high)};
}

/* Written twice, like MatMulInteger. `conv` gives only floats, so the exact form adds up four
 * convolutions of half bytes, which f32 holds for up to 74,565 terms. Rounding them tells backends
 * to use no method that could be a little off a whole number. */
static void lower_conv_integer(lowering *l) {
    onnx_value *total = NULL;
    for (int halves = 0; halves < 4; halves++) {
        quantized x = half_operand(l, 0, halves & 1);
        onnx_value *sums = unscaled_conv(l, x, half_operand(l, 1, halves & 2), NULL);
        sums = emit_cast(l, emit(l, "round", sums, NULL), ONNX_I64);
        total = total ? emit(l, "add", total, sums) : sums;
    }
    emit_cast(l, total, ONNX_I32);
    onnx_value *exact = emit_output(l, 0);
    exact->wide = unscaled_conv(l, integer_operand(l, 0), integer_operand(l, 1), NULL);
}

/* Three inputs in a row: values, scale and zero point. */
static quantized operand(lowering *l, size_t index) {
    return (quantized){source_needed(l, index), source_needed(l, index + 1),
                       source_input(l, index + 2)};
}

static onnx_value *joint_scale(lowering *l, quantized a, quantized b) {
    onnx_value *first = emit_cast(l, a.scale, ONNX_F32);
    return emit(l, "mul", first, emit_cast(l, b.scale, ONNX_F32));
}

/* Quantises sums in units of `unit` to the scale and the zero point from input `index` on. The
 * order of the steps is ONNX Runtime's, so that each rounding goes the same way. */
static void requantize(lowering *l, onnx_value *sums, onnx_value *unit, size_t index,
                       int64_t axis) {
    onnx_value *scale = emit_cast(l, source_needed(l, index), ONNX_F32);
    onnx_value *factor = emit(l, "div", unit, emit_reshape(l, scale, INTS(1)));
    onnx_value *steps = emit(l, "mul", sums, emit_aligned(l, sums, factor, axis));
    emit_quantize(l, steps, emit_number_like(l, 1, steps), source_needed(l, index + 1), ONNX_U8);
}

static void lower_qlinear_conv(lowering *l) {
    quantized x = operand(l, 0);
    quantized weights = operand(l, 3);
    onnx_value *unit = joint_scale(l, x, weights);
    requantize(l, unscaled_conv(l, x, weights, source_input(l, 8)), unit, 6, 1);
}

static void lower_qlinear_matmul(lowering *l) {
    quantized a = operand(l, 0);
    quantized b = operand(l, 3);
    /* As in ONNX Runtime, `a` has one scale. A list would be taken for the columns. */
    a.scale = emit_reshape(l, a.scale, INTS(1));
    onnx_value *unit = joint_scale(l, a, b);
    requantize(l, unscaled_product(l, a, b), unit, 6, -1);
}

static void lower_qgemm(lowering *l) {
    quantized a = operand(l, 0);
    quantized b = operand(l, 3);
    onnx_value *unit = emit_scaled(l, joint_scale(l, a, b), source_float(l, "alpha", 1));
    onnx_value *bias = source_input(l, 6) ? emit_cast(l, source_input(l, 6), ONNX_F32) : NULL;
    onnx_value *rows = unscaled(l, a.values, a.zero_point, 0);
    onnx_value *sums =
        emit(l, "matmul", rows, unscaled(l, b.values, b.zero_point, !source_int(l, "transB", 0)));
    l->principal = l->node;
    emit_input(l, 2, bias);
    pass_flag(l, "transA", "transpose_a");
    pass_flag(l, "transB", "transpose_b");
    if (source_input(l, 7))
        requantize(l, sums, unit, 7, 1);
    else
        emit(l, "mul", sums, unit);
}

static onnx_value *float_product(lowering *l, quantized a, quantized b, onnx_value *bias) {
    onnx_value *unit = joint_scale(l, a, b);
    onnx_value *product = emit(l, "mul", unscaled_product(l, a, b), unit);
    return emit_plus(l, emit_cast_like(l, product, a.scale), bias);
}

onnx_value *emit_quantized_product(lowering *l, const size_t *slots) {
    quantized a = {source_needed(l, slots[0]), source_needed(l, slots[1]),
                   source_input(l, slots[2])};
    quantized b = {source_needed(l, slots[3]), source_needed(l, slots[4]),
                   source_input(l, slots[5])};
    return float_product(l, a, b, source_input(l, slots[6]));
}

static void lower_matmul_to_float(lowering *l) {
    emit_quantized_product(l, (const size_t[]){0, 2, 4, 1, 3, 5, 6});
}

static void lower_dynamic_matmul(lowering *l) {
    float_product(l, quantize_to_own_range(l, source_input(l, 0)), operand(l, 1),
                  source_input(l, 4));
}

/* Splits each byte into fields of `bits`, lowest first, which lengthens the last axis. Keeps the
 * first `count` along it, or all if that is NULL. */
static onnx_value *unpacked(lowering *l, onnx_value *bytes, int64_t bits, onnx_value *count) {
    onnx_value *per_byte = emit_index(l, BYTE_BITS / bits);
    onnx_value *shifts = emit(l, "mul", emit_iota(l, per_byte), emit_index(l, bits));
    shifts = emit_cast(l, shifts, ONNX_U8);
    onnx_value *fields = emit(l, "shift_right", emit_unsqueeze(l, bytes, -1), shifts);
    fields = emit_with_number(l, "bit_and", fields, (float)((1 << bits) - 1));
    onnx_value *length = emit(l, "mul", emit_size(l, bytes, -1), per_byte);
    onnx_value *outer = emit_sizes(l, bytes, 0, -1);
    fields = emit_reshape_to(l, fields, VALUES(outer, length));
    return count ? emit_slice(l, fields, -1, NULL, count) : fields;
}

/* Values and zero points are packed along their last axis, and `count` is as for `unpacked`. The
 * default zero point is the middle of the range. */
static onnx_value *dequantize_packed(lowering *l, quantized x, int64_t block, onnx_value *count) {
    int64_t bits = source_int(l, "bits", 4);
    if ((bits != 2 && bits != 4 && bits != BYTE_BITS) ||
        (x.zero_point && x.zero_point->type != ONNX_U8)) {
        lower_refuse(l, "only 2, 4 or 8 bits with whole zero points are supported");
        return &l->spare;
    }
    onnx_value *values = unpacked(l, x.values, bits, count);
    if (x.zero_point) {
        x.zero_point = unpacked(l, x.zero_point, bits, emit_size(l, x.scale, -1));
    } else {
        onnx_value *middle = emit_number_like(l, (float)(1 << (bits - 1)), values);
        x.zero_point = emit(l, "expand", middle, emit_shape(l, x.scale));
    }
    onnx_value *y = emit_dequantize(l, values, x.scale, x.zero_point);
    emit_int(l, "block", block);
    return y;
}

static void lower_matmul_n_bits(lowering *l) {
    int64_t rows = source_count(l, "N");
    int64_t depth = source_count(l, "K");
    int64_t block = source_count(l, "block_size");
    source_attribute(l, "accuracy_level", KIND_INT); /* it only allows less accuracy */
    refuse_inputs(l, 4, 5, "a list of groups");
    quantized b = operand(l, 1);
    b.values = emit_reshape(l, b.values, INTS(rows, -1));
    b.scale = emit_reshape(l, b.scale, INTS(rows, (depth + block - 1) / block));
    b.zero_point = b.zero_point ? emit_reshape(l, b.zero_point, INTS(rows, -1)) : NULL;
    onnx_value *weights = dequantize_packed(l, b, block, emit_index(l, depth));
    emit(l, "matmul", source_input(l, 0), weights);
    emit_input(l, 2, source_input(l, 5));
    emit_flag(l, "transpose_b", true);
}

/* Only the rows that are gathered are unpacked, so the table stays small in memory. */
static void lower_gather_blocks(lowering *l) {
    enum { DEFAULT_BLOCK = 128 };
    int64_t axis = source_int(l, "quantize_axis", 1);
    int64_t block = source_int(l, "block_size", DEFAULT_BLOCK);
    if (source_int(l, "gather_axis", 0) || (axis != 1 && axis != -1))
        lower_refuse(l, "only gathering a matrix's rows, with blocks along each, is supported");
    onnx_value *indices = emit_reshape(l, source_input(l, 1), INTS(-1));
    quantized rows = {0};
    rows.values = emit_gather(l, source_input(l, 0), indices, 0);
    rows.scale = emit_gather(l, source_input(l, 2), indices, 0);
    rows.zero_point = source_input(l, 3) ? emit_gather(l, source_input(l, 3), indices, 0) : NULL;
    onnx_value *y = dequantize_packed(l, rows, block, NULL);
    emit_int(l, "axis", axis);
    onnx_value *outer = emit_shape(l, source_input(l, 1));
    emit_reshape_to(l, y, VALUES(outer, emit_sizes(l, y, 1, TO_END)));
}

static onnx_value *dequantized(lowering *l, size_t index) {
    quantized x = operand(l, index);
    return emit_dequantize(l, x.values, x.scale, x.zero_point);
}

/* To the scale and the zero point from input `index` on. */
static void quantize_result(lowering *l, onnx_value *y, size_t index) {
    emit_quantize(l, y, source_needed(l, index), source_input(l, index + 1),
                  source_input(l, 0)->type);
}

static void lower_qlinear_binary(lowering *l) {
    onnx_value *a = dequantized(l, 0);
    quantize_result(l, emit(l, l->rule->op, a, dequantized(l, 3)), 6);
}

static void lower_qlinear_unary(lowering *l) {
    onnx_value *y = emit(l, l->rule->op, dequantized(l, 0), NULL);
    pass_attribute(l, "alpha", KIND_FLOAT, "alpha");
    quantize_result(l, y, 3);
}

static void lower_qlinear_pool(lowering *l) {
    if (source_int(l, "channels_last", 0))
        lower_refuse(l, "channels_last is not supported: save the model at ONNX Runtime's extended "
                        "level of optimisation, or below");
    quantize_result(l, emit_pool(l, "average", dequantized(l, 0)), 3);
}

static void lower_qlinear_softmax(lowering *l) {
    quantize_result(l, emit_softmax(l, dequantized(l, 0), source_count(l, "opset")), 3);
}

static void lower_qlinear_where(lowering *l) {
    onnx_value *a = dequantized(l, 1);
    quantize_result(l, emit_where(l, source_input(l, 0), a, dequantized(l, 4)), 7);
}

static void lower_qlinear_concat(lowering *l) {
    int64_t axis = source_required(l, "axis", KIND_INT)->i;
    size_t count = l->proto->n_input / 3;
    onnx_value **parts = onnx_allocate(&l->graph->job, count, sizeof(onnx_value *));
    if (!parts)
        return;
    for (size_t i = 0; i < count; i++)
        parts[i] = dequantized(l, 2 + 3 * i);
    quantize_result(l, emit_concat(l, axis, parts, count), 0);
}

const lowering_rule onnx_quantized_rules[] = {
    {"QuantizeLinear", lower_quantize, NULL, FLOATS | GRAFT_BIT(GRAFT_I32), 2, 3},
    {"DequantizeLinear", lower_dequantize, NULL, BYTES | GRAFT_BIT(GRAFT_I32), 2, 3},
    {"DynamicQuantizeLinear", lower_dynamic_quantize, NULL, FLOATS, 1, 1},
    {"MatMulInteger", lower_matmul_integer, NULL, BYTES, 2, 4},
    {"ConvInteger", lower_conv_integer, NULL, BYTES, 2, 4},
    {"QLinearConv", lower_qlinear_conv, NULL, BYTES, 8, 9},
    {"QLinearMatMul", lower_qlinear_matmul, NULL, BYTES, 8, 8},
    {MICROSOFT "QuantizeLinear", lower_quantize, NULL, FLOATS, 2, 3},
    {MICROSOFT "DequantizeLinear", lower_dequantize, NULL, BYTES | GRAFT_BIT(GRAFT_I32), 2, 3},
    {MICROSOFT "QGemm", lower_qgemm, NULL, BYTES, 6, 9},
    {MICROSOFT "MatMulIntegerToFloat", lower_matmul_to_float, NULL, BYTES, 4, 7},
    {MICROSOFT "DynamicQuantizeMatMul", lower_dynamic_matmul, NULL, FLOATS, 3, 5},
    {MICROSOFT "MatMulNBits", lower_matmul_n_bits, NULL, FLOATS, 3, 6},
    {MICROSOFT "GatherBlockQuantized", lower_gather_blocks, NULL, GRAFT_BIT(GRAFT_U8), 3, 4},
    {MICROSOFT "QLinearAdd", lower_qlinear_binary, "add", BYTES, 2, 8},
    {MICROSOFT "QLinearMul", lower_qlinear_binary, "mul", BYTES, 2, 8},
    {MICROSOFT "QLinearSigmoid", lower_qlinear_unary, "sigmoid", BYTES, 2, 5},
    {MICROSOFT "QLinearLeakyRelu", lower_qlinear_unary, "leaky_relu", BYTES, 2, 5},
    {MICROSOFT "QLinearAveragePool", lower_qlinear_pool, NULL, BYTES, 2, 5},
    {MICROSOFT "QLinearGlobalAveragePool", lower_qlinear_pool, NULL, BYTES, 2, 5},
    {MICROSOFT "QLinearSoftmax", lower_qlinear_softmax, NULL, BYTES, 2, 5},
    {MICROSOFT "QLinearWhere", lower_qlinear_where, NULL, BOOLS, 9, 9},
    {MICROSOFT "QLinearConcat", lower_qlinear_concat, NULL, FLOATS, 5, SIZE_MAX},
    {0},
};
