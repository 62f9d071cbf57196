/* Pipelines, which are made when a kernel first needs them and last as long as the device. */
#ifndef VULKAN_PIPELINE_H
#define VULKAN_PIPELINE_H

#include "device.h"

enum { PUSH_HEADER_BYTES = 16, PUSH_BYTES = PUSH_HEADER_BYTES + VULKAN_MAX_PUSH_BYTES };

/* The bindings of IMAGE_LAYOUT. */
enum { FRAME_BINDING, SAMPLED_BINDING, STORAGE_BINDING };

/* Makes the layouts and the cache. */
graft_status graft_vk_pipelines_open(graft_vk_device *device, graft_reason *reason);
void graft_vk_pipelines_close(graft_vk_device *device);

/* The pipeline for a dispatch's shader, constants, group size and subgroup size. */
graft_status graft_vk_pipeline_for(graft_vk_device *device, const vulkan_dispatch *dispatch,
                                   graft_vk_layout layout, VkPipeline *found, graft_reason *reason);

/* Hands the cache to the host, if it has asked for it and pipelines were made since it last was. */
void graft_vk_pipelines_store(graft_vk_device *device);

#endif
