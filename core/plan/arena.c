#include "plan/arena.h"

enum { GUARD_BYTES = 1024, MOST_GAPS_TRIED = 256 };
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

size_t graft_guard_bytes(const plan *planned) {
    return planned->basis.options->verify == GRAFT_VERIFY_MEMORY ? GUARD_BYTES : 0;
}

static void list_gap(layout *spans, span *gap) {
    gap->next_gap = spans->gaps;
    if (gap->next_gap)
        gap->next_gap->gap_link = &gap->next_gap;
    gap->gap_link = &spans->gaps;
    spans->gaps = gap;
}

static void unlist_gap(span *gap) {
    *gap->gap_link = gap->next_gap;
    if (gap->next_gap)
        gap->next_gap->gap_link = gap->gap_link;
    gap->gap_link = NULL;
}

/* Adds a gap above a span, or as the first one. */
static span *insert_gap(layout *spans, span *below, size_t bytes) {
    span *gap = NEW(spans->scratch, span, 1);
    if (!gap)
        return NULL;
    *gap = (span){below, below ? below->above : NULL,
                  .offset = below ? below->offset + below->bytes : 0, .bytes = bytes};
    *(gap->above ? &gap->above->below : &spans->top) = gap;
    if (below)
        below->above = gap;
    list_gap(spans, gap);
    return gap;
}

static span *take_span(layout *spans, size_t bytes) {
    span *best = NULL;
    size_t tried = 0;
    for (span *gap = spans->gaps; gap && tried++ < MOST_GAPS_TRIED; gap = gap->next_gap)
        if (gap->bytes >= bytes && (!best || gap->bytes < best->bytes))
            best = gap;
    if (!best)
        best = spans->top && spans->top->gap_link ? spans->top : insert_gap(spans, spans->top, 0);
    if (!best)
        return NULL;
    size_t spare = best->bytes > bytes ? best->bytes - bytes : 0;
    unlist_gap(best);
    best->bytes = bytes;
    return !spare || insert_gap(spans, best, spare) ? best : NULL;
}

static void absorb_gap_above(layout *spans, span *lower) {
    span *upper = lower ? lower->above : NULL;
    if (!upper || !lower->gap_link || !upper->gap_link)
        return;
    unlist_gap(upper);
    lower->bytes += upper->bytes;
    lower->above = upper->above;
    *(upper->above ? &upper->above->below : &spans->top) = lower;
}

static void give_span(layout *spans, span *freed) {
    list_gap(spans, freed);
    absorb_gap_above(spans, freed);
    absorb_gap_above(spans, freed->below);
}

static const storage *touch(storage *part, size_t step_index) {
    storage *root = part ? root_of(part) : NULL;
    if (root && root->first_step == NONE)
        root->first_step = step_index;
    if (root)
        root->last_step = step_index;
    return root;
}

static bool lay_out(plan *planned, arena *block, region *scratch) {
    storage **starting = NEW(scratch, storage *, planned->steps.count);
    storage **ending = NEW(scratch, storage *, planned->steps.count);
    if (!starting || !ending)
        return false;
    for (size_t i = planned->storages.count; i-- > 0;) {
        storage *each = planned->storages.items[i];
        if (each->location != block->location || each->first_step == NONE || each->port != NONE ||
            each->is_constant)
            continue;
        each->next_to_start = starting[each->first_step];
        each->next_to_end = ending[each->last_step];
        starting[each->first_step] = ending[each->last_step] = each;
    }

    layout spans = {.scratch = scratch};
    size_t alignment = block->location->device ? DEVICE_ALIGNMENT : MEMORY_ALIGNMENT;
    size_t guard = graft_guard_bytes(planned);
    for (size_t i = 0; i < planned->steps.count; i++) {
        for (storage *each = starting[i]; each; each = each->next_to_start) {
            each->span = take_span(&spans, (each->bytes + 2 * guard + alignment - 1) / alignment *
                                               alignment);
            if (!each->span || spans.top->offset > SIZE_MAX / 4)
                return false;
            each->offset = each->span->offset + guard;
            block->bytes = spans.top->offset + spans.top->bytes;
        }
        for (storage *each = ending[i]; each; each = each->next_to_end)
            give_span(&spans, each->span);
    }
    return true;
}

bool graft_arena_lay_out(plan *planned) {
    const list *steps = &planned->steps;
    for (size_t i = 0; i < steps->count; i++) {
        step *each = steps->items[i];
        touch(each->workspace, i);
        for (operand *used = each->operands; used; used = used->next) {
            const storage *root = touch(used->storage, i);
            if (!root || root->port == NONE)
                continue;
            if (!graft_list_add(&planned->port_operands, &planned->memory, used))
                return false;
        }
    }
    region scratch = {.heap = planned->memory.heap};
    bool done = true;
    for (arena *block = &planned->host_arena; done && block; block = block->next) {
        location *next = block->location->next;
        if (next && (block->next = NEW(&planned->memory, arena, 1)))
            block->next->location = next;
        done = (!next || block->next) && lay_out(planned, block, &scratch);
    }
    graft_region_clear(&scratch);
    return done;
}

/* So that the first run takes no page faults. */
static void touch_pages(void *argument, size_t piece, uint32_t worker) {
    (void)worker;
    const arena *host = argument;
    size_t end = (piece + 1) * TOUCHED_BYTES;
    for (size_t i = piece * TOUCHED_BYTES; i < end && i < host->bytes; i += OS_PAGE)
        ((volatile char *)host->memory)[i] = 0;
}

static bool take_on_host(plan *planned) {
    arena *host = &planned->host_arena;
    const graft_buffer *lent = &planned->basis.lent_arena;
    if (lent->handle && host->bytes <= lent->bytes)
        return (host->memory = lent->handle);
    heap *memory = planned->memory.heap;
    size_t most = memory->limit      ? memory->limit
                  : memory->allocate ? SIZE_MAX
                                     : graft_os_memory_bytes();
    host->memory = host->bytes <= most ? graft_heap_take(memory, host->bytes) : NULL;
    if (!host->memory)
        return false;
    const graft_workers *workers = &planned->basis.team->workers;
    workers->parallel_for(workers, host->bytes / TOUCHED_BYTES + 1, touch_pages, host);
    return true;
}

/* A frame with room between its rows is copied row by row. */
static size_t most_copies(const plan *planned, const step *copy) {
    for (const operand *end = copy->operands; end; end = end->next)
        if (end->storage->port != NONE &&
            planned->basis.program->bindings[end->storage->port].pixels)
            return (size_t)end->tensor.shape[0];
    return 1;
}

static bool take_on_device(plan *planned, arena *block) {
    location *at = block->location;
    if (at->failure != GRAFT_OK)
        return true;
    size_t copied = 0;
    size_t copies = 0;
    for (size_t i = 0; i < planned->steps.count; i++) {
        const step *each = planned->steps.items[i];
        if (!each->by && each->location == at &&
            each->operands->storage->location != each->operands->next->storage->location) {
            copied += graft_tensor_bytes(&each->operands->tensor);
            copies += most_copies(planned, each);
        }
    }
    const device *on = at->device;
    graft_reason why = {0};
    graft_status status = (copies || on->calls.flush) && on->calls.reserve
                              ? on->calls.reserve(at->queue, copied, copies, &why)
                              : GRAFT_OK;
    void *handle = NULL;
    if (status == GRAFT_OK && block->bytes)
        status = on->calls.allocate(on->state, block->bytes, NULL, &handle, &why);
    if (status == GRAFT_OK)
        block->memory = handle;
    else
        graft_location_fail(planned->basis.order, at, status, &why);
    return status == GRAFT_OK;
}

graft_buffer graft_storage_buffer(const port_buffer *ports, storage *part) {
    size_t offset = offset_in_root(part);
    const storage *root = root_of(part);
    graft_buffer buffer = {root->location->domain, root->arena, root->offset, 0};
    if (root->is_constant)
        buffer = root->fixed;
    else if (root->port != NONE)
        buffer = ports ? ports[root->port].buffer : (graft_buffer){0};
    buffer.offset += offset;
    buffer.bytes = part->strides ? root->bytes - offset : part->bytes;
    return buffer;
}

void graft_operand_point(const port_buffer *ports, operand *used) {
    size_t port = used->storage->port;
    used->tensor.buffer = graft_storage_buffer(ports, used->storage);
    if (ports && port != NONE && ports[port].row_pitch) {
        used->tensor.buffer = ports[port].buffer;
        used->tensor.strides[0] = (int64_t)ports[port].row_pitch;
    }
    used->tensor.data = graft_buffer_data(&used->tensor.buffer);
}

bool graft_arena_take(plan *planned) {
    ASSERT(planned);
    for (arena *block = &planned->host_arena; block; block = block->next) {
        if (!(block->location->device ? take_on_device(planned, block) : take_on_host(planned)))
            return false;
        for (size_t i = 0; i < planned->storages.count; i++) {
            storage *each = planned->storages.items[i];
            each->arena = each->location == block->location ? block->memory : each->arena;
        }
    }
    for (size_t i = 0; i < planned->steps.count; i++) {
        step *each = planned->steps.items[i];
        if (each->workspace)
            each->call.workspace = graft_storage_buffer(NULL, each->workspace);
        for (operand *used = each->operands; used; used = used->next) {
            if (!used->storage)
                continue;
            if (used->storage->strides)
                memcpy(used->tensor.strides, used->storage->strides, sizeof used->tensor.strides);
            graft_operand_point(NULL, used);
        }
    }
    return true;
}

void graft_arena_release(plan *planned) {
    if (planned->host_arena.memory != planned->basis.lent_arena.handle)
        graft_heap_give(planned->memory.heap, planned->host_arena.memory);
    for (const arena *block = planned->host_arena.next; block; block = block->next)
        if (block->memory)
            block->location->device->calls.release(block->location->device->state, block->memory);
}
