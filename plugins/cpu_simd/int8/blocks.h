/* Floats times a matrix of bytes that has a scale for each block of a column, as in language
 * models. The bytes are read where they lie. */
#ifndef SIMD_INT8_BLOCKS_H
#define SIMD_INT8_BLOCKS_H

#include "int8.h"

/* Whether the offer begins with a `dequantize` by blocks, and a `matmul` of few rows by that. */
bool int8_match_blocks(const graft_step *step);

graft_status int8_prepare_blocks(const simd_isas *isas, graft_step *step, graft_reason *reason);

#endif
