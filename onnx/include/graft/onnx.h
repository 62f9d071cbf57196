/* libgraft-onnx: makes a Graft graph of an ONNX model. docs/onnx.md says what it accepts.
 *
 * The rules at the top of graft.h hold here too. All memory comes from the runtime's allocator, and
 * counts towards its `memory_limit`. GRAFT_UNSUPPORTED means a valid model with parts that Graft
 * lacks, which the message lists. GRAFT_INVALID and GRAFT_IO_ERROR mean a bad file. */
#ifndef GRAFT_ONNX_H
#define GRAFT_ONNX_H

#include <graft/graft.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A shape for one of the model's inputs. A size of -1 leaves that axis free. */
typedef struct graft_onnx_shape {
    const char *input; /* NULL for a model's only input */
    size_t rank;
    int64_t dims[GRAFT_MAX_RANK];
} graft_onnx_shape;

typedef struct graft_onnx_options {
    uint32_t size;
    const char *name;         /* stands for the model in messages; the default is its path */
    const char *weights_name; /* what the graph calls its weights file; "model.safetensors" */

    /* A list of what is unsupported may be too long for graft_error, which then lacks its middle.
     * When the model cannot be converted, this is called once with the whole message. */
    void (*on_failure)(void *user, const char *message);
    void *user;

    /* GRAFT_F16 or GRAFT_I8 stores the large weights in that type, which changes the results. */
    graft_dtype weight_type;

    /* Names of values, to be the outputs in place of the model's own. What they do not need is
     * dropped, and so are such inputs unless `keep_inputs` is set. */
    const char *const *outputs;
    size_t output_count;
    bool keep_inputs;

    /* These replace the shapes that the model declares. Freeing an axis, like a loop whose count
     * follows from shapes, needs the plugin cpu_ref in the runtime. */
    const graft_onnx_shape *shapes;
    size_t shape_count;

    /* For the calls that load: other ports or another checkpoint, as for graft_graph_load. */
    const graft_graph_options *graph;
} graft_onnx_options;

/* Loads a model, with any external data from its folder. The caller owns the graph, which has its
 * own copy of the weights. For a moment the call holds them twice. */
GRAFT_EXPORT graft_status graft_onnx_load(graft_runtime *runtime, const char *path,
                                          const graft_onnx_options *options, graft_graph **graph,
                                          graft_error *error);

/* As graft_onnx_load, from memory. It opens no file, so it refuses a model with external data. */
GRAFT_EXPORT graft_status graft_onnx_load_memory(graft_runtime *runtime, const void *model,
                                                 size_t model_size,
                                                 const graft_onnx_options *options,
                                                 graft_graph **graph, graft_error *error);

/* The two files of a converted model, to store or to give to graft_graph_load_memory. */
typedef struct graft_onnx_files {
    uint32_t size;
    const char *json; /* ends in a NUL that `json_size` does not count */
    size_t json_size;
    const void *weights; /* a safetensors file, aligned for `borrow_weights`; NULL if none */
    size_t weights_size;
} graft_onnx_files;

/* As the two calls above, but they give the files and do not load them. The caller destroys the
 * files before the runtime, and after any graph that borrows the weights. */
GRAFT_EXPORT graft_status graft_onnx_convert(graft_runtime *runtime, const char *path,
                                             const graft_onnx_options *options,
                                             graft_onnx_files **files, graft_error *error);
GRAFT_EXPORT graft_status graft_onnx_convert_memory(graft_runtime *runtime, const void *model,
                                                    size_t model_size,
                                                    const graft_onnx_options *options,
                                                    graft_onnx_files **files, graft_error *error);

GRAFT_EXPORT void graft_onnx_files_destroy(graft_onnx_files *files);

#ifdef __cplusplus
}
#endif
#endif
