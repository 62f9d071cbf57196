#include "activation.h"
#include "form.h"

VEC_INLINE vec activate(simd_function function, vec x, vec alpha, vec beta) {
    switch (function) {
    case SIMD_RELU:
        return vec_max(vec_zero(), x);
    case SIMD_LEAKY_RELU:
        return vec_select(x > 0, x, x * alpha);
    case SIMD_CLIP:
        return vec_min(beta, vec_max(alpha, x));
    default:
        return x;
    }
}

static void apply(const simd_activation *activation, const float *from, float *to, size_t count) {
    vec alpha = vec_set(activation->alpha);
    vec beta = vec_set(activation->beta);
    for (size_t i = 0; i < count; i += VEC_LANES) {
        vec x = vec_load_upto(from + i, count - i);
        vec_store_upto(to + i, activate(activation->function, x, alpha, beta), count - i);
    }
}

const simd_activation_kernels SIMD_NAME(simd_activation_kernels) = {apply};
