/* Binding the graph's inputs to the host's shapes. */
#include "program/binder.h"
#include "program/ports.h"

#include <inttypes.h>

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
        graft_raise(built->raised, GRAFT_INVALID,
                    "the shape %s is negative or past " MAX_ELEMENTS_TEXT " elements",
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

/* An input that declares no shape counts as declaring its binding's. */
static graft_port declared_port(const graft_port *port, const graft_binding *binding) {
    graft_port declared = *port;
    if (port->any_shape) {
        declared.rank = binding->rank;
        memcpy(declared.shape, binding->shape, sizeof declared.shape);
    }
    return declared;
}

bool graft_bind_inputs(binder *work, const graft_binding *bindings) {
    const graft_graph *graph = work->built->graph;
    for (size_t i = 0; i < graph->input_count; i++) {
        graft_fault_about(work->built->raised, "input", graph->inputs[i].port.name);
        graft_port port = declared_port(&graph->inputs[i].port, &bindings[i]);
        if (bindings[i].rank && !bind_symbols(work, &port, &bindings[i]))
            return false;
    }
    for (size_t i = 0; i < graph->input_count; i++) {
        graft_fault_about(work->built->raised, "input", graph->inputs[i].port.name);
        graft_port port = declared_port(&graph->inputs[i].port, &bindings[i]);
        value *input = bind_input(work, &port, &bindings[i]);
        work->built->ports[i] = graph->inputs[i].port;
        work->built->bindings[i] = bindings[i];
        if (!input || !graft_bind_port(work->built, i, input))
            return false;
        input->is_state = bindings[i].state;
        work->values[graph->inputs[i].value->index] = input;
    }
    return true;
}
