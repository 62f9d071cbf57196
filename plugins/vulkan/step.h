/* A prepared step: the dispatches that a kernel described, and running them. */
#ifndef VULKAN_STEP_H
#define VULKAN_STEP_H

#include "device.h"

/* Calls one kernel's `prepare`, and completes the step's answer. A failure leaves it as it was. */
graft_status graft_vk_step_prepare(graft_vk_device *device, vulkan_prepare_fn *prepare,
                                   graft_step *step, graft_reason *reason);

graft_status graft_vk_step_run(void *kernel, const graft_call *call, graft_reason *reason);
void graft_vk_step_release(void *kernel);

#endif
