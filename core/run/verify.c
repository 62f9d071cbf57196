#include "run/verify.h"

#include "plan/arena.h"
#include "run/compare.h"

enum { POISON = 0xff }; /* NaN in both float types */

/* A host copy of a whole storage with its guards, from before the step and from after. */
typedef struct snapshot {
    struct snapshot *next;
    const storage *root;
    graft_buffer where;
    unsigned char *before, *after;
    size_t guard;
    const char *name; /* NULL for the workspace */
    bool written;
} snapshot;

typedef struct inspection {
    run_state *run;
    step *step;
    region memory;
    snapshot *snapshots;
    snapshot **snapshot_of; /* by operand */
} inspection;

static bool transfer(inspection *work, const snapshot *taken, unsigned char *host, bool to_host) {
    const graft_buffer *where = &taken->where;
    location *at = taken->root->location;
    if (!where->bytes)
        return true;
    if (!at->device) {
        memcpy(to_host ? host : graft_buffer_data(where), to_host ? graft_buffer_data(where) : host,
               where->bytes);
        return true;
    }
    graft_buffer here = {.handle = host, .bytes = where->bytes};
    graft_reason why = {0};
    graft_status status =
        at->device->calls.copy(at->queue, to_host ? &here : where, to_host ? where : &here, &why);
    if (status == GRAFT_OK)
        status = at->device->calls.wait(at->queue, true, &why);
    if (status != GRAFT_OK)
        graft_run_fail(work->run, status, work->step, at, &why);
    return status == GRAFT_OK;
}

static snapshot *snapshot_for(inspection *work, storage *part, const char *name) {
    storage *root = root_of(part);
    for (snapshot *known = work->snapshots; known; known = known->next)
        if (known->root == root)
            return known;
    size_t guard = root->is_constant || root->port != NONE ? 0 : graft_guard_bytes(work->run->plan);
    graft_buffer where = graft_storage_buffer(work->run->ports, root);
    where.offset -= guard;
    where.bytes += 2 * guard;
    snapshot *added = NEW(&work->memory, snapshot, 1);
    if (!added)
        return NULL;
    *added = (snapshot){work->snapshots,
                        root,
                        where,
                        graft_region_block(&work->memory, where.bytes),
                        graft_region_block(&work->memory, where.bytes),
                        guard,
                        name,
                        false};
    work->snapshots = added;
    return added->before && added->after && transfer(work, added, added->before, true) ? added
                                                                                       : NULL;
}

/* An operand's elements within a copy of its storage. */
static graft_tensor seen_in(const snapshot *taken, unsigned char *copy, const operand *used) {
    graft_tensor tensor = used->tensor;
    tensor.data = copy + taken->guard + offset_in_root(used->storage);
    return tensor;
}

static void poison(const graft_tensor *tensor) {
    uint64_t element;
    memset(&element, POISON, sizeof element);
    graft_tensor everywhere = *tensor;
    everywhere.data = &element;
    memset(everywhere.strides, 0, sizeof everywhere.strides);
    graft_tensor_copy(tensor, &everywhere);
}

/* Outputs and workspace are always poisoned, so that a verdict never rests on what was there. */
static bool take_snapshots(inspection *work, bool guarded) {
    size_t i = 0;
    for (operand *used = work->step->operands; used; used = used->next, i++) {
        if (!used->storage || (used->constant && !guarded))
            continue;
        snapshot *taken = work->snapshot_of[i] =
            snapshot_for(work, used->storage, used->value->name);
        if (!taken)
            return false;
        taken->written |= used->written;
        graft_tensor fresh = seen_in(taken, taken->before, used);
        if (used->written)
            poison(&fresh);
    }
    if (work->step->workspace) {
        snapshot *workspace = snapshot_for(work, work->step->workspace, NULL);
        if (!workspace)
            return false;
        memset(workspace->before, POISON, workspace->where.bytes);
        workspace->written = true;
    }
    /* Poison beside an input too turns a read past its end into a wrong result. */
    for (snapshot *each = work->snapshots; each; each = each->next) {
        memset(each->before, POISON, each->guard);
        memset(each->before + each->where.bytes - each->guard, POISON, each->guard);
        if ((each->guard || each->written) && !transfer(work, each, each->before, false))
            return false;
    }
    return true;
}

/* Spoils `after`: all that the step was allowed to change is put back, and the rest must match. */
static bool check_memory(inspection *work, graft_reason *why) {
    size_t i = 0;
    for (const operand *used = work->step->operands; used; used = used->next, i++) {
        if (!used->written || !used->storage)
            continue;
        graft_tensor changed = seen_in(work->snapshot_of[i], work->snapshot_of[i]->after, used);
        poison(&changed);
    }
    for (const snapshot *each = work->snapshots; each; each = each->next) {
        if (!each->name)
            memset(each->after + each->guard, POISON, each->root->bytes);
        if (each->written && pads_tensors(each->root->location->device))
            memset(each->after + each->guard + each->root->bytes, POISON,
                   (0 - each->root->bytes) % DEVICE_PADDING);
        if (memcmp(each->before, each->after, each->where.bytes) == 0)
            continue;
        size_t at = 0;
        while (each->before[at] == each->after[at])
            at++;
        bool inside = at >= each->guard && at < each->where.bytes - each->guard;
        graft_fail(why, GRAFT_MISMATCH, NULL, "it %s its %s%s%.200s%s, at byte %td",
                   !inside
                       ? at < each->guard ? "wrote before the start of" : "wrote past the end of"
                   : each->written ? "wrote outside"
                                   : "modified",
                   !each->name     ? "workspace"
                   : each->written ? "output"
                                   : "input",
                   each->name ? " '" : "", each->name ? each->name : "", each->name ? "'" : "",
                   (ptrdiff_t)at - (ptrdiff_t)each->guard);
        return false;
    }
    return true;
}

static graft_status judge(inspection *work, size_t operand_count, graft_reason *why) {
    graft_tensor *seen = NEW(&work->memory, graft_tensor, operand_count);
    if (!seen)
        return GRAFT_OUT_OF_MEMORY;
    size_t i = 0;
    for (const operand *used = work->step->operands; used; used = used->next, i++) {
        const snapshot *taken = work->snapshot_of[i];
        seen[i] = graft_tensor_make(used->tensor.dtype, used->tensor.rank, used->tensor.shape);
        if (used->constant)
            seen[i].data = (void *)used->constant->values;
        else if (taken)
            seen[i] = seen_in(taken, used->written ? taken->after : taken->before, used);
    }
    return graft_compare_step(work->run->plan, work->step, seen, operand_count, &work->memory, why);
}

/* Runs the step again from the same memory: `singles` parts one at a time, as graft_poll does, and
 * then the rest at once, as graft_wait does. */
static graft_status check_split(inspection *work, uint32_t singles, graft_reason *why) {
    step *split = work->step;
    graft_call *call = &split->call;
    for (const snapshot *each = work->snapshots; each; each = each->next)
        if (each->written)
            transfer(work, each, each->before, false);
    for (call->end_part = 0; call->end_part < split->part_count;) {
        call->first_part = call->end_part;
        call->end_part = call->first_part < singles ? call->first_part + 1 : split->part_count;
        graft_reason cause = {0};
        graft_status status = split->by->plugin->run(split->kernel, call, &cause);
        graft_reason_complete(&cause, status);
        if (status != GRAFT_OK)
            return graft_fail(why, GRAFT_MISMATCH, NULL, "it fails when the run is split: %.300s",
                              cause.text);
    }
    for (const snapshot *each = work->snapshots; each; each = each->next) {
        /* A workspace may end up different, but not the guard after it. */
        size_t from = each->name ? 0 : each->where.bytes - each->guard;
        if (each->written && from < each->where.bytes &&
            memcmp((char *)graft_buffer_data(&each->where) + from, each->after + from,
                   each->where.bytes - from) != 0)
            return graft_fail(why, GRAFT_MISMATCH, NULL,
                              "%s when the run is split into parts by first_part and end_part",
                              each->name ? "its result changes"
                                         : "it writes past the end of its workspace");
    }
    return GRAFT_OK;
}

static graft_status inspect(inspection *work, graft_reason *why) {
    bool guarded = graft_guard_bytes(work->run->plan);
    size_t operand_count = 0;
    for (const operand *used = work->step->operands; used; used = used->next)
        operand_count++;
    work->snapshot_of = NEW(&work->memory, snapshot *, operand_count);
    if (!work->snapshot_of || !take_snapshots(work, guarded) ||
        !graft_step_finish(work->run, work->step))
        return GRAFT_OUT_OF_MEMORY;
    for (snapshot *each = work->snapshots; each; each = each->next)
        if ((guarded || each->written) && !transfer(work, each, each->after, true))
            return GRAFT_OUT_OF_MEMORY;
    graft_status status = judge(work, operand_count, why);
    /* Only steps on the host are ever split. */
    uint32_t parts = work->step->location->device ? 1 : work->step->part_count;
    if (status == GRAFT_OK && parts > 1)
        status = check_split(work, parts, why);
    if (status == GRAFT_OK && parts > 2)
        status = check_split(work, 1, why);
    /* A fault in memory is the better explanation, where there are both. */
    return guarded && status != GRAFT_OUT_OF_MEMORY && !check_memory(work, why) ? GRAFT_MISMATCH
                                                                                : status;
}

void graft_run_verified(run_state *run) {
    for (; graft_run_goes_on(run) && run->next_step < run->plan->steps.count; run->next_step++) {
        step *next = run->plan->steps.items[run->next_step];
        if (!next->by) {
            graft_step_finish(run, next);
            continue;
        }
        inspection work = {.run = run, .step = next, .memory.heap = run->plan->memory.heap};
        graft_reason why = {0};
        graft_status status = inspect(&work, &why);
        graft_region_clear(&work.memory);
        /* If the step itself failed, that is already on record and stands. */
        if (status != GRAFT_OK)
            graft_run_fail(run, status, next, status == GRAFT_MISMATCH ? next->location : NULL,
                           &why);
    }
}
