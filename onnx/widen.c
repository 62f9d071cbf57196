/* Keeps f16 squares in f32 on their way to a sum or a root.
 *
 * Exporters spell out a normalisation that the framework computed in f32, and the square of an f16
 * number overflows from 256 up. Every value keeps its name and type, by a cast from its f32 twin.
 */
#include "lowering.h"

/* Each is a list of ops that ends in NULL. */
static const char *const sums[] = {"ReduceMean", "ReduceSum", "GlobalAveragePool", "AveragePool",
                                   NULL};
static const char *const roots[] = {"Sqrt", "Pow", "Log", NULL};
static const char *const carriers[] = {
    "Add",       "Sub",    "Mul",        "Div",      "Sum",       "Min",     "Max",
    "Clip",      "Relu",   "Abs",        "Identity", "Reshape",   "Flatten", "Squeeze",
    "Unsqueeze", "Expand", "Reciprocal", "Pad",      "Transpose", NULL};

static bool is_one_of(const Onnx__Node *proto, const char *const *ops) {
    while (*ops && strcmp(*ops, onnx_or_empty(proto->op_type)) != 0)
        ops++;
    return *ops;
}

static bool reaches_sum_or_root(const onnx_graph *graph, const Onnx__Node *proto) {
    const onnx_value *output = onnx_names_find(&graph->values, proto->output[0]);
    return is_one_of(proto, sums) || is_one_of(proto, roots) ||
           (output && output->needs_range && is_one_of(proto, carriers));
}

void onnx_mark_range(onnx_graph *graph, const Onnx__Node *proto) {
    if (!reaches_sum_or_root(graph, proto))
        return;
    for (size_t i = 0; i < proto->n_input; i++) {
        onnx_value *input = onnx_names_find(&graph->values, proto->input[i]);
        if (input)
            input->needs_range = true;
    }
}

static bool has_wide_input(const lowering *l) {
    for (size_t i = 0; i < l->proto->n_input; i++)
        if (source_input(l, i) && source_input(l, i)->wide)
            return true;
    return false;
}

/* Any power counts, since its exponent may be a weight. */
static bool is_square(const lowering *l) {
    return strcmp(l->rule->onnx, "Pow") == 0 ||
           (strcmp(l->rule->onnx, "Mul") == 0 && source_input(l, 0) == source_input(l, 1));
}

bool lower_needs_widening(const lowering *l) {
    const onnx_value *first = source_input(l, 0);
    const onnx_value *output = source_output(l, 0);
    if (!first || !output || first->type != ONNX_F16)
        return false;
    return (is_square(l) && output->needs_range) ||
           (has_wide_input(l) && reaches_sum_or_root(l->graph, l->proto));
}

static onnx_value *as_f32(lowering *l, onnx_value *value) {
    return value->wide ? value->wide : emit_cast(l, value, ONNX_F32);
}

/* A product is computed again from its factors, since a cast would hide the demodulation of a
 * modulated convolution from the core's rewrites. */
static onnx_value *widen_input(lowering *l, onnx_value *input) {
    const onnx_graph *graph = l->graph;
    const Onnx__Node *from = input->producer;
    if (input->wide || !is_square(l) || !from || from->n_input != 2 || from->n_attribute ||
        *onnx_or_empty(from->domain) || strcmp(onnx_or_empty(from->op_type), "Mul") != 0)
        return as_f32(l, input);
    onnx_value *first = as_f32(l, onnx_names_find(&graph->values, from->input[0]));
    return emit(l, "mul", first, as_f32(l, onnx_names_find(&graph->values, from->input[1])));
}

void lower_widened(lowering *l) {
    bool is_root = has_wide_input(l) && is_one_of(l->proto, roots);
    onnx_value **inputs = onnx_allocate(&l->graph->job, l->proto->n_input, sizeof(onnx_value *));
    for (size_t i = 0; inputs && i < l->proto->n_input; i++) {
        onnx_value *input = source_input(l, i);
        if (i && input == source_input(l, 0))
            inputs[i] = inputs[0];
        else if (input && input->type == ONNX_F16)
            inputs[i] = widen_input(l, input);
        else
            inputs[i] = input;
    }
    l->inputs = inputs;
    l->rule->lower(l);
    if (!l->node)
        return;
    onnx_value *wide = l->node->outputs[0];
    l->principal = l->principal ? l->principal : l->node;
    emit_cast(l, wide, ONNX_F16);
    /* A root is back in f16's range. */
    emit_output(l, 0)->wide = is_root ? NULL : wide;
}
