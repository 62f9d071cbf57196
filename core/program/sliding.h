/* State that slides: a history to which each run appends a block, and whose oldest block it drops.
 *
 * The executor keeps such a history in a longer buffer, and moves along it. The concatenation then
 * only writes the new block, and the slice does nothing. In place of the state's output, its port
 * holds the whole window. */
#ifndef GRAFT_PROGRAM_SLIDING_H
#define GRAFT_PROGRAM_SLIDING_H

#include "program/program.h"

/* Sets `window_port` on each concatenation that can work so, and drops its slice. */
bool graft_find_sliding_state(program *built);

/* The layout in which the concatenation's axis varies slowest, so that a window is dense. */
graft_layout graft_window_layout(const node *concat);

/* The input that an output feeds, or the reverse. The port must be bound as state. */
size_t graft_state_partner(const program *bound, size_t port);

#endif
