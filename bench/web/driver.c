/* Runs an ONNX model with one input and one output, for compare.mjs. A call that fails returns 0.
 */
#include <emscripten.h>
#include <graft/onnx.h>

static graft_executor *executor;
static graft_error error;

EMSCRIPTEN_KEEPALIVE const char *failure(void) {
    return error.message;
}

EMSCRIPTEN_KEEPALIVE bool load(const void *model, size_t bytes, int32_t rank,
                               const int32_t *shape) {
    graft_binding input = {sizeof input, .rank = rank};
    for (int axis = 0; axis < rank && axis < GRAFT_MAX_RANK; axis++)
        input.shape[axis] = shape[axis];
    graft_runtime_options linked = {sizeof linked, .no_default_plugins = true};
    graft_executor_options options = {sizeof options, &input, 1};
    graft_runtime *runtime = NULL;
    graft_graph *graph = NULL;
    return !(graft_runtime_create(&linked, &runtime, &error) ||
             graft_plugin_register(runtime, graft_cpu_ref_entry, &error) ||
             graft_plugin_register(runtime, graft_cpu_simd_entry, &error) ||
             graft_onnx_load_memory(runtime, model, bytes, NULL, &graph, &error) ||
             graft_executor_create(graph, &options, &executor, &error));
}

EMSCRIPTEN_KEEPALIVE bool run(const void *in, size_t in_bytes, void *out, size_t out_bytes) {
    return !graft_run(executor, &(graft_input){in, in_bytes}, 1, &(graft_output){out, out_bytes}, 1,
                      &error);
}
