/* Packs: constants as backends have rearranged them, shared among executors. */
#ifndef GRAFT_LOADER_PACK_H
#define GRAFT_LOADER_PACK_H

#include "loader/session.h"

/* The packs of one constant. */
typedef struct pack_list {
    struct pack *first;
} pack_list;

typedef struct pack_request {
    graft_runtime *runtime;
    pack_list *of;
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
void graft_packs_trim(const pack_hold *holds);

/* Frees every pack that nobody holds. */
void graft_packs_evict(graft_runtime *runtime);

/* With the runtime's lock: frees the packs of a constant, or of a backend, that is going. */
void graft_packs_free(pack_list *of);
void graft_packs_forget(const backend *closing);
void graft_packs_forget_session(const session *user);

#endif
