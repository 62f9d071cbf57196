/* Running step by step while watching what each does to memory. compare.h judges the numbers. */
#ifndef GRAFT_RUN_VERIFY_H
#define GRAFT_RUN_VERIFY_H

#include "run/step.h"

/* Runs every step, checking each. A failure is left in `run`. */
void graft_run_verified(run_state *run);

#endif
