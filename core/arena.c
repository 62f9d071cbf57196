/* One block of memory per site, in which storages that are never needed at once share bytes. */
#include "executor.h"

enum { DEVICE_ALIGNMENT = 256, GUARD_BYTES = 1024, MOST_GAPS_TRIED = 256 };
enum { TOUCHED_BYTES = 2 << 20 }; /* by one piece: a huge page */

/* The arena is a chain of spans, each taken or a gap. No two gaps are neighbours. */
typedef struct span {
    struct span *below, *above;
    struct span *next_gap, **gap_link; /* `gap_link` is NULL while it is taken */
    size_t offset, bytes;
} span;

typedef struct layout {
    region *scratch;
    span *top, *gaps;
} layout;

size_t graft_guard_bytes(const graft_executor *executor) {
    return executor->options.verify == GRAFT_VERIFY_MEMORY ? GUARD_BYTES : 0;
}

static void list_gap(layout *arena, span *gap) {
    gap->next_gap = arena->gaps;
    if (gap->next_gap)
        gap->next_gap->gap_link = &gap->next_gap;
    gap->gap_link = &arena->gaps;
    arena->gaps = gap;
}

static void unlist_gap(span *gap) {
    *gap->gap_link = gap->next_gap;
    if (gap->next_gap)
        gap->next_gap->gap_link = gap->gap_link;
    gap->gap_link = NULL;
}

/* Adds a gap above a span, or as the first one. */
static span *insert_gap(layout *arena, span *below, size_t bytes) {
    span *gap = NEW(arena->scratch, span, 1);
    if (!gap)
        return NULL;
    *gap = (span){below, below ? below->above : NULL,
                  .offset = below ? below->offset + below->bytes : 0, .bytes = bytes};
    *(gap->above ? &gap->above->below : &arena->top) = gap;
    if (below)
        below->above = gap;
    list_gap(arena, gap);
    return gap;
}

static span *take_span(layout *arena, size_t bytes) {
    span *best = NULL;
    size_t tried = 0;
    for (span *gap = arena->gaps; gap && tried++ < MOST_GAPS_TRIED; gap = gap->next_gap)
        if (gap->bytes >= bytes && (!best || gap->bytes < best->bytes))
            best = gap;
    if (!best)
        best = arena->top && arena->top->gap_link ? arena->top : insert_gap(arena, arena->top, 0);
    if (!best)
        return NULL;
    size_t spare = best->bytes > bytes ? best->bytes - bytes : 0;
    unlist_gap(best);
    best->bytes = bytes;
    return !spare || insert_gap(arena, best, spare) ? best : NULL;
}

static void absorb_gap_above(layout *arena, span *lower) {
    span *upper = lower ? lower->above : NULL;
    if (!upper || !lower->gap_link || !upper->gap_link)
        return;
    unlist_gap(upper);
    lower->bytes += upper->bytes;
    lower->above = upper->above;
    *(upper->above ? &upper->above->below : &arena->top) = lower;
}

static void give_span(layout *arena, span *freed) {
    list_gap(arena, freed);
    absorb_gap_above(arena, freed);
    absorb_gap_above(arena, freed->below);
}

static const storage *touch(storage *part, size_t step_index) {
    storage *root = part ? root_of(part) : NULL;
    if (root && root->first_step == NONE)
        root->first_step = step_index;
    if (root)
        root->last_step = step_index;
    return root;
}

static bool lay_out_site(graft_executor *executor, site *at, region *scratch) {
    const plan *planned = &executor->plan;
    storage **starting = NEW(scratch, storage *, planned->steps.count);
    storage **ending = NEW(scratch, storage *, planned->steps.count);
    if (!starting || !ending)
        return false;
    for (size_t i = planned->storages.count; i-- > 0;) {
        storage *each = planned->storages.items[i];
        if (each->site != at || each->first_step == NONE || each->port != NONE || each->is_constant)
            continue;
        each->next_to_start = starting[each->first_step];
        each->next_to_end = ending[each->last_step];
        starting[each->first_step] = ending[each->last_step] = each;
    }

    layout arena = {.scratch = scratch};
    size_t alignment = at->device ? DEVICE_ALIGNMENT : MEMORY_ALIGNMENT;
    size_t guard = graft_guard_bytes(executor);
    at->arena_bytes = 0;
    for (size_t i = 0; i < planned->steps.count; i++) {
        for (storage *each = starting[i]; each; each = each->next_to_start) {
            each->span = take_span(&arena, (each->bytes + 2 * guard + alignment - 1) / alignment *
                                               alignment);
            if (!each->span || arena.top->offset > SIZE_MAX / 4)
                return false;
            each->offset = each->span->offset + guard;
            at->arena_bytes = arena.top->offset + arena.top->bytes;
        }
        for (storage *each = ending[i]; each; each = each->next_to_end)
            give_span(&arena, each->span);
    }
    return true;
}

bool graft_arena_lay_out(graft_executor *executor) {
    const list *steps = &executor->plan.steps;
    for (size_t i = 0; i < steps->count; i++) {
        step *each = steps->items[i];
        touch(each->workspace, i);
        for (operand *used = each->operands; used; used = used->next) {
            const storage *root = touch(used->storage, i);
            if (!root || root->port == NONE)
                continue;
            if (!graft_list_add(&executor->plan.port_operands, &executor->plan.memory, used))
                return false;
        }
    }
    region scratch = {.heap = executor->memory.heap};
    bool done = true;
    for (site *at = &executor->host; done && at; at = at->next)
        done = lay_out_site(executor, at, &scratch);
    graft_region_clear(&scratch);
    return done;
}

/* So that the first run takes no page faults. */
static void touch_pages(void *argument, size_t piece, uint32_t worker) {
    (void)worker;
    const site *host = argument;
    size_t end = (piece + 1) * TOUCHED_BYTES;
    for (size_t i = piece * TOUCHED_BYTES; i < end && i < host->arena_bytes; i += OS_PAGE)
        ((volatile char *)host->arena)[i] = 0;
}

static bool take_on_host(graft_executor *executor) {
    site *host = &executor->host;
    heap *memory = executor->memory.heap;
    size_t most = memory->limit      ? memory->limit
                  : memory->allocate ? SIZE_MAX
                                     : graft_os_memory_bytes();
    host->arena = host->arena_bytes <= most ? graft_heap_take(memory, host->arena_bytes) : NULL;
    if (!host->arena)
        return false;
    const graft_workers *workers = &executor->crew.workers;
    workers->parallel_for(workers, host->arena_bytes / TOUCHED_BYTES + 1, touch_pages, host);
    return true;
}

static bool take_on_device(graft_executor *executor, site *at) {
    size_t copied = 0;
    size_t copies = 0;
    for (size_t i = 0; i < executor->plan.steps.count; i++) {
        const step *each = executor->plan.steps.items[i];
        if (each->kind == STEP_COPY && each->site == at) {
            copied += graft_tensor_bytes(&each->operands->tensor);
            copies++;
        }
    }
    const device *on = at->device;
    graft_reason why = {0};
    graft_status status =
        copies && on->calls.reserve ? on->calls.reserve(at->queue, copied, copies, &why) : GRAFT_OK;
    void *handle = NULL;
    if (status == GRAFT_OK && at->arena_bytes)
        status = on->calls.allocate(on->state, at->arena_bytes, NULL, &handle, &why);
    if (status == GRAFT_OK)
        at->arena = handle;
    else
        graft_site_fail(executor, at, status, &why);
    return status == GRAFT_OK;
}

graft_buffer graft_storage_buffer(const graft_executor *executor, storage *part) {
    size_t offset = offset_in_root(part);
    const storage *root = root_of(part);
    graft_buffer buffer = root->is_constant    ? root->fixed
                          : root->port != NONE ? executor->ports[root->port].buffer
                                               : (graft_buffer){root->site->domain,
                                                                root->site->arena, root->offset, 0};
    buffer.offset += offset;
    buffer.bytes = part->strides ? root->bytes - offset : part->bytes;
    return buffer;
}

void graft_operand_point(const graft_executor *executor, operand *used) {
    used->tensor.buffer = graft_storage_buffer(executor, used->storage);
    used->tensor.data = graft_buffer_data(&used->tensor.buffer);
}

bool graft_arena_take(graft_executor *executor) {
    plan *planned = &executor->plan;
    if (!take_on_host(executor))
        return false;
    for (site *at = executor->host.next; at; at = at->next)
        if (!take_on_device(executor, at))
            return false;
    for (size_t i = 0; i < planned->steps.count; i++) {
        step *each = planned->steps.items[i];
        if (each->workspace)
            each->call.workspace = graft_storage_buffer(executor, each->workspace);
        for (operand *used = each->operands; used; used = used->next) {
            if (!used->storage)
                continue;
            if (used->storage->strides)
                memcpy(used->tensor.strides, used->storage->strides, sizeof used->tensor.strides);
            graft_operand_point(executor, used);
        }
    }
    return true;
}

void graft_arena_release(graft_executor *executor) {
    for (site *at = &executor->host; at; at = at->next) {
        if (!at->device)
            graft_heap_give(executor->memory.heap, at->arena);
        else if (at->arena)
            at->device->calls.release(at->device->state, at->arena);
        at->arena = NULL;
        at->arena_bytes = 0;
    }
}
