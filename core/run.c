/* A run: a flat loop over the plan's steps, which can stop between any two and go on later. */
#include "executor.h"
#include "replay.h"

/* How far one call may go. */
typedef struct allowance {
    bool host_work; /* may do steps on the CPU */
    bool block;     /* may wait for a device */
    bool timed;     /* without this the clock is never read */
    uint32_t microseconds;
    double deadline;
} allowance;

void graft_run_fail(graft_executor *executor, graft_status status, step *at, site *on,
                    const graft_reason *why) {
    run_state *run = &executor->run;
    if (run->status != GRAFT_OK && status != GRAFT_DEVICE_LOST)
        return;
    /* Whatever else a kernel answers, it has failed. */
    bool known = status == GRAFT_INVALID || status == GRAFT_OUT_OF_MEMORY ||
                 status == GRAFT_DEVICE_LOST || status == GRAFT_MISMATCH || !on;
    run->status = known ? status : GRAFT_KERNEL_FAILED;
    run->why = *why;
    graft_reason_complete(&run->why, run->status);
    run->failed_step = at;
    run->failed_site = on;
    if (status == GRAFT_DEVICE_LOST && on->device) {
        atomic_store(&on->device->lost, true);
        run->pending = run->pending == on ? NULL : run->pending;
    }
}

static void clear(graft_reason *why) {
    why->attribute[0] = why->text[0] = '\0';
}

/* Asks every kernel, even after a failure, so that none keeps a bad value for the next run. */
static void check_kernels(graft_executor *executor, site *drained) {
    for (step *each = executor->plan.prepared; each; each = each->checked_before) {
        graft_reason why;
        clear(&why);
        graft_status status =
            each->check && each->site == drained ? each->check(each->kernel, &why) : GRAFT_OK;
        if (status != GRAFT_OK)
            graft_run_fail(executor, status, each, drained, &why);
    }
}

/* False while the device is still working. `suspect` is the only step that it can be working on. */
static bool drain(graft_executor *executor, bool block, step *suspect) {
    site *busy = executor->run.pending;
    graft_reason why;
    clear(&why);
    graft_status status = busy ? busy->device->calls.wait(busy->queue, block, &why) : GRAFT_OK;
    if (status == GRAFT_PENDING && !block)
        return false;
    executor->run.pending = NULL;
    executor->run.downloading = false;
    if (status != GRAFT_OK)
        graft_run_fail(executor, status, suspect, busy, &why);
    if (busy && status != GRAFT_DEVICE_LOST)
        check_kernels(executor, busy);
    return true;
}

static graft_status copy(const step *next, graft_reason *why) {
    const graft_tensor *from = &next->operands->tensor;
    const graft_tensor *to = &next->operands->next->tensor;
    const site *at = next->site;
    if (from->buffer.bytes && at->device)
        return at->device->calls.copy(at->queue, &to->buffer, &from->buffer, why);
    if (from->buffer.bytes)
        memcpy(to->data, from->data, from->buffer.bytes);
    return GRAFT_OK;
}

static bool is_upload(const step *next) {
    return next->kind == STEP_COPY && next->site->device && !next->operands->storage->site->device;
}

static bool is_download(const step *next) {
    return next->kind == STEP_COPY && next->site->device &&
           !next->operands->next->storage->site->device;
}

/* After a dropped concatenation on the host, an upload reads what downloads have yet to write. */
static bool must_wait(const run_state *run, const step *next) {
    return run->pending && (run->pending != next->site || (run->downloading && is_upload(next)));
}

static void launch(graft_executor *executor, step *next, uint32_t first_part, uint32_t end_part) {
    graft_reason why;
    graft_status status = GRAFT_OK;
    clear(&why);
    if (next->site->device)
        executor->run.pending = next->site;
    executor->run.downloading |= is_download(next);
    next->call.first_part = first_part;
    next->call.end_part = end_part;
    if (next->kind == STEP_KERNEL)
        status = plugin_of(next->by->backend)->run(next->kernel, &next->call, &why);
    else if (next->kind == STEP_COPY)
        status = copy(next, &why);
    else
        graft_convert_pixels(executor, next);
    if (status != GRAFT_OK)
        graft_run_fail(executor, status, next, next->site, &why);
}

bool graft_step_finish(graft_executor *executor, step *next) {
    double start = executor->options.profile ? graft_os_microseconds() : 0;
    launch(executor, next, 0, next->part_count);
    drain(executor, true, next);
    if (executor->options.profile)
        next->milliseconds = (graft_os_microseconds() - start) / 1000;
    return executor->run.status == GRAFT_OK;
}

static void replay(graft_executor *executor, step *first) {
    site *at = executor->run.pending = first->site;
    graft_reason why;
    clear(&why);
    graft_status status = at->device->replay.replay(at->queue, first->recording, &why);
    if (status != GRAFT_OK)
        graft_run_fail(executor, status, NULL, at, &why);
}

/* Does the next step, or with a deadline the next part of it. */
static void do_next(graft_executor *executor, const allowance *may) {
    run_state *run = &executor->run;
    step *next = executor->plan.steps.items[run->next_step];
    if (may->block && !run->next_part && (run->careful || executor->options.profile)) {
        graft_step_finish(executor, next);
        run->next_step++;
    } else if (next->recording && !executor->replay_failed) {
        replay(executor, next);
        run->next_step += next->recorded_steps;
    } else {
        bool split = may->timed && !next->site->device;
        uint32_t end = split ? run->next_part + 1 : next->part_count;
        launch(executor, next, run->next_part, end);
        run->next_part = end < next->part_count ? end : 0;
        run->next_step += end == next->part_count;
    }
}

bool graft_run_goes_on(graft_executor *executor) {
    /* Pieces may have been skipped, so whatever a kernel then complained of is not its fault. */
    if (atomic_load(&executor->run.cancelled) && executor->run.status != GRAFT_DEVICE_LOST) {
        executor->run.status = GRAFT_OK;
        graft_run_fail(executor, GRAFT_CANCELLED, NULL, NULL,
                       &(graft_reason){"", "the run was cancelled"});
    }
    return executor->run.status == GRAFT_OK;
}

/* True once the run is over and no device touches the caller's buffers any more. */
static bool advance(graft_executor *executor, const allowance *may) {
    run_state *run = &executor->run;
    const list *steps = &executor->plan.steps;
    for (bool worked = false; graft_run_goes_on(executor) && run->next_step < steps->count;) {
        const step *next = steps->items[run->next_step];
        if (!next->site->device && !may->host_work)
            return false;
        if (must_wait(run, next)) {
            if (!drain(executor, may->block, NULL))
                return false;
            continue;
        }
        if (worked && may->timed && graft_os_microseconds() >= may->deadline)
            return false;
        do_next(executor, may);
        worked = true;
    }
    return may->host_work && drain(executor, may->block, NULL);
}

static graft_status outcome_of(const graft_executor *executor, graft_error *error) {
    if (executor->run.status != GRAFT_OK && error)
        graft_failure_describe(executor, error);
    return executor->run.status;
}

static graft_status proceed(graft_executor *executor, allowance may, graft_error *error) {
    run_state *run = &executor->run;
    if (run->stage == RUN_ACTIVE) {
        os_float_state host = graft_os_enter_default_floats();
        may.deadline = may.timed ? graft_os_microseconds() + may.microseconds : 0;
        executor->crew.cancelled = &run->cancelled;
        if (run->verifying)
            graft_run_verified(executor);
        bool over = advance(executor, &may);
        executor->crew.cancelled = NULL;
        graft_crew_rest(&executor->crew);
        graft_os_leave_default_floats(host);
        if (!over)
            return GRAFT_PENDING;
        if (run->status == GRAFT_CANCELLED)
            atomic_store(&run->cancelled, false);
        bool backend_failed =
            run->status != GRAFT_OK && run->status != GRAFT_INVALID && run->failed_site;
        run->stage = backend_failed ? RUN_NEEDS_RECOVERY : RUN_IDLE;
    }
    return outcome_of(executor, error);
}

/* Returns whether a buffer on a device has moved since the last run. */
static bool point_at_ports(const graft_executor *executor) {
    const list *operands = &executor->plan.port_operands;
    bool moved = false;
    for (size_t i = 0; i < operands->count; i++) {
        operand *used = operands->items[i];
        const graft_buffer before = used->tensor.buffer, *now = &used->tensor.buffer;
        graft_operand_point(executor, used);
        moved |= now->domain && (now->handle != before.handle || now->offset != before.offset);
    }
    return moved;
}

static void begin(graft_executor *executor, bool careful, bool verifying) {
    run_state *run = &executor->run;
    run->stage = RUN_ACTIVE;
    run->status = GRAFT_OK;
    run->next_step = run->next_part = 0;
    run->careful = careful;
    run->verifying = verifying;
    /* Another executor may have found a device lost; only the calls that free things may follow. */
    for (site *at = executor->host.next; at; at = at->next)
        if (at->failure == GRAFT_OK && atomic_load(&at->device->lost))
            graft_run_fail(executor, GRAFT_DEVICE_LOST, NULL, at,
                           &(graft_reason){"", "another executor found it lost"});
    if (point_at_ports(executor)) {
        os_float_state host = graft_os_enter_default_floats();
        graft_amend_recordings(executor);
        graft_os_leave_default_floats(host);
    }
}

static graft_status accept(graft_executor *executor, const graft_input *inputs, size_t input_count,
                           const graft_output *outputs, size_t output_count, graft_error *error) {
    if (!executor)
        return graft_null_argument("a run", error);
    if (executor->run.stage == RUN_ACTIVE)
        return graft_misuse("a run is still under way: finish it with graft_poll or graft_wait",
                            error);
    return graft_buffers_take(executor, inputs, input_count, outputs, output_count, error)
               ? GRAFT_OK
               : GRAFT_INVALID;
}

graft_status graft_run(graft_executor *executor, const graft_input *inputs, size_t input_count,
                       const graft_output *outputs, size_t output_count, graft_error *error) {
    graft_status status = accept(executor, inputs, input_count, outputs, output_count, error);
    /* Each turn bans something or turns careful, so this ends. */
    for (bool careful = false; status == GRAFT_OK;) {
        run_state *run = &executor->run;
        if (run->stage == RUN_NEEDS_RECOVERY &&
            (status = graft_recover(executor, error)) != GRAFT_OK)
            break;
        begin(executor, careful, executor->options.verify);
        proceed(executor, (allowance){.host_work = true, .block = true}, NULL);
        if (run->stage != RUN_NEEDS_RECOVERY)
            return outcome_of(executor, error);
        if (!run->failed_step && run->status != GRAFT_DEVICE_LOST && !careful) {
            graft_failure_log(executor, "repeating the run step by step to find the cause");
            run->stage = RUN_IDLE;
            careful = executor->replay_failed = true;
        }
    }
    return status;
}

graft_status graft_submit(graft_executor *executor, const graft_input *inputs, size_t input_count,
                          const graft_output *outputs, size_t output_count, graft_error *error) {
    graft_status status = accept(executor, inputs, input_count, outputs, output_count, error);
    if (status != GRAFT_OK || executor->run.stage == RUN_NEEDS_RECOVERY)
        return status != GRAFT_OK ? status : outcome_of(executor, error);
    begin(executor, false, false);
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
