/* Winograd's transforms along one axis. A tile of `m` outputs under `r` taps takes m + r - 1
 * products, one for each point, where the direct way takes m * r.
 *
 * The points are, in order: pairs +p and -p, then zero if the count is even, then infinity. */
#ifndef SIMD_CONV_TRANSFORM_H
#define SIMD_CONV_TRANSFORM_H

#include "product.h"
#include "strip.h"

enum { TRANSFORM_MAX_POINTS = 8, TRANSFORM_MAX_PAIRS = 3 };

/* Chosen for little rounding error, and so that all their products are exact as floats. */
static inline float transform_point(int pairs, int pair) {
    static const float points[TRANSFORM_MAX_PAIRS][TRANSFORM_MAX_PAIRS] = {
        {1}, {0.625F, 1.5F}, {0.5F, 1, 2}};
    return points[pairs - 1][pair];
}

typedef struct transform_loop {
    size_t count;
    ptrdiff_t from_step, to_step;
} transform_loop;

/* Transforms runs of `floats` values, which lie a step apart, once for each turn of two loops. */
typedef struct simd_transform {
    const float *from;
    float *to;
    ptrdiff_t from_step, to_step;
    size_t floats;
    transform_loop outer, inner;
    int points;
    int outputs, kept;            /* the inverse gives the first `kept` of a tile's `outputs` */
    const product_finish *finish; /* for the last inverse; it has a bias */
} simd_transform;

/* `count` windows of `taps` values each. */
typedef struct sum_windows {
    size_t taps, tap_step;
    size_t count, step;
} sum_windows;

typedef struct simd_transform_kernels {
    /* Takes inputs to points if `outputs` is 0, and else points to outputs. Reads whole vectors,
     * and without a finish may write them too. */
    void (*run)(const simd_transform *transform);
    /* For weights: each of `points` runs is a sum of `taps` runs, by its row of `matrix`. Reads
     * whole vectors, and has no loops. */
    void (*mix)(const simd_transform *transform, const float *matrix, size_t taps);
    /* For each pixel, the sum of the squares of its channels, each times its scale. Reads whole
     * vectors of the scales, and may write three floats more. */
    void (*energies)(float *to, const simd_strip *pixels, const float *scales);
    /* to[i] is the least sum of the windows from from[i]. Reads and writes whole vectors. */
    void (*least_sums)(float *to, const float *from, size_t count, sum_windows windows);
    /* Likewise, the largest value in the first window. */
    void (*peaks)(float *to, const float *from, size_t count, sum_windows windows);
    /* Whether the sum of the squares is finite. Then no transform or product can overflow. */
    bool (*are_moderate)(const float *values, size_t count);
} simd_transform_kernels;

#endif
