#include "replay.h"

#include "queue.h"

static graft_status begin(void *on, graft_reason *reason) {
    graft_vk_queue *queue = on;
    const graft_host *host = queue->device->host;
    queue->recording = host->allocate(host, sizeof *queue->recording);
    return queue->recording ? GRAFT_OK : out_of_memory(reason);
}

static void release(void *on, void *recorded) {
    const graft_vk_device *device = on;
    graft_vk_recording *recording = recorded;
    graft_vk_commands_destroy(device, &recording->commands);
    device->host->release(device->host, recording);
}

static graft_status end(void *on, void **recording, graft_reason *reason) {
    graft_vk_queue *queue = on;
    graft_status status =
        queue->open ? VK_CALL(queue->device, reason, EndCommandBuffer, queue->open) : GRAFT_OK;
    if (status == GRAFT_OK)
        *recording = queue->recording;
    else
        release(queue->device, queue->recording);
    queue->recording = NULL;
    queue->open = NULL;
    return status;
}

static graft_status replay(void *on, void *recorded, graft_reason *reason) {
    graft_vk_queue *queue = on;
    const graft_vk_recording *recording = recorded;
    for (uint32_t i = 0; i < recording->commands.part_count; i++) {
        TRY(graft_vk_queue_make_room(queue, recording->work[i], reason));
        graft_vk_hazards_order(queue->device, &queue->hazards, queue->open, NULL, 0);
        queue->device->vk.CmdExecuteCommands(queue->open, 1, &recording->commands.parts[i]);
    }
    return GRAFT_OK;
}

const graft_replay_ext graft_vk_replay = {.size = sizeof graft_vk_replay,
                                          .begin = begin,
                                          .end = end,
                                          .replay = replay,
                                          .release = release};
