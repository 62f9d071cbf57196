/* Weights in the order that the micro-kernels read them:
 * [set][phase][group][panel][point][window][input channel][column]. For PRODUCT_DOT each column is
 * a panel of its own. One more float ends the pack: not zero if the weights are wild, which is to
 * say infinite, NaN or so large that a transform could overflow. */
#ifndef SIMD_CONV_PACK_H
#define SIMD_CONV_PACK_H

#include "layer.h"
#include "transform.h"

enum {
    WINDOW_FLOATS = TRANSFORM_MAX_POINTS * (TRANSFORM_MAX_POINTS - 1) * PRODUCT_MAX_PANEL,
    DEALT_FLOATS = 256 * PRODUCT_MAX_PANEL,
    /* The scratch of each thread that packs a transformed layer. Other layers need none. */
    PACK_SCRATCH_FLOATS = 2 * WINDOW_FLOATS + DEALT_FLOATS
};

/* One phase of every axis. */
typedef struct phase_weights {
    size_t first;         /* floats before them in their set */
    size_t point_floats;  /* for one column at one point */
    size_t column_floats; /* for one column */
} phase_weights;

/* In a pack of one slice alone, or with NULL of all. Then `first` may wrap around: it is where the
 * phase would begin if the columns before the slice were there. */
phase_weights simd_phase_weights(const conv_layer *layer, const conv_slice *alone,
                                 const conv_phase *const phases[CONV_AXES]);

/* Moves to the next phases of which all have taps, if there are any. Start with NULL ones. */
bool simd_next_tapped_phases(const conv_layer *layer, const conv_phase *phases[CONV_AXES]);

/* Floats before a panel's weights at a point, in their set. */
static inline size_t panel_weights(const conv_layer *layer, const phase_weights *phase,
                                   size_t group, size_t panel, size_t point) {
    const size_t width = layer->kind == PRODUCT_DOT ? 1 : panel_packed_columns(layer, panel);
    const size_t column = group * layer->packed_columns + panel_offset(layer, panel);
    return phase->first + column * phase->column_floats + point * phase->point_floats * width;
}

/* With the one at the end. */
size_t simd_packed_floats(const conv_layer *layer);

static inline bool pack_is_wild(const conv_layer *layer, const float *packed) {
    return packed[simd_packed_floats(layer) - 1] != 0;
}

void simd_pack(const conv_layer *layer, const graft_workers *workers, float *packed,
               float *scratch);

/* On the calling thread, for a layer with one set. Returns whether the slice's weights are wild,
 * and adds no float to say so. */
bool simd_pack_slice(const conv_layer *layer, const conv_slice *slice, float *packed,
                     float *scratch);

/* The size of a paired layer's pack, and the scratch of each thread that balances it. */
size_t simd_paired_pack_floats(const conv_layer *layer);
size_t simd_balancing_floats(const conv_layer *layer);

/* Makes a paired layer's pack from what simd_pack wrote. */
void simd_balance_pack(const conv_layer *layer, const graft_workers *workers, float *packed,
                       float *scratch);

/* Sets layer->packed, sharing the pack with every layer that would make the same. */
graft_status simd_pack_constant(conv_layer *layer, graft_step *step, graft_reason *reason);

#endif
