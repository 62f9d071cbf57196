/* Enqueueing one dispatch, in as many commands as the device's limits and the watchdog ask for. */
#ifndef VULKAN_LAUNCH_H
#define VULKAN_LAUNCH_H

#include "pipeline.h"
#include "queue.h"

typedef struct graft_vk_launch {
    VkPipeline pipeline;
    graft_vk_access buffers[VULKAN_MAX_BINDINGS]; /* with an image, only the first */
    VkDescriptorImageInfo image;                  /* written if the buffer is not */
    uint32_t push[PUSH_BYTES / sizeof(uint32_t)]; /* its header is filled in here */
    uint32_t groups[3];                           /* at least 1 */
    uint64_t work;
} graft_vk_launch;

graft_status graft_vk_queue_launch(graft_vk_queue *queue, graft_vk_launch *launch,
                                   graft_reason *reason);

#endif
