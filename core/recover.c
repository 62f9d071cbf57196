/* After a failed run: saying what happened, banning it, and planning again. */
#include "executor.h"

void graft_failure_describe(const graft_executor *executor, graft_error *error) {
    const run_state *run = &executor->run;
    const step *at = run->failed_step;
    char *text = error->message;
    text[0] = '\0';
    if (at && at->kind == STEP_KERNEL)
        graft_append(text, sizeof *error, "node '%.200s' on %s: ", at->nodes[0]->bound.name,
                     at->by->name);
    else if (run->failed_site && run->failed_site->device)
        graft_append(text, sizeof *error, "device '%s': ", run->failed_site->domain);
    if (run->status != GRAFT_INVALID && run->status != GRAFT_CANCELLED)
        graft_append(text, sizeof *error, "%s: ", graft_status_name(run->status));
    graft_append(text, sizeof *error, "%s", run->why.text);
}

void graft_failure_log(const graft_executor *executor, const char *consequence) {
    graft_error said;
    graft_failure_describe(executor, &said);
    graft_log(executor->runtime, GRAFT_LOG_WARNING, "%s; %s", said.message, consequence);
}

static ban *add_ban(graft_executor *executor, ban **to, const candidate *of) {
    ban *added = NEW(&executor->memory, ban, 1);
    if (!added)
        return NULL;
    *added = (ban){.next = *to, .of = of, .status = executor->run.status, .why = executor->run.why};
    return *to = added;
}

/* A fused step with a wrong result is first taken apart, so that the blame falls on one node. */
static bool ban_step(graft_executor *executor, const step *failed) {
    size_t count = failed->call.node_count;
    bool fusion_only = count > 1 && executor->run.status == GRAFT_MISMATCH;
    if (graft_is_op(&failed->nodes[0]->bound, "convert"))
        return add_ban(executor, &failed->by->convert_ban, failed->by);
    for (size_t i = 0; i < count; i++) {
        node *each = failed->nodes[i];
        for (ban *earlier = each->bans; earlier; earlier = earlier->next)
            if (earlier->fusion && earlier->of == failed->by)
                earlier->fusion->explained = true;
        if (!add_ban(executor, &each->bans, failed->by))
            return false;
        each->bans->fusion = fusion_only ? failed->nodes[0]->bans : NULL;
    }
    return true;
}

static bool assign_blame(graft_executor *executor) {
    run_state *run = &executor->run;
    const step *failed = run->failed_step;
    bool whole_device = run->failed_site->device && (run->status == GRAFT_DEVICE_LOST || !failed ||
                                                     failed->kind != STEP_KERNEL);
    if (whole_device)
        graft_site_fail(executor, run->failed_site, run->status, &run->why);
    else if (ban_step(executor, failed))
        graft_failure_log(executor, "placing it again");
    else
        return false;
    run->failed_step = NULL;
    executor->recoveries++;
    return true;
}

graft_status graft_recover(graft_executor *executor, graft_error *error) {
    if (!executor)
        return graft_null_argument(__func__, error);
    if (executor->run.stage != RUN_NEEDS_RECOVERY)
        return GRAFT_OK;
    /* If an earlier attempt failed, the blame is already placed and only the plan is missing. */
    fault raised = {.file = executor->graph->name};
    os_float_state host = graft_os_enter_default_floats();
    bool recovered = (!executor->plan.complete || assign_blame(executor)) &&
                     graft_plan_make(executor, false, &raised);
    graft_os_leave_default_floats(host);
    if (recovered) {
        executor->run.stage = RUN_IDLE;
        executor->run.status = GRAFT_OK;
    }
    return graft_conclude(recovered, &raised, &executor->runtime->heap, error);
}
