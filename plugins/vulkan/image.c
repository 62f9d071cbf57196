#include "image.h"

#include "launch.h"

extern const vulkan_shader vulkan_read_image_shader, vulkan_write_rgba8_shader,
    vulkan_write_rgb10a2_shader, vulkan_write_rgba16f_shader, vulkan_write_r32f_shader,
    vulkan_write_without_format_shader;

enum { GROUP_SIDE = 8 };
enum { ALIGNED_ROWS = VULKAN_ALIGNMENT / 4 }; /* so many rows of any width end aligned */

enum {
    COLOR = VK_IMAGE_ASPECT_COLOR_BIT,
    DEPTH = VK_IMAGE_ASPECT_DEPTH_BIT,
    DEPTH_STENCIL = DEPTH | VK_IMAGE_ASPECT_STENCIL_BIT
};

typedef struct image_format {
    VkFormat format;
    graft_pixels pixels;
    VkImageAspectFlags aspects;
    graft_vk_image_shader writer; /* READ_IMAGE if no shader can write it */
    bool is_srgb, needs_view;
} image_format;

static const image_format formats[] = {
    {VK_FORMAT_R8G8B8A8_UNORM, GRAFT_PIXELS_RGBA8, COLOR, .writer = WRITE_RGBA8},
    {VK_FORMAT_R8G8B8A8_SRGB, GRAFT_PIXELS_RGBA8, COLOR, .is_srgb = true},
    {VK_FORMAT_B8G8R8A8_UNORM, GRAFT_PIXELS_BGRA8, COLOR, .writer = WRITE_WITHOUT_FORMAT},
    {VK_FORMAT_B8G8R8A8_SRGB, GRAFT_PIXELS_BGRA8, COLOR, .is_srgb = true},
    {VK_FORMAT_R16G16B16A16_UNORM, GRAFT_PIXELS_RGBA16, COLOR, .writer = WRITE_WITHOUT_FORMAT},
    {VK_FORMAT_A2B10G10R10_UNORM_PACK32, GRAFT_PIXELS_RGB10A2, COLOR, .writer = WRITE_RGB10A2},
    {VK_FORMAT_A2R10G10B10_UNORM_PACK32, GRAFT_PIXELS_RGB10A2, COLOR,
     .writer = WRITE_WITHOUT_FORMAT, .needs_view = true},
    {VK_FORMAT_R16G16B16A16_SFLOAT, GRAFT_PIXELS_RGBA16F, COLOR, .writer = WRITE_RGBA16F},
    {VK_FORMAT_B10G11R11_UFLOAT_PACK32, GRAFT_PIXELS_RGBA16F, COLOR, .writer = WRITE_WITHOUT_FORMAT,
     .needs_view = true},
    {VK_FORMAT_R32_SFLOAT, GRAFT_PIXELS_R32F, COLOR, .writer = WRITE_R32F},
    {VK_FORMAT_D32_SFLOAT, GRAFT_PIXELS_R32F, .aspects = DEPTH},
    {VK_FORMAT_D32_SFLOAT_S8_UINT, GRAFT_PIXELS_R32F, .aspects = DEPTH_STENCIL},
    {VK_FORMAT_D16_UNORM, GRAFT_PIXELS_R32F, DEPTH, .needs_view = true},
    {VK_FORMAT_X8_D24_UNORM_PACK32, GRAFT_PIXELS_R32F, DEPTH, .needs_view = true},
    {VK_FORMAT_D24_UNORM_S8_UINT, GRAFT_PIXELS_R32F, DEPTH_STENCIL, .needs_view = true}};

graft_status graft_vk_images_open(graft_vk_device *device, graft_reason *reason) {
    static const vulkan_shader *const shaders[] = {[READ_IMAGE] = &vulkan_read_image_shader,
                                                   [WRITE_RGBA8] = &vulkan_write_rgba8_shader,
                                                   [WRITE_RGB10A2] = &vulkan_write_rgb10a2_shader,
                                                   [WRITE_RGBA16F] = &vulkan_write_rgba16f_shader,
                                                   [WRITE_R32F] = &vulkan_write_r32f_shader,
                                                   [WRITE_WITHOUT_FORMAT] =
                                                       &vulkan_write_without_format_shader};
    for (size_t i = 0; i < IMAGE_SHADER_COUNT; i++) {
        vulkan_dispatch dispatch = {.shader = shaders[i], .group_size = {GROUP_SIDE, GROUP_SIDE}};
        if (i != WRITE_WITHOUT_FORMAT ||
            (device->given.features & GRAFT_VULKAN_WRITE_WITHOUT_FORMAT))
            TRY(graft_vk_pipeline_for(device, &dispatch, IMAGE_LAYOUT, &device->image_pipelines[i],
                                      reason));
    }
    return GRAFT_OK;
}

static const image_format *find_format(const graft_image_copy *copy) {
    const graft_vulkan_image *image = copy->image;
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        if (formats[i].format == image->format && formats[i].pixels == copy->pixels)
            return &formats[i];
    return NULL;
}

static const char *find_objection(const graft_vk_device *device, const graft_image_copy *copy) {
    const graft_vulkan_image *image = copy->image;
    if (!device->adopted)
        return "needs the host's device in the option 'device'";
    if (image->size < sizeof *image || !image->image)
        return "lacks its 'size' or its 'image'";
    if (!image->layout && (!copy->to_image || !image->final_layout))
        return copy->to_image ? "needs a 'layout' or a 'final_layout'" : "needs a 'layout'";
    const image_format *format = find_format(copy);
    if (!format)
        return "has a 'format' that does not suit the binding's 'pixels'";
    if (copy->to_image && format->aspects != COLOR)
        return "holds depth, which can only be an input";
    if (format->needs_view && !image->view)
        return "needs a 'view' in this format";
    if (copy->to_image && image->view && format->writer == READ_IMAGE)
        return "is sRGB, which no shader can write: leave out its 'view'";
    if (copy->to_image && image->view && !device->image_pipelines[format->writer])
        return "needs GRAFT_VULKAN_WRITE_WITHOUT_FORMAT to be written through a 'view'";
    return NULL;
}

/* Its scopes hold all the work of the queue, so they also order the host's against Graft's. */
static void change_layout(const graft_vk_queue *queue, const graft_vulkan_image *image,
                          const image_format *format, VkImageLayout from, VkImageLayout to) {
    VkImageMemoryBarrier barrier = {
        .sType = VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER,
        .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
        .dstAccessMask = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT,
        .oldLayout = from,
        .newLayout = to,
        .srcQueueFamilyIndex = VK_QUEUE_FAMILY_IGNORED,
        .dstQueueFamilyIndex = VK_QUEUE_FAMILY_IGNORED,
        .image = image->image,
        .subresourceRange = {format->aspects, image->mip_level, 1, image->array_layer, 1}};
    queue->device->vk.CmdPipelineBarrier(queue->open, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
                                         VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0, 0, NULL, 0, NULL, 1,
                                         &barrier);
}

static void transfer(graft_vk_queue *queue, const graft_image_copy *copy,
                     const image_format *format, VkImageLayout layout) {
    const graft_vk_calls *vk = &queue->device->vk;
    const graft_vulkan_image *image = copy->image;
    VkBuffer frame = buffer_of(&copy->frame);
    graft_vk_access access = {{frame, copy->frame.offset, copy->frame.bytes}, !copy->to_image};
    graft_vk_hazards_order(queue->device, &queue->hazards, queue->open, &access, 1);
    VkBufferImageCopy region = {.bufferOffset = copy->frame.offset,
                                .imageSubresource = {format->aspects & (COLOR | DEPTH),
                                                     image->mip_level, image->array_layer, 1},
                                .imageExtent = {copy->width, copy->height, 1}};
    if (copy->to_image)
        vk->CmdCopyBufferToImage(queue->open, frame, image->image, layout, 1, &region);
    else
        vk->CmdCopyImageToBuffer(queue->open, image->image, layout, frame, 1, &region);
}

/* In bands of rows, each of which one binding can hold. */
static graft_status shade(graft_vk_queue *queue, const graft_image_copy *copy,
                          const image_format *format, VkImageLayout layout, graft_reason *reason) {
    const graft_vk_device *device = queue->device;
    const graft_vulkan_image *image = copy->image;
    size_t row_bytes = copy->frame.bytes / copy->height;
    size_t band = device->features.max_range / row_bytes / ALIGNED_ROWS * ALIGNED_ROWS;
    for (size_t row = 0; row < copy->height; row += band) {
        uint32_t rows = (uint32_t)smaller(band, copy->height - row);
        graft_vk_launch launch = {
            .pipeline = device->image_pipelines[copy->to_image ? format->writer : READ_IMAGE],
            .buffers = {{{buffer_of(&copy->frame), copy->frame.offset + row * row_bytes,
                          rows * row_bytes},
                         !copy->to_image}},
            .image = {.imageView = image->view, .imageLayout = layout},
            .push = {[PUSH_HEADER_BYTES / 4] = copy->width,
                     rows,
                     (uint32_t)row,
                     copy->pixels,
                     format->is_srgb},
            .groups = {vulkan_ceil_div(copy->width, GROUP_SIDE), vulkan_ceil_div(rows, GROUP_SIDE),
                       1},
            .work = rows * row_bytes};
        TRY(graft_vk_queue_launch(queue, &launch, reason));
    }
    return GRAFT_OK;
}

graft_status graft_vk_queue_copy_image(graft_vk_queue *queue, const graft_image_copy *copy,
                                       graft_reason *reason) {
    const graft_vulkan_image *image = copy->image;
    const char *objection = find_objection(queue->device, copy);
    if (objection)
        return graft_fail(reason, GRAFT_INVALID, NULL, "the image for '%.200s' %s", copy->name,
                          objection);
    if (image->width != copy->width || image->height != copy->height)
        return graft_fail(reason, GRAFT_INVALID, NULL,
                          "the image for '%.200s' is %ux%u, but the port is %ux%u", copy->name,
                          (unsigned)image->width, (unsigned)image->height, (unsigned)copy->width,
                          (unsigned)copy->height);
    const image_format *format = find_format(copy);
    VkImageLayout layout = image->layout == VK_IMAGE_LAYOUT_GENERAL ? VK_IMAGE_LAYOUT_GENERAL
                           : image->view    ? copy->to_image ? VK_IMAGE_LAYOUT_GENERAL
                                                             : VK_IMAGE_LAYOUT_SHADER_READ_ONLY_OPTIMAL
                           : copy->to_image ? VK_IMAGE_LAYOUT_TRANSFER_DST_OPTIMAL
                                            : VK_IMAGE_LAYOUT_TRANSFER_SRC_OPTIMAL;
    TRY(graft_vk_queue_make_room(queue, 0, reason));
    change_layout(queue, image, format, image->layout, layout);
    if (image->view)
        TRY(shade(queue, copy, format, layout, reason));
    else
        transfer(queue, copy, format, layout);
    change_layout(queue, image, format, layout,
                  image->final_layout ? image->final_layout : image->layout);
    return GRAFT_OK;
}
