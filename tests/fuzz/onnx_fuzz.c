/* Any bytes are either refused with a message, or become a graph. That graph is then loaded,
 * planned and run, which may fail but must do so cleanly. */
#define _GNU_SOURCE
#include "fuzz.h"

#include <graft/onnx.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Only a model with a path looks for external data. Its folder is one of its own, so that it can
 * name no other file. */
static graft_status convert_as_file(graft_runtime *runtime, const uint8_t *data, size_t size,
                                    graft_onnx_files **files, graft_error *error) {
    char folder[] = P_tmpdir "/onnx_fuzz-XXXXXX";
    char path[sizeof folder + sizeof "/m"];
    if (!mkdtemp(folder))
        abort();
    snprintf(path, sizeof path, "%s/m", folder);
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(data, 1, size, file) != size || fclose(file) != 0)
        abort();
    graft_status status = graft_onnx_convert(runtime, path, NULL, files, error);
    remove(path);
    rmdir(folder);
    return status;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    graft_runtime *runtime = fuzz_runtime();
    graft_onnx_files *files = NULL;
    graft_error error = {""};
    static const graft_dtype weight_types[] = {0, 0, GRAFT_F16, GRAFT_I8};
    graft_onnx_options options = {sizeof options, .weight_type = weight_types[size % 4]};
    graft_status status = graft_onnx_convert_memory(runtime, data, size, &options, &files, &error);
    if (strstr(error.message, "external data"))
        status = convert_as_file(runtime, data, size, &files, &error);
    if (status == GRAFT_OK ? strlen(files->json) != files->json_size : !*error.message || files)
        abort();
    if (files)
        fuzz_exercise(files->json, files->json_size, files->weights, files->weights_size);
    graft_onnx_files_destroy(files);
    return 0;
}
