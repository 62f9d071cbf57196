/* The rows of the ops that are prepared as plans. */
#ifndef SIMD_OPS_TABLE_H
#define SIMD_OPS_TABLE_H

#include "../choices.h"

enum {
    SIMD_FLOATS = GRAFT_BIT(GRAFT_F32) | GRAFT_BIT(GRAFT_F16),
    SIMD_BYTES = GRAFT_BIT(GRAFT_U8) | GRAFT_BIT(GRAFT_BOOL),
    SIMD_ANY = SIMD_FLOATS | SIMD_BYTES | GRAFT_BIT(GRAFT_I32) | GRAFT_BIT(GRAFT_I64),
    SIMD_LAST = GRAFT_BIT(GRAFT_LAYOUT_CHANNELS_LAST)
};

#define SIMD_RESIZE_TERMS                                                                          \
    "scales rounding=" SIMD_CHOICES(SIMD_ROUNDINGS) " coordinates=" SIMD_CHOICES(SIMD_COORDINATES)
#define SIMD_POOL_TERMS                                                                            \
    "kernel stride dilation padding ceil_mode count_include_pad function=" SIMD_CHOICES(           \
        SIMD_POOL_FUNCTIONS)
#define SIMD_BLOCK_TERMS "block order=" SIMD_CHOICES(SIMD_BLOCK_ORDERS)

/* The op, its plan, its types, its layouts and its attributes. Arithmetic is done in f32, so other
 * types are taken only where that is exact. */
/* clang-format off */
#define SIMD_PLANNED_OPS(X) \
    X(unary, elementwise, SIMD_FLOATS, SIMD_LAST, \
      "alpha beta function=" SIMD_CHOICES(SIMD_FUNCTIONS)) \
    X(unary, elementwise, GRAFT_BIT(GRAFT_BOOL), SIMD_LAST, "function=not") \
    X(binary, elementwise, SIMD_FLOATS, SIMD_LAST, \
      "function=" SIMD_CHOICES(SIMD_BINARY_OPERATIONS)) \
    X(binary, elementwise, SIMD_BYTES, SIMD_LAST, "function=equal|less|greater|and|or|min|max") \
    X(where, elementwise, SIMD_FLOATS | SIMD_BYTES, SIMD_LAST, "") \
    X(cast, elementwise, SIMD_ANY, SIMD_LAST, "") \
    X(pool, pool, SIMD_FLOATS | GRAFT_BIT(GRAFT_U8), SIMD_LAST, SIMD_POOL_TERMS) \
    X(reduce, reduce, SIMD_FLOATS, SIMD_LAST, \
      "axes keep_dims function=" SIMD_CHOICES(SIMD_REDUCTIONS)) \
    X(argmax, argmax, SIMD_FLOATS | GRAFT_BIT(GRAFT_U8), SIMD_LAST, "axis keep_dims select_last") \
    X(softmax, softmax, SIMD_FLOATS, SIMD_LAST, "axis log") \
    X(batch_norm, batch_norm, SIMD_FLOATS, SIMD_LAST, "epsilon") \
    X(group_norm, group_norm, SIMD_FLOATS, SIMD_LAST, "groups epsilon") \
    X(layer_norm, layer_norm, SIMD_FLOATS, SIMD_LAST, "axis epsilon") \
    X(resize, resize, SIMD_FLOATS, SIMD_LAST, \
      SIMD_RESIZE_TERMS " cubic_a exclude_outside antialias mode=" SIMD_CHOICES(SIMD_RESIZE_MODES)) \
    X(resize, resize, GRAFT_BIT(GRAFT_U8), SIMD_LAST, SIMD_RESIZE_TERMS) \
    X(pad, pad, SIMD_ANY, SIMD_LAST, "padding value mode=" SIMD_CHOICES(SIMD_PAD_MODES)) \
    X(depth_to_space, depth_to_space, SIMD_ANY, SIMD_LAST, SIMD_BLOCK_TERMS) \
    X(space_to_depth, space_to_depth, SIMD_ANY, SIMD_LAST, SIMD_BLOCK_TERMS) \
    X(transpose, transpose, SIMD_ANY, SIMD_LAST, "perm") \
    X(concat, concat, SIMD_ANY, SIMD_LAST, "axis") \
    X(slice, slice, SIMD_ANY, SIMD_LAST, "starts steps") \
    X(gather, gather, SIMD_ANY, 0, "axis") \
    X(tile, tile, SIMD_ANY, SIMD_LAST, "repeats") \
    X(expand, expand, SIMD_ANY, SIMD_LAST, "") \
    X(convert, convert, SIMD_ANY, SIMD_LAST, "")
/* clang-format on */

#define SIMD_PLANNED_ROW(op, plan, dtypes, layouts, terms)                                         \
    GRAFT_ROW(#op, dtypes, 0, layouts, terms),

/* Prepares any of them. */
simd_prepare_fn simd_prepare_planned;

#endif
