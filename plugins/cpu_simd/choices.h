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
    X(SIMD_CEIL, "ceil") OR X(SIMD_ROUND, "round") OR X(SIMD_NEG, "neg") OR X(SIMD_ABS, "abs") OR \
    X(SIMD_TAN, "tan") OR X(SIMD_ASIN, "asin") OR X(SIMD_ACOS, "acos") OR X(SIMD_ATAN, "atan") OR \
    X(SIMD_SINH, "sinh") OR X(SIMD_COSH, "cosh") OR X(SIMD_ASINH, "asinh") OR \
    X(SIMD_ACOSH, "acosh") OR X(SIMD_ATANH, "atanh") OR X(SIMD_SIGN, "sign") OR \
    X(SIMD_IS_NAN, "is_nan") OR X(SIMD_IS_INF, "is_inf")

#define SIMD_BINARY_OPERATIONS(X, OR) \
    X(SIMD_ADD, "add") OR X(SIMD_SUB, "sub") OR X(SIMD_MUL, "mul") OR X(SIMD_DIV, "div") OR \
    X(SIMD_MOD, "mod") OR X(SIMD_FMOD, "fmod") OR X(SIMD_POW, "pow") OR X(SIMD_MINIMUM, "min") OR \
    X(SIMD_MAXIMUM, "max") OR X(SIMD_PRELU, "prelu") OR X(SIMD_EQUAL, "equal") OR \
    X(SIMD_LESS, "less") OR X(SIMD_GREATER, "greater") OR X(SIMD_AND, "and") OR X(SIMD_OR, "or")

#define SIMD_BIT_OPERATIONS(X, OR) \
    X(SIMD_BIT_AND, "bit_and") OR X(SIMD_BIT_OR, "bit_or") OR X(SIMD_BIT_XOR, "bit_xor") OR \
    X(SIMD_SHIFT_LEFT, "shift_left") OR X(SIMD_SHIFT_RIGHT, "shift_right")

#define SIMD_ALL_OPERATIONS(X, OR) SIMD_BINARY_OPERATIONS(X, OR) OR SIMD_BIT_OPERATIONS(X, OR)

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

#define SIMD_CELLS(X, OR) \
    X(CELL_LSTM, "lstm") OR X(CELL_GRU, "gru") OR X(CELL_RNN, "rnn")

#define SIMD_DIRECTIONS(X, OR) \
    X(DIRECTION_FORWARD, "forward") OR X(DIRECTION_REVERSE, "reverse") OR \
    X(DIRECTION_BOTH, "bidirectional")

#define SIMD_CELL_FUNCTIONS(X, OR) \
    X(CELL_SIGMOID, "sigmoid") OR X(CELL_TANH, "tanh") OR X(CELL_RELU, "relu") OR \
    X(CELL_SOFTPLUS, "softplus") OR X(CELL_HARD_SIGMOID, "hard_sigmoid") OR \
    X(CELL_LEAKY_RELU, "leaky_relu") OR X(CELL_ELU, "elu") OR X(CELL_SOFTSIGN, "softsign") OR \
    X(CELL_AFFINE, "affine") OR X(CELL_THRESHOLDED_RELU, "thresholded_relu") OR \
    X(CELL_SCALED_TANH, "scaled_tanh")

#define SIMD_GRID_MODES(X, OR) \
    X(GRID_NEAREST, "nearest") OR X(GRID_LINEAR, "linear") OR X(GRID_CUBIC, "cubic")

#define SIMD_GRID_PADDINGS(X, OR) \
    X(GRID_ZEROS, "zeros") OR X(GRID_BORDER, "border") OR X(GRID_REFLECTION, "reflection")

#define SIMD_ROI_COORDINATES(X, OR) \
    X(ROI_HALF_PIXEL, "half_pixel") OR X(ROI_OUTPUT_HALF_PIXEL, "output_half_pixel")

#define SIMD_SCATTER_REDUCTIONS(X, OR) \
    X(SCATTER_NONE, "none") OR X(SCATTER_ADD, "add") OR X(SCATTER_MUL, "mul") OR \
    X(SCATTER_MIN, "min") OR X(SCATTER_MAX, "max")
/* clang-format on */

typedef enum simd_reduction { SIMD_REDUCTIONS(CHOICE_CONSTANT, ) } simd_reduction;
enum { SIMD_BLOCK_ORDERS(CHOICE_CONSTANT, ) };

#define SIMD_CHOICE CHOICE_OF
#endif
