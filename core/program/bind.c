#include "program/bind.h"

#include "loader/registry.h"
#include "program/emit.h"
#include "program/ports.h"

#include <inttypes.h>

enum { FOLD_BASE_BUDGET = 64 << 20, FOLD_BUDGET_PER_WEIGHT_BYTE = 16 };

typedef struct binder {
    program *built;
    value **values; /* by the graph's index */
    map symbols;    /* to the size in a binding */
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
    else if (!binding->values && port->decides_shape)
        graft_raise(built->raised, GRAFT_INVALID,
                    "its values decide a shape, so they must be given when the executor is made");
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
        if (!input || !graft_bind_port(work->built, i, input))
            return false;
        work->values[graph->inputs[i].value->index] = input;
    }
    return true;
}

/* Constants get their values when they are first met. */
static value *value_for(binder *work, const graph_value *source) {
    value **bound = &work->values[source->index];
    if (!*bound && (*bound = graft_value_new(work->built, source->name, source->type)))
        graft_value_fix(*bound, source->constant);
    return *bound;
}

static bool take_parameter(program *built, const char *name, const value *given, emission *what,
                           graft_attr *attrs) {
    if (graft_attr_find(&(graft_node){.attrs = attrs, .attr_count = what->attr_count}, name))
        return INVALID(built->raised, "'%s' is given both as an attribute and as an input", name);
    if (!given->constant)
        return RAISE(built->raised, GRAFT_UNSUPPORTED,
                     "its input '%s' decides '%s', but cannot be computed before a run%s",
                     given->name, name,
                     built->reference.plugin ? "" : " without the reference plugin, cpu_ref");
    what->per_executor |= given->constant->store == built->constants;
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

static bool bind_node(binder *work, size_t index) {
    const graph_node *source = work->built->graph->nodes[index];
    work->built->outcomes[index].fate = GRAFT_FATE_UNUSED;
    if (!source->needed)
        return true;
    graft_fault_about(work->built->raised, "node", source->name);
    value **inputs = NEW(work->built->memory, value *, source->input_count);
    for (size_t i = 0; inputs && i < source->input_count; i++)
        if (source->inputs[i] && !(inputs[i] = value_for(work, source->inputs[i])))
            return false;
    return inputs && emit_node(work, source, inputs, index);
}

bool graft_bind(program *built) {
    const graft_graph *graph = built->graph;
    binder work = {built, NEW(built->memory, value *, graph->value_count), {0}};
    built->input_count = graph->input_count;
    built->port_count = graph->input_count + graph->output_count;
    built->ports = NEW(built->memory, graft_port, built->port_count);
    built->port_values = NEW(built->memory, value *, built->port_count);
    built->outcomes = NEW(built->memory, outcome, graph->node_count);
    built->fold_budget =
        FOLD_BASE_BUDGET + FOLD_BUDGET_PER_WEIGHT_BYTE * (double)graph->weight_bytes;
    if (!work.values || !built->ports || !built->port_values || !built->outcomes ||
        !bind_inputs(&work, built->options->bindings))
        return false;
    for (size_t i = 0; i < graph->node_count; i++)
        if (!bind_node(&work, i))
            return false;
    for (size_t i = 0; i < graph->output_count; i++) {
        graft_fault_about(built->raised, "output", graph->outputs[i].port.name);
        value *output = value_for(&work, graph->outputs[i].value);
        if (!output || !graft_bind_port(built, graph->input_count + i, output))
            return false;
    }
    graft_fault_about(built->raised, NULL, NULL);
    graft_find_live(built);
    return true;
}
