/* The rows of conv and matmul: see kernel.h. */
#ifndef VULKAN_PRODUCTS_ROWS_H
#define VULKAN_PRODUCTS_ROWS_H

#include "../kernel.h"

#define PRODUCT_TYPES (GRAFT_BIT(GRAFT_F32) | GRAFT_BIT(GRAFT_F16))

#define VULKAN_PRODUCT_ROWS(ROW)                                                                   \
    ROW(vulkan_prepare_product, "conv", PRODUCT_TYPES, 0, GRAFT_BIT(GRAFT_LAYOUT_CHANNELS_LAST),   \
        "transposed groups stride dilation padding output_padding")                                \
    ROW(vulkan_prepare_product, "matmul", PRODUCT_TYPES, 0, 0, "transpose_a transpose_b")

/* A conv or a matmul, with the `dequantize` nodes of its constants if the offer begins with those.
 */
vulkan_prepare_fn vulkan_prepare_product;

/* The function for an offer that begins with a pattern of several ops, which comes before any
 * row's: attention, or a product with quantised constants. NULL for any other offer. */
vulkan_prepare_fn *vulkan_find_pattern(const graft_step *step, const vulkan_features *features);

#endif
