#include "trial.h"

#include <math.h>

enum { SCRATCH_ALIGNMENT = 256, TIMED_RUNS = 3, NAN_BYTE = 0xff };

/* After a failure, every call does nothing and `status` keeps the first. */
typedef struct scratch {
    const dnn_lane *lane;
    const dnn_plan *plan;
    const cuda_driver *driver;
    graft_status status;
    graft_reason *reason;
    CUdeviceptr memory, tensors[DNN_ROLES];
    size_t total_bytes, bytes[DNN_ROLES]; /* 0 for a tensor that the plan lacks */
    dnn_binding binding;
} scratch;

#define ATTEMPT(at, name, ...)                                                                     \
    ((at)->status = (at)->status == GRAFT_OK                                                       \
                        ? CUDA_CALL((at)->driver, (at)->reason, name, __VA_ARGS__)                 \
                        : (at)->status)

static size_t padded(size_t bytes) {
    return (bytes + SCRATCH_ALIGNMENT - 1) / SCRATCH_ALIGNMENT * SCRATCH_ALIGNMENT;
}

/* The workspace comes first. */
static scratch open_scratch(const dnn_lane *lane, const dnn_plan *plan, graft_reason *reason) {
    scratch made = {.lane = lane,
                    .plan = plan,
                    .driver = &lane->session->gpu.driver,
                    .reason = reason,
                    .total_bytes = padded((size_t)plan->workspace_bytes)};
    for (int role = 0; role < DNN_ROLES; role++) {
        graft_tensor tensor = dnn_tensor_of(&plan->problem, (dnn_role)role);
        if (plan->problem.alignment[role])
            made.bytes[role] = graft_element_count(&tensor) * graft_dtype_size(tensor.dtype);
        made.tensors[role] = made.total_bytes;
        made.total_bytes += padded(made.bytes[role]);
    }
    ATTEMPT(&made, cuMemAlloc, &made.memory, made.total_bytes);
    for (int role = 0; role < DNN_ROLES; role++)
        made.tensors[role] += made.memory;
    return made;
}

static void run(scratch *at) {
    dnn_addresses addresses = {.workspace = cuda_handle(at->memory)};
    for (int role = 0; role < DNN_ROLES; role++)
        addresses.tensors[role] = cuda_handle(at->tensors[role]);
    if (at->status == GRAFT_OK)
        at->status = dnn_plan_run(at->lane, at->plan, &at->binding, &addresses, at->lane->stream,
                                  at->reason);
}

/* Copies the first `bytes` of the result to the host, and frees the scratch. */
static void close_scratch(scratch *at, void *result, size_t bytes) {
    ATTEMPT(at, cuMemcpyDtoHAsync, result, at->tensors[DNN_Y], bytes, at->lane->stream);
    CUresult finished = at->driver->cuStreamSynchronize(at->lane->stream);
    if (at->status == GRAFT_OK)
        at->status = cuda_check(at->driver, finished, "a trial run", at->reason);
    dnn_binding_release(at->lane, &at->binding);
    if (at->memory)
        (void)at->driver->cuMemFree(at->memory);
}

graft_status dnn_trial_time(const dnn_lane *lane, const dnn_plan *plan, dnn_trial *found,
                            graft_reason *reason) {
    scratch at = open_scratch(lane, plan, reason);
    CUevent events[TIMED_RUNS + 1] = {0};
    ATTEMPT(&at, cuMemsetD8Async, at.memory, NAN_BYTE, at.total_bytes, lane->stream);
    ATTEMPT(&at, cuMemsetD8Async, at.tensors[DNN_Y], 0, at.bytes[DNN_Y], lane->stream);
    /* The run before the first event loads the engine's kernels. */
    for (size_t i = 0; i < DNN_COUNT(events); i++) {
        run(&at);
        ATTEMPT(&at, cuEventCreate, &events[i], CU_EVENT_DEFAULT);
        ATTEMPT(&at, cuEventRecord, events[i], lane->stream);
    }
    graft_dtype dtype = (graft_dtype)plan->problem.dtype;
    union {
        float f32;
        uint16_t f16;
    } first = {0};
    close_scratch(&at, &first, graft_dtype_size(dtype));
    float value = dtype == GRAFT_F16 ? graft_f16_to_f32(first.f16) : first.f32;
    *found = (dnn_trial){.keeps_nan = isnan(value), .best_ms = INFINITY};
    for (size_t i = 0; i < TIMED_RUNS; i++) {
        float ms = 0;
        ATTEMPT(&at, cuEventElapsedTime, &ms, events[i], events[i + 1]);
        found->best_ms = ms < found->best_ms ? ms : found->best_ms;
        found->total_ms += ms;
    }
    for (size_t i = 0; i < DNN_COUNT(events) && events[i]; i++)
        (void)at.driver->cuEventDestroy(events[i]);
    return at.status;
}

graft_status dnn_trial_compute(const dnn_lane *lane, const dnn_plan *plan,
                               void *const tensors[DNN_ROLES], graft_reason *reason) {
    scratch at = open_scratch(lane, plan, reason);
    for (int role = 0; role < DNN_ROLES; role++)
        if (at.bytes[role])
            ATTEMPT(&at, cuMemcpyHtoDAsync, at.tensors[role], tensors[role], at.bytes[role],
                    lane->stream);
    run(&at);
    close_scratch(&at, tensors[DNN_Y], at.bytes[DNN_Y]);
    return at.status;
}
