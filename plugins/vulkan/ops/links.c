#include "links.h"

#include "functions.h"
#include "launch.h"

enum { SCALE = 1, BIAS, MEAN, VARIANCE };

static float constant_at(const graft_tensor *tensor, int64_t index) {
    return tensor->dtype == GRAFT_F16
               ? graft_f16_to_f32(((const uint16_t *)tensor->constant)[index])
               : ((const float *)tensor->constant)[index];
}

chain_link *links_add(chain_links *links, uint32_t function, graft_tensor *operand) {
    chain_link *link = &links->at[links->count++];
    *link = (chain_link){.function = function};
    if (operand && operand->constant && graft_element_count(operand) == 1 &&
        function != LINK_over_root) {
        link->alpha = constant_at(operand, 0);
    } else if (operand) {
        link->tensor = operand;
        link->operand = *operand;
    }
    return link;
}

static void spread_over_channels(graft_tensor *vector, const graft_tensor *y) {
    for (; vector->rank < y->rank - 1; vector->rank++)
        vector->shape[vector->rank] = 1;
}

chain_link *links_add_per_channel(chain_links *links, uint32_t function, graft_tensor *operand,
                                  const graft_tensor *y) {
    chain_link *link = links_add(links, function, operand);
    spread_over_channels(&link->operand, y);
    return link;
}

int64_t plane_stride(const graft_tensor *shape) {
    return (int64_t)vulkan_ceil_div(graft_element_count(shape), QUAD) * QUAD;
}

chain_link *links_add_plane(chain_links *links, uint32_t function, const graft_tensor *shape,
                            vulkan_binding planes, int plane) {
    chain_link *link = links_add(links, function, NULL);
    link->operand = *shape;
    link->operand.dtype = GRAFT_F32;
    link->binding = planes;
    link->start = (uint32_t)(plane * plane_stride(shape));
    return link;
}

/* With constant parameters, one table serves for all four. False if there is none. */
static bool add_constant_batch_norm(vulkan_kernel *kernel, const graft_node *node,
                                    chain_links *links) {
    static const uint32_t functions[] = {LINK_sub, LINK_mul, LINK_add};
    graft_tensor *const *in = node->inputs, shape = *in[MEAN];
    if (!in[SCALE]->constant || !in[BIAS]->constant || !in[MEAN]->constant ||
        !in[VARIANCE]->constant)
        return false;
    const graft_host *host = kernel->step->host;
    int64_t stride = plane_stride(&shape);
    size_t bytes = 3 * (size_t)stride * sizeof(float);
    float *planes = host->allocate(host, bytes);
    for (int64_t i = 0; planes && i < shape.shape[0]; i++) {
        double deviation = sqrt(constant_at(in[VARIANCE], i) + graft_attr_float(node, "epsilon"));
        planes[i] = constant_at(in[MEAN], i);
        planes[stride + i] = (float)(constant_at(in[SCALE], i) / deviation);
        planes[2 * stride + i] = constant_at(in[BIAS], i);
    }
    vulkan_binding table;
    bool made = planes && vulkan_table(kernel, planes, bytes, &table) == GRAFT_OK;
    host->release(host, planes);
    spread_over_channels(&shape, node->outputs[0]);
    for (int i = 0; made && i < 3; i++)
        links_add_plane(links, functions[i], &shape, table, i);
    return made;
}

static void add_batch_norm(const graft_node *node, chain_links *links) {
    const graft_tensor *y = node->outputs[0];
    links_add_per_channel(links, LINK_sub, node->inputs[MEAN], y);
    links_add_per_channel(links, LINK_over_root, node->inputs[VARIANCE], y)->alpha =
        (float)graft_attr_float(node, "epsilon");
    links_add_per_channel(links, LINK_mul, node->inputs[SCALE], y);
    links_add_per_channel(links, LINK_add, node->inputs[BIAS], y);
}

chain_links links_of(vulkan_kernel *kernel, elementwise_match match) {
    chain_links links = {0};
    if (!match.op || !is_float(match.node->inputs[match.swapped]))
        return links;
    if (match.op == ELEMENTWISE_BATCH_NORM && !add_constant_batch_norm(kernel, match.node, &links))
        add_batch_norm(match.node, &links);
    if (!match.function || function_of(match.node) >= SCALAR_equal)
        return links;
    chain_link *link = links_add(&links, function_of(match.node), match.operand);
    link->swapped = match.swapped;
    if (!match.operand) {
        link->alpha = match.alpha;
        link->beta = match.beta;
    }
    if (link->function == LINK_pow && !link->swapped && !link->tensor && link->alpha == 2)
        link->function = LINK_square;
    return links;
}
