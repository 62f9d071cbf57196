#include "gpu.h"

enum { OLDEST_CAPABILITY = 75 };

static graft_status find_device(cuda_gpu *gpu, uint32_t index, graft_reason *reason) {
    int count = 0;
    graft_status status = CUDA_CALL(&gpu->driver, reason, cuDeviceGetCount, &count);
    if (status != GRAFT_OK)
        return status;
    if (index >= (uint32_t)count)
        return graft_fail(reason, GRAFT_UNSUPPORTED, NULL,
                          "there is no GPU %u: the NVIDIA driver finds %d", index, count);
    return CUDA_CALL(&gpu->driver, reason, cuDeviceGet, &gpu->device, (int)index);
}

static graft_status describe(cuda_gpu *gpu, graft_reason *reason) {
    int major = 0, minor = 0;
    const struct {
        CUdevice_attribute attribute;
        int *value;
    } facts[] = {
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &minor},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &gpu->multiprocessors},
        {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, &gpu->max_threads},
        {CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK, &gpu->max_registers},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, &gpu->max_shared_bytes},
        {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, &gpu->max_grid[0]},
        {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, &gpu->max_grid[1]},
        {CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, &gpu->max_grid[2]},
    };
    char name[128] = "";
    graft_status status =
        CUDA_CALL(&gpu->driver, reason, cuDeviceGetName, name, sizeof name - 1, gpu->device);
    for (size_t i = 0; status == GRAFT_OK && i < sizeof facts / sizeof *facts; i++)
        status = CUDA_CALL(&gpu->driver, reason, cuDeviceGetAttribute, facts[i].value,
                           facts[i].attribute, gpu->device);
    int version = 0;
    if (status == GRAFT_OK)
        status = CUDA_CALL(&gpu->driver, reason, cuDriverGetVersion, &version);
    if (status != GRAFT_OK)
        return status;
    gpu->capability = major * 10 + minor;
    (void)snprintf(gpu->description, sizeof gpu->description, "%s, sm_%d, CUDA %d.%d", name,
                   gpu->capability, version / 1000, version % 1000 / 10);
    if (gpu->capability < OLDEST_CAPABILITY)
        return graft_fail(reason, GRAFT_UNSUPPORTED, NULL, "the GPU (%s) is older than sm_%d",
                          gpu->description, OLDEST_CAPABILITY);
    return GRAFT_OK;
}

graft_status cuda_gpu_open(cuda_gpu *gpu, uint32_t index, graft_reason *reason) {
    graft_status status = cuda_driver_load(&gpu->driver, reason);
    if (status != GRAFT_OK)
        return status;
    status = find_device(gpu, index, reason);
    if (status == GRAFT_OK)
        status = describe(gpu, reason);
    if (status == GRAFT_OK)
        status =
            CUDA_CALL(&gpu->driver, reason, cuDevicePrimaryCtxRetain, &gpu->context, gpu->device);
    if (status != GRAFT_OK)
        cuda_driver_unload(&gpu->driver);
    return status;
}

void cuda_gpu_close(cuda_gpu *gpu) {
    (void)gpu->driver.cuDevicePrimaryCtxRelease(gpu->device);
    cuda_driver_unload(&gpu->driver);
}

graft_status cuda_enter(const cuda_gpu *gpu, CUstreamCaptureMode *mode, graft_reason *reason) {
    *mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    if (CUDA_CALL(&gpu->driver, reason, cuCtxPushCurrent, gpu->context) != GRAFT_OK)
        return GRAFT_DEVICE_LOST;
    /* If this fails, the context is dead, and the next call says so. */
    (void)gpu->driver.cuThreadExchangeStreamCaptureMode(mode);
    return GRAFT_OK;
}

graft_status cuda_leave(const cuda_gpu *gpu, CUstreamCaptureMode mode, graft_status status,
                        graft_reason *reason) {
    CUcontext ours = NULL;
    if (mode != CU_STREAM_CAPTURE_MODE_RELAXED)
        (void)gpu->driver.cuThreadExchangeStreamCaptureMode(&mode);
    CUresult result = gpu->driver.cuCtxPopCurrent(&ours);
    return status == GRAFT_OK ? cuda_check(&gpu->driver, result, "cuCtxPopCurrent", reason)
                              : status;
}
