/* Constants and their packs. A graph's store is shared by its executors; each executor has another
 * for what depends on its shapes and fixed inputs. */
#ifndef GRAFT_STORE_H
#define GRAFT_STORE_H

#include "map.h"
#include "runtime.h"

typedef struct constant {
    struct constant *next;
    struct store *store;
    uint64_t id;
    const void *values;
    void *owned; /* the values, if they are a heap block of their own */
    struct pack *packs;
} constant;

typedef struct store {
    struct store *next;
    graft_runtime *runtime;
    region memory;
    constant *constants;
    map derived;  /* folded constants, by how they were made */
    size_t bytes; /* of values */
} store;

void graft_store_open(store *constants, graft_runtime *runtime);
void graft_store_close(store *constants);

/* Lists a store that outlives executors, so that a plugin that goes takes its packs along. From now
 * on the runtime's lock guards it. */
void graft_store_share(store *constants);

/* Adds values that outlive the store, for one thread only, or with the runtime's lock. */
constant *graft_store_add(store *constants, const void *values);

/* The constant that was made by this recipe, or NULL. Any thread. */
constant *graft_store_find(store *constants, const void *recipe, size_t recipe_bytes);

/* Keeps a constant under its recipe, unless another thread was first. `values` outlive the store if
 * `bytes` is 0; otherwise they come from the heap, and the store takes them over even on failure.
 */
constant *graft_store_keep(store *constants, const void *recipe, size_t recipe_bytes, void *values,
                           size_t bytes);

typedef struct pack_request {
    constant *of;
    const session *user;
    bool by_core; /* the core's keys and a plugin's are kept apart */
    const void *key;
    size_t key_bytes, bytes;
    graft_fill_fn *fill;
    void *argument;
} pack_request;

/* A step's holds on its packs. */
typedef struct pack_hold {
    struct pack_hold *next;
    struct pack *held;
} pack_hold;

/* Finds or makes a pack in the session's domain, and adds it to `*holds` with memory from `from`.
 */
graft_status graft_pack(const pack_request *request, pack_hold **holds, region *from,
                        graft_buffer *packed, graft_reason *reason);

/* A pack that nobody holds waits for the next executor, unless the same backend uses its constant
 * in another form: then it was for a size that is gone. The first call gives up holds, and the
 * second frees the packs that held ones have made stale. */
void graft_packs_drop(const pack_hold *holds);
void graft_packs_trim(graft_runtime *runtime, const pack_hold *holds);

/* Frees all packs that nobody holds, in the shared stores and in `own`. */
void graft_packs_evict(store *own);

/* With the runtime's lock. */
void graft_packs_forget(graft_runtime *runtime, const session *closing);

#endif
