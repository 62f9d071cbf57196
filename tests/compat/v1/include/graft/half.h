/* Portable conversions between float and the bits of an IEEE 754 half (GRAFT_F16). */
#ifndef GRAFT_HALF_H
#define GRAFT_HALF_H

#include <stdint.h>
#include <string.h>

/* Exact, whatever the floating-point state. */
static inline float graft_f16_to_f32(uint16_t half) {
    uint32_t magnitude = half & 0x7fffU;
    uint32_t bits = (magnitude << 13) + (magnitude >= 0x7c00U ? 0x70000000U : 0x38000000U);
    float value;
    if (magnitude < 0x400U) {
        value = (float)magnitude / 16777216.0F;
        memcpy(&bits, &value, sizeof bits);
    }
    bits |= (uint32_t)(half & 0x8000U) << 16;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Rounds to nearest, ties to even, whatever the floating-point state. */
static inline uint16_t graft_f32_to_f16(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    uint32_t sign = (bits >> 16) & 0x8000U;
    uint32_t magnitude = bits & 0x7fffffffU;
    if (magnitude >= 0x47800000U)
        return (uint16_t)(sign | (magnitude > 0x7f800000U ? 0x7e00U : 0x7c00U));
    if (magnitude < 0x33000000U)
        return (uint16_t)sign;
    uint32_t exponent = magnitude >> 23;
    uint32_t shift = exponent < 113 ? 126 - exponent : 13;
    uint32_t wide = exponent < 113 ? (magnitude & 0x7fffffU) | 0x800000U : magnitude - 0x38000000U;
    return (uint16_t)(sign | ((wide + (1U << (shift - 1)) - 1 + ((wide >> shift) & 1)) >> shift));
}

#endif
