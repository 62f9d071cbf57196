/* The importer knows no shapes. Where it needs a number that follows from them, it has libgraft
 * bind the graph so far. */
#ifndef GRAFT_ONNX_PROBE_H
#define GRAFT_ONNX_PROBE_H

#include "lowering.h"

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
