/* A product_finish, on vectors. For *_kernels.c. */
#ifndef SIMD_CONV_FINISH_H
#define SIMD_CONV_FINISH_H

#include "../isa.h"
#include "slide.h"

#include <math.h>

VEC_INLINE vec vec_clamp(vec x, vec low, vec high) {
    return vec_min(high, vec_max(low, x));
}

VEC_INLINE vec vec_hard_swish(vec x) {
    return x * vec_clamp(vec_fma(x, vec_set(1.0F / 6), vec_set(0.5F)), vec_zero(), vec_set(1));
}

/* Without masks, these move whole vectors, and the caller must deal with parts another way. */
VEC_INLINE vec vec_load_masked(const float *from, size_t lanes) {
    return VEC_HAS_MASKS ? vec_load_part(from, lanes) : vec_load(from);
}

VEC_INLINE void vec_store_masked(float *to, vec value, size_t lanes) {
    if (VEC_HAS_MASKS)
        vec_store_part(to, value, lanes);
    else
        vec_store(to, value);
}

VEC_INLINE const float *finish_addend(const product_finish *finish, const float *out) {
    return (const float *)((uintptr_t)out + finish->addend_distance);
}

/* The activation, for several vectors of one column. */
VEC_INLINE void vec_finish_all(vec *sums, int count, const product_finish *finish, size_t column) {
    if (finish->slope) {
        const vec slope = vec_load(finish->slope + column);
        VEC_UNROLL
        for (int i = 0; i < count; i++)
            sums[i] = vec_leak(sums[i], slope);
    }
    if (finish->hard_swish) {
        VEC_UNROLL
        for (int i = 0; i < count; i++)
            sums[i] = vec_hard_swish(sums[i]);
    }
    if (finish->has_low) {
        VEC_UNROLL
        for (int i = 0; i < count; i++)
            sums[i] = vec_max(vec_set(finish->low), sums[i]);
    }
    if (finish->has_high) {
        VEC_UNROLL
        for (int i = 0; i < count; i++)
            sums[i] = vec_min(vec_set(finish->high), sums[i]);
    }
}

void SIMD_NAME(simd_slide)(const struct simd_slide *slide);

void SIMD_NAME(simd_multiply_dot)(const simd_product *product);

#endif
