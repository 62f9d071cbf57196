#ifndef SIMD_CONV_H
#define SIMD_CONV_H

#include "../simd.h"

/* Whether the offer begins with nodes that a conv after them would take in. */
bool simd_leads_to_conv(const graft_step *step);

/* For `conv` and `matmul`, and for any offer that leads to a conv. */
simd_prepare_fn simd_prepare_conv;

#endif
