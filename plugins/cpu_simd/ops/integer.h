/* Arithmetic that f32 cannot do exactly. Every integer type is computed in i64, and wraps when it
 * is stored. */
#ifndef SIMD_OPS_INTEGER_H
#define SIMD_OPS_INTEGER_H

#include "program.h"

typedef struct simd_integer_kernels {
    /* `to` may be `a`. For SIMD_SELECT, `to` holds the condition beforehand. No divisor is zero. */
    void (*combine)(simd_operation operation, const int64_t *a, const int64_t *b, int64_t *to,
                    size_t count);
    /* Adds `factor` times `row` to `sums`. */
    void (*add_multiple)(int64_t *sums, const int64_t *row, int64_t factor, size_t count);
} simd_integer_kernels;

/* Whether a unary, binary or where node must be computed in integers. */
bool simd_needs_integers(const graft_node *node);

simd_plan_fn simd_plan_integer_elementwise;

/* Gives a view of the i64 results, broadcast over the tensor's space. */
simd_view simd_reduce_integers(simd_plan *plan, const graft_tensor *x, uint32_t axes,
                               simd_reduction function);

#endif
