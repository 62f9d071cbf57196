#include "graph.h"

#include <stdlib.h>

graft_status onnx_import_file(const char *path, const char *weights_name, onnx_import *result) {
    *result = (onnx_import){0};
    onnx_graph graph = {0};
    if (onnx_file_open(&graph.job, path, &graph.file))
        graph.model = onnx_parse(&graph.job, &graph.file, &onnx__model__descriptor);
    if (!graph.model || !onnx_build_graph(&graph) ||
        !onnx_write_graph(&graph, weights_name, result))
        onnx_import_free(result);
    result->message = graph.job.message.data;
    free(graph.inputs.data);
    free(graph.outputs.data);
    free(graph.attributes.data);
    free(graph.refusals.data);
    onnx_file_close(&graph.file);
    onnx_free_memory(&graph.job);
    return graph.job.status;
}

void onnx_import_free(onnx_import *result) {
    free(result->json);
    free(result->weights);
    free(result->message);
    *result = (onnx_import){0};
}
