/* The functions of `unary` and `binary`, as lists for common/choice.h. */
#ifndef VULKAN_OPS_FUNCTIONS_H
#define VULKAN_OPS_FUNCTIONS_H

#include "codes.h"
#include "common/chain.h"
#include "common/choice.h"

/* clang-format off */
#define UNARY_FUNCTIONS(X, OR) \
    X(LINK_clip, "relu") OR X(LINK_prelu, "leaky_relu") OR X(LINK_clip, "clip") OR \
    X(LINK_hard_sigmoid, "hard_sigmoid") OR X(LINK_hard_swish, "hard_swish") OR \
    X(LINK_elu, "elu") OR X(LINK_sigmoid, "sigmoid") OR X(LINK_silu, "silu") OR \
    X(LINK_tanh, "tanh") OR X(LINK_gelu, "gelu") OR X(LINK_gelu_tanh, "gelu_tanh") OR \
    X(LINK_softplus, "softplus") OR X(LINK_mish, "mish") OR X(LINK_erf, "erf") OR \
    X(LINK_sqrt, "sqrt") OR X(LINK_reciprocal, "reciprocal") OR X(LINK_exp, "exp") OR \
    X(LINK_log, "log") OR X(LINK_sin, "sin") OR X(LINK_cos, "cos") OR X(LINK_tan, "tan") OR \
    X(LINK_floor, "floor") OR X(LINK_ceil, "ceil") OR X(LINK_round, "round") OR \
    X(LINK_neg, "neg") OR X(LINK_abs, "abs") OR X(LINK_sign, "sign") OR X(LINK_asin, "asin") OR \
    X(LINK_acos, "acos") OR X(LINK_atan, "atan") OR X(LINK_sinh, "sinh") OR \
    X(LINK_cosh, "cosh") OR X(LINK_asinh, "asinh") OR X(LINK_acosh, "acosh") OR \
    X(LINK_atanh, "atanh") OR X(SCALAR_not, "not") OR X(SCALAR_is_nan, "is_nan") OR \
    X(SCALAR_is_inf, "is_inf")

#define BINARY_FUNCTIONS(X, OR) \
    X(LINK_add, "add") OR X(LINK_sub, "sub") OR X(LINK_mul, "mul") OR X(LINK_div, "div") OR \
    X(LINK_pow, "pow") OR X(LINK_min, "min") OR X(LINK_max, "max") OR X(LINK_prelu, "prelu") OR \
    X(LINK_mod, "mod") OR X(LINK_fmod, "fmod") OR X(SCALAR_equal, "equal") OR \
    X(SCALAR_less, "less") OR X(SCALAR_greater, "greater") OR X(SCALAR_and, "and") OR \
    X(SCALAR_or, "or") OR X(SCALAR_bit_and, "bit_and") OR X(SCALAR_bit_or, "bit_or") OR \
    X(SCALAR_bit_xor, "bit_xor") OR X(SCALAR_shift_left, "shift_left") OR \
    X(SCALAR_shift_right, "shift_right")
/* clang-format on */

/* The code of a unary or a binary node's function. */
static inline uint32_t function_of(const graft_node *node) {
    static const uint8_t unary[] = {UNARY_FUNCTIONS(CHOICE_CONSTANT, )};
    static const uint8_t binary[] = {BINARY_FUNCTIONS(CHOICE_CONSTANT, )};
    return node_is(node, "unary") ? unary[CHOICE_OF(node, "function", UNARY_FUNCTIONS)]
                                  : binary[CHOICE_OF(node, "function", BINARY_FUNCTIONS)];
}

#endif
