#define _POSIX_C_SOURCE 200809L
#include "model.h"

#include "../common/files.h"
#include "../common/setup.h"
#include "../common/text.h"
#include "../formats/sniff.h"

#include <string.h>
#include <time.h>

double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
}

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
static void complain_in_full(void *user, const char *message) {
    (void)user;
    complain(EXIT_FAILED, "%s", message);
}
#endif

/* The graph borrows the weights, so that they are never held twice. */
int model_load_onnx(model *loaded, const char *path, const char *weights_name) {
    file_type type = type_of(path);
    if (type.kind != KIND_ONNX && type.kind != KIND_UNKNOWN)
        return refuse(path, &type, "an ONNX model");
#ifdef HAVE_ONNX
    graft_onnx_options how = {
        .size = sizeof how, .weights_name = weights_name, .on_failure = complain_in_full};
    graft_status status = graft_onnx_convert(loaded->runtime, path, &how, &loaded->imported, NULL);
    if (status != GRAFT_OK)
        return exit_status_of(status);
    const graft_onnx_files *imported = loaded->imported;
    loaded->lent_bytes = imported->weights_size;
    graft_graph_options wanted = {.size = sizeof wanted,
                                  .name = path,
                                  .weights = imported->weights,
                                  .weights_size = imported->weights_size,
                                  .borrow_weights = true};
    graft_error error;
    status = graft_graph_load_memory(loaded->runtime, imported->json, imported->json_size, &wanted,
                                     &loaded->graph, &error);
    return status == GRAFT_OK ? EXIT_DONE : complain_of(status, error.message);
#else
    (void)loaded, (void)weights_name;
    return complain(EXIT_FAILED, "%s: this build has no ONNX importer; configure says why", path);
#endif
}

static int load_by_type(model *loaded, const char *path) {
    file_type type = type_of(path);
    if (type.kind == KIND_ONNX || (type.kind == KIND_UNKNOWN && text_ends_with(path, ".onnx")))
        return model_load_onnx(loaded, path, NULL);
    if (type.kind != KIND_JSON && type.kind != KIND_UNKNOWN)
        return refuse(path, &type, "a .json graph or an .onnx model");
    graft_error error;
    graft_status status = graft_graph_load(loaded->runtime, path, NULL, &loaded->graph, &error);
    return status == GRAFT_OK ? EXIT_DONE : complain_of(status, error.message);
}

int model_load(model *loaded, const char *path) {
    double start = now_ms();
    int outcome = load_by_type(loaded, path);
    loaded->load_ms = now_ms() - start;
    return outcome;
}

void model_close(model *loaded) {
    graft_graph_destroy(loaded->graph);
#ifdef HAVE_ONNX
    graft_onnx_files_destroy(loaded->imported);
#endif
    graft_runtime_destroy(loaded->runtime);
}
