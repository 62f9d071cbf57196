#include "game.h"

#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST = 256, SKIPPED = 77 };

game_state game;

static struct {
    VkDebugUtilsMessengerEXT messenger;
    VkCommandPool pool;
    VkDeviceMemory memories[MOST];
    VkBuffer buffers[MOST];
    VkImage images[MOST];
    VkImageView views[MOST];
    VkSemaphore semaphores[MOST];
    int count; /* each thing has an index of its own, and is null in the other arrays */
} owned;

static int next_index(void) {
    ck_assert_int_lt(owned.count, MOST);
    return owned.count++;
}

/* ---- The device ---- */

static VKAPI_ATTR VkBool32 VKAPI_CALL complain(VkDebugUtilsMessageSeverityFlagBitsEXT severity,
                                               VkDebugUtilsMessageTypeFlagsEXT types,
                                               const VkDebugUtilsMessengerCallbackDataEXT *said,
                                               void *user) {
    (void)severity, (void)types, (void)user;
    game.hazards += said->pMessageIdName && strstr(said->pMessageIdName, "SYNC-HAZARD");
    if (!game.complaints++)
        (void)snprintf(game.complaint, sizeof game.complaint, "%s", said->pMessage);
    return VK_FALSE;
}

static bool create_instance(bool validated) {
    static const char *const layer = "VK_LAYER_KHRONOS_validation";
    static const char *const extension = VK_EXT_DEBUG_UTILS_EXTENSION_NAME;
    VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                     .apiVersion = VK_API_VERSION_1_1};
    VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                 .pApplicationInfo = &application,
                                 .enabledLayerCount = validated,
                                 .ppEnabledLayerNames = &layer,
                                 .enabledExtensionCount = 1,
                                 .ppEnabledExtensionNames = &extension};
    game.validated = validated;
    return vkCreateInstance(&info, NULL, &game.device.instance) == VK_SUCCESS;
}

static bool find_device(void) {
    uint32_t count = 1;
    return (create_instance(true) || create_instance(false)) &&
           vkEnumeratePhysicalDevices(game.device.instance, &count, &game.device.physical_device) >=
               0 &&
           count;
}

#define INSTANCE_CALL(name) ((PFN_##name)vkGetInstanceProcAddr(game.device.instance, #name))

/* Like most games, it enables none of the features that kernels could use. */
static void start(void) {
    game = (game_state){.device = {.size = sizeof game.device,
                                   .features = GRAFT_VULKAN_WRITE_WITHOUT_FORMAT,
                                   .get_instance_proc_addr = spy_find},
                        .queue.size = sizeof game.queue};
    spy = (spy_state){0};
    memset(&owned, 0, sizeof owned);
    ck_assert(find_device());
    VkDebugUtilsMessengerCreateInfoEXT messages = {
        .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
        .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
        .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT,
        .pfnUserCallback = complain};
    VK(INSTANCE_CALL(vkCreateDebugUtilsMessengerEXT)(game.device.instance, &messages, NULL,
                                                     &owned.messenger));
    static const char *const extension = VK_KHR_TIMELINE_SEMAPHORE_EXTENSION_NAME;
    VkPhysicalDeviceTimelineSemaphoreFeatures timelines = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_TIMELINE_SEMAPHORE_FEATURES, NULL, true};
    VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                     .queueCount = 1,
                                     .pQueuePriorities = &(float){1}};
    VkDeviceCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
        .pNext = &timelines,
        .queueCreateInfoCount = 1,
        .pQueueCreateInfos = &queue,
        .enabledExtensionCount = 1,
        .ppEnabledExtensionNames = &extension,
        .pEnabledFeatures = &(VkPhysicalDeviceFeatures){.shaderStorageImageWriteWithoutFormat = 1}};
    VK(vkCreateDevice(game.device.physical_device, &info, NULL, &game.device.device));
    vkGetDeviceQueue(game.device.device, 0, 0, &game.device.queue);
    VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO};
    VK(vkCreateCommandPool(game.device.device, &pool, NULL, &owned.pool));
}

/* Validation complains of whatever Graft has left on the device. */
static void stop(void) {
    VkDevice device = game.device.device;
    game_finish();
    for (int i = 0; i < owned.count; i++) {
        vkDestroySemaphore(device, owned.semaphores[i], NULL);
        vkDestroyImageView(device, owned.views[i], NULL);
        vkDestroyImage(device, owned.images[i], NULL);
        vkDestroyBuffer(device, owned.buffers[i], NULL);
        vkFreeMemory(device, owned.memories[i], NULL);
    }
    vkDestroyCommandPool(device, owned.pool, NULL);
    vkDestroyDevice(device, NULL);
    INSTANCE_CALL(vkDestroyDebugUtilsMessengerEXT)(game.device.instance, owned.messenger, NULL);
    vkDestroyInstance(game.device.instance, NULL);
    ck_assert_int_eq(spy.live_allocations, 0);
    ck_assert_msg(!game.complaints, "%d complaints, first: %s", game.complaints, game.complaint);
}

static void (*add_tests)(TCase *tests);

static void add_with_fixture(TCase *tests) {
    tcase_add_checked_fixture(tests, start, stop);
    add_tests(tests);
}

int game_main(const char *name, void (*add)(TCase *tests)) {
    setenv("VK_LAYER_VALIDATE_SYNC", "1", 0);
    setenv("VK_LAYER_SYNCVAL_SHADER_ACCESSES_HEURISTIC", "1", 0);
    /* In a child, since a driver's threads do not survive the fork that each test begins with. */
    int status;
    pid_t child = fork();
    if (child == 0)
        _exit(find_device() ? 1 + game.validated : 0);
    if (child < 0 || waitpid(child, &status, 0) < 0 || !WIFEXITED(status))
        return EXIT_FAILURE;
    if (!WEXITSTATUS(status)) {
        puts("Skipped: there is no Vulkan driver (Debian: mesa-vulkan-drivers).");
        return SKIPPED;
    }
    game.validated = WEXITSTATUS(status) == 2;
    if (!game.validated)
        puts("The validation layer is not installed, so its checks are skipped.");
    (void)fflush(stdout);
    add_tests = add;
    return test_main(name, add_with_fixture);
}

/* ---- Commands ---- */

static void barrier(VkCommandBuffer commands, const VkImageMemoryBarrier *image) {
    VkMemoryBarrier memory = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, VK_ACCESS_TRANSFER_WRITE_BIT,
                              VK_ACCESS_HOST_READ_BIT};
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TRANSFER_BIT,
                         image ? VK_PIPELINE_STAGE_TRANSFER_BIT : VK_PIPELINE_STAGE_HOST_BIT, 0,
                         !image, &memory, 0, NULL, image != NULL, image);
}

VkCommandBuffer game_commands(void) {
    VkCommandBufferAllocateInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, NULL,
                                        owned.pool, VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
    VkCommandBufferBeginInfo begin = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    VkCommandBuffer commands;
    VK(vkAllocateCommandBuffers(game.device.device, &info, &commands));
    VK(vkBeginCommandBuffer(commands, &begin));
    return commands;
}

void game_submit(VkCommandBuffer commands, VkSemaphore wait, VkSemaphore signal) {
    VkPipelineStageFlags stage = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                         .waitSemaphoreCount = wait != VK_NULL_HANDLE,
                         .pWaitSemaphores = &wait,
                         .pWaitDstStageMask = &stage,
                         .commandBufferCount = 1,
                         .pCommandBuffers = &commands,
                         .signalSemaphoreCount = signal != VK_NULL_HANDLE,
                         .pSignalSemaphores = &signal};
    VK(vkEndCommandBuffer(commands));
    VK(vkQueueSubmit(game.device.queue, 1, &info, VK_NULL_HANDLE));
}

void game_finish(void) {
    VK(vkQueueWaitIdle(game.device.queue));
}

VkSemaphore game_semaphore(bool timeline) {
    VkSemaphoreTypeCreateInfo type = {VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO, NULL,
                                      VK_SEMAPHORE_TYPE_TIMELINE, 0};
    VkSemaphoreCreateInfo info = {VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, timeline ? &type : NULL,
                                  0};
    VkSemaphore *made = &owned.semaphores[next_index()];
    VK(vkCreateSemaphore(game.device.device, &info, NULL, made));
    return *made;
}

void game_signal(VkSemaphore timeline, uint64_t value) {
    VkSemaphoreSignalInfo info = {VK_STRUCTURE_TYPE_SEMAPHORE_SIGNAL_INFO, NULL, timeline, value};
    VK(INSTANCE_CALL(vkSignalSemaphoreKHR)(game.device.device, &info));
}

/* ---- Buffers and images ---- */

static VkDeviceMemory take_memory(int index, const VkMemoryRequirements *needs,
                                  VkMemoryPropertyFlags wanted) {
    VkPhysicalDeviceMemoryProperties types;
    VkMemoryAllocateInfo info = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, NULL, needs->size, 0};
    vkGetPhysicalDeviceMemoryProperties(game.device.physical_device, &types);
    while (!(needs->memoryTypeBits >> info.memoryTypeIndex & 1) ||
           (wanted & ~types.memoryTypes[info.memoryTypeIndex].propertyFlags))
        info.memoryTypeIndex++;
    VK(vkAllocateMemory(game.device.device, &info, NULL, &owned.memories[index]));
    return owned.memories[index];
}

game_buffer game_buffer_create(size_t bytes) {
    VkDevice device = game.device.device;
    int index = next_index();
    VkBufferCreateInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                               .size = bytes,
                               .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                        VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    VK(vkCreateBuffer(device, &info, NULL, &owned.buffers[index]));
    game_buffer made = {.port = {sizeof made.port, owned.buffers[index]}};
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(device, made.port.buffer, &needs);
    VkDeviceMemory memory = take_memory(
        index, &needs, VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT);
    VK(vkBindBufferMemory(device, made.port.buffer, memory, 0));
    VK(vkMapMemory(device, memory, 0, VK_WHOLE_SIZE, 0, &made.mapped));
    memset(made.mapped, 0xee, bytes);
    return made;
}

static const VkImageUsageFlags copied =
    VK_IMAGE_USAGE_TRANSFER_SRC_BIT | VK_IMAGE_USAGE_TRANSFER_DST_BIT;

bool game_supports(VkFormat format, VkImageUsageFlags usage) {
    VkImageFormatProperties properties;
    return vkGetPhysicalDeviceImageFormatProperties(game.device.physical_device, format,
                                                    VK_IMAGE_TYPE_2D, VK_IMAGE_TILING_OPTIMAL,
                                                    usage | copied, 0, &properties) == VK_SUCCESS;
}

static bool is_depth(VkFormat format) {
    return format >= VK_FORMAT_D16_UNORM && format <= VK_FORMAT_D32_SFLOAT_S8_UINT;
}

static VkImageAspectFlags aspect_of(VkFormat format) {
    return is_depth(format) ? VK_IMAGE_ASPECT_DEPTH_BIT : VK_IMAGE_ASPECT_COLOR_BIT;
}

graft_vulkan_image game_image(VkFormat format, uint32_t width, uint32_t height,
                              VkImageUsageFlags usage) {
    VkDevice device = game.device.device;
    int index = next_index();
    VkImageCreateInfo info = {.sType = VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO,
                              .imageType = VK_IMAGE_TYPE_2D,
                              .format = format,
                              .extent = {width, height, 1},
                              .mipLevels = 1,
                              .arrayLayers = 1,
                              .samples = VK_SAMPLE_COUNT_1_BIT,
                              .usage = usage | copied};
    VK(vkCreateImage(device, &info, NULL, &owned.images[index]));
    VkMemoryRequirements needs;
    vkGetImageMemoryRequirements(device, owned.images[index], &needs);
    VK(vkBindImageMemory(device, owned.images[index], take_memory(index, &needs, 0), 0));
    VkImageViewCreateInfo view = {.sType = VK_STRUCTURE_TYPE_IMAGE_VIEW_CREATE_INFO,
                                  .image = owned.images[index],
                                  .viewType = VK_IMAGE_VIEW_TYPE_2D,
                                  .format = format,
                                  .subresourceRange = {aspect_of(format), 0, 1, 0, 1}};
    if (usage)
        VK(vkCreateImageView(device, &view, NULL, &owned.views[index]));
    return (graft_vulkan_image){.size = sizeof(graft_vulkan_image),
                                .image = owned.images[index],
                                .view = owned.views[index],
                                .format = format,
                                .width = width,
                                .height = height};
}

static VkBufferImageCopy whole(const graft_vulkan_image *image) {
    return (VkBufferImageCopy){.imageSubresource = {aspect_of(image->format), 0, 0, 1},
                               .imageExtent = {image->width, image->height, 1}};
}

/* No barrier follows the copy, so Graft's must order it. */
void game_fill(VkCommandBuffer commands, graft_vulkan_image *image, const void *pixels,
               size_t bytes) {
    game_buffer source = game_buffer_create(bytes);
    memcpy(source.mapped, pixels, bytes);
    bool has_stencil = is_depth(image->format) && image->format > VK_FORMAT_S8_UINT;
    VkImageMemoryBarrier change = {
        .sType = VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER,
        .dstAccessMask = VK_ACCESS_TRANSFER_WRITE_BIT,
        .newLayout = VK_IMAGE_LAYOUT_TRANSFER_DST_OPTIMAL,
        .image = image->image,
        .subresourceRange = {aspect_of(image->format) |
                                 (has_stencil ? VK_IMAGE_ASPECT_STENCIL_BIT : 0),
                             0, 1, 0, 1}};
    VkBufferImageCopy region = whole(image);
    barrier(commands, &change);
    image->layout = change.newLayout;
    vkCmdCopyBufferToImage(commands, source.port.buffer, image->image, image->layout, 1, &region);
}

/* Nor does one come before this copy. */
const void *game_fetch(VkCommandBuffer commands, graft_vulkan_image *image, size_t bytes) {
    game_buffer target = game_buffer_create(bytes);
    VkBufferImageCopy region = whole(image);
    image->layout = image->final_layout;
    vkCmdCopyImageToBuffer(commands, image->image, image->layout, target.port.buffer, 1, &region);
    barrier(commands, NULL);
    return target.mapped;
}
