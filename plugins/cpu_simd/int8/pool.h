/* Max pooling of bytes: alone, or between a `dequantize` and a `quantize` that undoes it. */
#ifndef SIMD_INT8_POOL_H
#define SIMD_INT8_POOL_H

#include "int8.h"

/* How many nodes such a pool has, if it begins at node `first`. Else 0. */
size_t int8_match_pool(const graft_step *step, size_t first);

graft_status int8_prepare_pool(graft_step *step, graft_reason *reason);

#endif
