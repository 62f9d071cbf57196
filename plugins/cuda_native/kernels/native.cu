/* All of cuda_native's kernels, as one module. */
#include "conv.cuh"
#include "gemm.cuh"
#include "gemm_tn.cuh"
#include "halo.cuh"
#include "move.cuh"
#include "reduce.cuh"
#include "sampling.cuh"
#include "scalar.cuh"
