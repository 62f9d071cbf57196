#include "upload.h"

enum { UPLOAD_STAGING_BYTES = 8 << 20 };

static graft_status enqueue(graft_vk_device *device, graft_vk_buffer *buffer, const void *contents,
                            graft_reason *reason) {
    if (!device->uploads)
        TRY(graft_vk_queue_create(device, NULL, 1, &device->uploads, reason));
    TRY(graft_vk_queue_reserve(device->uploads, UPLOAD_STAGING_BYTES, 0, reason));
    graft_buffer to = whole_buffer(buffer), from = {.handle = (void *)contents, .bytes = to.bytes};
    graft_status status = graft_vk_queue_copy(device->uploads, &to, &from, reason);
    if (status != GRAFT_OK)
        device->upload_failure = status;
    return status;
}

graft_status graft_vk_upload(graft_vk_device *device, size_t bytes, const void *contents,
                             graft_vk_buffer **made, graft_reason *reason) {
    TRY(graft_vk_buffer_create(device, bytes, DEVICE_MEMORY, made, reason));
    if (!contents)
        return GRAFT_OK;
    graft_vk_lock(&device->upload_lock);
    graft_status status = enqueue(device, *made, contents, reason);
    graft_vk_unlock(&device->upload_lock);
    if (status != GRAFT_OK)
        graft_vk_upload_release(device, *made);
    return status;
}

graft_status graft_vk_uploads_finish(graft_vk_device *device, graft_reason *reason) {
    graft_vk_lock(&device->upload_lock);
    graft_status status =
        device->uploads ? graft_vk_queue_wait(device->uploads, true, reason) : GRAFT_OK;
    if (status != GRAFT_OK)
        device->upload_failure = status;
    else if (device->upload_failure != GRAFT_OK)
        status = graft_fail(reason, device->upload_failure, NULL,
                            "weights could not be copied to the device");
    graft_vk_unlock(&device->upload_lock);
    return status;
}

void graft_vk_upload_release(graft_vk_device *device, graft_vk_buffer *buffer) {
    (void)graft_vk_uploads_finish(device, &(graft_reason){0});
    graft_vk_buffer_destroy(device, buffer);
}
