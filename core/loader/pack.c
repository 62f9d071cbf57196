#include "loader/pack.h"

typedef struct pack {
    struct pack *next;          /* of its constant */
    struct pack *older, **link; /* in the runtime's list */
    graft_runtime *runtime;
    pack_list *of;
    const session *user;
    size_t holds;
    bool by_core;
    graft_buffer buffer;
    size_t key_bytes;
    char key[];
} pack;

static void free_pack(pack *gone) {
    heap *memory = &gone->runtime->heap;
    const device *on = gone->user->device;
    if (!on)
        graft_heap_give(memory, gone->buffer.handle);
    else if (gone->buffer.handle)
        on->calls.release(on->state, gone->buffer.handle);
    graft_heap_give(memory, gone);
}

static void remove_pack(pack *gone) {
    ASSERT(!gone->holds);
    pack **link = &gone->of->first;
    while (*link != gone)
        link = &(*link)->next;
    *link = gone->next;
    *gone->link = gone->older;
    if (gone->older)
        gone->older->link = gone->link;
    free_pack(gone);
}

void graft_packs_free(pack_list *of) {
    for (pack *next, *each = of->first; each; each = next) {
        next = each->next;
        remove_pack(each);
    }
}

void graft_packs_forget_session(const session *user) {
    for (pack *older, *each = user->owner->module->runtime->packs; each; each = older) {
        older = each->older;
        if (each->user == user)
            remove_pack(each);
    }
}

void graft_packs_forget(const backend *closing) {
    for (const session *user = closing->sessions; user; user = user->next)
        graft_packs_forget_session(user);
}

void graft_packs_evict(graft_runtime *runtime) {
    graft_os_lock(&runtime->lock);
    for (pack *older, *each = runtime->packs; each; each = older) {
        older = each->older;
        if (!each->holds)
            remove_pack(each);
    }
    graft_os_unlock(&runtime->lock);
}

/* Frees a constant's idle packs for a session, if one of its others is in use. */
static void remove_stale(pack_list *of, const session *user) {
    const pack *in_use = of->first;
    while (in_use && (!in_use->holds || in_use->user != user))
        in_use = in_use->next;
    for (pack *next, *each = of->first; in_use && each; each = next) {
        next = each->next;
        if (!each->holds && each->user == user)
            remove_pack(each);
    }
}

static void settle(const pack_hold *holds, size_t given_up) {
    if (!holds)
        return;
    graft_runtime *runtime = holds->held->runtime;
    graft_os_lock(&runtime->lock);
    for (; holds; holds = holds->next) {
        holds->held->holds -= given_up;
        remove_stale(holds->held->of, holds->held->user);
    }
    graft_os_unlock(&runtime->lock);
}

void graft_packs_drop(const pack_hold *holds) {
    settle(holds, 1);
}

void graft_packs_trim(const pack_hold *holds) {
    settle(holds, 0);
}

/* Holds the pack that fits the request. If there is none, `fresh` becomes it. */
static pack *find_or_add(const pack_request *request, pack *fresh) {
    graft_runtime *runtime = request->runtime;
    graft_os_lock(&runtime->lock);
    pack *found = request->of->first;
    while (found &&
           (found->user != request->user || found->by_core != request->by_core ||
            found->buffer.bytes != request->bytes || found->key_bytes != request->key_bytes ||
            (found->key_bytes && memcmp(found->key, request->key, found->key_bytes) != 0)))
        found = found->next;
    if (!found && fresh) {
        fresh->next = request->of->first;
        request->of->first = found = fresh;
        fresh->older = runtime->packs;
        fresh->link = &runtime->packs;
        if (fresh->older)
            fresh->older->link = &fresh->older;
        runtime->packs = fresh;
    }
    if (found)
        found->holds++;
    graft_os_unlock(&runtime->lock);
    return found;
}

static graft_status fill(const pack_request *request, heap *memory, graft_buffer *buffer,
                         graft_reason *reason) {
    void *contents = graft_heap_take(memory, request->bytes);
    if (!contents)
        return graft_fail(reason, GRAFT_OUT_OF_MEMORY, NULL,
                          "no memory for %zu bytes of packed weights", request->bytes);
    request->fill(request->argument, contents);
    const device *on = request->user->device;
    *buffer = (graft_buffer){.handle = on ? NULL : contents, .bytes = request->bytes};
    if (!on)
        return GRAFT_OK;
    buffer->domain = on->provider->plugin.domain;
    void *handle = NULL;
    graft_status status =
        request->bytes ? on->calls.allocate(on->state, request->bytes, contents, &handle, reason)
                       : GRAFT_OK;
    buffer->handle = status == GRAFT_OK ? handle : NULL;
    graft_heap_give(memory, contents);
    return status;
}

/* Filling is slow, so it takes no lock; of two threads that race, one wastes its work. */
graft_status graft_pack(const pack_request *request, pack_hold **holds, region *from,
                        graft_buffer *packed, graft_reason *reason) {
    heap *memory = &request->runtime->heap;
    pack_hold *hold = NEW(from, pack_hold, 1);
    if (!hold)
        return GRAFT_OUT_OF_MEMORY;
    pack *found = find_or_add(request, NULL);
    if (!found) {
        pack *fresh = graft_heap_take_zeroed(memory, sizeof *fresh + request->key_bytes);
        if (!fresh)
            return GRAFT_OUT_OF_MEMORY;
        fresh->runtime = request->runtime;
        fresh->of = request->of;
        fresh->user = request->user;
        fresh->by_core = request->by_core;
        fresh->key_bytes = request->key_bytes;
        if (request->key_bytes)
            memcpy(fresh->key, request->key, request->key_bytes);
        graft_status status = fill(request, memory, &fresh->buffer, reason);
        found = status == GRAFT_OK ? find_or_add(request, fresh) : NULL;
        if (found != fresh)
            free_pack(fresh);
        if (!found)
            return status;
    }
    *hold = (pack_hold){*holds, found};
    *holds = hold;
    *packed = found->buffer;
    return GRAFT_OK;
}
