/* Elementary functions and activations over the vector layer.
 *
 * Each is within 1e-6 of the true value, relative to it; in the far tails of the sigmoid and of
 * GELU, within about 1e-5. NaN gives NaN, and results below about 2e-38 become zero. */
#ifndef SIMD_VEC_MATH_H
#define SIMD_VEC_MATH_H

#include "activation.h"
#include "vec.h"

#include <float.h>
#include <math.h>

enum { VEC_MANTISSA_BITS = 23, VEC_EXPONENT_BIAS = 127 };

/* Adding this to a float below 2^22 rounds it to an integer, which is left in the low bits. */
#define VEC_ROUNDER 0x1.8p23F
#define VEC_LOG2_E 1.44269504F
/* ln 2, split so that a product with the first part is exact. */
#define VEC_LN2_HIGH 0x1.62e4p-1F
#define VEC_LN2_LOW 1.42860682e-6F

/* The coefficients start with that of the highest power. */
VEC_INLINE vec vec_horner(vec x, const float *coefficients, int count) {
    vec sum = vec_set(coefficients[0]);
    VEC_UNROLL
    for (int i = 1; i < count; i++)
        sum = vec_fma(sum, x, vec_set(coefficients[i]));
    return sum;
}

#define VEC_POLYNOMIAL(x, table) vec_horner(x, table, (int)(sizeof(table) / sizeof *(table)))

VEC_INLINE vec vec_abs(vec x) {
    return (vec)((ivec)x & INT32_MAX);
}

VEC_INLINE vec vec_copy_sign(vec magnitude, vec sign) {
    return (vec)(((ivec)magnitude & INT32_MAX) | ((ivec)sign & INT32_MIN));
}

VEC_INLINE ivec vec_is_nan(vec x) {
    return x != x; // NOLINT(misc-redundant-expression)
}

/* NaN if either is: a mask of all ones is itself a NaN. */
VEC_INLINE vec vec_max_or_nan(vec a, vec b) {
    return (vec)((ivec)vec_max(a, b) | vec_is_nan(a));
}

VEC_INLINE vec vec_min_or_nan(vec a, vec b) {
    return (vec)((ivec)vec_min(a, b) | vec_is_nan(a));
}

VEC_INLINE vec vec_clip(vec x, vec low, vec high) {
    return vec_min(high, vec_max(low, x));
}

/* Halves go to the even neighbour. */
VEC_INLINE vec vec_round(vec x) {
    const float all_whole = 0x1p23F;
    vec size = vec_abs(x);
    return vec_select(size < all_whole, vec_copy_sign(size + all_whole - all_whole, x), x);
}

VEC_INLINE vec vec_floor(vec x) {
    vec nearest = vec_round(x);
    return vec_select(nearest > x, nearest - 1.0F, nearest);
}

/* The low bits of `rounded`, a sum with VEC_ROUNDER, moved up. */
VEC_INLINE vec vec_shift_up(vec rounded, int bits) {
    typedef uint32_t unsigned_vec __attribute__((vector_size(sizeof(vec))));
    return (vec)((unsigned_vec)rounded << bits);
}

/* e^x = 2 * *half_scale * (1 + the result). Half the scale is finite wherever e^x is. */
VEC_INLINE vec vec_exp_parts(vec x, vec *half_scale) {
    static const float taylor[] = {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F};
    const float gives_zero = -87.5F, gives_infinity = 89.0F;
    const float rounder = VEC_ROUNDER + VEC_EXPONENT_BIAS - 1;
    x = vec_clip(x, vec_set(gives_zero), vec_set(gives_infinity));
    vec rounded = vec_fma(x, vec_set(VEC_LOG2_E), vec_set(rounder));
    vec exponent = rounded - rounder;
    vec rest = vec_fma(exponent, vec_set(-VEC_LN2_HIGH), x);
    rest = vec_fma(exponent, vec_set(-VEC_LN2_LOW), rest);
    *half_scale = vec_shift_up(rounded, VEC_MANTISSA_BITS);
    return vec_fma(VEC_POLYNOMIAL(rest, taylor), rest * rest, rest);
}

VEC_INLINE vec vec_exp(vec x) {
    vec half_scale;
    vec fraction = vec_exp_parts(x, &half_scale);
    return vec_fma(fraction, vec_set(2), vec_set(2)) * half_scale;
}

/* e^x - 1, for x that is not positive. */
VEC_INLINE vec vec_expm1(vec x) {
    vec half_scale;
    vec fraction = vec_exp_parts(x, &half_scale);
    vec scale = half_scale + half_scale;
    return vec_fma(fraction, scale, scale - 1.0F);
}

/* log(1 + x), for x from -0.5 to 1, as twice an inverse hyperbolic tangent. */
VEC_INLINE vec vec_log1p(vec x) {
    static const float taylor[] = {2.0F / 13, 2.0F / 11, 2.0F / 9, 2.0F / 7, 0.4F, 2.0F / 3, 2};
    vec ratio = x / (x + 2.0F);
    return ratio * VEC_POLYNOMIAL(ratio * ratio, taylor);
}

VEC_INLINE vec vec_log(vec x) {
    const int32_t root_half = 0x3f3504f3, mantissa_mask = (1 << VEC_MANTISSA_BITS) - 1;
    ivec bits = (ivec)vec_abs(x) - root_half;
    vec exponent = __builtin_convertvector(bits >> VEC_MANTISSA_BITS, vec);
    vec mantissa = (vec)((bits & mantissa_mask) + root_half);
    vec result = vec_fma(exponent, vec_set(VEC_LN2_HIGH + VEC_LN2_LOW), vec_log1p(mantissa - 1.0F));
    result = vec_select(x < FLT_MIN, vec_set(-INFINITY), result);
    result = vec_select(x < 0, vec_set(NAN), result);
    return vec_select(x < INFINITY, result, x);
}

VEC_INLINE vec vec_tanh(vec x) {
    vec decay = vec_expm1(vec_abs(x) * -2.0F);
    return vec_copy_sign(decay / (decay + 2.0F), x);
}

/* e^(sign * x) = *scale * the result, for a power from -88.3 to 88.7. It is shorter than vec_exp,
 * for what follows every layer: a least-squares fit of 2^t for t from -0.5 to 0.5. */
VEC_INLINE vec vec_short_exp(vec x, float sign, vec *scale) {
    static const float fit[] = {0.00132186978F, 0.00967174403F, 0.0555089347F,
                                0.240222373F,   0.693146855F,   1};
    const float rounder = VEC_ROUNDER + VEC_EXPONENT_BIAS;
    vec rounded = vec_fma(x, vec_set(sign * VEC_LOG2_E), vec_set(rounder));
    *scale = vec_shift_up(rounded, VEC_MANTISSA_BITS);
    return VEC_POLYNOMIAL(vec_fma(x, vec_set(sign * VEC_LOG2_E), rounder - rounded), fit);
}

/* e^x, for x that is not positive. */
VEC_INLINE vec vec_decay(vec x) {
    const float gives_zero = -88;
    vec scale;
    const vec power = vec_short_exp(vec_max(vec_set(gives_zero), x), 1, &scale);
    return power * scale;
}

/* factor * sigmoid(x). */
VEC_INLINE vec vec_gate(vec factor, vec x) {
    const float gives_zero = -88.7F, gives_one = 87;
    vec scale;
    vec power = vec_short_exp(vec_clip(x, vec_set(gives_zero), vec_set(gives_one)), -1, &scale);
    return factor / vec_fma(power, scale, vec_set(1));
}

/* For x that is not negative: a least-squares fit of erfc(x) * e^(x^2) / t, up to x = 9.5. */
VEC_INLINE vec vec_erfc(vec x) {
    static const float fit[] = {0.0540443059F, -0.303847099F, 0.514825207F, -0.202861239F,
                                0.308341805F,  0.173904345F,  0.230165099F, 0.225427267F};
    vec t = 1.0F / vec_fma(x, vec_set(0.4F), vec_set(1));
    return vec_exp(-x * x) * t * VEC_POLYNOMIAL(t, fit);
}

VEC_INLINE vec vec_erf(vec x) {
    static const float taylor[] = {-1.0F / 1320, 1.0F / 216, -1.0F / 42, 0.1F, -1.0F / 3, 1};
    const float two_over_root_pi = 1.12837917F;
    vec size = vec_abs(x);
    vec near_zero = x * two_over_root_pi * VEC_POLYNOMIAL(x * x, taylor);
    return vec_select(size < 0.5F, near_zero, vec_copy_sign(1.0F - vec_erfc(size), x));
}

VEC_INLINE vec vec_gelu(vec x) {
    const float root_half = 0.707106781F;
    vec tail = vec_erfc(vec_abs(x) * root_half) * 0.5F;
    return x * vec_select(x < 0, tail, 1.0F - tail);
}

VEC_INLINE vec vec_gelu_tanh(vec x) {
    const float linear = 1.59576912F /* 2 * sqrt(2 / pi) */, cubic = linear * 0.044715F;
    return vec_gate(x, x * vec_fma(x * x, vec_set(cubic), vec_set(linear)));
}

VEC_INLINE vec vec_mish(vec x) {
    const float saturated = 20;
    vec grown = vec_exp(vec_min(vec_set(saturated), x));
    vec product = grown * (grown + 2.0F);
    return x * (product / (product + 2.0F));
}

/* sin(x), or cos(x). Arguments too large to reduce accurately in floats go to the C library. */
VEC_INLINE vec vec_sine(vec x, bool cosine) {
    static const float taylor[] = {-1.0F / 39916800, 1.0F / 362880, -1.0F / 5040,
                                   1.0F / 120,       -1.0F / 6,     1};
    static const float pi_parts[] = {0x1.92p1F, 0x1.fb4p-11F, 0x1.444p-23F, 0x1.68c234p-38F};
    const float over_pi = 0.318309886F, largest = 4096, shift = cosine ? 0.5F : 0.0F;
    vec rounded = vec_fma(x, vec_set(over_pi), vec_set(shift)) + VEC_ROUNDER;
    vec half_turns = rounded - VEC_ROUNDER - shift;
    vec rest = x;
    VEC_UNROLL
    for (int i = 0; i < 4; i++)
        rest = vec_fma(half_turns, vec_set(-pi_parts[i]), rest);
    rest = (vec)((ivec)rest ^ (ivec)vec_shift_up(rounded, 31));
    vec result = rest * VEC_POLYNOMIAL(rest * rest, taylor);
    if (vec_any(vec_abs(x) > largest))
        for (int lane = 0; lane < VEC_LANES; lane++)
            if (fabsf(x[lane]) > largest)
                result[lane] = cosine ? cosf(x[lane]) : sinf(x[lane]);
    return result;
}

/* Two identities bring the argument below tan(pi / 8), where the series is short. */
VEC_INLINE vec vec_atan(vec x) {
    static const float taylor[] = {-1.0F / 15, 1.0F / 13, -1.0F / 11, 1.0F / 9,
                                   -1.0F / 7,  0.2F,      -1.0F / 3,  1};
    const float quarter_pi = 0.785398163F, tan_eighth = 0.414213562F;
    vec size = vec_abs(x), one = vec_set(1);
    ivec middle = size > tan_eighth, large = size > 1 / tan_eighth;
    vec rest = vec_select(large, -one, vec_select(middle, size - 1.0F, size)) /
               vec_select(large, size, vec_select(middle, size + 1.0F, one));
    vec quarters = vec_select(large, one + one, vec_select(middle, one, vec_zero()));
    return vec_copy_sign(quarters * quarter_pi + rest * VEC_POLYNOMIAL(rest * rest, taylor), x);
}

/* sinh(x), or cosh(x). The exponential is taken in halves, so that it overflows no sooner. */
VEC_INLINE vec vec_hyperbolic(vec x, bool cosine) {
    vec root = vec_exp(vec_abs(x) * 0.5F), decay = vec_expm1(vec_abs(x) * -2.0F);
    vec half = root * 0.5F * root;
    return cosine ? half * (decay + 2.0F) : vec_copy_sign(half * decay, x);
}

/* log(1 + x), for x that is not negative. */
VEC_INLINE vec vec_log1p_positive(vec x) {
    return vec_select(x < 1, vec_log1p(x), vec_log(x + 1.0F));
}

/* asinh(x), or acosh(x). For a large x either is log(2x), which needs no square. */
VEC_INLINE vec vec_inverse_hyperbolic(vec x, bool cosine) {
    vec size = vec_abs(x), above = size - 1.0F, square = size * size;
    vec rest = cosine ? above + vec_sqrt(above * (size + 1.0F))
                      : size + square / (vec_sqrt(square + 1.0F) + 1.0F);
    ivec large = size > 4096;
    vec result = vec_log1p_positive(vec_select(large, above, rest)) +
                 vec_select(large, vec_set(VEC_LN2_HIGH + VEC_LN2_LOW), vec_zero());
    return cosine ? vec_select(x < 1, vec_set(NAN), result) : vec_copy_sign(result, x);
}

VEC_INLINE vec vec_atanh(vec x) {
    vec size = vec_abs(x);
    vec result = vec_log1p_positive((size + size) / (1.0F - size)) * 0.5F;
    return vec_select(size > 1, vec_set(NAN), vec_copy_sign(result, x));
}

/* 1 where the mask is set, and else 0. */
VEC_INLINE vec vec_truth(ivec mask) {
    return (vec)(mask & (ivec)vec_set(1));
}

/* Give a constant `function`, so that one case alone is compiled. */
VEC_INLINE vec vec_activate(simd_function function, vec x, vec alpha, vec beta) {
    switch (function) {
    case SIMD_RELU:
        return vec_max(vec_zero(), x);
    case SIMD_LEAKY_RELU:
        return vec_select(x > 0, x, x * alpha);
    case SIMD_CLIP:
        return vec_clip(x, alpha, beta);
    case SIMD_HARD_SIGMOID:
        return vec_clip(vec_fma(x, alpha, beta), vec_zero(), vec_set(1));
    case SIMD_HARD_SWISH:
        return x * vec_clip((x + 3.0F) * (1.0F / 6), vec_zero(), vec_set(1));
    case SIMD_ELU:
        return beta * vec_select(x > 0, x, alpha * vec_expm1(x));
    case SIMD_SIGMOID:
        return vec_gate(vec_set(1), x);
    case SIMD_SILU:
        return vec_gate(x, x);
    case SIMD_TANH:
        return vec_tanh(x);
    case SIMD_GELU:
        return vec_gelu(x);
    case SIMD_GELU_TANH:
        return vec_gelu_tanh(x);
    case SIMD_SOFTPLUS:
        return vec_max(vec_zero(), x) + vec_log1p(vec_exp(-vec_abs(x)));
    case SIMD_MISH:
        return vec_mish(x);
    case SIMD_ERF:
        return vec_erf(x);
    case SIMD_SQRT:
        return vec_sqrt(x);
    case SIMD_RECIPROCAL:
        return 1.0F / x;
    case SIMD_EXP:
        return vec_exp(x);
    case SIMD_LOG:
        return vec_log(x);
    case SIMD_SIN:
        return vec_sine(x, false);
    case SIMD_COS:
        return vec_sine(x, true);
    case SIMD_FLOOR:
        return vec_floor(x);
    case SIMD_CEIL:
        return -vec_floor(-x);
    case SIMD_ROUND:
        return vec_round(x);
    case SIMD_NEG:
        return -x;
    case SIMD_ABS:
        return vec_abs(x);
    case SIMD_TAN:
        return vec_sine(x, false) / vec_sine(x, true);
    case SIMD_ASIN:
        return vec_atan(x / vec_sqrt((1.0F - x) * (1.0F + x)));
    case SIMD_ACOS:
        return vec_atan(vec_sqrt((1.0F - x) / (1.0F + x))) * 2.0F;
    case SIMD_ATAN:
        return vec_atan(x);
    case SIMD_SINH:
    case SIMD_COSH:
        return vec_hyperbolic(x, function == SIMD_COSH);
    case SIMD_ASINH:
    case SIMD_ACOSH:
        return vec_inverse_hyperbolic(x, function == SIMD_ACOSH);
    case SIMD_ATANH:
        return vec_atanh(x);
    case SIMD_SIGN:
        return vec_select(vec_is_nan(x), x, vec_truth(x > 0) - vec_truth(x < 0));
    case SIMD_IS_NAN:
        return vec_truth(vec_is_nan(x));
    case SIMD_IS_INF:
        return vec_truth(vec_abs(x) == INFINITY);
    default:
        return x;
    }
}

#endif
