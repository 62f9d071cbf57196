/* The CUDA driver, loaded at run time, so that a plugin loads on a machine without one. */
#ifndef CUDA_COMMON_DRIVER_H
#define CUDA_COMMON_DRIVER_H

#include <cuda.h>
#include <graft/plugin.h>

/* clang-format off */
#define CUDA_DRIVER_CALLS(X)                                                                       \
    X(cuInit) X(cuDriverGetVersion) X(cuGetErrorName) X(cuGetErrorString)                          \
    X(cuDeviceGetCount) X(cuDeviceGet) X(cuDeviceGetName) X(cuDeviceGetAttribute)                  \
    X(cuDevicePrimaryCtxRetain) X(cuDevicePrimaryCtxRelease)                                       \
    X(cuCtxPushCurrent) X(cuCtxPopCurrent) X(cuThreadExchangeStreamCaptureMode)                    \
    X(cuMemAlloc) X(cuMemFree) X(cuMemAllocHost) X(cuMemFreeHost) X(cuMemsetD8Async)               \
    X(cuMemcpyHtoDAsync) X(cuMemcpyDtoHAsync) X(cuMemcpyDtoDAsync)                                 \
    X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamGetCtx) X(cuStreamQuery) X(cuStreamSynchronize) \
    X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord) X(cuEventElapsedTime)                      \
    X(cuGraphCreate) X(cuGraphAddKernelNode) X(cuGraphInstantiateWithFlags) X(cuGraphUpload)       \
    X(cuGraphExecKernelNodeSetParams) X(cuGraphLaunch) X(cuGraphDestroy) X(cuGraphExecDestroy)     \
    X(cuModuleLoadData) X(cuModuleUnload) X(cuModuleGetFunction)                                   \
    X(cuFuncGetAttribute) X(cuFuncSetAttribute) X(cuLaunchKernel)
/* clang-format on */

/* cuda.h renames some calls to their current versions, and with them these members. */
typedef struct cuda_driver {
    void *library;
#define CUDA_DRIVER_MEMBER(name) __typeof__(name) *(name);
    CUDA_DRIVER_CALLS(CUDA_DRIVER_MEMBER)
#undef CUDA_DRIVER_MEMBER
} cuda_driver;

/* Loads and initialises the driver. After a failure there is nothing to unload. */
graft_status cuda_driver_load(cuda_driver *driver, graft_reason *reason);
void cuda_driver_unload(cuda_driver *driver);

/* Turns the result of the call `what` into a status. A sticky error is GRAFT_DEVICE_LOST. */
graft_status cuda_check(const cuda_driver *driver, CUresult result, const char *what,
                        graft_reason *reason);

#define CUDA_CALL(driver, reason, name, ...)                                                       \
    cuda_check(driver, (driver)->name(__VA_ARGS__), #name, reason)

/* Graft's handles are pointers, and the driver's are integers. */
static inline CUdeviceptr cuda_address(const void *handle) {
    return (CUdeviceptr)(uintptr_t)handle;
}

static inline void *cuda_handle(CUdeviceptr address) {
    return (void *)(uintptr_t)address;
}

#endif
