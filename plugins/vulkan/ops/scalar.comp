#version 450
// variant: scalar
#extension GL_GOOGLE_include_directive : require
/* The elementwise ops that a chain lacks: comparisons, logic, integer arithmetic, `where`, casts
 * and quantisation, at any rank. An invocation makes one word of the output, or one i64. */
#include "kernel.glsl"

#define RARE_FUNCTIONS
#include "evaluate.glsl"
#include "integer.glsl"

layout(push_constant) uniform Push {
    PUSH_HEADER;
    uvec2 lowest, highest; /* of a clip on integers */
    uint count;
};

CONSTANT4(0, INNER_SIZES);
CONSTANT4(4, OUTER_SIZES);
CONSTANT4(8, A_INNER);
CONSTANT4(12, A_OUTER);
CONSTANT4(16, B_INNER);
CONSTANT4(20, B_OUTER);
CONSTANT4(24, C_INNER);
CONSTANT4(28, C_OUTER);
CONSTANT(32, uint, A_TYPE, 0);
CONSTANT(33, uint, B_TYPE, 0);
CONSTANT(34, uint, C_TYPE, 0);
CONSTANT(35, uint, Y_TYPE, 0);
CONSTANT(36, uint, FUNCTION, 0);
CONSTANT(37, uint, BLOCK, 1); /* neighbours along the second axis that share a scale */

INPUT(a, 0, A_TYPE)
INPUT(b, 1, B_TYPE)
INPUT(c, 2, C_TYPE)
BUFFERS(y, 3, writeonly)
FAULT(4)

uvec2 truth(bool value) {
    return uvec2(value, 0);
}

uvec2 from_float(float value) {
    return is_float(Y_TYPE) ? uvec2(bits_of_float(value, Y_TYPE), 0) : integer_of(value, Y_TYPE);
}

uvec2 on_floats(float a, float b) {
    bool ordered = !is_nan(a) && !is_nan(b);
    if (FUNCTION == SCALAR_equal)
        return truth(ordered && a == b);
    if (FUNCTION == SCALAR_less)
        return truth(ordered && a < b);
    if (FUNCTION == SCALAR_greater)
        return truth(ordered && a > b);
    if (FUNCTION == SCALAR_is_nan)
        return truth(is_nan(a));
    if (FUNCTION == SCALAR_is_inf)
        return truth(!is_nan(a) && !is_finite(a));
    return from_float(evaluate(MINUS_ONE, FUNCTION, vec4(a), vec4(b), 0, 0).x);
}

uvec2 on_division(uvec2 a, uvec2 b) {
    if (FUNCTION == LINK_pow ? a == ZERO && is_negative(b) : b == ZERO) {
        fault = 1;
        return ZERO;
    }
    if (FUNCTION == LINK_pow)
        return power(a, b);
    uvec2 rest, whole = divide(a, b, rest);
    bool turned = FUNCTION == LINK_mod && rest != ZERO && is_negative(rest ^ b);
    return FUNCTION == LINK_div ? whole : turned ? add(rest, b) : rest;
}

uvec2 on_integers(uvec2 a, uvec2 b) {
    bool shifts_all = b.y != 0 || b.x >= 64;
    switch (FUNCTION) {
    case LINK_add:
        return add(a, b);
    case LINK_sub:
        return add(a, negated(b));
    case LINK_mul:
        return multiply(a, b);
    case LINK_div:
    case LINK_mod:
    case LINK_fmod:
    case LINK_pow:
        return on_division(a, b);
    case LINK_min:
        return is_less(a, b) ? a : b;
    case LINK_max:
        return is_less(a, b) ? b : a;
    case LINK_clip:
        a = is_less(a, lowest) ? lowest : a;
        return is_less(highest, a) ? highest : a;
    case LINK_neg:
        return negated(a);
    case LINK_abs:
        return magnitude(a);
    case LINK_sign:
        return is_negative(a) ? MINUS_ONE : truth(a != ZERO);
    case SCALAR_equal:
        return truth(a == b);
    case SCALAR_less:
        return truth(is_less(a, b));
    case SCALAR_greater:
        return truth(is_less(b, a));
    case SCALAR_and:
    case SCALAR_bit_and:
        return a & b;
    case SCALAR_or:
    case SCALAR_bit_or:
        return a | b;
    case SCALAR_bit_xor:
        return a ^ b;
    case SCALAR_shift_left:
        return shifts_all ? ZERO : shift_left(a, b.x % 64);
    case SCALAR_shift_right:
        return shift_right(a, shifts_all ? 63 : b.x);
    case SCALAR_not:
        return truth(a == ZERO);
    default: /* a cast */
        return is_float(Y_TYPE) ? from_float(float_of(a)) : Y_TYPE == TYPE_BOOL ? truth(a != ZERO) : a;
    }
}

uvec2 quantized(float x, float scale, uvec2 zero_point) {
    float steps = quotient(vec4(x), vec4(scale)).x;
    steps = is_nan(steps) ? 0 : roundEven(clamp(steps, -512, 512));
    int low = Y_TYPE == TYPE_U8 ? 0 : -128;
    return uvec2(clamp(int(steps) + int(zero_point.x), low, low + 255), 0);
}

uvec2 compute(uint index) {
    uvec4 inner = split(index, INNER_SIZES), outer = split(index, OUTER_SIZES);
    uvec2 a = a_bits(offset_of(inner, A_INNER) + offset_of(outer, A_OUTER));
    inner.y /= BLOCK;
    uvec2 b = B_TYPE == 0 ? ZERO : b_bits(offset_of(inner, B_INNER) + offset_of(outer, B_OUTER));
    uvec2 c = C_TYPE == 0 ? ZERO : c_bits(offset_of(inner, C_INNER) + offset_of(outer, C_OUTER));
    float x = float_of_bits(a.x, A_TYPE), other = B_TYPE == 0 ? 1 : float_of_bits(b.x, B_TYPE);
    if (FUNCTION == SCALAR_where)
        return Y_TYPE == TYPE_BOOL ? truth((a != ZERO ? b : c) != ZERO) : a != ZERO ? b : c;
    if (FUNCTION == SCALAR_quantize)
        return quantized(x, other, widened(c, C_TYPE));
    if (FUNCTION == SCALAR_dequantize)
        return from_float(other * (is_float(A_TYPE)
                                       ? x - float_of_bits(c.x, A_TYPE)
                                       : float_of(add(widened(a, A_TYPE), negated(widened(c, A_TYPE))))));
    if (is_float(A_TYPE))
        return on_floats(x, other);
    return on_integers(widened(a, A_TYPE), widened(b, B_TYPE));
}

void main() {
    uint each = per_word(Y_TYPE), width = 32 / each, word = 0;
    if (GLOBAL_ID.x * each >= count)
        return;
    uvec2 result;
    for (uint i = 0; i < each; i++) {
        result = compute(min(GLOBAL_ID.x * each + i, count - 1));
        word |= (result.x & ~0u >> 32 - width) << i * width;
    }
    if (Y_TYPE == TYPE_I64)
        y_pairs[GLOBAL_ID.x] = result;
    else
        y_words[GLOBAL_ID.x] = word;
}
