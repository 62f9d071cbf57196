/* Parts of a graph's JSON. Each gives a message where the item has the wrong form. */
#ifndef GRAFT_GRAPH_FIELDS_H
#define GRAFT_GRAPH_FIELDS_H

#include "graph/graph.h"
#include "graph/json.h"

const char *graft_read_name(const cJSON *item, const char *what, region *from, fault *raised);
bool graft_read_type(const cJSON *dtype, const cJSON *shape, graft_port *type, region *symbols,
                     fault *raised);
constant *graft_read_values(const cJSON *values, const graft_tensor *type, store *into,
                            fault *raised);
bool graft_read_attr(const cJSON *item, graft_attr *attr, region *from, fault *raised);

#endif
