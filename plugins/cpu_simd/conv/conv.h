#ifndef SIMD_CONV_H
#define SIMD_CONV_H

#include "../simd.h"

/* Whether the offer begins with a conv or a matmul of floats, or with nodes that one takes in. */
bool simd_leads_to_conv(const graft_step *step);

/* For such an offer. */
simd_prepare_fn simd_prepare_conv;

#endif
