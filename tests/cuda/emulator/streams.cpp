/* Streams hold their work until it is awaited, so a missing wait gives a wrong result. */
#include "graphs.hpp"

#include <set>
#include <thread>

struct CUstream_st {
    CUcontext context;
    std::deque<emulator::Work> work;
    CUgraph capture = nullptr;
    CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
    std::thread::id captor = {};
    bool spoilt = false; /* the capture */
};

namespace emulator {
namespace {

std::set<CUstream> streams;
thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

CUresult check_stream(CUstream stream) {
    if (!streams.count(stream))
        return violation(CUDA_ERROR_INVALID_HANDLE, "this is not a created stream");
    if (stream->context != current_context())
        return violation(CUDA_ERROR_INVALID_HANDLE, "the stream belongs to another context");
    return CUDA_SUCCESS;
}

CUresult advance(CUstream stream, size_t steps) {
    CUresult &sticky = stream->context->sticky;
    for (; steps > 0 && !stream->work.empty() && sticky == CUDA_SUCCESS; steps--) {
        sticky = stream->work.front()();
        stream->work.pop_front();
    }
    close_memory();
    if (sticky != CUDA_SUCCESS)
        stream->work.clear();
    return stream->work.empty() ? sticky : CUDA_ERROR_NOT_READY;
}

CUresult await(CUstream stream, size_t steps) {
    if (CUresult error = check_stream(stream))
        return error;
    if (!stream->capture)
        return advance(stream, steps);
    stream->spoilt = true;
    return violation(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the stream is being captured");
}

template <typename Test> bool spoil_captures(Test applies) {
    bool found = false;
    for (CUstream stream : streams)
        if (stream->capture && applies(stream))
            found = stream->spoilt = true;
    return found;
}

} // namespace

CUresult enqueue(CUstream stream, Work work) {
    if (CUresult error = check_stream(stream))
        return error;
    if (stream->spoilt)
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    if (stream->capture)
        stream->capture->nodes.push_back({std::move(work)});
    else
        stream->work.push_back(std::move(work));
    return CUDA_SUCCESS;
}

CUresult drain(CUstream stream) {
    return advance(stream, SIZE_MAX);
}

void drain_all() {
    for (CUstream stream : streams)
        if (stream->context == current_context())
            drain(stream);
}

bool is_capturing(CUstream stream) {
    return streams.count(stream) && stream->capture;
}

bool interrupt_capture() {
    return thread_mode != CU_STREAM_CAPTURE_MODE_RELAXED && spoil_captures([](CUstream stream) {
               return stream->captor == std::this_thread::get_id()
                          ? stream->capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED
                          : stream->capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
                                thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
           });
}

} // namespace emulator

using namespace emulator;

CUresult cuStreamCreate(CUstream *stream, unsigned) {
    DRIVER_CALL(CONTEXT);
    *stream = new CUstream_st{current_context(), {}};
    streams.insert(*stream);
    counts.objects++;
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
    DRIVER_CALL(CONTEXT | FREES);
    if (CUresult error = check_stream(stream))
        return error;
    if (stream->capture)
        return violation(CUDA_ERROR_ILLEGAL_STATE, "the stream is being captured");
    CUresult error = drain(stream);
    streams.erase(stream);
    delete stream;
    counts.objects--;
    return error;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) {
    DRIVER_CALL(CONTEXT);
    if (!streams.count(stream))
        return check_stream(stream);
    *context = stream->context;
    return CUDA_SUCCESS;
}

/* Each query lets the device do one more thing. */
CUresult cuStreamQuery(CUstream stream) {
    DRIVER_CALL(CONTEXT | NO_CAPTURE);
    return await(stream, 1);
}

CUresult cuStreamSynchronize(CUstream stream) {
    Call call(__func__, CONTEXT | NO_CAPTURE);
    /* A real wait that reports a failure has waited all the same. */
    CUresult error = current_context() ? await(stream, SIZE_MAX) : CUDA_SUCCESS;
    return call.error != CUDA_SUCCESS ? call.error : error;
}

/* No mode permits this while any stream of the context is being captured, by whichever thread. */
CUresult cuCtxSynchronize() {
    DRIVER_CALL(CONTEXT);
    if (spoil_captures([](CUstream stream) { return stream->context == current_context(); }))
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    drain_all();
    return current_context()->sticky;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    std::swap(*mode, thread_mode);
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
    DRIVER_CALL(CONTEXT);
    if (CUresult error = check_stream(stream))
        return error;
    if (stream->capture)
        return violation(CUDA_ERROR_ILLEGAL_STATE, "the stream is being captured");
    stream->capture = new CUgraph_st;
    stream->capture_mode = mode;
    stream->captor = std::this_thread::get_id();
    counts.objects++;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    Call call(__func__, CONTEXT);
    if (!is_capturing(stream) || stream->captor != std::this_thread::get_id())
        return violation(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "this thread began no capture");
    if (stream->spoilt && call.error == CUDA_SUCCESS)
        call.error = CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    *graph = call.error == CUDA_SUCCESS ? stream->capture : nullptr;
    if (!*graph) {
        delete stream->capture;
        counts.objects--;
    }
    stream->capture = nullptr;
    stream->spoilt = false;
    return call.error;
}
