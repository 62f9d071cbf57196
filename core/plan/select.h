/* Choosing a backend for a node, and recording why the ones before it were passed over. */
#ifndef GRAFT_PLAN_SELECT_H
#define GRAFT_PLAN_SELECT_H

#include "plan/plan.h"

/* Whether a refusal with this status is a mishap, and not anybody's choice. */
static inline bool graft_is_failure(graft_status status) {
    return status != GRAFT_UNSUPPORTED && status != GRAFT_DEFERRED;
}

/* Gives a step, which has yet to join the plan, for the node and any that were fused with it. If
 * `near` is not NULL, the backends that work at its two locations are asked first. */
step *graft_select(plan *planned, placement *first, const location *const *near, fault *raised);

/* Logs each move to a later backend. A plan that is given up logs none. */
void graft_log_refusals(const plan *planned);

#endif
