/* Launches: checked against the GPU at prepare, so that the driver has no cause to refuse them.
 * Every kernel takes one struct, and all of its shared memory is dynamic. */
#ifndef CUDA_COMMON_LAUNCH_H
#define CUDA_COMMON_LAUNCH_H

#include "gpu.h"

/* The caller fills all but `function`. A zero in `grid` counts as 1. */
typedef struct cuda_launch {
    const char *name;
    int64_t grid[3];
    int threads;
    int64_t shared_bytes;
    CUfunction function;
} cuda_launch;

/* Loads a fatbin. GRAFT_UNSUPPORTED if it holds no code for this GPU. */
graft_status cuda_module_load(const cuda_gpu *gpu, const void *image, CUmodule *module,
                              graft_reason *reason);

/* Accepts NULL. */
void cuda_module_unload(const cuda_gpu *gpu, CUmodule module);

/* Finds and loads the kernel. GRAFT_UNSUPPORTED if the launch is beyond the GPU. */
graft_status cuda_launch_prepare(const cuda_gpu *gpu, CUmodule module, cuda_launch *launch,
                                 graft_reason *reason);

/* Enqueues the kernel with a copy of `arguments`. The `queue` of a recordable step's call may be no
 * real stream, so such a step must do all its work through this. */
graft_status cuda_launch_run(const cuda_gpu *gpu, const cuda_launch *launch, const void *arguments,
                             void *stream, graft_reason *reason);

/* Kernels index with 32 bits, so this refuses a node with a tensor of 2^31 elements or more. */
graft_status cuda_check_sizes(const graft_node *node, graft_reason *reason);

static inline int64_t cuda_ceil_div(int64_t count, int64_t each) {
    return (count + each - 1) / each;
}

#endif
