/* Barriers, which are recorded only where two commands touch the same bytes and one writes. */
#ifndef VULKAN_HAZARDS_H
#define VULKAN_HAZARDS_H

#include "device.h"

#define OWN_STAGES (VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT)
#define OWN_WRITES (VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT)
#define OWN_ACCESSES (OWN_WRITES | VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT)

enum { MOST_ACCESSES = 128 };

typedef struct graft_vk_access {
    VkDescriptorBufferInfo range;
    bool written;
} graft_vk_access;

/* What has been touched since the last barrier. */
typedef struct graft_vk_hazards {
    graft_vk_access accesses[MOST_ACCESSES];
    size_t count;
    bool unknown; /* anything may have been, as by a recording */
} graft_vk_hazards;

/* Comes before a command with these accesses. With NULL, the command may touch anything. */
void graft_vk_hazards_order(const graft_vk_device *device, graft_vk_hazards *hazards,
                            VkCommandBuffer commands, const graft_vk_access *accesses,
                            size_t count);

static inline void hazards_clear(graft_vk_hazards *hazards) {
    hazards->count = 0;
    hazards->unknown = false;
}

/* The barriers between the host's work and Graft's, and between Graft's and the host's. */
void graft_vk_barrier_on_entry(const graft_vk_device *device, VkCommandBuffer commands);
void graft_vk_barrier_on_exit(const graft_vk_device *device, VkCommandBuffer commands);

#endif
