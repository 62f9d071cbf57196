/* Running step by step while watching what each does to memory. compare.c judges the numbers. */
#include "verify.h"

enum { POISON = 0xff }; /* NaN in both float types */

/* A host copy of a whole storage with its guards, from before the step and from after. */
typedef struct watch {
    struct watch *next;
    const storage *root;
    graft_buffer where;
    unsigned char *before, *after;
    size_t guard;
    const char *name; /* NULL for the workspace */
    bool written;
} watch;

typedef struct inspection {
    graft_executor *executor;
    step *step;
    region memory;
    watch *watches;
    watch **watch_of; /* by operand */
} inspection;

static bool transfer(inspection *work, const watch *watched, unsigned char *host, bool to_host) {
    const graft_buffer *where = &watched->where;
    site *at = watched->root->site;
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
        graft_run_fail(work->executor, status, work->step, at, &why);
    return status == GRAFT_OK;
}

static watch *watch_over(inspection *work, storage *part, const char *name) {
    storage *root = root_of(part);
    for (watch *known = work->watches; known; known = known->next)
        if (known->root == root)
            return known;
    size_t guard = root->is_constant || root->port != NONE ? 0 : graft_guard_bytes(work->executor);
    graft_buffer where = graft_storage_buffer(work->executor, root);
    where.offset -= guard;
    where.bytes += 2 * guard;
    watch *added = NEW(&work->memory, watch, 1);
    if (!added)
        return NULL;
    *added = (watch){work->watches,
                     root,
                     where,
                     graft_region_block(&work->memory, where.bytes),
                     graft_region_block(&work->memory, where.bytes),
                     guard,
                     name,
                     false};
    work->watches = added;
    return added->before && added->after && transfer(work, added, added->before, true) ? added
                                                                                       : NULL;
}

/* An operand's elements within a copy of its storage. */
static graft_tensor seen_in(const watch *watched, unsigned char *copy, const operand *used) {
    graft_tensor tensor = used->tensor;
    tensor.data = copy + watched->guard + offset_in_root(used->storage);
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
static bool watch_all(inspection *work, bool hostile) {
    size_t i = 0;
    for (operand *used = work->step->operands; used; used = used->next, i++) {
        if (!used->storage || (used->constant && !hostile))
            continue;
        watch *watched = work->watch_of[i] = watch_over(work, used->storage, used->value->name);
        if (!watched)
            return false;
        watched->written |= used->written;
        graft_tensor fresh = seen_in(watched, watched->before, used);
        if (used->written)
            poison(&fresh);
    }
    if (work->step->workspace) {
        watch *workspace = watch_over(work, work->step->workspace, NULL);
        if (!workspace)
            return false;
        memset(workspace->before, POISON, workspace->where.bytes);
        workspace->written = true;
    }
    /* Poison beside an input too turns a read past its end into a wrong result. */
    for (watch *each = work->watches; each; each = each->next) {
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
        graft_tensor changed = seen_in(work->watch_of[i], work->watch_of[i]->after, used);
        poison(&changed);
    }
    for (const watch *each = work->watches; each; each = each->next) {
        if (!each->name)
            memset(each->after + each->guard, POISON, each->root->bytes);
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
        const watch *watched = work->watch_of[i];
        seen[i] = graft_tensor_make(used->tensor.dtype, used->tensor.rank, used->tensor.shape);
        if (used->constant)
            seen[i].data = (void *)used->constant->values;
        else if (watched)
            seen[i] = seen_in(watched, used->written ? watched->after : watched->before, used);
    }
    return graft_compare_step(work->executor, work->step, seen, operand_count, &work->memory, why);
}

static graft_status inspect(inspection *work, graft_reason *why) {
    bool hostile = graft_guard_bytes(work->executor);
    size_t operand_count = 0;
    for (const operand *used = work->step->operands; used; used = used->next)
        operand_count++;
    work->watch_of = NEW(&work->memory, watch *, operand_count);
    if (!work->watch_of || !watch_all(work, hostile) ||
        !graft_step_finish(work->executor, work->step))
        return GRAFT_OUT_OF_MEMORY;
    for (watch *each = work->watches; each; each = each->next)
        if ((hostile || each->written) && !transfer(work, each, each->after, true))
            return GRAFT_OUT_OF_MEMORY;
    graft_status status = judge(work, operand_count, why);
    /* A fault in memory is the better explanation, where there are both. */
    return hostile && status != GRAFT_OUT_OF_MEMORY && !check_memory(work, why) ? GRAFT_MISMATCH
                                                                                : status;
}

void graft_run_verified(graft_executor *executor) {
    run_state *run = &executor->run;
    for (; graft_run_goes_on(executor) && run->next_step < executor->plan.steps.count;
         run->next_step++) {
        step *next = executor->plan.steps.items[run->next_step];
        if (next->kind != STEP_KERNEL) {
            graft_step_finish(executor, next);
            continue;
        }
        inspection work = {
            .executor = executor, .step = next, .memory.heap = executor->memory.heap};
        graft_reason why = {0};
        graft_status status = inspect(&work, &why);
        graft_region_clear(&work.memory);
        /* If the step itself failed, that is already on record and stands. */
        if (status != GRAFT_OK)
            graft_run_fail(executor, status, next, status == GRAFT_MISMATCH ? next->site : NULL,
                           &why);
    }
}
