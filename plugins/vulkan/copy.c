/* Copies between buffers. Those to and from the host always go through a frame's staging memory, so
 * every device takes one path, and the host's memory is free as soon as an upload is enqueued. */
#include "queue.h"

enum { LEAST_STAGING = 1 << 20, MOST_STAGING = 256 << 20, LEAST_DOWNLOADS = 16 };
enum { STAGING_ALIGNMENT = 64 };

static graft_status grow(graft_vk_device *device, graft_vk_frame *frame, size_t bytes,
                         size_t downloads, graft_reason *reason) {
    graft_vk_buffer *staging;
    TRY(graft_vk_buffer_create(device, bytes, MAPPED_MEMORY, &staging, reason));
    graft_vk_buffer_destroy(device, frame->staging);
    frame->staging = staging;
    frame->staged = 0;
    if (downloads <= frame->download_capacity)
        return GRAFT_OK;
    graft_vk_download *list = device->host->allocate(device->host, downloads * sizeof *list);
    if (!list)
        return out_of_memory(reason);
    device->host->release(device->host, frame->downloads);
    frame->downloads = list;
    frame->download_capacity = downloads;
    return GRAFT_OK;
}

graft_status graft_vk_queue_reserve(graft_vk_queue *queue, size_t bytes, size_t copies,
                                    graft_reason *reason) {
    size_t wanted = smaller((uint64_t)bytes + (uint64_t)copies * STAGING_ALIGNMENT, MOST_STAGING);
    wanted = wanted > LEAST_STAGING ? wanted : LEAST_STAGING;
    copies = copies > LEAST_DOWNLOADS ? copies : LEAST_DOWNLOADS;
    for (graft_vk_frame *each = queue->frames; each < queue->frames + queue->frame_count; each++) {
        size_t has = each->staging ? each->staging->bytes : 0;
        if (has >= wanted && each->download_capacity >= copies)
            continue;
        TRY(graft_vk_queue_wait(queue, true, reason));
        TRY(grow(queue->device, each, has > wanted ? has : wanted, copies, reason));
    }
    return GRAFT_OK;
}

static graft_status check_buffer(const graft_vk_queue *queue, const graft_buffer *range,
                                 graft_reason *reason) {
    const graft_vulkan_buffer *buffer = range->handle;
    if (!range->domain || buffer->size == OWN_BUFFER)
        return GRAFT_OK;
    if (!queue->device->adopted)
        return graft_fail(reason, GRAFT_INVALID, NULL,
                          "a port on the device needs the host's device in the option 'device'");
    return buffer->size >= sizeof *buffer && buffer->buffer
               ? GRAFT_OK
               : graft_fail(reason, GRAFT_INVALID, NULL,
                            "a graft_vulkan_buffer lacks its 'size' or its 'buffer'");
}

static void record_copy(graft_vk_queue *queue, const graft_buffer *to, const graft_buffer *from) {
    const graft_vk_access accesses[] = {{{buffer_of(from), from->offset, from->bytes}, false},
                                        {{buffer_of(to), to->offset, from->bytes}, true}};
    graft_vk_hazards_order(queue->device, &queue->hazards, queue->open, accesses, 2);
    queue->device->vk.CmdCopyBuffer(queue->open, buffer_of(from), buffer_of(to), 1,
                                    &(VkBufferCopy){from->offset, to->offset, from->bytes});
}

static void record_zeros(graft_vk_queue *queue, const graft_buffer *to, size_t bytes) {
    const graft_vk_access access = {{buffer_of(to), to->offset, bytes}, true};
    graft_vk_hazards_order(queue->device, &queue->hazards, queue->open, &access, 1);
    queue->device->vk.CmdFillBuffer(queue->open, buffer_of(to), to->offset, bytes, 0);
}

/* Copies as much as the frame has room for, and moves both ranges on by that. */
static graft_status stage(graft_vk_queue *queue, graft_buffer *to, graft_buffer *from,
                          graft_reason *reason) {
    TRY(graft_vk_queue_make_room(queue, 0, reason));
    graft_vk_frame *frame = current_frame(queue);
    if (!to->domain && queue->open_is_hosts)
        return graft_fail(reason, GRAFT_INVALID, NULL,
                          "the run cannot be recorded into the host's command buffer: the CPU "
                          "needs a result from the device, for a step, an output or state");
    if (frame->staged >= frame->staging->bytes || frame->download_count == frame->download_capacity)
        return graft_vk_queue_overflow(queue, reason);
    size_t bytes = smaller(from->bytes, frame->staging->bytes - frame->staged);
    graft_buffer staged = {GRAFT_VULKAN, frame->staging, frame->staged, bytes};
    if (to->domain) {
        memcpy(frame->staging->mapped + frame->staged, graft_buffer_data(from), bytes);
        record_copy(queue, to, &staged);
    } else {
        frame->downloads[frame->download_count++] =
            (graft_vk_download){graft_buffer_data(to), frame->staged, bytes};
        record_copy(queue, &staged,
                    &(graft_buffer){from->domain, from->handle, from->offset, bytes});
    }
    frame->staged += round_up(bytes, STAGING_ALIGNMENT);
    to->offset += bytes;
    from->offset += bytes;
    from->bytes -= bytes;
    return GRAFT_OK;
}

graft_status graft_vk_queue_copy(graft_vk_queue *queue, const graft_buffer *to,
                                 const graft_buffer *from, graft_reason *reason) {
    if (!from->bytes)
        return GRAFT_OK;
    TRY(check_buffer(queue, to, reason));
    TRY(check_buffer(queue, from, reason));
    if (to->domain && (from->domain || !from->handle)) {
        TRY(graft_vk_queue_make_room(queue, 0, reason));
        if (from->domain)
            record_copy(queue, to, from);
        else
            record_zeros(queue, to, from->bytes);
        return GRAFT_OK;
    }
    if (!queue->frames[queue->frame_count - 1].downloads)
        TRY(graft_vk_queue_reserve(queue, 0, 0, reason));
    for (graft_buffer target = *to, source = *from; source.bytes;)
        TRY(stage(queue, &target, &source, reason));
    return GRAFT_OK;
}
