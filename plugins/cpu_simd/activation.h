/* A `unary` node as data, so that any op can apply it to values that are still in the cache. */
#ifndef SIMD_ACTIVATION_H
#define SIMD_ACTIVATION_H

#include "choices.h"

typedef enum simd_function { SIMD_IDENTITY, SIMD_FUNCTIONS(CHOICE_CONSTANT, ) } simd_function;

typedef struct simd_activation {
    simd_function function;
    float alpha, beta;
} simd_activation;

/* Of a `unary` node other than `not`. */
static inline simd_function simd_function_of(const graft_node *node) {
    return SIMD_IDENTITY + 1 + CHOICE_OF(node, "function", SIMD_FUNCTIONS);
}

/* False unless the node is a `unary` over floats. */
bool simd_activation_of(const graft_node *node, simd_activation *activation);

typedef struct simd_activation_kernels {
    /* `to` may be `from`. */
    void (*apply)(const simd_activation *activation, const float *from, float *to, size_t count);
} simd_activation_kernels;

#endif
