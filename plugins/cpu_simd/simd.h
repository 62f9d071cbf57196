/* What every op of cpu_simd shares: the instruction set, the kernel and the parallel loop. */
#ifndef SIMD_SIMD_H
#define SIMD_SIMD_H

#include <graft/plugin.h>

/* Bytes of data, in a core's own two caches and in the one that it shares. */
typedef struct simd_caches {
    size_t first, second, shared;
} simd_caches;

/* The micro-kernels for one instruction set. Each table comes from one *_kernels.c file. */
typedef struct simd_isa {
    const char *name;
    size_t lanes;       /* floats in a vector */
    simd_caches caches; /* only in a session's copy */
    const struct simd_product_kernels *product;
    const struct simd_pair_kernels *pairs; /* NULL where paired products would gain nothing */
    const struct simd_transform_kernels *transform;
    const struct simd_strip_kernels *strip;
    const struct simd_block_kernels *block;
    const struct simd_program_kernels *program;
    const struct simd_reduction_kernels *reduction;
    const struct simd_window_kernels *window;
    const struct simd_activation_kernels *activation;
    const struct simd_integer_kernels *integer;
    const struct simd_recurrent_kernels *recurrent;
    const struct simd_fft_kernels *fft;
    const struct simd_attention_kernels *attention;
    const struct simd_row_kernels *row;
    const struct simd_few_rows_kernels *few_rows;
    const struct simd_sampling_kernels *sampling;
} simd_isa;

/* Fills in a copy of an instruction set's tables for the processor at hand. */
void simd_fit_to_processor(simd_isa *isa);

/* The first member of every op's kernel, which lives in memory from step->allocate. */
typedef struct simd_kernel {
    graft_status (*run)(const struct simd_kernel *kernel, const graft_call *call,
                        graft_reason *reason);
} simd_kernel;

/* Prepares step->nodes[0], and perhaps more, and sets step->kernel to a simd_kernel. */
typedef graft_status simd_prepare_fn(const simd_isa *isa, graft_step *step, graft_reason *reason);

/* Allocates a zeroed kernel of `bytes`, makes it the step's, and sets its `run`. NULL, with the
 * reason filled, means GRAFT_OUT_OF_MEMORY. */
void *simd_new_kernel(graft_step *step, size_t bytes, simd_kernel head, graft_reason *reason);

/* workers->parallel_for, with each piece rounding to nearest and flushing denormals to zero. The
 * thread's own floating-point state is put back afterwards. One piece runs on the caller. */
void simd_parallel(const graft_workers *workers, size_t pieces, graft_piece_fn *function,
                   void *argument);

static inline bool simd_is_lean(const graft_step *step) {
    return step->size > offsetof(graft_step, lean) && step->lean;
}

static inline bool simd_is_float(graft_dtype dtype) {
    return dtype == GRAFT_F32 || dtype == GRAFT_F16;
}

static inline size_t simd_min(size_t a, size_t b) {
    return a < b ? a : b;
}

static inline size_t simd_max(size_t a, size_t b) {
    return a > b ? a : b;
}

static inline size_t simd_divide_up(size_t count, size_t unit) {
    return (count + unit - 1) / unit;
}

static inline size_t simd_round_up(size_t count, size_t unit) {
    return simd_divide_up(count, unit) * unit;
}

#endif
