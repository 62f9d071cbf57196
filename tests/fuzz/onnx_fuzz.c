/* Any bytes are either refused with a message, or become a graph. That graph is then loaded,
 * planned and run, which may fail but must do so cleanly. */
#define _GNU_SOURCE
#include "../../tools/onnx/import.h"
#include "fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    onnx_import import;
    bool imported = import_bytes(data, size, &import) == GRAFT_OK;
    if (imported ? strlen(import.json) != import.json_size : !import.message || import.json)
        abort();
    if (imported)
        fuzz_exercise(import.json, import.json_size, import.weights, import.weights_size);
    onnx_import_free(&import);
    return 0;
}
