/* Inlines subgraphs and functions. An If keeps both branches, and libgraft binds only the one that
 * its condition selects. */
#include "control.h"

static const char *function_key(onnx_graph *graph, const char *domain, const char *name,
                                const char *overload) {
    return onnx_format(&graph->job, "%s\n%s\n%s", onnx_is_standard(domain) ? "" : domain,
                       onnx_or_empty(name), onnx_or_empty(overload));
}

void onnx_declare_functions(onnx_graph *graph) {
    for (size_t i = 0; i < graph->model->n_functions; i++) {
        Onnx__Function *function = graph->model->functions[i];
        const char *key = function_key(graph, function->domain, function->name, function->overload);
        onnx_names_add(&graph->job, &graph->functions, key, function);
    }
}

void control_name_nodes(control *c) {
    onnx_graph *graph = c->l.graph;
    if (graph->job.status == GRAFT_OK)
        emit_names(&c->l, c->named);
    c->named = graph->last_node;
}

const Onnx__Graph *control_body(control *c, const char *name, size_t inputs, size_t outputs) {
    const Onnx__Graph *body = source_required(&c->l, name, KIND_GRAPH)->g;
    if (body && (body->n_input != inputs || body->n_output != outputs))
        lower_invalid(&c->l, "\"%s\" has %zu inputs and %zu outputs, and not %zu and %zu", name,
                      body->n_input, body->n_output, inputs, outputs);
    return c->l.graph->job.status == GRAFT_OK ? body : NULL;
}

static bool lower_scope(control *c, onnx_scope *scope) {
    onnx_scope_sort(scope);
    onnx_scope_lower(scope);
    c->named = scope->graph->last_node;
    return scope->graph->job.status == GRAFT_OK;
}

onnx_value **control_inline(control *c, const Onnx__Graph *body, const char *prefix,
                            onnx_value *const *inputs, const bool *used) {
    onnx_graph *graph = c->l.graph;
    control_name_nodes(c);
    onnx_scope scope = {.graph = graph,
                        .body = body,
                        .outer = c->scope,
                        .prefix = prefix,
                        .function = c->scope->function,
                        .call = c->scope->call};
    for (size_t i = 0; i < body->n_input; i++) {
        inputs[i]->wanted = true;
        onnx_scope_bind(&scope, body->input[i]->name, inputs[i]);
    }
    onnx_scope_declare(&scope);
    onnx_spend(graph, body->n_output * sizeof(onnx_value *));
    onnx_value **outputs = onnx_allocate(&graph->job, body->n_output, sizeof(onnx_value *));
    for (size_t i = 0; outputs && i < body->n_output; i++)
        if (!used || used[i])
            outputs[i] = onnx_scope_want(&scope, body->output[i]->name);
    return lower_scope(c, &scope) ? outputs : NULL;
}

int control_truth(const onnx_value *condition) {
    const onnx_tensor *known = source_small(condition);
    return known && known->count == 1 ? onnx_tensor_float(known, 0) != 0 : -1;
}

onnx_value *control_select(control *c, onnx_value *condition, onnx_value *a, onnx_value *b) {
    onnx_value *selected = emit(&c->l, "select", condition, a);
    emit_input(&c->l, 2, b);
    selected->type = a->type == b->type ? a->type : ONNX_UNKNOWN;
    return selected;
}

void control_give(control *c, size_t index, onnx_value *value) {
    if (lower_pass_sequence(&c->l, index, value))
        return;
    if (!c->l.node || c->l.node->outputs[0] != value || value->name)
        emit(&c->l, "identity", value, NULL)->known = value->known;
    emit_output(&c->l, index);
}

static void inline_if(control *c) {
    lowering *l = &c->l;
    size_t count = l->proto->n_output;
    onnx_value *condition = source_input(l, 0);
    if (!condition)
        lower_invalid(l, "input 0 is missing");
    const Onnx__Graph *bodies[] = {control_body(c, "else_branch", 0, count),
                                   control_body(c, "then_branch", 0, count)};
    bool *used = onnx_allocate(&l->graph->job, count, sizeof *used);
    if (!used || !bodies[0] || !bodies[1])
        return;
    for (size_t i = 0; i < count; i++)
        used[i] = source_output_wanted(l, i);
    int truth = control_truth(condition);
    onnx_value **results[2] = {NULL, NULL};
    for (int branch = 1; branch >= 0; branch--)
        if (truth != !branch)
            results[branch] = control_inline(c, bodies[branch], c->scope->prefix, NULL, used);
    for (size_t i = 0; i < count && l->graph->job.status == GRAFT_OK; i++)
        if (used[i])
            control_give(c, i,
                         truth < 0 ? control_select(c, condition, results[1][i], results[0][i])
                                   : results[truth][i]);
}

static void inline_function(control *c, const Onnx__Function *function) {
    lowering *l = &c->l;
    onnx_graph *graph = l->graph;
    const Onnx__Node *call = l->proto;
    if (call->n_input > function->n_input || call->n_output > function->n_output)
        lower_invalid(l, "it has more inputs or outputs than its function");
    for (size_t i = 0; i < call->n_attribute; i++)
        if (call->attribute[i]->g)
            lower_refuse(l, "it gives a subgraph to a function: expand the model's functions "
                            "first, with onnx.inliner.inline_local_functions");
    onnx_value **outputs = onnx_allocate(&graph->job, call->n_output, sizeof(onnx_value *));
    if (!outputs || l->refused)
        return;
    const Onnx__Graph body = {.n_node = function->n_node, .node = function->node};
    onnx_scope scope = {
        .graph = graph, .body = &body, .prefix = l->name, .function = function, .call = call};
    for (size_t i = 0; i < function->n_input; i++)
        onnx_scope_bind(&scope, function->input[i], source_input(l, i));
    onnx_scope_declare(&scope);
    for (size_t i = 0; i < call->n_output; i++)
        if (source_output_wanted(l, i))
            outputs[i] = onnx_scope_want(&scope, function->output[i]);
    onnx_spend(graph, function->n_opset_import * sizeof(Onnx__OperatorSet));
    onnx_read_opset(graph, function->opset_import, function->n_opset_import);
    bool done = lower_scope(c, &scope);
    graph->opset = l->opset;
    for (size_t i = 0; done && i < call->n_output; i++)
        if (outputs[i])
            control_give(c, i, outputs[i]);
}

bool onnx_inline_node(const onnx_scope *scope, const Onnx__Node *proto) {
    static const lowering_rule rule = {0};
    onnx_graph *graph = scope->graph;
    const char *op = onnx_is_standard(proto->domain) ? onnx_or_empty(proto->op_type) : "";
    void (*inline_op)(control *) = strcmp(op, "If") == 0     ? inline_if
                                   : strcmp(op, "Loop") == 0 ? control_loop
                                   : strcmp(op, "Scan") == 0 ? control_scan
                                                             : NULL;
    const Onnx__Function *function =
        graph->functions.count
            ? onnx_names_find(&graph->functions,
                              function_key(graph, proto->domain, proto->op_type, proto->overload))
            : NULL;
    if (!inline_op && !function)
        return false;
    onnx_node unnamed = {0}; /* the ONNX node's name goes to none of the new nodes */
    control c = {.scope = scope, .named = graph->last_node};
    c.l = (lowering){.graph = graph,
                     .proto = proto,
                     .rule = &rule,
                     .name = lower_name_of(proto),
                     .opset = graph->opset,
                     .attribute_read = onnx_allocate(&graph->job, proto->n_attribute, sizeof(bool)),
                     .principal = &unnamed};
    if (!c.l.attribute_read)
        return true;
    if (inline_op)
        inline_op(&c);
    else
        inline_function(&c, function);
    control_name_nodes(&c);
    return true;
}
