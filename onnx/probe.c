#include "probe.h"

/* What onnx_spend is charged for a node that libgraft binds, and how many bytes of weights count as
 * one. */
enum { NODE_COST = 256, WEIGHT_BYTES = 64 };

onnx_value *emit_clamped(lowering *l, onnx_value *number) {
    onnx_value *low = emit(l, "max", number, emit_index(l, 0));
    onnx_value *clamped = emit(l, "min", low, emit_index(l, PROBE_MOST));
    clamped = emit(l, "reshape", clamped, NULL);
    emit_ints(l, "shape", (const int64_t[]){1}, 1);
    return clamped;
}

onnx_value *emit_probe(lowering *l, onnx_value *clamped) {
    onnx_value *shape = emit(l, "concat", emit_index(l, 0), clamped);
    emit_int(l, "axis", 0);
    return emit(l, "expand", emit_index(l, 0), shape);
}

static bool succeeded(onnx_graph *graph, graft_status status) {
    if (status == GRAFT_OUT_OF_MEMORY)
        onnx_fail(&graph->job, status, ONNX_NO_MEMORY);
    return status == GRAFT_OK;
}

/* The probe's number when every free axis has `size`, or -1. Sets `has_free` if there is such an
 * axis. */
static int64_t bind_at(onnx_graph *graph, graft_graph *loaded, int64_t size, bool *has_free) {
    size_t count = graft_graph_input_count(loaded);
    graft_binding *bindings = onnx_allocate(&graph->job, count, sizeof *bindings);
    if (!bindings || !onnx_spend(graph, count * sizeof *bindings))
        return -1;
    for (size_t i = 0; i < count; i++) {
        const graft_port *port = graft_graph_input(loaded, i);
        bindings[i] =
            (graft_binding){.size = sizeof *bindings, .name = port->name, .rank = port->rank};
        for (int axis = 0; axis < port->rank; axis++) {
            bindings[i].shape[axis] = port->shape[axis] < 0 ? size : port->shape[axis];
            *has_free |= port->shape[axis] < 0;
        }
    }
    graft_executor_options options = {.size = sizeof options,
                                      .bindings = bindings,
                                      .binding_count = count,
                                      .backends = "cpu_ref",
                                      .threads = 1,
                                      .no_rewrites = true};
    graft_executor *executor = NULL;
    if (!succeeded(graph, graft_executor_create(loaded, &options, &executor, NULL)))
        return -1;
    const graft_port *port = graft_executor_output(executor, 0);
    int64_t number = port->shape_varies ? -1 : port->shape[1];
    graft_executor_destroy(executor);
    return number;
}

/* A size may not suit the model at all, so two that do and agree are enough. */
static bool bind_at_several(onnx_graph *graph, graft_graph *loaded, int64_t *number) {
    static const int64_t sizes[] = {1, 64, 96};
    size_t agreeing = 0;
    bool has_free = false;
    for (size_t i = 0; i < ONNX_COUNT(sizes) && (!i || has_free); i++) {
        int64_t found = bind_at(graph, loaded, sizes[i], &has_free);
        if (found < 0)
            continue;
        if (agreeing++ && found != *number)
            return false;
        *number = found;
    }
    return agreeing > has_free;
}

probe_result onnx_probe(onnx_graph *graph, onnx_value *probe, int64_t *number) {
    graft_onnx_files files = {0};
    graft_graph *loaded = NULL;
    probe_result result = PROBE_BROKEN;
    if (onnx_write_graph(graph, &probe, 1, &files) &&
        onnx_spend(graph, graph->node_count * NODE_COST + files.json_size +
                              files.weights_size / WEIGHT_BYTES)) {
        graft_graph_options options = {.size = sizeof options,
                                       .weights = files.weights,
                                       .weights_size = files.weights_size,
                                       .borrow_weights = true};
        graft_error error;
        graft_status status = graft_graph_load_memory(graph->runtime, files.json, files.json_size,
                                                      &options, &loaded, &error);
        if (succeeded(graph, status))
            result = bind_at_several(graph, loaded, number) ? PROBE_KNOWN : PROBE_VARIES;
        else if (!graph->refusals.count)
            onnx_fail(&graph->job, status, "%s", error.message);
    }
    graft_graph_destroy(loaded);
    const graft_host *host = graph->job.host;
    host->release(host, (void *)files.json);
    host->release(host, (void *)files.weights);
    return graph->job.status == GRAFT_OK ? result : PROBE_BROKEN;
}
