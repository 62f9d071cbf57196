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

static const char *symbol_of(onnx_graph *graph, const char *name, size_t axis, onnx_value *input,
                             onnx_names *symbols) {
    if (is_placeholder(name))
        name = onnx_format(&graph->job, "axis%zu_of_%s", axis, input->name);
    graph->shares_symbols |= !onnx_names_add(&graph->job, symbols, name, input);
    return name;
}

static const char *obstacle_to(onnx_graph *graph, const Onnx__TensorType *type, onnx_value *value) {
    if (!type || type->elem_type == ONNX_UNKNOWN)
        return "is not a tensor: export each of its tensors as an input";
    value->type = type->elem_type;
    if (type->shape && type->shape->n_dim > GRAFT_MAX_RANK)
        return "has too many axes: merge some before exporting";
    return onnx_use_value(graph, value);
}

static void note_freed(onnx_graph *graph, onnx_value *input, size_t axis, int64_t size) {
    if (!input->freed)
        input->freed = onnx_allocate(&graph->job, GRAFT_MAX_RANK, sizeof *input->freed);
    if (input->freed)
        input->freed[axis] = size;
    graph->frees_axes = true;
}

static void write_shape(onnx_graph *graph, const Onnx__Shape *declared,
                        const graft_onnx_shape *given, onnx_value *value, onnx_names *symbols) {
    static const Onnx__Dimension unnamed = ONNX__DIMENSION__INIT;
    onnx_text *text = &graph->inputs;
    if (!declared && !given) {
        onnx_text_put(text, ", \"shape\": \"any\"");
        return;
    }
    size_t rank = declared ? declared->n_dim : given->rank;
    if (given && given->rank != rank) {
        onnx_fail(&graph->job, GRAFT_INVALID, "input \"%s\" has %zu axes, and not %zu", value->name,
                  rank, given->rank);
        return;
    }
    onnx_text_put(text, ", \"shape\": [");
    for (size_t axis = 0; axis < rank; axis++) {
        const Onnx__Dimension *own = declared ? declared->dim[axis] : &unnamed;
        int64_t size = given ? given->dims[axis] : own->has_dim_value ? own->dim_value : -1;
        if (size < 0 && own->dim_value > 0 && own->dim_value <= INT32_MAX)
            note_freed(graph, value, axis, own->dim_value);
        onnx_text_separate(text, axis);
        if (size >= 0)
            onnx_json_integer(text, size);
        else
            onnx_json_string(text,
                             symbol_of(graph, onnx_or_empty(own->dim_param), axis, value, symbols));
    }
    onnx_text_put(text, "]");
}

static void declare_input(onnx_graph *graph, const Onnx__ValueInfo *info,
                          const graft_onnx_shape *given, onnx_value *value, onnx_names *symbols) {
    const Onnx__TensorType *type = info->type ? info->type->tensor_type : NULL;
    const char *obstacle = obstacle_to(graph, type, value);
    if (obstacle && value->wanted)
        onnx_refuse(graph, NULL, NULL,
                    onnx_format(&graph->job, "input \"%s\" %s", value->name, obstacle));
    if (obstacle)
        return;
    onnx_text *text = &graph->inputs;
    onnx_text_put(text, text->size ? ",\n    {\"name\": " : "\n    {\"name\": ");
    onnx_json_string(text, value->name);
    onnx_text_print(text, ", \"dtype\": \"%s\"",
                    graft_dtype_name(onnx_type_of(value->type)->dtype));
    write_shape(graph, type->shape, given, value, symbols);
    onnx_text_put(text, "}");
}

static bool is_input(const onnx_value *value) {
    return value && !value->producer && !value->constant;
}

static const char *only_input(onnx_graph *graph) {
    const Onnx__Graph *proto = graph->model->graph;
    const char *name = "";
    size_t count = 0;
    for (size_t i = 0; i < proto->n_input; i++) {
        if (!is_input(onnx_names_find(&graph->values, onnx_or_empty(proto->input[i]->name))))
            continue;
        name = proto->input[i]->name;
        count++;
    }
    if (count != 1)
        onnx_fail(&graph->job, GRAFT_INVALID,
                  "the model has %zu inputs, so a shape needs the name of one", count);
    return name;
}

static void index_shapes(onnx_graph *graph, onnx_names *shapes) {
    for (size_t i = 0; i < graph->options->shape_count; i++) {
        const graft_onnx_shape *shape = &graph->options->shapes[i];
        const char *name = shape->input ? shape->input : only_input(graph);
        if (!is_input(onnx_names_find(&graph->values, name)))
            onnx_fail(&graph->job, GRAFT_INVALID, "the model has no input \"%s\"", name);
        else if (!onnx_names_add(&graph->job, shapes, name, (void *)shape))
            onnx_fail(&graph->job, GRAFT_INVALID, "input \"%s\" is given two shapes", name);
    }
}

void onnx_declare_inputs(onnx_graph *graph) {
    const Onnx__Graph *proto = graph->model->graph;
    onnx_names symbols = {0};
    onnx_names shapes = {0};
    index_shapes(graph, &shapes);
    for (size_t i = 0; i < proto->n_input && graph->job.status == GRAFT_OK; i++) {
        onnx_value *value = onnx_names_find(&graph->values, onnx_or_empty(proto->input[i]->name));
        if (!value)
            onnx_fail(&graph->job, GRAFT_INVALID, "an input has no name");
        else if (!value->constant && !value->used &&
                 (value->wanted || !graph->options->output_count || graph->options->keep_inputs))
            declare_input(graph, proto->input[i], onnx_names_find(&shapes, value->name), value,
                          &symbols);
    }
}
