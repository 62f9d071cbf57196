#include "renderer.h"

#include "scene.frag.h"
#include "scene.vert.h"

#include <SDL_vulkan.h>
#include <stdio.h>
#include <stdlib.h>

#define INFO(type, ...)                                                                            \
    { .sType = VK_STRUCTURE_TYPE_##type##_INFO, __VA_ARGS__ }
#define VK(call) require((call) >= VK_SUCCESS, #call " failed")

enum { MOST = 16 }; /* GPUs, queue families and extensions */

static void require(bool holds, const char *otherwise) {
    if (holds)
        return;
    fprintf(stderr, "%s. %s\n", otherwise, SDL_GetError());
    exit(1);
}

/* The first GPU and queue family that can draw, compute and present. */
static bool choose_gpu(renderer *r) {
    const VkQueueFlags needed = VK_QUEUE_GRAPHICS_BIT | VK_QUEUE_COMPUTE_BIT;
    VkPhysicalDevice gpus[MOST];
    uint32_t gpu_count = MOST;
    VK(vkEnumeratePhysicalDevices(r->instance, &gpu_count, gpus));
    for (uint32_t i = 0; i < gpu_count; i++) {
        VkQueueFamilyProperties families[MOST] = {0};
        r->gpu = gpus[i];
        vkGetPhysicalDeviceQueueFamilyProperties(r->gpu, &(uint32_t){MOST}, families);
        for (r->family = 0; r->family < MOST; r->family++) {
            VkBool32 presents = false;
            if ((families[r->family].queueFlags & needed) == needed)
                VK(vkGetPhysicalDeviceSurfaceSupportKHR(r->gpu, r->family, r->surface, &presents));
            if (presents)
                return true;
        }
    }
    return false;
}

static void open_device(renderer *r) {
    const char *extensions[MOST], *swapchain = VK_KHR_SWAPCHAIN_EXTENSION_NAME;
    unsigned count = MOST;
    require(SDL_Vulkan_GetInstanceExtensions(r->window, &count, extensions), "No Vulkan");
    VkApplicationInfo application = INFO(APPLICATION, .apiVersion = VK_API_VERSION_1_1);
    VkInstanceCreateInfo instance =
        INFO(INSTANCE_CREATE, .pApplicationInfo = &application, .enabledExtensionCount = count,
             .ppEnabledExtensionNames = extensions);
    VK(vkCreateInstance(&instance, NULL, &r->instance));
    require(SDL_Vulkan_CreateSurface(r->window, r->instance, &r->surface), "No surface");
    require(choose_gpu(r), "No GPU can draw to the window");
    VkDeviceQueueCreateInfo queue = INFO(DEVICE_QUEUE_CREATE, .queueFamilyIndex = r->family,
                                         .queueCount = 1, .pQueuePriorities = &(float){1});
    VkDeviceCreateInfo device =
        INFO(DEVICE_CREATE, .queueCreateInfoCount = 1, .pQueueCreateInfos = &queue,
             .enabledExtensionCount = 1, .ppEnabledExtensionNames = &swapchain);
    VK(vkCreateDevice(r->gpu, &device, NULL, &r->device));
    vkGetDeviceQueue(r->device, r->family, 0, &r->queue);
}

static void wait_until_idle(renderer *r) {
    SDL_LockMutex(r->queue_lock);
    VK(vkQueueWaitIdle(r->queue));
    SDL_UnlockMutex(r->queue_lock);
}

static void renew_swapchain(renderer *r) {
    VkSurfaceCapabilitiesKHR can;
    VK(vkGetPhysicalDeviceSurfaceCapabilitiesKHR(r->gpu, r->surface, &can));
    VkExtent2D size = {2 * r->width, 2 * r->height};
    require(can.minImageExtent.width <= size.width && size.width <= can.maxImageExtent.width &&
                can.minImageExtent.height <= size.height &&
                size.height <= can.maxImageExtent.height,
            "The window does not have the size that was asked for");
    VkSwapchainCreateInfoKHR info = {.sType = VK_STRUCTURE_TYPE_SWAPCHAIN_CREATE_INFO_KHR,
                                     .surface = r->surface,
                                     .minImageCount = can.minImageCount,
                                     .imageFormat = WINDOW_FORMAT,
                                     .imageExtent = size,
                                     .imageArrayLayers = 1,
                                     .imageUsage = VK_IMAGE_USAGE_TRANSFER_DST_BIT, /* for Graft */
                                     .preTransform = can.currentTransform,
                                     .compositeAlpha = VK_COMPOSITE_ALPHA_OPAQUE_BIT_KHR,
                                     .presentMode = VK_PRESENT_MODE_FIFO_KHR};
    wait_until_idle(r);
    vkDestroySwapchainKHR(r->device, r->swapchain, NULL);
    VK(vkCreateSwapchainKHR(r->device, &info, NULL, &r->swapchain));
    require(vkGetSwapchainImagesKHR(r->device, r->swapchain, &(uint32_t){MOST_SWAPCHAIN_IMAGES},
                                    r->targets) == VK_SUCCESS,
            "The swapchain has too many images");
}

static void make_scene_image(renderer *r) {
    VkImageCreateInfo image =
        INFO(IMAGE_CREATE, .imageType = VK_IMAGE_TYPE_2D, .format = SCENE_FORMAT,
             .extent = {r->width, r->height, 1}, .mipLevels = 1, .arrayLayers = 1,
             .samples = VK_SAMPLE_COUNT_1_BIT,
             .usage = VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT | VK_IMAGE_USAGE_TRANSFER_SRC_BIT);
    VK(vkCreateImage(r->device, &image, NULL, &r->scene));
    VkMemoryRequirements needs;
    vkGetImageMemoryRequirements(r->device, r->scene, &needs);
    VkMemoryAllocateInfo memory = INFO(MEMORY_ALLOCATE, .allocationSize = needs.size);
    while (!(needs.memoryTypeBits >> memory.memoryTypeIndex & 1))
        memory.memoryTypeIndex++;
    VK(vkAllocateMemory(r->device, &memory, NULL, &r->memory));
    VK(vkBindImageMemory(r->device, r->scene, r->memory, 0));
    VkImageViewCreateInfo view =
        INFO(IMAGE_VIEW_CREATE, .image = r->scene, .viewType = VK_IMAGE_VIEW_TYPE_2D,
             .format = SCENE_FORMAT, .subresourceRange = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1});
    VK(vkCreateImageView(r->device, &view, NULL, &r->view));
}

static void make_render_pass(renderer *r) {
    VkAttachmentDescription attachment = {.format = SCENE_FORMAT,
                                          .samples = VK_SAMPLE_COUNT_1_BIT,
                                          .loadOp = VK_ATTACHMENT_LOAD_OP_DONT_CARE,
                                          .finalLayout = SCENE_LAYOUT};
    VkSubpassDescription subpass = {.colorAttachmentCount = 1,
                                    .pColorAttachments = &(VkAttachmentReference){0, SCENE_LAYOUT}};
    /* Each frame reuses the image, so the change of its layout must follow the last frame. */
    VkSubpassDependency after = {.srcSubpass = VK_SUBPASS_EXTERNAL,
                                 .srcStageMask = VK_PIPELINE_STAGE_COLOR_ATTACHMENT_OUTPUT_BIT,
                                 .dstStageMask = VK_PIPELINE_STAGE_COLOR_ATTACHMENT_OUTPUT_BIT,
                                 .dstAccessMask = VK_ACCESS_COLOR_ATTACHMENT_WRITE_BIT};
    VkRenderPassCreateInfo pass = INFO(
        RENDER_PASS_CREATE, .attachmentCount = 1, .pAttachments = &attachment, .subpassCount = 1,
        .pSubpasses = &subpass, .dependencyCount = 1, .pDependencies = &after);
    VK(vkCreateRenderPass(r->device, &pass, NULL, &r->pass));
    VkFramebufferCreateInfo framebuffer =
        INFO(FRAMEBUFFER_CREATE, .renderPass = r->pass, .attachmentCount = 1,
             .pAttachments = &r->view, .width = r->width, .height = r->height, .layers = 1);
    VK(vkCreateFramebuffer(r->device, &framebuffer, NULL, &r->framebuffer));
}

static VkPipelineShaderStageCreateInfo make_stage(renderer *r, VkShaderStageFlagBits kind,
                                                  const uint32_t *code, size_t bytes) {
    VkShaderModuleCreateInfo module = INFO(SHADER_MODULE_CREATE, .codeSize = bytes, .pCode = code);
    VkPipelineShaderStageCreateInfo stage =
        INFO(PIPELINE_SHADER_STAGE_CREATE, .stage = kind, .pName = "main");
    VK(vkCreateShaderModule(r->device, &module, NULL, &stage.module));
    return stage;
}

static void make_pipeline(renderer *r) {
    VkPushConstantRange push = {VK_SHADER_STAGE_FRAGMENT_BIT, 0, 3 * sizeof(int32_t)};
    VkPipelineLayoutCreateInfo layout =
        INFO(PIPELINE_LAYOUT_CREATE, .pushConstantRangeCount = 1, .pPushConstantRanges = &push);
    VK(vkCreatePipelineLayout(r->device, &layout, NULL, &r->layout));
    VkPipelineShaderStageCreateInfo stages[] = {
        make_stage(r, VK_SHADER_STAGE_VERTEX_BIT, scene_vert, sizeof scene_vert),
        make_stage(r, VK_SHADER_STAGE_FRAGMENT_BIT, scene_frag, sizeof scene_frag)};
    VkPipelineVertexInputStateCreateInfo vertices = INFO(PIPELINE_VERTEX_INPUT_STATE_CREATE, );
    VkPipelineInputAssemblyStateCreateInfo triangles =
        INFO(PIPELINE_INPUT_ASSEMBLY_STATE_CREATE, .topology = VK_PRIMITIVE_TOPOLOGY_TRIANGLE_LIST);
    VkViewport whole = {0, 0, (float)r->width, (float)r->height, 0, 1};
    VkRect2D scissor = {.extent = {r->width, r->height}};
    VkPipelineViewportStateCreateInfo viewport =
        INFO(PIPELINE_VIEWPORT_STATE_CREATE, .viewportCount = 1, .pViewports = &whole,
             .scissorCount = 1, .pScissors = &scissor);
    VkPipelineRasterizationStateCreateInfo raster =
        INFO(PIPELINE_RASTERIZATION_STATE_CREATE, .lineWidth = 1);
    VkPipelineMultisampleStateCreateInfo samples =
        INFO(PIPELINE_MULTISAMPLE_STATE_CREATE, .rasterizationSamples = VK_SAMPLE_COUNT_1_BIT);
    VkPipelineColorBlendAttachmentState opaque = {.colorWriteMask = 0xf};
    VkPipelineColorBlendStateCreateInfo blend =
        INFO(PIPELINE_COLOR_BLEND_STATE_CREATE, .attachmentCount = 1, .pAttachments = &opaque);
    VkGraphicsPipelineCreateInfo pipeline = INFO(
        GRAPHICS_PIPELINE_CREATE, .stageCount = 2, .pStages = stages,
        .pVertexInputState = &vertices, .pInputAssemblyState = &triangles,
        .pViewportState = &viewport, .pRasterizationState = &raster, .pMultisampleState = &samples,
        .pColorBlendState = &blend, .layout = r->layout, .renderPass = r->pass);
    VK(vkCreateGraphicsPipelines(r->device, VK_NULL_HANDLE, 1, &pipeline, NULL, &r->pipeline));
    for (int i = 0; i < 2; i++)
        vkDestroyShaderModule(r->device, stages[i].module, NULL);
}

static void make_frames(renderer *r) {
    VkCommandPoolCreateInfo pool =
        INFO(COMMAND_POOL_CREATE, .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
             .queueFamilyIndex = r->family);
    VK(vkCreateCommandPool(r->device, &pool, NULL, &r->pool));
    VkCommandBufferAllocateInfo commands = INFO(COMMAND_BUFFER_ALLOCATE, .commandPool = r->pool,
                                                .commandBufferCount = FRAMES_IN_FLIGHT);
    VK(vkAllocateCommandBuffers(r->device, &commands, r->commands));
    VkSemaphoreCreateInfo semaphore = INFO(SEMAPHORE_CREATE, );
    VkFenceCreateInfo fence = INFO(FENCE_CREATE, .flags = VK_FENCE_CREATE_SIGNALED_BIT);
    for (int i = 0; i < FRAMES_IN_FLIGHT; i++) {
        VK(vkCreateSemaphore(r->device, &semaphore, NULL, &r->acquired[i]));
        VK(vkCreateFence(r->device, &fence, NULL, &r->done[i]));
    }
    for (int i = 0; i < MOST_SWAPCHAIN_IMAGES; i++)
        VK(vkCreateSemaphore(r->device, &semaphore, NULL, &r->finished[i]));
}

void renderer_open(renderer *r, uint32_t width, uint32_t height) {
    require(SDL_Init(SDL_INIT_VIDEO) == 0, "No display");
    *r = (renderer){.width = width, .height = height, .queue_lock = SDL_CreateMutex()};
    r->window = SDL_CreateWindow("Graft", SDL_WINDOWPOS_CENTERED, SDL_WINDOWPOS_CENTERED,
                                 2 * (int)width, 2 * (int)height, SDL_WINDOW_VULKAN);
    require(r->window && r->queue_lock, "No window");
    open_device(r);
    renew_swapchain(r);
    make_scene_image(r);
    make_render_pass(r);
    make_pipeline(r);
    make_frames(r);
}

void renderer_close(renderer *r) {
    wait_until_idle(r);
    for (int i = 0; i < MOST_SWAPCHAIN_IMAGES; i++)
        vkDestroySemaphore(r->device, r->finished[i], NULL);
    for (int i = 0; i < FRAMES_IN_FLIGHT; i++) {
        vkDestroySemaphore(r->device, r->acquired[i], NULL);
        vkDestroyFence(r->device, r->done[i], NULL);
    }
    vkDestroyCommandPool(r->device, r->pool, NULL);
    vkDestroyPipeline(r->device, r->pipeline, NULL);
    vkDestroyPipelineLayout(r->device, r->layout, NULL);
    vkDestroyFramebuffer(r->device, r->framebuffer, NULL);
    vkDestroyRenderPass(r->device, r->pass, NULL);
    vkDestroyImageView(r->device, r->view, NULL);
    vkDestroyImage(r->device, r->scene, NULL);
    vkFreeMemory(r->device, r->memory, NULL);
    vkDestroySwapchainKHR(r->device, r->swapchain, NULL);
    vkDestroyDevice(r->device, NULL);
    vkDestroySurfaceKHR(r->instance, r->surface, NULL);
    vkDestroyInstance(r->instance, NULL);
    SDL_DestroyMutex(r->queue_lock);
    SDL_DestroyWindow(r->window);
    SDL_Quit();
}

static void record_scene(renderer *r, VkCommandBuffer commands, int32_t frame) {
    VkCommandBufferBeginInfo begin = INFO(COMMAND_BUFFER_BEGIN, );
    VkRenderPassBeginInfo pass =
        INFO(RENDER_PASS_BEGIN, .renderPass = r->pass, .framebuffer = r->framebuffer,
             .renderArea.extent = {r->width, r->height});
    int32_t push[] = {frame, (int32_t)r->width, (int32_t)r->height};
    VK(vkBeginCommandBuffer(commands, &begin));
    vkCmdBeginRenderPass(commands, &pass, VK_SUBPASS_CONTENTS_INLINE);
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_GRAPHICS, r->pipeline);
    vkCmdPushConstants(commands, r->layout, VK_SHADER_STAGE_FRAGMENT_BIT, 0, sizeof push, push);
    vkCmdDraw(commands, 3, 1, 0, 0);
    vkCmdEndRenderPass(commands);
    VK(vkEndCommandBuffer(commands));
}

bool renderer_draw(renderer *r, int32_t frame) {
    if (SDL_GetWindowFlags(r->window) & SDL_WINDOW_MINIMIZED) {
        SDL_WaitEventTimeout(NULL, 100);
        return false;
    }
    VK(vkWaitForFences(r->device, 1, &r->done[r->slot], true, UINT64_MAX));
    VkResult acquiring = vkAcquireNextImageKHR(r->device, r->swapchain, UINT64_MAX,
                                               r->acquired[r->slot], VK_NULL_HANDLE, &r->target);
    if (acquiring == VK_ERROR_OUT_OF_DATE_KHR) {
        renew_swapchain(r);
        return false;
    }
    VK(acquiring);
    record_scene(r, r->commands[r->slot], frame);
    VkSubmitInfo submit =
        INFO(SUBMIT, .commandBufferCount = 1, .pCommandBuffers = &r->commands[r->slot]);
    SDL_LockMutex(r->queue_lock);
    VK(vkQueueSubmit(r->queue, 1, &submit, VK_NULL_HANDLE));
    SDL_UnlockMutex(r->queue_lock);
    return true;
}

void renderer_present(renderer *r) {
    VkPresentInfoKHR present = {.sType = VK_STRUCTURE_TYPE_PRESENT_INFO_KHR,
                                .waitSemaphoreCount = 1,
                                .pWaitSemaphores = &r->finished[r->target],
                                .swapchainCount = 1,
                                .pSwapchains = &r->swapchain,
                                .pImageIndices = &r->target};
    VK(vkResetFences(r->device, 1, &r->done[r->slot]));
    SDL_LockMutex(r->queue_lock);
    /* An empty submission signals its fence after all earlier ones, Graft's among them. */
    VK(vkQueueSubmit(r->queue, 0, NULL, r->done[r->slot]));
    VkResult presenting = vkQueuePresentKHR(r->queue, &present);
    SDL_UnlockMutex(r->queue_lock);
    if (presenting != VK_ERROR_OUT_OF_DATE_KHR) /* which the next frame's acquiring meets too */
        VK(presenting);
    r->slot = (r->slot + 1) % FRAMES_IN_FLIGHT;
}
