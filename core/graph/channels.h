/* Where a graph's inputs and outputs have their channels, if they are images. */
#ifndef GRAFT_CHANNELS_H
#define GRAFT_CHANNELS_H

#include "graph/graph.h"

/* Axes, counted from the end. */
enum { CHANNELS_FIRST = -3, CHANNELS_LAST = -1 };

static inline bool graft_is_channel_count(int64_t size) {
    return size == 1 || size == 3 || size == 4;
}

/* Sets each port's `channel_axis` from the ops around it, or else from the inputs' declared shapes.
 * The nodes must be sorted. */
bool graft_find_channel_axes(graft_graph *graph);

#endif
