#include "graph/sort.h"

/* Depth first, with a stack of its own since a graph may be very deep. Nodes that are already in
 * order stay so. */
static bool visit(graph_node *start, graph_node **stack, graft_graph *graph, size_t *sorted_count,
                  fault *raised) {
    size_t depth = 0;
    stack[depth++] = start;
    start->visit = OPEN;
    while (depth) {
        graph_node *node = stack[depth - 1];
        if (node->inputs_visited == node->input_count) {
            node->visit = SORTED;
            node->index = (*sorted_count)++;
            graph->nodes[node->index] = node;
            depth--;
            continue;
        }
        const graph_value *input = node->inputs[node->inputs_visited++];
        graph_node *producer = input ? input->producer : NULL;
        if (producer && producer->visit == OPEN) {
            graft_fault_about(raised, "node", node->name);
            return INVALID(raised,
                           "the graph has a cycle: its input '%s' depends on its own output",
                           input->name);
        }
        if (producer && producer->visit == UNSEEN) {
            producer->visit = OPEN;
            stack[depth++] = producer;
        }
    }
    return true;
}

/* Whether the node's result depends on the values of that input, and not just on its type. */
static bool reads_values(const graph_node *node, size_t index) {
    return !node->op ||
           (node->op->kind != OP_SHAPE && !(index && (node->op->traits & OP_TAKES_A_TYPE)));
}

/* Fixing the inputs before such a node would not make its result a constant, or only slowly. */
static bool needs_a_run(const graph_node *node) {
    return node->op &&
           (node->op->range == OP_LAYER || (node->op->traits & (OP_NEVER_FOLDED | OP_COUNTS_DATA)));
}

static void trace_back(graph_node *node) {
    bool selects = node->op && node->op->kind == OP_SELECT;
    bool decides_shape = node->op && (node->op->traits & OP_DECIDES_SHAPE);
    for (size_t i = 0; i < node->output_count; i++)
        decides_shape |= node->outputs[i]->decides_shape && !needs_a_run(node);
    for (size_t i = 0; i < node->input_count; i++) {
        graph_value *input = node->inputs[i];
        if (!input)
            continue;
        input->decides_shape |= graft_is_parameter(node, i) || (selects && i == 0) ||
                                (decides_shape && reads_values(node, i));
        if (!input->producer)
            continue;
        input->producer->needed = true;
        input->producer->always_needed |= node->always_needed && !(selects && i > 0);
    }
}

bool graft_graph_sort(graft_graph *graph, fault *raised) {
    size_t count = graph->node_count;
    region scratch = {.heap = graph->memory.heap};
    graph_node **written = graft_region_copy(&scratch, graph->nodes, count * sizeof(graph_node *));
    graph_node **stack = NEW(&scratch, graph_node *, count);
    size_t sorted_count = 0;
    bool sorted = written && stack;
    for (size_t i = 0; sorted && i < count; i++)
        sorted =
            written[i]->visit == SORTED || visit(written[i], stack, graph, &sorted_count, raised);
    graft_region_clear(&scratch);
    if (!sorted)
        return false;

    for (size_t i = 0; i < graph->output_count; i++)
        if (graph->outputs[i].value->producer)
            graph->outputs[i].value->producer->needed =
                graph->outputs[i].value->producer->always_needed = true;
    for (size_t i = count; i-- > 0;)
        if (graph->nodes[i]->needed)
            trace_back(graph->nodes[i]);
    for (size_t i = 0; i < graph->input_count; i++)
        graph->inputs[i].port.decides_shape = graph->inputs[i].value->decides_shape;
    return true;
}
