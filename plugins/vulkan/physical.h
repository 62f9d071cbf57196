/* The physical device: choosing one, and learning what it can do. */
#ifndef VULKAN_PHYSICAL_H
#define VULKAN_PHYSICAL_H

#include "device.h"

/* Fills the instance's calls, the properties and the features. Unless the device is adopted, it
 * also makes an instance and a device, on the GPU that comes at `index` when the best is first. */
graft_status graft_vk_physical_open(graft_vk_device *device, uint32_t index, graft_reason *reason);

#endif
