/* Which float type a graph computes each value in, so that a checkpoint may store another. */
#ifndef GRAFT_GRAPH_FLOAT_TYPES_H
#define GRAFT_GRAPH_FLOAT_TYPES_H

#include "graph/graph.h"

/* Gives each float weight the type of the values that it is computed with. A graph whose types
 * already agree is left as it is. `sources` lists the constants and the weights. Returns each
 * value's float type by its index, with 0 where it has none or the graph does not show it. */
const graft_dtype *graft_settle_float_types(const graft_graph *graph, const list *sources,
                                            region *scratch);

#endif
