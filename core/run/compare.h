/* Judging a step's result against the reference. */
#ifndef GRAFT_RUN_COMPARE_H
#define GRAFT_RUN_COMPARE_H

#include "plan/plan.h"

/* Compares a step's outputs with the reference's on the same inputs, and notes the error in the
 * step. `seen` has each operand's values on the host, or NULL `data` for the step's own values. */
graft_status graft_compare_step(plan *planned, step *judged, const graft_tensor *seen, size_t count,
                                region *scratch, graft_reason *why);

/* The reference for a custom op: a plugin on the host that defines it and has a row for the node,
 * other than the one that runs it or one that has failed at it. NULL if there is none. */
candidate *graft_find_definer(plan *planned, const step *runs, const node *custom);

#endif
