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

/* The GRAFT_BITs of the tiles that this GPU has too little shared memory for. */
uint32_t gemm_too_large(const cuda_gpu *gpu);

/* Whether any tile for this type works on the GPU. */
bool plan_has_gemm(const native_plan *plan, graft_dtype dtype);

void plan_gemm(native_plan *plan, const native_gemm *gemm, native_chain *chain);

/* Terms in a 16-byte load. */
static inline int64_t chunk_terms(graft_dtype dtype) {
    return dtype == GRAFT_F16 ? CHUNK_BYTES / sizeof(uint16_t) : CHUNK_BYTES / sizeof(float);
}

#endif
