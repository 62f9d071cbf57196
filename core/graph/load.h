/* Reading a graph's file. */
#ifndef GRAFT_GRAPH_LOAD_H
#define GRAFT_GRAPH_LOAD_H

#include "graph/graph.h"

/* Fills an empty graph from the file at `path`, or if that is NULL from `text`. */
bool graft_graph_fill(graft_graph *graph, const char *path, const char *text, size_t size,
                      const graft_graph_options *options, fault *raised);

#endif
