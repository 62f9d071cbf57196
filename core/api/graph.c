/* Loading and destroying a graph, and asking about it. */
#include "graph/load.h"

static graft_status load(graft_runtime *runtime, const char *path, const char *text, size_t size,
                         const graft_graph_options *given, graft_graph **loaded,
                         graft_error *error) {
    fault raised = {0};
    graft_graph_options options;
    if (!graft_read_sized(&options, sizeof options, given))
        return graft_misuse("graft_graph_options.size is not set", error);
    if (options.weights && options.weights_path)
        return graft_misuse("give only one of 'weights' and 'weights_path'", error);
    if ((options.input_count && !options.inputs) || (options.output_count && !options.outputs))
        return graft_misuse("'inputs' or 'outputs' is NULL, but its count is not 0", error);
    graft_graph *graph = graft_heap_take_zeroed(&runtime->heap, sizeof *graph);
    if (!graph)
        return graft_conclude(false, &raised, &runtime->heap, error);
    graft_runtime_hold(runtime);
    graph->runtime = runtime;
    atomic_init(&graph->holds, 1);
    graph->memory.heap = &runtime->heap;
    graft_store_open(&graph->constants, runtime);

    raised.file = options.name ? options.name : path ? path : "graph";
    graph->name = graft_region_string(&graph->memory, raised.file);
    os_float_state host = graft_os_enter_default_floats();
    bool done = graph->name && graft_graph_fill(graph, path, text, size, &options, &raised);
    graft_os_leave_default_floats(host);
    if (done)
        *loaded = graph;
    else
        graft_graph_destroy(graph);
    return graft_conclude(done, &raised, &runtime->heap, error);
}

graft_status graft_graph_load(graft_runtime *runtime, const char *path,
                              const graft_graph_options *options, graft_graph **graph,
                              graft_error *error) {
    if (graph)
        *graph = NULL;
    return runtime && path && graph ? load(runtime, path, NULL, 0, options, graph, error)
                                    : graft_null_argument(__func__, error);
}

graft_status graft_graph_load_memory(graft_runtime *runtime, const void *json, size_t json_size,
                                     const graft_graph_options *options, graft_graph **graph,
                                     graft_error *error) {
    if (graph)
        *graph = NULL;
    return runtime && json && graph ? load(runtime, NULL, json, json_size, options, graph, error)
                                    : graft_null_argument(__func__, error);
}

void graft_graph_destroy(graft_graph *graph) {
    if (!graph || atomic_fetch_sub(&graph->holds, 1) != 1)
        return;
    graft_runtime *runtime = graph->runtime;
    os_float_state host = graft_os_enter_default_floats();
    graft_store_close(&graph->constants);
    graft_os_leave_default_floats(host);
    graft_region_clear(&graph->memory);
    graft_heap_give(&runtime->heap, graph);
    graft_runtime_destroy(runtime);
}

size_t graft_graph_input_count(const graft_graph *graph) {
    return graph ? graph->input_count : 0;
}

size_t graft_graph_output_count(const graft_graph *graph) {
    return graph ? graph->output_count : 0;
}

const graft_port *graft_graph_input(const graft_graph *graph, size_t index) {
    return index < graft_graph_input_count(graph) ? &graph->inputs[index].port : NULL;
}

const graft_port *graft_graph_output(const graft_graph *graph, size_t index) {
    return index < graft_graph_output_count(graph) ? &graph->outputs[index].port : NULL;
}
