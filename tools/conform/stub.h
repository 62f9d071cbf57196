/* A stand-in with the same table as the plugin under test, which accepts all that the table admits.
 * Through it the core itself tells shapes and which row a node fits, with no foreign code run. */
#ifndef GRAFT_CONFORM_STUB_H
#define GRAFT_CONFORM_STUB_H

#include "graph_spec.h"

enum { ANY_ROW = -1 };

typedef struct stub_backend {
    graft_runtime *runtime;
    graft_row *rows;
    int first_row;
} stub_backend;

/* What the stub sees of a graph's last node. */
typedef struct node_summary {
    int row;
    graft_dtype dtype;
    extent shape;
    char attributes[ATTRS_BYTES]; /* those away from their defaults */
    double flops;                 /* of the whole graph */
} node_summary;

/* Nodes are tried on `first_row` before the others. Only one stub may be open at a time. */
graft_status stub_open(stub_backend *stub, const plugin_table *table, int first_row,
                       graft_error *error);
void stub_close(stub_backend *stub);

/* False if the graph is not valid, or the table does not admit it, or the node does no work. */
bool stub_describe(const stub_backend *stub, const graph_spec *graph, node_summary *seen);

/* False if a term of the row names neither an attribute of its op nor a property. */
bool stub_knows_terms(const stub_backend *stub, const plugin_row *row, graft_error *error);

#endif
