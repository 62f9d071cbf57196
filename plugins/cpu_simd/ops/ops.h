/* The ops that are prepared as plans. */
#ifndef SIMD_OPS_OPS_H
#define SIMD_OPS_OPS_H

#include "plan.h"

/* elementwise.c: unary, binary, where, cast, quantize and dequantize */
simd_plan_fn simd_plan_elementwise;

/* movement.c */
simd_plan_fn simd_plan_convert, simd_plan_transpose, simd_plan_concat, simd_plan_slice,
    simd_plan_expand, simd_plan_tile, simd_plan_depth_to_space, simd_plan_space_to_depth;

/* reduce.c */
simd_plan_fn simd_plan_reduce, simd_plan_argmax, simd_plan_softmax;

/* norm.c */
simd_plan_fn simd_plan_batch_norm, simd_plan_group_norm, simd_plan_layer_norm;

/* indexing.c: gather and gather_elements, and scatter */
simd_plan_fn simd_plan_gather, simd_plan_scatter;

/* sampling.c */
simd_plan_fn simd_plan_grid_sample, simd_plan_roi_align;

/* integer.c */
simd_plan_fn simd_plan_integer_matmul;

/* Each in a file of its name. */
simd_plan_fn simd_plan_cumsum, simd_plan_dft, simd_plan_nonzero, simd_plan_pad, simd_plan_pool,
    simd_plan_random, simd_plan_recurrent, simd_plan_resize, simd_plan_suppression, simd_plan_top_k;

#endif
