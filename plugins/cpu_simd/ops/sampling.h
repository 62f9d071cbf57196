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

typedef struct grid_axis {
    int64_t size;
    ptrdiff_t step;
    double scale, centre;
} grid_axis;

/* In pixels. */
static inline double grid_position(const grid_axis *axis, float coordinate) {
    return coordinate * axis->scale + axis->centre;
}

/* The two linear taps of a coordinate, if it lies between pixels of the axis. */
static inline bool find_inner_taps(const grid_axis *axis, float coordinate, sampling_tap taps[2]) {
    const double position = grid_position(axis, coordinate);
    if (!(position >= 0 && position < (double)(axis->size - 1)))
        return false;
    const int64_t first = (int64_t)position;
    const double fraction = position - (double)first;
    taps[0] = (sampling_tap){first * axis->step, (float)(1 - fraction)};
    taps[1] = (sampling_tap){(first + 1) * axis->step, (float)fraction};
    return true;
}

/* A box's two lower coordinates, its two higher ones, and its area. */
enum { BOX_LOW = 0, BOX_HIGH = 2, BOX_AREA = 4, BOX_FIELDS };

typedef struct simd_sampling_kernels {
    /* Each channel's sum of weighted taps, or the largest of them. Channels lie side by side. */
    void (*sum)(const float *image, const sampling_window *window, size_t channels, float *to);
    void (*largest)(const float *image, const sampling_window *window, size_t channels, float *to);
    /* Samples points up to the first that is not inside the image. Returns how many it did. */
    size_t (*bilinear)(const float *image, const grid_axis axes[2], size_t channels,
                       const float *points, size_t count, float *to);
    /* Whether the box overlaps one of `count` others, whose fields are arrays `step` apart. */
    bool (*overlaps)(const float *box, const float *others, size_t step, size_t count,
                     float threshold);
} simd_sampling_kernels;

#endif
