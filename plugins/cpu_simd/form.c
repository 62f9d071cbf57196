#include "form.h"

#define QUOTE_EXPANDED(name) #name
#define QUOTE(name) QUOTE_EXPANDED(name)

const simd_form SIMD_NAME(simd_form) = {
    .name = QUOTE(SIMD_FORM),
    .lanes = VEC_LANES,
    .product = &SIMD_NAME(simd_product_kernels),
    .transform = &SIMD_NAME(simd_transform_kernels),
    .strip = &SIMD_NAME(simd_strip_kernels),
    .block = &SIMD_NAME(simd_block_kernels),
    .program = &SIMD_NAME(simd_program_kernels),
    .fold = &SIMD_NAME(simd_fold_kernels),
    .window = &SIMD_NAME(simd_window_kernels),
    .activation = &SIMD_NAME(simd_activation_kernels),
};
