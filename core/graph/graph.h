/* A graph as its file gives it: names resolved and nodes sorted, but no shape known yet. */
#ifndef GRAFT_GRAPH_H
#define GRAFT_GRAPH_H

#include "base/attrs.h"
#include "graph/store.h"

enum { GRAPH_FORMAT_VERSION = 1, MAX_NODES = 250000, MAX_PORTS = 1024 };

typedef struct graph_value {
    const char *name;
    size_t index;
    struct graph_node *producer; /* or else it is an input, or: */
    constant *constant;
    graft_tensor *type; /* of a constant */
    const char *file;   /* of a weight, which has its `constant` only if it is needed */
    bool decides_shape;
} graph_value;

typedef struct graph_node {
    const char *name;
    const char *spelling; /* of the op */
    const op_def *op;     /* NULL for a custom one */
    graph_value **inputs; /* NULL where one is left out */
    graph_value **outputs;
    size_t input_count, output_count;
    graft_attr *attrs; /* as given; see attrs.h */
    size_t attr_count;
    bool needed;        /* by an output */
    bool always_needed; /* whatever each `select` picks */
    size_t index;
    enum { UNSEEN, OPEN, SORTED } visit;
    size_t inputs_visited;
} graph_node;

typedef struct graph_port {
    graft_port port;
    graph_value *value;
} graph_port;

struct graft_graph {
    graft_runtime *runtime;
    atomic_size_t holds;
    region memory;
    store constants;
    const char *name;
    graph_port *inputs, *outputs;
    graph_node **nodes; /* each after those that it reads */
    size_t input_count, output_count, node_count, value_count;
    size_t weight_bytes;
    bool has_symbols;
    bool loose_symbols; /* bindings may disagree on them */
};

/* Whether input `index` of the node computes an attribute. */
static inline bool graft_is_parameter(const graph_node *node, size_t index) {
    return node->op && index >= node->op->max_inputs;
}

#endif
