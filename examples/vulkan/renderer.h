/* What a game has before it meets Graft: a window, a device, a swapchain and a scene. It ends the
 * program if Vulkan or SDL fails. */
#ifndef RENDERER_H
#define RENDERER_H

#include <SDL.h>
#include <stdbool.h>
#include <vulkan/vulkan_core.h>

enum { FRAMES_IN_FLIGHT = 2, MOST_SWAPCHAIN_IMAGES = 16 };

#define SCENE_FORMAT VK_FORMAT_R8G8B8A8_UNORM
#define SCENE_LAYOUT VK_IMAGE_LAYOUT_COLOR_ATTACHMENT_OPTIMAL /* once it is drawn */
#define WINDOW_FORMAT VK_FORMAT_B8G8R8A8_UNORM

typedef struct renderer {
    uint32_t width, height; /* of the scene; the window has twice as many pixels each way */
    SDL_Window *window;
    VkInstance instance;
    VkSurfaceKHR surface;
    VkPhysicalDevice gpu;
    VkDevice device;
    uint32_t family;
    VkQueue queue;
    SDL_mutex *queue_lock;

    VkSwapchainKHR swapchain;
    VkImage targets[MOST_SWAPCHAIN_IMAGES];
    VkSemaphore finished[MOST_SWAPCHAIN_IMAGES]; /* presenting a target waits for its own */
    uint32_t target;                             /* this frame's */

    VkImage scene;
    VkDeviceMemory memory;
    VkImageView view;
    VkRenderPass pass;
    VkFramebuffer framebuffer;
    VkPipelineLayout layout;
    VkPipeline pipeline;

    VkCommandPool pool;
    VkCommandBuffer commands[FRAMES_IN_FLIGHT];
    VkSemaphore acquired[FRAMES_IN_FLIGHT]; /* writing the target must wait for it */
    VkFence done[FRAMES_IN_FLIGHT];
    uint32_t slot; /* this frame's */
} renderer;

void renderer_open(renderer *r, uint32_t width, uint32_t height);
void renderer_close(renderer *r);

/* Acquires a target and submits the drawing of `scene`. False if there is nothing to draw to. */
bool renderer_draw(renderer *r, int32_t frame);
void renderer_present(renderer *r);

#endif
