/* Convolutions in f16 with few input channels, from a halo tile in shared memory. */
#ifndef CUDA_NATIVE_HALO_H
#define CUDA_NATIVE_HALO_H

#include "gemm.h"

/* `gemm` describes the node's convolution, but for where its weights lie. Returns false, and leaves
 * the plan as it is, if another kernel suits it better. */
bool plan_halo(native_plan *plan, const native_gemm *gemm, const native_links *bias);

#endif
