/* Matmuls of a few rows. The matrix is read once, where it lies, so nothing is packed and memory
 * sets the pace. */
#ifndef SIMD_CONV_MATVEC_H
#define SIMD_CONV_MATVEC_H

#include "../simd.h"

/* For a matrix that is stored transposed, as a linear layer's is. */
bool simd_suits_matvec(const graft_node *node);
simd_prepare_fn simd_prepare_matvec;

/* For computed matrices that are not, such as an attention's values. */
bool simd_suits_vecmat(const graft_step *step);
simd_prepare_fn simd_prepare_vecmat;

#endif
