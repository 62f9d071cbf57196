/* Recording consecutive steps on a device, so that a run enqueues them with one call. */
#ifndef GRAFT_RUN_REPLAY_H
#define GRAFT_RUN_REPLAY_H

#include "run/step.h"

/* After a plan is made. Here and below, a lost device is left in `run`. */
void graft_record_steps(run_state *run);

/* After the caller's buffers on a device have moved. It is part of graft_submit, so a failure waits
 * for graft_log_unrecorded, which must come before the plan is made again. */
void graft_amend_recordings(run_state *run);
void graft_log_unrecorded(run_state *run);

/* Enqueues the recording that begins with this step. */
void graft_replay(run_state *run, const step *first);

#endif
