/* A runtime and the graph of the model that the command line names. */
#ifndef GRAFT_TOOLS_MODEL_H
#define GRAFT_TOOLS_MODEL_H

#include "../common/system.h"
#include "options.h"

#include <graft/onnx.h>

typedef struct model {
    graft_runtime *runtime;
    graft_graph *graph;
    graft_onnx_files *imported; /* the graph borrows its weights */
    size_t lent_bytes;          /* weights that the graph borrows */
    double load_ms;
} model;

/* How to load a model. All zero loads it as it is; sizes and hooks need not be set. */
typedef struct model_request {
    graft_graph_options graph;
    graft_onnx_options onnx;
    bool shapes_only_if_needed; /* onnx.shapes are tried once the model is refused without them */
} model_request;

/* These complain and return an exit status. Call model_close in any case. */
int model_open_runtime(model *loaded, const options *given);
int model_load(model *loaded, const char *path, const model_request *request);
int model_load_onnx(model *loaded, const char *path, const model_request *request);

/* Keeps the runtime. */
void model_unload(model *loaded);
void model_close(model *loaded);

#endif
