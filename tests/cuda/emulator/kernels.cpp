/* The plugins' kernel sources, compiled for the host. */
#include "twins.hpp"

#include "cuda_common/convert.cu"
#include "cuda_native/kernels/native.cu"
#include "cudnn/epilogue.cu"
