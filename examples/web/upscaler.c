/* The page's side in C: one model and one picture at a time. A call that fails returns false or
 * NULL, and `failure` says why. */
#include <emscripten.h>
#include <graft/onnx.h>
#include <stdio.h>
#include <stdlib.h>

enum { SLICE_MICROSECONDS = 30000 };

static graft_runtime *runtime;
static graft_graph *graph;
static graft_executor *executor;
static graft_input in;
static graft_output out;
static graft_error error;

static bool fail(const char *message) {
    snprintf(error.message, sizeof error.message, "%s", message);
    return false;
}

EMSCRIPTEN_KEEPALIVE const char *failure(void) {
    return error.message;
}

EMSCRIPTEN_KEEPALIVE bool start(void) {
    graft_runtime_options options = {sizeof options, .no_default_plugins = true};
    return !(graft_runtime_create(&options, &runtime, &error) ||
             graft_plugin_register(runtime, graft_cpu_ref_entry, &error) ||
             graft_plugin_register(runtime, graft_cpu_simd_entry, &error) ||
             graft_graph_load(runtime, "upscale.json", NULL, &graph, &error));
}

/* Room for the page to put a model or a picture in. It replaces the last one, and its result. */
EMSCRIPTEN_KEEPALIVE const void *reserve(double bytes) {
    graft_executor_destroy(executor);
    executor = NULL;
    free((void *)in.data);
    free(out.data);
    out.data = NULL;
    in.bytes = bytes < SIZE_MAX ? (size_t)bytes : SIZE_MAX;
    in.data = malloc(in.bytes);
    return in.data || fail("it is too large for this page's memory") ? in.data : NULL;
}

/* Takes the reserved bytes as an ONNX model. If that fails, the earlier model stays. */
EMSCRIPTEN_KEEPALIVE bool use_model(void) {
    graft_graph *loaded = NULL;
    if (graft_onnx_load_memory(runtime, in.data, in.bytes, NULL, &loaded, &error))
        return false;
    if (graft_graph_input_count(loaded) != 1 || graft_graph_output_count(loaded) != 1 ||
        graft_graph_input(loaded, 0)->rank != 4) {
        graft_graph_destroy(loaded);
        return fail("this page needs a model from one picture to another");
    }
    graft_graph_destroy(graph);
    graph = loaded;
    return true;
}

/* 0 for the height, and 1 for the width. */
EMSCRIPTEN_KEEPALIVE int result_size(int axis) {
    const graft_port *port = graft_executor_output(executor, 0);
    return (int)port->shape[port->rank - (port->channel_axis == -1 ? 3 : 2) + axis];
}

/* Starts on the reserved bytes, as RGBA, and returns where the result will be. */
EMSCRIPTEN_KEEPALIVE void *submit(int width, int height) {
    const graft_port *port = graft_graph_input(graph, 0);
    bool last =
        port->channel_axis ? port->channel_axis == -1 : port->shape[3] > 0 && port->shape[3] <= 4;
    graft_binding frames[] = {
        {sizeof *frames, .rank = 4, .shape = {1}, .pixels = GRAFT_PIXELS_RGBA8},
        {sizeof *frames, .output = true, .pixels = GRAFT_PIXELS_RGBA8}};
    int64_t channels = port->shape[last ? 3 : 1];
    frames[0].shape[last ? 3 : 1] = channels < 0 ? 3 : channels;
    frames[0].shape[last ? 1 : 2] = height;
    frames[0].shape[last ? 2 : 3] = width;
    graft_executor_options options = {sizeof options, .bindings = frames, .binding_count = 2};
    if (graft_executor_create(graph, &options, &executor, &error))
        return NULL;
    out.bytes = graft_executor_output(executor, 0)->bytes;
    out.data = malloc(out.bytes);
    bool started = out.data ? !graft_submit(executor, &in, 1, &out, 1, &error)
                            : fail("the result is too large for this page's memory");
    return started ? out.data : NULL;
}

/* Works for a moment, so that the page stays alive. Gives 1 for "not yet", and 0 when done. */
EMSCRIPTEN_KEEPALIVE graft_status work(void) {
    return graft_poll(executor, SLICE_MICROSECONDS, &error);
}
