/* `dequantize` nodes of constants, which the node that reads them takes into its own step. */
#ifndef SIMD_DEQUANTIZE_H
#define SIMD_DEQUANTIZE_H

#include "simd.h"

/* Where the offer has such nodes from `first` on, and after them the only node that reads them, as
 * weights or as a table to gather from: that node's index. Else `first`. */
size_t simd_skip_dequantize(const graft_step *step, size_t first);

/* Whether node `first` gives a convolution's weights, but had better be a step of its own. The
 * convolution may then use Winograd's method, and still keeps no pack. */
bool simd_widens_in_each_run(const simd_isa *isa, const graft_step *step, size_t first);

/* Of the nodes from `first` up to `end`, the one that writes the tensor, or NULL. */
const graft_node *simd_find_writer(const graft_step *step, size_t first, size_t end,
                                   const graft_tensor *tensor);

/* Computes `count` elements of the node's output, from element `first` on. */
void simd_dequantize(const simd_isa *isa, const graft_node *node, size_t first, size_t count,
                     float *to);

/* The node's output as an f32 constant in the step's memory, or NULL if there is none left. */
graft_tensor *simd_dequantize_whole(const simd_isa *isa, const graft_node *node, graft_step *step);

/* Weights stay small as f16, or as i8, to which u8 is shifted. GRAFT_F32 if these cannot, because
 * of their type or because their scale varies along another axis than that of the columns. */
graft_dtype simd_small_dtype(const graft_node *node, int column_axis);

/* Some columns of small weights, by some of their terms. Steps count elements. */
typedef struct small_columns {
    size_t first; /* element of the node's input */
    size_t terms, columns;
    ptrdiff_t term_step, column_step;
} small_columns;

/* Copies them in the small type, a term every `width` elements. */
void simd_copy_small(const simd_isa *isa, const graft_node *node, const small_columns *from,
                     void *to, size_t width);

/* The scale and the zero point that go with the small type, at a place along the node's axis. */
void simd_small_scale(const simd_isa *isa, const graft_node *node, size_t place, float *scale,
                      float *zero);

/* What a pack's key must hold of the node, which may be NULL. */
typedef struct dequantize_key {
    uint64_t present, scale_id, zero_id, axis, block;
} dequantize_key;

dequantize_key simd_dequantize_key(const graft_node *node);

#endif
