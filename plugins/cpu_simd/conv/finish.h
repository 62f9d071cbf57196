/* A product_finish, on vectors. For *_kernels.c. */
#ifndef SIMD_CONV_FINISH_H
#define SIMD_CONV_FINISH_H

#include "../isa.h"
#include "product.h"

VEC_INLINE vec vec_leak(vec x, vec slope) {
    return vec_select((ivec)x < 0, x * slope, x); /* the sign bit needs no comparison */
}

VEC_INLINE vec vec_clamp(vec x, vec low, vec high) {
    return vec_min(high, vec_max(low, x));
}

/* All that follows the bias. */
VEC_INLINE vec vec_finish(vec x, const product_finish *finish, size_t column) {
    if (finish->slope)
        x = vec_leak(x, vec_load(finish->slope + column));
    if (finish->has_low)
        x = vec_max(vec_set(finish->low), x);
    return finish->has_high ? vec_min(vec_set(finish->high), x) : x;
}

/* The same for several vectors of one column, with each test made once. */
VEC_INLINE void vec_finish_all(vec *sums, int count, const product_finish *finish, size_t column) {
    if (finish->slope) {
        const vec slope = vec_load(finish->slope + column);
        VEC_UNROLL
        for (int i = 0; i < count; i++)
            sums[i] = vec_leak(sums[i], slope);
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

/* Does a depthwise product, if its windows suit the sliding kernels. */
bool SIMD_NAME(simd_try_sliding)(const simd_product *product);

void SIMD_NAME(simd_multiply_dot)(const simd_product *product);

#endif
