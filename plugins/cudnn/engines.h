/* Choosing among the engines that cuDNN's heuristics offer. The GPU's context must be current. */
#ifndef DNN_ENGINES_H
#define DNN_ENGINES_H

#include "plan.h"

/* Fills a plan whose problem is set. Its engine is the fastest of the first `most_timed` that are
 * accurate enough, deterministic, compiled, not known to be bad, within the workspace cap, and that
 * get through a trial run. After a failure the plan holds no descriptors. */
graft_status dnn_choose_engine(dnn_lane *lane, dnn_plan *plan, int most_timed,
                               graft_reason *reason);

/* The attribute or property without which a refused problem would have an engine, or NULL. */
const char *dnn_blame(dnn_lane *lane, const dnn_problem *problem);

#endif
