/* Chooses the tile and the split of an implicit GEMM, and launches it. */
#ifndef CUDA_NATIVE_GEMM_H
#define CUDA_NATIVE_GEMM_H

#include "chain.h"

typedef struct native_gemm {
    window_args window;
    int64_t batch, groups;
    int64_t inputs, columns; /* the channels of one group, in and out */
    index_map x_groups, w_groups;
    weight_strides w_strides;
    bool groups_are_rows; /* of the output, as in a batched matmul; otherwise of its channels */
    native_place x, w;
} native_gemm;

/* The GRAFT_BITs of the tiles of which this GPU's multiprocessors cannot hold two. */
uint32_t gemm_too_large(const cuda_gpu *gpu);

/* Whether a tile for the window's type works on the GPU, and can test the bounds of its taps. */
bool plan_has_gemm(const native_plan *plan, const window_args *window);

void plan_gemm(native_plan *plan, const native_gemm *gemm, native_chain *chain);

/* For f16 operands whose terms are their outer axis, with rows and columns in whole chunks. */
void plan_gemm_tn(native_plan *plan, const native_gemm *gemm, native_chain *chain);

/* ---- For other kernels that take a gemm_args ---- */

typedef struct gemm_shape {
    int64_t rows;   /* of one phase */
    int64_t copies; /* phases times groups */
    int64_t taps;   /* of the phase that has most */
    int64_t steps;  /* through its sum */
    double mean_steps;
    int64_t outputs;
} gemm_shape;

/* Fills in all but the tiles, the stages and the output, with one split. */
gemm_shape gemm_describe(const native_gemm *gemm, gemm_args *args);

/* Gives the arguments the chain, and the chain's places the operands. */
void gemm_connect(const native_gemm *gemm, gemm_args *args, native_chain *chain);

/* Whether every chunk of x's channels lies side by side, at a multiple of its own size. */
bool gemm_x_has_chunks(const native_gemm *gemm);

/* The bytes that a block may take for its operands, if a multiprocessor is to hold two blocks. */
int64_t gemm_room(const cuda_gpu *gpu, int64_t rows);

/* All of a block's shared memory. */
int64_t gemm_shared_bytes(int64_t rows, int64_t columns, int64_t operand_bytes);

/* The most taps that one phase has along the axis. */
static inline int64_t phase_taps(const window_axis *axis) {
    return cuda_ceil_div(axis->kernel, axis->period.value);
}

#endif
