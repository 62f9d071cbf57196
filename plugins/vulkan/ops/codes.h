/* The numbers that planners and shaders share. This file is both C and GLSL. */
#ifndef VULKAN_OPS_CODES_H
#define VULKAN_OPS_CODES_H

/* A tensor's form is its type, which is a graft_dtype or 0 for no tensor, plus how four neighbours
 * lie: any distance apart, in one aligned vector, or all in one place. */
#define TYPE_F32 1
#define TYPE_F16 2
#define TYPE_U8 3
#define TYPE_I32 4
#define TYPE_I64 5
#define TYPE_BOOL 6
#define TYPE_I8 7
#define TYPE_MASK 7
#define ACCESS_STRIDED 0
#define ACCESS_VECTOR 8
#define ACCESS_SAME 16
#define FORM_BITS 5

/* The size of an outermost axis: no index reaches it, and nodes that differ in it share a pipeline.
 */
#define UNBOUNDED 0x80000000U

/* A chain's first bindings and constants. A link has 16 bits: its function, then these fields. */
#define CHAIN_OPERANDS 4
#define CHAIN_BINDINGS 5
#define CHAIN_CONSTANTS 20
#define CHAIN_LINKS 12
#define CHAIN_NUMBERS 8
#define LINK_OPERAND_SHIFT 6 /* OPERAND_NUMBER, a binding, or OPERAND_KEPT */
#define LINK_NUMBER_SHIFT 9  /* which number is alpha, or where in its tensor the operand begins */
#define LINK_SWAPPED 0x2000  /* function(operand, value) */
#define LINK_KEEP 0x4000     /* first set the value aside, for OPERAND_KEPT */
#define OPERAND_NUMBER 0
#define OPERAND_KEPT 5

/* Functions of floats. */
#define LINK_add 0
#define LINK_sub 1
#define LINK_mul 2
#define LINK_div 3
#define LINK_pow 4
#define LINK_min 5
#define LINK_max 6
#define LINK_prelu 7
#define LINK_clip 8
#define LINK_hard_sigmoid 9
#define LINK_hard_swish 10
#define LINK_elu 11
#define LINK_sigmoid 12
#define LINK_silu 13
#define LINK_tanh 14
#define LINK_gelu 15
#define LINK_gelu_tanh 16
#define LINK_softplus 17
#define LINK_mish 18
#define LINK_erf 19
#define LINK_sqrt 20
#define LINK_reciprocal 21
#define LINK_exp 22
#define LINK_log 23
#define LINK_sin 24
#define LINK_cos 25
#define LINK_tan 26
#define LINK_floor 27
#define LINK_ceil 28
#define LINK_round 29
#define LINK_neg 30
#define LINK_abs 31
#define LINK_square 32
#define LINK_over_root 33 /* a / sqrt(b + alpha) */
#define LINK_mod 34       /* from here on they are rare, and in no other kernel's chain */
#define LINK_fmod 35
#define LINK_sign 36
#define LINK_asin 37
#define LINK_acos 38
#define LINK_atan 39
#define LINK_sinh 40
#define LINK_cosh 41
#define LINK_asinh 42
#define LINK_acosh 43
#define LINK_atanh 44

/* What no chain does. */
#define SCALAR_equal 45
#define SCALAR_less 46
#define SCALAR_greater 47
#define SCALAR_and 48
#define SCALAR_or 49
#define SCALAR_bit_and 50
#define SCALAR_bit_or 51
#define SCALAR_bit_xor 52
#define SCALAR_shift_left 53
#define SCALAR_shift_right 54
#define SCALAR_not 55
#define SCALAR_is_nan 56
#define SCALAR_is_inf 57
#define SCALAR_where 58
#define SCALAR_cast 59
#define SCALAR_quantize 60
#define SCALAR_dequantize 61

#define REDUCE_SUM 0
#define REDUCE_MEAN 1
#define REDUCE_MAX 2
#define REDUCE_MIN 3
#define REDUCE_PROD 4
#define REDUCE_L2 5
#define REDUCE_MOMENTS 6
#define REDUCE_SOFTMAX 7
#define REDUCE_LOG_SOFTMAX 8
#define REDUCE_ARGMAX 9
#define REDUCE_ARGMIN 10

/* What the four lanes of a reduction's vectors hold. */
#define LANES_ONE 0
#define LANES_OF_A_SET 1
#define LANES_OF_FOUR_SETS 2

#endif
