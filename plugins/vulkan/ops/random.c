#include "launch.h"
#include "rows.h"

extern const vulkan_shader vulkan_random_shader;

graft_status vulkan_prepare_random(vulkan_kernel *kernel) {
    const graft_node *node = first_node(kernel);
    const graft_tensor *y = node->outputs[0];
    bool normal = strcmp(graft_attr_string(node, "distribution"), "normal") == 0;
    double offset = graft_attr_float(node, normal ? "mean" : "low");
    double scale =
        normal ? graft_attr_float(node, "scale") : graft_attr_float(node, "high") - offset;
    uint64_t stream = (uint64_t)graft_attr_int(node, "stream");
    int64_t blocks = (graft_element_count(y) + QUAD - 1) / QUAD;
    uint32_t constants[] = {y->dtype, normal};
    uint32_t push[] = {[4] = (uint32_t)stream,
                       (uint32_t)(stream >> 32),
                       (uint32_t)blocks,
                       bits_of(offset),
                       bits_of(scale)};
    vulkan_dispatch dispatch = {.shader = &vulkan_random_shader,
                                CONSTANTS(constants),
                                PUSH(push),
                                .bindings = {vulkan_write(y)},
                                .work = 64,
                                .seeded = true};
    return launch(kernel, &dispatch, blocks);
}
