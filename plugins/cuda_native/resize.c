#include "common/resize.h"
#include "chain.h"

#include <inttypes.h>

enum { MAX_TABLE_TAPS = 16 << 20 };

static int64_t table_size(const resize_strided_sampler *s) {
    return s->along.output * (int64_t)s->along.taps;
}

static void fill_axis(const resize_strided_sampler *s, resize_tap *table) {
    for (int64_t output = 0; output < s->along.output; output++) {
        resize_window window = resize_window_of(&s->along, output);
        for (int64_t i = 0; i < (int64_t)s->along.taps; i++, table++) {
            table->offset = (uint32_t)(resize_tap_input(&s->along, &window, i) * s->stride);
            table->weight = (float)resize_tap_weight(&s->along, &window, i);
        }
    }
}

/* Describes the axes of the rows, innermost first, and returns the size of their table. */
static int64_t find_samplers(native_plan *plan, int channel_axis,
                             resize_strided_sampler *samplers) {
    int64_t total = 0;
    if (!resize_samplers_of(plan->node, channel_axis, samplers, RESIZE_AXES))
        PLAN_REFUSE(plan, "rank", "rank %d has more than the kernel's %d axes and channels",
                    plan->node->inputs[0]->rank, RESIZE_AXES);
    for (int i = 0; i < RESIZE_AXES; i++)
        total += table_size(&samplers[i]);
    if (total > MAX_TABLE_TAPS)
        PLAN_REFUSE(plan, "scales", "the axes need %" PRId64 " weights, and the kernel takes %d",
                    total, MAX_TABLE_TAPS);
    return total;
}

void plan_resize(native_plan *plan) {
    graft_tensor *x = plan->node->inputs[0];
    int channel_axis = resize_copied_axis(plan->node);
    resize_strided_sampler samplers[RESIZE_AXES];
    size_t bytes = (size_t)find_samplers(plan, channel_axis, samplers) * sizeof(resize_tap);
    resize_tap *table = plan_allocate(plan, bytes);
    if (!table)
        return;
    resize_args args = {.channel_stride = channel_axis < 0 ? 0 : (uint32_t)x->strides[channel_axis],
                        .f16 = x->dtype == GRAFT_F16};
    uint32_t first = 0;
    for (int i = 0; i < RESIZE_AXES; i++) {
        args.axes[i] = (resize_axis){fast_divisor_of(samplers[i].along.output), first,
                                     (uint32_t)samplers[i].along.taps};
        fill_axis(&samplers[i], table + first);
        first += (uint32_t)table_size(&samplers[i]);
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
