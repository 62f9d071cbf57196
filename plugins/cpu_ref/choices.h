/* The values of string attributes that the kernels have, as lists for common/choice.h. */
#ifndef GRAFT_CPU_CHOICE_OFS_H
#define GRAFT_CPU_CHOICE_OFS_H

#include "../common/choice.h"

/* clang-format off */
/* The third column is the result on floats. */
#define UNARY_FUNCTIONS(X, OR) \
    X(FUNCTION_relu, "relu", ref_max(x, 0)) OR \
    X(FUNCTION_leaky_relu, "leaky_relu", x > 0 ? x : alpha * x) OR \
    X(FUNCTION_clip, "clip", ref_clip(x, alpha, beta)) OR \
    X(FUNCTION_hard_sigmoid, "hard_sigmoid", ref_clip(alpha * x + beta, 0, 1)) OR \
    X(FUNCTION_hard_swish, "hard_swish", x * ref_clip(x / 6 + 0.5, 0, 1)) OR \
    X(FUNCTION_elu, "elu", beta * (x > 0 ? x : alpha * expm1(x))) OR \
    X(FUNCTION_sigmoid, "sigmoid", 1 / (1 + exp(-x))) OR \
    X(FUNCTION_silu, "silu", x / (1 + exp(-x))) OR \
    X(FUNCTION_tanh, "tanh", tanh(x)) OR \
    X(FUNCTION_gelu, "gelu", x * erfc(-x * SQRT_HALF) / 2) OR \
    X(FUNCTION_gelu_tanh, "gelu_tanh", \
      x * (1 + tanh(SQRT_2_OVER_PI * (x + GELU_CUBIC * x * x * x))) / 2) OR \
    X(FUNCTION_softplus, "softplus", ref_softplus(x)) OR \
    X(FUNCTION_mish, "mish", x * tanh(ref_softplus(x))) OR \
    X(FUNCTION_erf, "erf", erf(x)) OR \
    X(FUNCTION_sqrt, "sqrt", sqrt(x)) OR \
    X(FUNCTION_reciprocal, "reciprocal", 1 / x) OR \
    X(FUNCTION_exp, "exp", exp(x)) OR \
    X(FUNCTION_log, "log", log(x)) OR \
    X(FUNCTION_sin, "sin", sin(x)) OR \
    X(FUNCTION_cos, "cos", cos(x)) OR \
    X(FUNCTION_floor, "floor", floor(x)) OR \
    X(FUNCTION_ceil, "ceil", ceil(x)) OR \
    X(FUNCTION_round, "round", nearbyint(x)) OR \
    X(FUNCTION_neg, "neg", -x) OR \
    X(FUNCTION_abs, "abs", fabs(x)) OR \
    X(FUNCTION_not, "not", x == 0) OR \
    X(FUNCTION_tan, "tan", sin(x) / cos(x)) OR \
    X(FUNCTION_asin, "asin", asin(x)) OR \
    X(FUNCTION_acos, "acos", acos(x)) OR \
    X(FUNCTION_atan, "atan", atan(x)) OR \
    X(FUNCTION_sinh, "sinh", sinh(x)) OR \
    X(FUNCTION_cosh, "cosh", cosh(x)) OR \
    X(FUNCTION_asinh, "asinh", asinh(x)) OR \
    X(FUNCTION_acosh, "acosh", acosh(x)) OR \
    X(FUNCTION_atanh, "atanh", atanh(x)) OR \
    X(FUNCTION_sign, "sign", x > 0 ? 1 : x < 0 ? -1 : x) OR \
    X(FUNCTION_is_nan, "is_nan", isnan(x) != 0) OR \
    X(FUNCTION_is_inf, "is_inf", isinf(x) != 0)

/* The fourth column is the result on integers. */
#define BINARY_FUNCTIONS(X, OR) \
    X(FUNCTION_add, "add", a + b, (int64_t)((uint64_t)a + (uint64_t)b)) OR \
    X(FUNCTION_sub, "sub", a - b, (int64_t)((uint64_t)a - (uint64_t)b)) OR \
    X(FUNCTION_mul, "mul", a * b, (int64_t)((uint64_t)a * (uint64_t)b)) OR \
    X(FUNCTION_div, "div", a / b, b == -1 ? negate(a) : a / b) OR \
    X(FUNCTION_mod, "mod", float_mod(a, b), integer_mod(a, b)) OR \
    X(FUNCTION_fmod, "fmod", fmod(a, b), b == -1 ? 0 : a % b) OR \
    X(FUNCTION_pow, "pow", pow(a, b), integer_pow(a, b)) OR \
    X(FUNCTION_min, "min", ref_min(a, b), a < b ? a : b) OR \
    X(FUNCTION_max, "max", ref_max(a, b), a > b ? a : b) OR \
    X(FUNCTION_prelu, "prelu", a > 0 ? a : a * b, 0) OR \
    X(FUNCTION_equal, "equal", a == b, a == b) OR \
    X(FUNCTION_less, "less", a < b, a < b) OR \
    X(FUNCTION_greater, "greater", a > b, a > b) OR \
    X(FUNCTION_and, "and", a != 0 && b != 0, a && b) OR \
    X(FUNCTION_or, "or", a != 0 || b != 0, a || b) OR \
    X(FUNCTION_bit_and, "bit_and", NAN, a & b) OR \
    X(FUNCTION_bit_or, "bit_or", NAN, a | b) OR \
    X(FUNCTION_bit_xor, "bit_xor", NAN, a ^ b) OR \
    X(FUNCTION_shift_left, "shift_left", NAN, shift_left(a, b)) OR \
    X(FUNCTION_shift_right, "shift_right", NAN, shift_right(a, b))

/* Of a recurrent layer. */
#define ACTIVATIONS(X, OR) \
    X(SIGMOID, "sigmoid", 1 / (1 + exp(-x))) OR \
    X(TANH, "tanh", tanh(x)) OR \
    X(RELU, "relu", ref_max(x, 0)) OR \
    X(SOFTPLUS, "softplus", ref_softplus(x)) OR \
    X(HARD_SIGMOID, "hard_sigmoid", ref_clip(alpha * x + beta, 0, 1)) OR \
    X(LEAKY_RELU, "leaky_relu", x > 0 ? x : alpha * x) OR \
    X(ELU, "elu", x > 0 ? x : alpha * expm1(x)) OR \
    X(SOFTSIGN, "softsign", x / (1 + fabs(x))) OR \
    X(AFFINE, "affine", alpha * x + beta) OR \
    X(THRESHOLDED_RELU, "thresholded_relu", x > alpha ? x : 0) OR \
    X(SCALED_TANH, "scaled_tanh", alpha * tanh(beta * x))

#define POOL_FUNCTIONS(X, OR) \
    X(POOL_MAX, "max") OR X(POOL_AVERAGE, "average")
#define REDUCTIONS(X, OR) \
    X(SUM, "sum") OR X(MEAN, "mean") OR X(MAX, "max") OR X(MIN, "min") OR X(PROD, "prod") OR \
    X(L2, "l2")
#define BORDERS(X, OR) \
    X(CONSTANT, "constant") OR X(REFLECT, "reflect") OR X(EDGE, "edge") OR X(WRAP, "wrap")
#define BLOCK_ORDERS(X, OR) \
    X(DCR, "dcr") OR X(CRD, "crd")
#define CELLS(X, OR) \
    X(LSTM, "lstm") OR X(GRU, "gru") OR X(RNN, "rnn")
#define DIRECTIONS(X, OR) \
    X(FORWARD, "forward") OR X(REVERSE, "reverse") OR X(BIDIRECTIONAL, "bidirectional")
#define GRID_MODES(X, OR) \
    X(NEAREST, "nearest") OR X(LINEAR, "linear") OR X(CUBIC, "cubic")
#define GRID_PADDINGS(X, OR) \
    X(ZEROS, "zeros") OR X(BORDER, "border") OR X(REFLECTION, "reflection")
#define ROI_COORDINATES(X, OR) \
    X(SHIFTED, "half_pixel") OR X(UNSHIFTED, "output_half_pixel")
#define COMBINATIONS(X, OR) \
    X(REPLACE, "none") OR X(ADD, "add") OR X(MULTIPLY, "mul") OR X(LEAST, "min") OR \
    X(GREATEST, "max")
/* clang-format on */

#endif
