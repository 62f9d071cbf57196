/* Which inputs each output draws on is settled here, in double, since a tie decides a whole pixel.
 */
#include "chain.h"

#include <inttypes.h>
#include <math.h>

enum { MAX_TABLE_TAPS = 16 << 20 };

typedef struct sampler {
    const graft_node *node;
    int64_t in, out, stride;
    double scale;
    int taps; /* 1 for nearest, and for an axis that is only copied; 2 for linear; 4 for cubic */
} sampler;

static double position_of(const sampler *s, double out) {
    const graft_node *node = s->node;
    if (s->scale == 1 || attr_is(node, "coordinates", "asymmetric"))
        return out / s->scale;
    if (attr_is(node, "coordinates", "align_corners"))
        return s->out > 1 ? out * (double)(s->in - 1) / (double)(s->out - 1) : 0;
    if (s->out == 1 && attr_is(node, "coordinates", "pytorch_half_pixel"))
        return 0;
    return (out + 0.5) / s->scale -
           (attr_is(node, "coordinates", "tf_half_pixel_for_nn") ? 0 : 0.5);
}

static double rounded(const graft_node *node, double position) {
    double below = floor(position), fraction = position - below;
    if (attr_is(node, "rounding", "round_prefer_floor"))
        return below + (fraction > 0.5);
    if (attr_is(node, "rounding", "round_prefer_ceil"))
        return below + (fraction >= 0.5);
    return attr_is(node, "rounding", "floor") ? below : ceil(position);
}

static double weight_of(const sampler *s, double distance) {
    if (s->taps < 4)
        return s->taps == 1 ? 1 : 1 - distance;
    double a = graft_attr_float(s->node, "cubic_a"), square = distance * distance;
    return distance <= 1 ? (a + 2) * square * distance - (a + 3) * square + 1
                         : a * (square * distance - 5 * square + 8 * distance - 4);
}

static void fill_axis(const sampler *s, resize_tap *table) {
    bool exclude = s->taps > 1 && graft_attr_int(s->node, "exclude_outside");
    for (int64_t out = 0; out < s->out; out++, table += s->taps) {
        double position = position_of(s, (double)out), weights[4], total = 0;
        double first = s->taps == 1 ? rounded(s->node, position) : ceil(position) - s->taps / 2.0;
        for (int i = 0; i < s->taps; i++) {
            double inside = fmin(fmax(first + i, 0), (double)(s->in - 1));
            weights[i] =
                exclude && inside != first + i ? 0 : weight_of(s, fabs(first + i - position));
            table[i].offset = (uint32_t)((int64_t)inside * s->stride);
            total += weights[i];
        }
        for (int i = 0; i < s->taps; i++)
            table[i].weight = (float)(total != 0 ? weights[i] / total : weights[i]);
    }
}

/* An axis that is only copied serves as the channels. -1 if there is none. */
static int channel_axis_of(const graft_tensor *x, const double *scales) {
    if (x->rank >= 2 && scales[1] == 1)
        return 1;
    int axis = x->rank - 1;
    while (axis >= 0 && scales[axis] != 1)
        axis--;
    return axis;
}

/* Describes the axes of the rows, innermost first, and returns the size of their table. */
static int64_t find_samplers(native_plan *plan, int channel_axis, sampler *samplers) {
    const graft_node *node = plan->node;
    const graft_tensor *x = node->inputs[0], *y = node->outputs[0];
    const double *scales = graft_attr_floats(node, "scales");
    int taps = attr_is(node, "mode", "nearest") ? 1 : attr_is(node, "mode", "linear") ? 2 : 4;
    int count = 0;
    int64_t total = 0;
    for (int i = 0; i < RESIZE_AXES; i++)
        samplers[i] = (sampler){node, 1, 1, 0, 1, 1};
    for (int axis = x->rank - 1; axis >= 0; axis--) {
        if (axis == channel_axis || (x->shape[axis] == 1 && scales[axis] == 1))
            continue;
        if (count == RESIZE_AXES) {
            PLAN_REFUSE(plan, "rank", "rank %d has more than the kernel's %d axes and channels",
                        x->rank, RESIZE_AXES);
            break;
        }
        samplers[count++] = (sampler){node,           x->shape[axis],
                                      y->shape[axis], x->strides[axis],
                                      scales[axis],   scales[axis] == 1 ? 1 : taps};
    }
    for (int i = 0; i < RESIZE_AXES; i++)
        total += samplers[i].out * samplers[i].taps;
    if (total > MAX_TABLE_TAPS)
        PLAN_REFUSE(plan, "scales", "the axes need %" PRId64 " weights, and the kernel takes %d",
                    total, MAX_TABLE_TAPS);
    return total;
}

void plan_resize(native_plan *plan) {
    graft_tensor *x = plan->node->inputs[0];
    int channel_axis = channel_axis_of(x, graft_attr_floats(plan->node, "scales"));
    sampler samplers[RESIZE_AXES];
    size_t bytes = (size_t)find_samplers(plan, channel_axis, samplers) * sizeof(resize_tap);
    resize_tap *table = plan_allocate(plan, bytes);
    if (!table)
        return;
    resize_args args = {.channel_stride = channel_axis < 0 ? 0 : (uint32_t)x->strides[channel_axis],
                        .f16 = x->dtype == GRAFT_F16};
    uint32_t first = 0;
    for (int i = 0; i < RESIZE_AXES; i++) {
        args.axes[i] = (resize_axis){cuda_divisor_of(samplers[i].out), first, samplers[i].taps};
        fill_axis(&samplers[i], table + first);
        first += (uint32_t)(samplers[i].out * samplers[i].taps);
    }
    native_chain chain;
    plan_chain(plan, &(native_links){0}, channel_axis < 0 ? 0 : GRAFT_BIT(channel_axis),
               is_channels_last(x), &chain);
    args.grid = chain_grid(&chain, args.channel_stride);
    args.chain = chain.args;
    chain.places[SLOT_X] = place_of(x);
    chain.places[SLOT_W] = plan_table(plan, table, bytes);
    plan_threads(plan, FAMILY_resize, args.grid.count, &args, sizeof args, chain.places);
}
