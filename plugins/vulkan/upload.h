/* Buffers with contents, such as weights. Their copies are gathered and waited for together, since
 * on the host's queue each wait may last a whole frame. */
#ifndef VULKAN_UPLOAD_H
#define VULKAN_UPLOAD_H

#include "queue.h"

/* `contents` may be NULL. They are in place after graft_vk_uploads_finish. */
graft_status graft_vk_upload(graft_vk_device *device, size_t bytes, const void *contents,
                             graft_vk_buffer **made, graft_reason *reason);

graft_status graft_vk_uploads_finish(graft_vk_device *device, graft_reason *reason);

/* Destroys a buffer whose contents may still be on their way. */
void graft_vk_upload_release(graft_vk_device *device, graft_vk_buffer *buffer);

#endif
