/* The calls that run an executor, and that recover it after a failure. */
#include "run/run.h"
#include "api/executor.h"
#include "run/buffers.h"
#include "run/recover.h"
#include "run/replay.h"

static void begin(graft_executor *executor, stage *next, bool careful, bool verifying) {
    executor->current = next;
    next->run.number = executor->run_count;
    if (!next->previous) {
        graft_stage_withdraw(next, executor->outputs);
        graft_state_point(executor->state, next->run.ports);
    }
    graft_run_begin(&next->run, careful, verifying);
}

/* Blames no backend. */
static void fail_run(graft_executor *executor, fault *raised) {
    graft_reason why = {0};
    graft_status status = graft_conclude(false, raised, executor->memory.heap, NULL);
    graft_append(why.text, sizeof why.text, "%s", raised->error.message);
    graft_run_fail(&executor->current->run, status, NULL, NULL, &why);
}

static void begin_next_stage(graft_executor *executor) {
    run_state *done = &executor->current->run;
    fault raised = {0};
    stage *next = graft_stage_next(executor, executor->current, &raised);
    if (next && next->run.stage == RUN_IDLE) {
        begin(executor, next, done->careful, done->verifying);
    } else if (next) {
        executor->current = next; /* recording it has found a device lost */
    } else {
        fail_run(executor, &raised);
    }
}

static void commit(graft_executor *executor) {
    fault raised; /* its message is left unset: this is on the path of every run */
    raised.status = GRAFT_OK;
    raised.file = NULL;
    graft_stage_publish(executor->current, executor->outputs);
    if (graft_state_commit(executor->state, executor->outputs, &raised))
        atomic_store_explicit(&executor->run_count, executor->current->run.number + 1,
                              memory_order_relaxed);
    else
        fail_run(executor, &raised);
}

static graft_status proceed(graft_executor *executor, allowance may, graft_error *error) {
    if (may.host_work && executor->current->run.unfinished &&
        !graft_run_await(&executor->current->run, may.block))
        return GRAFT_PENDING;
    while (executor->current->run.stage == RUN_ACTIVE) {
        stage *at = executor->current;
        if (!graft_run_proceed(&at->run, may))
            return GRAFT_PENDING;
        if (at->run.status == GRAFT_OK && at->program.is_later) {
            begin_next_stage(executor);
            if (may.timed && executor->current->run.stage == RUN_ACTIVE)
                return GRAFT_PENDING;
        } else if (at->run.status == GRAFT_OK) {
            commit(executor);
        }
    }
    const run_state *run = &executor->current->run;
    if (run->status != GRAFT_OK && error)
        graft_failure_describe(run, error);
    return run->status;
}

/* The stages before the one that failed may use a device that is now given up, so all are planned
 * again, and the others that were kept are dropped. */
static bool plan_again(graft_executor *executor, fault *raised) {
    stage *failed = executor->current;
    /* If an earlier attempt failed, the blame is already placed and only plans are missing. */
    if (failed->run.failed_location) {
        if (!graft_assign_blame(&failed->run, &failed->excluded, &failed->memory))
            return false;
        failed->run.failed_location = NULL;
        executor->recoveries++;
    }
    graft_stage_forget_others(executor, failed);
    for (stage *at = failed; at; at = at->previous) {
        at->plan.basis.logs_choices = false;
        if (!graft_plan_make(&at->plan, false, raised))
            return false;
    }
    failed->run.stage = RUN_IDLE;
    failed->run.status = GRAFT_OK;
    for (stage *at = failed; at && executor->current->run.stage == RUN_IDLE; at = at->previous) {
        executor->current = at;
        graft_record_steps(&at->run);
    }
    return true;
}

graft_status graft_recover(graft_executor *executor, graft_error *error) {
    if (!executor)
        return graft_null_argument(__func__, error);
    fault raised = {.file = executor->graph->name};
    bool recovered = true;
    graft_log_unrecorded(&executor->first.run);
    os_float_state host = graft_os_enter_default_floats();
    /* Recording the new plan may find a device lost. */
    while (recovered && executor->current->run.stage == RUN_NEEDS_RECOVERY)
        recovered = plan_again(executor, &raised);
    graft_os_leave_default_floats(host);
    return graft_conclude(recovered, &raised, &executor->runtime->heap, error);
}

static graft_status accept(graft_executor *executor, const graft_input *inputs, size_t input_count,
                           const graft_output *outputs, size_t output_count, graft_error *error) {
    graft_status status = check_idle(executor, "a run", error);
    if (status != GRAFT_OK)
        return status;
    return graft_buffers_take(&executor->first.run, inputs, input_count, outputs, output_count,
                              error)
               ? graft_state_ready(executor->state, error)
               : GRAFT_INVALID;
}

static graft_status run_with_fallback(graft_executor *executor, bool leaves, graft_error *error) {
    graft_status status = GRAFT_OK;
    /* Each turn excludes something or turns careful, so this ends. */
    for (bool careful = false; status == GRAFT_OK;) {
        if (executor->current->run.stage == RUN_NEEDS_RECOVERY &&
            (status = graft_recover(executor, error)) != GRAFT_OK)
            break;
        begin(executor, &executor->first, careful, executor->options.verify);
        graft_log_unrecorded(&executor->first.run);
        proceed(executor, (allowance){.host_work = true, .block = true, .leaves = leaves}, NULL);
        run_state *run = &executor->current->run;
        if (run->stage != RUN_NEEDS_RECOVERY)
            return proceed(executor, (allowance){0}, error);
        if (!run->failed_step && run->status != GRAFT_DEVICE_LOST && !careful) {
            graft_failure_log(run, "repeating the run step by step to find the cause");
            run->stage = RUN_IDLE;
            careful = run->replay_failed = true;
        }
    }
    return status;
}

graft_status graft_run(graft_executor *executor, const graft_input *inputs, size_t input_count,
                       const graft_output *outputs, size_t output_count, graft_error *error) {
    graft_status status = accept(executor, inputs, input_count, outputs, output_count, error);
    return status == GRAFT_OK ? run_with_fallback(executor, false, error) : status;
}

graft_status graft_enqueue(graft_executor *executor, const graft_input *inputs, size_t input_count,
                           const graft_output *outputs, size_t output_count, graft_error *error) {
    graft_status status = accept(executor, inputs, input_count, outputs, output_count, error);
    return status == GRAFT_OK ? run_with_fallback(executor, true, error) : status;
}

graft_status graft_submit(graft_executor *executor, const graft_input *inputs, size_t input_count,
                          const graft_output *outputs, size_t output_count, graft_error *error) {
    graft_status status = accept(executor, inputs, input_count, outputs, output_count, error);
    if (status != GRAFT_OK || executor->current->run.stage == RUN_NEEDS_RECOVERY)
        return status != GRAFT_OK ? status : proceed(executor, (allowance){0}, error);
    begin(executor, &executor->first, false, false);
    proceed(executor, (allowance){0}, NULL);
    return GRAFT_OK;
}

graft_status graft_poll(graft_executor *executor, uint32_t microseconds, graft_error *error) {
    return executor ? proceed(executor,
                              (allowance){
                                  .host_work = true, .timed = true, .microseconds = microseconds},
                              error)
                    : graft_null_argument(__func__, error);
}

graft_status graft_wait(graft_executor *executor, graft_error *error) {
    return executor ? proceed(executor, (allowance){.host_work = true, .block = true}, error)
                    : graft_null_argument(__func__, error);
}

void graft_cancel(graft_executor *executor) {
    if (executor)
        atomic_store(&executor->cancelled, true);
}
