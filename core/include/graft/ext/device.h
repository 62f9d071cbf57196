/* Extension: a memory domain of the plugin's own, with allocation, copies and queues.
 *
 * Every plugin that names a domain offers this table, so that it works alone. The first to be
 * reached provides the device for all plugins of that domain, which see it through the native
 * handles that the domain defines. The provider stays loaded while anyone uses its device.
 *
 * Calls on a device come from any threads at once. A queue belongs to one executor. Any call may
 * return GRAFT_DEVICE_LOST, after which only the calls that free things follow. */
#ifndef GRAFT_EXT_DEVICE_H
#define GRAFT_EXT_DEVICE_H

#include "../plugin.h"

#ifdef __cplusplus
extern "C" {
#endif

#define GRAFT_EXT_DEVICE "graft.device/1"

/* A copy between one of the host's images and a dense frame on the same device. */
typedef struct graft_image_copy {
    uint32_t size;
    const char *name;  /* the port's, for messages */
    const void *image; /* the run's `data`, which the core has not read */
    graft_buffer frame;
    uint32_t width, height;
    graft_pixels pixels;
    bool to_image;
} graft_image_copy;

typedef struct graft_device_ext {
    uint32_t size;

    /* `native` is what plugins get as graft_session.device. */
    graft_status (*open)(void *instance, uint32_t index, void **device, void **native,
                         graft_reason *reason);
    void (*close)(void *device);

    /* Aligned to 256 bytes. If `contents` is not NULL, it is in place when this returns. */
    graft_status (*allocate)(void *device, size_t bytes, const void *contents, void **handle,
                             graft_reason *reason);
    void (*release)(void *device, void *handle);

    /* Makes a queue, on top of the host's own if that is not NULL. `native` is what plugins get as
     * `queue`. Work on a queue happens in order. */
    graft_status (*queue_create)(void *device, void *host_queue, void **queue, void **native,
                                 graft_reason *reason);
    void (*queue_destroy)(void *queue);

    /* May be NULL. Announces the most that will be copied to and from the host between two waits,
     * so that staging memory can be set aside. More than that must still work. */
    graft_status (*reserve)(void *queue, size_t bytes, size_t copies, graft_reason *reason);

    /* Enqueues a copy of `from->bytes`; at most one side is on the host. Host memory stays valid,
     * and a host source unchanged, until `wait` has returned something other than GRAFT_PENDING.
     * Like `wait`, it allocates nothing. */
    graft_status (*copy)(void *queue, const graft_buffer *to, const graft_buffer *from,
                         graft_reason *reason);

    /* GRAFT_OK once all that was enqueued is done, or else its first failure, reported once, after
     * which nothing is left running. Without `block` it may return GRAFT_PENDING. */
    graft_status (*wait)(void *queue, bool block, graft_reason *reason);

    /* Handles are names and not addresses, so buffers with different handles never overlap. */
    bool opaque_handles;

    /* The rest is since 1.1, and each function may be NULL. */

    /* In place of `open`, when the host gives graft_executor_options.device. The description lasts
     * until `close`, which comes when the last executor with an equal one is destroyed. */
    graft_status (*adopt)(void *instance, const void *description, uint32_t index, void **device,
                          void **native, graft_reason *reason);

    /* Starts what has been enqueued, if the queue gathers it. `last` comes once in each run that
     * has enqueued all its steps, and `wait` need not follow it: see graft_enqueue. So `copy` must
     * be done with a host source when it returns, and a step's `check` may come while it runs.
     *
     * Such a provider gets `reserve` after each plan, and may put off the contents of `allocate`
     * until then. It may also be given state to keep: for `copy`, a host source whose handle is
     * NULL is zeros, and its target's offset and bytes are then multiples of 4. */
    graft_status (*flush)(void *queue, bool last, graft_reason *reason);

    /* Enqueues it like `copy`. GRAFT_INVALID blames the host's image. */
    graft_status (*copy_image)(void *queue, const graft_image_copy *copy, graft_reason *reason);

    /* Every tensor that a kernel sees begins at a multiple of 256 bytes, and is padded to one of
     * 16, which it may overwrite. The caller's buffers are then copied, and reach no kernel. */
    bool padded_tensors;
} graft_device_ext;

#ifdef __cplusplus
}
#endif
#endif
