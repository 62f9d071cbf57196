/* A device, the host's or the plugin's own, and what all executors on it share. */
#ifndef VULKAN_DEVICE_H
#define VULKAN_DEVICE_H

#include "calls.h"
#include "kernel.h"
#include "system.h"

#include <stdatomic.h>

enum { MAX_FRAMES_IN_FLIGHT = 8, PIPELINE_BUCKETS = 256 };

/* What a shader binds: storage buffers alone, or one of them and an image. */
typedef enum graft_vk_layout { BUFFERS_LAYOUT, IMAGE_LAYOUT, LAYOUT_COUNT } graft_vk_layout;

typedef enum graft_vk_image_shader {
    READ_IMAGE,
    WRITE_RGBA8,
    WRITE_RGB10A2,
    WRITE_RGBA16F,
    WRITE_R32F,
    WRITE_WITHOUT_FORMAT,
    IMAGE_SHADER_COUNT
} graft_vk_image_shader;

typedef struct graft_vk_device {
    const graft_host *host;
    graft_vulkan_device given; /* with every default filled in, and its own device's handles */
    bool adopted;
    void *library;
    graft_vk_calls vk;
    VkDevice handle;

    VkPhysicalDeviceProperties properties;
    VkPhysicalDeviceMemoryProperties memory;
    VkDeviceSize max_allocation;
    vulkan_features features;

    graft_vk_mutex queue_lock;

    graft_vk_mutex upload_lock; /* for these two */
    struct graft_vk_queue *uploads;
    graft_status upload_failure; /* it lasts, since shared weights may be missing */

    graft_vk_mutex lock; /* for these three */
    struct graft_vk_block *blocks;
    struct graft_vk_pipeline *pipelines[PIPELINE_BUCKETS];
    bool cache_is_stale;

    VkPipelineCache cache;
    VkDescriptorSetLayout set_layouts[LAYOUT_COUNT];
    VkPipelineLayout layouts[LAYOUT_COUNT];
    VkPipeline image_pipelines[IMAGE_SHADER_COUNT];
    struct graft_vk_buffer *placeholder; /* for bindings that a dispatch does not use */
} graft_vk_device;

/* `description` is a graft_vulkan_device, or NULL. */
graft_status graft_vk_device_open(const graft_host *host, const void *description, uint32_t index,
                                  graft_vk_device **opened, graft_reason *reason);
void graft_vk_device_close(graft_vk_device *device);

#endif
