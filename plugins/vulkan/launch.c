#include "launch.h"

static graft_status record(graft_vk_queue *queue, const graft_vk_launch *launch,
                           const uint32_t *groups, graft_reason *reason) {
    const graft_vk_device *device = queue->device;
    graft_vk_layout layout = launch->image.imageView ? IMAGE_LAYOUT : BUFFERS_LAYOUT;
    VkDescriptorSet set;
    TRY(graft_vk_commands_take_set(device, current_commands(queue), layout, &set, reason));
    VkWriteDescriptorSet writes[VULKAN_MAX_BINDINGS];
    for (uint32_t i = 0; i < VULKAN_MAX_BINDINGS; i++)
        writes[i] = (VkWriteDescriptorSet){.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                           .dstSet = set,
                                           .dstBinding = i,
                                           .descriptorCount = 1,
                                           .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                           .pBufferInfo = &launch->buffers[i].range};
    if (layout == IMAGE_LAYOUT) {
        bool sampled = launch->buffers[FRAME_BINDING].written;
        writes[1].dstBinding = sampled ? SAMPLED_BINDING : STORAGE_BINDING;
        writes[1].descriptorType =
            sampled ? VK_DESCRIPTOR_TYPE_SAMPLED_IMAGE : VK_DESCRIPTOR_TYPE_STORAGE_IMAGE;
        writes[1].pImageInfo = &launch->image;
    }
    device->vk.UpdateDescriptorSets(
        device->handle, layout == IMAGE_LAYOUT ? 2 : VULKAN_MAX_BINDINGS, writes, 0, NULL);
    device->vk.CmdBindPipeline(queue->open, VK_PIPELINE_BIND_POINT_COMPUTE, launch->pipeline);
    device->vk.CmdBindDescriptorSets(queue->open, VK_PIPELINE_BIND_POINT_COMPUTE,
                                     device->layouts[layout], 0, 1, &set, 0, NULL);
    device->vk.CmdPushConstants(queue->open, device->layouts[layout], VK_SHADER_STAGE_COMPUTE_BIT,
                                0, sizeof launch->push, launch->push);
    device->vk.CmdDispatch(queue->open, groups[0], groups[1], groups[2]);
    return GRAFT_OK;
}

/* Placeholders that are only read can be in no hazard, and would crowd out what can. */
static void order(graft_vk_queue *queue, const graft_vk_launch *launch) {
    graft_vk_access accesses[VULKAN_MAX_BINDINGS];
    size_t count = 0;
    for (size_t i = 0; i < (launch->image.imageView ? 1 : VULKAN_MAX_BINDINGS); i++)
        if (launch->buffers[i].written ||
            launch->buffers[i].range.buffer != queue->device->placeholder->public.buffer)
            accesses[count++] = launch->buffers[i];
    graft_vk_hazards_order(queue->device, &queue->hazards, queue->open, accesses, count);
}

/* Moves `first` to the next box of groups. False after the last. */
static bool advance(uint32_t *first, const uint32_t *box, const uint32_t *groups) {
    for (int axis = 0; axis < 3; axis++) {
        bool more = groups[axis] - first[axis] > box[axis];
        first[axis] = more ? first[axis] + box[axis] : 0;
        if (more)
            return true;
    }
    return false;
}

graft_status graft_vk_queue_launch(graft_vk_queue *queue, graft_vk_launch *launch,
                                   graft_reason *reason) {
    const graft_vk_device *device = queue->device;
    const uint32_t *groups = launch->groups;
    uint64_t group_work = launch->work / ((uint64_t)groups[0] * groups[1] * groups[2]) + 1;
    uint64_t room = device->given.part_work / group_work;
    uint32_t box[3], *first = launch->push;
    for (int axis = 0; axis < 3; axis++) {
        uint32_t limit = device->properties.limits.maxComputeWorkGroupCount[axis];
        uint32_t most = (uint32_t)smaller(smaller(groups[axis], limit), room);
        box[axis] = most ? most : 1;
        room /= box[axis];
        first[axis] = 0;
    }
    do {
        uint32_t counts[3];
        for (int axis = 0; axis < 3; axis++)
            counts[axis] = (uint32_t)smaller(box[axis], groups[axis] - first[axis]);
        TRY(graft_vk_queue_make_room(queue, group_work * counts[0] * counts[1] * counts[2],
                                     reason));
        /* Boxes need no barrier between them, but a host's validation could not tell. */
        order(queue, launch);
        TRY(record(queue, launch, counts, reason));
    } while (advance(first, box, groups));
    return GRAFT_OK;
}
