/* A recording is a CUDA graph: a chain of kernel nodes, added one by one. Capturing a stream would
 * be simpler, but while a capture lasts, no thread of the host may synchronise the device. */
#include "queue.h"
#include "recorder.h"

enum { FIRST_CAPACITY = 64 };

typedef struct recorded_launch {
    CUgraphNode node;
    size_t step;
} recorded_launch;

typedef struct cuda_recording {
    cuda_recorder recorder; /* first, so that its function can find the rest */
    const cuda_device *device;
    CUgraph graph; /* kept, since its nodes name those of the executable */
    CUgraphExec executable;
    recorded_launch *launches;
    size_t count, capacity;
    size_t step_count;
    size_t amended_step, next_amended;
} cuda_recording;

static bool make_room(cuda_recording *recording) {
    const graft_host *host = recording->device->host;
    if (recording->count < recording->capacity)
        return true;
    size_t capacity = recording->count ? 2 * recording->count : FIRST_CAPACITY;
    recorded_launch *larger = host->allocate(host, capacity * sizeof *larger);
    if (!larger)
        return false;
    if (recording->count)
        memcpy(larger, recording->launches, recording->count * sizeof *larger);
    host->release(host, recording->launches);
    recording->launches = larger;
    recording->capacity = capacity;
    return true;
}

static graft_status append(cuda_recorder *recorder, const CUDA_KERNEL_NODE_PARAMS *kernel,
                           graft_reason *reason) {
    cuda_recording *recording = (cuda_recording *)recorder;
    if (!make_room(recording))
        return graft_fail(reason, GRAFT_OUT_OF_MEMORY, NULL, "no memory to record a launch");
    recorded_launch *added = &recording->launches[recording->count];
    const CUgraphNode *previous = recording->count ? &added[-1].node : NULL;
    added->step = recording->step_count - 1;
    graft_status status =
        CUDA_CALL_IN(&recording->device->gpu, reason, cuGraphAddKernelNode, &added->node,
                     recording->graph, previous, previous != NULL, kernel);
    recording->count += status == GRAFT_OK;
    return status;
}

static graft_status replace(cuda_recorder *recorder, const CUDA_KERNEL_NODE_PARAMS *kernel,
                            graft_reason *reason) {
    cuda_recording *recording = (cuda_recording *)recorder;
    size_t index = recording->next_amended++;
    if (index >= recording->count || recording->launches[index].step != recording->amended_step)
        return graft_fail(reason, GRAFT_KERNEL_FAILED, NULL,
                          "a step has more launches than were recorded");
    return CUDA_CALL_IN(&recording->device->gpu, reason, cuGraphExecKernelNodeSetParams,
                        recording->executable, recording->launches[index].node, kernel);
}

static void release(void *opened, void *released) {
    const cuda_device *device = opened;
    cuda_recording *recording = released;
    if (recording->executable)
        CUDA_FREE(&device->gpu, cuGraphExecDestroy, recording->executable);
    if (recording->graph)
        CUDA_FREE(&device->gpu, cuGraphDestroy, recording->graph);
    device->host->release(device->host, recording->launches);
    device->host->release(device->host, recording);
}

static graft_status begin(void *opaque, graft_reason *reason) {
    cuda_queue *queue = opaque;
    const cuda_device *device = queue->device;
    cuda_recording *recording = device->host->allocate(device->host, sizeof *recording);
    if (!recording)
        return graft_fail(reason, GRAFT_OUT_OF_MEMORY, NULL, "no memory for a recording");
    *recording = (cuda_recording){.recorder = {append}, .device = device};
    graft_status status = CUDA_CALL_IN(&device->gpu, reason, cuGraphCreate, &recording->graph, 0);
    if (status == GRAFT_OK)
        queue->recording = recording;
    else
        release((void *)device, recording);
    return status;
}

static void *next_step(void *opaque) {
    cuda_recording *recording = ((cuda_queue *)opaque)->recording;
    recording->step_count++;
    return cuda_recorder_as_queue(&recording->recorder);
}

static graft_status end(void *opaque, void **ended, graft_reason *reason) {
    cuda_queue *queue = opaque;
    const cuda_gpu *gpu = &queue->device->gpu;
    cuda_recording *recording = queue->recording;
    queue->recording = NULL;
    recording->recorder.add = replace;
    graft_status status = CUDA_CALL_IN(gpu, reason, cuGraphInstantiateWithFlags,
                                       &recording->executable, recording->graph, 0);
    /* Otherwise the first replay would pay for the upload. */
    if (status == GRAFT_OK)
        status = CUDA_CALL_IN(gpu, reason, cuGraphUpload, recording->executable, queue->stream);
    if (status == GRAFT_OK)
        status = CUDA_CALL_IN(gpu, reason, cuStreamSynchronize, queue->stream);
    if (status == GRAFT_OK)
        *ended = recording;
    else
        release((void *)queue->device, recording);
    return status;
}

/* The core amends steps in order, so the search usually goes on from the last. */
static void *amend(void *amended, size_t step) {
    cuda_recording *recording = amended;
    size_t first = step > recording->amended_step ? recording->next_amended : 0;
    while (first < recording->count && recording->launches[first].step < step)
        first++;
    recording->amended_step = step;
    recording->next_amended = first;
    return cuda_recorder_as_queue(&recording->recorder);
}

static graft_status replay(void *opaque, void *replayed, graft_reason *reason) {
    const cuda_queue *queue = opaque;
    const cuda_recording *recording = replayed;
    return CUDA_CALL_IN(&queue->device->gpu, reason, cuGraphLaunch, recording->executable,
                        queue->stream);
}

const graft_replay_ext cuda_replay = {.size = sizeof cuda_replay,
                                      .begin = begin,
                                      .end = end,
                                      .replay = replay,
                                      .release = release,
                                      .next_step = next_step,
                                      .amend = amend};
