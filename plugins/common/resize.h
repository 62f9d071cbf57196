/* Resize, one axis at a time: which inputs each output draws on, and with what weights. It is all
 * in double, since a tie between two nearest inputs decides a whole pixel. */
#ifndef COMMON_RESIZE_H
#define COMMON_RESIZE_H

#include "choice.h"

#include <math.h>

/* clang-format off */
/* In the order of their filters' radii. */
#define RESIZE_FILTERS(X, OR) \
    X(RESIZE_NEAREST, "nearest") OR X(RESIZE_LINEAR, "linear") OR X(RESIZE_CUBIC, "cubic")

/* Those under which every output lies in the input. */
#define RESIZE_INNER_COORDINATES(X, OR) \
    X(RESIZE_HALF_PIXEL, "half_pixel") OR X(RESIZE_SYMMETRIC, "half_pixel_symmetric") OR \
    X(RESIZE_PYTORCH, "pytorch_half_pixel") OR X(RESIZE_CORNERS, "align_corners") OR \
    X(RESIZE_ASYMMETRIC, "asymmetric") OR X(RESIZE_TF_NN, "tf_half_pixel_for_nn")
#define RESIZE_COORDINATES(X, OR) \
    RESIZE_INNER_COORDINATES(X, OR) OR X(RESIZE_TF_CROP, "tf_crop_and_resize")

#define RESIZE_ROUNDINGS(X, OR) \
    X(RESIZE_PREFER_FLOOR, "round_prefer_floor") OR X(RESIZE_PREFER_CEIL, "round_prefer_ceil") OR \
    X(RESIZE_FLOOR, "floor") OR X(RESIZE_CEIL, "ceil")
/* clang-format on */

typedef enum resize_filter { RESIZE_FILTERS(CHOICE_CONSTANT, ) } resize_filter;

typedef struct resize_sampler {
    resize_filter filter;
    enum { RESIZE_COORDINATES(CHOICE_CONSTANT, ) } coordinates;
    enum { RESIZE_ROUNDINGS(CHOICE_CONSTANT, ) } rounding;
    double cubic_a;
    bool exclude_outside;
    int64_t input, output;
    double scale, roi_start, roi_end;
    double squeeze; /* below 1 where antialiasing widens the filter */
    double taps;    /* for each output: a whole number, but perhaps too large for an integer */
} resize_sampler;

/* The taps of one output. */
typedef struct resize_window {
    double source, first, total;
    bool outside; /* the result is the extrapolation value */
} resize_window;

static inline bool resize_copies(const graft_node *node, int axis) {
    const double *roi = graft_attr_floats(node, "roi");
    return graft_attr_floats(node, "scales")[axis] == 1 && roi[axis] == 0 &&
           roi[node->inputs[0]->rank + axis] == 1;
}

static inline resize_sampler resize_sampler_of(const graft_node *node, int axis) {
    const graft_tensor *x = node->inputs[0];
    resize_sampler s = {.filter = CHOICE_OF(node, "mode", RESIZE_FILTERS),
                        .coordinates = CHOICE_OF(node, "coordinates", RESIZE_COORDINATES),
                        .rounding = CHOICE_OF(node, "rounding", RESIZE_ROUNDINGS),
                        .cubic_a = graft_attr_float(node, "cubic_a"),
                        .exclude_outside = graft_attr_int(node, "exclude_outside"),
                        .input = x->shape[axis],
                        .output = node->outputs[0]->shape[axis],
                        .scale = graft_attr_floats(node, "scales")[axis],
                        .roi_start = graft_attr_floats(node, "roi")[axis],
                        .roi_end = graft_attr_floats(node, "roi")[x->rank + axis]};
    /* An axis that is not resized is copied, whatever the mode. */
    if (resize_copies(node, axis)) {
        s.filter = RESIZE_NEAREST;
        s.coordinates = RESIZE_ASYMMETRIC;
    }
    s.squeeze = graft_attr_int(node, "antialias") ? fmin(s.scale, 1) : 1;
    s.taps = s.filter == RESIZE_NEAREST ? 1 : 2 * ceil((double)s.filter / s.squeeze);
    return s;
}

/* Where output position `y` lies in the input. The order of operations decides ties. */
static inline double resize_source(const resize_sampler *s, double y) {
    const double input = (double)s->input, output = (double)s->output;
    const double crop = s->roi_end - s->roi_start;
    switch (s->coordinates) {
    case RESIZE_SYMMETRIC:
        return (input - 1) / 2 + (y + 0.5 - output / 2) / s->scale;
    case RESIZE_PYTORCH:
        return s->output == 1 ? 0 : (y + 0.5) / s->scale - 0.5;
    case RESIZE_CORNERS:
        return s->output == 1 ? 0 : y * (input - 1) / (output - 1);
    case RESIZE_ASYMMETRIC:
        return y / s->scale;
    case RESIZE_TF_NN:
        return (y + 0.5) / s->scale;
    case RESIZE_TF_CROP:
        return (s->output == 1 ? crop * (input - 1) / 2 : y * crop * (input - 1) / (output - 1)) +
               s->roi_start * (input - 1);
    default:
        return (y + 0.5) / s->scale - 0.5;
    }
}

static inline double resize_nearest(const resize_sampler *s, double source) {
    const double below = floor(source), fraction = source - below;
    if (s->rounding == RESIZE_FLOOR || s->rounding == RESIZE_CEIL)
        return s->rounding == RESIZE_FLOOR ? below : ceil(source);
    return below + (fraction == 0.5 ? s->rounding == RESIZE_PREFER_CEIL : fraction > 0.5);
}

/* The input that a tap reads. Beyond the border, that is the nearest one inside. */
static inline int64_t resize_tap_input(const resize_sampler *s, const resize_window *window,
                                       int64_t tap) {
    return (int64_t)fmin(fmax(window->first + (double)tap, 0), (double)(s->input - 1));
}

/* A triangle, or Keys' cubic. */
static inline double resize_filter_at(const resize_sampler *s, double distance) {
    const double d = fabs(distance) * s->squeeze, a = s->cubic_a;
    if (s->filter == RESIZE_LINEAR)
        return fmax(1 - d, 0);
    if (d <= 1)
        return ((a + 2) * d - (a + 3)) * d * d + 1;
    return d < 2 ? (((d - 5) * d + 8) * d - 4) * a : 0;
}

static inline double resize_tap_weight(const resize_sampler *s, const resize_window *window,
                                       int64_t tap) {
    const double position = window->first + (double)tap;
    if (s->filter == RESIZE_NEAREST)
        return 1;
    if (s->exclude_outside && position != (double)resize_tap_input(s, window, tap))
        return 0;
    return resize_filter_at(s, position - window->source) / window->total;
}

static inline resize_window resize_window_of(const resize_sampler *s, int64_t output) {
    const double source = resize_source(s, (double)output);
    resize_window window = {.source = source,
                            .first = s->filter == RESIZE_NEAREST ? resize_nearest(s, source)
                                                                 : ceil(source) - s->taps / 2,
                            .total = 1,
                            .outside = s->coordinates == RESIZE_TF_CROP &&
                                       !(source >= 0 && source <= (double)(s->input - 1))};
    double total = 0;
    for (int64_t tap = 0; tap < (int64_t)s->taps; tap++)
        total += resize_tap_weight(s, &window, tap);
    window.total = total != 0 ? total : 1;
    return window;
}

/* ---- For kernels that take several channels at once ---- */

typedef struct resize_strided_sampler {
    resize_sampler along;
    int64_t stride; /* of the input */
} resize_strided_sampler;

/* An axis that is only copied, and so can serve as the channels. -1 if there is none. */
static inline int resize_copied_axis(const graft_node *node) {
    int axis = node->inputs[0]->rank - 1;
    if (axis >= 1 && resize_copies(node, 1))
        return 1;
    while (axis >= 0 && !resize_copies(node, axis))
        axis--;
    return axis;
}

/* Describes the other axes, innermost first, as `count` samplers. False if there are more. */
static inline bool resize_samplers_of(const graft_node *node, int channel_axis,
                                      resize_strided_sampler *samplers, int count) {
    const graft_tensor *x = node->inputs[0];
    for (int i = 0; i < count; i++)
        samplers[i] = (resize_strided_sampler){{.input = 1, .output = 1, .scale = 1, .taps = 1}, 0};
    for (int axis = x->rank - 1, found = 0; axis >= 0; axis--) {
        if (axis == channel_axis || (x->shape[axis] == 1 && resize_copies(node, axis)))
            continue;
        if (found == count)
            return false;
        samplers[found++] =
            (resize_strided_sampler){resize_sampler_of(node, axis), x->strides[axis]};
    }
    return true;
}

#endif
