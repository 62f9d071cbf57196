/* Layers whose weights stay as small as the graph has them, in i8 or f16. */
#ifndef SIMD_CONV_SMALL_H
#define SIMD_CONV_SMALL_H

#include "../dequantize.h"
#include "pack.h"

/* Gives the layer the node that writes its weights, and decides whether their pack is small. */
void simd_take_dequantize(conv_layer *layer, const graft_node *node);

size_t simd_small_pack_bytes(const conv_layer *layer);

void simd_pack_small(const conv_layer *layer, const graft_workers *workers, void *pack);

/* The panel whose weights begin at element `first`. Packed columns are counted over all groups. */
small_panel simd_small_panel(const conv_layer *layer, size_t first, size_t packed_column,
                             float *scratch);

#endif
