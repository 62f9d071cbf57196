/* Connects a model's values and lowers its nodes, producers first. */
#include "graph.h"

#include <inttypes.h>
#include <string.h>

enum { NEWEST_OPSET = 29 };

void onnx_list_refusal(onnx_graph *graph, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    onnx_text_put(&graph->refusals, "\n  ");
    onnx_text_vprint(&graph->refusals, format, arguments);
    va_end(arguments);
}

void onnx_define_constant(onnx_graph *graph, onnx_value *value, const Onnx__Tensor *proto) {
    value->type = proto->data_type;
    value->constant = true;
    if (value->wanted && onnx_type_of(value->type)->size && proto->n_dims <= GRAFT_MAX_RANK)
        value->known = onnx_tensor_open(&graph->job, &graph->file, proto, value->name);
}

const char *onnx_use_value(onnx_graph *graph, onnx_value *value) {
    const onnx_type_info *type = onnx_type_of(value->type);
    if (!type->dtype && (value->type != ONNX_UNKNOWN || value->constant))
        return onnx_format(&graph->job, "has the type %s", type->name);
    if (value->constant && !value->known)
        return onnx_format(&graph->job, "has more than %d axes", GRAFT_MAX_RANK);
    if (value->constant && !value->used) {
        *(graph->last_constant ? &graph->last_constant->next_constant : &graph->first_constant) =
            value;
        graph->last_constant = value;
    }
    value->used = true;
    return NULL;
}

static bool read_opset(onnx_graph *graph) {
    const Onnx__Model *model = graph->model;
    if (!model->n_opset_import)
        return onnx_fail(&graph->job, GRAFT_INVALID,
                         "the model names no opset: it may be truncated");
    for (size_t i = 0; i < model->n_opset_import; i++) {
        const char *domain = onnx_or_empty(model->opset_import[i]->domain);
        if (!*domain || strcmp(domain, "ai.onnx") == 0)
            graph->opset = model->opset_import[i]->version;
    }
    return graph->opset <= NEWEST_OPSET ||
           onnx_fail(&graph->job, GRAFT_UNSUPPORTED,
                     "the model uses opset %" PRId64 ", and Graft knows them up to %d: export it "
                     "with an older one",
                     graph->opset, NEWEST_OPSET);
}

static onnx_value *declare(onnx_graph *graph, const char *name) {
    onnx_value *value = onnx_allocate(&graph->job, 1, sizeof *value);
    if (!value)
        return NULL;
    value->name = onnx_or_empty(name);
    if (!*value->name)
        onnx_fail(&graph->job, GRAFT_INVALID, "an input or an initializer has no name");
    else if (!onnx_names_add(&graph->job, &graph->values, name, value))
        onnx_fail(&graph->job, GRAFT_INVALID, "the value \"%s\" is defined twice", name);
    return graph->job.status == GRAFT_OK ? value : NULL;
}

/* An initializer that is listed as an input too stays a constant. */
static void declare_sources(onnx_graph *graph) {
    const Onnx__Graph *proto = graph->model->graph;
    for (size_t i = 0; i < proto->n_initializer; i++) {
        onnx_value *value = declare(graph, proto->initializer[i]->name);
        if (value)
            value->constant = true;
    }
    for (size_t i = 0; i < proto->n_sparse_initializer; i++) {
        const Onnx__Tensor *values = proto->sparse_initializer[i]->values;
        if (declare(graph, values ? values->name : NULL) && values)
            onnx_list_refusal(graph, "initializer \"%s\" is sparse", values->name);
    }
    onnx_names symbols = {0};
    for (size_t i = 0; i < proto->n_input; i++) {
        const char *name = onnx_or_empty(proto->input[i]->name);
        onnx_value *value = onnx_names_find(&graph->values, name);
        value = value && value->constant ? NULL : declare(graph, name);
        if (value)
            onnx_declare_input(graph, proto->input[i], value, &symbols);
    }
}

static void declare_nodes(onnx_graph *graph) {
    const Onnx__Model *model = graph->model;
    for (size_t i = 0; i < model->graph->n_node; i++) {
        Onnx__Node *node = model->graph->node[i];
        if (node->name)
            onnx_names_add(&graph->job, &graph->node_names, node->name, node);
        for (size_t j = 0; j < node->n_output; j++) {
            onnx_value *value = *node->output[j] ? declare(graph, node->output[j]) : NULL;
            if (value)
                value->producer = i + 1;
        }
    }
    for (size_t i = 0; i < model->n_functions; i++) {
        Onnx__Function *function = model->functions[i];
        const char *op = onnx_format(&graph->job, "%s.%s", onnx_or_empty(function->domain),
                                     onnx_or_empty(function->name));
        onnx_names_add(&graph->job, &graph->functions, op, function);
    }
}

static void want(onnx_graph *graph, const char *name) {
    onnx_value *value = onnx_names_find(&graph->values, name);
    if (value)
        value->wanted = true;
    else
        onnx_fail(&graph->job, GRAFT_INVALID, "the value \"%s\" is used but never defined", name);
}

static void connect(onnx_graph *graph) {
    const Onnx__Graph *proto = graph->model->graph;
    for (size_t i = 0; i < proto->n_node; i++)
        for (size_t j = 0; j < proto->node[i]->n_input; j++)
            if (*proto->node[i]->input[j])
                want(graph, proto->node[i]->input[j]);
    for (size_t i = 0; i < proto->n_output; i++)
        want(graph, onnx_or_empty(proto->output[i]->name));
    for (size_t i = 0; i < proto->n_initializer && graph->job.status == GRAFT_OK; i++)
        onnx_define_constant(graph, onnx_names_find(&graph->values, proto->initializer[i]->name),
                             proto->initializer[i]);
}

typedef struct visit {
    enum { UNSEEN, WAITING, LOWERED } state;
    size_t next_input;
    size_t waiting; /* as `producer`: the node that led here */
} visit;

/* Lowers a node after all that it depends on, since not every tool sorts them. */
static void lower_from(onnx_graph *graph, visit *visits, size_t root) {
    for (size_t at = root; at && graph->job.status == GRAFT_OK;) {
        const Onnx__Node *node = graph->model->graph->node[at - 1];
        visit *current = &visits[at];
        current->state = WAITING;
        if (current->next_input == node->n_input) {
            onnx_lower_node(graph, node);
            current->state = LOWERED;
            at = current->waiting;
            continue;
        }
        const onnx_value *input =
            onnx_names_find(&graph->values, node->input[current->next_input++]);
        if (!input || !input->producer || visits[input->producer].state == LOWERED)
            continue;
        if (visits[input->producer].state == WAITING)
            onnx_fail(&graph->job, GRAFT_INVALID, "the graph has a cycle through \"%s\"",
                      input->name);
        visits[input->producer].waiting = at;
        at = input->producer;
    }
}

/* Outputs are known by their names, so one that is listed twice is kept once. */
static void use_outputs(onnx_graph *graph) {
    const Onnx__Graph *proto = graph->model->graph;
    for (size_t i = 0; i < proto->n_output; i++) {
        onnx_value *value = onnx_names_find(&graph->values, proto->output[i]->name);
        if (value->listed)
            continue;
        value->listed = true;
        const char *obstacle = onnx_use_value(graph, value);
        if (obstacle)
            onnx_list_refusal(graph, "output \"%s\" %s", value->name, obstacle);
        onnx_text_separate(&graph->outputs, i);
        onnx_json_string(&graph->outputs, value->name);
    }
}

bool onnx_build_graph(onnx_graph *graph) {
    const Onnx__Graph *proto = graph->model->graph;
    onnx_job *job = &graph->job;
    if (!proto)
        return onnx_fail(job, GRAFT_INVALID, "not an ONNX model, or a truncated one: no graph");
    if (!proto->n_output)
        return onnx_fail(job, GRAFT_INVALID, "the model has no outputs");
    if (!read_opset(graph))
        return false;
    declare_sources(graph);
    declare_nodes(graph);
    connect(graph);
    visit *visits = onnx_allocate(job, proto->n_node + 1, sizeof *visits);
    for (size_t i = 1; visits && i <= proto->n_node; i++)
        if (visits[i].state == UNSEEN)
            lower_from(graph, visits, i);
    if (job->status != GRAFT_OK)
        return false;
    use_outputs(graph);
    if (onnx_check_text(job, &graph->refusals) && graph->refusals.size)
        onnx_fail(job, GRAFT_UNSUPPORTED, "Graft does not support these parts of the model:%s",
                  graph->refusals.data);
    return job->status == GRAFT_OK;
}
