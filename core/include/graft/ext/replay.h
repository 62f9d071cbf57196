/* Extension for a device's provider: record consecutive steps once, then replay them as one.
 *
 * The core records while an executor is made, and only steps that are `recordable`. If recording
 * fails, the log says why and the steps run one by one. */
#ifndef GRAFT_EXT_REPLAY_H
#define GRAFT_EXT_REPLAY_H

#include "../plugin.h"

#ifdef __cplusplus
extern "C" {
#endif

#define GRAFT_EXT_REPLAY "graft.replay/1"

typedef struct graft_replay_ext {
    uint32_t size;

    /* Until `end`, what this thread enqueues is recorded and not run. The queue is always a fresh
     * one of the provider's own, never the host's, which another thread may be using. */
    graft_status (*begin)(void *queue, graft_reason *reason);

    /* Follows every `begin` that succeeded, even if a step failed in between. */
    graft_status (*end)(void *queue, void **recording, graft_reason *reason);

    /* Enqueues the recording on any queue of the device. It allocates nothing. */
    graft_status (*replay)(void *queue, void *recording, graft_reason *reason);

    void (*release)(void *device, void *recording);

    /* Both or neither. They give the `queue` for one call of a step's `run`. That need not be a
     * native queue, so only the steps of plugins that offer these two themselves are recorded.
     *
     * `next_step` precedes each step between `begin` and `end`. Steps that touch the caller's
     * buffers are recorded too, at first with NULL for those. Whenever the buffers move, such a
     * step runs again on `amend`, with its place in the recording counted from 0, and what it
     * enqueues replaces what it did before, launch for launch. That allocates nothing. */
    void *(*next_step)(void *queue);
    void *(*amend)(void *recording, size_t step);
} graft_replay_ext;

#ifdef __cplusplus
}
#endif
#endif
