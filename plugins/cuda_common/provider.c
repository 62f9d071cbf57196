#include "provider.h"

#include "queue.h"

#include <graft/ext/device.h>

static graft_status open_device(void *instance, uint32_t index, void **opened, void **native,
                                graft_reason *reason) {
    const graft_host *host = instance;
    cuda_device *device = host->allocate(host, sizeof *device);
    if (!device)
        return graft_fail(reason, GRAFT_OUT_OF_MEMORY, NULL, "no memory for the CUDA device");
    device->host = host;
    graft_status status = cuda_gpu_open(&device->gpu, index, reason);
    if (status == GRAFT_OK) {
        status = CUDA_CALL_IN(&device->gpu, reason, cuStreamCreate, &device->uploads,
                              CU_STREAM_NON_BLOCKING);
        if (status != GRAFT_OK)
            cuda_gpu_close(&device->gpu);
    }
    if (status != GRAFT_OK) {
        host->release(host, device);
        return status;
    }
    *opened = device;
    *native = device->gpu.context;
    return GRAFT_OK;
}

static void close_device(void *opened) {
    cuda_device *device = opened;
    CUDA_FREE(&device->gpu, cuStreamDestroy, device->uploads);
    cuda_gpu_close(&device->gpu);
    device->host->release(device->host, device);
}

static void release(void *opened, void *handle) {
    const cuda_device *device = opened;
    if (handle)
        CUDA_FREE(&device->gpu, cuMemFree, cuda_address(handle));
}

static graft_status allocate(void *opened, size_t bytes, const void *contents, void **handle,
                             graft_reason *reason) {
    const cuda_device *device = opened;
    const cuda_gpu *gpu = &device->gpu;
    CUdeviceptr address = 0;
    graft_status status = CUDA_CALL_IN(gpu, reason, cuMemAlloc, &address, bytes ? bytes : 1);
    if (status == GRAFT_OUT_OF_MEMORY)
        return graft_fail(reason, status, NULL, "the GPU has no room for %zu more bytes", bytes);
    if (status == GRAFT_OK && contents && bytes) {
        status =
            CUDA_CALL_IN(gpu, reason, cuMemcpyHtoDAsync, address, contents, bytes, device->uploads);
        if (status == GRAFT_OK)
            status = CUDA_CALL_IN(gpu, reason, cuStreamSynchronize, device->uploads);
    }
    if (status == GRAFT_OK)
        *handle = cuda_handle(address);
    else
        release(opened, cuda_handle(address));
    return status;
}

graft_status cuda_provider_create(const graft_host *host, void **instance, graft_reason *reason) {
    (void)reason;
    *instance = (void *)host;
    return GRAFT_OK;
}

const void *cuda_provider_extension(void *instance, const char *id) {
    static const graft_device_ext device = {
        .size = sizeof device,
        .open = open_device,
        .close = close_device,
        .allocate = allocate,
        .release = release,
        .queue_create = cuda_queue_create,
        .queue_destroy = cuda_queue_destroy,
        .reserve = cuda_queue_reserve,
        .copy = cuda_queue_copy,
        .wait = cuda_queue_wait,
    };
    (void)instance;
    if (strcmp(id, GRAFT_EXT_DEVICE) == 0)
        return &device;
    return strcmp(id, GRAFT_EXT_REPLAY) == 0 ? &cuda_replay : NULL;
}
