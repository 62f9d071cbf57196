/* Resize. Each axis gets a table that gives, for each output position, the input positions it
 * draws on and their weights; an output element is the sum over every combination of those. */
#include "ref.h"

typedef enum resize_mode { RESIZE_MODES(AS_CONSTANT, ) } resize_mode;
typedef enum coordinates { COORDINATES(AS_CONSTANT, ) } coordinates;
typedef enum rounding { ROUNDINGS(AS_CONSTANT, ) } rounding;

enum { OUTSIDE = -1 };

typedef struct tap {
    int64_t offset; /* in the input; OUTSIDE if the result is the extrapolation value */
    double weight;
} tap;

typedef struct resize_axis {
    resize_mode mode;
    coordinates coordinates;
    rounding rounding;
    double cubic_a;
    bool exclude_outside;
    int64_t input, output, stride;
    double scale, roi_start, roi_end;
    double squeeze; /* below 1 where antialiasing widens the filter */
    int64_t width;  /* taps for each output position */
    tap *taps;
} resize_axis;

static resize_axis read_axis(const graft_node *node, int axis) {
    const graft_tensor *x = node->inputs[0];
    resize_axis a = {.mode = REF_CHOICE(node, "mode", RESIZE_MODES),
                     .coordinates = REF_CHOICE(node, "coordinates", COORDINATES),
                     .rounding = REF_CHOICE(node, "rounding", ROUNDINGS),
                     .cubic_a = graft_attr_float(node, "cubic_a"),
                     .exclude_outside = graft_attr_int(node, "exclude_outside"),
                     .input = x->shape[axis],
                     .output = node->outputs[0]->shape[axis],
                     .stride = ref_span(x, axis + 1, x->rank),
                     .scale = graft_attr_floats(node, "scales")[axis],
                     .roi_start = graft_attr_floats(node, "roi")[axis],
                     .roi_end = graft_attr_floats(node, "roi")[x->rank + axis]};
    /* An axis that is not resized is copied, whatever the mode. */
    if (a.scale == 1 && a.roi_start == 0 && a.roi_end == 1) {
        a.mode = NEAREST;
        a.coordinates = ASYMMETRIC;
    }
    a.squeeze = graft_attr_int(node, "antialias") ? fmin(a.scale, 1) : 1;
    a.width = a.mode == NEAREST ? 1 : 2 * (int64_t)ceil((a.mode == CUBIC ? 2 : 1) / a.squeeze);
    return a;
}

double graft_ref_resize_workspace(const graft_node *node) {
    double taps = 0;
    for (int axis = 0; axis < node->inputs[0]->rank; axis++) {
        resize_axis a = read_axis(node, axis);
        taps += (double)a.output * (double)a.width;
    }
    return taps * sizeof(tap);
}

/* Where output position `y` lies in the input. The order of operations decides ties. */
static double source_of(const resize_axis *a, double y) {
    double input = (double)a->input;
    double output = (double)a->output;
    double crop = a->roi_end - a->roi_start;
    switch (a->coordinates) {
    case SYMMETRIC:
        return (input - 1) / 2 + (y + 0.5 - output / 2) / a->scale;
    case PYTORCH:
        return a->output == 1 ? 0 : (y + 0.5) / a->scale - 0.5;
    case CORNERS:
        return a->output == 1 ? 0 : y * (input - 1) / (output - 1);
    case ASYMMETRIC:
        return y / a->scale;
    case TF_NN:
        return (y + 0.5) / a->scale;
    case TF_CROP:
        return (a->output == 1 ? crop * (input - 1) / 2 : y * crop * (input - 1) / (output - 1)) +
               a->roi_start * (input - 1);
    default:
        return (y + 0.5) / a->scale - 0.5;
    }
}

static bool rounds_up(rounding rule, double fraction) {
    if (rule == PREFER_FLOOR)
        return fraction > 0.5;
    return rule == PREFER_CEIL ? fraction >= 0.5 : rule == CEIL && fraction > 0;
}

static double filter(const resize_axis *a, double distance) {
    double d = fabs(distance) * a->squeeze;
    if (a->mode == LINEAR)
        return fmax(1 - d, 0);
    if (d <= 1)
        return ((a->cubic_a + 2) * d - (a->cubic_a + 3)) * d * d + 1;
    return d < 2 ? (((d - 5) * d + 8) * d - 4) * a->cubic_a : 0;
}

static void fill_taps(const resize_axis *a, double source, tap *taps) {
    int64_t last = a->input - 1;
    if (a->coordinates == TF_CROP && !(source >= 0 && source <= (double)last)) {
        taps[0].offset = OUTSIDE;
        return;
    }
    if (a->mode == NEAREST) {
        int64_t nearest = (int64_t)floor(source) + rounds_up(a->rounding, source - floor(source));
        taps[0] = (tap){ref_clamp(nearest, 0, last) * a->stride, 1};
        return;
    }
    double total = 0;
    for (int64_t i = 0; i < a->width; i++) {
        int64_t position = (int64_t)ceil(source) - a->width / 2 + i;
        int64_t inside = ref_clamp(position, 0, last);
        bool excluded = a->exclude_outside && position != inside;
        taps[i] = (tap){inside * a->stride, excluded ? 0 : filter(a, (double)position - source)};
        total += taps[i].weight;
    }
    for (int64_t i = 0; total != 0 && i < a->width; i++)
        taps[i].weight /= total;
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
        resize_axis *a = &axes[axis];
        *a = read_axis(node, axis);
        a->taps = next;
        widths[axis] = a->width;
        for (int64_t i = 0; i < a->output; i++, next += a->width)
            fill_taps(a, source_of(a, (double)i), next);
    }
    double extrapolation = graft_attr_float(node, "extrapolation");
    ref_walk combinations = ref_walk_over(widths, x->rank);
    ref_walk walk = ref_walk_over(y->shape, x->rank);
    for (int64_t i = 0; i < walk.count; i++, ref_walk_next(&walk)) {
        double value = sample(x, axes, walk.index, &combinations, extrapolation);
        ref_store(y, i, ref_is_float(y) ? value : nearbyint(value));
    }
    return GRAFT_OK;
}
