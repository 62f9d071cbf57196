/* The micro-kernels of grid_sample, roi_align and non_max_suppression. */
#ifndef SIMD_OPS_SAMPLING_H
#define SIMD_OPS_SAMPLING_H

#include "../simd.h"

/* A pixel, by its offset in floats, and how much it counts. */
typedef struct sampling_tap {
    ptrdiff_t offset;
    float weight;
} sampling_tap;

/* The taps of an output pixel are every pair of a row's and a column's. */
typedef struct sampling_window {
    const sampling_tap *rows, *columns;
    size_t row_count, column_count;
} sampling_window;

/* A box's two lower coordinates, its two higher ones, and its area. */
enum { BOX_LOW = 0, BOX_HIGH = 2, BOX_AREA = 4, BOX_FIELDS };

typedef struct simd_sampling_kernels {
    /* Each channel's sum of weighted taps, or the largest of them. Channels lie side by side. */
    void (*sum)(const float *image, const sampling_window *window, size_t channels, float *to);
    void (*largest)(const float *image, const sampling_window *window, size_t channels, float *to);
    /* Whether the box overlaps one of `count` others, whose fields are arrays `step` apart. */
    bool (*overlaps)(const float *box, const float *others, size_t step, size_t count,
                     float threshold);
} simd_sampling_kernels;

#endif
