/* The engine of pool and resize. Along each axis, an output reads a few weighted inputs, its taps;
 * the result is the sum, or the maximum, over every combination of them. */
#ifndef SIMD_OPS_WINDOW_H
#define SIMD_OPS_WINDOW_H

#include "plan.h"

typedef struct simd_tap {
    uint32_t index;
    float weight;
} simd_tap;

/* Output i has the taps from starts[i] up to starts[i + 1]. */
typedef struct simd_taps {
    uint32_t *starts; /* NULL: the axis is left as it is */
    simd_tap *taps;
    size_t fewest, most; /* of any output */
} simd_taps;

/* Writes the taps of one output, and gives their number. */
typedef size_t simd_taps_fn(const void *axis, int64_t output, simd_tap *taps);

/* Tabulates an axis on which no output has more than `most` taps. The plan fails if the table would
 * be huge, or if an output has no taps. */
simd_taps simd_make_taps(simd_plan *plan, int64_t inputs, int64_t outputs, double most,
                         simd_taps_fn *function, const void *axis);

/* Adds the stages that compute the node's output, and chooses its layouts. */
void simd_add_window(simd_plan *plan, const graft_node *node, const simd_taps *axes, bool maximum);

/* One row of pixels, each of `channels` neighbouring floats. */
typedef struct simd_filter {
    bool maximum;
    const float *from;
    size_t stride; /* between the pixels of `from` */
    float *to;     /* dense */
    size_t pixels, channels;
    simd_taps taps;
} simd_filter;

typedef struct simd_window_kernels {
    void (*filter)(const simd_filter *row);
} simd_window_kernels;

#endif
