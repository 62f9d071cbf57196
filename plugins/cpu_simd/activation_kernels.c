#include "isa.h"
#include "vec_math.h"

VEC_INLINE void apply_function(simd_function function, const simd_activation *activation,
                               const float *from, float *to, size_t count) {
    vec alpha = vec_set(activation->alpha);
    vec beta = vec_set(activation->beta);
    for (size_t i = 0; i < count; i += VEC_LANES) {
        vec x = vec_load_upto(from + i, count - i);
        vec_store_upto(to + i, vec_activate(function, x, alpha, beta), count - i);
    }
}

static void apply(const simd_activation *activation, const float *from, float *to, size_t count) {
#define APPLY(constant, name)                                                                      \
    case constant:                                                                                 \
        apply_function(constant, activation, from, to, count);                                     \
        break;
    switch (activation->function) {
        APPLY(SIMD_IDENTITY, "")
        SIMD_FUNCTIONS(APPLY, )
    }
}

const simd_activation_kernels SIMD_NAME(simd_activation_kernels) = {apply};
