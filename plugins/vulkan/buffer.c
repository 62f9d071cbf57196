#include "buffer.h"

enum { DEVICE_BLOCK_BYTES = 16 << 20, MAPPED_BLOCK_BYTES = 256 << 10, BUFFERS_PER_BLOCK = 8 };

/* Filled from the bottom up, and freed with its last buffer. */
typedef struct graft_vk_block {
    struct graft_vk_block *next;
    VkDeviceMemory memory;
    graft_vk_memory_kind kind;
    VkDeviceSize bytes, used;
    size_t buffers;
    void *mapped;
} block;

/* Vulkan lists the plainest types first, and promises one that is mapped and coherent. */
static uint32_t choose_type(const graft_vk_device *device, uint32_t allowed,
                            graft_vk_memory_kind kind) {
    const VkMemoryPropertyFlags mapped =
        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    const VkMemoryPropertyFlags wishes[][2] = {
        [DEVICE_MEMORY] = {VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0},
        [MAPPED_MEMORY] = {mapped | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, mapped}};
    for (int wish = 0; wish < 2; wish++)
        for (uint32_t i = 0; i < device->memory.memoryTypeCount; i++)
            if ((allowed >> i & 1) &&
                !(wishes[kind][wish] & ~device->memory.memoryTypes[i].propertyFlags))
                return i;
    return 0;
}

static graft_status add_block(graft_vk_device *device, VkDeviceSize bytes, uint32_t allowed,
                              graft_vk_memory_kind kind, graft_reason *reason) {
    block *added = device->host->allocate(device->host, sizeof *added);
    if (!added)
        return out_of_memory(reason);
    VkMemoryAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                 .allocationSize = bytes,
                                 .memoryTypeIndex = choose_type(device, allowed, kind)};
    *added = (block){.next = device->blocks, .kind = kind, .bytes = bytes};
    graft_status status =
        VK_CALL(device, reason, AllocateMemory, device->handle, &info, NULL, &added->memory);
    if (status == GRAFT_OUT_OF_MEMORY)
        graft_fail(reason, status, NULL, "the GPU has no room for %zu more bytes", (size_t)bytes);
    if (status == GRAFT_OK && kind == MAPPED_MEMORY &&
        (status = VK_CALL(device, reason, MapMemory, device->handle, added->memory, 0,
                          VK_WHOLE_SIZE, 0, &added->mapped)) != GRAFT_OK)
        device->vk.FreeMemory(device->handle, added->memory, NULL);
    if (status == GRAFT_OK)
        device->blocks = added;
    else
        device->host->release(device->host, added);
    return status;
}

/* With the device's lock. All buffers have one usage, and so allow the same types of memory. */
static graft_status bind_memory(graft_vk_device *device, graft_vk_buffer *buffer,
                                graft_vk_memory_kind kind, graft_reason *reason) {
    VkMemoryRequirements needs;
    device->vk.GetBufferMemoryRequirements(device->handle, buffer->public.buffer, &needs);
    VkDeviceSize usual = kind == DEVICE_MEMORY ? DEVICE_BLOCK_BYTES : MAPPED_BLOCK_BYTES;
    block *in = device->blocks;
    while (in && (in->kind != kind || round_up(in->used, needs.alignment) + needs.size > in->bytes))
        in = in->next;
    if (!in) {
        TRY(add_block(device, needs.size > usual / BUFFERS_PER_BLOCK ? needs.size : usual,
                      needs.memoryTypeBits, kind, reason));
        in = device->blocks;
    }
    VkDeviceSize offset = round_up(in->used, needs.alignment);
    in->used = offset + needs.size;
    in->buffers++;
    buffer->block = in;
    buffer->mapped = in->mapped ? (char *)in->mapped + offset : NULL;
    return VK_CALL(device, reason, BindBufferMemory, device->handle, buffer->public.buffer,
                   in->memory, offset);
}

graft_status graft_vk_buffer_create(graft_vk_device *device, size_t bytes,
                                    graft_vk_memory_kind kind, graft_vk_buffer **made,
                                    graft_reason *reason) {
    if (bytes > device->max_allocation - VULKAN_ALIGNMENT)
        return graft_fail(reason, GRAFT_OUT_OF_MEMORY, NULL,
                          "%zu bytes are needed in one piece, and the GPU allows %zu", bytes,
                          (size_t)device->max_allocation);
    graft_vk_buffer *buffer = device->host->allocate(device->host, sizeof *buffer);
    if (!buffer)
        return out_of_memory(reason);
    *buffer = (graft_vk_buffer){.public.size = OWN_BUFFER, .bytes = bytes};
    VkBufferCreateInfo info = {.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                               .size = round_up(bytes ? bytes : 1, BINDING_PADDING),
                               .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                                        VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                        VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    VkBuffer handle;
    graft_status status =
        VK_CALL(device, reason, CreateBuffer, device->handle, &info, NULL, &handle);
    if (status == GRAFT_OK) {
        buffer->public.buffer = handle;
        graft_vk_lock(&device->lock);
        status = bind_memory(device, buffer, kind, reason);
        graft_vk_unlock(&device->lock);
    }
    if (status == GRAFT_OK)
        *made = buffer;
    else
        graft_vk_buffer_destroy(device, buffer);
    return status;
}

void graft_vk_buffer_destroy(graft_vk_device *device, graft_vk_buffer *buffer) {
    if (!buffer)
        return;
    device->vk.DestroyBuffer(device->handle, buffer->public.buffer, NULL);
    block *in = buffer->block;
    graft_vk_lock(&device->lock);
    if (in && --in->buffers == 0) {
        block **link = &device->blocks;
        while (*link != in)
            link = &(*link)->next;
        *link = in->next;
        device->vk.FreeMemory(device->handle, in->memory, NULL);
        device->host->release(device->host, in);
    }
    graft_vk_unlock(&device->lock);
    device->host->release(device->host, buffer);
}
