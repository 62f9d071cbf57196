/* The state of a run, and doing one step of it. */
#ifndef GRAFT_RUN_STEP_H
#define GRAFT_RUN_STEP_H

#include "plan/plan.h"

typedef struct run_state {
    plan *plan;
    port_buffer *ports; /* inputs first */
    bool replay_failed; /* so steps are launched one by one from now on */

    enum { RUN_IDLE, RUN_ACTIVE, RUN_NEEDS_RECOVERY } stage;
    size_t next_step;
    uint32_t next_part;
    location *pending;    /* the device that may still be working */
    bool downloading;     /* its work includes a copy to the host */
    bool flushed;         /* devices have been told that every step is enqueued */
    location *unfinished; /* the device that still worked when the run was over */
    bool careful;         /* wait after every step, to find the one that fails */
    bool verifying;
    uint64_t number;        /* of runs that have succeeded before it */
    atomic_bool *cancelled; /* until a run has ended by it */

    graft_status status; /* the first failure, and who is to blame as far as is known */
    graft_reason why;
    step *failed_step;
    location *failed_location;

    /* Why a recording was given up in a call that may not log, or NULL. */
    const step *unrecorded;
    graft_status unrecorded_status;
    graft_reason unrecorded_why;
} run_state;

/* Keeps the first failure, unless a device is lost. `at` and `on` may be NULL. */
void graft_run_fail(run_state *run, graft_status status, step *at, location *on,
                    const graft_reason *why);

/* False once the run has failed or been cancelled. */
bool graft_run_goes_on(run_state *run);

/* Starts some parts of a step. Like the next two, it leaves a failure in `run`. */
void graft_step_launch(run_state *run, step *next, uint32_t first_part, uint32_t end_part);

/* Does a whole step, and waits for it. */
bool graft_step_finish(run_state *run, step *next);

/* False while the device is still working. `suspect` is the only step that it can be working on. */
bool graft_run_drain(run_state *run, bool block, step *suspect);

/* Makes devices start what they have gathered. `last`: the run will enqueue no more. */
void graft_run_flush(run_state *run, bool last);

/* Leaves the device to finish alone, if the CPU needs nothing from it. */
bool graft_run_leave_unfinished(run_state *run);

/* Whether the device must be drained before the step. */
bool graft_step_must_wait(const run_state *run, const step *next);

#endif
