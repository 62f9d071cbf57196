/* Events, which note the device's clock when their stream gets to them. */
#include "state.hpp"

#include <memory>
#include <optional>

/* A stream may get to an event that has been destroyed. */
struct CUevent_st {
    std::shared_ptr<std::optional<long>> time = std::make_shared<std::optional<long>>();
};

using namespace emulator;

long emulator::microseconds;

CUresult cuEventCreate(CUevent *event, unsigned) {
    DRIVER_CALL(CONTEXT);
    *event = new CUevent_st;
    counts.objects++;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
    DRIVER_CALL(CONTEXT | FREES);
    delete event;
    counts.objects--;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    DRIVER_CALL(CONTEXT);
    *event = {};
    return enqueue(stream, [time = event->time] {
        *time = microseconds;
        return CUDA_SUCCESS;
    });
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    DRIVER_CALL(CONTEXT);
    if (!*start->time || !*end->time)
        return violation(CUDA_ERROR_NOT_READY, "an event has not happened yet");
    *milliseconds = static_cast<float>(**end->time - **start->time) / 1000;
    return CUDA_SUCCESS;
}
