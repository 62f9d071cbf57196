/* An executor's queue. Its commands go to one of three places: command buffers that it submits, the
 * host's command buffer, or a recording. */
#ifndef VULKAN_QUEUE_H
#define VULKAN_QUEUE_H

#include "buffer.h"
#include "commands.h"
#include "hazards.h"

/* A copy to the host, which is made from staging memory once the GPU has finished. */
typedef struct graft_vk_download {
    void *to;
    size_t offset, bytes;
} graft_vk_download;

/* What one run needs until the GPU has finished it. A run that needs more goes on in the next. */
typedef struct graft_vk_frame {
    graft_vk_commands commands;
    VkFence fence;
    bool in_flight;
    graft_vk_buffer *staging;
    size_t staged;
    graft_vk_download *downloads;
    size_t download_count, download_capacity;
} graft_vk_frame;

/* Steps that were recorded once, as secondary command buffers: one, unless they are long. */
typedef struct graft_vk_recording {
    graft_vk_commands commands;
    uint64_t work[MOST_PARTS];
} graft_vk_recording;

typedef struct graft_vk_queue {
    graft_vk_device *device;
    graft_vulkan_queue *hosts; /* may be NULL */
    graft_vk_recording *recording;

    VkCommandBuffer open; /* where commands go now, or NULL */
    bool open_is_hosts;
    uint64_t work; /* in `open` */
    graft_vk_hazards hazards;

    bool frame_is_begun;
    uint32_t current, frame_count;
    graft_vk_frame frames[];
} graft_vk_queue;

/* These are the calls of <graft/ext/device.h>. Destroying accepts NULL. */
graft_status graft_vk_queue_create(graft_vk_device *device, graft_vulkan_queue *hosts,
                                   uint32_t frame_count, graft_vk_queue **made,
                                   graft_reason *reason);
void graft_vk_queue_destroy(graft_vk_queue *queue);
graft_status graft_vk_queue_reserve(graft_vk_queue *queue, size_t bytes, size_t copies,
                                    graft_reason *reason);
graft_status graft_vk_queue_copy(graft_vk_queue *queue, const graft_buffer *to,
                                 const graft_buffer *from, graft_reason *reason);
graft_status graft_vk_queue_flush(graft_vk_queue *queue, bool last, graft_reason *reason);
graft_status graft_vk_queue_wait(graft_vk_queue *queue, bool block, graft_reason *reason);

/* Readies `open` for a command that does this much work, with room for one descriptor set. */
graft_status graft_vk_queue_make_room(graft_vk_queue *queue, uint64_t work, graft_reason *reason);

/* Submits what the frame holds, and moves on to the next, which may have to be waited for. */
graft_status graft_vk_queue_overflow(graft_vk_queue *queue, graft_reason *reason);

static inline graft_vk_frame *current_frame(graft_vk_queue *queue) {
    return &queue->frames[queue->current];
}

static inline graft_vk_commands *current_commands(graft_vk_queue *queue) {
    return queue->recording ? &queue->recording->commands : &current_frame(queue)->commands;
}

#endif
