/* The cost model: cycles that a layer takes, from counts of what it does. The counts are products
 * over the axes, so each axis is measured apart. */
#ifndef SIMD_CONV_COST_H
#define SIMD_CONV_COST_H

#include "layer.h"

/* Sums over the phases of an axis and over its blocks. */
typedef struct axis_load {
    double blocks;
    double outputs, inputs; /* with the overlap of blocks */
    double phases, points;
    double tiles;
    double cells; /* points of tiles: rows to multiply */
    double terms; /* windows of cells */
    double reach;
    double image;                    /* rows of the points' images */
    double moved_image, moved_cells; /* in phases that are transformed */
} axis_load;

/* Adds `blocks` blocks of `extent` outputs each. Returns the inputs of one. */
size_t simd_load_axis(axis_load *load, const conv_axis *axis, size_t extent, size_t blocks);

typedef struct layer_cost {
    double cycles;        /* summed over all pieces, if what they write stays in the cache */
    double scratch_bytes; /* in use at once, by an average piece */
    double spill_cycles;  /* what is added if none of that stays */
} layer_cost;

/* Where a layer's inputs come from, or its outputs go. */
typedef enum layer_link { LINK_TENSOR, LINK_IMAGE, LINK_RING } layer_link;

layer_cost simd_layer_cost(const conv_layer *layer, const axis_load *const loads[CONV_AXES],
                           size_t slices, size_t workers, layer_link from, layer_link to);

/* What it adds to end a step at this layer: the next step is shared out another way, so workers
 * fetch from each other's caches. */
double simd_exchange_cycles(const conv_layer *layer, size_t workers);

/* Cycles from start to end. `largest` is the largest piece over the average one. */
double simd_run_cycles(const simd_isa *isa, const layer_cost *costs, size_t count, double pieces,
                       double largest, size_t workers);

#endif
