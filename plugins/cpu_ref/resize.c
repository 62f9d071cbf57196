/* Resize. Each axis gets a table that gives, for each output position, the input positions it
 * draws on and their weights; an output element is the sum over every combination of those. */
#include "../common/resize.h"
#include "ref.h"

enum { OUTSIDE = -1 };

typedef struct tap {
    int64_t offset; /* in the input; OUTSIDE if the result is the extrapolation value */
    double weight;
} tap;

typedef struct resize_axis {
    int64_t width; /* taps for each output position */
    const tap *taps;
} resize_axis;

double graft_ref_resize_workspace(const graft_node *node) {
    double taps = 0;
    for (int axis = 0; axis < node->inputs[0]->rank; axis++) {
        resize_sampler sampler = resize_sampler_of(node, axis);
        taps += (double)sampler.output * sampler.taps;
    }
    return taps * sizeof(tap);
}

static void fill_taps(const resize_sampler *sampler, int64_t stride, tap *taps) {
    for (int64_t output = 0; output < sampler->output; output++) {
        resize_window window = resize_window_of(sampler, output);
        for (int64_t i = 0; i < (int64_t)sampler->taps; i++)
            *taps++ =
                (tap){window.outside ? OUTSIDE : resize_tap_input(sampler, &window, i) * stride,
                      resize_tap_weight(sampler, &window, i)};
    }
}

/* `combinations` walks the taps of every axis. */
static double sample(const graft_tensor *x, const resize_axis *axes, const int64_t *at,
                     ref_walk *combinations, double extrapolation) {
    const tap *taps[GRAFT_MAX_RANK];
    for (int axis = 0; axis < x->rank; axis++) {
        taps[axis] = axes[axis].taps + at[axis] * axes[axis].width;
        if (taps[axis]->offset == OUTSIDE)
            return extrapolation;
    }
    double sum = -0.0;
    for (int64_t i = 0; i < combinations->count; i++, ref_walk_next(combinations)) {
        tap all = {0, 1};
        for (int axis = 0; axis < x->rank; axis++) {
            all.offset += taps[axis][combinations->index[axis]].offset;
            all.weight *= taps[axis][combinations->index[axis]].weight;
        }
        sum += all.weight * ref_load(x, all.offset);
    }
    return sum;
}

graft_status graft_ref_resize(const graft_node *node, const graft_call *call,
                              graft_reason *reason) {
    (void)reason;
    const graft_tensor *x = node->inputs[0];
    const graft_tensor *y = node->outputs[0];
    resize_axis axes[GRAFT_MAX_RANK];
    int64_t widths[GRAFT_MAX_RANK];
    tap *next = ref_workspace(call);
    for (int axis = 0; axis < x->rank; axis++) {
        resize_sampler sampler = resize_sampler_of(node, axis);
        widths[axis] = (int64_t)sampler.taps;
        axes[axis] = (resize_axis){widths[axis], next};
        if (!call->first_part)
            fill_taps(&sampler, ref_span(x, axis + 1, x->rank), next);
        next += sampler.output * widths[axis];
    }
    double extrapolation = graft_attr_float(node, "extrapolation");
    ref_walk combinations = ref_walk_over(widths, x->rank);
    ref_walk walk = ref_walk_over(y->shape, x->rank);
    ref_range part = ref_walk_part(call, &walk);
    for (int64_t i = part.begin; i < part.end; i++, ref_walk_next(&walk)) {
        double value = sample(x, axes, walk.index, &combinations, extrapolation);
        ref_store(y, i, ref_is_float(y) ? value : nearbyint(value));
    }
    return GRAFT_OK;
}
