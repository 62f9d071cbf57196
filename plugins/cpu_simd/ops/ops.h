/* The ops that are prepared as plans. */
#ifndef SIMD_OPS_OPS_H
#define SIMD_OPS_OPS_H

#include "plan.h"

/* elementwise.c: unary, binary, where and cast */
simd_plan_fn simd_plan_elementwise;

/* movement.c */
simd_plan_fn simd_plan_convert, simd_plan_transpose, simd_plan_concat, simd_plan_slice,
    simd_plan_expand, simd_plan_tile, simd_plan_depth_to_space, simd_plan_space_to_depth;

/* reduce.c */
simd_plan_fn simd_plan_reduce, simd_plan_argmax, simd_plan_softmax;

/* norm.c */
simd_plan_fn simd_plan_batch_norm, simd_plan_group_norm, simd_plan_layer_norm;

/* Each in a file of its name. */
simd_plan_fn simd_plan_gather, simd_plan_pad, simd_plan_pool, simd_plan_resize;

#endif
