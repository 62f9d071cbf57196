/* 64-bit integers as a uvec2, low word first, since a device need not have them. Narrower types are
 * widened when they are loaded, and cut when they are stored. */
#ifndef INTEGER_GLSL
#define INTEGER_GLSL

#include "access.glsl"
#include "functions.glsl"

const uvec2 ZERO = uvec2(0), ONE = uvec2(1, 0), MINUS_ONE = uvec2(~0u);

uvec2 widened(uvec2 bits, uint form) {
    uint type = type_of(form);
    int low = type == TYPE_I8 ? int(bits.x << 24) >> 24 : type == TYPE_BOOL ? int(bits.x != 0)
                                                                            : int(bits.x);
    return type == TYPE_I64 ? bits : uvec2(low, low >> 31);
}

uvec2 add(uvec2 a, uvec2 b) {
    uvec2 sum = a + b;
    return uvec2(sum.x, sum.y + uint(sum.x < a.x));
}

uvec2 negated(uvec2 a) {
    return add(~a, ONE);
}

bool is_negative(uvec2 a) {
    return int(a.y) < 0;
}

uvec2 magnitude(uvec2 a) {
    return is_negative(a) ? negated(a) : a;
}

bool is_less_unsigned(uvec2 a, uvec2 b) {
    return a.y < b.y || (a.y == b.y && a.x < b.x);
}

bool is_less(uvec2 a, uvec2 b) {
    return is_less_unsigned(a ^ uvec2(0, SIGN_BIT), b ^ uvec2(0, SIGN_BIT));
}

uvec2 multiply(uvec2 a, uvec2 b) {
    uint high, low;
    umulExtended(a.x, b.x, high, low);
    return uvec2(low, high + a.x * b.y + a.y * b.x);
}

/* The shifts take a count below 64. */
uvec2 shift_left(uvec2 a, uint count) {
    uint n = count % 32;
    return count < 32 ? uvec2(a.x << n, a.y << n | a.x >> 1 >> 31 - n) : uvec2(0, a.x << n);
}

uvec2 shift_right(uvec2 a, uint count) {
    uint n = count % 32, high = uint(int(a.y) >> n);
    return count < 32 ? uvec2(a.x >> n | a.y << 1 << 31 - n, high) : uvec2(high, int(a.y) >> 31);
}

/* Rounds towards zero. `b` is not 0. */
uvec2 divide(uvec2 a, uvec2 b, out uvec2 rest) {
    uvec2 digits = magnitude(a), divisor = magnitude(b);
    rest = ZERO;
    if (digits.y == 0 && divisor.y == 0) {
        rest.x = digits.x % divisor.x;
        digits.x /= divisor.x;
    } else {
        for (uint i = 0; i < 64; i++) {
            rest = shift_left(rest, 1) | uvec2(digits.y >> 31, 0);
            bool fits = !is_less_unsigned(rest, divisor);
            digits = shift_left(digits, 1) | uvec2(fits, 0);
            rest = fits ? add(rest, negated(divisor)) : rest;
        }
    }
    rest = is_negative(a) ? negated(rest) : rest;
    return is_negative(a ^ b) ? negated(digits) : digits;
}

uvec2 power(uvec2 base, uvec2 exponent) {
    if (is_negative(exponent))
        return magnitude(base) != ONE ? ZERO : exponent.x % 2 == 1 ? base : ONE;
    uvec2 result = ONE;
    for (; exponent != ZERO; exponent = shift_right(exponent, 1), base = multiply(base, base))
        result = exponent.x % 2 == 1 ? multiply(result, base) : result;
    return result;
}

/* Rounds once: the bits that do not fit a word only tell whether a tie is one. */
float float_of(uvec2 a) {
    uvec2 size = magnitude(a);
    uint dropped = findMSB(size.y) + 1;
    uvec2 top = shift_left(size, 32 - dropped);
    float y = float(top.y | uint(top.x != 0)) * uintBitsToFloat(127 + dropped << 23);
    return is_negative(a) ? -y : y;
}

/* Rounds towards zero and saturates, with NaN as 0. */
uvec2 integer_of(float x, uint form) {
    uint type = type_of(form), bits = floatBitsToUint(x), exponent = bits >> 23 & 255;
    uint width = type == TYPE_I64 ? 63 : type == TYPE_I32 ? 31 : type == TYPE_U8 ? 8 : 7;
    bool negative = bits >= SIGN_BIT;
    if (type == TYPE_BOOL)
        return uvec2(bits << 1 != 0, 0);
    if (is_nan(x) || exponent < 127 || (negative && type == TYPE_U8))
        return ZERO;
    uvec2 lowest = shift_left(MINUS_ONE, width), digits = uvec2(bits & 0x7FFFFFu | 0x800000u, 0);
    if (exponent - 127 >= width)
        return negative ? lowest : ~lowest;
    digits = exponent < 150 ? digits >> 150 - exponent : shift_left(digits, exponent - 150);
    return negative ? negated(digits) : digits;
}

/* An unsigned number that sorts as the element does. As in NumPy, NaN is above every number. */
uvec2 sort_key(uvec2 bits, uint form) {
    if (!is_float(form))
        return widened(bits, form) ^ uvec2(0, SIGN_BIT);
    bool halves = type_of(form) == TYPE_F16;
    uint word = halves ? bits.x << 16 : bits.x, size = word & ~SIGN_BIT;
    if (size > (halves ? 0x7C000000u : INFINITY_BITS))
        return MINUS_ONE;
    return uvec2(0, word >= SIGN_BIT ? SIGN_BIT - size : SIGN_BIT + size);
}

/* The position that an index picks along an axis, or `size` if it is out of range. */
uint position_of(uvec2 index, uint size) {
    index = is_negative(index) ? add(index, uvec2(size, 0)) : index;
    return index.y == 0 ? min(index.x, size) : size;
}

#endif
