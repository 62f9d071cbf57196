/* Moving pixels between the host's images and dense frames in buffers, with their bits unchanged.
 * The `pixels` node converts a frame from there. */
#ifndef VULKAN_IMAGE_H
#define VULKAN_IMAGE_H

#include "queue.h"

#include <graft/ext/device.h>

/* Makes the pipelines, since only a run tells which it needs. */
graft_status graft_vk_images_open(graft_vk_device *device, graft_reason *reason);

graft_status graft_vk_queue_copy_image(graft_vk_queue *queue, const graft_image_copy *copy,
                                       graft_reason *reason);

#endif
