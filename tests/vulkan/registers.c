/* Compiles the kernels of typical layers on the first device, prints what the driver says of each,
 * and fails if one spills registers. Nothing is run: see registers.sh. */
#include "layers.h"

#include <graft/vulkan.h>
#include <stdio.h>

#define VK(call) ck_assert_int_eq(call, VK_SUCCESS)
#define DEVICE_CALL(name) ((PFN_##name)vkGetDeviceProcAddr(gpu.device, #name))

enum { MOST_STATISTICS = 64 };

/* clang-format off */
#define CONV(dtype, x, w, bias, attrs) {"conv", dtype, x, w, bias, attrs, .channels_last = true}
static const struct {
    const char *name;
    layer layer;
} layers[] = {
    {"3x3, 256 channels", CONV("f32", "1,128,128,256", "256,256,3,3", "256", "'padding':1")},
    {"3x3, 256 channels, f16", CONV("f16", "1,128,128,256", "256,256,3,3", "256", "'padding':1")},
    {"3x3, 64 channels", CONV("f32", "1,256,256,64", "64,64,3,3", "64", "'padding':1")},
    {"3x3, 32 channels", CONV("f32", "1,256,256,32", "32,32,3,3", "32", "'padding':1")},
    {"3x3, 12 channels", CONV("f32", "1,360,640,12", "12,12,3,3", "12", "'padding':1")},
    {"7x7 from 3 channels", {"conv", "f32", "1,3,448,448", "64,3,7,7", "64", .attrs = "'stride':2,'padding':3"}},
    {"Transposed 4x4", CONV("f32", "1,128,128,128", "128,128,4,4", "128", "'transposed':true,'stride':2,'padding':1")},
    {"3x3x3", {"conv", "f32", "1,64,32,32,32", "128,64,3,3,3", "128", .attrs = "'padding':1"}},
    {"Depthwise 3x3", CONV("f32", "1,112,112,96", "96,1,3,3", "96", "'groups':96,'padding':1")},
    {"Depthwise 7x7", CONV("f32", "1,56,56,96", "96,1,7,7", "96", "'groups':96,'padding':3")},
    {"matmul, 1,500 rows", {"matmul", "f32", "1500,384", "384,1536", "1536", .attrs = ""}},
    {"matmul, 8 rows", {"matmul", "f32", "8,1024", "1024,1024", "1024", .attrs = ""}},
    {"layer_norm", {"layer_norm", "f32", "1500,384", "384", "384", .attrs = ""}},
    {"group_norm", {"group_norm", "f32", "1,64,64,128", "128", "128", "", .channels_last = true}},
    {"pool", {"pool", "f32", "1,112,112,64", .attrs = "'function':'max','kernel':3,'stride':2", .channels_last = true}},
};
/* clang-format on */

static graft_vulkan_device gpu;
/* Of a layer's pipelines, the one with most registers; and the spills of all. */
typedef struct usage {
    unsigned registers, waves, spills;
} usage;

static usage largest;
static int spilling_layers;

/* ---- Statistics, under the names that Mesa's drivers give them ---- */

static unsigned statistic(const VkPipelineExecutableStatisticKHR *all, uint32_t count,
                          const char *amd, const char *adreno) {
    for (uint32_t i = 0; i < count; i++)
        if (strcmp(all[i].name, amd) == 0 || strcmp(all[i].name, adreno) == 0)
            return (unsigned)all[i].value.u64;
    ck_abort_msg("the driver reports neither \"%s\" nor \"%s\"", amd, adreno);
}

static void note_statistics(VkPipeline pipeline) {
    VkPipelineExecutableInfoKHR info = {VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR, NULL,
                                        pipeline, 0};
    VkPipelineExecutableStatisticKHR all[MOST_STATISTICS];
    uint32_t count = MOST_STATISTICS;
    for (uint32_t i = 0; i < count; i++)
        all[i] = (VkPipelineExecutableStatisticKHR){
            .sType = VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR};
    VK(DEVICE_CALL(vkGetPipelineExecutableStatisticsKHR)(gpu.device, &info, &count, all));
    const unsigned registers = statistic(all, count, "VGPRs", "Registers used");
    if (registers > largest.registers) {
        largest.registers = registers;
        largest.waves = statistic(all, count, "Subgroups per SIMD", "Max Waves Per Core");
    }
    largest.spills += statistic(all, count, "Spilled VGPRs", "LDP Count") +
                      statistic(all, count, "Scratch size", "STP Count");
}

/* ---- The device ---- */

static VKAPI_ATTR VkResult VKAPI_CALL compile(VkDevice device, VkPipelineCache cache,
                                              uint32_t count,
                                              const VkComputePipelineCreateInfo *infos,
                                              const VkAllocationCallbacks *allocator,
                                              VkPipeline *pipelines) {
    VkComputePipelineCreateInfo info = *infos;
    info.flags |= VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR;
    ck_assert_uint_eq(count, 1);
    VK(vkCreateComputePipelines(device, cache, 1, &info, allocator, pipelines));
    note_statistics(*pipelines);
    return VK_SUCCESS;
}

static VKAPI_ATTR PFN_vkVoidFunction VKAPI_CALL find_for_device(VkDevice device, const char *name) {
    return strcmp(name, "vkCreateComputePipelines") == 0 ? (PFN_vkVoidFunction)compile
                                                         : vkGetDeviceProcAddr(device, name);
}

static VKAPI_ATTR PFN_vkVoidFunction VKAPI_CALL find(VkInstance instance, const char *name) {
    return strcmp(name, "vkGetDeviceProcAddr") == 0 ? (PFN_vkVoidFunction)find_for_device
                                                    : vkGetInstanceProcAddr(instance, name);
}

/* With every feature that it has. */
static void create_device(void) {
    VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                     .apiVersion = VK_API_VERSION_1_3};
    VkInstanceCreateInfo instance = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                     .pApplicationInfo = &application};
    gpu = (graft_vulkan_device){sizeof gpu, UINT8_MAX, .get_instance_proc_addr = find};
    VK(vkCreateInstance(&instance, NULL, &gpu.instance));
    uint32_t count = 1;
    VK(vkEnumeratePhysicalDevices(gpu.instance, &count, &gpu.physical_device));

    const char *extensions[2] = {VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME};
    VkPhysicalDevicePipelineExecutablePropertiesFeaturesKHR statistics = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR};
#ifdef VK_KHR_cooperative_matrix
    VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR};
    statistics.pNext = &matrices;
#endif
    VkPhysicalDeviceVulkan13Features of_1_3 = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES, .pNext = &statistics};
    VkPhysicalDeviceVulkan12Features of_1_2 = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES, .pNext = &of_1_3};
    VkPhysicalDeviceFeatures2 features = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2,
                                          .pNext = &of_1_2};
    vkGetPhysicalDeviceFeatures2(gpu.physical_device, &features);
#ifdef VK_KHR_cooperative_matrix
    extensions[1] = matrices.cooperativeMatrix ? VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME : NULL;
#endif
    VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                     .queueCount = 1,
                                     .pQueuePriorities = &(float){1}};
    VkDeviceCreateInfo device = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                 .pNext = &of_1_2,
                                 .queueCreateInfoCount = 1,
                                 .pQueueCreateInfos = &queue,
                                 .enabledExtensionCount = extensions[1] ? 2 : 1,
                                 .ppEnabledExtensionNames = extensions};
    VK(vkCreateDevice(gpu.physical_device, &device, NULL, &gpu.device));
    vkGetDeviceQueue(gpu.device, 0, 0, &gpu.queue);
}

/* ---- The layers ---- */

static graft_executor *compile_graph(graft_graph *graph, size_t first_fixed) {
    test_tensors inputs = test_random_inputs(graph, 1);
    graft_executor *executor = layer_executor(
        graph, (graft_executor_options){.queue_domain = GRAFT_VULKAN, .device = &gpu}, &inputs,
        first_fixed);
    graft_graph_destroy(graph);
    test_tensors_free(&inputs);
    return executor;
}

static void report(graft_runtime *runtime, const char *name, graft_graph *graph,
                   size_t first_fixed) {
    /* This opens the plugin, so that what opening compiles is not counted for the layer. */
    graft_executor *opener =
        compile_graph(layer_graph(runtime, &(layer){"relu", "f32", "4", .attrs = ""}), 1);
    largest = (usage){0};
    graft_executor *executor = compile_graph(graph, first_fixed);
    char *kernel = layer_kernel(executor);
    ck_assert_msg(largest.registers, "%s has no pipeline of its own", name);
    printf("  %-24s %-22s %9u %6u %6u\n", name, kernel, largest.registers, largest.waves,
           largest.spills);
    spilling_layers += largest.spills > 0;
    free(kernel);
    graft_executor_destroy(executor);
    graft_executor_destroy(opener);
}

START_TEST(no_kernel_spills) {
    create_device();
    graft_runtime *runtime = layer_runtime(NULL);
    printf("  %-24s %-22s %9s %6s %6s\n", "layer", "kernel", "registers", "waves", "spills");
    for (int i = 0; i < TEST_COUNT(layers); i++)
        report(runtime, layers[i].name, layer_graph(runtime, &layers[i].layer), 1);
    report(runtime, "Attention, depth 64", attention_graph(runtime, "f32", 16, 1500, 1500, 64), 4);
    report(runtime, "Attention, depth 128", attention_graph(runtime, "f16", 16, 1500, 1500, 128),
           4);
    (void)fflush(stdout);

    graft_runtime_destroy(runtime);
    vkDestroyDevice(gpu.device, NULL);
    vkDestroyInstance(gpu.instance, NULL);
    ck_assert_int_eq(spilling_layers, 0);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_test(tests, no_kernel_spills);
}

int main(void) {
    return test_main("vulkan registers", add);
}
