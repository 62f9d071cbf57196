#include "queue.h"

enum { MOST_WAITS = 16 };

graft_status graft_vk_queue_create(graft_vk_device *device, graft_vulkan_queue *hosts,
                                   uint32_t frame_count, graft_vk_queue **made,
                                   graft_reason *reason) {
    if (hosts && !device->adopted)
        return graft_fail(reason, GRAFT_INVALID, NULL,
                          "the option 'queue' needs the host's device in the option 'device'");
    if (hosts && hosts->size < sizeof *hosts)
        return graft_fail(reason, GRAFT_INVALID, NULL, "graft_vulkan_queue.size is not set");
    graft_vk_queue *queue =
        device->host->allocate(device->host, sizeof *queue + frame_count * sizeof(graft_vk_frame));
    if (!queue)
        return out_of_memory(reason);
    queue->device = device;
    queue->hosts = hosts;
    queue->frame_count = frame_count;
    *made = queue;
    return GRAFT_OK;
}

void graft_vk_queue_destroy(graft_vk_queue *queue) {
    if (!queue)
        return;
    graft_vk_device *device = queue->device;
    for (graft_vk_frame *each = queue->frames; each < queue->frames + queue->frame_count; each++) {
        if (each->in_flight)
            (void)device->vk.WaitForFences(device->handle, 1, &each->fence, true, UINT64_MAX);
        device->vk.DestroyFence(device->handle, each->fence, NULL);
        graft_vk_commands_destroy(device, &each->commands);
        graft_vk_buffer_destroy(device, each->staging);
        device->host->release(device->host, each->downloads);
    }
    device->host->release(device->host, queue);
}

/* ---- Submitting ---- */

static void lock_queue(graft_vk_device *device) {
    /* The host's lock comes first, since the host may already hold it when it calls Graft. */
    if (device->given.lock_queue)
        device->given.lock_queue(device->given.user);
    graft_vk_lock(&device->queue_lock);
}

static void unlock_queue(graft_vk_device *device) {
    graft_vk_unlock(&device->queue_lock);
    if (device->given.unlock_queue)
        device->given.unlock_queue(device->given.user);
}

/* After a failure nothing may be left running, and the queue starts afresh. */
static graft_status abandon_on_failure(graft_vk_queue *queue, graft_status status) {
    if (status == GRAFT_OK || status == GRAFT_PENDING || queue->recording)
        return status;
    lock_queue(queue->device);
    (void)queue->device->vk.QueueWaitIdle(queue->device->given.queue);
    unlock_queue(queue->device);
    for (graft_vk_frame *each = queue->frames; each < queue->frames + queue->frame_count; each++) {
        each->in_flight = false;
        each->download_count = 0;
    }
    queue->open = NULL;
    queue->frame_is_begun = false;
    return status;
}

/* Submits `open`, with the host's semaphores if they are still to be waited for. */
static graft_status submit(graft_vk_queue *queue, VkFence fence, bool signal,
                           graft_reason *reason) {
    graft_vk_device *device = queue->device;
    graft_vulkan_queue none = {0}, *hosts = queue->hosts ? queue->hosts : &none;
    VkCommandBuffer commands = queue->open;
    queue->open = NULL;
    TRY(VK_CALL(device, reason, EndCommandBuffer, commands));
    VkPipelineStageFlags stages[MOST_WAITS];
    for (size_t i = 0; i < MOST_WAITS; i++)
        stages[i] = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    uint32_t signal_count = signal ? hosts->signal_count : 0;
    VkTimelineSemaphoreSubmitInfo values = {
        .sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
        .waitSemaphoreValueCount = hosts->wait_values ? hosts->wait_count : 0,
        .pWaitSemaphoreValues = hosts->wait_values,
        .signalSemaphoreValueCount = hosts->signal_values ? signal_count : 0,
        .pSignalSemaphoreValues = hosts->signal_values};
    VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                         .pNext = hosts->wait_values || hosts->signal_values ? &values : NULL,
                         .waitSemaphoreCount = hosts->wait_count,
                         .pWaitSemaphores = hosts->wait,
                         .pWaitDstStageMask = stages,
                         .commandBufferCount = 1,
                         .pCommandBuffers = &commands,
                         .signalSemaphoreCount = signal_count,
                         .pSignalSemaphores = hosts->signal};
    lock_queue(device);
    graft_status status =
        VK_CALL(device, reason, QueueSubmit, device->given.queue, 1, &info, fence);
    unlock_queue(device);
    if (status == GRAFT_OK) {
        hosts->wait_count = 0;
        hosts->signal_count -= signal_count;
    }
    return status;
}

/* Waits for a frame, and makes its copies to the host. */
static graft_status retire(const graft_vk_device *device, graft_vk_frame *frame, bool block,
                           graft_reason *reason) {
    if (!frame->in_flight)
        return GRAFT_OK;
    VkResult result =
        device->vk.WaitForFences(device->handle, 1, &frame->fence, true, block ? UINT64_MAX : 0);
    if (result == VK_TIMEOUT && !block)
        return GRAFT_PENDING;
    TRY(graft_vk_check(result, "vkWaitForFences", reason));
    for (size_t i = 0; i < frame->download_count; i++) {
        const graft_vk_download *each = &frame->downloads[i];
        memcpy(each->to, frame->staging->mapped + each->offset, each->bytes);
    }
    frame->in_flight = false;
    frame->download_count = 0;
    return GRAFT_OK;
}

static graft_status begin_frame(graft_vk_queue *queue, graft_reason *reason) {
    const graft_vk_device *device = queue->device;
    graft_vk_frame *frame = current_frame(queue);
    TRY(retire(device, frame, true, reason));
    TRY(graft_vk_commands_reset(device, &frame->commands, reason));
    frame->staged = 0;
    queue->frame_is_begun = true;
    return GRAFT_OK;
}

static graft_status open_commands(graft_vk_queue *queue, graft_reason *reason) {
    const graft_vk_device *device = queue->device;
    bool goes_on = queue->frame_is_begun && !queue->open_is_hosts;
    queue->work = 0;
    if (queue->recording)
        return graft_vk_commands_begin(device, &queue->recording->commands,
                                       VK_COMMAND_BUFFER_LEVEL_SECONDARY, &queue->open, reason);
    if (!queue->frame_is_begun)
        TRY(begin_frame(queue, reason));
    queue->open_is_hosts = queue->hosts && queue->hosts->command_buffer;
    if (queue->open_is_hosts)
        queue->open = queue->hosts->command_buffer;
    else
        TRY(graft_vk_commands_begin(device, current_commands(queue),
                                    VK_COMMAND_BUFFER_LEVEL_PRIMARY, &queue->open, reason));
    if (!goes_on)
        graft_vk_barrier_on_entry(device, queue->open);
    return GRAFT_OK;
}

static void next_frame(graft_vk_queue *queue) {
    queue->frame_is_begun = false;
    queue->current = (queue->current + 1) % queue->frame_count;
}

/* The host's command buffer may be gone by the next call, so it is never kept open. */
static void leave_hosts_commands(graft_vk_queue *queue) {
    if (queue->open)
        graft_vk_barrier_on_exit(queue->device, queue->open);
    queue->open = NULL;
}

static graft_status end_frame(graft_vk_queue *queue, bool signal, graft_reason *reason) {
    const graft_vk_device *device = queue->device;
    graft_vk_frame *frame = current_frame(queue);
    VkFenceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    if (!queue->open)
        TRY(open_commands(queue, reason));
    graft_vk_barrier_on_exit(device, queue->open);
    TRY(frame->fence
            ? VK_CALL(device, reason, ResetFences, device->handle, 1, &frame->fence)
            : VK_CALL(device, reason, CreateFence, device->handle, &info, NULL, &frame->fence));
    TRY(submit(queue, frame->fence, signal, reason));
    frame->in_flight = true;
    next_frame(queue);
    return GRAFT_OK;
}

graft_status graft_vk_queue_overflow(graft_vk_queue *queue, graft_reason *reason) {
    if (!queue->recording && !queue->open_is_hosts)
        return abandon_on_failure(queue, end_frame(queue, false, reason));
    if (!queue->recording) {
        leave_hosts_commands(queue);
        next_frame(queue);
    }
    return graft_fail(reason, GRAFT_OUT_OF_MEMORY, NULL, "the run is too large to be recorded");
}

/* Ends a submission, or a recording's part, within a frame. */
static graft_status end_part(graft_vk_queue *queue, graft_reason *reason) {
    if (commands_are_full(current_commands(queue)))
        return graft_vk_queue_overflow(queue, reason);
    if (!queue->recording)
        return abandon_on_failure(queue, submit(queue, VK_NULL_HANDLE, false, reason));
    VkCommandBuffer ended = queue->open;
    queue->open = NULL;
    return VK_CALL(queue->device, reason, EndCommandBuffer, ended);
}

static graft_status check_semaphores(const graft_vulkan_queue *hosts, graft_reason *reason) {
    if (!hosts || (!hosts->wait_count && !hosts->signal_count))
        return GRAFT_OK;
    if (hosts->command_buffer)
        return graft_fail(reason, GRAFT_INVALID, NULL,
                          "graft_vulkan_queue has both a command buffer and semaphores");
    if (hosts->wait_count > MOST_WAITS || (hosts->wait_count && !hosts->wait) ||
        (hosts->signal_count && !hosts->signal))
        return graft_fail(reason, GRAFT_INVALID, NULL,
                          "graft_vulkan_queue counts semaphores that it lacks, or waits for more "
                          "than %d",
                          MOST_WAITS);
    return GRAFT_OK;
}

graft_status graft_vk_queue_make_room(graft_vk_queue *queue, uint64_t work, graft_reason *reason) {
    bool is_long =
        !queue->open_is_hosts && queue->work && queue->work + work > queue->device->given.part_work;
    if (queue->open && (is_long || current_commands(queue)->full_pools == MOST_DESCRIPTOR_POOLS))
        TRY(end_part(queue, reason));
    if (!queue->open) {
        TRY(check_semaphores(queue->hosts, reason));
        TRY(abandon_on_failure(queue, open_commands(queue, reason)));
    }
    queue->work += work;
    if (queue->recording)
        queue->recording->work[queue->recording->commands.part_count - 1] = queue->work;
    return GRAFT_OK;
}

/* The next frame begins with a barrier, so what was touched before it is forgotten. */
static graft_status close_frame(graft_vk_queue *queue, bool last, graft_reason *reason) {
    hazards_clear(&queue->hazards);
    if (!queue->frame_is_begun)
        return GRAFT_OK;
    if (!queue->open_is_hosts)
        return abandon_on_failure(queue, end_frame(queue, last, reason));
    leave_hosts_commands(queue);
    if (last)
        next_frame(queue);
    return GRAFT_OK;
}

graft_status graft_vk_queue_flush(graft_vk_queue *queue, bool last, graft_reason *reason) {
    if (last && queue->hosts && (queue->hosts->wait_count || queue->hosts->signal_count))
        TRY(graft_vk_queue_make_room(queue, 0, reason));
    if (last || queue->open_is_hosts)
        return close_frame(queue, last, reason);
    return queue->open ? end_part(queue, reason) : GRAFT_OK;
}

graft_status graft_vk_queue_wait(graft_vk_queue *queue, bool block, graft_reason *reason) {
    TRY(close_frame(queue, false, reason));
    for (uint32_t i = 0; i < queue->frame_count; i++) {
        graft_vk_frame *oldest = &queue->frames[(queue->current + i) % queue->frame_count];
        TRY(abandon_on_failure(queue, retire(queue->device, oldest, block, reason)));
    }
    return GRAFT_OK;
}
