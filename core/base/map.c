#include "base/map.h"

#include <string.h>

uint64_t graft_hash(uint64_t hash, const void *bytes, size_t count) {
    for (size_t i = 0; i < count; i++) {
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * 0x9e3779b97f4a7c15U;
        hash ^= hash >> 29;
    }
    return hash;
}

/* The slot that holds the key, or else the empty one where it belongs. */
static map_entry *slot_for(const map *in, const map_entry *wanted) {
    for (size_t i = (size_t)wanted->hash;; i++) {
        map_entry *slot = &in->slots[i & (in->capacity - 1)];
        if (!slot->key || (slot->hash == wanted->hash && slot->key_bytes == wanted->key_bytes &&
                           memcmp(slot->key, wanted->key, wanted->key_bytes) == 0))
            return slot;
    }
}

void *graft_map_get(const map *in, const void *key, size_t key_bytes) {
    map_entry wanted = {key, key_bytes, graft_hash(in->seed, key, key_bytes), NULL};
    return in->count ? slot_for(in, &wanted)->value : NULL;
}

static bool grow(map *full, region *from) {
    map larger = *full;
    larger.capacity = full->capacity ? 4 * full->capacity : 16;
    larger.slots = NEW(from, map_entry, larger.capacity);
    if (!larger.slots)
        return false;
    /* A seed that a file cannot know keeps it from choosing names that all collide. */
    if (!full->capacity)
        larger.seed = (uintptr_t)larger.slots;
    for (size_t i = 0; i < full->capacity; i++)
        if (full->slots[i].key)
            *slot_for(&larger, &full->slots[i]) = full->slots[i];
    *full = larger;
    return true;
}

bool graft_map_add(map *to, region *from, const void *key, size_t key_bytes, void *value) {
    if (4 * to->count >= 3 * to->capacity && !grow(to, from))
        return false;
    map_entry entry = {key, key_bytes, graft_hash(to->seed, key, key_bytes), value};
    *slot_for(to, &entry) = entry;
    to->count++;
    return true;
}

void *graft_map_get_name(const map *in, const char *name) {
    return graft_map_get(in, name, strlen(name));
}

bool graft_map_add_name(map *to, region *from, const char *name, void *value) {
    return graft_map_add(to, from, name, strlen(name), value);
}
