/* Constants. A graph's store is shared by its executors; each executor has another
 * for what depends on its shapes and fixed inputs. */
#ifndef GRAFT_STORE_H
#define GRAFT_STORE_H

#include "base/map.h"
#include "loader/pack.h"

typedef struct constant {
    struct constant *next;
    struct store *store;
    uint64_t id;
    const void *values;
    void *owned; /* the values, if they are a heap block of their own */
    pack_list packs;
} constant;

typedef struct store {
    graft_runtime *runtime;
    region memory;
    constant *constants;
    map derived;  /* folded constants, by how they were made */
    size_t bytes; /* of values */
} store;

void graft_store_open(store *constants, graft_runtime *runtime);
void graft_store_close(store *constants);

/* Adds values that outlive the store, for one thread only, or with the runtime's lock. */
constant *graft_store_add(store *constants, const void *values);

/* The constant that was made by this recipe, or NULL. Any thread. */
constant *graft_store_find(store *constants, const void *recipe, size_t recipe_bytes);

/* Keeps a constant under its recipe, unless another thread was first. `values` outlive the store if
 * `bytes` is 0; otherwise they come from the heap, and the store takes them over even on failure.
 */
constant *graft_store_keep(store *constants, const void *recipe, size_t recipe_bytes, void *values,
                           size_t bytes);

#endif
