/* Dropping a concatenation by having its inputs written where its output lies. */
#ifndef GRAFT_PLAN_CONCAT_H
#define GRAFT_PLAN_CONCAT_H

#include "plan/plan.h"

void graft_drop_concatenations(plan *planned);

#endif
