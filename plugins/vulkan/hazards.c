#include "hazards.h"

static void barrier(const graft_vk_device *device, VkCommandBuffer commands,
                    VkPipelineStageFlags after, VkAccessFlags writes, VkPipelineStageFlags before,
                    VkAccessFlags accesses) {
    VkMemoryBarrier memory = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, writes, accesses};
    device->vk.CmdPipelineBarrier(commands, after, before, 0, 1, &memory, 0, NULL, 0, NULL);
}

void graft_vk_barrier_on_entry(const graft_vk_device *device, VkCommandBuffer commands) {
    barrier(device, commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_ACCESS_MEMORY_WRITE_BIT,
            OWN_STAGES, OWN_ACCESSES);
}

void graft_vk_barrier_on_exit(const graft_vk_device *device, VkCommandBuffer commands) {
    barrier(device, commands, OWN_STAGES, OWN_WRITES,
            VK_PIPELINE_STAGE_ALL_COMMANDS_BIT | VK_PIPELINE_STAGE_HOST_BIT,
            VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT | VK_ACCESS_HOST_READ_BIT);
}

static bool conflict(const graft_vk_access *a, const graft_vk_access *b) {
    return (a->written || b->written) && a->range.buffer == b->range.buffer &&
           a->range.offset < b->range.offset + b->range.range &&
           b->range.offset < a->range.offset + a->range.range;
}

static bool needs_barrier(const graft_vk_hazards *hazards, const graft_vk_access *accesses,
                          size_t count) {
    if (hazards->unknown || hazards->count + count > MOST_ACCESSES || (!accesses && hazards->count))
        return true;
    for (size_t i = 0; accesses && i < count; i++)
        for (size_t j = 0; j < hazards->count; j++)
            if (conflict(&accesses[i], &hazards->accesses[j]))
                return true;
    return false;
}

void graft_vk_hazards_order(const graft_vk_device *device, graft_vk_hazards *hazards,
                            VkCommandBuffer commands, const graft_vk_access *accesses,
                            size_t count) {
    if (needs_barrier(hazards, accesses, count)) {
        barrier(device, commands, OWN_STAGES, OWN_WRITES, OWN_STAGES, OWN_ACCESSES);
        hazards->count = 0;
    }
    hazards->unknown = !accesses;
    for (size_t i = 0; accesses && i < count; i++)
        hazards->accesses[hazards->count++] = accesses[i];
}
