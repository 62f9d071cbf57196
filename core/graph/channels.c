#include "graph/channels.h"

/* The first axis that a value is found to have stands. */
static void note(int8_t *axes, const graph_value *of, int8_t axis) {
    if (of && !of->constant && !axes[of->index])
        axes[of->index] = axis;
}

/* Where a transpose's input has its channels, if it moves them to the other end. Otherwise 0. */
static int8_t permuted_from(const graph_node *transpose) {
    const graft_attr *perm = graft_attr_find(
        &(graft_node){.attrs = transpose->attrs, .attr_count = transpose->attr_count}, "perm");
    if (!perm || !perm->ints || perm->count < 3 || perm->count > 4)
        return 0;
    int64_t first = (int64_t)perm->count - 3;
    const int64_t *last_three = perm->ints + first;
    if (last_three[0] == first + 2 && last_three[1] == first && last_three[2] == first + 1)
        return CHANNELS_LAST;
    if (last_three[0] == first + 1 && last_three[1] == first + 2 && last_three[2] == first)
        return CHANNELS_FIRST;
    return 0;
}

static void note_what_it_shows(int8_t *axes, const graph_node *each) {
    int8_t before = each->op->channels == OP_CHANNELS_PERMUTED ? permuted_from(each) : 0;
    if (before) {
        note(axes, each->inputs[0], before);
        note(axes, each->outputs[0], before == CHANNELS_LAST ? CHANNELS_FIRST : CHANNELS_LAST);
    } else if (each->op->channels == OP_CHANNELS_FIRST) {
        note(axes, each->inputs[0], CHANNELS_FIRST);
        note(axes, each->outputs[0], CHANNELS_FIRST);
    }
}

/* A custom op is taken to leave them where they are. */
static void carry_over(int8_t *axes, const graph_node *each) {
    if (each->op && each->op->channels != OP_CHANNELS_KEPT)
        return;
    for (size_t i = 0; i < each->input_count && !graft_is_parameter(each, i); i++)
        for (size_t j = 0; each->inputs[i] && j < each->output_count; j++)
            note(axes, each->outputs[j], axes[each->inputs[i]->index]);
    for (size_t i = 0; i < each->input_count && !graft_is_parameter(each, i); i++)
        note(axes, each->inputs[i], axes[each->outputs[0]->index]);
}

static void spread(int8_t *axes, const graft_graph *graph) {
    for (size_t i = graph->node_count; i-- > 0;)
        carry_over(axes, graph->nodes[i]);
    for (size_t i = 0; i < graph->node_count; i++)
        carry_over(axes, graph->nodes[i]);
}

/* A symbol is no channel count, so [1, H, W, 3] has them last whatever H comes to be. */
static int8_t declared_axis(const graft_port *input) {
    if (input->rank < 3)
        return 0;
    bool first = graft_is_channel_count(input->shape[input->rank + CHANNELS_FIRST]);
    bool last = graft_is_channel_count(input->shape[input->rank + CHANNELS_LAST]);
    return (int8_t)(first == last ? 0 : first ? CHANNELS_FIRST : CHANNELS_LAST);
}

bool graft_find_channel_axes(graft_graph *graph) {
    int8_t *axes = graft_heap_take_zeroed(graph->memory.heap, graph->value_count);
    if (!axes)
        return false;
    for (size_t i = 0; i < graph->node_count; i++)
        if (graph->nodes[i]->op)
            note_what_it_shows(axes, graph->nodes[i]);
    spread(axes, graph);
    for (size_t i = 0; i < graph->input_count; i++)
        note(axes, graph->inputs[i].value, declared_axis(&graph->inputs[i].port));
    spread(axes, graph);
    for (size_t i = 0; i < graph->input_count + graph->output_count; i++) {
        graph_port *each =
            i < graph->input_count ? &graph->inputs[i] : &graph->outputs[i - graph->input_count];
        each->port.channel_axis = (int64_t)axes[each->value->index];
    }
    graft_heap_give(graph->memory.heap, axes);
    return true;
}
