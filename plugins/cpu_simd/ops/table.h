/* The rows of the ops that are prepared as plans. */
#ifndef SIMD_OPS_TABLE_H
#define SIMD_OPS_TABLE_H

#include "../choices.h"

enum {
    SIMD_FLOATS = GRAFT_BIT(GRAFT_F32) | GRAFT_BIT(GRAFT_F16),
    SIMD_BYTES = GRAFT_BIT(GRAFT_U8) | GRAFT_BIT(GRAFT_I8),
    SIMD_INTEGERS = SIMD_BYTES | GRAFT_BIT(GRAFT_I32) | GRAFT_BIT(GRAFT_I64),
    SIMD_NUMBERS = SIMD_FLOATS | SIMD_INTEGERS,
    SIMD_ANY = SIMD_NUMBERS | GRAFT_BIT(GRAFT_BOOL),
    SIMD_LAST = GRAFT_BIT(GRAFT_LAYOUT_CHANNELS_LAST)
};

#define SIMD_RESIZE_TERMS                                                                          \
    "scales rounding=" CHOICE_TERM(RESIZE_ROUNDINGS) " coordinates=" CHOICE_TERM(                  \
        RESIZE_INNER_COORDINATES)
#define SIMD_POOL_TERMS                                                                            \
    "kernel stride dilation padding ceil_mode count_include_pad function=" CHOICE_TERM(            \
        SIMD_POOL_FUNCTIONS)
#define SIMD_BLOCK_TERMS "block order=" CHOICE_TERM(SIMD_BLOCK_ORDERS)

/* The op, its plan, its types, its layouts and its attributes. */
/* clang-format off */
#define SIMD_PLANNED_OPS(X) \
    X(unary, elementwise, SIMD_ANY, SIMD_LAST, \
      "alpha beta function=not|" CHOICE_TERM(SIMD_FUNCTIONS)) \
    X(binary, elementwise, SIMD_ANY, SIMD_LAST, "function=" CHOICE_TERM(SIMD_ALL_OPERATIONS)) \
    X(where, elementwise, SIMD_ANY, SIMD_LAST, "") \
    X(quantize, elementwise, SIMD_FLOATS | SIMD_BYTES, SIMD_LAST, "axis block") \
    X(dequantize, elementwise, SIMD_FLOATS | SIMD_BYTES | GRAFT_BIT(GRAFT_I32), SIMD_LAST, \
      "axis block") \
    X(cast, elementwise, SIMD_ANY, SIMD_LAST, "") \
    X(pool, pool, SIMD_FLOATS | GRAFT_BIT(GRAFT_U8), SIMD_LAST, SIMD_POOL_TERMS) \
    X(reduce, reduce, SIMD_ANY, SIMD_LAST, \
      "axes keep_dims function=" CHOICE_TERM(SIMD_REDUCTIONS)) \
    X(argmax, argmax, SIMD_NUMBERS, SIMD_LAST, "axis keep_dims select_last largest") \
    X(softmax, softmax, SIMD_FLOATS, SIMD_LAST, "axis log") \
    X(batch_norm, batch_norm, SIMD_FLOATS, SIMD_LAST, "epsilon") \
    X(group_norm, group_norm, SIMD_FLOATS, SIMD_LAST, "groups epsilon") \
    X(layer_norm, layer_norm, SIMD_FLOATS, SIMD_LAST, "axis epsilon") \
    X(resize, resize, SIMD_FLOATS, SIMD_LAST, \
      SIMD_RESIZE_TERMS " cubic_a exclude_outside antialias mode=" CHOICE_TERM(RESIZE_FILTERS)) \
    X(resize, resize, GRAFT_BIT(GRAFT_U8), SIMD_LAST, SIMD_RESIZE_TERMS) \
    X(pad, pad, SIMD_ANY, SIMD_LAST, "padding value mode=" CHOICE_TERM(SIMD_PAD_MODES)) \
    X(depth_to_space, depth_to_space, SIMD_ANY, SIMD_LAST, SIMD_BLOCK_TERMS) \
    X(space_to_depth, space_to_depth, SIMD_ANY, SIMD_LAST, SIMD_BLOCK_TERMS) \
    X(transpose, transpose, SIMD_ANY, SIMD_LAST, "perm") \
    X(concat, concat, SIMD_ANY, SIMD_LAST, "axis empty") \
    X(slice, slice, SIMD_ANY, SIMD_LAST, "starts steps") \
    X(gather, gather, SIMD_ANY, 0, "axis") \
    X(gather_elements, gather, SIMD_ANY, 0, "axis") \
    X(scatter, scatter, SIMD_ANY, 0, \
      "axis slices empty reduction=" CHOICE_TERM(SIMD_SCATTER_REDUCTIONS)) \
    X(matmul, integer_matmul, SIMD_INTEGERS, 0, "transpose_a transpose_b") \
    X(recurrent, recurrent, SIMD_FLOATS, 0, \
      "cell=" CHOICE_TERM(SIMD_CELLS) " direction=" CHOICE_TERM(SIMD_DIRECTIONS) \
      " gate_activation=" CHOICE_TERM(SIMD_CELL_FUNCTIONS) \
      " cell_activation=" CHOICE_TERM(SIMD_CELL_FUNCTIONS) \
      " output_activation=" CHOICE_TERM(SIMD_CELL_FUNCTIONS) \
      " alpha beta clip linear_before_reset input_forget") \
    X(dft, dft, SIMD_FLOATS, 0, "length axis inverse onesided") \
    X(random, random, SIMD_FLOATS, 0, "distribution=uniform|normal stream low high mean scale") \
    X(top_k, top_k, SIMD_NUMBERS, 0, "k axis largest") \
    X(cumsum, cumsum, SIMD_NUMBERS, 0, "axis exclusive reverse") \
    X(grid_sample, grid_sample, SIMD_FLOATS, SIMD_LAST, \
      "align_corners mode=" CHOICE_TERM(SIMD_GRID_MODES) \
      " padding_mode=" CHOICE_TERM(SIMD_GRID_PADDINGS)) \
    X(roi_align, roi_align, SIMD_FLOATS, SIMD_LAST, \
      "output_height output_width sampling_ratio spatial_scale mode=" \
      CHOICE_TERM(SIMD_POOL_FUNCTIONS) " coordinates=" CHOICE_TERM(SIMD_ROI_COORDINATES)) \
    X(nonzero, nonzero, SIMD_ANY, 0, "empty") \
    X(non_max_suppression, suppression, SIMD_FLOATS, 0, \
      "max_per_class iou_threshold score_threshold center_point_box empty") \
    X(tile, tile, SIMD_ANY, SIMD_LAST, "repeats") \
    X(expand, expand, SIMD_ANY, SIMD_LAST, "") \
    X(convert, convert, SIMD_ANY, SIMD_LAST, "")
/* clang-format on */

#define SIMD_PLANNED_ROW(op, plan, dtypes, layouts, terms)                                         \
    GRAFT_ROW(#op, dtypes, 0, layouts, terms),

/* Prepares any of them. */
simd_prepare_fn simd_prepare_planned;

#endif
