/* Any bytes are either refused with a message, or become a graph. That graph is then loaded and
 * bound to its shapes, which may fail but must do so cleanly. */
#define _GNU_SOURCE
#include "../../tools/onnx/import.h"
#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MEMORY_LIMIT = 16 << 20 };

/* The model's folder is one of its own, so external data can name no other file. */
static graft_status import_bytes(const uint8_t *data, size_t size, onnx_import *import) {
    char folder[] = P_tmpdir "/onnx_fuzz-XXXXXX";
    char path[sizeof folder + sizeof "/m"];
    if (!mkdtemp(folder))
        abort();
    snprintf(path, sizeof path, "%s/m", folder);
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(data, 1, size, file) != size || fclose(file) != 0)
        abort();
    graft_status status = onnx_import_file(path, "model.safetensors", import);
    remove(path);
    rmdir(folder);
    return status;
}

static void load_and_bind(const onnx_import *import) {
    graft_runtime_options limits = {.size = sizeof limits, .threads = 1};
    limits.no_default_plugins = true;
    limits.memory_limit = MEMORY_LIMIT;
    graft_runtime *runtime = NULL;
    if (graft_runtime_create(&limits, &runtime, NULL) != GRAFT_OK ||
        graft_plugin_register(runtime, graft_cpu_ref_entry, NULL) != GRAFT_OK)
        abort();
    graft_graph_options options = {sizeof options, NULL, import->weights, import->weights_size,
                                   true};
    graft_graph *graph = NULL;
    graft_executor *executor = NULL;
    if (graft_graph_load_memory(runtime, import->json, import->json_size, &options, &graph, NULL) ==
        GRAFT_OK)
        graft_executor_create(graph, NULL, &executor, NULL);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    onnx_import import;
    bool imported = import_bytes(data, size, &import) == GRAFT_OK;
    if (imported ? strlen(import.json) != import.json_size : !import.message || import.json)
        abort();
    if (imported)
        load_and_bind(&import);
    onnx_import_free(&import);
    return 0;
}
