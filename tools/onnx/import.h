/* Lowers an ONNX model to a Graft graph and its weights, in memory. */
#ifndef GRAFT_TOOLS_ONNX_IMPORT_H
#define GRAFT_TOOLS_ONNX_IMPORT_H

#include <graft/graft.h>

typedef struct onnx_import {
    char *json; /* the graph, laid out for reading; ends in a NUL that json_size does not count */
    size_t json_size;
    void *weights; /* a safetensors file whose tensors are aligned for borrowing, or NULL */
    size_t weights_size;
    char *message; /* after a failure: the cause, listing every unsupported node */
} onnx_import;

/* `weights_name` is what the graph calls its weights file. GRAFT_UNSUPPORTED is a valid model that
 * Graft cannot express; GRAFT_INVALID and GRAFT_IO_ERROR are a bad file. Whatever the status, the
 * caller frees `result` with onnx_import_free. */
graft_status onnx_import_file(const char *path, const char *weights_name, onnx_import *result);

void onnx_import_free(onnx_import *result);

#endif
