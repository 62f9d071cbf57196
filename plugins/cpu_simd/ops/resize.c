#include "ops.h"
#include "window.h"

#include <math.h>

typedef enum resize_coordinates { SIMD_COORDINATES(SIMD_CONSTANT, ) } resize_coordinates;
typedef enum resize_rounding { SIMD_ROUNDINGS(SIMD_CONSTANT, ) } resize_rounding;

typedef struct resize_axis {
    resize_coordinates coordinates;
    resize_rounding rounding;
    double inputs, outputs, scale;
    int radius;     /* of the filter: 0 for nearest, 1 for linear and 2 for cubic */
    double density; /* units of the filter from one input to the next; under 1 with antialiasing */
    double cubic_a;
    bool exclude_outside;
} resize_axis;

/* The order of operations decides ties between two nearest inputs. */
static double place_in_input(const resize_axis *axis, double output) {
    const resize_coordinates rule = axis->coordinates;
    double centre = (output + 0.5) / axis->scale;
    if (rule == ASYMMETRIC)
        return output / axis->scale;
    if (rule == TF_NN)
        return centre;
    if (rule == SYMMETRIC)
        return (axis->inputs - 1) / 2 + (output + 0.5 - axis->outputs / 2) / axis->scale;
    if (axis->outputs == 1 && (rule == CORNERS || rule == PYTORCH))
        return 0;
    return rule == CORNERS ? output * (axis->inputs - 1) / (axis->outputs - 1) : centre - 0.5;
}

static double nearest(resize_rounding rounding, double place) {
    double below = floor(place), past = place - below;
    if (rounding == FLOOR || rounding == CEIL)
        return rounding == FLOOR ? below : ceil(place);
    return below + (past == 0.5 ? rounding == PREFER_CEIL : past > 0.5);
}

/* A triangle, or Keys' cubic. */
static double weight_at(const resize_axis *axis, double distance) {
    double t = fabs(distance) * axis->density, a = axis->cubic_a;
    if (t >= axis->radius)
        return 0;
    if (axis->radius == 1)
        return 1 - t;
    return t <= 1 ? (t - 1) * ((a + 2) * t * t - t - 1) : a * (t - 1) * (t - 2) * (t - 2);
}

static double tap_count(const resize_axis *axis) {
    return axis->radius ? 2 * ceil(axis->radius / axis->density) : 1;
}

static size_t resize_taps(const void *argument, int64_t output, simd_tap *taps) {
    const resize_axis *axis = argument;
    double place = place_in_input(axis, (double)output), total = 0;
    size_t count = (size_t)tap_count(axis);
    double first = axis->radius ? ceil(place) - (double)count / 2 : nearest(axis->rounding, place);
    for (size_t i = 0; i < count; i++) {
        double wanted = first + (double)i, clamped = fmin(fmax(wanted, 0), axis->inputs - 1);
        double weight = axis->radius ? weight_at(axis, wanted - place) : 1;
        weight = axis->exclude_outside && wanted != clamped ? 0 : weight;
        taps[i] = (simd_tap){(uint32_t)clamped, (float)weight};
        total += weight;
    }
    for (size_t i = 0; i < count && total != 0; i++)
        taps[i].weight = (float)(taps[i].weight / total);
    return count;
}

void simd_plan_resize(simd_plan *plan, const graft_node *node) {
    const graft_tensor *x = node->inputs[0], *y = node->outputs[0];
    resize_axis axis = {
        .coordinates = SIMD_CHOICE(node, "coordinates", SIMD_COORDINATES),
        .rounding = SIMD_CHOICE(node, "rounding", SIMD_ROUNDINGS),
        .radius = SIMD_CHOICE(node, "mode", SIMD_RESIZE_MODES),
        .cubic_a = graft_attr_float(node, "cubic_a"),
        .exclude_outside = graft_attr_int(node, "exclude_outside"),
    };
    simd_taps axes[GRAFT_MAX_RANK] = {0};
    for (int i = 0; i < x->rank; i++) {
        axis.inputs = (double)x->shape[i];
        axis.outputs = (double)y->shape[i];
        axis.scale = graft_attr_floats(node, "scales")[i];
        axis.density = graft_attr_int(node, "antialias") ? fmin(axis.scale, 1) : 1;
        if (axis.scale != 1)
            axes[i] = simd_make_taps(plan, x->shape[i], y->shape[i], tap_count(&axis), resize_taps,
                                     &axis);
    }
    if (x->rank == 0)
        simd_plan_convert(plan, node);
    else
        simd_add_window(plan, node, axes, false);
}
