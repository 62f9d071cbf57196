/* The tables of the instruction set that is being compiled. For *_kernels.c and isa.c alone. */
#ifndef SIMD_ISA_H
#define SIMD_ISA_H

#include "simd.h"
#include "vec.h"

extern const struct simd_product_kernels SIMD_NAME(simd_product_kernels);
extern const struct simd_pair_kernels SIMD_NAME(simd_pair_kernels);
extern const struct simd_transform_kernels SIMD_NAME(simd_transform_kernels);
extern const struct simd_strip_kernels SIMD_NAME(simd_strip_kernels);

extern const struct simd_block_kernels SIMD_NAME(simd_block_kernels);
extern const struct simd_program_kernels SIMD_NAME(simd_program_kernels);
extern const struct simd_reduction_kernels SIMD_NAME(simd_reduction_kernels);
extern const struct simd_window_kernels SIMD_NAME(simd_window_kernels);
extern const struct simd_activation_kernels SIMD_NAME(simd_activation_kernels);
extern const struct simd_integer_kernels SIMD_NAME(simd_integer_kernels);
extern const struct simd_recurrent_kernels SIMD_NAME(simd_recurrent_kernels);
extern const struct simd_fft_kernels SIMD_NAME(simd_fft_kernels);
extern const struct simd_attention_kernels SIMD_NAME(simd_attention_kernels);
extern const struct simd_row_kernels SIMD_NAME(simd_row_kernels);
extern const struct simd_few_rows_kernels SIMD_NAME(simd_few_rows_kernels);
extern const struct simd_sampling_kernels SIMD_NAME(simd_sampling_kernels);

#endif
