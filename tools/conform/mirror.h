/* A stand-in with the same table as the plugin under test, which accepts all that the table admits.
 * Through it the core itself tells shapes and which row a node fits, with no foreign code run. */
#ifndef GRAFT_CONFORM_MIRROR_H
#define GRAFT_CONFORM_MIRROR_H

#include "sketch.h"

enum { ANY_ROW = -1 };

typedef struct mirror {
    graft_runtime *runtime;
    graft_row *rows;
    int first_row;
} mirror;

/* What the mirror sees of a graph's last node. */
typedef struct reflection {
    int row;
    graft_dtype dtype;
    extent shape;
    char attributes[ATTRS_BYTES]; /* those away from their defaults */
    double flops;                 /* of the whole graph */
} reflection;

/* Nodes are tried on `first_row` before the others. Only one mirror may be open at a time. */
graft_status mirror_open(mirror *glass, const plugin_table *table, int first_row,
                         graft_error *error);
void mirror_close(mirror *glass);

/* False if the graph is not valid, or the table does not admit it, or the node does no work. */
bool mirror_reflect(const mirror *glass, const sketch *graph, reflection *seen);

#endif
