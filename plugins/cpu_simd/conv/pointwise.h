/* Elementwise nodes that a convolution takes in, before or after it. */
#ifndef SIMD_CONV_POINTWISE_H
#define SIMD_CONV_POINTWISE_H

#include "../../common/chain.h"
#include "../activation.h"
#include "view.h"

#include <math.h>

enum { MAX_POINTWISE = 8 };

/* A binary operation and a clamp if it has an operand, and else an activation. */
typedef struct pointwise_op {
    conv_operand operand;
    strip_operation operation;
    float low, high;
    simd_activation activation;
} pointwise_op;

typedef struct pointwise_list {
    pointwise_op *ops; /* while nodes are added, with room for MAX_POINTWISE */
    size_t count;
} pointwise_list;

static inline bool pointwise_clamps(const pointwise_op *op) {
    return op->low != -INFINITY || op->high != INFINITY;
}

/* `tensor` broadcast to `value`, with its axes in the same parts. */
conv_operand simd_broadcast_operand(graft_tensor *tensor, const conv_operand *value);

/* Whether an activation is a clamp, and if so to what. */
bool simd_is_clamp(const simd_activation *activation, float *low, float *high);

void simd_pointwise_add_bias(pointwise_list *list, conv_operand bias);

/* Adds a node that reads `value` and gives a result of its shape. False if the list cannot. */
bool simd_pointwise_add(pointwise_list *list, const graft_node *node, const conv_operand *value);

/* Applies the list, in place, to the pixels along the width from `at`. */
void simd_pointwise_apply(const simd_isa *isa, const pointwise_list *list, const simd_strip *strip,
                          const ptrdiff_t at[VIEW_AXES]);

#endif
