#include "chain.h"
#include "reduce.h"

static bool covers_whole_images(const window_args *window) {
    for (const window_axis *axis = window->axes; axis < window->axes + WINDOW_AXES; axis++)
        if (axis->out.value != 1 || axis->kernel != axis->in || axis->padding != 0 ||
            axis->step != 1)
            return false;
    return true;
}

void plan_pool(native_plan *plan) {
    const graft_node *node = plan->node;
    graft_tensor *x = node->inputs[0];
    pool_args args = {.window = plan_window(plan, x, graft_attr_ints(node, "kernel"), false),
                      .average = attr_is(node, "function", "average")};
    if (plan->status != GRAFT_OK)
        return;
    if (covers_whole_images(&args.window) && plan_can_use(plan, FAMILY_reduce)) {
        plan_node_reduction(plan, args.average ? REDUCE_MEAN : REDUCE_MAX,
                            axes_between(2, x->rank));
        return;
    }
    int count = x->rank - 2, missing = WINDOW_AXES - count;
    const int64_t *padding = graft_attr_ints(node, "padding");
    for (int i = 0; i < WINDOW_AXES; i++) {
        bool padded = i >= missing && graft_attr_int(node, "count_include_pad");
        args.counted[i][0] = padded ? (int32_t)-padding[i - missing] : 0;
        args.counted[i][1] =
            args.window.axes[i].in + (padded ? (int32_t)padding[count + i - missing] : 0);
    }
    native_chain chain;
    plan_chain(plan, &(native_links){0}, GRAFT_BIT(1), is_channels_last(x), &chain);
    args.grid = chain_grid(&chain, args.window.channel_stride);
    args.chain = chain.args;
    chain.places[SLOT_X] = place_of(x);
    plan_threads(plan, FAMILY_pool, args.grid.count, &args, sizeof args, chain.places);
}
