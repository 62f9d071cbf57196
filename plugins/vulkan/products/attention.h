/* Attention as one dispatch. */
#ifndef VULKAN_PRODUCTS_ATTENTION_H
#define VULKAN_PRODUCTS_ATTENTION_H

#include "../kernel.h"

/* Whether the offer begins with the pattern, and a tile of it fits the device. */
bool has_attention(const graft_step *step, const vulkan_features *features);

/* For such an offer. */
vulkan_prepare_fn plan_attention;

#endif
