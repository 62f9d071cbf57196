/* The Vulkan functions that Graft is given in place of the loader's. */
#include "game.h"

spy_state spy;

static VKAPI_ATTR VkResult VKAPI_CALL queue_submit(VkQueue queue, uint32_t count,
                                                   const VkSubmitInfo *info, VkFence fence) {
    spy.submissions++;
    if (spy.fail_submission &&
        (spy.failure == VK_ERROR_DEVICE_LOST ? spy.submissions >= spy.fail_submission
                                             : spy.submissions == spy.fail_submission))
        return spy.failure;
    return vkQueueSubmit(queue, count, info, fence);
}

static VKAPI_ATTR VkResult VKAPI_CALL wait_for_fences(VkDevice device, uint32_t count,
                                                      const VkFence *fences, VkBool32 all,
                                                      uint64_t timeout) {
    spy.blocking_waits += timeout && vkGetFenceStatus(device, fences[0]) == VK_NOT_READY;
    return vkWaitForFences(device, count, fences, all, timeout);
}

static VKAPI_ATTR void VKAPI_CALL barrier(VkCommandBuffer commands, VkPipelineStageFlags after,
                                          VkPipelineStageFlags before, VkDependencyFlags flags,
                                          uint32_t count, const VkMemoryBarrier *memory,
                                          uint32_t buffer_count,
                                          const VkBufferMemoryBarrier *buffers,
                                          uint32_t image_count,
                                          const VkImageMemoryBarrier *images) {
    bool is_inner = !((after | before) & VK_PIPELINE_STAGE_ALL_COMMANDS_BIT);
    spy.barriers += is_inner;
    if (!is_inner || !spy.drop_barriers)
        vkCmdPipelineBarrier(commands, after, before, flags, count, memory, buffer_count, buffers,
                             image_count, images);
}

static VKAPI_ATTR void VKAPI_CALL dispatch(VkCommandBuffer commands, uint32_t x, uint32_t y,
                                           uint32_t z) {
    const uint32_t counts[] = {x, y, z};
    for (int axis = 0; axis < 3; axis++)
        spy.most_groups = counts[axis] > spy.most_groups ? counts[axis] : spy.most_groups;
    spy.dispatches++;
    vkCmdDispatch(commands, x, y, z);
}

static VKAPI_ATTR void VKAPI_CALL execute(VkCommandBuffer commands, uint32_t count,
                                          const VkCommandBuffer *recorded) {
    spy.replays += (int)count;
    vkCmdExecuteCommands(commands, count, recorded);
}

static VKAPI_ATTR VkResult VKAPI_CALL create_pipelines(VkDevice device, VkPipelineCache cache,
                                                       uint32_t count,
                                                       const VkComputePipelineCreateInfo *info,
                                                       const VkAllocationCallbacks *allocator,
                                                       VkPipeline *pipelines) {
    spy.pipelines += (int)count;
    return vkCreateComputePipelines(device, cache, count, info, allocator, pipelines);
}

static VKAPI_ATTR VkResult VKAPI_CALL create_cache(VkDevice device,
                                                   const VkPipelineCacheCreateInfo *info,
                                                   const VkAllocationCallbacks *allocator,
                                                   VkPipelineCache *cache) {
    spy.cache_bytes = info->initialDataSize;
    return vkCreatePipelineCache(device, info, allocator, cache);
}

static VKAPI_ATTR VkResult VKAPI_CALL allocate(VkDevice device, const VkMemoryAllocateInfo *info,
                                               const VkAllocationCallbacks *allocator,
                                               VkDeviceMemory *memory) {
    if (spy.allocation_limit && info->allocationSize > spy.allocation_limit)
        return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    spy.allocations++;
    spy.live_allocations++;
    VkResult result = vkAllocateMemory(device, info, allocator, memory);
    VkPhysicalDeviceMemoryProperties types;
    vkGetPhysicalDeviceMemoryProperties(game.device.physical_device, &types);
    if (result == VK_SUCCESS && spy.poison &&
        (types.memoryTypes[info->memoryTypeIndex].propertyFlags &
         VK_MEMORY_PROPERTY_HOST_COHERENT_BIT)) {
        void *mapped;
        VK(vkMapMemory(device, *memory, 0, VK_WHOLE_SIZE, 0, &mapped));
        memset(mapped, 0x7f, info->allocationSize);
        vkUnmapMemory(device, *memory);
    }
    return result;
}

static VKAPI_ATTR void VKAPI_CALL free_memory(VkDevice device, VkDeviceMemory memory,
                                              const VkAllocationCallbacks *allocator) {
    spy.live_allocations--;
    vkFreeMemory(device, memory, allocator);
}

static VKAPI_ATTR void VKAPI_CALL get_properties(VkPhysicalDevice physical,
                                                 VkPhysicalDeviceProperties2 *all) {
    VkPhysicalDeviceLimits *limits = &all->properties.limits;
    vkGetPhysicalDeviceProperties2(physical, all);
    for (int axis = 0; spy.group_limit && axis < 3; axis++)
        limits->maxComputeWorkGroupCount[axis] = spy.group_limit;
    if (spy.range_limit)
        limits->maxStorageBufferRange = spy.range_limit;
}

static PFN_vkVoidFunction find_own(const char *name, PFN_vkVoidFunction otherwise);

static VKAPI_ATTR PFN_vkVoidFunction VKAPI_CALL find_for_device(VkDevice device, const char *name) {
    return find_own(name, vkGetDeviceProcAddr(device, name));
}

static PFN_vkVoidFunction find_own(const char *name, PFN_vkVoidFunction otherwise) {
#define OWN(name, function)                                                                        \
    {                                                                                              \
#name, (PFN_vkVoidFunction)(PFN_##name) {                                                  \
            function                                                                               \
        }                                                                                          \
    }
    const struct {
        const char *name;
        PFN_vkVoidFunction function;
    } own[] = {OWN(vkGetDeviceProcAddr, find_for_device),
               OWN(vkQueueSubmit, queue_submit),
               OWN(vkWaitForFences, wait_for_fences),
               OWN(vkCmdPipelineBarrier, barrier),
               OWN(vkCmdDispatch, dispatch),
               OWN(vkCmdExecuteCommands, execute),
               OWN(vkCreateComputePipelines, create_pipelines),
               OWN(vkCreatePipelineCache, create_cache),
               OWN(vkAllocateMemory, allocate),
               OWN(vkFreeMemory, free_memory),
               OWN(vkGetPhysicalDeviceProperties2, get_properties)};
    for (int i = 0; i < TEST_COUNT(own); i++)
        if (strcmp(name, own[i].name) == 0)
            return own[i].function;
    return otherwise;
}

VKAPI_ATTR PFN_vkVoidFunction VKAPI_CALL spy_find(VkInstance instance, const char *name) {
    return find_own(name, vkGetInstanceProcAddr(instance, name));
}
