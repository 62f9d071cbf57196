#include "program/sliding.h"

size_t graft_state_partner(const program *bound, size_t port) {
    size_t partner = port < bound->input_count ? bound->input_count : 0;
    while (strcmp(bound->ports[partner].name, bound->bindings[port].state) != 0)
        partner++;
    return partner;
}

graft_layout graft_window_layout(const node *concat) {
    for (int64_t axis = graft_attr_int(&concat->bound, "axis"); axis-- > 0;)
        if (output_of(concat)->tensor.shape[axis] != 1)
            return GRAFT_LAYOUT_CHANNELS_LAST;
    return GRAFT_LAYOUT_PLAIN;
}

/* Other ops would have the whole window converted from channels-last. */
static bool feeds_a_window_op(const program *built, const value *window) {
    for (size_t i = 0; i < built->nodes.count; i++) {
        const node *each = built->nodes.items[i];
        if (each->live && has_trait(each, OP_WINDOW) && input_of(each, 0) == window)
            return true;
    }
    return false;
}

/* The concatenation of the history and a block, if `next` is the end of it. */
static node *match(const program *built, const value *history, const value *next) {
    const node *slice = next->producer;
    node *concat =
        slice && graft_is_op(&slice->bound, "slice") ? input_of(slice, 0)->producer : NULL;
    if (!concat || !has_trait(concat, OP_CONCATENATES) || concat->bound.input_count != 2 ||
        input_of(concat, 0) != history || input_of(concat, 1)->constant || history->readers != 1 ||
        next->readers != 1 || !graft_same_shape(&history->tensor, &next->tensor))
        return NULL;
    int64_t axis = graft_attr_int(&concat->bound, "axis");
    for (int i = 0; i < next->tensor.rank; i++)
        if (graft_attr_ints(&slice->bound, "steps")[i] != 1 ||
            graft_attr_ints(&slice->bound, "starts")[i] !=
                (i == axis ? input_of(concat, 1)->tensor.shape[i] : 0))
            return NULL;
    return graft_window_layout(concat) == GRAFT_LAYOUT_PLAIN ||
                   (axis == 2 && next->tensor.shape[0] == 1 &&
                    feeds_a_window_op(built, output_of(concat)))
               ? concat
               : NULL;
}

bool graft_find_sliding_state(program *built) {
    bool found = false;
    /* A window lies on the host, and ports on the host's device want their state beside them. */
    for (size_t i = 0; built->options->device && i < built->port_count; i++)
        if (built->bindings[i].domain)
            return true;
    for (size_t input = 0; input < built->input_count; input++) {
        if (!built->bindings[input].state)
            continue;
        size_t output = graft_state_partner(built, input);
        node *concat = match(built, built->port_values[input], built->port_values[output]);
        /* A window that only the slice reads would die with it. */
        if (!concat || output_of(concat)->readers < 2)
            continue;
        concat->window_port = output;
        built->port_values[output]->producer->merged_into = concat;
        if (!(built->port_values[output] = graft_value_empty(built)))
            return false;
        found = true;
    }
    if (found)
        graft_find_live(built);
    return true;
}
