#include "isa.h"

#define QUOTE_EXPANDED(name) #name
#define QUOTE(name) QUOTE_EXPANDED(name)

#define TABLES                                                                                     \
    .name = QUOTE(SIMD_ISA), .lanes = VEC_LANES, .product = &SIMD_NAME(simd_product_kernels),      \
    .transform = &SIMD_NAME(simd_transform_kernels), .strip = &SIMD_NAME(simd_strip_kernels),      \
    .block = &SIMD_NAME(simd_block_kernels), .program = &SIMD_NAME(simd_program_kernels),          \
    .reduction = &SIMD_NAME(simd_reduction_kernels), .window = &SIMD_NAME(simd_window_kernels),    \
    .activation = &SIMD_NAME(simd_activation_kernels),                                             \
    .integer = &SIMD_NAME(simd_integer_kernels), .recurrent = &SIMD_NAME(simd_recurrent_kernels),  \
    .fft = &SIMD_NAME(simd_fft_kernels), .attention = &SIMD_NAME(simd_attention_kernels),          \
    .row = &SIMD_NAME(simd_row_kernels), .few_rows = &SIMD_NAME(simd_few_rows_kernels),            \
    .sampling = &SIMD_NAME(simd_sampling_kernels)

#ifdef SIMD_WIDE
const simd_isa SIMD_NAME(simd_isa) = {TABLES, .paired = &SIMD_NAME(simd_paired_kernels)};
#else
const simd_isa SIMD_NAME(simd_isa) = {TABLES};
#endif

#ifdef SIMD_AVX512
/* AMD's cores add in pipes of their own, where Intel's take a multiplier's turn. */
const simd_isa simd_isa_avx512amd = {TABLES, .paired = &SIMD_NAME(simd_paired_kernels)};
#endif
