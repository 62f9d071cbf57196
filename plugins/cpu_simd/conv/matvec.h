/* A matmul of a few rows with a matrix that is stored transposed, as a linear layer's is. The
 * matrix is read once, where it lies, so nothing is packed and memory sets the pace. */
#ifndef SIMD_CONV_MATVEC_H
#define SIMD_CONV_MATVEC_H

#include "../simd.h"

bool simd_suits_matvec(const graft_node *node);

simd_prepare_fn simd_prepare_matvec;

#endif
