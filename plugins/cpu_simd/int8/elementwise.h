/* Steps that end in `quantize` and have no layer. */
#ifndef SIMD_INT8_ELEMENTWISE_H
#define SIMD_INT8_ELEMENTWISE_H

#include "passes.h"

/* Whether the offer begins with `quantize` or `dequantize`, and passes lead from there to bytes. */
bool int8_match_chain(const graft_step *step, int8_chain *chain);

graft_status int8_prepare_chain(const simd_isas *isas, const int8_chain *chain, graft_step *step,
                                graft_reason *reason);

/* ONNX's DynamicQuantizeLinear, which finds a tensor's range and quantises it to that. */
typedef struct int8_dynamic {
    graft_tensor *x, *scale, *zero, *y;
} int8_dynamic;

/* Whether the offer begins with the nodes that spell it. */
bool int8_match_dynamic(const graft_step *step, int8_dynamic *found);

graft_status int8_prepare_dynamic(const simd_isas *isas, const int8_dynamic *found,
                                  graft_step *step, graft_reason *reason);

#endif
