#include "probe.h"

/* What onnx_spend is charged for a node that libgraft binds, and how many bytes of weights count as
 * one. */
enum { NODE_COST = 256, WEIGHT_BYTES = 64 };

onnx_value *emit_clamped(lowering *l, onnx_value *number) {
    onnx_value *low = emit(l, "max", number, emit_index(l, 0));
    return emit_reshape(l, emit(l, "min", low, emit_index(l, PROBE_MOST)), INTS(1));
}

onnx_value *emit_probe(lowering *l, onnx_value *clamped) {
    onnx_value *shape = emit_concat(l, 0, VALUES(emit_index(l, 0), clamped));
    return emit(l, "expand", emit_index(l, 0), shape);
}

static bool succeeded(onnx_graph *graph, graft_status status) {
    if (status == GRAFT_OUT_OF_MEMORY)
        onnx_fail(&graph->job, status, ONNX_NO_MEMORY);
    return status == GRAFT_OK;
}

bool onnx_trial_open(onnx_trial *trial, onnx_graph *graph, onnx_value *const *outputs,
                     size_t count) {
    *trial = (onnx_trial){.graph = graph};
    const graft_onnx_files *files = &trial->files;
    if (!onnx_write_graph(graph, outputs, count, &trial->files) ||
        !onnx_spend(graph, graph->node_count * NODE_COST + files->json_size +
                               files->weights_size / WEIGHT_BYTES))
        return false;
    graft_graph_options options = {.size = sizeof options,
                                   .name = "the graph",
                                   .weights = files->weights,
                                   .weights_size = files->weights_size,
                                   .borrow_weights = true};
    graft_status status = graft_graph_load_memory(graph->runtime, files->json, files->json_size,
                                                  &options, &trial->loaded, &trial->error);
    if (!succeeded(graph, status) && !graph->refusals.count)
        onnx_fail(&graph->job, status, "%s", trial->error.message);
    return status == GRAFT_OK;
}

bool onnx_trial_bind(onnx_trial *trial, int64_t size, int64_t factor) {
    onnx_graph *graph = trial->graph;
    graft_executor_destroy(trial->executor);
    trial->executor = NULL;
    size_t count = graft_graph_input_count(trial->loaded);
    graft_binding *bindings = onnx_allocate(&graph->job, count, sizeof *bindings);
    if (!bindings || !onnx_spend(graph, count * sizeof *bindings))
        return false;
    for (size_t i = 0; i < count; i++) {
        const graft_port *port = graft_graph_input(trial->loaded, i);
        const onnx_value *input = onnx_names_find(&graph->values, port->name);
        if (port->any_shape && input->live == graph->live)
            return false;
        bindings[i] =
            (graft_binding){.size = sizeof *bindings, .name = port->name, .rank = port->rank};
        for (int axis = 0; axis < port->rank; axis++) {
            int64_t scaled = input->freed ? input->freed[axis] * factor : 0;
            bindings[i].shape[axis] = port->shape[axis] >= 0 ? port->shape[axis]
                                      : scaled               ? scaled
                                                             : size;
            trial->has_free_axes |= port->shape[axis] < 0;
        }
    }
    graft_executor_options options = {.size = sizeof options,
                                      .bindings = bindings,
                                      .binding_count = count,
                                      .backends = "cpu_ref",
                                      .threads = 1,
                                      .no_rewrites = true};
    return succeeded(
        graph, graft_executor_create(trial->loaded, &options, &trial->executor, &trial->error));
}

void onnx_trial_close(onnx_trial *trial) {
    const graft_host *host = trial->graph->job.host;
    graft_executor_destroy(trial->executor);
    graft_graph_destroy(trial->loaded);
    host->release(host, (void *)trial->files.json);
    host->release(host, (void *)trial->files.weights);
}

/* A size may not suit the model at all, so two that do and agree are enough. */
static bool bind_at_several(onnx_trial *trial, int64_t *number) {
    static const int64_t sizes[] = {1, 2, 4, 64, 96};
    size_t agreeing = 0;
    for (size_t i = 0; i < ONNX_COUNT(sizes) && (!i || trial->has_free_axes); i++) {
        if (!onnx_trial_bind(trial, sizes[i], 0))
            continue;
        const graft_port *port = graft_executor_output(trial->executor, 0);
        if (port->shape_varies || (agreeing++ && port->shape[1] != *number))
            return false;
        *number = port->shape[1];
    }
    return agreeing > trial->has_free_axes;
}

probe_result onnx_probe(onnx_graph *graph, onnx_value *probe, int64_t *number) {
    onnx_trial trial;
    probe_result result = PROBE_BROKEN;
    if (onnx_trial_open(&trial, graph, &probe, 1))
        result = bind_at_several(&trial, number) ? PROBE_KNOWN : PROBE_VARIES;
    onnx_trial_close(&trial);
    return graph->job.status == GRAFT_OK ? result : PROBE_BROKEN;
}
