#include "run/step.h"

void graft_run_fail(run_state *run, graft_status status, step *at, location *on,
                    const graft_reason *why) {
    if (run->status != GRAFT_OK && status != GRAFT_DEVICE_LOST)
        return;
    /* Whatever else a kernel answers, it has failed. */
    bool known = status == GRAFT_INVALID || status == GRAFT_OUT_OF_MEMORY ||
                 status == GRAFT_DEVICE_LOST || status == GRAFT_MISMATCH || !on;
    run->status = known ? status : GRAFT_KERNEL_FAILED;
    run->why = *why;
    graft_reason_complete(&run->why, run->status);
    run->failed_step = at;
    run->failed_location = on;
    if (status == GRAFT_DEVICE_LOST && on->device) {
        atomic_store(&on->device->lost, true);
        run->pending = run->pending == on ? NULL : run->pending;
    }
}

static void clear(graft_reason *why) {
    why->attribute[0] = why->text[0] = '\0';
}

/* Asks every kernel, even after a failure, so that none keeps a bad value for the next run. */
static void check_kernels(run_state *run, location *drained) {
    for (step *each = run->plan->prepared; each; each = each->checked_before) {
        graft_reason why;
        clear(&why);
        graft_status status =
            each->check && each->location == drained ? each->check(each->kernel, &why) : GRAFT_OK;
        if (status != GRAFT_OK)
            graft_run_fail(run, status, each, drained, &why);
    }
}

bool graft_run_drain(run_state *run, bool block, step *suspect) {
    location *busy = run->pending;
    graft_reason why;
    clear(&why);
    graft_status status = busy ? busy->device->calls.wait(busy->queue, block, &why) : GRAFT_OK;
    if (status == GRAFT_PENDING && !block)
        return false;
    run->pending = NULL;
    run->downloading = false;
    if (status != GRAFT_OK)
        graft_run_fail(run, status, suspect, busy, &why);
    if (busy && status != GRAFT_DEVICE_LOST)
        check_kernels(run, busy);
    return true;
}

void graft_run_flush(run_state *run, bool last) {
    for (location *at = run->plan->basis.order->host.next; at; at = at->next) {
        if (!at->device->calls.flush || at->failure != GRAFT_OK || run->status != GRAFT_OK)
            continue;
        graft_reason why;
        clear(&why);
        graft_status status = at->device->calls.flush(at->queue, last, &why);
        if (status != GRAFT_OK)
            graft_run_fail(run, status, NULL, at, &why);
    }
}

bool graft_run_leave_unfinished(run_state *run) {
    if (!run->pending || !run->pending->device->calls.flush || !run->flushed || run->downloading ||
        run->status != GRAFT_OK)
        return false;
    run->unfinished = run->pending;
    run->pending = NULL;
    check_kernels(run, run->unfinished);
    return true;
}

static graft_status copy_image(const program *bound, const step *next, const operand *image,
                               graft_reason *why) {
    size_t port = image->storage->port;
    graft_image_copy asked = {sizeof asked,
                              bound->ports[port].name,
                              image->tensor.buffer.handle,
                              (image->written ? next->operands : image->next)->tensor.buffer,
                              (uint32_t)image->tensor.shape[1],
                              (uint32_t)image->tensor.shape[0],
                              bound->bindings[port].pixels,
                              image->written};
    return next->location->device->calls.copy_image(next->location->queue, &asked, why);
}

/* A frame with room between its rows goes row by row. */
static graft_status copy(const program *bound, const step *next, graft_reason *why) {
    const graft_tensor *ends[] = {&next->operands->tensor, &next->operands->next->tensor};
    const location *at = next->location;
    for (int i = 0; at->device && i < 2; i++) {
        const operand *end = (const operand *)ends[i];
        if (end->storage->port != NONE && bound->bindings[end->storage->port].image)
            return copy_image(bound, next, end, why);
    }
    bool dense = graft_same_order(ends[0], ends[1]->strides);
    size_t rows = dense ? 1 : (size_t)ends[0]->shape[0];
    graft_buffer from = ends[0]->buffer;
    graft_buffer to = ends[1]->buffer;
    from.bytes = to.bytes = graft_tensor_bytes(ends[0]) / rows;
    graft_status status = GRAFT_OK;
    for (size_t row = 0; status == GRAFT_OK && from.bytes && row < rows; row++) {
        if (at->device)
            status = at->device->calls.copy(at->queue, &to, &from, why);
        else
            memcpy(graft_buffer_data(&to), graft_buffer_data(&from), from.bytes);
        from.offset += (size_t)ends[0]->strides[0];
        to.offset += (size_t)ends[1]->strides[0];
    }
    return status;
}

static bool is_upload(const step *next) {
    return !next->by && next->location->device && !next->operands->storage->location->device;
}

static bool is_download(const step *next) {
    return !next->by && next->location->device && !next->operands->next->storage->location->device;
}

/* After a dropped concatenation on the host, an upload reads what downloads have yet to write. */
bool graft_step_must_wait(const run_state *run, const step *next) {
    return run->pending &&
           (run->pending != next->location || (run->downloading && is_upload(next)));
}

void graft_step_launch(run_state *run, step *next, uint32_t first_part, uint32_t end_part) {
    graft_reason why;
    graft_status status = GRAFT_OK;
    clear(&why);
    ASSERT(first_part < end_part && end_part <= next->part_count);
    if (next->location->device)
        run->pending = next->location;
    run->downloading |= is_download(next);
    next->call.first_part = first_part;
    next->call.end_part = end_part;
    next->call.seed = run->plan->basis.options->seed;
    next->call.run_number = run->number;
    if (next->by)
        status = next->by->plugin->run(next->kernel, &next->call, &why);
    else
        status = copy(run->plan->basis.program, next, &why);
    if (status != GRAFT_OK)
        graft_run_fail(run, status, next, next->location, &why);
}

bool graft_step_finish(run_state *run, step *next) {
    double start = run->plan->basis.options->profile ? graft_os_microseconds() : 0;
    graft_step_launch(run, next, 0, next->part_count);
    graft_run_drain(run, true, next);
    if (run->plan->basis.options->profile)
        next->milliseconds = (graft_os_microseconds() - start) / 1000;
    return run->status == GRAFT_OK;
}

bool graft_run_goes_on(run_state *run) {
    /* Pieces may have been skipped, so whatever a kernel then complained of is not its fault. */
    if (atomic_load(run->cancelled) && run->status != GRAFT_DEVICE_LOST) {
        run->status = GRAFT_OK;
        graft_run_fail(run, GRAFT_CANCELLED, NULL, NULL,
                       &(graft_reason){"", "the run was cancelled"});
    }
    return run->status == GRAFT_OK;
}
