/* Cutting a graph at the values that a host names. */
#ifndef GRAFT_GRAPH_CUT_H
#define GRAFT_GRAPH_CUT_H

#include "graph/graph.h"

/* Makes an input of each value that is not one yet; `graph->inputs` has room for them. `named` has
 * the types that the host states, and `floats` is from graft_settle_float_types. */
bool graft_add_inputs(graft_graph *graph, const graph_port *named, size_t count,
                      const graft_dtype *floats, fault *raised);

/* For a sorted graph: by each value's index, whether it is an output or a needed node reads it. */
bool *graft_find_needed_values(const graft_graph *graph, region *from);

void graft_drop_inputs(graft_graph *graph, const bool *needed);

#endif
