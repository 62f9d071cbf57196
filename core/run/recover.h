/* After a failed run: saying what happened, and excluding it from the next plan. */
#ifndef GRAFT_RUN_RECOVER_H
#define GRAFT_RUN_RECOVER_H

#include "run/step.h"

/* These put the run's failure into words. */
void graft_failure_describe(const run_state *run, graft_error *error);
void graft_failure_log(const run_state *run, const char *consequence);

/* Gives up the device, or adds to `excluded` with memory from `from`. */
bool graft_assign_blame(run_state *run, exclusions *excluded, region *from);

#endif
