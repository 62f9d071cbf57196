#include "calls.h"

graft_status graft_vk_check(VkResult result, const char *call, graft_reason *reason) {
    switch (result) {
    case VK_SUCCESS:
    case VK_INCOMPLETE:
        return GRAFT_OK;
    case VK_ERROR_OUT_OF_HOST_MEMORY:
        return graft_fail(reason, GRAFT_OUT_OF_MEMORY, NULL, "%s ran out of host memory", call);
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
        return graft_fail(reason, GRAFT_OUT_OF_MEMORY, NULL, "%s ran out of device memory", call);
    case VK_ERROR_DEVICE_LOST:
        return graft_fail(reason, GRAFT_DEVICE_LOST, NULL, "%s found the device lost", call);
    case VK_ERROR_INCOMPATIBLE_DRIVER:
        return graft_fail(reason, GRAFT_UNSUPPORTED, NULL, "no driver for Vulkan 1.1 is installed");
    default:
        return graft_fail(reason, GRAFT_KERNEL_FAILED, NULL, "%s failed with VkResult %d", call,
                          (int)result);
    }
}

#define FIND(name)                                                                                 \
    calls->name = (PFN_vk##name)find(handle, "vk" #name);                                          \
    missing = calls->name ? missing : "vk" #name;

static graft_status check_found(const char *missing, graft_reason *reason) {
    return missing ? graft_fail(reason, GRAFT_UNSUPPORTED, NULL,
                                "there is no %s: Vulkan 1.1 is needed", missing)
                   : GRAFT_OK;
}

graft_status graft_vk_find_instance_calls(graft_vk_calls *calls, PFN_vkGetInstanceProcAddr find,
                                          VkInstance instance, graft_reason *reason) {
    VkInstance handle = instance;
    const char *missing = NULL;
    INSTANCE_CALLS(FIND)
    return check_found(missing, reason);
}

graft_status graft_vk_find_device_calls(graft_vk_calls *calls, VkDevice device,
                                        graft_reason *reason) {
    PFN_vkGetDeviceProcAddr find = calls->GetDeviceProcAddr;
    VkDevice handle = device;
    const char *missing = NULL;
    DEVICE_CALLS(FIND)
    return check_found(missing, reason);
}
