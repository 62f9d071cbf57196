/* A chain: layers that run as one step, block by block, so that what passes between them never
 * leaves a worker's cache. Where windows overlap, neighbouring blocks repeat a little work. */
#ifndef SIMD_CONV_CHAIN_H
#define SIMD_CONV_CHAIN_H

#include "block.h"

enum { MAX_CHAIN = 4 };

/* How the last layer's output is cut into pieces: blocks of pixels, by slices of channels. */
typedef struct conv_tiling {
    size_t block[CONV_AXES];
    size_t slices;
    double cycles; /* the estimate for one run */
} conv_tiling;

/* The parts of a conv_scratch. */
enum {
    PART_IN_ROWS,
    PART_OUT_ROWS,
    PART_SLIDE_ROWS,
    PART_SPANS,
    PART_EVEN_IMAGE,
    PART_ODD_IMAGE,
    PART_POINTS, /* or a ring */
    PART_PRODUCTS,
    PART_HALFWAY,
    PART_WEIGHTS,
    PART_ENERGIES,
    PART_SPOILT,
    PART_DIRECT_WEIGHTS,
    PART_HELD_GROUP,
    SCRATCH_PARTS
};

typedef struct conv_chain {
    simd_kernel head;
    conv_layer *layers;
    size_t layer_count;
    conv_tiling tiling;
    size_t blocks[CONV_AXES], block_count;
    size_t pieces, pieces_per_part;
    bool shares_inputs; /* a worker prepares a group's inputs once for all its slices */
    bool pieces_pack;   /* each piece packs the computed weights that it alone reads */
    bool fetches; /* a piece fetches its outputs, and the next one's inputs, ahead (fetch.h) */
    bool packs;   /* the first part of a run packs computed weights */
    size_t pack_scratch_at; /* in the workspace, in floats: for all workers, if they pack a
                               transformed layer */
    size_t scratch_at, scratch_bytes; /* in the workspace; each worker has as much */
    size_t part_at[SCRATCH_PARTS];
    char name[64]; /* fits the longest: one Winograd layer and three depthwise ones */
} conv_chain;

conv_slice simd_slice(const conv_layer *layer, size_t slices, size_t index);

/* Whether the slices of a group and a block, in a chain of this layer alone, stage the same inputs.
 */
static inline bool slices_share_inputs(const conv_layer *layer) {
    return layer->kind == PRODUCT_PANEL && !layer->sparse;
}

static inline bool feeds_ring(const conv_layer *layers, size_t count, size_t index) {
    return index + 1 < count && simd_feeds_ring(&layers[index]);
}

typedef struct conv_planner conv_planner;

/* Memory for the searches below. NULL if there is none; else release it to the step's host. */
conv_planner *simd_new_planner(const graft_step *step);

/* Chooses the layer's kind and methods, and gives its best tiling as a chain of one. */
conv_tiling simd_plan_layer(conv_planner *planner, conv_layer *layer);

/* The best tiling for planned layers. Its cycles are infinite if they cannot make a chain. */
conv_tiling simd_plan_chain(conv_planner *planner, const conv_layer *layers, size_t count);

/* Whether a chain's last layer writes its output where that lies, and not through the scratch. */
static inline bool writes_in_place(const conv_layer *layer, const conv_view *output) {
    return view_is_patch(output) ||
           (layer_is_shuffle(layer) && output->dtype == GRAFT_F32 && !layer->epilogue.count);
}

/* The floats of a pixel in the image between a layer and the next. Whole vectors are quicker to
 * store, but windows and epilogues gain more from pixels that follow each other. */
static inline size_t image_pixel_floats(const conv_layer *layer, size_t channels) {
    const bool pads = !layer->epilogue.count && channels > layer->isa->lanes &&
                      (layer[1].slide || layer_slots(&layer[1]) == 1);
    return pads ? simd_round_up(channels, layer->isa->lanes) : channels;
}

/* Lays out the workspace of a tiled chain. Returns its size, or 0 if that is beyond reason. */
size_t simd_plan_workspace(conv_chain *chain, size_t workers);

graft_status simd_run_chain(const simd_kernel *kernel, const graft_call *call,
                            graft_reason *reason);

#endif
