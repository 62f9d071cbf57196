/* Connects a model's values and lowers the nodes that its outputs need, producers first. */
#include "graph.h"

#include <inttypes.h>
#include <string.h>

enum { NEWEST_OPSET = 29, MOST_REFUSALS_LISTED = 1000 };

bool onnx_list_refusal(onnx_graph *graph, const char *format, ...) {
    if (++graph->refusal_count > MOST_REFUSALS_LISTED)
        return false;
    va_list arguments;
    va_start(arguments, format);
    onnx_text_put(&graph->refusals, "\n  ");
    onnx_text_vprint(&graph->refusals, format, arguments);
    va_end(arguments);
    return true;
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

static onnx_value *find(const onnx_graph *graph, const char *name) {
    return onnx_names_find(&graph->values, onnx_or_empty(name));
}

/* Returns NULL if the name is empty or taken. */
static onnx_value *declare(onnx_graph *graph, const char *name) {
    onnx_value *earlier = find(graph, name);
    if (earlier)
        earlier->ambiguous = true;
    if (earlier || !*onnx_or_empty(name))
        return NULL;
    onnx_value *value = onnx_allocate(&graph->job, 1, sizeof *value);
    if (!value)
        return NULL;
    value->name = name;
    return onnx_names_add(&graph->job, &graph->values, name, value) ? value : NULL;
}

static const char *sparse_name(const Onnx__SparseTensor *sparse) {
    return sparse->values ? sparse->values->name : NULL;
}

/* An initializer may be stored twice, or be listed as an input too, and stays one constant. */
static void declare_source(onnx_graph *graph, const char *name, bool constant) {
    const onnx_value *earlier = find(graph, name);
    onnx_value *value = earlier && earlier->constant ? NULL : declare(graph, name);
    if (value)
        value->constant = constant;
}

static void declare_sources(onnx_graph *graph) {
    const Onnx__Graph *proto = graph->model->graph;
    for (size_t i = 0; i < proto->n_initializer; i++)
        declare_source(graph, proto->initializer[i]->name, true);
    for (size_t i = 0; i < proto->n_sparse_initializer; i++)
        declare_source(graph, sparse_name(proto->sparse_initializer[i]), true);
    for (size_t i = 0; i < proto->n_input; i++)
        declare_source(graph, proto->input[i]->name, false);
}

static void declare_nodes(onnx_graph *graph) {
    const Onnx__Model *model = graph->model;
    for (size_t i = 0; i < model->graph->n_node; i++) {
        Onnx__Node *node = model->graph->node[i];
        if (node->name)
            onnx_names_add(&graph->job, &graph->node_names, node->name, node);
        for (size_t j = 0; j < node->n_output; j++) {
            onnx_value *value = declare(graph, node->output[j]);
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

typedef struct visit {
    enum { UNNEEDED, NEEDED, WAITING, SORTED } state;
    size_t next_input;
    size_t waiting; /* as `producer`: the node that led here */
} visit;

/* A walk over the nodes, which are numbered as in `producer`. */
typedef struct walk {
    onnx_graph *graph;
    visit *visits;
    const Onnx__Node **nodes; /* those found so far */
    size_t count;
} walk;

static void want(walk *w, const char *name) {
    onnx_value *value = find(w->graph, name);
    if (!value || value->ambiguous) {
        onnx_fail(&w->graph->job, GRAFT_INVALID, "the value \"%s\" is %s", onnx_or_empty(name),
                  value ? "defined twice" : "used but never defined");
        return;
    }
    value->wanted = true;
    if (value->producer && w->visits[value->producer].state == UNNEEDED) {
        w->visits[value->producer].state = NEEDED;
        w->nodes[w->count++] = w->graph->model->graph->node[value->producer - 1];
    }
}

static void find_needed_nodes(walk *w) {
    const Onnx__Graph *proto = w->graph->model->graph;
    for (size_t i = 0; i < proto->n_output; i++)
        want(w, proto->output[i]->name);
    while (w->count) {
        const Onnx__Node *node = w->nodes[--w->count];
        for (size_t i = 0; i < node->n_input; i++)
            if (*node->input[i])
                want(w, node->input[i]);
    }
}

/* Lists a node after all that it depends on, since not every tool sorts them. */
static void sort_from(walk *w, size_t root) {
    onnx_graph *graph = w->graph;
    for (size_t at = root; at && graph->job.status == GRAFT_OK;) {
        const Onnx__Node *node = graph->model->graph->node[at - 1];
        visit *current = &w->visits[at];
        current->state = WAITING;
        if (current->next_input == node->n_input) {
            w->nodes[w->count++] = node;
            current->state = SORTED;
            at = current->waiting;
            continue;
        }
        const onnx_value *input = find(graph, node->input[current->next_input++]);
        if (!input || !input->producer || w->visits[input->producer].state == SORTED)
            continue;
        if (w->visits[input->producer].state == WAITING)
            onnx_fail(&graph->job, GRAFT_INVALID, "the graph has a cycle through \"%s\"",
                      input->name);
        w->visits[input->producer].waiting = at;
        at = input->producer;
    }
}

/* Of initializers that share a name the last counts, as in ONNX Runtime. Those of type int32 and
 * int64 hold shapes and indices, and all others are weights. */
static void define_initializers(onnx_graph *graph) {
    const Onnx__Graph *proto = graph->model->graph;
    for (size_t i = proto->n_initializer; i-- > 0;) {
        onnx_value *value = find(graph, proto->initializer[i]->name);
        if (!value || !value->wanted || value->type != ONNX_UNKNOWN)
            continue;
        onnx_tensor *tensor = onnx_define_constant(graph, value, proto->initializer[i]);
        if (tensor)
            tensor->is_weight = tensor->type != ONNX_I32 && tensor->type != ONNX_I64;
    }
    for (size_t i = 0; i < proto->n_sparse_initializer; i++) {
        onnx_value *value = find(graph, sparse_name(proto->sparse_initializer[i]));
        if (!value || !value->wanted)
            continue;
        value->constant = false;
        onnx_list_refusal(graph, "initializer \"%s\" is sparse", value->name);
    }
}

static void define_inputs(onnx_graph *graph) {
    const Onnx__Graph *proto = graph->model->graph;
    onnx_names symbols = {0};
    for (size_t i = 0; i < proto->n_input; i++) {
        onnx_value *value = find(graph, proto->input[i]->name);
        if (!value)
            onnx_fail(&graph->job, GRAFT_INVALID, "an input has no name");
        else if (!value->constant && !value->used)
            onnx_declare_input(graph, proto->input[i], value, &symbols);
    }
}

static void lower_needed_nodes(onnx_graph *graph) {
    size_t count = graph->model->graph->n_node;
    walk w = {graph, onnx_allocate(&graph->job, count + 1, sizeof(visit)),
              onnx_allocate(&graph->job, count, sizeof(Onnx__Node *)), 0};
    if (!w.visits || !w.nodes)
        return;
    find_needed_nodes(&w);
    define_inputs(graph);
    define_initializers(graph);
    for (size_t i = 1; i <= count; i++)
        if (w.visits[i].state == NEEDED)
            sort_from(&w, i);
    for (size_t i = w.count; i-- > 0;)
        onnx_mark_range(graph, w.nodes[i]);
    for (size_t i = 0; i < w.count && graph->job.status == GRAFT_OK; i++)
        onnx_lower_node(graph, w.nodes[i]);
}

/* Outputs are known by their names, so one that is listed twice is kept once. */
static void use_outputs(onnx_graph *graph) {
    const Onnx__Graph *proto = graph->model->graph;
    for (size_t i = 0; i < proto->n_output; i++) {
        onnx_value *value = find(graph, proto->output[i]->name);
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
    lower_needed_nodes(graph);
    if (job->status != GRAFT_OK)
        return false;
    use_outputs(graph);
    if (graph->refusal_count > MOST_REFUSALS_LISTED)
        onnx_text_print(&graph->refusals, "\n  and %zu more",
                        graph->refusal_count - MOST_REFUSALS_LISTED);
    if (onnx_check_text(job, &graph->refusals) && graph->refusals.size)
        onnx_fail(job, GRAFT_UNSUPPORTED, "Graft does not support these parts of the model:%s",
                  graph->refusals.data);
    return job->status == GRAFT_OK;
}
