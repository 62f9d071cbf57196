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

/* Axes that share a symbol must be equal, while those that share a name in ONNX need not be. So the
 * first axis of each name keeps it, and every other gets a symbol of its own. */
static const char *symbol_of(onnx_graph *graph, const Onnx__Shape *shape, size_t axis,
                             onnx_value *input, onnx_names *symbols) {
    onnx_job *job = &graph->job;
    const char *name = onnx_or_empty(shape->dim[axis]->dim_param);
    if (is_placeholder(name))
        name = onnx_format(job, "axis%zu_of_%s", axis, input->name);
    else if (onnx_names_find(symbols, name))
        name = onnx_format(job, "%s_of_%s", name, input->name);
    while (!onnx_names_add(job, symbols, name, input) && job->status == GRAFT_OK)
        name = onnx_format(job, "axis_%zu", ++graph->renamed);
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
