/* A layer that only moves channels out to neighbouring pixels. It stands for a `depth_to_space`
 * node, and it lets a transposed conv with few channels compute all its phases as one forward conv
 * with more, which fills the lanes and transforms each input once. */
#ifndef SIMD_CONV_SHUFFLE_H
#define SIMD_CONV_SHUFFLE_H

#include "block.h"

/* Reads a depth_to_space node into a zeroed layer. */
graft_status simd_shuffle_from_node(conv_layer *layer, const graft_node *node, graft_step *step,
                                    graft_reason *reason);

bool simd_may_merge_phases(const conv_layer *layer);

/* Gives a forward conv and a shuffle that together do what the layer does. */
graft_status simd_merge_phases(const conv_layer *layer, conv_layer pair[2], graft_step *step,
                               graft_reason *reason);

/* The taps of a phase that every column has: all, unless phases were merged. */
tap_range simd_common_taps(const conv_layer *layer, int axis, const conv_phase *phase);

/* Whether a merged and planned layer gives the right result. Merging adds weights of zero where a
 * phase lacks a tap, and only a transformed layer's guard keeps those from an infinite input. */
bool simd_merge_is_sound(const conv_layer *merged);

void simd_run_shuffle(const phase_job *job);

#endif
