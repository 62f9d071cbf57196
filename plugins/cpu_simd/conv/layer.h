/* A layer: one conv or matmul, with the nodes around it that it takes in. */
#ifndef SIMD_CONV_LAYER_H
#define SIMD_CONV_LAYER_H

#include "axis.h"
#include "pointwise.h"
#include "slide.h"

typedef enum conv_border { BORDER_ZERO, BORDER_REFLECT, BORDER_EDGE } conv_border;

/* What a layer reads: a tensor, then elementwise nodes, then a `pad` node. */
typedef struct conv_source {
    conv_operand operand;
    pointwise_list prologue;
    conv_border border;
    size_t border_before[CONV_AXES];
    bool from_layer; /* made by an earlier layer, and so channels last though not yet marked so */
} conv_source;

/* Weights as the graph has them. */
typedef struct conv_weights {
    graft_tensor *tensor;
    int in_axis, out_axis, group_axis; /* the groups share their axis with one of the others */
    int tap_axes[CONV_AXES];
    int set_axes[CONV_AXES]; /* a batched matmul has a set of weights for each matrix */
    graft_dtype small_dtype; /* of the pack if that is not f32, and else 0 */
    /* Where phases were merged: how many on each axis, and the columns of each. Else 0. */
    size_t merged_phases[CONV_AXES], merged_columns;
    const graft_node *dequantize; /* of the same step, if it writes the tensor */
} conv_weights;

typedef struct padding_share {
    double taps;    /* that lie inside the input, over all */
    double outputs; /* that have the same such taps and lie together, on average */
} padding_share;

padding_share simd_padding_share(const conv_axis *axis);

typedef struct conv_layer {
    const simd_isa *isa;
    conv_source source;
    conv_axis axes[CONV_AXES];
    /* Each group multiplies `depth` input channels into `columns` output channels. Groups with
     * fewer columns than a vector count as one, of PRODUCT_DEPTHWISE, in which each run of
     * `run_columns` columns has `depth` inputs of its own. */
    size_t groups, depth, columns, run_columns;
    product_kind kind;
    slide_kind slide; /* if not SLIDE_NONE, it takes the place of the depthwise product */
    conv_weights weights;
    product_finish finish;
    pointwise_list epilogue;
    conv_operand output;
    /* In a shuffle, and only there: the steps in an input pixel's channels. */
    ptrdiff_t shuffle_place_step, shuffle_channel_step;
    size_t end_node;                    /* in the step's offer */
    size_t layers_before, layers_after; /* in the network */
    size_t most_terms;                  /* in one running sum; a longer one is taken in parts */
    bool lean;             /* memory is short: no transform, and no pack that outlasts a run */
    bool may_pair, paired; /* its products (pairs.h), wherever its weights turn out to suit that */
    bool skips_padding;    /* and so multiplies only `inside.taps` of its taps */
    padding_share inside;
    bool sparse; /* windows lie so far apart that only the inputs under taps are copied */
    const float *channel_scales; /* if transformed: how much each input channel counts, up to 1 */

    /* The columns are packed in `panels` of nearly equal width, the widest `panel_columns`. */
    size_t panels, panel_columns, packed_columns, vectors;
    const float *packed; /* NULL where each run packs the weights */
    size_t packed_at;    /* then: where in the workspace, in floats */
} conv_layer;

/* A share of a layer's channels: whole groups, or some panels of one. */
typedef struct conv_slice {
    size_t first_group, groups;
    size_t first_panel, end_panel;
} conv_slice;

static inline bool layer_is_transformed(const conv_layer *layer) {
    return layer->axes[AXIS_Y].method.tile > 1 || layer->axes[AXIS_X].method.tile > 1;
}

static inline bool layer_is_shuffle(const conv_layer *layer) {
    return layer->shuffle_place_step != 0;
}

static inline bool layer_has_weights(const conv_layer *layer) {
    return layer->weights.tensor != NULL;
}

static inline bool layer_is_pool(const conv_layer *layer) {
    return layer->slide && !layer_has_weights(layer);
}

/* Unlike a plain depthwise layer's, its inputs must be spread to lie under their columns. */
static inline bool layer_is_narrow(const conv_layer *layer) {
    return layer->kind == PRODUCT_DEPTHWISE && layer->depth * layer->run_columns > 1;
}

/* Of one group. */
static inline size_t layer_in_channels(const conv_layer *layer) {
    const bool in_runs = layer->kind == PRODUCT_DEPTHWISE;
    return layer->depth * (in_runs ? layer->columns / layer->run_columns : 1);
}

/* In an array of the layer's finish: one for each output channel, and a vector of padding. */
static inline size_t layer_channel_floats(const conv_layer *layer) {
    return layer->groups * layer->columns + LINE_FLOATS;
}

static inline bool layer_packs_each_run(const conv_layer *layer) {
    return layer_has_weights(layer) && !layer->weights.dequantize &&
           (layer->lean || !layer->weights.tensor->constant);
}

static inline bool layer_is_small(const conv_layer *layer) {
    return layer->weights.small_dtype != 0;
}

/* A matmul has none, and so neither padding nor a transform, nor trouble with wild weights. */
static inline bool layer_has_taps(const conv_layer *layer) {
    return layer->weights.tap_axes[AXIS_X] != NO_AXIS;
}

static inline ptrdiff_t weights_step(const conv_weights *weights, int axis) {
    return axis == NO_AXIS ? 0 : weights->tensor->strides[axis];
}

/* Elements before a column's weights, in their set. */
static inline ptrdiff_t weights_offset(const conv_layer *layer, size_t group, size_t column) {
    const conv_weights *weights = &layer->weights;
    const size_t group_size =
        weights->group_axis == weights->in_axis ? layer->depth : layer->columns;
    return (ptrdiff_t)(group * group_size) * weights_step(weights, weights->group_axis) +
           (ptrdiff_t)column * weights_step(weights, weights->out_axis);
}

static inline size_t layer_kernel(const conv_layer *layer, int axis) {
    const int tap_axis = layer->weights.tap_axes[axis];
    return tap_axis == NO_AXIS ? 1 : (size_t)layer->weights.tensor->shape[tap_axis];
}

static inline size_t layer_taps(const conv_layer *layer) {
    return layer_kernel(layer, AXIS_Z) * layer_kernel(layer, AXIS_Y) * layer_kernel(layer, AXIS_X);
}

/* Where along the kernel a phase's tap has its weight; outside the kernel if it has none. `place`
 * counts merged phases, and loses this axis's digit, so the axes go from the width to the depth. */
static inline size_t weight_of_tap(const conv_layer *layer, int axis, const conv_phase *phase,
                                   size_t tap, size_t *place) {
    size_t index = (size_t)(phase->first_weight + (ptrdiff_t)tap * layer->axes[axis].weight_step);
    if (*place) {
        index += *place % layer->weights.merged_phases[axis];
        *place /= layer->weights.merged_phases[axis];
    }
    return index;
}

static inline float constant_at(const graft_tensor *tensor, size_t index) {
    return tensor->dtype == GRAFT_F16
               ? graft_f16_to_f32(((const uint16_t *)tensor->constant)[index])
               : ((const float *)tensor->constant)[index];
}

static inline size_t layer_phases(const conv_layer *layer) {
    return layer->axes[AXIS_Z].phase_count * layer->axes[AXIS_Y].phase_count *
           layer->axes[AXIS_X].phase_count;
}

static inline size_t layer_slots(const conv_layer *layer) {
    return layer->axes[AXIS_Z].slots * layer->axes[AXIS_Y].slots * layer->axes[AXIS_X].slots;
}

static inline size_t layer_sets(const conv_layer *layer, int axis) {
    const int set_axis = layer->weights.set_axes[axis];
    return set_axis == NO_AXIS ? 1 : (size_t)layer->weights.tensor->shape[set_axis];
}

static inline size_t layer_set_count(const conv_layer *layer) {
    return layer_sets(layer, AXIS_N) * layer_sets(layer, AXIS_Z) * layer_sets(layer, AXIS_Y);
}

/* Floats in one set of packed weights. */
static inline size_t layer_set_floats(const conv_layer *layer) {
    return layer_slots(layer) * layer->groups * layer->depth * layer->packed_columns;
}

/* Whether its products can fetch tensors (fetch.h), since its weights stay in the cache. */
static inline bool layer_fetches_ahead(const conv_layer *layer) {
    return layer_is_transformed(layer) && layer->kind == PRODUCT_PANEL &&
           layer_set_floats(layer) * sizeof(float) <= layer->isa->caches.second * 5 / 8;
}

/* Packed columns before a panel, which may be the one past the last. */
static inline size_t panel_offset(const conv_layer *layer, size_t panel) {
    if (panel == 0 || panel >= layer->panels)
        return panel ? layer->packed_columns : 0;
    return (size_t)((uint64_t)panel * layer->vectors / layer->panels) * layer->isa->lanes;
}

/* The first column of a panel; for `panels`, the end of the columns. */
static inline size_t panel_start(const conv_layer *layer, size_t panel) {
    return panel < layer->panels ? panel_offset(layer, panel) : layer->columns;
}

static inline size_t panel_packed_columns(const conv_layer *layer, size_t panel) {
    return panel_offset(layer, panel + 1) - panel_offset(layer, panel);
}

static inline size_t panel_of(const conv_layer *layer, size_t column) {
    return (size_t)(((uint64_t)(column / layer->isa->lanes + 1) * layer->panels - 1) /
                    layer->vectors);
}

/* A tensor of batch, channels and spatial axes. */
conv_operand simd_image_operand(graft_tensor *tensor);

/* Chooses how the layer multiplies, and so its panels. */
void simd_layer_set_kind(conv_layer *layer, product_kind kind);

/* Needs the layer's source and output. */
graft_status simd_layer_init_axes(conv_layer *layer, const axis_attributes attributes[CONV_AXES],
                                  graft_step *step, graft_reason *reason);

/* Whether a node is a pool that can be a layer. */
bool simd_is_sliding_pool(const graft_node *node);

/* Reads a conv, a matmul or such a pool node into a layer that has only its isa and room for its
 * pointwise ops.
 */
graft_status simd_layer_from_node(conv_layer *layer, const graft_node *node, graft_step *step,
                                  graft_reason *reason);

/* Where the offer begins with nodes that only prepare a conv's input: that conv's index. Else 0. */
size_t simd_find_prologue(const graft_step *step);

/* Takes in the nodes before step->nodes[node], which simd_find_prologue found. */
void simd_fuse_prologue(conv_layer *layer, const graft_step *step, size_t node);

/* Takes in the bias of step->nodes[node], which may be NULL, and the elementwise nodes after it. */
void simd_fuse_epilogue(conv_layer *layer, const graft_step *step, size_t node, graft_tensor *bias);

/* Moves a constant bias, leak and clamp from the start of the epilogue into layer->finish. False if
 * memory ran out. */
bool simd_extract_finish(conv_layer *layer, graft_step *step);

/* Adds the epilogue's first op to a copy of the layer's finish, if it is a sum with a tensor that
 * lies as `out` does, which holds `box`. */
bool simd_finish_with_sum(const conv_layer *layer, const conv_box *box, const conv_patch *out,
                          product_finish *finish);

/* Whether the sliding kernels of a kind suit the layer's axes. */
bool simd_may_slide(const conv_layer *layer, slide_kind kind);

/* Whether a layer that is not the last of its chain passes its output on through a ring. */
bool simd_feeds_ring(const conv_layer *layer);

/* The most floats in the ring before a sliding layer, for up to `width` inputs in a row. */
double simd_ring_floats(const conv_layer *layer, size_t width);

static inline graft_status conv_out_of_memory(graft_reason *reason) {
    return graft_fail(reason, GRAFT_OUT_OF_MEMORY, NULL, "no memory for the kernel's tables");
}

#endif
