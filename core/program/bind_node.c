/* Turning one of the graph's nodes into an emission. */
#include "graph/checkpoint.h"
#include "loader/registry.h"
#include "program/binder.h"
#include "program/emit.h"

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
static const op_def *define_custom(program *built, const graph_node *source, value *const *inputs) {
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
    for (size_t i = 0; i < source->input_count; i++) {
        graft_dtype dtype = inputs[i] ? inputs[i]->tensor.dtype : GRAFT_F32;
        if (dtype >= GRAFT_I8 && !(given.later_dtypes & GRAFT_BIT(dtype))) {
            graft_raise(built->raised, GRAFT_UNSUPPORTED,
                        "its input '%s' is %s, which the plugin that defines %s does not know",
                        inputs[i]->name, graft_dtype_name(dtype), given.name);
            return NULL;
        }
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

bool graft_bind_node(binder *work, const graph_node *source, value **inputs) {
    program *built = work->built;
    const op_def *op = source->op ? source->op : define_custom(built, source, inputs);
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
                     .origin = source->index};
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
    if (!first)
        graft_name_weights(source, built->raised);
    for (size_t i = 0; i < source->output_count; i++)
        work->values[source->outputs[i]->index] = i ? what.outputs[i] : first;
    return first;
}
