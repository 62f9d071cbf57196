/* The values of string attributes that the kernels have, as lists for common/choice.h. */
#ifndef SIMD_CHOICES_H
#define SIMD_CHOICE CHOICE_OF
#define SIMD_CHOICES_H

#include "../common/resize.h"
#include "simd.h"

/* clang-format off */
#define SIMD_FUNCTIONS(X, OR) \
    X(SIMD_RELU, "relu") OR X(SIMD_LEAKY_RELU, "leaky_relu") OR X(SIMD_CLIP, "clip") OR \
    X(SIMD_HARD_SIGMOID, "hard_sigmoid") OR X(SIMD_HARD_SWISH, "hard_swish") OR \
    X(SIMD_ELU, "elu") OR X(SIMD_SIGMOID, "sigmoid") OR X(SIMD_SILU, "silu") OR \
    X(SIMD_TANH, "tanh") OR X(SIMD_GELU, "gelu") OR X(SIMD_GELU_TANH, "gelu_tanh") OR \
    X(SIMD_SOFTPLUS, "softplus") OR X(SIMD_MISH, "mish") OR X(SIMD_ERF, "erf") OR \
    X(SIMD_SQRT, "sqrt") OR X(SIMD_RECIPROCAL, "reciprocal") OR X(SIMD_EXP, "exp") OR \
    X(SIMD_LOG, "log") OR X(SIMD_SIN, "sin") OR X(SIMD_COS, "cos") OR X(SIMD_FLOOR, "floor") OR \
    X(SIMD_CEIL, "ceil") OR X(SIMD_ROUND, "round") OR X(SIMD_NEG, "neg") OR X(SIMD_ABS, "abs")

#define SIMD_BINARY_OPERATIONS(X, OR) \
    X(SIMD_ADD, "add") OR X(SIMD_SUB, "sub") OR X(SIMD_MUL, "mul") OR X(SIMD_DIV, "div") OR \
    X(SIMD_MOD, "mod") OR X(SIMD_FMOD, "fmod") OR X(SIMD_POW, "pow") OR X(SIMD_MINIMUM, "min") OR \
    X(SIMD_MAXIMUM, "max") OR X(SIMD_PRELU, "prelu") OR X(SIMD_EQUAL, "equal") OR \
    X(SIMD_LESS, "less") OR X(SIMD_GREATER, "greater") OR X(SIMD_AND, "and") OR X(SIMD_OR, "or")

#define SIMD_POOL_FUNCTIONS(X, OR) \
    X(POOL_MAX, "max") OR X(POOL_AVERAGE, "average")

#define SIMD_REDUCTIONS(X, OR) \
    X(REDUCE_SUM, "sum") OR X(REDUCE_MEAN, "mean") OR X(REDUCE_MAX, "max") OR \
    X(REDUCE_MIN, "min") OR X(REDUCE_PROD, "prod") OR X(REDUCE_L2, "l2")

#define SIMD_PAD_MODES(X, OR) \
    X(PAD_CONSTANT, "constant") OR X(PAD_EDGE, "edge") OR X(PAD_REFLECT, "reflect") OR \
    X(PAD_WRAP, "wrap")

#define SIMD_BLOCK_ORDERS(X, OR) \
    X(ORDER_DCR, "dcr") OR X(ORDER_CRD, "crd")
/* clang-format on */

typedef enum simd_reduction { SIMD_REDUCTIONS(CHOICE_CONSTANT, ) } simd_reduction;
enum { SIMD_BLOCK_ORDERS(CHOICE_CONSTANT, ) };

#define SIMD_CHOICE CHOICE_OF
#define SIMD_CHOICES CHOICE_TERM
#define SIMD_RESIZE_MODES RESIZE_FILTERS
#define SIMD_COORDINATES RESIZE_INNER_COORDINATES
#define SIMD_ROUNDINGS RESIZE_ROUNDINGS

#endif
