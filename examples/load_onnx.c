/* Loads an ONNX model, runs it once on zeros and lists its outputs: load_onnx model.onnx
 * Build it with: cc load_onnx.c $(pkg-config --cflags --libs graft-onnx) */
#include <graft/onnx.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_PORTS = 64, DYNAMIC_SIZE = 64 };

/* A real host knows its sizes. This one takes 1 for a dynamic batch, and 64 for any other. */
static graft_status make_executor(graft_graph *graph, graft_executor **executor,
                                  graft_error *error) {
    graft_binding bindings[MOST_PORTS];
    size_t count = 0;
    for (const graft_port *port; count < MOST_PORTS && (port = graft_graph_input(graph, count));) {
        graft_binding *binding = &bindings[count++];
        *binding = (graft_binding){sizeof *binding, .name = port->name, .rank = port->rank};
        for (int axis = 0; axis < port->rank; axis++)
            binding->shape[axis] = !port->symbols[axis] ? port->shape[axis]
                                   : axis               ? DYNAMIC_SIZE
                                                        : 1;
    }
    graft_executor_options options = {sizeof options, .bindings = bindings, .binding_count = count};
    return graft_executor_create(graph, &options, executor, error);
}

static graft_status run_on_zeros(graft_executor *executor, graft_error *error) {
    graft_input in[MOST_PORTS];
    graft_output out[MOST_PORTS];
    size_t inputs = 0, outputs = 0;
    const graft_port *port;
    while (inputs < MOST_PORTS && (port = graft_executor_input(executor, inputs)))
        in[inputs++] = (graft_input){calloc(port->bytes, 1), .bytes = port->bytes};
    while (outputs < MOST_PORTS && (port = graft_executor_output(executor, outputs)))
        out[outputs++] = (graft_output){malloc(port->bytes), .bytes = port->bytes};

    graft_status status = graft_run(executor, in, inputs, out, outputs, error);
    for (size_t i = 0; i < outputs; i++) {
        port = graft_executor_output(executor, i);
        if (status == GRAFT_OK)
            printf("%s: %zu bytes of %s\n", port->name, port->bytes, graft_dtype_name(port->dtype));
        free(out[i].data);
    }
    for (size_t i = 0; i < inputs; i++)
        free((void *)in[i].data);
    return status;
}

int main(int argc, char **argv) {
    graft_runtime *runtime = NULL;
    graft_graph *graph = NULL;
    graft_executor *executor = NULL;
    graft_error error = {"usage: load_onnx MODEL.onnx"};
    bool failed = argc != 2 || graft_runtime_create(NULL, &runtime, &error) ||
                  graft_onnx_load(runtime, argv[1], NULL, &graph, &error) ||
                  make_executor(graph, &executor, &error) || run_on_zeros(executor, &error);
    if (failed)
        fprintf(stderr, "%s\n", error.message);

    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
    return failed;
}
