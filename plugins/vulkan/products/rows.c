#include "rows.h"

#include "attention.h"
#include "weights.h"

graft_status vulkan_prepare_product(vulkan_kernel *kernel) {
    const size_t index = skip_dequantize(kernel->step);
    return node_is(kernel->step->nodes[index], "conv") ? plan_conv(kernel, index)
                                                       : plan_matmul(kernel, index);
}

vulkan_prepare_fn *vulkan_find_pattern(const graft_step *step, const vulkan_features *features) {
    if (skip_dequantize(step))
        return vulkan_prepare_product;
    return has_attention(step, features) ? plan_attention : NULL;
}
