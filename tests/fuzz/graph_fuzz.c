/* From a graph's bytes to a run on the CPU plugins. What follows the first NUL is its weights. */
#include "fuzz.h"

#include <graft/graft.h>

#include <stdlib.h>
#include <string.h>

enum {
    MOST_PORTS = 8,
    MOST_BYTES = 1 << 18,
    MOST_FLOPS = 1 << 22,
    MEMORY_LIMIT = 64 << 20,
    SYMBOL = 5
};

static graft_runtime *shared_runtime(void) {
    static graft_runtime *runtime;
    graft_runtime_options options = {.size = sizeof options,
                                     .threads = 1,
                                     .no_default_plugins = true,
                                     .memory_limit = MEMORY_LIMIT};
    if (!runtime && (graft_runtime_create(&options, &runtime, NULL) ||
                     graft_plugin_register(runtime, graft_cpu_ref_entry, NULL) ||
                     graft_plugin_register(runtime, graft_cpu_simd_entry, NULL)))
        abort();
    return runtime;
}

static bool is_quick(const graft_executor *executor) {
    graft_report *report;
    if (graft_report_create(executor, &report, NULL) != GRAFT_OK)
        return false;
    double flops = 0;
    for (size_t i = 0; i < report->node_count; i++)
        flops += report->nodes[i]->flops + report->nodes[i]->bytes;
    graft_report_destroy(report);
    return flops < MOST_FLOPS;
}

/* Of exactly the size needed, so that ASan sees any access past the end. */
static void *buffer_for(const graft_port *port) {
    return port->bytes <= MOST_BYTES ? calloc(1, port->bytes) : NULL;
}

static void run(graft_executor *executor, size_t input_count, size_t output_count) {
    graft_input in[MOST_PORTS] = {{0}};
    graft_output out[MOST_PORTS] = {{0}};
    for (size_t i = 0; i < input_count; i++)
        in[i] = (graft_input){.data = buffer_for(graft_executor_input(executor, i)),
                              .bytes = graft_executor_input(executor, i)->bytes};
    for (size_t i = 0; i < output_count; i++)
        out[i] = (graft_output){.data = buffer_for(graft_executor_output(executor, i)),
                                .bytes = graft_executor_output(executor, i)->bytes};
    graft_error error = {""};
    if (graft_run(executor, in, input_count, out, output_count, &error) != GRAFT_OK &&
        !error.message[0])
        abort();
    for (size_t i = 0; i < MOST_PORTS; i++) {
        free((void *)in[i].data);
        free(out[i].data);
    }
}

static void bind_and_run(graft_graph *graph) {
    graft_binding bindings[MOST_PORTS];
    size_t count = graft_graph_input_count(graph);
    if (count > MOST_PORTS || graft_graph_output_count(graph) > MOST_PORTS)
        return;
    for (size_t i = 0; i < count; i++) {
        const graft_port *port = graft_graph_input(graph, i);
        bindings[i] =
            (graft_binding){.size = sizeof *bindings, .name = port->name, .rank = port->rank};
        for (int axis = 0; axis < port->rank; axis++)
            bindings[i].shape[axis] = port->symbols[axis] ? SYMBOL : port->shape[axis];
    }
    graft_executor_options options = {
        .size = sizeof options, .bindings = bindings, .binding_count = count};
    graft_executor *executor;
    if (graft_executor_create(graph, &options, &executor, NULL) == GRAFT_OK && is_quick(executor))
        run(executor, count, graft_graph_output_count(graph));
    graft_executor_destroy(executor);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const uint8_t *end = size ? memchr(data, 0, size) : NULL;
    size_t json_size = end ? (size_t)(end - data) : size;
    graft_graph_options options = {.size = sizeof options,
                                   .weights = end ? end + 1 : NULL,
                                   .weights_size = end ? size - json_size - 1 : 0,
                                   .borrow_weights = true};
    graft_graph *graph = NULL;
    graft_error error = {""};
    if (graft_graph_load_memory(shared_runtime(), data, json_size, &options, &graph, &error) ==
        GRAFT_OK)
        bind_and_run(graph);
    else if (!error.message[0])
        abort();
    graft_graph_destroy(graph);
    return 0;
}
