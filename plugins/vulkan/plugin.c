/* vulkan: Graft's kernels for any GPU with Vulkan 1.1, on the host's device or one of its own. */
#include "image.h"
#include "pipeline.h"
#include "replay.h"
#include "session.h"
#include "step.h"
#include "upload.h"

static graft_status adopt(void *instance, const void *description, uint32_t index, void **device,
                          void **native, graft_reason *reason) {
    graft_vk_device *opened;
    TRY(graft_vk_device_open(instance, description, index, &opened, reason));
    *device = *native = opened;
    return GRAFT_OK;
}

static graft_status open_device(void *instance, uint32_t index, void **device, void **native,
                                graft_reason *reason) {
    return adopt(instance, NULL, index, device, native, reason);
}

static void close_device(void *device) {
    graft_vk_device_close(device);
}

static graft_status allocate(void *device, size_t bytes, const void *contents, void **handle,
                             graft_reason *reason) {
    graft_vk_buffer *buffer;
    TRY(graft_vk_upload(device, bytes, contents, &buffer, reason));
    *handle = buffer;
    return GRAFT_OK;
}

static void release(void *device, void *handle) {
    graft_vk_upload_release(device, handle);
}

static graft_status create_queue(void *on, void *host_queue, void **queue, void **native,
                                 graft_reason *reason) {
    graft_vk_device *device = on;
    graft_vk_queue *made;
    TRY(graft_vk_queue_create(device, host_queue, device->given.frames_in_flight, &made, reason));
    *queue = *native = made;
    return GRAFT_OK;
}

static void destroy_queue(void *queue) {
    graft_vk_queue_destroy(queue);
}

/* It ends the making of a plan. */
static graft_status reserve(void *on, size_t bytes, size_t copies, graft_reason *reason) {
    graft_vk_queue *queue = on;
    TRY(graft_vk_uploads_finish(queue->device, reason));
    graft_vk_pipelines_store(queue->device);
    return copies ? graft_vk_queue_reserve(queue, bytes, copies, reason) : GRAFT_OK;
}

static graft_status copy(void *queue, const graft_buffer *to, const graft_buffer *from,
                         graft_reason *reason) {
    return graft_vk_queue_copy(queue, to, from, reason);
}

static graft_status copy_image(void *queue, const graft_image_copy *asked, graft_reason *reason) {
    return graft_vk_queue_copy_image(queue, asked, reason);
}

static graft_status flush(void *queue, bool last, graft_reason *reason) {
    return graft_vk_queue_flush(queue, last, reason);
}

static graft_status wait_for_queue(void *queue, bool block, graft_reason *reason) {
    return graft_vk_queue_wait(queue, block, reason);
}

static const void *extension(void *instance, const char *id) {
    static const graft_device_ext device = {.size = sizeof device,
                                            .open = open_device,
                                            .close = close_device,
                                            .allocate = allocate,
                                            .release = release,
                                            .queue_create = create_queue,
                                            .queue_destroy = destroy_queue,
                                            .reserve = reserve,
                                            .copy = copy,
                                            .wait = wait_for_queue,
                                            .opaque_handles = true,
                                            .adopt = adopt,
                                            .flush = flush,
                                            .copy_image = copy_image,
                                            .padded_tensors = true};
    (void)instance;
    if (strcmp(id, GRAFT_EXT_DEVICE) == 0)
        return &device;
    return strcmp(id, GRAFT_EXT_REPLAY) == 0 ? &graft_vk_replay : NULL;
}

static graft_status create(const graft_host *host, void **instance, graft_reason *reason) {
    (void)reason;
    *instance = (void *)host;
    return GRAFT_OK;
}

const graft_plugin *graft_plugin_entry(uint32_t abi_version) {
    static const graft_plugin plugin = {
        .size = sizeof plugin,
        .abi_version = GRAFT_ABI_VERSION,
        .name = GRAFT_VULKAN,
        .version = PACKAGE_VERSION,
        .priority = 200,
        /* Resident, since a reloaded plugin would be handed the device that the old code made. */
        .flags = GRAFT_PLUGIN_FUSES | GRAFT_PLUGIN_FUSES_SUBGRAPHS | GRAFT_PLUGIN_FAST_F16 |
                 GRAFT_PLUGIN_OPT_IN | GRAFT_PLUGIN_RESIDENT,
        .domain = GRAFT_VULKAN,
        .rows = graft_vk_rows,
        .row_count = VULKAN_ROW_COUNT,
        .prepare = graft_vk_prepare,
        .run = graft_vk_step_run,
        .release = graft_vk_step_release,
        .create = create,
        .open = graft_vk_session_open,
        .close = graft_vk_session_close,
        .extension = extension,
    };
    (void)abi_version;
    return &plugin;
}
