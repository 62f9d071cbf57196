/* The vector layer in plain C, at any width. Part of vec.h: include that. */
#ifndef SIMD_VEC_PORTABLE_H
#define SIMD_VEC_PORTABLE_H

#include <math.h>

VEC_INLINE vec vec_fma(vec a, vec b, vec c) {
    return a * b + c;
}

VEC_INLINE vec vec_select(ivec mask, vec a, vec b) {
    return (vec)((mask & (ivec)a) | (~mask & (ivec)b));
}

VEC_INLINE bool vec_any(ivec mask) {
    int32_t any = 0;
    for (int lane = 0; lane < VEC_LANES; lane++)
        any |= mask[lane];
    return any != 0;
}

VEC_INLINE vec vec_max(vec a, vec b) {
    return vec_select(a > b, a, b);
}

VEC_INLINE vec vec_min(vec a, vec b) {
    return vec_select(a < b, a, b);
}

static inline vec vec_sqrt(vec a) {
    for (int lane = 0; lane < VEC_LANES; lane++)
        a[lane] = sqrtf(a[lane]);
    return a;
}

#include "by_lane.h"

static inline vec vec_load_f16(const uint16_t *from) {
    vec value = vec_zero();
    for (int lane = 0; lane < VEC_LANES; lane++)
        value[lane] = graft_f16_to_f32(from[lane]);
    return value;
}

static inline void vec_store_f16(uint16_t *to, vec value) {
    for (int lane = 0; lane < VEC_LANES; lane++)
        to[lane] = graft_f32_to_f16(value[lane]);
}

VEC_INLINE vec vec_load_bytes(const void *from, bool is_signed) {
    ivec value = {0};
    for (int lane = 0; lane < VEC_LANES; lane++)
        value[lane] = is_signed ? ((const int8_t *)from)[lane] : ((const uint8_t *)from)[lane];
    return __builtin_convertvector(value, vec);
}

VEC_INLINE float vec_sum(vec a) {
    float sum = 0;
    for (int lane = 0; lane < VEC_LANES; lane++)
        sum += a[lane];
    return sum;
}

VEC_INLINE quad vec_sums(vec a, vec b, vec c, vec d) {
    return (quad){vec_sum(a), vec_sum(b), vec_sum(c), vec_sum(d)};
}

static inline void vec_transpose(vec rows[VEC_LANES]) {
    for (int row = 0; row < VEC_LANES; row++)
        for (int lane = 0; lane < row; lane++) {
            float held = rows[row][lane];
            rows[row][lane] = rows[lane][row];
            rows[lane][row] = held;
        }
}

#endif
