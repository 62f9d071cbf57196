/* The importer knows no shapes. Where it needs a number that follows from them, it has libgraft
 * bind the graph so far. */
#ifndef GRAFT_ONNX_PROBE_H
#define GRAFT_ONNX_PROBE_H

#include "lowering.h"

/* The graph so far, as libgraft has loaded and bound it. */
typedef struct onnx_trial {
    onnx_graph *graph;
    graft_onnx_files files;
    graft_graph *loaded;
    graft_executor *executor; /* of the last binding, if that succeeded */
    graft_error error;        /* or else its failure */
    bool has_free_axes;
} onnx_trial;

/* Loads what those named values need. Close the trial whatever the result. */
bool onnx_trial_open(onnx_trial *trial, onnx_graph *graph, onnx_value *const *outputs,
                     size_t count);

/* Gives each free axis `size`. Unless `factor` is 0, one that the options freed gets that multiple
 * of the exporter's size instead. */
bool onnx_trial_bind(onnx_trial *trial, int64_t size, int64_t factor);

void onnx_trial_close(onnx_trial *trial);

/* A larger number is reported as this. */
enum { PROBE_MOST = 1 << 30 };

typedef enum probe_result {
    PROBE_KNOWN,
    PROBE_VARIES, /* with a free axis, or with data */
    PROBE_BROKEN  /* it depends on a node that was refused, or the job has failed */
} probe_result;

/* `number`, one i64, clamped to 0..PROBE_MOST and of shape [1]. */
onnx_value *emit_clamped(lowering *l, onnx_value *number);

/* An empty tensor whose last axis has a clamped number as its size. */
onnx_value *emit_probe(lowering *l, onnx_value *clamped);

/* Finds the number of a named probe. Only a few sizes of the free axes are tried, so the graph must
 * check the number again when it is bound. */
probe_result onnx_probe(onnx_graph *graph, onnx_value *probe, int64_t *number);

#endif
