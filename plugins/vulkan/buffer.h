/* The plugin's own buffers. Small ones share blocks of memory, since a device allows as few as 4096
 * allocations, and those are the game's too. */
#ifndef VULKAN_BUFFER_H
#define VULKAN_BUFFER_H

#include "device.h"

enum { BINDING_PADDING = 16 };

#define OWN_BUFFER UINT32_MAX /* as its `size`, tells it from one of the host's */

typedef enum graft_vk_memory_kind { DEVICE_MEMORY, MAPPED_MEMORY } graft_vk_memory_kind;

/* What a graft_buffer's handle points at, unless the buffer is the host's. */
typedef struct graft_vk_buffer {
    graft_vulkan_buffer public;
    struct graft_vk_block *block;
    size_t bytes;
    char *mapped; /* coherent; NULL for DEVICE_MEMORY */
} graft_vk_buffer;

graft_status graft_vk_buffer_create(graft_vk_device *device, size_t bytes,
                                    graft_vk_memory_kind kind, graft_vk_buffer **made,
                                    graft_reason *reason);

/* Accepts NULL. */
void graft_vk_buffer_destroy(graft_vk_device *device, graft_vk_buffer *buffer);

static inline VkBuffer buffer_of(const graft_buffer *range) {
    return ((const graft_vulkan_buffer *)range->handle)->buffer;
}

static inline graft_buffer whole_buffer(graft_vk_buffer *buffer) {
    return (graft_buffer){GRAFT_VULKAN, buffer, 0, buffer->bytes};
}

#endif
