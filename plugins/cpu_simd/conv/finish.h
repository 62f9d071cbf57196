/* A product_finish, on vectors. For *_kernels.c. */
#ifndef SIMD_CONV_FINISH_H
#define SIMD_CONV_FINISH_H

#include "../form.h"
#include "product.h"

VEC_INLINE vec vec_leak(vec x, vec slope) {
    return vec_select(x > 0, x, x * slope);
}

VEC_INLINE vec vec_clamp(vec x, vec low, vec high) {
    return vec_min(high, vec_max(low, x));
}

/* All that follows the bias. */
VEC_INLINE vec vec_finish(vec x, const product_finish *finish, size_t column) {
    if (finish->slope)
        x = vec_leak(x, vec_load(finish->slope + column));
    return finish->clamps ? vec_clamp(x, vec_set(finish->low), vec_set(finish->high)) : x;
}

void SIMD_NAME(simd_multiply_dot)(const simd_product *product);

#endif
