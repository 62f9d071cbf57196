#include "run/replay.h"

static bool can_amend(const graft_replay_ext *calls) {
    return calls->next_step && calls->amend;
}

static bool touches_port(const step *each) {
    for (const operand *used = each->operands; used; used = used->next)
        if (used->storage && root_of(used->storage)->port != NONE)
            return true;
    return false;
}

static bool can_record(const step *each) {
    const device *on = each->location->device;
    if (!each->recordable || !on || !on->replay.begin)
        return false;
    if (!can_amend(&on->replay))
        return !touches_port(each);
    graft_replay_ext own;
    return graft_module_extension(each->by->backend->module, GRAFT_EXT_REPLAY, &own, sizeof own) &&
           can_amend(&own);
}

static graft_status run_on(const step *each, void *queue, graft_reason *why) {
    graft_call call = each->call;
    call.queue = queue;
    call.first_part = 0;
    call.end_part = each->part_count;
    return each->by->plugin->run(each->kernel, &call, why);
}

static graft_status record_on(void *queue, void *native, step *const *steps, size_t count,
                              graft_reason *why) {
    const device *on = steps[0]->location->device;
    graft_status status = on->replay.begin(queue, why);
    if (status != GRAFT_OK)
        return status;
    for (size_t i = 0; status == GRAFT_OK && i < count; i++)
        status =
            run_on(steps[i], can_amend(&on->replay) ? on->replay.next_step(queue) : native, why);
    void *recording;
    graft_reason later = {0};
    graft_status ended = on->replay.end(queue, &recording, &later);
    if (ended == GRAFT_OK && status == GRAFT_OK) {
        steps[0]->recording = recording;
        steps[0]->recorded_steps = count;
    } else if (ended == GRAFT_OK) {
        on->replay.release(on->state, recording);
    } else if (status == GRAFT_OK || (ended == GRAFT_DEVICE_LOST && status != ended)) {
        *why = later;
        status = ended;
    }
    return status;
}

/* A lost device is left as a run's failure, and anything else only costs speed. */
static void give_up(run_state *run, const step *first, graft_status status, graft_reason *why) {
    graft_reason_complete(why, status);
    if (status == GRAFT_DEVICE_LOST)
        graft_run_fail(run, status, NULL, first->location, why);
    run->unrecorded = first;
    run->unrecorded_status = status;
    run->unrecorded_why = *why;
}

void graft_log_unrecorded(run_state *run) {
    const step *first = run->unrecorded;
    if (first)
        graft_log(run->plan->basis.order->runtime, GRAFT_LOG_WARNING,
                  "device '%s': the steps from node '%.200s' on were not recorded: %s: %s",
                  first->location->domain, first->nodes[0]->node->bound.name,
                  graft_status_name(run->unrecorded_status), run->unrecorded_why.text);
    run->unrecorded = NULL;
}

/* On a queue of its own: the executor's may be the host's, and in use on another thread. */
static void record(run_state *run, step *const *steps, size_t count) {
    const device *on = steps[0]->location->device;
    graft_reason why = {0};
    void *queue;
    void *native;
    graft_status status = on->calls.queue_create(on->state, NULL, &queue, &native, &why);
    if (status == GRAFT_OK) {
        status = record_on(queue, native, steps, count, &why);
        on->calls.queue_destroy(queue);
    }
    if (status != GRAFT_OK)
        give_up(run, steps[0], status, &why);
    graft_log_unrecorded(run);
    if (status == GRAFT_DEVICE_LOST)
        run->stage = RUN_NEEDS_RECOVERY;
}

void graft_record_steps(run_state *run) {
    step *const *steps = (step **)run->plan->steps.items;
    size_t count = run->plan->steps.count;
    if (run->plan->basis.options->profile || run->plan->basis.options->verify || run->replay_failed)
        return;
    for (size_t first = 0; first < count;) {
        const location *at = steps[first]->location;
        size_t end = first;
        while (end < count && steps[end]->location == at && can_record(steps[end]))
            end++;
        if (end - first > 1 && !atomic_load(&at->device->lost))
            record(run, steps + first, end - first);
        first = end > first ? end : first + 1;
    }
}

static void amend(run_state *run, step *const *steps) {
    const device *on = steps[0]->location->device;
    graft_reason why = {0};
    graft_status status = GRAFT_OK;
    for (size_t i = 0; status == GRAFT_OK && i < steps[0]->recorded_steps; i++)
        if (touches_port(steps[i]))
            status = run_on(steps[i], on->replay.amend(steps[0]->recording, i), &why);
    if (status == GRAFT_OK)
        return;
    on->replay.release(on->state, steps[0]->recording);
    steps[0]->recording = NULL;
    give_up(run, steps[0], status, &why);
}

void graft_amend_recordings(run_state *run) {
    step *const *steps = (step **)run->plan->steps.items;
    for (size_t i = 0; !run->replay_failed && i < run->plan->steps.count; i++)
        if (steps[i]->recording && !atomic_load(&steps[i]->location->device->lost))
            amend(run, steps + i);
}

void graft_replay(run_state *run, const step *first) {
    location *at = run->pending = first->location;
    graft_reason why;
    why.attribute[0] = why.text[0] = '\0';
    graft_status status = at->device->replay.replay(at->queue, first->recording, &why);
    if (status != GRAFT_OK)
        graft_run_fail(run, status, NULL, at, &why);
}
