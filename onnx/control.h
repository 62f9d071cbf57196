/* What the inlining of an If, a function, a Loop or a Scan works with. */
#ifndef GRAFT_ONNX_CONTROL_H
#define GRAFT_ONNX_CONTROL_H

#include "lowering.h"
#include "scope.h"

typedef struct control {
    lowering l; /* emits the nodes around the bodies */
    const onnx_scope *scope;
    onnx_node *named; /* the newest node that has its names */
} control;

/* ---- control.c ---- */

/* Names what `c->l` has emitted, which a body or a probe needs before it reads that. */
void control_name_nodes(control *c);

/* The subgraph of that attribute, if it has these counts; otherwise NULL, and the job has failed.
 */
const Onnx__Graph *control_body(control *c, const char *name, size_t inputs, size_t outputs);

/* Lowers a subgraph once, and returns its outputs; or NULL, after a failure. If `used` is not NULL,
 * it says which outputs to compute, and the others are NULL. */
onnx_value **control_inline(control *c, const Onnx__Graph *body, const char *prefix,
                            onnx_value *const *inputs, const bool *used);

/* 1 or 0 if the file states the value, and otherwise -1. */
int control_truth(const onnx_value *condition);

onnx_value *control_select(control *c, onnx_value *condition, onnx_value *a, onnx_value *b);

/* Makes `value` the ONNX node's output `index`. */
void control_give(control *c, size_t index, onnx_value *value);

/* ---- loops.c ---- */

void control_loop(control *c);
void control_scan(control *c);

#endif
