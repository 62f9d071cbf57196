/* A run: a flat loop over the plan's steps, which can stop between any two and go on later. */
#ifndef GRAFT_RUN_RUN_H
#define GRAFT_RUN_RUN_H

#include "run/step.h"

/* How far one call may go. */
typedef struct allowance {
    bool host_work; /* may do steps on the CPU */
    bool block;     /* may wait for a device */
    bool leaves;    /* may end the run while a device still works on it */
    bool timed;     /* without this the clock is never read */
    uint32_t microseconds;
    double deadline;
} allowance;

/* Points the steps at the run's `ports`, and goes back to the first. */
void graft_run_begin(run_state *run, bool careful, bool verifying);

/* After a run that left a device working. True once that has finished. */
bool graft_run_await(run_state *run, bool block);

/* Goes as far as it may. True once the run is over, with its outcome in `status`. */
bool graft_run_proceed(run_state *run, allowance may);

#endif
