/* Events, which note the host's clock when their stream gets to them. */
#include "state.hpp"

#include <chrono>
#include <list>
#include <optional>

struct CUevent_st {
    std::optional<std::chrono::steady_clock::time_point> time;
};

using namespace emulator;

CUresult cuEventCreate(CUevent *event, unsigned) {
    DRIVER_CALL(CONTEXT);
    static std::list<CUevent_st> events;
    *event = &events.emplace_back();
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    DRIVER_CALL(CONTEXT);
    event->time.reset();
    return enqueue(stream, [event] {
        event->time = std::chrono::steady_clock::now();
        return CUDA_SUCCESS;
    });
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    DRIVER_CALL(CONTEXT);
    if (!start->time || !end->time)
        return violation(CUDA_ERROR_NOT_READY, "an event has not happened yet");
    *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
    return CUDA_SUCCESS;
}
