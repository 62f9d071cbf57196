/* Showing nodes to a plugin's prepare, and taking its answer. */
#ifndef GRAFT_PLAN_OFFER_H
#define GRAFT_PLAN_OFFER_H

#include "plan/plan.h"

/* GRAFT_OK gives a step that holds a kernel, and has yet to join the plan. Any other status is a
 * refusal. Each node has the `row` and `as_f16` of this backend. */
graft_status graft_offer(plan *planned, candidate *to, placement *const *nodes, size_t count,
                         bool insist, step **accepted, graft_reason *reason);

void graft_step_release(step *prepared);

/* Takes back the offers that were made since `before` was copied from the plan. */
void graft_offers_undo(plan *planned, const plan *before);

#endif
