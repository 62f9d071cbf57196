/* Softmax and norms along rows that lie side by side. Each row is finished while it is in the
 * nearest cache, so these take one stage where the general ones take three or four. */
#ifndef SIMD_OPS_ROWS_H
#define SIMD_OPS_ROWS_H

#include "plan.h"

typedef struct row_norm {
    const float *scale, *bias; /* one for each column; either may be NULL */
    float epsilon;
    bool centres; /* subtracts the mean, which an RMS norm does not */
} row_norm;

typedef struct simd_row_kernels {
    /* `to` may be `from`. */
    void (*softmax)(const float *from, float *to, size_t rows, size_t columns, bool log);
    void (*normalise)(const float *from, float *to, size_t rows, size_t columns,
                      const row_norm *norm);
} simd_row_kernels;

/* Plans a softmax, a layer norm, or the nodes that spell out an RMS norm, if they are along such
 * rows. Otherwise it changes nothing, and returns false. */
bool simd_try_rows(simd_plan *plan, const graft_node *node);

#endif
