#include "graph/cut.h"

#include "base/tensor.h"

#include <string.h>

/* An axis that the host leaves open without naming it gets a symbol of its own. */
static const char *symbol_for(const graft_port *stated, int axis, region *memory) {
    if (stated->symbols[axis])
        return graft_region_string(memory, stated->symbols[axis]);
    size_t bytes = strlen(stated->name) + sizeof "[0]";
    char *symbol = NEW(memory, char, bytes);
    if (symbol)
        graft_append(symbol, bytes, "%s[%d]", stated->name, axis);
    return symbol;
}

/* Shapes are not known before an executor is made, so only the host can tell that of a node's
 * output. `computed_in` is its float type, or 0 if the graph does not show one. */
static bool take_stated_type(graft_port *port, const graft_port *stated, graft_dtype computed_in,
                             region *memory, fault *raised) {
    int64_t known[GRAFT_MAX_RANK];
    if (!graft_dtype_size(stated->dtype))
        return INVALID(raised, "a node computes it, so state its dtype, rank and shape");
    if (stated->rank < 0 || stated->rank > GRAFT_MAX_RANK)
        return INVALID(raised, "its rank is %d, not 0 to %d", stated->rank, GRAFT_MAX_RANK);
    port->dtype = computed_in && graft_is_float(stated->dtype) ? computed_in : stated->dtype;
    port->rank = stated->rank;
    for (int axis = 0; axis < port->rank; axis++) {
        bool is_open = stated->shape[axis] == -1;
        port->shape[axis] = stated->shape[axis];
        known[axis] = is_open ? 1 : stated->shape[axis];
        if (is_open && !(port->symbols[axis] = symbol_for(stated, axis, memory)))
            return false;
    }
    return graft_shape_is_sane(port->rank, known) ||
           INVALID(raised, "its shape %s is negative or past " MAX_ELEMENTS_TEXT " elements",
                   graft_shape_text(port->shape, (size_t)port->rank).text);
}

/* The node may still be needed for another output, so it gets a value that nothing reads. */
static bool detach(graft_graph *graph, graph_value *value) {
    graph_node *producer = value->producer;
    graph_value *unread = graft_region_copy(&graph->memory, value, sizeof *value);
    if (!unread)
        return false;
    unread->index = graph->value_count++;
    for (size_t i = 0; i < producer->output_count; i++)
        if (producer->outputs[i] == value)
            producer->outputs[i] = unread;
    return true;
}

bool graft_add_inputs(graft_graph *graph, const graph_port *named, size_t count,
                      const graft_dtype *floats, fault *raised) {
    for (const graph_port *each = named; each < named + count; each++) {
        graph_value *value = each->value;
        graft_port port = {.size = sizeof port, .name = value->name};
        if (value->producer) {
            graft_fault_about(raised, "input", value->name);
            if (!take_stated_type(&port, &each->port, floats[value->index], &graph->memory,
                                  raised) ||
                !detach(graph, value))
                return false;
            graft_fault_about(raised, NULL, NULL);
        } else if (value->type) {
            port.dtype = value->type->dtype;
            port.rank = value->type->rank;
            memcpy(port.shape, value->type->shape, sizeof port.shape);
        } else {
            continue;
        }
        *value = (graph_value){.name = value->name, .index = value->index};
        graph->inputs[graph->input_count++] = (graph_port){port, value};
    }
    return true;
}

bool *graft_find_needed_values(const graft_graph *graph, region *from) {
    bool *needed = NEW(from, bool, graph->value_count);
    for (size_t i = 0; needed && i < graph->output_count; i++)
        needed[graph->outputs[i].value->index] = true;
    for (size_t i = 0; needed && i < graph->node_count; i++) {
        const graph_node *node = graph->nodes[i];
        for (size_t j = 0; node->needed && j < node->input_count; j++)
            if (node->inputs[j])
                needed[node->inputs[j]->index] = true;
    }
    return needed;
}

void graft_drop_inputs(graft_graph *graph, const bool *needed) {
    size_t kept = 0;
    for (size_t i = 0; i < graph->input_count; i++)
        if (needed[graph->inputs[i].value->index])
            graph->inputs[kept++] = graph->inputs[i];
    graph->input_count = kept;
}
