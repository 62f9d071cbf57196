/* One GPU: its primary context and its limits. The device's provider holds one, and so does each
 * plugin's session, which finds the same context since a GPU has only one primary context. */
#ifndef CUDA_COMMON_GPU_H
#define CUDA_COMMON_GPU_H

#include "driver.h"

typedef struct cuda_gpu {
    cuda_driver driver;
    CUdevice device;
    CUcontext context;
    int capability; /* 90 for sm_90 */
    int multiprocessors;
    int max_threads, max_registers, max_shared_bytes; /* of one block, with the opt-in */
    int max_grid[3];
    char description[160]; /* "NAME, sm_90" */
} cuda_gpu;

/* After a failure there is nothing to close. */
graft_status cuda_gpu_open(cuda_gpu *gpu, uint32_t index, graft_reason *reason);
void cuda_gpu_close(cuda_gpu *gpu);

/* Makes the GPU's context current on this thread, and relaxes the thread's capture mode: otherwise
 * an allocation or a wait would spoil any graph that the host is capturing on another thread. If
 * this succeeds, cuda_leave must follow with the same `mode`; if not, the device is lost. */
graft_status cuda_enter(const cuda_gpu *gpu, CUstreamCaptureMode *mode, graft_reason *reason);

/* Restores the caller's context and mode. Returns `status`, or its own failure if that was
 * GRAFT_OK. */
graft_status cuda_leave(const cuda_gpu *gpu, CUstreamCaptureMode mode, graft_status status,
                        graft_reason *reason);

/* Evaluates `work`, a status, between those two. */
#define CUDA_WITHIN(gpu, reason, work)                                                             \
    __extension__({                                                                                \
        CUstreamCaptureMode callers_mode;                                                          \
        cuda_enter(gpu, &callers_mode, reason) != GRAFT_OK                                         \
            ? GRAFT_DEVICE_LOST                                                                    \
            : cuda_leave(gpu, callers_mode, work, reason);                                         \
    })

/* One checked call in the GPU's context. */
#define CUDA_CALL_IN(gpu, reason, name, ...)                                                       \
    CUDA_WITHIN(gpu, reason, CUDA_CALL(&(gpu)->driver, reason, name, __VA_ARGS__))

/* The same for a call that frees something, whose failure nobody could act on. */
#define CUDA_FREE(gpu, name, object)                                                               \
    do {                                                                                           \
        graft_reason ignored;                                                                      \
        (void)CUDA_CALL_IN(gpu, &ignored, name, object);                                           \
    } while (0)

#endif
