/* Lowers activations, arithmetic, comparisons and casts. */
#include "lowering.h"

#include <math.h>

/* Until this opset, operands were aligned by an `axis`, and not at their last axes. */
enum { NUMPY_BROADCAST_OPSET = 7 };

static void lower_unary(lowering *l) {
    emit_with_inputs(l, l->rule->op, 1);
}

/* PyTorch exports atan2 as the Atan of a Div. Its atan2(0, 0) is 0, and a silent bin of a spectrum
 * would otherwise turn a whole sound into NaN. */
static void lower_atan(lowering *l) {
    onnx_value *ratio = source_input(l, 0);
    const Onnx__Node *from = ratio->producer;
    if (from && from->n_input == 2 && !from->n_attribute && onnx_is_standard(from->domain) &&
        strcmp(onnx_or_empty(from->op_type), "Div") == 0) {
        onnx_value *y = emit(l, "abs", onnx_names_find(&l->graph->values, from->input[0]), NULL);
        onnx_value *x = emit(l, "abs", onnx_names_find(&l->graph->values, from->input[1]), NULL);
        onnx_value *zero = emit_number_like(l, 0, ratio);
        ratio = emit_where(l, emit_test(l, "equal", emit(l, "add", x, y), zero), zero, ratio);
    }
    emit(l, "atan", ratio, NULL);
}

static void lower_with_alpha(lowering *l) {
    lower_unary(l);
    pass_attribute(l, "alpha", KIND_FLOAT, "alpha");
}

static void lower_hard_sigmoid(lowering *l) {
    lower_with_alpha(l);
    pass_attribute(l, "beta", KIND_FLOAT, "beta");
}

static void lower_selu(lowering *l) {
    const float alpha = 1.67326319F;
    const float gamma = 1.05070102F;
    lower_unary(l);
    emit_float(l, "alpha", source_float(l, "alpha", alpha));
    emit_float(l, "beta", source_float(l, "gamma", gamma));
}

static void lower_gelu(lowering *l) {
    static const char *const functions[] = {"none", "gelu", "tanh", "gelu_tanh", NULL};
    emit_with_inputs(l, source_word(l, "approximate", functions), 1);
}

static void lower_celu(lowering *l) {
    float alpha = source_float(l, "alpha", 1);
    if (!(alpha > 0))
        lower_refuse(l, "an alpha that is not positive is not supported");
    emit(l, "elu", emit_scaled(l, source_input(l, 0), 1 / alpha), NULL);
    emit_float(l, "beta", alpha);
}

static void lower_swish(lowering *l) {
    const float quick_gelu_alpha = 1.702F;
    onnx_value *x = source_input(l, 0);
    float alpha =
        source_float(l, "alpha", strcmp(l->rule->onnx, "Swish") == 0 ? 1 : quick_gelu_alpha);
    if (alpha == 1)
        emit(l, "silu", x, NULL);
    else
        emit(l, "mul", x, emit(l, "sigmoid", emit_scaled(l, x, alpha), NULL));
}

static void lower_softsign(lowering *l) {
    onnx_value *x = source_input(l, 0);
    emit(l, "div", x, emit_with_number(l, "add", emit(l, "abs", x, NULL), 1));
}

/* `then` where the comparison of `x` with `bound` holds. */
static onnx_value *where_beyond(lowering *l, const char *comparison, onnx_value *x, float bound,
                                onnx_value *then, onnx_value *otherwise) {
    return emit_where(l, emit_test(l, comparison, x, emit_number_like(l, bound, x)), then,
                      otherwise);
}

static void lower_thresholded_relu(lowering *l) {
    onnx_value *x = source_input(l, 0);
    where_beyond(l, "greater", x, source_float(l, "alpha", 1), x, emit_number_like(l, 0, x));
}

static void lower_shrink(lowering *l) {
    onnx_value *x = source_input(l, 0);
    float bound = source_float(l, "lambd", 0.5F);
    float bias = source_float(l, "bias", 0);
    onnx_value *zero = emit_number_like(l, 0, x);
    onnx_value *y = where_beyond(l, "greater", x, bound, emit_with_number(l, "sub", x, bias), zero);
    where_beyond(l, "less", x, -bound, emit_with_number(l, "add", x, bias), y);
}

static void lower_affine(lowering *l) {
    onnx_value *scaled = emit_scaled(l, source_input(l, 0), source_float(l, "alpha", 1));
    emit_with_number(l, "add", scaled, source_float(l, "beta", 0));
}

/* alpha * f(beta * x) */
static void lower_scaled_function(lowering *l) {
    onnx_value *x = emit_scaled(l, source_input(l, 0), source_float(l, "beta", 1));
    emit_scaled(l, emit(l, l->rule->op, x, NULL), source_float(l, "alpha", 1));
}

/* Whether a bound of Clip can be a parameter, which is a float that no run changes. */
static bool is_plain_bound(const onnx_value *bound) {
    return !bound ||
           (bound->known && bound->known->count == 1 && onnx_type_of(bound->type)->is_float);
}

static void pass_bound(lowering *l, const char *name, const char *key, size_t slot) {
    onnx_value *bound = source_input(l, slot);
    if (!bound)
        pass_attribute(l, name, KIND_FLOAT, key);
    else if (source_small(bound))
        emit_float(l, key, onnx_tensor_float(bound->known, 0));
    else
        emit_input(l, slot, bound);
}

static void lower_clip(lowering *l) {
    onnx_value *low = source_input(l, 1);
    onnx_value *high = source_input(l, 2);
    if (!is_plain_bound(low) || !is_plain_bound(high)) {
        onnx_value *x = low ? emit(l, "max", source_input(l, 0), low) : source_input(l, 0);
        if (high)
            emit(l, "min", x, high);
        return;
    }
    lower_unary(l);
    pass_bound(l, "min", "alpha", 1);
    pass_bound(l, "max", "beta", 2);
}

static onnx_value *second_operand(lowering *l) {
    onnx_value *b = source_input(l, 1);
    if (l->opset >= NUMPY_BROADCAST_OPSET)
        return b;
    const Onnx__Attribute *axis = source_attribute(l, "axis", KIND_INT);
    return source_int(l, "broadcast", 0) && axis ? emit_aligned(l, source_input(l, 0), b, axis->i)
                                                 : b;
}

static void lower_binary(lowering *l) {
    emit(l, l->rule->op, source_input(l, 0), second_operand(l));
}

static void lower_comparison(lowering *l) {
    emit(l, l->rule->op, source_input(l, 0), second_operand(l))->type = ONNX_BOOL;
}

/* Not the negation of the opposite comparison, which would be true for NaN. */
static void lower_or_equal(lowering *l) {
    onnx_value *strictly = emit_with_inputs(l, l->rule->op, 2);
    emit(l, "or", strictly, emit_with_inputs(l, "equal", 2))->type = ONNX_BOOL;
}

static void lower_is_nan(lowering *l) {
    emit_test(l, "is_nan", source_input(l, 0), NULL);
}

static void lower_is_inf(lowering *l) {
    onnx_value *x = source_input(l, 0);
    bool positive = source_int(l, "detect_positive", 1);
    bool negative = source_int(l, "detect_negative", 1);
    float wanted = positive ? INFINITY : -INFINITY;
    if (positive && negative)
        emit_test(l, "is_inf", x, NULL);
    else
        emit_test(l, "equal", x, emit_number_like(l, positive || negative ? wanted : NAN, x));
}

static void lower_xor(lowering *l) {
    emit(l, "not", emit(l, "equal", source_input(l, 0), second_operand(l)), NULL);
}

static void lower_bitwise_not(lowering *l) {
    onnx_value *x = source_input(l, 0);
    emit(l, "bit_xor", x, emit_cast_like(l, emit_integer(l, -1), x));
}

static void lower_bit_shift(lowering *l) {
    static const char *const functions[] = {"LEFT", "shift_left", "RIGHT", "shift_right", NULL};
    source_required(l, "direction", KIND_STRING);
    emit_with_inputs(l, source_word(l, "direction", functions), 2);
}

static void lower_mod(lowering *l) {
    emit_with_inputs(l, source_int(l, "fmod", 0) ? "fmod" : "mod", 2);
}

static void lower_prelu(lowering *l) {
    onnx_value *x = source_input(l, 0);
    onnx_value *slope = source_input(l, 1);
    emit(l, "prelu", x, l->opset < NUMPY_BROADCAST_OPSET ? emit_aligned(l, x, slope, 1) : slope);
}

static bool may_have_fraction(const onnx_value *value) {
    const onnx_tensor *known = source_small(value);
    if (!known || known->count != 1)
        return onnx_type_of(value->type)->is_float;
    return truncf(onnx_tensor_float(known, 0)) != onnx_tensor_float(known, 0);
}

/* The exponent may have a type of its own. It takes that of the base, unless that would round it.
 * Whole powers of integers stay exact. */
static void lower_pow(lowering *l) {
    onnx_value *base = source_input(l, 0);
    onnx_value *exponent = second_operand(l);
    if (base->type == exponent->type || base->type == ONNX_F32 || !may_have_fraction(exponent)) {
        emit(l, "pow", base, emit_cast_like(l, exponent, base));
        return;
    }
    onnx_value *wide = emit_cast(l, base, ONNX_F32);
    onnx_value *power = emit(l, "pow", wide, emit_cast(l, exponent, ONNX_F32));
    l->principal = l->node;
    power = emit_cast_like(l, power, base);
    if (base->type != ONNX_I32 && base->type != ONNX_I64)
        return;
    onnx_value *exact = emit(l, "pow", base, emit_cast_like(l, exponent, base));
    onnx_value *is_whole = emit(l, "equal", emit(l, "floor", exponent, NULL), exponent);
    emit_where(l, is_whole, exact, power);
}

static void lower_variadic(lowering *l) {
    onnx_value *result = source_input(l, 0);
    for (size_t i = 1; i < l->proto->n_input; i++)
        result = emit(l, l->rule->op, result, source_input(l, i));
    if (l->proto->n_input == 1)
        emit(l, "identity", result, NULL);
}

static void lower_mean(lowering *l) {
    lower_variadic(l);
    if (l->node)
        emit_with_number(l, "div", l->node->outputs[0], (float)l->proto->n_input);
}

static void lower_where(lowering *l) {
    emit_with_inputs(l, "where", 3)->type = source_input(l, 1)->type;
}

static void finish_cast(lowering *l, onnx_value *result) {
    /* These bear on 8-bit floats alone. */
    source_attribute(l, "saturate", KIND_INT);
    source_attribute(l, "round_mode", KIND_STRING);
    if (!l->node)
        emit(l, "identity", result, NULL)->known = result->known;
}

static void lower_cast(lowering *l) {
    int64_t to = source_required(l, "to", KIND_INT)->i;
    onnx_type type = to > 0 && to <= INT32_MAX ? (onnx_type)to : ONNX_UNKNOWN;
    finish_cast(l, emit_cast(l, source_input(l, 0), type));
}

static void lower_cast_like(lowering *l) {
    finish_cast(l, emit_cast_like(l, source_input(l, 0), source_input(l, 1)));
}

const lowering_rule onnx_elementwise_rules[] = {
    {"Relu", lower_unary, "relu", NUMBERS, 1, 1},
    {"Add", lower_binary, "add", NUMBERS, 2, 2},
    {"Mul", lower_binary, "mul", NUMBERS, 2, 2},
    {"Sub", lower_binary, "sub", NUMBERS, 2, 2},
    {"Div", lower_binary, "div", NUMBERS, 2, 2},
    {"Mod", lower_mod, NULL, NUMBERS, 2, 2},
    {"Pow", lower_pow, NULL, NUMBERS, 2, 2},
    {"Min", lower_variadic, "min", NUMBERS, 1, SIZE_MAX},
    {"Max", lower_variadic, "max", NUMBERS, 1, SIZE_MAX},
    {"Sum", lower_variadic, "add", NUMBERS, 1, SIZE_MAX},
    {"Mean", lower_mean, "add", FLOATS, 1, SIZE_MAX},
    {"Clip", lower_clip, "clip", NUMBERS, 1, 3},
    {"LeakyRelu", lower_with_alpha, "leaky_relu", FLOATS, 1, 1},
    {"PRelu", lower_prelu, NULL, FLOATS, 2, 2},
    {"Elu", lower_with_alpha, "elu", FLOATS, 1, 1},
    {"Selu", lower_selu, "elu", FLOATS, 1, 1},
    {"Gelu", lower_gelu, NULL, FLOATS, 1, 1},
    {"HardSigmoid", lower_hard_sigmoid, "hard_sigmoid", FLOATS, 1, 1},
    {"HardSwish", lower_unary, "hard_swish", FLOATS, 1, 1},
    {"Sigmoid", lower_unary, "sigmoid", FLOATS, 1, 1},
    {"Tanh", lower_unary, "tanh", FLOATS, 1, 1},
    {"Softplus", lower_unary, "softplus", FLOATS, 1, 1},
    {"Mish", lower_unary, "mish", FLOATS, 1, 1},
    {"Celu", lower_celu, NULL, FLOATS, 1, 1},
    {"Swish", lower_swish, NULL, FLOATS, 1, 1},
    {MICROSOFT "QuickGelu", lower_swish, NULL, FLOATS, 1, 1},
    {"Softsign", lower_softsign, NULL, FLOATS, 1, 1},
    {"ThresholdedRelu", lower_thresholded_relu, NULL, FLOATS, 1, 1},
    {"Shrink", lower_shrink, NULL, FLOATS, 1, 1},
    {"Affine", lower_affine, NULL, FLOATS, 1, 1},
    {"ScaledTanh", lower_scaled_function, "tanh", FLOATS, 1, 1},
    {"ParametricSoftplus", lower_scaled_function, "softplus", FLOATS, 1, 1},
    {"Erf", lower_unary, "erf", FLOATS, 1, 1},
    {"Neg", lower_unary, "neg", NUMBERS, 1, 1},
    {"Abs", lower_unary, "abs", NUMBERS, 1, 1},
    {"Sqrt", lower_unary, "sqrt", FLOATS, 1, 1},
    {"Reciprocal", lower_unary, "reciprocal", FLOATS, 1, 1},
    {"Exp", lower_unary, "exp", FLOATS, 1, 1},
    {"Log", lower_unary, "log", FLOATS, 1, 1},
    {"Sin", lower_unary, "sin", FLOATS, 1, 1},
    {"Cos", lower_unary, "cos", FLOATS, 1, 1},
    {"Tan", lower_unary, "tan", FLOATS, 1, 1},
    {"Asin", lower_unary, "asin", FLOATS, 1, 1},
    {"Acos", lower_unary, "acos", FLOATS, 1, 1},
    {"Atan", lower_atan, NULL, FLOATS, 1, 1},
    {"Sinh", lower_unary, "sinh", FLOATS, 1, 1},
    {"Cosh", lower_unary, "cosh", FLOATS, 1, 1},
    {"Asinh", lower_unary, "asinh", FLOATS, 1, 1},
    {"Acosh", lower_unary, "acosh", FLOATS, 1, 1},
    {"Atanh", lower_unary, "atanh", FLOATS, 1, 1},
    {"Sign", lower_unary, "sign", NUMBERS, 1, 1},
    {"Floor", lower_unary, "floor", FLOATS, 1, 1},
    {"Ceil", lower_unary, "ceil", FLOATS, 1, 1},
    {"Round", lower_unary, "round", FLOATS, 1, 1},
    {"Equal", lower_comparison, "equal", ANY_TYPE, 2, 2},
    {"Less", lower_comparison, "less", NUMBERS, 2, 2},
    {"Greater", lower_comparison, "greater", NUMBERS, 2, 2},
    {"LessOrEqual", lower_or_equal, "less", NUMBERS, 2, 2},
    {"GreaterOrEqual", lower_or_equal, "greater", NUMBERS, 2, 2},
    {"IsNaN", lower_is_nan, NULL, FLOATS, 1, 1},
    {"IsInf", lower_is_inf, NULL, FLOATS, 1, 1},
    {"Not", lower_unary, "not", BOOLS, 1, 1},
    {"And", lower_binary, "and", BOOLS, 2, 2},
    {"Or", lower_binary, "or", BOOLS, 2, 2},
    {"Xor", lower_xor, NULL, BOOLS, 2, 2},
    {"BitwiseAnd", lower_binary, "bit_and", INTEGERS, 2, 2},
    {"BitwiseOr", lower_binary, "bit_or", INTEGERS, 2, 2},
    {"BitwiseXor", lower_binary, "bit_xor", INTEGERS, 2, 2},
    {"BitwiseNot", lower_bitwise_not, NULL, INTEGERS, 1, 1},
    {"BitShift", lower_bit_shift, NULL, INTEGERS, 2, 2},
    {"Where", lower_where, NULL, BOOLS, 3, 3},
    {"Cast", lower_cast, NULL, ANY_TYPE, 1, 1},
    {"CastLike", lower_cast_like, NULL, ANY_TYPE, 2, 2},
    {0},
};
