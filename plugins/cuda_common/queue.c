/* A queue is a stream, with pinned memory through which copies pass without blocking the caller. */
#include "queue.h"

enum { STAGING_ALIGNMENT = 256 };

/* Pinned memory cannot be paged out, so larger copies go straight from the host's memory. */
#define MAX_STAGING_BYTES ((size_t)256 << 20)
#define MAX_STAGED_COPIES ((size_t)1 << 16)

static graft_status borrow_stream(cuda_queue *queue, CUstream stream, graft_reason *reason) {
    const cuda_gpu *gpu = &queue->device->gpu;
    CUcontext owner = NULL;
    graft_status status = CUDA_CALL_IN(gpu, reason, cuStreamGetCtx, stream, &owner);
    if (status == GRAFT_OK && owner != gpu->context)
        return graft_fail(reason, GRAFT_UNSUPPORTED, NULL,
                          "the host's stream is not in the primary context of the chosen GPU (%s)",
                          gpu->description);
    queue->stream = stream;
    queue->borrowed = true;
    return status;
}

graft_status cuda_queue_create(void *device, void *host_queue, void **created, void **native,
                               graft_reason *reason) {
    const cuda_device *owner = device;
    cuda_queue *queue = owner->host->allocate(owner->host, sizeof *queue);
    if (!queue)
        return graft_fail(reason, GRAFT_OUT_OF_MEMORY, NULL, "no memory for a CUDA queue");
    queue->device = owner;
    graft_status status = host_queue ? borrow_stream(queue, host_queue, reason)
                                     : CUDA_CALL_IN(&owner->gpu, reason, cuStreamCreate,
                                                    &queue->stream, CU_STREAM_NON_BLOCKING);
    if (status != GRAFT_OK) {
        owner->host->release(owner->host, queue);
        return status;
    }
    *created = queue;
    *native = queue->stream;
    return GRAFT_OK;
}

static void drop_staging(cuda_queue *queue) {
    const cuda_device *device = queue->device;
    if (queue->staging_used) /* a copy that nobody waited for may still be using it */
        CUDA_FREE(&device->gpu, cuStreamSynchronize, queue->stream);
    if (queue->staging)
        CUDA_FREE(&device->gpu, cuMemFreeHost, queue->staging);
    device->host->release(device->host, queue->downloads);
    queue->staging = NULL;
    queue->downloads = NULL;
    queue->staging_bytes = queue->download_capacity = 0;
}

void cuda_queue_destroy(void *opaque) {
    cuda_queue *queue = opaque;
    const cuda_device *device = queue->device;
    drop_staging(queue);
    if (!queue->borrowed)
        CUDA_FREE(&device->gpu, cuStreamDestroy, queue->stream);
    device->host->release(device->host, queue);
}

graft_status cuda_queue_reserve(void *opaque, size_t bytes, size_t copies, graft_reason *reason) {
    cuda_queue *queue = opaque;
    const cuda_device *device = queue->device;
    copies = copies < MAX_STAGED_COPIES ? copies : MAX_STAGED_COPIES;
    bytes = (bytes < MAX_STAGING_BYTES ? bytes : MAX_STAGING_BYTES) + copies * STAGING_ALIGNMENT;
    bool enough = bytes <= queue->staging_bytes && copies <= queue->download_capacity;
    if (enough || copies == 0 || queue->staging_used)
        return GRAFT_OK;
    drop_staging(queue);
    queue->downloads = device->host->allocate(device->host, copies * sizeof *queue->downloads);
    if (!queue->downloads)
        return graft_fail(reason, GRAFT_OUT_OF_MEMORY, NULL, "no memory to track %zu copies",
                          copies);
    queue->download_capacity = copies;
    void *pinned = NULL;
    graft_status status = CUDA_CALL_IN(&device->gpu, reason, cuMemAllocHost, &pinned, bytes);
    if (status == GRAFT_OK) {
        queue->staging = pinned;
        queue->staging_bytes = bytes;
    }
    return status == GRAFT_OUT_OF_MEMORY ? GRAFT_OK : status; /* copies work without it */
}

/* NULL if the staging memory is used up. */
static void *stage(cuda_queue *queue, size_t bytes) {
    size_t start = (queue->staging_used + STAGING_ALIGNMENT - 1) & ~(size_t)(STAGING_ALIGNMENT - 1);
    if (start > queue->staging_bytes || bytes > queue->staging_bytes - start)
        return NULL;
    queue->staging_used = start + bytes;
    return queue->staging + start;
}

static graft_status upload(cuda_queue *queue, void *to, const void *from, size_t bytes,
                           graft_reason *reason) {
    void *staged = stage(queue, bytes);
    if (staged)
        from = memcpy(staged, from, bytes);
    return CUDA_CALL_IN(&queue->device->gpu, reason, cuMemcpyHtoDAsync, cuda_address(to), from,
                        bytes, queue->stream);
}

static graft_status download(cuda_queue *queue, void *to, const void *from, size_t bytes,
                             graft_reason *reason) {
    void *staged = queue->download_count < queue->download_capacity ? stage(queue, bytes) : NULL;
    graft_status status =
        CUDA_CALL_IN(&queue->device->gpu, reason, cuMemcpyDtoHAsync, staged ? staged : to,
                     cuda_address(from), bytes, queue->stream);
    if (status == GRAFT_OK && staged)
        queue->downloads[queue->download_count++] = (cuda_download){to, staged, bytes};
    return status;
}

graft_status cuda_queue_copy(void *opaque, const graft_buffer *to, const graft_buffer *from,
                             graft_reason *reason) {
    cuda_queue *queue = opaque;
    void *target = graft_buffer_data(to);
    const void *source = graft_buffer_data(from);
    if (from->bytes == 0)
        return GRAFT_OK;
    if (to->domain && from->domain)
        return CUDA_CALL_IN(&queue->device->gpu, reason, cuMemcpyDtoDAsync, cuda_address(target),
                            cuda_address(source), from->bytes, queue->stream);
    return to->domain ? upload(queue, target, source, from->bytes, reason)
                      : download(queue, target, source, from->bytes, reason);
}

static graft_status await_stream(const cuda_queue *queue, bool block, graft_reason *reason) {
    const cuda_driver *driver = &queue->device->gpu.driver;
    CUresult result = block ? CUDA_SUCCESS : driver->cuStreamQuery(queue->stream);
    if (result == CUDA_ERROR_NOT_READY)
        return GRAFT_PENDING;
    /* Even after a failed query, nothing may be left running. */
    if (block || result != CUDA_SUCCESS) {
        CUresult drained = driver->cuStreamSynchronize(queue->stream);
        result = result == CUDA_SUCCESS ? drained : result;
    }
    return cuda_check(driver, result, "work on the GPU", reason);
}

graft_status cuda_queue_wait(void *opaque, bool block, graft_reason *reason) {
    cuda_queue *queue = opaque;
    const cuda_gpu *gpu = &queue->device->gpu;
    graft_status status = CUDA_WITHIN(gpu, reason, await_stream(queue, block, reason));
    if (status == GRAFT_PENDING)
        return status;
    for (size_t i = 0; status == GRAFT_OK && i < queue->download_count; i++)
        memcpy(queue->downloads[i].to, queue->downloads[i].staged, queue->downloads[i].bytes);
    queue->download_count = queue->staging_used = 0;
    return status;
}
