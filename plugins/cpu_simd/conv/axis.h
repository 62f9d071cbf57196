/* The geometry of a convolution, one axis at a time.
 *
 * Along an axis the outputs fall into interleaved phases: one for a forward convolution, and as
 * many as the stride for a transposed one. Each phase is a plain correlation with some of the
 * weights, so no inserted zero is ever multiplied. */
#ifndef SIMD_CONV_AXIS_H
#define SIMD_CONV_AXIS_H

#include "../simd.h"

typedef struct conv_phase {
    size_t taps;           /* may be 0: the outputs are then the bias */
    ptrdiff_t first_input; /* under the first tap of the phase's first output */
    ptrdiff_t first_weight;

    /* Set by the method. The taps are dealt into windows of `run` taps, each of which is
     * transformed to `points` values. Without a transform, each tap is a window of one point. */
    size_t windows, run, points;
    size_t slots_before; /* a slot is a point of a window: one matrix of packed weights */
} conv_phase;

typedef struct conv_method {
    size_t tile; /* outputs in a Winograd tile; 1 means no transform */
    size_t cuts; /* windows that a long kernel is cut into */
} conv_method;

typedef struct conv_axis {
    size_t in_size, out_size;
    size_t input_step; /* between the inputs of a phase's neighbouring outputs */
    size_t tap_step;   /* between the inputs of its neighbouring taps */
    ptrdiff_t weight_step;
    /* A transform needs outputs and taps to be equally far apart in the input. So a window takes
     * every `comb`th tap, and a tile every `spread`th output. */
    size_t comb, spread;
    conv_phase *phases; /* output i is in phase i % phase_count */
    size_t phase_count;
    bool may_transform;
    conv_method method;
    size_t slots;
} conv_axis;

/* A conv's attributes along one axis. */
typedef struct axis_attributes {
    bool transposed;
    size_t kernel, stride, dilation, padding;
} axis_attributes;

/* What one phase does for a range of outputs. */
typedef struct phase_range {
    const conv_phase *phase;
    size_t skipped; /* outputs of the range before the phase's first */
    size_t outputs, tiles;
    ptrdiff_t first_input;
    size_t reach; /* inputs from the first to the last that it reads */
} phase_range;

/* Fills in all but the sizes, with no transform. `phases` must be zeroed. */
void simd_axis_init(conv_axis *axis, const axis_attributes *attributes, conv_phase *phases);

/* False, and the axis must be given another, if a window would need too many points. */
bool simd_axis_set_method(conv_axis *axis, conv_method method);

/* The first tap of a window. */
size_t simd_window_tap(const conv_axis *axis, const conv_phase *phase, size_t window);

/* The tiles and the reach of so many outputs of a phase. */
phase_range simd_phase_measure(const conv_axis *axis, const conv_phase *phase, size_t outputs);

/* Of the `count` outputs from `first`, those in the phase of output `first + skipped`. */
phase_range simd_phase_range(const conv_axis *axis, size_t first, size_t count, size_t skipped);

/* The inputs that a range of outputs reads, padding included. Returns their count. */
size_t simd_axis_inputs(const conv_axis *axis, size_t first, size_t count, ptrdiff_t *first_input);

/* The most that simd_axis_inputs returns for `count` outputs, wherever they start. */
size_t simd_axis_most_inputs(const conv_axis *axis, size_t count);

typedef struct tap_range {
    size_t first, count;
} tap_range;

/* Of one of the range's outputs, the taps that lie inside the input. */
tap_range simd_taps_inside(const conv_axis *axis, const phase_range *range, size_t output);

/* The fewest taps of any output that lie inside the input. */
size_t simd_axis_fewest_taps(const conv_axis *axis);

#endif
