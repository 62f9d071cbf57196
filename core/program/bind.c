#include "program/bind.h"

#include "program/binder.h"
#include "program/ports.h"

/* ---- Nodes: those that wait for a run are put off to a later stage ---- */

static bool is_select(const graph_node *source) {
    return source->op && source->op->kind == OP_SELECT;
}

/* The value in an input's place: a `select` reads one branch, and neither until it knows which. */
static const graph_value *input_read(const binder *work, const graph_node *source, size_t index) {
    const graph_value *condition = is_select(source) && index ? source->inputs[0] : NULL;
    if (!condition)
        return source->inputs[index];
    const value *bound = work->values[condition->index];
    const constant *known = bound ? bound->constant : condition->constant;
    if (!known)
        return NULL;
    bool holds = graft_tensor_bytes(bound ? &bound->tensor : condition->type) &&
                 *(const char *)known->values;
    return source->inputs[holds ? 1 : 2];
}

static bool lacks_a_parameter(const binder *work, const graph_node *source, value *const *inputs) {
    bool lacks = false;
    for (size_t i = 0; source->op && i < source->input_count; i++) {
        if (inputs[i] && !inputs[i]->constant &&
            (graft_is_parameter(source, i) || (is_select(source) && i == 0) ||
             (source->op->traits & OP_DECIDES_SHAPE)))
            lacks = work->decides_shape[source->inputs[i]->index] = true;
    }
    return lacks;
}

static bool put_off(program *built, size_t index) {
    if (!built->is_later && !(built->is_later = NEW(built->memory, bool, built->graph->node_count)))
        return false;
    return built->is_later[index] = true;
}

static bool bind_or_put_off(binder *work, const graph_node *source) {
    graft_fault_about(work->built->raised, "node", source->name);
    value **inputs = NEW(work->built->memory, value *, source->input_count);
    if (!inputs)
        return false;
    bool waits = false;
    for (size_t i = 0; i < source->input_count; i++) {
        const graph_value *read = input_read(work, source, i);
        if (!read || (inputs[i] = value_for(work, read)))
            continue;
        if (read->constant)
            return false;
        waits = true;
    }
    return lacks_a_parameter(work, source, inputs) || waits ? put_off(work->built, source->index)
                                                            : graft_bind_node(work, source, inputs);
}

/* The producer of an input, if it has waited to learn whether its branch is taken. */
static const graph_node *find_unbound_producer(const binder *work, const graph_node *reader) {
    for (size_t i = 0; i < reader->input_count; i++) {
        const graph_value *read = input_read(work, reader, i);
        if (read && read->producer && !work->values[read->index] &&
            !work->is_visited[read->producer->index])
            return read->producer;
    }
    return NULL;
}

/* Binds a node, after the nodes of the branches that it takes. A branch may be very deep. */
static bool bind_with_branches(binder *work, const graph_node *start) {
    size_t depth = 0;
    work->pending[depth++] = start;
    while (depth) {
        const graph_node *top = work->pending[depth - 1];
        const graph_node *before = find_unbound_producer(work, top);
        work->is_visited[top->index] = true;
        if (before)
            work->pending[depth++] = before;
        else if (!bind_or_put_off(work, work->pending[--depth]))
            return false;
    }
    return true;
}

static bool bind_nodes(binder *work) {
    const program *built = work->built;
    const graft_graph *graph = built->graph;
    work->is_visited = NEW(built->memory, bool, graph->node_count);
    work->pending = NEW(built->memory, const graph_node *, graph->node_count);
    if (!work->is_visited || !work->pending)
        return false;
    for (size_t i = 0; i < graph->node_count; i++) {
        built->outcomes[i].fate = GRAFT_FATE_UNUSED;
        if (graph->nodes[i]->always_needed && (!built->previous || built->previous->is_later[i]) &&
            !bind_with_branches(work, graph->nodes[i]))
            return false;
    }
    return true;
}

/* ---- Between stages ---- */

/* Lists what the nodes that were put off read. What comes from constants alone, such as dequantised
 * weights, is computed in the stage that needs it instead. */
static bool find_handovers(binder *work) {
    program *built = work->built;
    const graft_graph *graph = built->graph;
    enum { UNREAD, HANDED_OVER, RECOMPUTED };
    char *read = NEW(built->memory, char, graph->value_count);
    for (size_t i = graph->node_count; read && i-- > 0;) {
        const graph_node *each = graph->nodes[i];
        for (size_t j = 0; j < each->output_count; j++)
            built->is_later[i] |= read[each->outputs[j]->index] == RECOMPUTED;
        for (size_t j = 0; built->is_later[i] && j < each->input_count; j++) {
            const graph_value *source = input_read(work, each, j);
            source = source ? source : each->inputs[j];
            if (source && source->producer && !work->values[source->index])
                built->is_later[source->producer->index] = true;
            const value *bound = source && !source->constant ? work->values[source->index] : NULL;
            if (!bound || read[source->index])
                continue;
            bool decides = work->decides_shape[source->index];
            /* Binding a node again would also replace its other outputs, which may decide. */
            bool again = bound->from_constants && !bound->constant && !decides &&
                         source->producer->output_count == 1;
            read[source->index] = again ? RECOMPUTED : HANDED_OVER;
            handover entry = {source, bound, bound->constant ? NONE : built->port_count, decides};
            void *kept = again ? NULL : graft_region_copy(built->memory, &entry, sizeof entry);
            if (!again && (!kept || !graft_list_add(&built->handovers, built->memory, kept)))
                return false;
            built->port_count += !again && !bound->constant;
        }
    }
    return read;
}

static bool name_port(program *built, size_t index, const char *name, value *tensor) {
    built->ports[index] = (graft_port){.size = sizeof(graft_port), .name = name};
    return graft_bind_port(built, index, tensor);
}

static bool take_handovers(binder *work) {
    program *built = work->built;
    const list *handovers = &built->previous->handovers;
    for (size_t i = 0, port = 0; i < handovers->count; i++) {
        const handover *given = handovers->items[i];
        const graft_tensor *type = &given->value->tensor;
        value *input = work->values[given->source->index] =
            graft_value_new(built, given->source->name, type);
        constant *fixed = given->value->constant;
        if (input && given->decides_shape) {
            void *values = graft_region_copy(built->memory, built->previous_outputs[given->port],
                                             graft_tensor_bytes(type));
            fixed = values ? graft_store_add(built->constants, values) : NULL;
        }
        if (!input || (is_an_input(given) ? !name_port(built, port++, input->name, input) : !fixed))
            return false;
        if (fixed)
            graft_value_fix(input, fixed);
        else
            input->hazard = built->previous->port_values[given->port]->hazard;
        input->is_state = given->value->is_state;
    }
    return true;
}

/* ---- Ports ---- */

/* Makes room for `port_count` ports, and keeps the inputs'. */
static bool allocate_ports(program *built) {
    graft_port *ports = NEW(built->memory, graft_port, built->port_count);
    graft_binding *bindings = NEW(built->memory, graft_binding, built->port_count);
    value **values = NEW(built->memory, value *, built->port_count);
    if (!ports || !bindings || !values)
        return false;
    for (size_t i = 0; built->ports && i < built->input_count; i++) {
        ports[i] = built->ports[i];
        bindings[i] = built->bindings[i];
        values[i] = built->port_values[i];
    }
    built->ports = ports;
    built->bindings = bindings;
    built->port_values = values;
    return true;
}

static bool bind_output(binder *work, size_t index) {
    program *built = work->built;
    const graph_port *source = &built->graph->outputs[index];
    const graft_binding *binding = &built->options->bindings[built->graph->input_count + index];
    const program *previous = built->previous;
    size_t port = built->input_count + index;
    bool is_due = !previous || previous->ports[previous->input_count + index].shape_varies;
    value *output = is_due ? value_for(work, source->value) : NULL;
    graft_fault_about(built->raised, "output", source->port.name);
    built->ports[port] = source->port;
    if (output) {
        built->bindings[port] = *binding;
        return graft_bind_port(built, port, output);
    }
    if (is_due && binding->domain)
        return RAISE(built->raised, GRAFT_UNSUPPORTED,
                     "its shape depends on the data, so it cannot lie on a device");
    built->ports[port].shape_varies = is_due;
    return !(is_due && source->value->constant) &&
           (built->port_values[port] = graft_value_empty(built));
}

static bool bind_outputs(binder *work) {
    program *built = work->built;
    if (built->is_later && (!find_handovers(work) || !allocate_ports(built)))
        return false;
    for (size_t i = 0; i < built->graph->output_count; i++)
        if (!bind_output(work, i))
            return false;
    graft_fault_about(built->raised, NULL, NULL);
    for (size_t i = 0; i < built->handovers.count; i++) {
        const handover *each = built->handovers.items[i];
        if (each->port != NONE &&
            !name_port(built, each->port, each->source->name, work->values[each->source->index]))
            return false;
    }
    return true;
}

bool graft_bind(program *built) {
    const graft_graph *graph = built->graph;
    binder work = {built, NEW(built->memory, value *, graph->value_count),
                   .decides_shape = NEW(built->memory, bool, graph->value_count)};
    built->input_count = built->previous ? 0 : graph->input_count;
    for (size_t i = 0; built->previous && i < built->previous->handovers.count; i++)
        built->input_count += is_an_input(built->previous->handovers.items[i]);
    built->port_count = built->input_count + graph->output_count;
    built->outcomes = NEW(built->memory, outcome, graph->node_count);
    built->fold_budget =
        FOLD_BASE_BUDGET + FOLD_BUDGET_PER_WEIGHT_BYTE * (double)graph->weight_bytes;
    if (!work.values || !work.decides_shape || !built->outcomes || !allocate_ports(built) ||
        !(built->previous ? take_handovers(&work)
                          : graft_bind_inputs(&work, built->options->bindings)))
        return false;
    if (!bind_nodes(&work) || !bind_outputs(&work))
        return false;
    graft_find_live(built);
    return true;
}
