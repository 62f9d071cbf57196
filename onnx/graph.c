/* Takes a model from its inputs to its outputs, and keeps the graph's values. */
#include "scope.h"

#include <inttypes.h>
#include <string.h>

enum { NEWEST_OPSET = 29, MAX_WORK_MIB = 512, STEM_BYTES = 200 };

bool onnx_spend(onnx_graph *graph, size_t bytes) {
    graph->work += bytes;
    if (graph->work > (size_t)MAX_WORK_MIB << 20)
        onnx_fail(&graph->job, GRAFT_INVALID,
                  "unrolling its loops and inlining its functions exceeds the limit of %d MiB",
                  MAX_WORK_MIB);
    return graph->job.status == GRAFT_OK;
}

/* Whole characters only. */
static int stem_of(const char *name) {
    int size = 0;
    while (name[size] && (size < STEM_BYTES || (name[size] & 0xc0) == 0x80))
        size++;
    return size;
}

const char *onnx_join(onnx_graph *graph, const char *prefix, const char *name) {
    return prefix
               ? onnx_format(&graph->job, "%.*s/%.*s", stem_of(prefix), prefix, stem_of(name), name)
               : name;
}

onnx_value *onnx_add_value(onnx_graph *graph, const char *name) {
    onnx_job *job = &graph->job;
    onnx_value *value = onnx_allocate(job, 1, sizeof *value);
    if (!value)
        return NULL;
    value->name = name;
    while (job->status == GRAFT_OK && !onnx_names_add(job, &graph->values, value->name, value))
        value->name = onnx_format(job, "%.*s_%zu", stem_of(name), name, ++graph->renamed);
    return job->status == GRAFT_OK ? value : NULL;
}

const char *onnx_find_in_attributes(const onnx_graph *graph, const onnx_node *node,
                                    const char *text) {
    size_t size = strlen(text);
    for (size_t at = node->attributes_start; at + size <= node->attributes_end; at++)
        if (memcmp(graph->attributes.data + at, text, size) == 0)
            return graph->attributes.data + at;
    return NULL;
}

onnx_tensor *onnx_define_constant(onnx_graph *graph, onnx_value *value, const Onnx__Tensor *proto) {
    onnx_tensor *tensor = NULL;
    if (onnx_type_of(proto->data_type)->size && proto->n_dims <= GRAFT_MAX_RANK)
        tensor = onnx_tensor_open(&graph->job, &graph->file, proto, value->name);
    value->type = proto->data_type;
    value->constant = true;
    value->known = tensor;
    return tensor;
}

const char *onnx_use_value(onnx_graph *graph, onnx_value *value) {
    const onnx_type_info *type = onnx_type_of(value->type);
    if (value->sequence)
        return "is a sequence: stack its tensors into one before exporting";
    if (!type->dtype && (value->type != ONNX_UNKNOWN || value->constant))
        return onnx_format(&graph->job, "has the type %s: cast it to %s before exporting",
                           type->name, type->size && !type->is_float ? "int32 or int64" : "float");
    if (value->constant && !value->known)
        return onnx_format(&graph->job, "has more than %d axes: merge some before exporting",
                           GRAFT_MAX_RANK);
    if (value->constant && !value->used) {
        *(graph->last_constant ? &graph->last_constant->next_constant : &graph->first_constant) =
            value;
        graph->last_constant = value;
    }
    value->used = true;
    graph->has_doubles |= value->type == ONNX_F64;
    return NULL;
}

void onnx_read_opset(onnx_graph *graph, Onnx__OperatorSet *const *sets, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (onnx_is_standard(sets[i]->domain))
            graph->opset = sets[i]->version;
    if (graph->opset > NEWEST_OPSET)
        onnx_refuse(graph, NULL, NULL,
                    onnx_format(&graph->job,
                                "the model uses opset %" PRId64
                                ", and Graft knows them up to %d: export it with an older one",
                                graph->opset, NEWEST_OPSET));
}

/* The model's own outputs, or those of the options. */
static const char **name_outputs(onnx_graph *graph, size_t *count) {
    const Onnx__Graph *proto = graph->model->graph;
    const graft_onnx_options *options = graph->options;
    *count = options->output_count ? options->output_count : proto->n_output;
    const char **names = onnx_allocate(&graph->job, *count, sizeof *names);
    for (size_t i = 0; names && i < *count; i++) {
        names[i] =
            onnx_or_empty(options->output_count ? options->outputs[i] : proto->output[i]->name);
        if (options->output_count && !onnx_names_find(&graph->values, names[i]))
            onnx_fail(&graph->job, GRAFT_INVALID, "the model has no value \"%s\" to be an output",
                      names[i]);
    }
    if (!*count)
        onnx_fail(&graph->job, GRAFT_INVALID, "the model has no outputs");
    return graph->job.status == GRAFT_OK ? names : NULL;
}

/* Outputs are known by their names, so one that is listed twice is kept once. */
static void use_outputs(onnx_graph *graph, const char *const *names, size_t count) {
    graph->outputs = onnx_allocate(&graph->job, count, sizeof(onnx_value *));
    for (size_t i = 0; graph->outputs && i < count; i++) {
        onnx_value *value = onnx_names_find(&graph->values, names[i]);
        if (value->listed)
            continue;
        value->listed = true;
        graph->outputs[graph->output_count++] = value;
        const char *obstacle = onnx_use_value(graph, value);
        if (obstacle)
            onnx_refuse(graph, NULL, NULL,
                        onnx_format(&graph->job, "output \"%s\" %s", value->name, obstacle));
    }
}

bool onnx_build_graph(onnx_graph *graph) {
    const Onnx__Model *model = graph->model;
    onnx_job *job = &graph->job;
    if (!model->graph)
        return onnx_fail(job, GRAFT_INVALID, "not an ONNX model, or a truncated one: no graph");
    if (!model->n_opset_import)
        return onnx_fail(job, GRAFT_INVALID, "the model names no opset: it may be truncated");
    onnx_read_opset(graph, model->opset_import, model->n_opset_import);
    onnx_declare_functions(graph);

    onnx_scope scope = {.graph = graph, .body = model->graph};
    onnx_scope_declare(&scope);
    size_t count = 0;
    const char **names = name_outputs(graph, &count);
    for (size_t i = 0; names && i < count; i++)
        onnx_scope_want(&scope, names[i]);
    onnx_scope_sort(&scope);
    onnx_declare_inputs(graph);
    onnx_scope_lower(&scope);
    use_outputs(graph, names, count);
    if (graph->frees_axes && job->status == GRAFT_OK && !graph->refusals.count)
        onnx_free_axes(graph);
    onnx_report_refusals(graph);
    if (graph->options->weight_type && job->status == GRAFT_OK)
        onnx_shrink_weights(graph);
    return job->status == GRAFT_OK;
}
