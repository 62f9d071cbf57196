/* A recording is a CUDA graph, captured from a stream. */
#include "queue.h"

static graft_status begin(void *opaque, graft_reason *reason) {
    cuda_queue *queue = opaque;
    /* In the global mode, a capture would forbid the host's other threads to allocate. */
    graft_status status = CUDA_CALL_IN(&queue->device->gpu, reason, cuStreamBeginCapture,
                                       queue->stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    queue->recording = status == GRAFT_OK;
    return status;
}

static graft_status end(void *opaque, void **recording, graft_reason *reason) {
    cuda_queue *queue = opaque;
    const cuda_gpu *gpu = &queue->device->gpu;
    CUgraph graph = NULL;
    CUgraphExec executable = NULL;
    queue->recording = false;
    graft_status status = CUDA_CALL_IN(gpu, reason, cuStreamEndCapture, queue->stream, &graph);
    if (status == GRAFT_OK)
        status = CUDA_CALL_IN(gpu, reason, cuGraphInstantiateWithFlags, &executable, graph, 0);
    if (graph)
        CUDA_FREE(gpu, cuGraphDestroy, graph);
    /* Otherwise the first replay would pay for the upload. */
    if (status == GRAFT_OK)
        status = CUDA_CALL_IN(gpu, reason, cuGraphUpload, executable, queue->stream);
    if (status == GRAFT_OK)
        status = CUDA_CALL_IN(gpu, reason, cuStreamSynchronize, queue->stream);
    if (status == GRAFT_OK)
        *recording = executable;
    else if (executable)
        CUDA_FREE(gpu, cuGraphExecDestroy, executable);
    return status;
}

static graft_status replay(void *opaque, void *recording, graft_reason *reason) {
    const cuda_queue *queue = opaque;
    return CUDA_CALL_IN(&queue->device->gpu, reason, cuGraphLaunch, recording, queue->stream);
}

static void release(void *opaque, void *recording) {
    const cuda_device *device = opaque;
    CUDA_FREE(&device->gpu, cuGraphExecDestroy, recording);
}

const graft_replay_ext cuda_replay = {
    .size = sizeof cuda_replay, .begin = begin, .end = end, .replay = replay, .release = release};
