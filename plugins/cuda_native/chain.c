#include "chain.h"

#include "common/chain.h"

/* A plain tensor's last axes are taken together as its channels until there are this many. */
enum { ENOUGH_CHANNELS = 256 };

native_link *links_add(native_links *links, link_function function, graft_tensor *operand) {
    native_link *link = &links->at[links->count++];
    *link = (native_link){.function = function, .place = place_of(operand)};
    if (operand)
        link->operand = *operand;
    return link;
}

native_link *links_add_per_channel(native_links *links, link_function function,
                                   graft_tensor *operand, const graft_tensor *y) {
    native_link *link = links_add(links, function, operand);
    for (; link->operand.rank < y->rank - 1; link->operand.rank++)
        link->operand.shape[link->operand.rank] = 1;
    return link;
}

/* False if no link computes the node's function. */
static bool find_function(const elementwise_match *match, link_function *function) {
#define LINK_NAME(function) #function,
    static const char *const names[] = {LINK_UNARY_FUNCTIONS(LINK_NAME)
                                            LINK_BINARY_FUNCTIONS(LINK_NAME)};
    const char *name = function_is(match, "relu")         ? "clip"
                       : function_is(match, "leaky_relu") ? "prelu"
                                                          : match->function;
    *function = (link_function)index_of_name(name, names, LINK_standardize);
    return *function != LINK_standardize;
}

static void add_batch_norm(const graft_node *node, native_links *links) {
    const graft_tensor *y = node->outputs[0];
    links_add_per_channel(links, LINK_sub, node->inputs[3], y);
    links_add_per_channel(links, LINK_standardize, node->inputs[4], y)->alpha =
        (float)graft_attr_float(node, "epsilon");
    links_add_per_channel(links, LINK_mul, node->inputs[1], y);
    links_add_per_channel(links, LINK_add, node->inputs[2], y);
}

/* None if the match is not float arithmetic. */
static native_links links_of(elementwise_match match) {
    native_links links = {0};
    link_function function;
    if (!match.op || !is_float(match.node->inputs[match.swapped]))
        return links;
    if (match.op == ELEMENTWISE_BATCH_NORM) {
        add_batch_norm(match.node, &links);
    } else if (match.function && find_function(&match, &function)) {
        native_link *link = links_add(&links, function, match.operand);
        link->swapped = match.swapped;
        link->alpha = match.alpha;
        link->beta = match.beta;
    }
    return links;
}

/* The chain while nodes are added to it. */
typedef struct builder {
    const graft_step *step;
    native_chain *chain;
    uint32_t channel_axes;
    size_t nodes;
    uint32_t ends[MAX_LINKS + 1]; /* the chain's length after each node */
    const graft_tensor *kept;
} builder;

/* The first node's kernel has counted on the types of its own inputs. */
static bool is_first_input(const graft_step *step, const graft_tensor *tensor) {
    for (size_t i = 0; i < step->nodes[0]->input_count; i++)
        if (step->nodes[0]->inputs[i] == tensor)
            return true;
    return false;
}

/* The values inside a chain have no memory, and a kernel has room to keep one of them. */
static bool bind_operand(builder *b, const native_link *link, chain_link *bound) {
    native_chain *chain = b->chain;
    for (size_t i = 0; i < b->nodes; i++) {
        if (b->step->nodes[i]->outputs[0] != link->place.tensor)
            continue;
        if (b->kept && b->kept != link->place.tensor)
            return false;
        b->kept = link->place.tensor;
        bound->operand = OPERAND_KEPT;
        chain->args.links[b->ends[i]].keep = true;
        return true;
    }
    graft_tensor operand = link->operand;
    if (link->place.tensor && !is_first_input(b->step, link->place.tensor)) {
        spare_conversion(link->place.tensor);
        operand.dtype = link->place.tensor->dtype;
    }
    bound->operand = OPERAND_TENSOR;
    chain->places[SLOT_LINKS + chain->args.length] = link->place;
    return view_matrix(b->step->nodes[0]->outputs[0], &operand, b->channel_axes, &bound->tensor);
}

static bool append(builder *b, const native_links *links) {
    chain_args *args = &b->chain->args;
    if (args->length + links->count > MAX_LINKS)
        return false;
    for (const native_link *link = links->at; link < links->at + links->count; link++) {
        chain_link *bound = &args->links[args->length];
        *bound = (chain_link){.function = link->function,
                              .swapped = link->swapped,
                              .alpha = link->alpha,
                              .beta = link->beta};
        if (link->operand.dtype && !bind_operand(b, link, bound))
            return false;
        args->length++;
    }
    b->ends[b->nodes++] = args->length;
    return true;
}

static bool append_next_node(builder *b) {
    if (b->nodes == b->step->node_count)
        return false;
    const graft_node *node = b->step->nodes[b->nodes];
    const graft_tensor *value = b->step->nodes[b->nodes - 1]->outputs[0];
    native_links links = links_of(match_chained(node, value));
    return links.count > 0 && append(b, &links);
}

static void refuse_broadcast(native_plan *plan) {
    PLAN_REFUSE(plan, "rank", "at rank %d, an operand needs more than the kernels' %d strides",
                plan->node->outputs[0]->rank, MAP_RANK + 1);
}

void plan_chain(native_plan *plan, const native_links *own, uint32_t channel_axes,
                bool channels_last, native_chain *chain) {
    graft_step *step = plan->step;
    builder b = {.step = step, .chain = chain, .channel_axes = channel_axes};
    *chain = (native_chain){0};
    bool fits = append(&b, own);
    for (bool more = fits; more;)
        more = append_next_node(&b);
    step->claimed = longest_closed_claim(step, b.nodes);
    chain->args.length = b.ends[step->claimed - 1];
    for (uint32_t i = chain->args.length; i < MAX_LINKS; i++)
        chain->places[SLOT_LINKS + i] = place_of(NULL);

    graft_tensor *y = step->nodes[step->claimed - 1]->outputs[0];
    choose_layout(y, channels_last);
    spare_conversion(y);
    chain->places[SLOT_Y] = place_of(y);
    chain->channels = size_along(y, channel_axes);
    chain->rows = size_along(y, ~channel_axes);
    if (!view_matrix(y, y, channel_axes, &chain->args.y) || !fits)
        refuse_broadcast(plan);
}

octet_grid chain_grid(const native_chain *chain, uint32_t channel_stride) {
    int64_t octets = cuda_ceil_div(chain->channels, OCTET);
    bool rows_inner = channel_stride > 1 || chain->args.y.channel_stride > 1;
    return (octet_grid){.count = (uint32_t)(chain->rows * octets),
                        .channels = (uint32_t)chain->channels,
                        .inner = fast_divisor_of(rows_inner ? chain->rows : octets),
                        .rows_inner = rows_inner};
}

void plan_chain_launch(native_plan *plan, native_chain *chain, matrix_view x, native_place source,
                       int64_t parts) {
    elementwise_args args = {.grid = chain_grid(chain, x.channel_stride),
                             .x = x,
                             .parts = (uint32_t)parts,
                             .part_stride = (uint32_t)(chain->rows * chain->channels),
                             .chain = chain->args};
    chain->places[SLOT_X] = source;
    plan_threads(plan, FAMILY_elementwise, args.grid.count, &args, sizeof args, chain->places);
}

static bool all_have_views(const graft_tensor *y, const graft_tensor *x, const native_links *links,
                           uint32_t channel_axes) {
    matrix_view view;
    bool all = view_matrix(y, x, channel_axes, &view);
    for (int i = 0; i < links->count; i++)
        all = all && view_matrix(y, &links->at[i].operand, channel_axes, &view);
    return all;
}

/* No more axes than it takes to fill the octets, so that more operands have an even stride. */
static uint32_t trailing_channels(const graft_tensor *y, const graft_tensor *x,
                                  const native_links *links) {
    uint32_t axes = 0;
    for (int axis = GRAFT_MAX_RANK - 1; axis >= 0; axis--) {
        if (axis >= y->rank)
            continue;
        int64_t size = size_along(y, axes);
        if ((size >= ENOUGH_CHANNELS && size % OCTET == 0) ||
            (size > 1 && !all_have_views(y, x, links, axes | GRAFT_BIT(axis))))
            break;
        axes |= GRAFT_BIT(axis);
    }
    return axes;
}

/* Whether the offered nodes lead from the first to a convolution that will want channels last. */
static bool feeds_conv(const graft_step *step) {
    for (size_t i = 1; i < step->node_count; i++) {
        const graft_node *node = step->nodes[i];
        const graft_tensor *value = step->nodes[i - 1]->outputs[0];
        if (node_is(node, "conv"))
            return node->inputs[0] == value && conv_wants_channels_last(node);
        if (links_of(match_chained(node, value)).count == 0)
            break;
    }
    return false;
}

void plan_links(native_plan *plan, graft_tensor *x, const native_links *links) {
    const graft_tensor *y = plan->node->outputs[0];
    bool channels_last = (is_channels_last(x) && x->rank == y->rank) || feeds_conv(plan->step);
    uint32_t channel_axes = channels_last ? GRAFT_BIT(1) : trailing_channels(y, x, links);
    native_chain chain;
    matrix_view view;
    plan_chain(plan, links, channel_axes, channels_last, &chain);
    if (!view_matrix(y, x, channel_axes, &view))
        refuse_broadcast(plan);
    plan_chain_launch(plan, &chain, view, place_of(x), 1);
}

void plan_elementwise(native_plan *plan) {
    const graft_node *node = plan->node;
    graft_tensor *x = node->inputs[0];
    for (size_t i = 0; i < node->input_count; i++)
        spare_conversion(node->inputs[i]);
    /* The output takes its layout from the larger operand, or from the one with channels last. */
    if (node_is(node, "binary")) {
        int64_t excess = graft_element_count(node->inputs[1]) - graft_element_count(x);
        if (excess > 0 || (excess == 0 && is_channels_last(node->inputs[1])))
            x = node->inputs[1];
    }
    native_links links = links_of(match_elementwise(node, x));
    if (links.count > 0)
        plan_links(plan, x, &links);
    else
        plan_scalar(plan);
}
