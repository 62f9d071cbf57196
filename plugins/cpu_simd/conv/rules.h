/* Where Winograd's method may be used, as far as the graph and the weights tell. Its rounding error
 * is larger than a direct sum's, and reaches every output of a tile from every input of the tile.
 * What only the inputs can tell is left to guard.h. */
#ifndef SIMD_CONV_RULES_H
#define SIMD_CONV_RULES_H

#include "layer.h"

/* Sets each axis's `may_transform` and the layer's `may_pair` and `most_terms`. Needs the layer's
 * prologue. */
void simd_apply_rules(conv_layer *layer, const graft_node *node);

/* Whether the methods that the layer's axes now have keep its error within the bounds. */
bool simd_accurate_enough(const conv_layer *layer);

/* Whether the products of the layer's kind and methods can be paired. */
bool simd_can_pair(const conv_layer *layer);

#endif
