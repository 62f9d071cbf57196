#include "run/run.h"

#include "plan/arena.h"
#include "run/replay.h"
#include "run/verify.h"

/* Does the next step, or with a deadline the next part of it. */
static void do_next(run_state *run, const allowance *may) {
    step *next = run->plan->steps.items[run->next_step];
    if (may->block && !run->next_part && (run->careful || run->plan->basis.options->profile)) {
        graft_step_finish(run, next);
        run->next_step++;
    } else if (next->recording && !run->replay_failed) {
        graft_replay(run, next);
        run->next_step += next->recorded_steps;
    } else {
        bool split = may->timed && !next->location->device;
        uint32_t end = split ? run->next_part + 1 : next->part_count;
        graft_step_launch(run, next, run->next_part, end);
        run->next_part = end < next->part_count ? end : 0;
        run->next_step += end == next->part_count;
    }
}

/* True once the run is over and no device touches the caller's buffers any more. */
static bool advance(run_state *run, const allowance *may) {
    const list *steps = &run->plan->steps;
    for (bool worked = false; graft_run_goes_on(run) && run->next_step < steps->count;) {
        const step *next = steps->items[run->next_step];
        if (!next->location->device && !may->host_work)
            return false;
        if (graft_step_must_wait(run, next)) {
            if (!graft_run_drain(run, may->block, NULL))
                return false;
            continue;
        }
        if (worked && may->timed && graft_os_microseconds() >= may->deadline)
            return false;
        do_next(run, may);
        worked = true;
    }
    if (!run->flushed && !run->plan->basis.program->is_later) {
        run->flushed = true;
        graft_run_flush(run, true);
    }
    return may->host_work && ((may->leaves && graft_run_leave_unfinished(run)) ||
                              graft_run_drain(run, may->block, NULL));
}

static void conclude(run_state *run) {
    bool backend_failed =
        run->status != GRAFT_OK && run->status != GRAFT_INVALID && run->failed_location;
    run->stage = backend_failed ? RUN_NEEDS_RECOVERY : RUN_IDLE;
}

bool graft_run_await(run_state *run, bool block) {
    run->pending = run->unfinished;
    run->status = GRAFT_OK;
    bool over = graft_run_drain(run, block, NULL);
    run->pending = NULL;
    run->unfinished = over ? NULL : run->unfinished;
    conclude(run);
    return over;
}

bool graft_run_proceed(run_state *run, allowance may) {
    if (run->stage == RUN_ACTIVE) {
        os_float_state host = graft_os_enter_default_floats();
        may.deadline = may.timed ? graft_os_microseconds() + may.microseconds : 0;
        run->plan->basis.team->cancelled = run->cancelled;
        if (run->verifying)
            graft_run_verified(run);
        bool over = advance(run, &may);
        if (!over && !run->flushed)
            graft_run_flush(run, false);
        run->plan->basis.team->cancelled = NULL;
        graft_team_rest(run->plan->basis.team);
        graft_os_leave_default_floats(host);
        if (!over)
            return false;
        if (run->status == GRAFT_CANCELLED)
            atomic_store(run->cancelled, false);
        conclude(run);
    }
    return true;
}

/* Returns whether a buffer on a device has moved since the last run. */
static bool point_at_ports(const run_state *run) {
    const list *operands = &run->plan->port_operands;
    bool moved = false;
    for (size_t i = 0; i < operands->count; i++) {
        operand *used = operands->items[i];
        const graft_buffer before = used->tensor.buffer, *now = &used->tensor.buffer;
        graft_operand_point(run->ports, used);
        moved |= now->domain && (now->handle != before.handle || now->offset != before.offset);
    }
    return moved;
}

static bool works_on(const plan *planned, const location *at) {
    for (size_t i = 0; i < planned->steps.count; i++)
        if (((const step *)planned->steps.items[i])->location == at)
            return true;
    return false;
}

void graft_run_begin(run_state *run, bool careful, bool verifying) {
    ASSERT(run->plan->complete && run->stage == RUN_IDLE);
    run->stage = RUN_ACTIVE;
    run->status = GRAFT_OK;
    run->next_step = run->next_part = 0;
    run->flushed = false;
    run->unfinished = NULL;
    run->careful = careful;
    run->verifying = verifying;
    /* Another executor or stage may have found a device lost; only calls that free may follow. */
    for (location *at = run->plan->basis.order->host.next; at; at = at->next)
        if (atomic_load(&at->device->lost) && (at->failure == GRAFT_OK || works_on(run->plan, at)))
            graft_run_fail(run, GRAFT_DEVICE_LOST, NULL, at,
                           &(graft_reason){"", "another executor or stage found it lost"});
    if (point_at_ports(run)) {
        os_float_state host = graft_os_enter_default_floats();
        graft_amend_recordings(run);
        graft_os_leave_default_floats(host);
    }
}
