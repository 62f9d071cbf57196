#include "isa.h"

#define QUOTE_EXPANDED(name) #name
#define QUOTE(name) QUOTE_EXPANDED(name)

const simd_isa SIMD_NAME(simd_isa) = {
    .name = QUOTE(SIMD_ISA),
    .lanes = VEC_LANES,
    .product = &SIMD_NAME(simd_product_kernels),
#if VEC_PAIRS
    .pairs = &SIMD_NAME(simd_pair_kernels),
#endif
    .transform = &SIMD_NAME(simd_transform_kernels),
    .strip = &SIMD_NAME(simd_strip_kernels),
    .block = &SIMD_NAME(simd_block_kernels),
    .program = &SIMD_NAME(simd_program_kernels),
    .reduction = &SIMD_NAME(simd_reduction_kernels),
    .window = &SIMD_NAME(simd_window_kernels),
    .activation = &SIMD_NAME(simd_activation_kernels),
    .integer = &SIMD_NAME(simd_integer_kernels),
    .recurrent = &SIMD_NAME(simd_recurrent_kernels),
    .fft = &SIMD_NAME(simd_fft_kernels),
    .attention = &SIMD_NAME(simd_attention_kernels),
    .row = &SIMD_NAME(simd_row_kernels),
    .few_rows = &SIMD_NAME(simd_few_rows_kernels),
    .sampling = &SIMD_NAME(simd_sampling_kernels),
};
