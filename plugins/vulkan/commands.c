#include "commands.h"

enum { SETS_IN_FIRST_POOL = 32 }; /* and twice as many in each that follows */

graft_status graft_vk_commands_begin(const graft_vk_device *device, graft_vk_commands *commands,
                                     VkCommandBufferLevel level, VkCommandBuffer *begun,
                                     graft_reason *reason) {
    VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                    .queueFamilyIndex = device->given.queue_family};
    if (!commands->pool)
        TRY(VK_CALL(device, reason, CreateCommandPool, device->handle, &pool, NULL,
                    &commands->pool));
    VkCommandBuffer *part = &commands->parts[commands->part_count];
    VkCommandBufferAllocateInfo one = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                       .commandPool = commands->pool,
                                       .level = level,
                                       .commandBufferCount = 1};
    if (!*part)
        TRY(VK_CALL(device, reason, AllocateCommandBuffers, device->handle, &one, part));
    commands->part_count++;
    VkCommandBufferInheritanceInfo nothing = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_INHERITANCE_INFO};
    VkCommandBufferBeginInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                     .flags = level == VK_COMMAND_BUFFER_LEVEL_SECONDARY
                                                  ? VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT
                                                  : VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT,
                                     .pInheritanceInfo = &nothing};
    TRY(VK_CALL(device, reason, BeginCommandBuffer, *part, &info));
    *begun = *part;
    return GRAFT_OK;
}

graft_status graft_vk_commands_take_set(const graft_vk_device *device, graft_vk_commands *commands,
                                        graft_vk_layout layout, VkDescriptorSet *set,
                                        graft_reason *reason) {
    uint32_t capacity = SETS_IN_FIRST_POOL << commands->full_pools;
    VkDescriptorPool *pool = &commands->descriptor_pools[commands->full_pools];
    VkDescriptorPoolSize sizes[] = {
        {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, capacity * VULKAN_MAX_BINDINGS},
        {VK_DESCRIPTOR_TYPE_SAMPLED_IMAGE, capacity},
        {VK_DESCRIPTOR_TYPE_STORAGE_IMAGE, capacity}};
    VkDescriptorPoolCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                       .maxSets = capacity,
                                       .poolSizeCount = COUNT_OF(sizes),
                                       .pPoolSizes = sizes};
    if (!*pool)
        TRY(VK_CALL(device, reason, CreateDescriptorPool, device->handle, &info, NULL, pool));
    if (++commands->sets_in_pool == capacity) {
        commands->full_pools++;
        commands->sets_in_pool = 0;
    }
    VkDescriptorSetAllocateInfo one = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                       .descriptorPool = *pool,
                                       .descriptorSetCount = 1,
                                       .pSetLayouts = &device->set_layouts[layout]};
    return VK_CALL(device, reason, AllocateDescriptorSets, device->handle, &one, set);
}

graft_status graft_vk_commands_reset(const graft_vk_device *device, graft_vk_commands *commands,
                                     graft_reason *reason) {
    if (commands->part_count)
        TRY(VK_CALL(device, reason, ResetCommandPool, device->handle, commands->pool, 0));
    for (uint32_t i = 0; i < commands->full_pools + (commands->sets_in_pool > 0); i++)
        TRY(VK_CALL(device, reason, ResetDescriptorPool, device->handle,
                    commands->descriptor_pools[i], 0));
    commands->part_count = commands->full_pools = commands->sets_in_pool = 0;
    return GRAFT_OK;
}

void graft_vk_commands_destroy(const graft_vk_device *device, graft_vk_commands *commands) {
    device->vk.DestroyCommandPool(device->handle, commands->pool, NULL);
    for (size_t i = 0; i < MOST_DESCRIPTOR_POOLS; i++)
        device->vk.DestroyDescriptorPool(device->handle, commands->descriptor_pools[i], NULL);
}
