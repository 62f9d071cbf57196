/* The micro-kernels of layers that keep their channels apart, or nearly: depthwise convolutions,
 * those with small groups, and pools. A window slides along a row, so each input is loaded once
 * for all the outputs of a tile that use it. Taps in the padding are left out. */
#ifndef SIMD_CONV_SLIDE_H
#define SIMD_CONV_SLIDE_H

#include "product.h"

typedef enum slide_kind {
    SLIDE_NONE,
    SLIDE_DEPTHWISE,
    SLIDE_GROUPS, /* of `depth` inputs and as many columns, several to a vector */
    SLIDE_GROUP,  /* the same, but each fills a vector */
    SLIDE_MAX
} slide_kind;

/* Each kind with its taps and stride along the width. */
/* clang-format off */
#define SLIDE_WINDOWS(X) \
    X(SLIDE_DEPTHWISE, 3, 1) X(SLIDE_DEPTHWISE, 4, 1) X(SLIDE_DEPTHWISE, 5, 1) \
    X(SLIDE_DEPTHWISE, 7, 1) X(SLIDE_DEPTHWISE, 3, 2) X(SLIDE_DEPTHWISE, 5, 2) \
    X(SLIDE_DEPTHWISE, 2, 2) \
    X(SLIDE_GROUPS, 3, 1) X(SLIDE_GROUPS, 3, 2) X(SLIDE_GROUP, 3, 1) X(SLIDE_GROUP, 3, 2) \
    X(SLIDE_MAX, 2, 2) X(SLIDE_MAX, 3, 2) X(SLIDE_MAX, 3, 1) X(SLIDE_MAX, 5, 1)
/* clang-format on */

typedef struct slide_axis {
    size_t outputs, inputs; /* what lies outside the inputs is padding */
    ptrdiff_t first_input;  /* under the first tap of the first output */
    size_t taps, stride;
} slide_axis;

/* One panel of part of a plane. A row's padding is less than a window in front, and at most half
 * of one behind. Reads whole vectors. */
typedef struct simd_slide {
    slide_kind kind;
    slide_axis y, x;
    const float *in;
    const ptrdiff_t *in_rows; /* where each row of inputs begins */
    float *out;
    ptrdiff_t in_pixel_step, out_pixel_step, out_row_step;
    size_t columns, depth;
    const float *weights; /* [tap][depth][column], in whole vectors */
    product_finish finish;
} simd_slide;

#endif
