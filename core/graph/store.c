#include "graph/store.h"

void graft_store_open(store *constants, graft_runtime *runtime) {
    *constants = (store){.runtime = runtime, .memory = {.heap = &runtime->heap}};
}

void graft_store_close(store *constants) {
    graft_runtime *runtime = constants->runtime;
    graft_os_lock(&runtime->lock);
    for (constant *each = constants->constants; each; each = each->next)
        graft_packs_free(&each->packs);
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
