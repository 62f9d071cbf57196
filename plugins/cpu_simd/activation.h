/* A `unary` node as data, so that any op can apply it to values that are still in the cache. */
#ifndef SIMD_ACTIVATION_H
#define SIMD_ACTIVATION_H

#include "simd.h"

/* Each function's constant, and its name in a graph. */
#define SIMD_FUNCTIONS(X)                                                                          \
    X(SIMD_IDENTITY, "")                                                                           \
    X(SIMD_RELU, "relu")                                                                           \
    X(SIMD_LEAKY_RELU, "leaky_relu")                                                               \
    X(SIMD_CLIP, "clip")                                                                           \
    X(SIMD_HARD_SIGMOID, "hard_sigmoid")                                                           \
    X(SIMD_HARD_SWISH, "hard_swish")                                                               \
    X(SIMD_ELU, "elu")                                                                             \
    X(SIMD_SIGMOID, "sigmoid")                                                                     \
    X(SIMD_SILU, "silu")                                                                           \
    X(SIMD_TANH, "tanh")                                                                           \
    X(SIMD_GELU, "gelu")                                                                           \
    X(SIMD_GELU_TANH, "gelu_tanh")                                                                 \
    X(SIMD_SOFTPLUS, "softplus")                                                                   \
    X(SIMD_MISH, "mish")                                                                           \
    X(SIMD_ERF, "erf")                                                                             \
    X(SIMD_SQRT, "sqrt")                                                                           \
    X(SIMD_RECIPROCAL, "reciprocal")                                                               \
    X(SIMD_EXP, "exp")                                                                             \
    X(SIMD_LOG, "log")                                                                             \
    X(SIMD_SIN, "sin")                                                                             \
    X(SIMD_COS, "cos")                                                                             \
    X(SIMD_FLOOR, "floor")                                                                         \
    X(SIMD_CEIL, "ceil")                                                                           \
    X(SIMD_ROUND, "round")                                                                         \
    X(SIMD_NEG, "neg")                                                                             \
    X(SIMD_ABS, "abs")

#define SIMD_CONSTANT(constant, name) constant,
typedef enum simd_function { SIMD_FUNCTIONS(SIMD_CONSTANT) SIMD_FUNCTION_COUNT } simd_function;

typedef struct simd_activation {
    simd_function function;
    float alpha, beta;
} simd_activation;

/* False unless the node is a `unary` over floats whose function `apply` has. */
bool simd_activation_of(const graft_node *node, simd_activation *activation);

typedef struct simd_activation_kernels {
    /* `to` may be `from`. */
    void (*apply)(const simd_activation *activation, const float *from, float *to, size_t count);
} simd_activation_kernels;

#endif
