#include "store.h"

typedef struct pack {
    struct pack *next;
    constant *of;
    const session *user;
    size_t holds;
    bool by_core;
    graft_buffer buffer;
    size_t key_bytes;
    char key[];
} pack;

void graft_store_open(store *constants, graft_runtime *runtime) {
    *constants = (store){.runtime = runtime, .memory = {.heap = &runtime->heap}};
}

void graft_store_share(store *constants) {
    graft_runtime *runtime = constants->runtime;
    graft_os_lock(&runtime->lock);
    constants->next = runtime->stores;
    runtime->stores = constants;
    graft_os_unlock(&runtime->lock);
}

static void free_pack(heap *memory, pack *gone) {
    const device *on = gone->user->device;
    if (!on)
        graft_heap_give(memory, gone->buffer.handle);
    else if (gone->buffer.handle)
        on->calls.release(on->state, gone->buffer.handle);
    graft_heap_give(memory, gone);
}

/* Frees the packs that nobody holds: those of one session, or with NULL all. */
static void free_idle(constant *of, const session *user) {
    for (pack **link = &of->packs; *link;) {
        pack *seen = *link;
        if (seen->holds || (user && seen->user != user)) {
            link = &seen->next;
            continue;
        }
        *link = seen->next;
        free_pack(&of->store->runtime->heap, seen);
    }
}

static void free_packs(store *constants, const session *user) {
    for (constant *each = constants->constants; each; each = each->next)
        free_idle(each, user);
}

void graft_packs_forget(graft_runtime *runtime, const session *closing) {
    for (store *each = runtime->stores; each; each = each->next)
        free_packs(each, closing);
}

void graft_packs_evict(store *own) {
    graft_os_lock(&own->runtime->lock);
    free_packs(own, NULL);
    graft_packs_forget(own->runtime, NULL);
    graft_os_unlock(&own->runtime->lock);
}

void graft_store_close(store *constants) {
    graft_runtime *runtime = constants->runtime;
    graft_os_lock(&runtime->lock);
    store **link = &runtime->stores;
    while (*link && *link != constants)
        link = &(*link)->next;
    if (*link)
        *link = constants->next;
    free_packs(constants, NULL);
    graft_os_unlock(&runtime->lock);
    for (constant *each = constants->constants; each; each = each->next)
        graft_heap_give(&runtime->heap, each->owned);
    graft_region_clear(&constants->memory);
}

constant *graft_store_add(store *constants, const void *values) {
    constant *added = NEW(&constants->memory, constant, 1);
    if (!added)
        return NULL;
    *added = (constant){.next = constants->constants,
                        .store = constants,
                        .id = atomic_fetch_add(&constants->runtime->last_constant_id, 1) + 1,
                        .values = values};
    constants->constants = added;
    return added;
}

constant *graft_store_find(store *constants, const void *recipe, size_t recipe_bytes) {
    graft_os_lock(&constants->runtime->lock);
    constant *found = graft_map_get(&constants->derived, recipe, recipe_bytes);
    graft_os_unlock(&constants->runtime->lock);
    return found;
}

constant *graft_store_keep(store *constants, const void *recipe, size_t recipe_bytes, void *values,
                           size_t bytes) {
    void *owned = bytes ? values : NULL;
    graft_os_lock(&constants->runtime->lock);
    constant *kept = graft_map_get(&constants->derived, recipe, recipe_bytes);
    if (!kept) {
        void *key = graft_region_copy(&constants->memory, recipe, recipe_bytes);
        constant *added = key ? graft_store_add(constants, values) : NULL;
        if (added &&
            graft_map_add(&constants->derived, &constants->memory, key, recipe_bytes, added)) {
            kept = added;
            kept->owned = owned;
            constants->bytes += bytes;
            owned = NULL;
        }
    }
    graft_os_unlock(&constants->runtime->lock);
    graft_heap_give(&constants->runtime->heap, owned);
    return kept;
}

void graft_packs_drop(const pack_hold *holds) {
    if (!holds)
        return;
    graft_runtime *runtime = holds->held->of->store->runtime;
    graft_os_lock(&runtime->lock);
    for (; holds; holds = holds->next) {
        pack *dropped = holds->held;
        const pack *in_use = dropped->of->packs;
        dropped->holds--;
        while (in_use && (!in_use->holds || in_use->user != dropped->user))
            in_use = in_use->next;
        if (in_use)
            free_idle(dropped->of, dropped->user);
    }
    graft_os_unlock(&runtime->lock);
}

void graft_packs_trim(graft_runtime *runtime, const pack_hold *holds) {
    graft_os_lock(&runtime->lock);
    for (; holds; holds = holds->next)
        free_idle(holds->held->of, holds->held->user);
    graft_os_unlock(&runtime->lock);
}

/* Holds the pack that fits the request. If there is none, `fresh` becomes it. */
static pack *find_or_add(const pack_request *request, pack *fresh) {
    graft_runtime *runtime = request->of->store->runtime;
    graft_os_lock(&runtime->lock);
    pack *found = request->of->packs;
    while (found &&
           (found->user != request->user || found->by_core != request->by_core ||
            found->buffer.bytes != request->bytes || found->key_bytes != request->key_bytes ||
            (found->key_bytes && memcmp(found->key, request->key, found->key_bytes) != 0)))
        found = found->next;
    if (!found && fresh) {
        fresh->next = request->of->packs;
        request->of->packs = found = fresh;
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

/* Filling is slow, so it is done without the lock; of two threads that race, one wastes its work.
 */
graft_status graft_pack(const pack_request *request, pack_hold **holds, region *from,
                        graft_buffer *packed, graft_reason *reason) {
    heap *memory = &request->of->store->runtime->heap;
    pack_hold *hold = NEW(from, pack_hold, 1);
    if (!hold)
        return GRAFT_OUT_OF_MEMORY;
    pack *found = find_or_add(request, NULL);
    if (!found) {
        pack *fresh = graft_heap_take_zeroed(memory, sizeof *fresh + request->key_bytes);
        if (!fresh)
            return GRAFT_OUT_OF_MEMORY;
        fresh->of = request->of;
        fresh->user = request->user;
        fresh->by_core = request->by_core;
        fresh->key_bytes = request->key_bytes;
        if (request->key_bytes)
            memcpy(fresh->key, request->key, request->key_bytes);
        graft_status status = fill(request, memory, &fresh->buffer, reason);
        found = status == GRAFT_OK ? find_or_add(request, fresh) : NULL;
        if (found != fresh)
            free_pack(memory, fresh);
        if (!found)
            return status;
    }
    *hold = (pack_hold){*holds, found};
    *holds = hold;
    *packed = found->buffer;
    return GRAFT_OK;
}
