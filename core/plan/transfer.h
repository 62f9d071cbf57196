/* Getting each value to the location, layout and type in which a step needs it. */
#ifndef GRAFT_PLAN_TRANSFER_H
#define GRAFT_PLAN_TRANSFER_H

#include "plan/plan.h"

/* Adds a step to the plan, after the conversions and copies that its inputs need. */
bool graft_step_join(plan *planned, step *joining, fault *raised);

/* In place of a step for a concatenation onto sliding state: copies the new block to its end. */
bool graft_window_join(plan *planned, const node *concat, fault *raised);

/* Before the first step and after the last: these tie the ports' values to the caller's buffers. */
bool graft_ports_enter(plan *planned);
bool graft_ports_leave(plan *planned, fault *raised);

#endif
