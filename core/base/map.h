/* A hash map from bytes to pointers, in a region. It only grows. */
#ifndef GRAFT_MAP_H
#define GRAFT_MAP_H

#include "base/memory.h"

#include <stdint.h>

typedef struct map_entry {
    const void *key; /* NULL in an empty slot */
    size_t key_bytes;
    uint64_t hash;
    void *value;
} map_entry;

typedef struct map {
    map_entry *slots;
    size_t count, capacity;
    uint64_t seed;
} map;

/* Goes on from a seed, or from the hash of earlier bytes. */
uint64_t graft_hash(uint64_t hash, const void *bytes, size_t count);

/* NULL if the key is absent. */
void *graft_map_get(const map *in, const void *key, size_t key_bytes);

/* Adds a key that is absent, and that outlives the map. */
bool graft_map_add(map *to, region *from, const void *key, size_t key_bytes, void *value);

void *graft_map_get_name(const map *in, const char *name);
bool graft_map_add_name(map *to, region *from, const char *name, void *value);

#endif
