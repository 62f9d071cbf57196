#define _POSIX_C_SOURCE 200809L
#include "harness.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static void keep_message(void *import, const char *message) {
    ((onnx_import *)import)->message = strdup(message);
}

static graft_status import_on(graft_runtime *runtime, const char *path, graft_onnx_options options,
                              onnx_import *import) {
    options.size = sizeof options;
    options.on_failure = keep_message;
    options.user = import;
    graft_status status = graft_onnx_convert(runtime, path, &options, &import->files, NULL);
    if (import->files) {
        import->json = import->files->json;
        import->json_size = import->files->json_size;
        import->weights = import->files->weights;
        import->weights_size = import->files->weights_size;
    }
    return status;
}

graft_status onnx_import_file(const char *path, onnx_import *import) {
    *import = (onnx_import){0};
    graft_runtime_options options = {sizeof options, .threads = 1};
    graft_status status = graft_runtime_create(&options, &import->runtime, NULL);
    return status == GRAFT_OK ? import_on(import->runtime, path, (graft_onnx_options){0}, import)
                              : status;
}

void onnx_import_free(onnx_import *import) {
    graft_onnx_files_destroy(import->files);
    graft_runtime_destroy(import->runtime);
    free(import->message);
}

static bool succeeded(model_run *run, graft_status status, const char *message) {
    return status == GRAFT_OK || onnx_fail(&run->job, status, "%s", message);
}

static onnx_tensor *tensor_for(onnx_job *job, const graft_port *port) {
    onnx_tensor *tensor = onnx_allocate(job, 1, sizeof *tensor);
    while (onnx_type_of(tensor->type)->dtype != port->dtype)
        tensor->type++;
    tensor->rank = (size_t)port->rank;
    tensor->shape =
        memcpy(onnx_allocate(job, 1, sizeof port->shape), port->shape, sizeof port->shape);
    tensor->bytes = port->bytes;
    tensor->count = 1;
    for (int axis = 0; axis < port->rank; axis++)
        tensor->count *= (size_t)port->shape[axis];
    tensor->data = memset(onnx_allocate(job, port->bytes, 1), 0xff, port->bytes);
    return tensor;
}

static bool execute(model_run *run, graft_executor *executor, const graft_input *inputs) {
    graft_output outputs[MAX_PORTS];
    for (size_t i = 0; i < run->output_count; i++) {
        const graft_port *port = graft_executor_output(executor, i);
        run->outputs[i] = port->shape_varies ? NULL : tensor_for(&run->job, port);
        outputs[i] = port->shape_varies
                         ? (graft_output){0}
                         : (graft_output){(void *)run->outputs[i]->data, port->bytes, 0, 0};
    }
    graft_error error;
    graft_status status =
        graft_run(executor, inputs, run->input_count, outputs, run->output_count, &error);
    for (size_t i = 0; i < run->output_count && status == GRAFT_OK; i++) {
        const graft_port *port = graft_executor_output(executor, i);
        if (port->shape_varies)
            run->outputs[i] = tensor_for(&run->job, port);
        if (port->shape_varies && port->bytes)
            memcpy((void *)run->outputs[i]->data, port->data, port->bytes);
    }
    return succeeded(run, status, error.message);
}

static bool bind_and_execute(model_run *run, graft_graph *graph, const char *backends) {
    run->output_count = graft_graph_output_count(graph);
    if (graft_graph_input_count(graph) != run->input_count || run->output_count > MAX_PORTS)
        return succeeded(run, GRAFT_MISMATCH, "the graph has other inputs or outputs");
    graft_binding bindings[MAX_PORTS];
    graft_input inputs[MAX_PORTS];
    for (size_t i = 0; i < run->input_count; i++) {
        const graft_port *port = graft_graph_input(graph, i);
        const onnx_tensor *given = run->inputs[i];
        if (given->type == ONNX_F64)
            given = onnx_tensor_convert(&run->job, NULL, given, ONNX_F32);
        void *aligned =
            memcpy(onnx_allocate(&run->job, given->bytes, 1), given->data, given->bytes);
        inputs[i] = (graft_input){aligned, given->bytes, 0, 0};
        bindings[i] = (graft_binding){.size = sizeof *bindings, .name = port->name};
        bindings[i].rank = (int32_t)given->rank;
        for (size_t axis = 0; axis < given->rank; axis++)
            bindings[i].shape[axis] = given->shape[axis];
        bindings[i].values = port->decides_shape ? aligned : NULL;
        bindings[i].values_size = port->decides_shape ? given->bytes : 0;
    }
    graft_executor_options options = {.size = sizeof options,
                                      .bindings = bindings,
                                      .binding_count = run->input_count,
                                      .backends = backends};
    graft_executor *executor = NULL;
    graft_error error;
    bool done =
        succeeded(run, graft_executor_create(graph, &options, &executor, &error), error.message) &&
        execute(run, executor, inputs);
    graft_executor_destroy(executor);
    return done;
}

bool harness_run(model_run *run, graft_runtime *runtime, const char *path, const char *backends) {
    onnx_import import = {0};
    graft_status status = import_on(runtime, path, run->options, &import);
    graft_graph_options options = {sizeof options, path, import.weights, import.weights_size,
                                   .borrow_weights = true};
    if (run->weights)
        options = (graft_graph_options){sizeof options, path, run->weights, run->weights_size,
                                        .borrow_weights = true};
    graft_graph *graph = NULL;
    graft_error error;
    bool done = succeeded(run, status, import.message) && run->job.status == GRAFT_OK &&
                succeeded(run,
                          graft_graph_load_memory(runtime, import.json, import.json_size, &options,
                                                  &graph, &error),
                          error.message) &&
                bind_and_execute(run, graph, backends);
    graft_graph_destroy(graph);
    onnx_import_free(&import);
    return done;
}

bool harness_agree(onnx_job *job, const onnx_tensor *got, const onnx_tensor *expected,
                   double relative, double absolute) {
    if (onnx_type_of(got->type)->dtype != onnx_type_of(expected->type)->dtype ||
        got->rank != expected->rank)
        return onnx_fail(job, GRAFT_MISMATCH, "the type or the rank differs");
    for (size_t axis = 0; axis < got->rank; axis++)
        if (got->shape[axis] != expected->shape[axis])
            return onnx_fail(job, GRAFT_MISMATCH, "axis %zu has size %lld and not %lld", axis,
                             (long long)got->shape[axis], (long long)expected->shape[axis]);
    for (size_t i = 0; i < got->count; i++) {
        double a = onnx_tensor_float(got, i);
        double b = onnx_tensor_float(expected, i);
        bool near = isfinite(b) ? fabs(a - b) <= absolute + relative * fabs(b)
                                : a == b || (isnan(a) && isnan(b));
        if (onnx_type_of(got->type)->is_float
                ? !near
                : onnx_tensor_integer(got, i) != onnx_tensor_integer(expected, i))
            return onnx_fail(job, GRAFT_MISMATCH, "element %zu is %.9g and not %.9g", i, a, b);
    }
    return true;
}

void harness_free(model_run *run) {
    onnx_job_free(&run->job);
}
