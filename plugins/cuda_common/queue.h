/* The provider's device and queues. The functions are those of graft_device_ext. */
#ifndef CUDA_COMMON_QUEUE_H
#define CUDA_COMMON_QUEUE_H

#include "gpu.h"

#include <graft/ext/replay.h>

typedef struct cuda_device {
    const graft_host *host;
    cuda_gpu gpu;
    CUstream uploads; /* the default stream would wait for the host's work, and not for ours */
} cuda_device;

/* A copy to the host that waits in the staging memory. */
typedef struct cuda_download {
    void *to;
    const void *staged;
    size_t bytes;
} cuda_download;

typedef struct cuda_queue {
    const cuda_device *device;
    CUstream stream;
    bool borrowed;                    /* the stream is the host's */
    struct cuda_recording *recording; /* the one under way */
    char *staging;                    /* pinned, and taken from the front between two waits */
    size_t staging_bytes, staging_used;
    cuda_download *downloads;
    size_t download_capacity, download_count;
} cuda_queue;

graft_status cuda_queue_create(void *device, void *host_queue, void **created, void **native,
                               graft_reason *reason);
void cuda_queue_destroy(void *opaque);
graft_status cuda_queue_reserve(void *opaque, size_t bytes, size_t copies, graft_reason *reason);
graft_status cuda_queue_copy(void *opaque, const graft_buffer *to, const graft_buffer *from,
                             graft_reason *reason);
graft_status cuda_queue_wait(void *opaque, bool block, graft_reason *reason);

extern const graft_replay_ext cuda_replay;

#endif
