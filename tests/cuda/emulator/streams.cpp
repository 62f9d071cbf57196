/* Streams hold their work until it is awaited, so a missing wait gives a wrong result. */
#include "state.hpp"

#include <deque>
#include <set>

struct CUgraph_st {
    std::deque<emulator::Work> work;
};

struct CUgraphExec_st {
    CUcontext context;
    std::deque<emulator::Work> work;
};

struct CUstream_st {
    CUcontext context;
    std::deque<emulator::Work> work;
    CUgraph capture;
    bool spoilt; /* the capture */
};

namespace emulator {
namespace {

std::set<CUstream> streams;
thread_local CUstream capturing;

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

} // namespace

CUresult enqueue(CUstream stream, Work work) {
    if (CUresult error = check_stream(stream))
        return error;
    if (stream->spoilt)
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    (stream->capture ? stream->capture->work : stream->work).push_back(std::move(work));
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
    if (capturing)
        capturing->spoilt = true;
    return capturing != nullptr;
}

} // namespace emulator

using namespace emulator;

CUresult cuStreamCreate(CUstream *stream, unsigned) {
    DRIVER_CALL(CONTEXT);
    *stream = new CUstream_st{current_context(), {}, nullptr, false};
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
    DRIVER_CALL(CONTEXT);
    return await(stream, 1);
}

CUresult cuStreamSynchronize(CUstream stream) {
    Call call(__func__, CONTEXT | NO_CAPTURE);
    /* A real wait that reports a failure has waited all the same. */
    CUresult error = current_context() ? await(stream, SIZE_MAX) : CUDA_SUCCESS;
    return call.error != CUDA_SUCCESS ? call.error : error;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
    DRIVER_CALL(CONTEXT | NO_CAPTURE);
    if (CUresult error = check_stream(stream))
        return error;
    if (stream->capture || mode != CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)
        return violation(CUDA_ERROR_ILLEGAL_STATE, "a capture must be new, and thread-local");
    stream->capture = new CUgraph_st;
    capturing = stream;
    counts.objects++;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph) {
    Call call(__func__, CONTEXT);
    if (!stream || stream != capturing)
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
    capturing = nullptr;
    return call.error;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, unsigned long long) {
    DRIVER_CALL(CONTEXT | NO_CAPTURE);
    *executable = new CUgraphExec_st{current_context(), graph->work};
    counts.objects++;
    return CUDA_SUCCESS;
}

CUresult cuGraphUpload(CUgraphExec, CUstream stream) {
    DRIVER_CALL(CONTEXT);
    return check_stream(stream);
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
    DRIVER_CALL(CONTEXT);
    if (executable->context != current_context() || is_capturing(stream))
        return violation(CUDA_ERROR_INVALID_VALUE, "the graph cannot run on this stream");
    for (const Work &work : executable->work)
        if (CUresult error = enqueue(stream, work))
            return error;
    counts.graph_launches++;
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
    DRIVER_CALL(CONTEXT | FREES);
    delete graph;
    counts.objects--;
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
    DRIVER_CALL(CONTEXT | FREES);
    delete executable;
    counts.objects--;
    return CUDA_SUCCESS;
}
