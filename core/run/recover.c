#include "run/recover.h"

void graft_failure_describe(const run_state *run, graft_error *error) {
    const step *at = run->failed_step;
    char *text = error->message;
    text[0] = '\0';
    if (at && at->by)
        graft_append(text, sizeof *error, "node '%.200s' on %s: ", at->nodes[0]->node->bound.name,
                     at->by->name);
    else if (run->failed_location && run->failed_location->device)
        graft_append(text, sizeof *error, "device '%s': ", run->failed_location->domain);
    if (run->status != GRAFT_INVALID && run->failed_location)
        graft_append(text, sizeof *error, "%s: ", graft_status_name(run->status));
    graft_append(text, sizeof *error, "%s", run->why.text);
}

void graft_failure_log(const run_state *run, const char *consequence) {
    graft_error said;
    graft_failure_describe(run, &said);
    graft_log(run->plan->basis.order->runtime, GRAFT_LOG_WARNING, "%s; %s", said.message,
              consequence);
}

/* A fused step with a wrong result is first taken apart, so that the blame falls on one node. */
static bool exclude_step(const run_state *run, exclusions *excluded, region *from) {
    const step *failed = run->failed_step;
    size_t count = failed->call.node_count;
    exclusion *added = NEW(from, exclusion, count);
    if (!excluded->of_nodes)
        excluded->of_nodes = NEW(from, exclusion *, run->plan->basis.program->node_count);
    if (!added || !excluded->of_nodes)
        return false;
    for (size_t i = 0; i < count; i++) {
        size_t index = failed->nodes[i]->node->index;
        exclusion **first = index == NONE ? &excluded->of_conversions : &excluded->of_nodes[index];
        for (exclusion *earlier = *first; earlier; earlier = earlier->next)
            if (earlier->fusion && earlier->of == failed->by)
                earlier->fusion->explained = true;
        added[i] = (exclusion){*first, failed->by, run->status, run->why,
                               .fusion = count > 1 && run->status == GRAFT_MISMATCH ? added : NULL};
        *first = &added[i];
    }
    return true;
}

bool graft_assign_blame(run_state *run, exclusions *excluded, region *from) {
    const step *failed = run->failed_step;
    if (run->failed_location->device &&
        (run->status == GRAFT_DEVICE_LOST || !failed || !failed->by))
        graft_location_fail(run->plan->basis.order, run->failed_location, run->status, &run->why);
    else if (exclude_step(run, excluded, from))
        graft_failure_log(run, "placing it again");
    else
        return false;
    run->failed_step = NULL;
    return true;
}
