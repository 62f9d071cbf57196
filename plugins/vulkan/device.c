#include "device.h"

#include "common/shared_library.h"
#include "image.h"
#include "physical.h"
#include "pipeline.h"
#include "upload.h"

enum { USUAL_FRAMES_IN_FLIGHT = 3 };

/* A third of a second on a GPU that sustains 100 GFLOP/s. Windows allows two seconds. */
#define USUAL_PART_WORK (UINT64_C(1) << 34)

static graft_status open_loader(graft_vk_device *device, graft_reason *reason) {
    library_failure why = {"it lacks vkGetInstanceProcAddr"};
    device->library = shared_library_open(graft_vk_loader_name, &why);
    void *symbol =
        device->library ? shared_library_symbol(device->library, "vkGetInstanceProcAddr") : NULL;
    memcpy((void *)&device->given.get_instance_proc_addr, (const void *)&symbol, sizeof symbol);
    return symbol ? GRAFT_OK
                  : graft_fail(reason, GRAFT_UNSUPPORTED, NULL, "no Vulkan driver is installed: %s",
                               why.text);
}

static graft_status read_description(graft_vk_device *device, const graft_vulkan_device *from,
                                     graft_reason *reason) {
    graft_vulkan_device *given = &device->given;
    if (from)
        memcpy(given, from, smaller(from->size, sizeof *given));
    int handles = !!given->instance + !!given->physical_device + !!given->device + !!given->queue;
    if (handles != 0 && handles != 4)
        return graft_fail(reason, GRAFT_INVALID, NULL,
                          "graft_vulkan_device needs all of 'instance', 'physical_device', "
                          "'device' and 'queue', or none");
    if (!given->lock_queue != !given->unlock_queue)
        return graft_fail(reason, GRAFT_INVALID, NULL,
                          "graft_vulkan_device needs both 'lock_queue' and 'unlock_queue', or "
                          "neither");
    if (given->frames_in_flight > MAX_FRAMES_IN_FLIGHT)
        return graft_fail(reason, GRAFT_INVALID, NULL,
                          "graft_vulkan_device.frames_in_flight is %u, but at most %d",
                          (unsigned)given->frames_in_flight, MAX_FRAMES_IN_FLIGHT);
    device->adopted = handles != 0;
    /* On a device of its own, results come back to the host, so every run is waited for. */
    if (!given->frames_in_flight)
        given->frames_in_flight = device->adopted ? USUAL_FRAMES_IN_FLIGHT : 1;
    if (!given->part_work)
        given->part_work = USUAL_PART_WORK;
    return given->get_instance_proc_addr ? GRAFT_OK : open_loader(device, reason);
}

static graft_status start(graft_vk_device *device, const void *description, uint32_t index,
                          graft_reason *reason) {
    TRY(read_description(device, description, reason));
    TRY(graft_vk_physical_open(device, index, reason));
    TRY(graft_vk_find_device_calls(&device->vk, device->given.device, reason));
    device->handle = device->given.device;
    if (!device->adopted)
        device->vk.GetDeviceQueue(device->handle, device->given.queue_family, 0,
                                  &device->given.queue);
    TRY(graft_vk_pipelines_open(device, reason));
    TRY(graft_vk_buffer_create(device, 2 * VULKAN_ALIGNMENT, DEVICE_MEMORY, &device->placeholder,
                               reason));
    return device->adopted ? graft_vk_images_open(device, reason) : GRAFT_OK;
}

graft_status graft_vk_device_open(const graft_host *host, const void *description, uint32_t index,
                                  graft_vk_device **opened, graft_reason *reason) {
    graft_vk_device *device = host->allocate(host, sizeof *device);
    if (!device)
        return out_of_memory(reason);
    device->host = host;
    graft_vk_mutex_init(&device->queue_lock);
    graft_vk_mutex_init(&device->upload_lock);
    graft_vk_mutex_init(&device->lock);
    graft_status status = start(device, description, index, reason);
    if (status == GRAFT_OK)
        *opened = device;
    else
        graft_vk_device_close(device);
    return status;
}

void graft_vk_device_close(graft_vk_device *device) {
    if (device->handle) {
        graft_vk_queue_destroy(device->uploads);
        graft_vk_buffer_destroy(device, device->placeholder);
        graft_vk_pipelines_close(device);
    }
    if (!device->adopted && device->given.device && device->vk.DestroyDevice)
        device->vk.DestroyDevice(device->given.device, NULL);
    if (!device->adopted && device->vk.DestroyInstance)
        device->vk.DestroyInstance(device->given.instance, NULL);
    if (device->library)
        shared_library_close(device->library);
    graft_vk_mutex_destroy(&device->queue_lock);
    graft_vk_mutex_destroy(&device->upload_lock);
    graft_vk_mutex_destroy(&device->lock);
    device->host->release(device->host, device);
}
