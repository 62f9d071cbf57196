/* Declares a model's inputs, with a symbol for each dynamic axis. */
#include "graph.h"

#include <string.h>

/* Words that exporters write for an axis without a name. */
static bool is_placeholder(const char *name) {
    static const char *const words[] = {"None",    "none",    "null", "unk", "unknown", "Unknown",
                                        "dynamic", "Dynamic", "dyn",  "_",   "inf",     "nan"};
    for (size_t i = 0; i < ONNX_COUNT(words); i++)
        if (strcmp(name, words[i]) == 0)
            return true;
    return (uint8_t)name[0] < 'A'; /* "", "?", "*", "-1" */
}

static const char *symbol_of(onnx_graph *graph, const Onnx__Shape *shape, size_t axis,
                             onnx_value *input, onnx_names *symbols) {
    const char *name = onnx_or_empty(shape->dim[axis]->dim_param);
    if (is_placeholder(name))
        name = onnx_format(&graph->job, "axis%zu_of_%s", axis, input->name);
    graph->shares_symbols |= !onnx_names_add(&graph->job, symbols, name, input);
    return name;
}

static const char *obstacle_to(onnx_graph *graph, const Onnx__TensorType *type, onnx_value *value) {
    if (!type || type->elem_type == ONNX_UNKNOWN)
        return "is not a tensor";
    value->type = type->elem_type;
    if (!type->shape)
        return "has no declared shape, not even a number of axes";
    if (type->shape->n_dim > GRAFT_MAX_RANK)
        return "has too many axes";
    return onnx_use_value(graph, value);
}

void onnx_declare_input(onnx_graph *graph, const Onnx__ValueInfo *info, onnx_value *value,
                        onnx_names *symbols) {
    const Onnx__TensorType *type = info->type ? info->type->tensor_type : NULL;
    const char *obstacle = obstacle_to(graph, type, value);
    if (obstacle && value->wanted)
        onnx_list_refusal(graph, "input \"%s\" %s", value->name, obstacle);
    if (obstacle)
        return;
    onnx_text *text = &graph->inputs;
    onnx_text_put(text, text->size ? ",\n    {\"name\": " : "\n    {\"name\": ");
    onnx_json_string(text, value->name);
    onnx_text_print(text, ", \"dtype\": \"%s\", \"shape\": [",
                    graft_dtype_name(onnx_type_of(value->type)->dtype));
    for (size_t axis = 0; axis < type->shape->n_dim; axis++) {
        const Onnx__Dimension *size = type->shape->dim[axis];
        onnx_text_separate(text, axis);
        if (size->has_dim_value && size->dim_value >= 0)
            onnx_json_integer(text, size->dim_value);
        else
            onnx_json_string(text, symbol_of(graph, type->shape, axis, value, symbols));
    }
    onnx_text_put(text, "]}");
}
