#include "rows.h"

extern const vulkan_shader vulkan_relu_shader;

graft_status vulkan_prepare_relu(vulkan_kernel *kernel) {
    const graft_node *node = kernel->step->nodes[0];
    uint32_t count = vulkan_ceil_div(graft_element_count(node->outputs[0]), 4);
    return vulkan_add(kernel, &(vulkan_dispatch){.shader = &vulkan_relu_shader,
                                                 .group_size = {64},
                                                 .push = &count,
                                                 .push_bytes = sizeof count,
                                                 .bindings = {vulkan_read(node->inputs[0]),
                                                              vulkan_write(node->outputs[0])},
                                                 .groups = {vulkan_ceil_div(count, 64)},
                                                 .work = 8 * (uint64_t)count});
}
