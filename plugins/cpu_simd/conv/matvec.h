/* The matmuls that need no plan. Each takes the offer's first node. */
#ifndef SIMD_CONV_MATVEC_H
#define SIMD_CONV_MATVEC_H

#include "../simd.h"

/* Prepares the step with the first of the kernels below that suits it. False if none does. */
bool simd_try_plain_matmul(const simd_isa *isa, graft_step *step, graft_status *status,
                           graft_reason *reason);

/* A few rows times a matrix that is stored transposed, as a linear layer's is. It is read once,
 * where it lies, so nothing is packed and memory sets the pace. */
bool simd_suits_matvec(const graft_node *node);
simd_prepare_fn simd_prepare_matvec;

/* The same for matrices that are not transposed, and not worth packing. */
bool simd_suits_vecmat(const graft_step *step);
simd_prepare_fn simd_prepare_vecmat;

bool simd_suits_tiny(const simd_isa *isa, const graft_node *node);
simd_prepare_fn simd_prepare_tiny;

/* A few rows times weights that 16 bits hold exactly. False, with nothing claimed, otherwise. */
bool simd_try_halves(const simd_isa *isa, graft_step *step, graft_status *status,
                     graft_reason *reason);

#endif
