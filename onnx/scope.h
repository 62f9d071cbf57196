/* The names of one ONNX graph: the model's, or one use of a subgraph or a function. The graph that
 * is built is flat, so each use gives its values names of their own there. */
#ifndef GRAFT_ONNX_SCOPE_H
#define GRAFT_ONNX_SCOPE_H

#include "graph.h"

/* Starts with its first members set and the rest zero, and must not move. */
typedef struct onnx_scope {
    onnx_graph *graph;
    const Onnx__Graph *body;
    const struct onnx_scope *outer; /* of a subgraph, which may read its names */
    const char *prefix;             /* of its names in the flat graph, or NULL */
    const Onnx__Function *function; /* the one that it lies in, or NULL */
    const Onnx__Node *call;         /* of that function */

    onnx_names entries;
    struct onnx_visit *visits; /* one for each node */
    struct onnx_visit *unread; /* needed nodes whose inputs are not wanted yet */
    const Onnx__Node **sorted; /* the needed nodes, under the flat graph's names */
    size_t sorted_count;
} onnx_scope;

/* These are called in this order. After a failure each does nothing. */

/* Gives one of the body's inputs a value, or NULL for an input that is left out. */
void onnx_scope_bind(onnx_scope *scope, const char *name, onnx_value *value);

/* Declares the body's other names. */
void onnx_scope_declare(onnx_scope *scope);

/* Asks for a value, which has its type once the scope is lowered. NULL after a failure. */
onnx_value *onnx_scope_want(onnx_scope *scope, const char *name);

/* Finds the nodes that the wanted values need, and puts producers first. */
void onnx_scope_sort(onnx_scope *scope);

void onnx_scope_lower(onnx_scope *scope);

/* ---- control.c ---- */

void onnx_declare_functions(onnx_graph *graph);

/* Inlines an If, a Loop, a Scan or a call of a function. False if the node is none of these. */
bool onnx_inline_node(const onnx_scope *scope, const Onnx__Node *proto);

#endif
