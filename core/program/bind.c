#include "program/bind.h"

#include "loader/registry.h"
#include "program/emit.h"
#include "program/ports.h"

#include <inttypes.h>

enum { FOLD_BASE_BUDGET = 64 << 20, FOLD_BUDGET_PER_WEIGHT_BYTE = 16 };

typedef struct binder {
    program *built;
    value **values;      /* by the graph's index */
    bool *decides_shape; /* likewise: a node has been put off for want of its values */
    map symbols;         /* to the size in a binding */
} binder;

static short_text declared_shape(const graft_port *port) {
    short_text said = {"["};
    for (int axis = 0; axis < port->rank; axis++) {
        graft_append(said.text, sizeof said, "%s", axis ? "," : "");
        if (port->symbols[axis])
            graft_append(said.text, sizeof said, "%s", port->symbols[axis]);
        else
            graft_append(said.text, sizeof said, "%" PRId64, port->shape[axis]);
    }
    graft_append(said.text, sizeof said, "]");
    return said;
}

static bool bind_symbols(binder *work, const graft_port *port, const graft_binding *binding) {
    fault *raised = work->built->raised;
    short_text given = graft_shape_text(binding->shape, (size_t)binding->rank);
    bool fits = binding->rank == port->rank;
    for (int axis = 0; fits && axis < port->rank; axis++) {
        const char *symbol = port->symbols[axis];
        const int64_t *size =
            symbol ? graft_map_get_name(&work->symbols, symbol) : &port->shape[axis];
        if (symbol && size && *size != binding->shape[axis] && !work->built->graph->loose_symbols)
            return INVALID(raised, "its shape is %s and came as %s, but %s is already %" PRId64,
                           declared_shape(port).text, given.text, symbol, *size);
        if (!size && !graft_map_add_name(&work->symbols, work->built->memory, symbol,
                                         (void *)&binding->shape[axis]))
            return false;
        fits = symbol || *size == binding->shape[axis];
    }
    return fits || INVALID(raised, "expected the shape %s, but got %s", declared_shape(port).text,
                           given.text);
}

static value *bind_input(binder *work, const graft_port *port, const graft_binding *binding) {
    program *built = work->built;
    int64_t shape[GRAFT_MAX_RANK];
    for (int axis = 0; axis < port->rank; axis++) {
        const char *symbol = port->symbols[axis];
        const int64_t *size =
            symbol ? graft_map_get_name(&work->symbols, symbol) : &port->shape[axis];
        if (!size) {
            graft_raise(built->raised, GRAFT_INVALID,
                        "its shape is %s, and nothing gives the size '%s'",
                        declared_shape(port).text, symbol);
            return NULL;
        }
        shape[axis] = binding->rank ? binding->shape[axis] : *size;
    }
    if (!graft_shape_is_sane(port->rank, shape)) {
        graft_raise(built->raised, GRAFT_INVALID, "the shape %s is negative or past 2^40 elements",
                    graft_shape_text(shape, (size_t)port->rank).text);
        return NULL;
    }
    graft_tensor type = graft_tensor_make(port->dtype, port->rank, shape);
    if (binding->values && binding->values_size != graft_tensor_bytes(&type))
        graft_raise(built->raised, GRAFT_INVALID,
                    "its fixed values have %zu bytes, but %s %s needs %zu", binding->values_size,
                    graft_dtype_name(type.dtype), graft_shape_text(shape, (size_t)type.rank).text,
                    graft_tensor_bytes(&type));
    value *input = built->raised->status ? NULL : graft_value_new(built, port->name, &type);
    if (!input || !binding->values)
        return input;
    constant *fixed = graft_store_add(built->constants, binding->values);
    if (fixed)
        graft_value_fix(input, fixed);
    built->fold_budget += FOLD_BUDGET_PER_WEIGHT_BYTE * (double)binding->values_size;
    return fixed ? input : NULL;
}

static bool bind_inputs(binder *work, const graft_binding *bindings) {
    const graft_graph *graph = work->built->graph;
    for (size_t i = 0; i < graph->input_count; i++) {
        graft_fault_about(work->built->raised, "input", graph->inputs[i].port.name);
        if (bindings[i].rank && !bind_symbols(work, &graph->inputs[i].port, &bindings[i]))
            return false;
    }
    for (size_t i = 0; i < graph->input_count; i++) {
        graft_fault_about(work->built->raised, "input", graph->inputs[i].port.name);
        value *input = bind_input(work, &graph->inputs[i].port, &bindings[i]);
        work->built->ports[i] = graph->inputs[i].port;
        work->built->bindings[i] = bindings[i];
        if (!input || !graft_bind_port(work->built, i, input))
            return false;
        work->values[graph->inputs[i].value->index] = input;
    }
    return true;
}

/* Constants get their values when they are first met. NULL for a later stage's value, too. */
static value *value_for(binder *work, const graph_value *source) {
    value **bound = &work->values[source->index];
    if (!*bound && source->constant &&
        (*bound = graft_value_new(work->built, source->name, source->type)))
        graft_value_fix(*bound, source->constant);
    return *bound;
}

static bool take_parameter(program *built, const char *name, const value *given, emission *what,
                           graft_attr *attrs) {
    if (graft_attr_find(&(graft_node){.attrs = attrs, .attr_count = what->attr_count}, name))
        return INVALID(built->raised, "'%s' is given both as an attribute and as an input", name);
    what->per_executor |= given->constant->store != &built->graph->constants;
    /* Exporters write an empty tensor for a parameter that they leave out. */
    bool left_out = !graft_element_count(&given->tensor) && strcmp(name, "value") == 0;
    return left_out || graft_attr_from_tensor(&attrs[what->attr_count++], name, &given->tensor,
                                              built->memory, built->raised);
}

/* The definition of a custom op, in the shape of a built-in one's. Its inputs are checked here,
 * since the graph was read without it. */
static const op_def *define_custom(program *built, const graph_node *source) {
    graft_op_definition given;
    if (!graft_find_custom_op(built->definers, source->spelling, &given)) {
        graft_raise(built->raised, GRAFT_UNSUPPORTED, "no listed plugin defines the custom op '%s'",
                    source->spelling);
        return NULL;
    }
    size_t leading = 0;
    while (leading < source->input_count && source->inputs[leading])
        leading++;
    if (leading < given.min_inputs || source->input_count > given.max_inputs ||
        source->output_count != given.output_count) {
        graft_raise(built->raised, GRAFT_INVALID,
                    "%s takes %zu to %zu inputs and gives %zu outputs, not %zu and %zu", given.name,
                    given.min_inputs, given.max_inputs, given.output_count,
                    leading < given.min_inputs ? leading : source->input_count,
                    source->output_count);
        return NULL;
    }
    op_def op = {.name = source->spelling,
                 .traits = OP_CUSTOM | OP_NEVER_FOLDED | OP_SUMS_FLOATS,
                 .extra_outputs = given.output_count - 1,
                 .attrs = given.attrs,
                 .attr_count = given.attr_count,
                 .infer = given.infer,
                 .range = OP_KEEPS};
    return graft_region_copy(built->memory, &op, sizeof op);
}

static bool emit_node(binder *work, const graph_node *source, value **inputs, size_t origin) {
    program *built = work->built;
    const op_def *op = source->op ? source->op : define_custom(built, source);
    graft_attr attrs[MAX_GIVEN_ATTRS + 1 + COUNT_OF(op->parameters)];
    memcpy(attrs, source->attrs, source->attr_count * sizeof *attrs);
    emission what = {.name = source->name,
                     .output_name = source->name,
                     .source = source,
                     .outputs = NEW(built->memory, value *, source->output_count),
                     .op = op,
                     .inputs = inputs,
                     .attrs = attrs,
                     .attr_count = source->attr_count,
                     .origin = origin};
    if (!op || !what.outputs)
        return false;
    for (size_t i = 0; i < source->input_count; i++) {
        if (inputs[i] && !graft_is_parameter(source, i))
            what.input_count = i + 1;
        else if (inputs[i] && !take_parameter(built, op->parameters[i - op->max_inputs], inputs[i],
                                              &what, attrs))
            return false;
    }
    value *first = graft_emit(built, &what);
    for (size_t i = 0; i < source->output_count; i++)
        work->values[source->outputs[i]->index] = i ? what.outputs[i] : first;
    return first;
}

/* ---- Stages ---- */

static bool is_in_this_stage(const program *built, size_t index) {
    return built->previous ? built->previous->is_later[index] : built->graph->nodes[index]->needed;
}

static bool lacks_a_parameter(const binder *work, const graph_node *source, value *const *inputs) {
    bool lacks = false;
    for (size_t i = 0; source->op && i < source->input_count; i++) {
        if (inputs[i] && !inputs[i]->constant &&
            (graft_is_parameter(source, i) || (source->op->traits & OP_DECIDES_SHAPE)))
            lacks = work->decides_shape[source->inputs[i]->index] = true;
    }
    return lacks;
}

static bool put_off(program *built, size_t index) {
    if (!built->is_later && !(built->is_later = NEW(built->memory, bool, built->graph->node_count)))
        return false;
    return built->is_later[index] = true;
}

static bool bind_node(binder *work, size_t index) {
    const graph_node *source = work->built->graph->nodes[index];
    work->built->outcomes[index].fate = GRAFT_FATE_UNUSED;
    if (!is_in_this_stage(work->built, index))
        return true;
    graft_fault_about(work->built->raised, "node", source->name);
    value **inputs = NEW(work->built->memory, value *, source->input_count);
    if (!inputs)
        return false;
    bool waits = false;
    for (size_t i = 0; i < source->input_count; i++) {
        if (!source->inputs[i] || (inputs[i] = value_for(work, source->inputs[i])))
            continue;
        if (source->inputs[i]->constant)
            return false;
        waits = true;
    }
    return lacks_a_parameter(work, source, inputs) || waits
               ? put_off(work->built, index)
               : emit_node(work, source, inputs, index);
}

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
            const graph_value *source = each->inputs[j];
            const value *bound = source && !source->constant ? work->values[source->index] : NULL;
            if (!bound || read[source->index])
                continue;
            bool decides = work->decides_shape[source->index];
            bool again = bound->from_constants && !bound->constant && !decides;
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
    if (is_due && (binding->domain || binding->state))
        return RAISE(built->raised, GRAFT_UNSUPPORTED,
                     "its shape depends on the data, so it cannot be state or lie on a device");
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
    binder work = {built,
                   NEW(built->memory, value *, graph->value_count),
                   NEW(built->memory, bool, graph->value_count),
                   {0}};
    built->input_count = built->previous ? 0 : graph->input_count;
    for (size_t i = 0; built->previous && i < built->previous->handovers.count; i++)
        built->input_count += is_an_input(built->previous->handovers.items[i]);
    built->port_count = built->input_count + graph->output_count;
    built->outcomes = NEW(built->memory, outcome, graph->node_count);
    built->fold_budget =
        FOLD_BASE_BUDGET + FOLD_BUDGET_PER_WEIGHT_BYTE * (double)graph->weight_bytes;
    if (!work.values || !work.decides_shape || !built->outcomes || !allocate_ports(built) ||
        !(built->previous ? take_handovers(&work) : bind_inputs(&work, built->options->bindings)))
        return false;
    for (size_t i = 0; i < graph->node_count; i++)
        if (!bind_node(&work, i))
            return false;
    if (!bind_outputs(&work))
        return false;
    graft_find_live(built);
    return true;
}
