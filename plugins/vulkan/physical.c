#include "physical.h"

enum { MOST_DEVICES = 32, MOST_FAMILIES = 32, MOST_MATRIX_PROPERTIES = 128 };

typedef struct extension_list {
    VkExtensionProperties *items;
    uint32_t count;
} extension_list;

static bool lists(const extension_list *extensions, const char *name) {
    for (uint32_t i = 0; i < extensions->count; i++)
        if (strcmp(extensions->items[i].extensionName, name) == 0)
            return true;
    return false;
}

/* Of the physical device, or before one is chosen, of the instance. The caller releases `items`. */
static graft_status list_extensions(const graft_vk_device *device, extension_list *list,
                                    graft_reason *reason) {
    VkPhysicalDevice physical = device->given.physical_device;
    PFN_vkEnumerateInstanceExtensionProperties of_instance =
        (PFN_vkEnumerateInstanceExtensionProperties)device->given.get_instance_proc_addr(
            NULL, "vkEnumerateInstanceExtensionProperties");
    for (*list = (extension_list){0};;) {
        VkResult result = physical ? device->vk.EnumerateDeviceExtensionProperties(
                                         physical, NULL, &list->count, list->items)
                                   : of_instance(NULL, &list->count, list->items);
        if (result < 0 || list->items || !list->count)
            return graft_vk_check(result, "listing extensions", reason);
        list->items = device->host->allocate(device->host, list->count * sizeof *list->items);
        if (!list->items)
            return out_of_memory(reason);
    }
}

static void append(void *chain, void *next, VkStructureType type) {
    VkBaseOutStructure *first = chain, *added = next;
    added->sType = type;
    added->pNext = first->pNext;
    first->pNext = added;
}

/* ---- Choosing ---- */

static graft_status create_instance(graft_vk_device *device, graft_reason *reason) {
    /* Without it the loader hides drivers that translate to Metal. */
    static const char *const portability = VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME;
    extension_list extensions;
    graft_status status = list_extensions(device, &extensions, reason);
    bool portable = status == GRAFT_OK && lists(&extensions, portability);
    device->host->release(device->host, extensions.items);
    TRY(status);
    VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                     .pEngineName = "Graft",
                                     .apiVersion = VK_API_VERSION_1_1};
    VkInstanceCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
        .flags = portable ? VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR : 0,
        .pApplicationInfo = &application,
        .enabledExtensionCount = portable,
        .ppEnabledExtensionNames = &portability};
    PFN_vkCreateInstance create =
        (PFN_vkCreateInstance)device->given.get_instance_proc_addr(NULL, "vkCreateInstance");
    return graft_vk_check(create(&info, NULL, &device->given.instance), "vkCreateInstance", reason);
}

static graft_status choose_device(graft_vk_device *device, uint32_t index, graft_reason *reason) {
    static const VkPhysicalDeviceType best_first[] = {
        VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU,
        VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU, VK_PHYSICAL_DEVICE_TYPE_OTHER,
        VK_PHYSICAL_DEVICE_TYPE_CPU};
    VkPhysicalDevice all[MOST_DEVICES];
    uint32_t count = MOST_DEVICES, passed = 0;
    /* The loader answers with an error where drivers are installed but find no hardware. */
    if (device->vk.EnumeratePhysicalDevices(device->given.instance, &count, all) < 0)
        count = 0;
    for (size_t rank = 0; rank < COUNT_OF(best_first); rank++) {
        for (uint32_t i = 0; i < count; i++) {
            VkPhysicalDeviceProperties properties;
            device->vk.GetPhysicalDeviceProperties(all[i], &properties);
            if (properties.deviceType == best_first[rank] && passed++ == index) {
                device->given.physical_device = all[i];
                return GRAFT_OK;
            }
        }
    }
    return count ? graft_fail(reason, GRAFT_UNSUPPORTED, NULL,
                              "there is no Vulkan device %u: the last is %u", (unsigned)index,
                              (unsigned)count - 1)
                 : graft_fail(reason, GRAFT_UNSUPPORTED, NULL, "no Vulkan driver found a device");
}

/* Checks the host's family. For its own device it prefers one that the display does not use. */
static graft_status choose_family(graft_vk_device *device, graft_reason *reason) {
    VkQueueFamilyProperties families[MOST_FAMILIES];
    uint32_t count, *chosen = &device->given.queue_family;
    /* SwiftShader tells the count only when it is asked for nothing else. */
    device->vk.GetPhysicalDeviceQueueFamilyProperties(device->given.physical_device, &count, NULL);
    count = (uint32_t)smaller(count, MOST_FAMILIES);
    device->vk.GetPhysicalDeviceQueueFamilyProperties(device->given.physical_device, &count,
                                                      families);
    if (!device->adopted)
        *chosen = count;
    for (uint32_t i = 0; !device->adopted && i < count; i++)
        if ((families[i].queueFlags & VK_QUEUE_COMPUTE_BIT) &&
            (*chosen == count || (families[*chosen].queueFlags & VK_QUEUE_GRAPHICS_BIT)))
            *chosen = i;
    return *chosen < count && (families[*chosen].queueFlags & VK_QUEUE_COMPUTE_BIT)
               ? GRAFT_OK
               : graft_fail(reason, GRAFT_UNSUPPORTED, NULL, "queue family %u of %s cannot compute",
                            (unsigned)*chosen, device->properties.deviceName);
}

/* ---- Features ---- */

/* The features that kernels can use, chained for a query or for making a device. */
typedef struct feature_chain {
    VkPhysicalDeviceFeatures2 core;
    VkPhysicalDevice16BitStorageFeatures storage16;
    VkPhysicalDevice8BitStorageFeatures storage8;
    VkPhysicalDeviceShaderFloat16Int8Features float16;
    VkPhysicalDeviceSubgroupSizeControlFeaturesEXT subgroups;
#ifdef HAVE_COOPERATIVE_MATRICES
    VkPhysicalDeviceVulkanMemoryModelFeatures memory_model;
    VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices;
#endif
    const char *extensions[6];
    uint32_t extension_count;
} feature_chain;

static bool takes(feature_chain *chain, const extension_list *extensions, const char *name) {
    if (!lists(extensions, name))
        return false;
    chain->extensions[chain->extension_count++] = name;
    return true;
}

static void link_features(feature_chain *chain, const extension_list *extensions) {
    *chain = (feature_chain){.core.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
    append(chain, &chain->storage16, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES);
    if (takes(chain, extensions, VK_KHR_8BIT_STORAGE_EXTENSION_NAME))
        append(chain, &chain->storage8, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_8BIT_STORAGE_FEATURES);
    if (takes(chain, extensions, VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME))
        append(chain, &chain->float16,
               VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES);
    if (takes(chain, extensions, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME))
        append(chain, &chain->subgroups,
               VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES_EXT);
#ifdef HAVE_COOPERATIVE_MATRICES
    if (takes(chain, extensions, VK_KHR_VULKAN_MEMORY_MODEL_EXTENSION_NAME) &&
        takes(chain, extensions, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME)) {
        append(chain, &chain->memory_model,
               VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_MEMORY_MODEL_FEATURES);
        append(chain, &chain->matrices,
               VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR);
    }
#endif
    takes(chain, extensions, "VK_KHR_portability_subset"); /* which must be enabled if it exists */
}

/* Gives the features that are supported, and leaves only those set, ready to be enabled. */
static uint32_t query_features(const graft_vk_device *device, const extension_list *extensions,
                               feature_chain *chain) {
    feature_chain has;
    link_features(&has, extensions);
    link_features(chain, extensions);
    device->vk.GetPhysicalDeviceFeatures2(device->given.physical_device, &has.core);
#define KEEP(member) (chain->member = has.member)
    uint32_t flags =
        (KEEP(float16.shaderFloat16) ? GRAFT_VULKAN_FLOAT16 : 0) |
        (KEEP(storage16.storageBuffer16BitAccess) ? GRAFT_VULKAN_STORAGE_16BIT : 0) |
        (KEEP(storage8.storageBuffer8BitAccess) ? GRAFT_VULKAN_STORAGE_8BIT : 0) |
        (KEEP(core.features.shaderInt16) ? GRAFT_VULKAN_INT16 : 0) |
        (KEEP(core.features.shaderInt64) ? GRAFT_VULKAN_INT64 : 0) |
        (has.core.features.shaderStorageImageWriteWithoutFormat ? GRAFT_VULKAN_WRITE_WITHOUT_FORMAT
                                                                : 0);
    if (KEEP(subgroups.subgroupSizeControl) && KEEP(subgroups.computeFullSubgroups))
        flags |= GRAFT_VULKAN_SUBGROUP_SIZE;
#ifdef HAVE_COOPERATIVE_MATRICES
    if (has.matrices.cooperativeMatrix && KEEP(memory_model.vulkanMemoryModelDeviceScope) &&
        KEEP(memory_model.vulkanMemoryModel) && KEEP(matrices.cooperativeMatrix))
        flags |= GRAFT_VULKAN_COOPERATIVE_MATRIX;
#endif
#undef KEEP
    return flags;
}

#ifdef HAVE_COOPERATIVE_MATRICES
static void find_matrix_shapes(graft_vk_device *device) {
    vulkan_features *features = &device->features;
    PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR query =
        (PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR)device->given.get_instance_proc_addr(
            device->given.instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
    VkCooperativeMatrixPropertiesKHR all[MOST_MATRIX_PROPERTIES];
    uint32_t count = MOST_MATRIX_PROPERTIES;
    for (uint32_t i = 0; i < count; i++)
        all[i] = (VkCooperativeMatrixPropertiesKHR){
            .sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR};
    if (!(device->given.features & GRAFT_VULKAN_COOPERATIVE_MATRIX) || !features->float16 ||
        !features->storage16 || !query || query(device->given.physical_device, &count, all) < 0)
        return;
    for (uint32_t i = 0; i < count && features->matrix_shape_count < VULKAN_MAX_MATRIX_SHAPES;
         i++) {
        const VkCooperativeMatrixPropertiesKHR *each = &all[i];
        bool f32_sums = each->CType == VK_COMPONENT_TYPE_FLOAT32_KHR;
        if (each->scope == VK_SCOPE_SUBGROUP_KHR && each->AType == VK_COMPONENT_TYPE_FLOAT16_KHR &&
            each->BType == each->AType && each->ResultType == each->CType &&
            (f32_sums || each->CType == each->AType) && !each->saturatingAccumulation)
            features->matrix_shapes[features->matrix_shape_count++] =
                (vulkan_matrix_shape){each->MSize, each->NSize, each->KSize, f32_sums};
    }
}
#endif

static void describe(graft_vk_device *device, const extension_list *extensions) {
    VkPhysicalDeviceProperties2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
    VkPhysicalDeviceSubgroupProperties subgroups = {0};
    VkPhysicalDeviceMaintenance3Properties sizes = {0};
    VkPhysicalDeviceSubgroupSizeControlPropertiesEXT control = {0};
    VkPhysicalDeviceShaderCoreProperties2AMD amd = {0};
    VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia = {0};
    uint32_t enabled = device->given.features;
    append(&all, &subgroups, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES);
    append(&all, &sizes, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES);
    if (enabled & GRAFT_VULKAN_SUBGROUP_SIZE)
        append(&all, &control,
               VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES_EXT);
    if (lists(extensions, VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME))
        append(&all, &amd, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_2_AMD);
    if (lists(extensions, VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME))
        append(&all, &nvidia, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV);
    device->vk.GetPhysicalDeviceProperties2(device->given.physical_device, &all);
    device->vk.GetPhysicalDeviceMemoryProperties(device->given.physical_device, &device->memory);
    device->properties = all.properties;
    device->max_allocation = sizes.maxMemoryAllocationSize;

    const VkPhysicalDeviceLimits *limits = &all.properties.limits;
    VkSubgroupFeatureFlags operations =
        subgroups.supportedStages & VK_SHADER_STAGE_COMPUTE_BIT ? subgroups.supportedOperations : 0;
    bool can_pin = control.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT;
    device->features = (vulkan_features){
        .vendor = all.properties.vendorID,
        .is_cpu = all.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU,
        .is_integrated = all.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU,
        .compute_units = amd.activeComputeUnitCount + nvidia.shaderSMCount,
        .storage16 = enabled & GRAFT_VULKAN_STORAGE_16BIT,
        .storage8 = enabled & GRAFT_VULKAN_STORAGE_8BIT,
        .float16 = enabled & GRAFT_VULKAN_FLOAT16,
        .int16 = enabled & GRAFT_VULKAN_INT16,
        .int64 = enabled & GRAFT_VULKAN_INT64,
        .subgroup_arithmetic = operations & VK_SUBGROUP_FEATURE_ARITHMETIC_BIT,
        .subgroup_shuffle = operations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT,
        .subgroup_size = subgroups.subgroupSize,
        .min_subgroup_size = can_pin ? control.minSubgroupSize : 0,
        .max_subgroup_size = can_pin ? control.maxSubgroupSize : 0,
        .max_invocations = limits->maxComputeWorkGroupInvocations,
        .max_shared_bytes = limits->maxComputeSharedMemorySize,
        .max_range = limits->maxStorageBufferRange / VULKAN_ALIGNMENT * VULKAN_ALIGNMENT};
    memcpy(device->features.max_group_size, limits->maxComputeWorkGroupSize,
           sizeof limits->maxComputeWorkGroupSize);
#ifdef HAVE_COOPERATIVE_MATRICES
    find_matrix_shapes(device);
#endif
}

static graft_status take_device(graft_vk_device *device, const extension_list *extensions,
                                graft_reason *reason) {
    graft_vulkan_device *given = &device->given;
    feature_chain chain;
    uint32_t supported = query_features(device, extensions, &chain);
    given->features = device->adopted ? given->features & supported : supported;
    describe(device, extensions);
    VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                     .queueFamilyIndex = given->queue_family,
                                     .queueCount = 1,
                                     .pQueuePriorities = &(float){0.5F}};
    VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                               .pNext = &chain,
                               .queueCreateInfoCount = 1,
                               .pQueueCreateInfos = &queue,
                               .enabledExtensionCount = chain.extension_count,
                               .ppEnabledExtensionNames = chain.extensions};
    return device->adopted ? GRAFT_OK
                           : VK_CALL(device, reason, CreateDevice, given->physical_device, &info,
                                     NULL, &given->device);
}

graft_status graft_vk_physical_open(graft_vk_device *device, uint32_t index, graft_reason *reason) {
    const graft_vulkan_device *given = &device->given;
    const VkPhysicalDeviceProperties *properties = &device->properties;
    if (!device->adopted)
        TRY(create_instance(device, reason));
    TRY(graft_vk_find_instance_calls(&device->vk, given->get_instance_proc_addr, given->instance,
                                     reason));
    if (!device->adopted)
        TRY(choose_device(device, index, reason));
    device->vk.GetPhysicalDeviceProperties(given->physical_device, &device->properties);
    if (properties->apiVersion < VK_API_VERSION_1_1)
        return graft_fail(reason, GRAFT_UNSUPPORTED, NULL, "%s has only Vulkan 1.0, and not 1.1",
                          properties->deviceName);
    if (properties->limits.maxPerStageDescriptorStorageBuffers < VULKAN_MAX_BINDINGS)
        return graft_fail(
            reason, GRAFT_UNSUPPORTED, NULL, "%s binds only %u storage buffers, and %d are needed",
            properties->deviceName,
            (unsigned)properties->limits.maxPerStageDescriptorStorageBuffers, VULKAN_MAX_BINDINGS);
    TRY(choose_family(device, reason));
    extension_list extensions;
    graft_status status = list_extensions(device, &extensions, reason);
    if (status == GRAFT_OK)
        status = take_device(device, &extensions, reason);
    device->host->release(device->host, extensions.items);
    return status;
}
