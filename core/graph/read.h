/* From a graph's JSON to its values and nodes. */
#ifndef GRAFT_GRAPH_READ_H
#define GRAFT_GRAPH_READ_H

#include "graph/graph.h"
#include "graph/safetensors.h"

/* `open` is called with the file's name, or NULL if it names none. */
typedef struct weights_source {
    safetensors file;
    bool (*open)(struct weights_source *self, const char *name, region *scratch, fault *raised);
} weights_source;

bool graft_graph_read(graft_graph *graph, const cJSON *json, weights_source *weights,
                      fault *raised);

#endif
