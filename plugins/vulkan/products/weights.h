/* A product's weights and bias: constants, constants behind a `dequantize` node, or run-time
 * values. */
#ifndef VULKAN_WEIGHTS_H
#define VULKAN_WEIGHTS_H

#include "product.h"

/* Where the offer begins with `dequantize` nodes of constants, and goes on with the only node that
 * reads them, as the weights or the bias of a product: that node's index. Else 0. */
size_t skip_dequantize(const graft_step *step);

/* Of the nodes before nodes[end], the one that writes the tensor, or NULL. */
const graft_node *find_dequantize(const graft_step *step, size_t end, const graft_tensor *tensor);

/* If one of those nodes writes the link's operand, gives the link its values. */
graft_status dequantize_operand(vulkan_kernel *kernel, size_t end, chain_link *link);

static inline bool has_constant_weights(const product *p) {
    return p->dequantize || p->w->constant;
}

/* Whether a constant weight is infinite or NaN. */
bool has_nonfinite_weight(const product *p);

/* Weights as a kernel finds them. */
typedef struct placed_weights {
    vulkan_binding binding;
    graft_dtype dtype;
    weight_strides strides;
    int64_t matrix; /* in a pack, the stride between a batch's matrices */
    int64_t panel;  /* and that between its panels. 0: they are not packed */
} placed_weights;

/* Packs constant weights as [panel, matrix, group, tap, input, column], with `width` columns in a
 * panel and zeros after the last. Each panel begins at a multiple of VULKAN_ALIGNMENT. */
graft_status pack_weights(vulkan_kernel *kernel, const product *p, int64_t width,
                          placed_weights *placed);

/* Adds a dispatch that puts run-time weights in the order [group, tap, input, column]. */
graft_status reorder_weights(vulkan_kernel *kernel, const product *p, placed_weights *placed);

#endif
