/* The calls that run an executor, and that recover it after a failure. */
#include "run/run.h"
#include "api/executor.h"
#include "run/buffers.h"
#include "run/recover.h"
#include "run/replay.h"

static graft_status proceed(graft_executor *executor, allowance may, graft_error *error) {
    if (!graft_run_proceed(&executor->run, may))
        return GRAFT_PENDING;
    if (executor->run.status != GRAFT_OK && error)
        graft_failure_describe(&executor->run, error);
    return executor->run.status;
}

static bool plan_again(graft_executor *executor, fault *raised) {
    run_state *run = &executor->run;
    /* If an earlier attempt failed, the blame is already placed and only the plan is missing. */
    if (executor->plan.complete && !graft_assign_blame(run, &executor->excluded, &executor->memory))
        return false;
    executor->recoveries += executor->plan.complete;
    executor->plan.basis.logs_choices = false;
    if (!graft_plan_make(&executor->plan, false, raised))
        return false;
    run->stage = RUN_IDLE;
    run->status = GRAFT_OK;
    graft_record_steps(run);
    return true;
}

graft_status graft_recover(graft_executor *executor, graft_error *error) {
    if (!executor)
        return graft_null_argument(__func__, error);
    fault raised = {.file = executor->graph->name};
    bool recovered = true;
    os_float_state host = graft_os_enter_default_floats();
    /* Recording the new plan may find a device lost. */
    while (recovered && executor->run.stage == RUN_NEEDS_RECOVERY)
        recovered = plan_again(executor, &raised);
    graft_os_leave_default_floats(host);
    return graft_conclude(recovered, &raised, &executor->runtime->heap, error);
}

static graft_status accept(graft_executor *executor, const graft_input *inputs, size_t input_count,
                           const graft_output *outputs, size_t output_count, graft_error *error) {
    if (!executor)
        return graft_null_argument("a run", error);
    if (executor->run.stage == RUN_ACTIVE)
        return graft_misuse("a run is still under way: finish it with graft_poll or graft_wait",
                            error);
    return graft_buffers_take(&executor->run, inputs, input_count, outputs, output_count, error)
               ? GRAFT_OK
               : GRAFT_INVALID;
}

graft_status graft_run(graft_executor *executor, const graft_input *inputs, size_t input_count,
                       const graft_output *outputs, size_t output_count, graft_error *error) {
    graft_status status = accept(executor, inputs, input_count, outputs, output_count, error);
    /* Each turn exclusions something or turns careful, so this ends. */
    for (bool careful = false; status == GRAFT_OK;) {
        run_state *run = &executor->run;
        if (run->stage == RUN_NEEDS_RECOVERY &&
            (status = graft_recover(executor, error)) != GRAFT_OK)
            break;
        graft_run_begin(&executor->run, careful, executor->options.verify);
        proceed(executor, (allowance){.host_work = true, .block = true}, NULL);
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

graft_status graft_submit(graft_executor *executor, const graft_input *inputs, size_t input_count,
                          const graft_output *outputs, size_t output_count, graft_error *error) {
    graft_status status = accept(executor, inputs, input_count, outputs, output_count, error);
    if (status != GRAFT_OK || executor->run.stage == RUN_NEEDS_RECOVERY)
        return status != GRAFT_OK ? status : proceed(executor, (allowance){0}, error);
    graft_run_begin(&executor->run, false, false);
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
        atomic_store(&executor->run.cancelled, true);
}
