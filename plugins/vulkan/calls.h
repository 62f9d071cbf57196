/* The Vulkan functions that the plugin calls. It links none, and finds them at run time. */
#ifndef VULKAN_CALLS_H
#define VULKAN_CALLS_H

#define VK_NO_PROTOTYPES
#include <graft/plugin.h>
#include <graft/vulkan.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* clang-format off */
#define INSTANCE_CALLS(CALL) \
    CALL(DestroyInstance) CALL(EnumeratePhysicalDevices) CALL(CreateDevice) \
    CALL(GetDeviceProcAddr) CALL(EnumerateDeviceExtensionProperties) \
    CALL(GetPhysicalDeviceProperties) CALL(GetPhysicalDeviceProperties2) \
    CALL(GetPhysicalDeviceFeatures2) CALL(GetPhysicalDeviceMemoryProperties) \
    CALL(GetPhysicalDeviceQueueFamilyProperties)

#define DEVICE_CALLS(CALL) \
    CALL(DestroyDevice) CALL(GetDeviceQueue) CALL(QueueSubmit) CALL(QueueWaitIdle) \
    CALL(CreateFence) CALL(DestroyFence) CALL(ResetFences) CALL(WaitForFences) \
    CALL(AllocateMemory) CALL(FreeMemory) CALL(MapMemory) \
    CALL(CreateBuffer) CALL(DestroyBuffer) CALL(GetBufferMemoryRequirements) \
    CALL(BindBufferMemory) \
    CALL(CreateShaderModule) CALL(DestroyShaderModule) \
    CALL(CreateComputePipelines) CALL(DestroyPipeline) \
    CALL(CreatePipelineCache) CALL(DestroyPipelineCache) CALL(GetPipelineCacheData) \
    CALL(CreatePipelineLayout) CALL(DestroyPipelineLayout) \
    CALL(CreateDescriptorSetLayout) CALL(DestroyDescriptorSetLayout) \
    CALL(CreateDescriptorPool) CALL(DestroyDescriptorPool) CALL(ResetDescriptorPool) \
    CALL(AllocateDescriptorSets) CALL(UpdateDescriptorSets) \
    CALL(CreateCommandPool) CALL(DestroyCommandPool) CALL(ResetCommandPool) \
    CALL(AllocateCommandBuffers) CALL(BeginCommandBuffer) CALL(EndCommandBuffer) \
    CALL(CmdBindPipeline) CALL(CmdBindDescriptorSets) CALL(CmdPushConstants) CALL(CmdDispatch) \
    CALL(CmdPipelineBarrier) CALL(CmdExecuteCommands) CALL(CmdFillBuffer) \
    CALL(CmdCopyBuffer) CALL(CmdCopyBufferToImage) CALL(CmdCopyImageToBuffer)
/* clang-format on */

typedef struct graft_vk_calls {
#define MEMBER(name) PFN_vk##name name;
    INSTANCE_CALLS(MEMBER)
    DEVICE_CALLS(MEMBER)
#undef MEMBER
} graft_vk_calls;

graft_status graft_vk_find_instance_calls(graft_vk_calls *calls, PFN_vkGetInstanceProcAddr find,
                                          VkInstance instance, graft_reason *reason);
graft_status graft_vk_find_device_calls(graft_vk_calls *calls, VkDevice device,
                                        graft_reason *reason);

/* Turns a call's result into a status. */
graft_status graft_vk_check(VkResult result, const char *call, graft_reason *reason);

/* Calls vkNAME of a graft_vk_device. */
#define VK_CALL(device, reason, name, ...)                                                         \
    graft_vk_check((device)->vk.name(__VA_ARGS__), "vk" #name, reason)

/* For a step after which nothing needs undoing. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        graft_status tried = (call);                                                               \
        if (tried != GRAFT_OK)                                                                     \
            return tried;                                                                          \
    } while (0)

static inline graft_status out_of_memory(graft_reason *reason) {
    graft_fail(reason, GRAFT_OUT_OF_MEMORY, NULL, "out of memory");
    return GRAFT_OUT_OF_MEMORY;
}

static inline uint64_t smaller(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static inline uint64_t round_up(uint64_t bytes, uint64_t multiple) {
    return (bytes + multiple - 1) / multiple * multiple;
}

#endif
