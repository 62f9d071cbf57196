/* Recording consecutive steps on a device, so that a run enqueues them with one call. */
#include "executor.h"

/* On a queue of its own: the executor's may be the host's, and in use on another thread. */
static void record(step *const *steps, size_t count) {
    const device *on = steps[0]->site->device;
    graft_reason ignored;
    void *queue;
    void *native;
    if (on->calls.queue_create(on->state, NULL, &queue, &native, &ignored) != GRAFT_OK)
        return;
    if (on->replay.begin(queue, &ignored) == GRAFT_OK) {
        graft_status status = GRAFT_OK;
        for (size_t i = 0; status == GRAFT_OK && i < count; i++) {
            graft_call call = steps[i]->call;
            call.queue = native;
            call.end_part = steps[i]->part_count;
            status = plugin_of(steps[i]->by->backend)->run(steps[i]->kernel, &call, &ignored);
        }
        void *recording;
        bool ended = on->replay.end(queue, &recording, &ignored) == GRAFT_OK;
        if (ended && status == GRAFT_OK) {
            steps[0]->recording = recording;
            steps[0]->recorded_steps = count;
        } else if (ended) {
            on->replay.release(on->state, recording);
        }
    }
    on->calls.queue_destroy(queue);
}

void graft_record_steps(graft_executor *executor) {
    step *const *steps = (step **)executor->plan.steps.items;
    size_t count = executor->plan.steps.count;
    if (executor->options.profile || executor->options.verify || executor->replay_failed)
        return;
    for (size_t first = 0; first < count;) {
        const site *at = steps[first]->site;
        size_t end = first;
        while (end < count && steps[end]->site == at && steps[end]->recordable)
            end++;
        if (end - first > 1 && at->device && at->device->replay.begin)
            record(steps + first, end - first);
        first = end > first ? end : first + 1;
    }
}
