/* Command buffers, and the descriptor sets that their dispatches use. Both are made when they are
 * first needed, and kept for the next use. One thread at a time. */
#ifndef VULKAN_COMMANDS_H
#define VULKAN_COMMANDS_H

#include "device.h"

enum { MOST_PARTS = 256, MOST_DESCRIPTOR_POOLS = 16 };

typedef struct graft_vk_commands {
    VkCommandPool pool;
    VkCommandBuffer parts[MOST_PARTS]; /* one for each submission */
    uint32_t part_count;
    VkDescriptorPool descriptor_pools[MOST_DESCRIPTOR_POOLS];
    uint32_t full_pools, sets_in_pool;
} graft_vk_commands;

static inline bool commands_are_full(const graft_vk_commands *commands) {
    return commands->part_count == MOST_PARTS || commands->full_pools == MOST_DESCRIPTOR_POOLS;
}

/* Begins the next part. A secondary one may be executed any number of times, and at once. */
graft_status graft_vk_commands_begin(const graft_vk_device *device, graft_vk_commands *commands,
                                     VkCommandBufferLevel level, VkCommandBuffer *begun,
                                     graft_reason *reason);

graft_status graft_vk_commands_take_set(const graft_vk_device *device, graft_vk_commands *commands,
                                        graft_vk_layout layout, VkDescriptorSet *set,
                                        graft_reason *reason);

/* These two need the GPU to have finished with them. */
graft_status graft_vk_commands_reset(const graft_vk_device *device, graft_vk_commands *commands,
                                     graft_reason *reason);
void graft_vk_commands_destroy(const graft_vk_device *device, graft_vk_commands *commands);

#endif
