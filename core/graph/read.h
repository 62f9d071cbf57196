/* From a graph's JSON to its values and nodes. */
#ifndef GRAFT_GRAPH_READ_H
#define GRAFT_GRAPH_READ_H

#include "graph/graph.h"
#include "graph/json.h"

/* Gives it sorted, with the ports that `options` ask for and the weights that those need. `path` is
 * the graph's file, or NULL. */
bool graft_graph_read(graft_graph *graph, const cJSON *json, const char *path,
                      const graft_graph_options *options, fault *raised);

#endif
