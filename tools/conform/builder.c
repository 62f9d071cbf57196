/* Adding values and nodes to the graph of a case. */
#include "builder.h"

#include "helper.h"

static int add_value(builder *b, value_role role, graft_dtype dtype, extent shape, fill numbers) {
    b->graph.values[b->graph.value_count] =
        (value_spec){.role = role, .dtype = dtype, .shape = shape, .fill = numbers};
    return b->graph.value_count++;
}

int add_constant(builder *b, graft_dtype dtype, extent shape, fill numbers) {
    return add_value(b, ROLE_CONSTANT, dtype, shape, numbers);
}

int add_input(builder *b, graft_dtype dtype, extent shape, fill numbers) {
    int x = add_value(b, ROLE_INPUT, dtype, shape, numbers);
    if (shape.rank < 3 || !(b->row->layouts & GRAFT_BIT(GRAFT_LAYOUT_CHANNELS_LAST)))
        return x;
    /* The inputs of a node mostly agree, as they do in a network. */
    if (flag(b, "channels_last", 0, 50) == flag(b, "other_layout", x, 10))
        return x;
    return add_copy(b, x, GRAFT_LAYOUT_PLAIN, GRAFT_LAYOUT_CHANNELS_LAST);
}

int add_parameter(builder *b, graft_dtype dtype, extent shape, fill numbers) {
    bool constant = within_row(b, "constant_weights", odds(b, 75));
    if (decide(b, "computed", 0, false, !constant))
        return add_input(b, dtype, shape, numbers);
    return add_constant(b, dtype, shape, numbers);
}

int add_indices(builder *b, extent shape, int64_t low, int64_t high) {
    graft_dtype dtype = flag(b, "narrow_indices", 0, 40) ? GRAFT_I32 : GRAFT_I64;
    return add_parameter(b, dtype, shape, (fill){FILL_WHOLE, (double)low, (double)high});
}

int first_input(builder *b, int x, uint32_t dtypes, int low_rank, int high_rank, fill numbers) {
    if (x != NO_VALUE)
        return x;
    graft_dtype dtype = choose_dtype(b, dtypes, 1);
    return add_input(b, dtype, choose_shape(b, choose_rank(b, low_rank, high_rank)), numbers);
}

int add_unchecked(builder *b, const node_spec *node, graft_dtype dtype, extent shape) {
    node_spec *added = &b->graph.nodes[b->graph.node_count++];
    *added = *node;
    added->output = add_value(b, ROLE_COMPUTED, dtype, shape, UNIT_FILL);
    return added->output;
}

int add_copy(builder *b, int x, graft_layout from, graft_layout to) {
    node_spec node = {.op = HELPER_OP, .input_count = 1, .inputs = {x}};
    if (from)
        node_attr(&node, "from_layout", "%d", from);
    if (to)
        node_attr(&node, "to_layout", "%d", to);
    return add_unchecked(b, &node, dtype_of(b, x), shape_of(b, x));
}

int add_node(builder *b, const node_spec *node) {
    enum { MAX_GROWTH = 16, MIN_LIMIT = 4096 };
    int y = add_unchecked(b, node, GRAFT_F32, (extent){0});
    if (is_subject(b))
        b->graph.subject = y;
    node_summary seen;
    if (!stub_describe(b->stub, &b->graph, &seen) || seen.flops > b->max_flops)
        return NO_VALUE;
    if (!b->recipe->frozen &&
        extent_count(&seen.shape) > MAX_GROWTH * element_budget(b) + MIN_LIMIT)
        return NO_VALUE;
    if (is_subject(b)) {
        if (b->stub->first_row != ANY_ROW && seen.row != b->stub->first_row)
            return NO_VALUE;
        b->subject = seen;
    }
    b->flops = seen.flops;
    b->graph.values[y].dtype = seen.dtype;
    b->graph.values[y].shape = seen.shape;
    return y;
}
