/* Running Graft on the host's own Vulkan device, buffers and images. See docs/vulkan.md.
 *
 * These structs travel through graft.h, and no function is added. With
 * graft_executor_options.queue_domain set to GRAFT_VULKAN:
 *
 *   graft_executor_options.device   a graft_vulkan_device
 *   graft_executor_options.queue    a graft_vulkan_queue, or NULL to be ordered by barriers alone
 *   graft_binding.domain            GRAFT_VULKAN, for a port that lies on the device
 *   graft_input.data, and output's  a graft_vulkan_buffer, or with graft_binding.image a
 *                                   graft_vulkan_image
 *
 * Graft's work begins and ends with a full memory barrier. It therefore sees all that was submitted
 * to the queue, or recorded, before it, and all that comes after it sees its results. */
#ifndef GRAFT_VULKAN_H
#define GRAFT_VULKAN_H

#include <graft/graft.h>
#include <vulkan/vulkan_core.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GRAFT_VULKAN "vulkan" /* the domain, and the backend's name */

/* For programs that link `graft-vulkan` statically, and give this to graft_plugin_register. */
graft_plugin_entry_fn graft_vulkan_entry;

/* Features that the host enabled when it made the device. None is needed; each may add speed. */
enum {
    GRAFT_VULKAN_FLOAT16 = 1,               /* shaderFloat16 */
    GRAFT_VULKAN_STORAGE_16BIT = 2,         /* storageBuffer16BitAccess */
    GRAFT_VULKAN_STORAGE_8BIT = 4,          /* storageBuffer8BitAccess */
    GRAFT_VULKAN_INT16 = 8,                 /* shaderInt16 */
    GRAFT_VULKAN_INT64 = 16,                /* shaderInt64 */
    GRAFT_VULKAN_SUBGROUP_SIZE = 32,        /* subgroupSizeControl and computeFullSubgroups */
    GRAFT_VULKAN_COOPERATIVE_MATRIX = 64,   /* the KHR one, with vulkanMemoryModel and its
                                               DeviceScope */
    GRAFT_VULKAN_WRITE_WITHOUT_FORMAT = 128 /* shaderStorageImageWriteWithoutFormat */
};

/* Executors whose descriptions are equal byte for byte share pipelines and weights. Once the last
 * of them is destroyed, Graft holds nothing of the device. */
typedef struct graft_vulkan_device {
    uint32_t size;
    uint32_t features;
    PFN_vkGetInstanceProcAddr get_instance_proc_addr; /* NULL: that of the system's loader */

    /* All four, or none, in which case Graft makes a device of its own. The instance and the device
     * are of Vulkan 1.1 or later, and the queue's family can compute. */
    VkInstance instance;
    VkPhysicalDevice physical_device;
    VkDevice device;
    VkQueue queue;
    uint32_t queue_family;

    /* How many of an executor's runs may be unfinished on the GPU at once: 1 to 8; 0 means 3. With
     * one more, a run that is submitted waits for the oldest, and one that is recorded is wrong. */
    uint32_t frames_in_flight;
    /* The most multiply-adds in one submission, so that none trips the driver's watchdog; 0: 2^34.
     */
    uint64_t part_work;

    void *user; /* the first argument of the hooks, which must not call back into Graft */

    /* Both or neither. They surround each use of `queue`, which happens in runs and also while an
     * executor is made or destroyed. Without them no other thread may use it at those times. */
    void (*lock_queue)(void *user);
    void (*unlock_queue)(void *user);

    /* What `store_cache` last gave, or NULL. It is read while the first executor is made. A cache
     * that is damaged, or from another driver, is ignored. */
    const void *cache;
    size_t cache_bytes;
    /* May be NULL. Called when making an executor has built pipelines; `cache` lasts for the call.
     */
    void (*store_cache)(void *user, const void *cache, size_t bytes);
} graft_vulkan_device;

/* How the next run is ordered against the host's work. The struct belongs to the host and outlives
 * the executor. Fill it before each run, and leave it alone until the run is over. */
typedef struct graft_vulkan_queue {
    uint32_t size;

    /* Not NULL: the run is recorded into this primary command buffer, outside a render pass, and
     * nothing is submitted. The bound compute pipeline, descriptor sets and push constants are
     * lost. No step may then run on the CPU after one on the device. */
    VkCommandBuffer command_buffer;

    /* Otherwise the run's first submission waits for these, and its last signals those. Graft sets
     * each count to 0 once it has submitted them, so after a failure they tell what is left. */
    uint32_t wait_count, signal_count;
    const VkSemaphore *wait, *signal;
    const uint64_t *wait_values, *signal_values; /* NULL unless some are timeline semaphores */
} graft_vulkan_queue;

/* It needs TRANSFER_SRC usage as an input, and TRANSFER_DST as an output. Like an image's, the
 * struct is read during the run, and what it names may differ from one run to the next. */
typedef struct graft_vulkan_buffer {
    uint32_t size;
    VkBuffer buffer;
} graft_vulkan_buffer;

/* A 2-D image with one sample, which belongs to the queue's family or is shared with it. */
typedef struct graft_vulkan_image {
    uint32_t size;
    VkImage image;
    /* NULL: the image is copied, and needs TRANSFER_SRC or TRANSFER_DST usage. Otherwise it is read
     * or written through this 2-D view, and needs SAMPLED usage as an input, and STORAGE as an
     * output. The view of a depth image has the depth aspect alone. */
    VkImageView view;
    VkFormat format;        /* the view's, if there is one; it must suit the binding's `pixels` */
    uint32_t width, height; /* of the mip level; they must be the port's */
    uint32_t mip_level, array_layer;
    VkImageLayout layout;       /* before the run; an output's may be UNDEFINED */
    VkImageLayout final_layout; /* after it; UNDEFINED: as before */
} graft_vulkan_image;

#ifdef __cplusplus
}
#endif
#endif
