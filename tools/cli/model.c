#define _POSIX_C_SOURCE 200809L
#include "model.h"

#include "../common/files.h"
#include "../common/setup.h"
#include "../common/text.h"
#include "../formats/sniff.h"

#include <stdlib.h>
#include <string.h>

int model_open_runtime(model *loaded, const options *given) {
    graft_runtime_options wanted = {.size = sizeof wanted,
                                    .threads = given->threads,
                                    .memory_limit = (size_t)given->memory_limit * MEGABYTE,
                                    .log = given->verbose ? log_everything : log_warnings};
    return runtime_open(&wanted, given->plugins.items, given->plugins.count, &loaded->runtime);
}

static file_type type_of(const char *path) {
    unsigned char start[SNIFF_BYTES];
    return sniff(start, file_peek(path, start, sizeof start));
}

static int refuse(const char *path, const file_type *type, const char *wanted) {
    graft_error error;
    sniff_refuse(type, wanted, &error);
    return complain(EXIT_BAD_INPUT, "%s: %s", path, error.message);
}

#ifdef HAVE_ONNX
typedef struct conversion {
    graft_status status;
    char *message;
} conversion;

static void keep_message(void *user, const char *message) {
    ((conversion *)user)->message = strdup(message);
}

static conversion convert(model *loaded, const char *path, graft_onnx_options how) {
    conversion result = {0};
    how.size = sizeof how;
    how.on_failure = keep_message;
    how.user = &result;
    result.status = graft_onnx_convert(loaded->runtime, path, &how, &loaded->imported, NULL);
    return result;
}

/* A loop over an axis, for one, can be imported only once the axis has a size. */
static int convert_as_needed(model *loaded, const char *path, const model_request *request) {
    graft_onnx_options how = request->onnx;
    if (request->shapes_only_if_needed)
        how.shape_count = 0;
    conversion first = convert(loaded, path, how);
    conversion second = {.status = GRAFT_INVALID};
    if (first.status == GRAFT_UNSUPPORTED && how.shape_count < request->onnx.shape_count)
        second = convert(loaded, path, request->onnx);
    if (first.status == GRAFT_INVALID && request->graph.output_count) {
        /* The graph is cut again as it loads, and the library then suggests the nearest name. */
        how.output_count = 0;
        second = convert(loaded, path, how);
        second.status = second.status == GRAFT_OK ? GRAFT_OK : GRAFT_INVALID;
    }
    /* A second attempt that finds fault with its own options must not hide the first cause. */
    const conversion *told = second.status == GRAFT_INVALID ? &first : &second;
    int outcome = told->status == GRAFT_OK ? EXIT_DONE : complain_of(told->status, told->message);
    free(first.message);
    free(second.message);
    return outcome;
}
#endif

/* The graph borrows the weights, so that they are never held twice. */
int model_load_onnx(model *loaded, const char *path, const model_request *request) {
    file_type type = type_of(path);
    if (type.kind != KIND_ONNX && type.kind != KIND_UNKNOWN)
        return refuse(path, &type, "an ONNX model");
#ifdef HAVE_ONNX
    int outcome = convert_as_needed(loaded, path, request);
    if (outcome)
        return outcome;
    const graft_onnx_files *imported = loaded->imported;
    graft_graph_options wanted = request->graph;
    wanted.size = sizeof wanted;
    wanted.name = path;
    if (!wanted.weights_path) {
        wanted.weights = imported->weights;
        wanted.weights_size = loaded->lent_bytes = imported->weights_size;
        wanted.borrow_weights = true;
    }
    graft_error error;
    graft_status status = graft_graph_load_memory(
        loaded->runtime, imported->json, imported->json_size, &wanted, &loaded->graph, &error);
    return status == GRAFT_OK ? EXIT_DONE : complain_of(status, error.message);
#else
    (void)loaded, (void)request;
    return complain(EXIT_FAILED, "%s: this build has no ONNX importer; configure says why", path);
#endif
}

static int load_by_type(model *loaded, const char *path, const model_request *request) {
    file_type type = type_of(path);
    if (type.kind == KIND_ONNX || (type.kind == KIND_UNKNOWN && text_ends_with(path, ".onnx")))
        return model_load_onnx(loaded, path, request);
    if (type.kind != KIND_JSON && type.kind != KIND_UNKNOWN)
        return refuse(path, &type, "a .json graph or an .onnx model");
    graft_graph_options wanted = request->graph;
    wanted.size = sizeof wanted;
    graft_error error;
    graft_status status = graft_graph_load(loaded->runtime, path, &wanted, &loaded->graph, &error);
    return status == GRAFT_OK ? EXIT_DONE : complain_of(status, error.message);
}

int model_load(model *loaded, const char *path, const model_request *request) {
    double start = now_ms();
    int outcome = load_by_type(loaded, path, request);
    loaded->load_ms = now_ms() - start;
    return outcome;
}

void model_unload(model *loaded) {
    graft_graph_destroy(loaded->graph);
#ifdef HAVE_ONNX
    graft_onnx_files_destroy(loaded->imported);
#endif
    *loaded = (model){.runtime = loaded->runtime};
}

void model_close(model *loaded) {
    model_unload(loaded);
    graft_runtime_destroy(loaded->runtime);
}
