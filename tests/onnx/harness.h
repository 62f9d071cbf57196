/* Imports a model file and runs it once, as a host would. */
#ifndef GRAFT_TESTS_ONNX_HARNESS_H
#define GRAFT_TESTS_ONNX_HARNESS_H

#include "onnx/tensor.h"
#include "plain_memory.h"

#include <graft/onnx.h>

enum { MAX_PORTS = 16 };

/* What a conversion gave: its files, or else the whole message of its failure. */
typedef struct onnx_import {
    const char *json;
    size_t json_size;
    const void *weights;
    size_t weights_size;
    char *message;
    graft_runtime *runtime;
    graft_onnx_files *files;
} onnx_import;

/* Whatever the status, the caller frees `import`. */
graft_status onnx_import_file(const char *path, onnx_import *import);
void onnx_import_free(onnx_import *import);

/* Its tensors lie in the job's memory. */
typedef struct model_run {
    onnx_job job;
    graft_onnx_options options;
    const onnx_tensor *inputs[MAX_PORTS];
    size_t input_count;
    const void *weights; /* in place of the model's own, unless NULL */
    size_t weights_size;
    const onnx_tensor *outputs[MAX_PORTS];
    size_t output_count;
} model_run;

/* Fills in the outputs; or returns false, with the cause in the job. */
bool harness_run(model_run *run, graft_runtime *runtime, const char *path, const char *backends);

/* Whether types and shapes are equal, integers too, and floats within `relative` of the expected
 * one plus `absolute`. If not, the job says where they differ. */
bool harness_agree(onnx_job *job, const onnx_tensor *got, const onnx_tensor *expected,
                   double relative, double absolute);

void harness_free(model_run *run);

#endif
