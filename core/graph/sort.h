/* Putting a graph's nodes in an order that can run, and finding what depends on what. */
#ifndef GRAFT_GRAPH_SORT_H
#define GRAFT_GRAPH_SORT_H

#include "graph/graph.h"

/* Sets each node's `needed` and each value's `decides_shape` too. A cycle is a fault. */
bool graft_graph_sort(graft_graph *graph, fault *raised);

#endif
