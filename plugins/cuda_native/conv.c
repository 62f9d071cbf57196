/* Chooses a convolution's kernel. */
#include "halo.h"

enum {
    FEW_CHANNELS = 4,
    SMALLEST_GROUP_PRODUCT = 16, /* of a group's channels in and out: less would waste a tile */
    MAX_TAP_SUMS = 64 << 20      /* elements of workspace */
};

typedef struct conv {
    graft_tensor *x, *w;
    bool transposed;
    int64_t groups, inputs, outputs; /* the channels are those of one group */
    int64_t taps, pixels;            /* the pixels are those of x, in all its images */
    native_links bias;
} conv;

/* A GEMM reads a group's channels together, unless there are too few to be worth a conversion. */
bool conv_wants_channels_last(const graft_node *node) {
    const graft_tensor *x = node->inputs[0];
    return x->shape[1] / graft_attr_int(node, "groups") >= FEW_CHANNELS && has_two_layouts(x) &&
           x != node->inputs[1];
}

/* The weights as they are. */
static weight_strides plain_strides(const conv *c) {
    return (weight_strides){.group = (uint32_t)(c->inputs * c->outputs * c->taps),
                            .out = (uint32_t)(c->transposed ? c->taps : c->inputs * c->taps),
                            .in = (uint32_t)(c->transposed ? c->outputs * c->taps : c->taps),
                            .tap = 1};
}

static conv_args begin_direct(native_plan *plan, const conv *c, const graft_tensor *x,
                              native_chain *chain) {
    plan_chain(plan, &c->bias, GRAFT_BIT(1), true, chain);
    return (conv_args){.grid = chain_grid(chain, (uint32_t)x->strides[1]),
                       .window = plan_window(plan, x, c->w->shape + 2, c->transposed),
                       .chain = chain->args};
}

static void plan_general(native_plan *plan, const conv *c) {
    native_chain chain;
    conv_args args = begin_direct(plan, c, c->x, &chain);
    args.w = plain_strides(c);
    args.group_inputs = (uint32_t)c->inputs;
    args.group_outputs = fast_divisor_of(c->outputs);
    chain.places[SLOT_X] = place_of(c->x);
    chain.places[SLOT_W] = place_of(c->w);
    plan_threads(plan, FAMILY_conv_general, args.grid.count, &args, sizeof args, chain.places);
}

static void plan_depthwise(native_plan *plan, const conv *c, native_family family) {
    native_chain chain;
    conv_args args = begin_direct(plan, c, c->x, &chain);
    args.w = (weight_strides){.group = 1, .tap = (uint32_t)c->groups};
    args.chunks = args.window.channel_stride == 1 && c->groups % OCTET == 0;
    chain.places[SLOT_X] = place_of(c->x);
    chain.places[SLOT_W] = plan_transposed(plan, c->w, c->groups, c->taps);
    plan_threads(plan, family, args.grid.count, &args, sizeof args, chain.places);
}

/* All but the weights. */
static native_gemm product_of(native_plan *plan, const conv *c) {
    return (native_gemm){.window = plan_window(plan, c->x, c->w->shape + 2, c->transposed),
                         .batch = c->x->shape[0],
                         .groups = c->groups,
                         .inputs = c->inputs,
                         .columns = c->outputs,
                         .x_groups = map_of_stride(c->inputs * c->x->strides[1]),
                         .x = place_of(c->x)};
}

/* Gives the weights as [group, out, tap, in], which suits every stride and phase. */
static native_gemm begin_gemm(native_plan *plan, const conv *c) {
    if (conv_wants_channels_last(plan->node))
        graft_set_layout(c->x, GRAFT_LAYOUT_CHANNELS_LAST);
    int64_t terms = c->taps * c->inputs;
    native_gemm gemm = product_of(plan, c);
    gemm.w_groups = map_of_stride(c->outputs * terms);
    gemm.w_strides = (weight_strides){.out = (uint32_t)terms, .in = 1, .tap = (uint32_t)c->inputs};
    gemm.w = plan_transposed(plan, c->w, c->inputs, c->transposed ? c->outputs * c->taps : c->taps);
    return gemm;
}

static void plan_implicit_gemm(native_plan *plan, const conv *c) {
    native_gemm gemm = begin_gemm(plan, c);
    native_chain chain;
    plan_chain(plan, &c->bias, GRAFT_BIT(1), true, &chain);
    plan_gemm(plan, &gemm, &chain);
}

static int64_t tap_sums_of(const conv *c) {
    return c->groups * c->outputs * c->taps * c->pixels;
}

/* The output of a product whose columns are the taps of each output channel: a plane of f32 over
 * x's pixels for each. */
static native_chain begin_tap_sums(native_plan *plan, const conv *c) {
    return (native_chain){.args.y = {map_of_stride(1), (uint32_t)c->pixels, false},
                          .places[SLOT_Y] =
                              plan_scratch(plan, tap_sums_of(c) * (int64_t)sizeof(float)),
                          .rows = c->pixels,
                          .channels = c->groups * c->outputs * c->taps};
}

static void add_up_taps(native_plan *plan, const conv *c, native_place sums) {
    graft_tensor planes = *c->x;
    graft_set_layout(&planes, GRAFT_LAYOUT_PLAIN);
    planes.strides[0] = planes.strides[1];
    planes.strides[1] = c->taps * c->pixels;
    native_chain chain;
    conv_args args = begin_direct(plan, c, &planes, &chain);
    args.w.tap = (uint32_t)c->pixels;
    chain.places[SLOT_X] = sums;
    plan_threads(plan, FAMILY_conv_sum_taps, args.grid.count, &args, sizeof args, chain.places);
}

/* An implicit GEMM would load each input once for every tap, to fill a sliver of a tile. Here the
 * taps become columns, so each input is loaded once, and a second launch adds them up. */
static void plan_few_outputs(native_plan *plan, const conv *c) {
    native_gemm gemm = begin_gemm(plan, c);
    gemm.window = window_over_rows(c->pixels, c->inputs, c->x->dtype);
    gemm.batch = 1;
    gemm.columns = c->outputs * c->taps;
    gemm.w_strides.out = (uint32_t)c->inputs;
    native_chain products = begin_tap_sums(plan, c);
    plan_gemm(plan, &gemm, &products);
    add_up_taps(plan, c, products.places[SLOT_Y]);
}

/* The same on a plain x and a transposed convolution's weights as they are. */
static void plan_unpacked(native_plan *plan, const conv *c) {
    native_gemm gemm = product_of(plan, c);
    int64_t image = c->pixels / gemm.batch;
    gemm.window = window_over_rows(image, 1, c->x->dtype);
    gemm.window.channel_stride = (uint32_t)image;
    gemm.window.batch_stride = (uint32_t)(c->x->shape[1] * image);
    gemm.columns = c->outputs * c->taps;
    gemm.w_groups = map_of_stride(c->inputs * gemm.columns);
    gemm.w_strides.in = (uint32_t)gemm.columns;
    gemm.w = place_of(c->w);
    native_chain products = begin_tap_sums(plan, c);
    plan_gemm_tn(plan, &gemm, &products);
    add_up_taps(plan, c, products.places[SLOT_Y]);
}

static bool can_add_up_taps(const native_plan *plan, const conv *c) {
    bool uses_most_sums = 2 * size_along(plan->node->outputs[0], ~GRAFT_BIT(1)) >= c->pixels;
    return uses_most_sums && tap_sums_of(c) <= MAX_TAP_SUMS &&
           plan_can_use(plan, FAMILY_conv_sum_taps);
}

static bool has_few_outputs(const native_plan *plan, const conv *c) {
    return c->groups == 1 && c->outputs <= FEW_CHANNELS && c->inputs >= OCTET * c->outputs &&
           c->taps > 1 && c->x != c->w && can_add_up_taps(plan, c);
}

/* Weights that change are otherwise reordered in each run, and a plain x converted. With few pixels
 * for each input channel, the tap sums cost about as much traffic, and two launches fewer. */
static bool is_better_unpacked(const native_plan *plan, const conv *c) {
    return c->transposed && !c->w->constant && c->x->dtype == GRAFT_F16 &&
           !is_channels_last(c->x) && span_of(c->x, 2, c->x->rank) % OCTET == 0 &&
           c->outputs * c->taps % OCTET == 0 && c->pixels <= 2 * c->inputs &&
           plan_can_use(plan, FAMILY_gemm_f16_tn) && can_add_up_taps(plan, c);
}

/* False if no tiled kernel takes the node. */
static bool plan_tiled(native_plan *plan, const conv *c, bool can_pack) {
    native_gemm gemm = product_of(plan, c);
    if (plan_halo(plan, &gemm, &c->bias))
        return true;
    if (is_better_unpacked(plan, c))
        plan_unpacked(plan, c);
    else if (!can_pack || !plan_has_gemm(plan, &gemm.window))
        return false;
    else if (has_few_outputs(plan, c))
        plan_few_outputs(plan, c);
    else
        plan_implicit_gemm(plan, c);
    return true;
}

void plan_conv(native_plan *plan) {
    const graft_node *node = plan->node;
    conv c = {.x = node->inputs[0],
              .w = node->inputs[1],
              .transposed = graft_attr_int(node, "transposed"),
              .groups = graft_attr_int(node, "groups")};
    c.inputs = c.x->shape[1] / c.groups;
    c.outputs = node->outputs[0]->shape[1] / c.groups;
    c.taps = span_of(c.w, 2, c.w->rank);
    c.pixels = size_along(c.x, ~GRAFT_BIT(1));
    graft_set_layout(c.w, GRAFT_LAYOUT_PLAIN);
    if (graft_node_input(node, 2))
        links_add_per_channel(&c.bias, LINK_add, node->inputs[2], node->outputs[0]);

    native_family depthwise = c.x->dtype == GRAFT_F16 ? FAMILY_depthwise_f16 : FAMILY_depthwise_f32;
    bool can_pack = c.w->constant || plan_can_use(plan, FAMILY_convert);
    bool fills_tiles = c.groups == 1 || c.inputs * c.outputs >= SMALLEST_GROUP_PRODUCT;
    if (can_pack && c.inputs == 1 && c.outputs == 1 && plan_can_use(plan, depthwise))
        plan_depthwise(plan, &c, depthwise);
    else if (!fills_tiles || !plan_tiled(plan, &c, can_pack))
        plan_general(plan, &c);
}
