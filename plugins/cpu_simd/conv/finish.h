/* A product_finish, on vectors. For *_kernels.c. */
#ifndef SIMD_CONV_FINISH_H
#define SIMD_CONV_FINISH_H

#include "../form.h"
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

void SIMD_NAME(simd_multiply_dot)(const simd_product *product);

#endif
