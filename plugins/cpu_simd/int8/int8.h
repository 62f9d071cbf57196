/* Steps that keep quantised activations as bytes, and sum them in integers. */
#ifndef SIMD_INT8_INT8_H
#define SIMD_INT8_INT8_H

#include "kernels.h"

/* The instruction sets that a session has chosen. */
typedef struct simd_isas {
    const simd_isa *floats;
    const int8_kernels *bytes;
} simd_isas;

/* How many nodes of the offer the next step may take. It must end before a layer or a pool of
 * bytes, whose `dequantize` node it could otherwise take, and at weights that are widened apart. */
size_t simd_fusable_nodes(const simd_isas *isas, const graft_step *step);

/* Whether the offer begins with such a step. If so, it is prepared, with `status` as the answer. */
bool simd_prepare_int8(const simd_isas *isas, graft_step *step, graft_status *status,
                       graft_reason *reason);

#endif
