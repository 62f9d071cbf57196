/* The values of string attributes that the kernels have. Each list gives a kernel its enumeration
 * and the table its row, so the table admits no value that has no code. X takes a value's constant
 * and its name, and OR stands between values. */
#ifndef SIMD_CHOICES_H
#define SIMD_CHOICES_H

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

/* In the order of their filters' radii. */
#define SIMD_RESIZE_MODES(X, OR) \
    X(RESIZE_NEAREST, "nearest") OR X(RESIZE_LINEAR, "linear") OR X(RESIZE_CUBIC, "cubic")

#define SIMD_COORDINATES(X, OR) \
    X(HALF_PIXEL, "half_pixel") OR X(SYMMETRIC, "half_pixel_symmetric") OR \
    X(PYTORCH, "pytorch_half_pixel") OR X(CORNERS, "align_corners") OR \
    X(ASYMMETRIC, "asymmetric") OR X(TF_NN, "tf_half_pixel_for_nn")

#define SIMD_ROUNDINGS(X, OR) \
    X(PREFER_FLOOR, "round_prefer_floor") OR X(PREFER_CEIL, "round_prefer_ceil") OR \
    X(FLOOR, "floor") OR X(CEIL, "ceil")
/* clang-format on */

#define SIMD_CONSTANT(constant, name) constant,
#define SIMD_WORD(constant, name) name
#define SIMD_ELEMENT(constant, name) name,

typedef enum simd_reduction { SIMD_REDUCTIONS(SIMD_CONSTANT, ) } simd_reduction;
enum { SIMD_BLOCK_ORDERS(SIMD_CONSTANT, ) };

/* A list's part of a row's term, such as "dcr|crd". */
#define SIMD_CHOICES(list) list(SIMD_WORD, "|")

/* The place of a string attribute's value in a list. The table has seen to it that it is there. */
#define SIMD_CHOICE(node, attribute, list)                                                         \
    simd_choice(node, attribute, (const char *const[]){list(SIMD_ELEMENT, ) NULL})

static inline int simd_choice(const graft_node *node, const char *attribute,
                              const char *const *names) {
    const char *value = graft_attr_string(node, attribute);
    int choice = 0;
    while (names[choice + 1] && strcmp(value, names[choice]) != 0)
        choice++;
    return choice;
}

#endif
