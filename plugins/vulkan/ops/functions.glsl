/* Functions of floats that keep to docs/accuracy.md. Vulkan promises little for the built-in ones:
 * sin, cos and log have only an absolute bound, pow and the hyperbolic functions inherit worse
 * ones, and a compiler may assume that nothing is NaN. So NaN and infinity are told by their bits. */
#ifndef FUNCTIONS_GLSL
#define FUNCTIONS_GLSL

#define INFINITY uintBitsToFloat(0x7F800000u)
#define NAN uintBitsToFloat(0x7FC00000u)

const uint SIGN_BIT = 0x80000000u, INFINITY_BITS = 0x7F800000u;
const float HALF_PI = 1.57079632679, LN_2 = 0.69314718056, LOG2_E = 1.44269504089;

uvec4 magnitude_bits(vec4 x) {
    return floatBitsToUint(x) & ~SIGN_BIT;
}

bvec4 is_nan(vec4 x) {
    return greaterThan(magnitude_bits(x), uvec4(INFINITY_BITS));
}

bvec4 is_inf(vec4 x) {
    return equal(magnitude_bits(x), uvec4(INFINITY_BITS));
}

bvec4 is_finite(vec4 x) {
    return lessThan(magnitude_bits(x), uvec4(INFINITY_BITS));
}

bool is_nan(float x) {
    return (floatBitsToUint(x) & ~SIGN_BIT) > INFINITY_BITS;
}

bool is_finite(float x) {
    return (floatBitsToUint(x) & ~SIGN_BIT) < INFINITY_BITS;
}

/* `y`, or NaN where `x` is. */
vec4 keep_nan(vec4 y, vec4 x) {
    return mix(y, x, is_nan(x));
}

vec4 with_sign(vec4 magnitude, vec4 x) {
    return uintBitsToFloat(magnitude_bits(magnitude) | (floatBitsToUint(x) & SIGN_BIT));
}

/* `y` where `x` is below `limit`, and elsewhere `otherwise`. */
vec4 if_below(vec4 x, float limit, vec4 y, vec4 otherwise) {
    return mix(otherwise, y, lessThan(x, vec4(limit)));
}

vec4 larger(vec4 a, vec4 b) {
    return keep_nan(keep_nan(max(a, b), a), b);
}

vec4 smaller(vec4 a, vec4 b) {
    return keep_nan(keep_nan(min(a, b), a), b);
}

vec4 clip(vec4 x, float low, float high) {
    return keep_nan(min(max(x, low), high), x);
}

/* ---- Division and roots, exact where the result is a float, so that 6 / 3 rounds down to 2 ---- */

/* The upper twelve bits: a product of two such halves is exact. */
vec4 upper_half(vec4 x) {
    return uintBitsToFloat(floatBitsToUint(x) & 0xFFFFF000u);
}

/* c - a * b for a product near c, by Dekker's method, since fma need not be fused. */
vec4 residual(vec4 c, vec4 a, vec4 b) {
    precise vec4 a1 = upper_half(a), a2 = a - a1, b1 = upper_half(b), b2 = b - b1;
    precise vec4 rest = c - a1 * b1 - a1 * b2 - a2 * b1 - a2 * b2;
    return rest;
}

/* The estimate and its correction, unless that has overflowed or lost its digits to underflow. */
vec4 corrected(vec4 estimate, vec4 correction, vec4 operand) {
    precise vec4 sum = estimate + correction;
    return if_below(abs(operand), 1e-24, estimate, mix(estimate, sum, is_finite(correction)));
}

vec4 quotient(vec4 a, vec4 b) {
    precise vec4 q = a / b;
    return corrected(q, residual(a, q, b) / b, a);
}

vec4 sqrt_of(vec4 x) {
    precise vec4 root = sqrt(x);
    return if_below(x, 0, vec4(NAN), corrected(root, residual(x, root, root) / (2 * root), x));
}

/* The remainder with the sign of `a`, by long division of the significands. */
float fmod_of(float a, float b) {
    uint p = floatBitsToUint(a) & ~SIGN_BIT, q = floatBitsToUint(b) & ~SIGN_BIT;
    if (p >= INFINITY_BITS || q > INFINITY_BITS || q < 0x800000u)
        return NAN;
    if (p < q)
        return a;
    uint divisor = (q & 0x7FFFFFu) | 0x800000u, rest = ((p & 0x7FFFFFu) | 0x800000u) % divisor;
    for (int places = int(p >> 23) - int(q >> 23); places > 0; places -= 8)
        rest = (rest << min(places, 8)) % divisor;
    precise float size = float(rest) * exp2(-23.0) * uintBitsToFloat(q & INFINITY_BITS);
    return a < 0 ? -size : size;
}

vec4 fmod_of(vec4 a, vec4 b) {
    return vec4(fmod_of(a.x, b.x), fmod_of(a.y, b.y), fmod_of(a.z, b.z), fmod_of(a.w, b.w));
}

/* From that remainder to the one with the sign of `b`. */
vec4 floored(vec4 rest, vec4 b) {
    return keep_nan(if_below(sign(rest) * sign(b), 0, rest + b, with_sign(rest, b)), rest);
}

/* ---- Exponentials and logarithms ---- */

/* x * 2^n, for a whole n. Two factors reach infinity and zero as they should. */
vec4 scaled(vec4 x, vec4 n) {
    ivec4 whole = ivec4(clamp(n, -252, 252)), part = whole >> 1;
    precise vec4 y =
        x * intBitsToFloat((part + 127) << 23) * intBitsToFloat((whole - part + 127) << 23);
    return y;
}

/* The built-in's error grows with x, which matters only where exp is the result itself. */
vec4 exp_of(vec4 x) {
    precise vec4 bounded = clamp(x, -110, 110), n = roundEven(bounded * LOG2_E);
    precise vec4 rest = bounded - n * 0.693359375 + n * 2.12194440e-4;
    return keep_nan(scaled(exp(rest), n), x);
}

vec4 expm1_of(vec4 x) {
    vec4 series = 1 / 24.0 + x * (1 / 120.0 + x * (1 / 720.0 + x * (1 / 5040.0)));
    return if_below(abs(x), 0.35, x * (1 + x * (0.5 + x * (1 / 6.0 + x * series))), exp(x) - 1);
}

/* log(1 + x), for 1 + x between the roots of 1/2 and of 2. */
vec4 log_near_one(vec4 x) {
    vec4 s = x / (2 + x), z = s * s;
    return s * (2 + z * (2 / 3.0 + z * (2 / 5.0 + z * (2 / 7.0 + z * (2 / 9.0)))));
}

/* log |x| is the result plus `exponent` times log 2, for a finite x other than 0. */
vec4 log_of_significand(vec4 x, out vec4 exponent) {
    const int ROOT_HALF_BITS = 0x3F3504F3;
    ivec4 bits = ivec4(magnitude_bits(x));
    bvec4 denormal = lessThan(bits, ivec4(0x800000));
    bits = floatBitsToInt(mix(intBitsToFloat(bits), vec4(bits), denormal));
    ivec4 e = (bits - ROOT_HALF_BITS) >> 23;
    exponent = vec4(e) - 149 * vec4(denormal);
    precise vec4 excess = intBitsToFloat(bits - (e << 23)) - 1;
    return log_near_one(excess);
}

vec4 log_of(vec4 x) {
    vec4 exponent, y = log_of_significand(x, exponent);
    y = mix(x, y + exponent * LN_2, is_finite(x));
    return mix(if_below(x, 0, vec4(NAN), y), vec4(-INFINITY), equal(magnitude_bits(x), uvec4(0)));
}

vec4 log1p_of(vec4 x) {
    return if_below(abs(x), 0.29, log_near_one(x), log_of(1 + x));
}

/* |a| to the power b. Small whole powers are products, so that they are exact where they can be. */
vec4 pow_of_magnitude(vec4 a, vec4 b) {
    vec4 e, fraction = log_of_significand(a, e) * LOG2_E;
    precise vec4 power = clamp(b, -1e30, 1e30), upper = upper_half(power);
    precise vec4 n = roundEven(power * (e + fraction));
    precise vec4 rest = upper * e - n + (power - upper) * e + power * fraction;
    vec4 general = scaled(if_below(abs(n), 200, exp2(rest), vec4(1)), n);
    general = mix(general, if_below(b, 0, vec4(0), vec4(INFINITY)), is_inf(a));
    general = mix(general, if_below(b, 0, vec4(INFINITY), vec4(0)), equal(magnitude_bits(a), uvec4(0)));

    vec4 product = vec4(1), square = abs(a);
    uvec4 count = uvec4(clamp(b, 0, 15));
    for (uint bit = 1; bit < 16; bit *= 2, square *= square)
        product = mix(product, product * square, notEqual(count & bit, uvec4(0)));
    return mix(general, product, equal(vec4(count), b));
}

vec4 pow_of(vec4 a, vec4 b) {
    vec4 y = pow_of_magnitude(a, b);
    vec4 negative = vec4(lessThan(a, vec4(0))) * vec4(is_finite(a));
    y = mix(y, with_sign(y, a), equal(b - 2 * floor(b * 0.5), vec4(1)));
    y = mix(y, vec4(NAN), bvec4(negative * vec4(notEqual(floor(b), b))));
    y = keep_nan(keep_nan(y, a), b);
    y = mix(y, vec4(1), equal(floatBitsToUint(a), uvec4(floatBitsToUint(1.0))));
    return mix(y, vec4(1), equal(magnitude_bits(b), uvec4(0)));
}

/* ---- Activations ---- */

vec4 sigmoid(vec4 x) {
    return keep_nan(1 / (1 + exp(-x)), x);
}

vec4 tanh_of(vec4 x) {
    vec4 t = expm1_of(-2 * abs(x));
    return keep_nan(with_sign(t / (t + 2), x), x);
}

vec4 softplus(vec4 x) {
    vec4 t = exp(-abs(x));
    return keep_nan(max(x, 0) + if_below(t, 0.4, log_near_one(t), LN_2 + log_near_one((t - 1) / 2)),
                    x);
}

vec4 mish(vec4 x) {
    vec4 e = exp(min(x, 20)), n = e * (e + 2);
    return x * (n / (n + 2));
}

/* erfc |x|, by the Chebyshev fit of Press and others, whose relative error is 1.2e-7. */
vec4 erfc_of_magnitude(vec4 x) {
    vec4 z = min(abs(x), 11), t = 1 / (1 + 0.5 * z);
    vec4 p = 0.27886807 + t * (-1.13520398 + t * (1.48851587 + t * (-0.82215223 + t * 0.17087277)));
    p = 1.00002368 + t * (0.37409196 + t * (0.09678418 + t * (-0.18628806 + t * p)));
    return t * exp(t * p - 1.26551223 - z * z);
}

vec4 erf_of(vec4 x) {
    vec4 z = x * x;
    vec4 series = 1 + z * (-1 / 3.0 + z * (0.1 + z * (-1 / 42.0 + z * (1 / 216.0 - z / 1320))));
    return keep_nan(
        if_below(z, 0.25, 1.12837916710 * x * series, with_sign(1 - erfc_of_magnitude(x), x)), x);
}

vec4 gelu(vec4 x) {
    vec4 tail = 0.5 * erfc_of_magnitude(x * 0.70710678119);
    return x * if_below(x, 0, tail, 1 - tail);
}

/* ---- Angles ---- */

/* The turns in |x|, less the whole ones, in 64 bits: Payne and Hanek's reduction, for |x| >= 1. */
uvec2 turns_in(float x) {
    const uint INVERSE_TURN[] = {0,           0x28BE60DBu, 0x9391054Au, 0x7F09D5F4u,
                                 0x7D4D3770u, 0x36D8A566u, 0x4F10E410u, 0x7F9458EAu};
    uint bits = floatBitsToUint(x), place = ((bits >> 23) & 255) - 118, i = place / 32;
    uvec4 w = uvec4(INVERSE_TURN[i], INVERSE_TURN[i + 1], INVERSE_TURN[i + 2], INVERSE_TURN[i + 3]);
    uvec3 high, low, factor = w.xyz << (place % 32) | w.yzw >> 1 >> (31 - place % 32);
    umulExtended(uvec3((bits & 0x7FFFFFu) | 0x800000u), factor, high, low);
    uint carry, lower = uaddCarry(low.y, high.z, carry);
    return uvec2(lower, low.x + high.y + carry);
}

/* Splits |x| into right angles and a rest of at most half of one. */
vec4 reduce_angle(vec4 x, out uvec4 right_angles) {
    const float NEAR = 4096;
    precise vec4 size = min(abs(x), NEAR), n = roundEven(size / HALF_PI);
    precise vec4 rest = size - n * 1.5703125 - n * 4.837512969970703125e-4 - n * 7.549789954891882e-8;
    right_angles = uvec4(n);
    if (any(greaterThan(abs(x), vec4(NEAR))))
        for (int i = 0; i < 4; i++) {
            uvec2 turns = turns_in(max(abs(x[i]), NEAR));
            uint nearest = (turns.y + 0x20000000u) >> 30;
            float left = float(int(turns.y - (nearest << 30))) + float(turns.x) * exp2(-32.0);
            rest[i] = abs(x[i]) > NEAR ? left * (HALF_PI * exp2(-30.0)) : rest[i];
            right_angles[i] = abs(x[i]) > NEAR ? nearest : right_angles[i];
        }
    return rest;
}

vec4 sine_of_reduced(vec4 r, uvec4 right_angles) {
    vec4 z = r * r;
    vec4 s = r + r * z * (-1 / 6.0 + z * (1 / 120.0 + z * (-1 / 5040.0 + z * (1 / 362880.0))));
    vec4 c = 1 + z * (-0.5 + z * (1 / 24.0 + z * (-1 / 720.0 + z * (1 / 40320.0))));
    vec4 y = mix(s, c, bvec4(right_angles & 1));
    return mix(y, -y, bvec4(right_angles & 2));
}

void sin_and_cos(vec4 x, out vec4 sine, out vec4 cosine) {
    uvec4 right_angles;
    vec4 rest = reduce_angle(x, right_angles);
    sine = sine_of_reduced(rest, right_angles + (floatBitsToUint(x) >> 31) * 2);
    sine = mix(vec4(NAN), sine, is_finite(x));
    cosine = mix(vec4(NAN), sine_of_reduced(rest, right_angles + 1), is_finite(x));
}

/* The angle of the point (|x|, |y|). Halving it twice makes the series short. */
vec4 angle_of(vec4 y, vec4 x) {
    vec4 t = min(abs(x), abs(y)) / max(abs(x), abs(y));
    t /= 1 + sqrt(1 + t * t);
    t /= 1 + sqrt(1 + t * t);
    vec4 z = t * t, angle = 4 * t * (1 + z * (-1 / 3.0 + z * (0.2 + z * (-1 / 7.0 + z / 9))));
    return mix(angle, HALF_PI - angle, greaterThan(abs(y), abs(x)));
}

/* asin x, or acos x. */
vec4 arc_of(vec4 x, bool cosine) {
    precise vec4 other = sqrt((1 - x) * (1 + x));
    vec4 angle = cosine ? angle_of(other, x) : angle_of(x, other);
    angle = cosine ? if_below(x, 0, 2 * HALF_PI - angle, angle) : with_sign(angle, x);
    return keep_nan(if_below(-abs(x), -1, vec4(NAN), angle), x);
}

/* ---- Hyperbolic functions ---- */

vec4 cosh_of(vec4 x) {
    precise vec4 root = exp_of(0.5 * abs(x)), y = 0.5 * root * root;
    return y + 0.25 / y;
}

vec4 sinh_of(vec4 x) {
    vec4 t = expm1_of(abs(x));
    return with_sign(if_below(abs(x), 9, 0.5 * (t + t / (t + 1)), cosh_of(x)), x);
}

/* asinh x, or acosh x. Far out, both are log 2x. */
vec4 area_of(vec4 x, bool cosine) {
    precise vec4 a = abs(x), t = a - 1;
    vec4 near = cosine ? t + sqrt(t * (t + 2)) : a + a * a / (1 + sqrt(1 + a * a));
    vec4 y = log1p_of(if_below(a, 1e9, near, a)) + if_below(a, 1e9, vec4(0), vec4(LN_2));
    return keep_nan(cosine ? if_below(x, 1, vec4(NAN), y) : with_sign(y, x), x);
}

vec4 atanh_of(vec4 x) {
    vec4 y = with_sign(0.5 * log1p_of(2 * abs(x) / (1 - abs(x))), x);
    return keep_nan(if_below(-abs(x), -1, vec4(NAN), y), x);
}

#endif
