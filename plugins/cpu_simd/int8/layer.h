/* A `conv` or `matmul` of bytes, with the nodes fused into it.
 *
 * Either is a convolution of two spatial axes: a matmul's rows are the pixels of one line. Its
 * weights are one or more matrices, with a column for each output channel. */
#ifndef SIMD_INT8_LAYER_H
#define SIMD_INT8_LAYER_H

#include "passes.h"
#include "share.h"

enum { INT8_Y, INT8_X, INT8_AXES };

typedef struct int8_axis {
    size_t size, outputs, kernel, stride, dilation, before;
    size_t skip;   /* the stride of a kernel of one tap, which is applied while staging */
    size_t spread; /* the stride of a transposed convolution */
    size_t block;  /* outputs */
} int8_axis;

/* What tells the matrices apart. */
typedef enum int8_matrices { INT8_BY_GROUP, INT8_BY_SAMPLE, INT8_BY_PHASE } int8_matrices;

/* The values of int8_scaling that do not come from the weights. Each has `matrices` padded rows of
 * columns. */
typedef struct int8_columns {
    int32_t *offsets, *weight_zeros;
    float *scales, *shifts;
    int32_t input_zero;
    bool has_weight_zeros, only_saturates;
} int8_columns;

typedef struct int8_layer {
    int8_shared shared; /* an item is one panel for one block */
    simd_isas isas;
    char name[40];

    /* From match.c. */
    const graft_node *node, *widens_x, *widens_weights, *widens_bias;
    graft_tensor *x, *weights; /* bytes */
    int8_axis axes[INT8_AXES];
    size_t samples, matrices, channels, columns; /* the last two for one matrix */
    int8_matrices kind;
    bool is_conv, depthwise;
    size_t matrix_stride, channel_stride, column_stride; /* of the weights */

    /* From columns.c: (sums * scales + bias) * factor + addend, clipped, and quantised to `unit`.
     * The chain does the rest. */
    const graft_tensor *bias, *factor, *addend;
    bool whole_bias; /* it is a whole number of the sums' unit, and is added to them */
    float low, high;
    int8_unit unit; /* a scale of zero leaves floats */
    int8_chain chain;
    int8_columns *fixed_columns; /* NULL if they depend on a run's values */

    /* From plan.c. */
    size_t padded_columns, panel_columns, panels, words, runs, run_words;
    size_t line_pixels; /* of a staged block */
    ptrdiff_t *terms;
    uint32_t *row_starts, *run_starts;
    int8_t *ones;          /* a panel that sums the inputs */
    const uint8_t *packed; /* NULL if the weights are packed in each run */
    size_t matrix_bytes;   /* packed: the sum of each column, and then the panels */
    size_t packed_at, workers_at,
        worker_bytes;                /* in the workspace, which starts with the columns */
    size_t input_sums_at, staged_at; /* in a worker's share, which starts with the sums */
} int8_layer;

/* Whether a layer that these kernels can do begins at node `first`. Fills the members of match.c,
 * and starts the chain. */
bool int8_match_layer(const graft_step *step, size_t first, int8_layer *layer);

/* Takes in the nodes that follow. Gives whether the columns' values are constants. */
bool int8_fuse(int8_layer *layer, const graft_step *step);

/* False if every weight's zero point is known to be that of i8's own zero. */
bool int8_may_have_weight_zeros(const int8_layer *layer);

size_t int8_columns_bytes(const int8_layer *layer);

/* Computes them into that many bytes. */
int8_columns *int8_fill_columns(const int8_layer *layer, void *memory);

graft_status int8_prepare_layer(const simd_isas *isas, graft_step *step, graft_reason *reason);

/* Packs every matrix, from the weights' `values`. */
void int8_pack(const int8_layer *layer, const graft_workers *workers, const void *values, void *to);

graft_status int8_run_layer(const simd_kernel *kernel, const graft_call *call,
                            graft_reason *reason);

/* How many inputs so many outputs read along an axis, padding included. */
static inline size_t int8_reach(const int8_axis *axis, size_t outputs) {
    return (outputs - 1) * axis->stride + (axis->kernel - 1) * axis->dilation + 1;
}

/* The terms of one staged pixel. A depthwise layer stages one panel's channels at a time. */
static inline size_t int8_pixel_terms(const int8_layer *layer) {
    return layer->depthwise ? layer->panel_columns : layer->channels;
}

/* Of a panel, padding included. */
static inline size_t int8_panel_width(const int8_layer *layer, size_t first_column) {
    return simd_min(layer->panel_columns, layer->padded_columns - first_column);
}

/* The products in one sum. */
static inline size_t int8_depth(const int8_layer *layer) {
    return layer->axes[INT8_Y].kernel * layer->axes[INT8_X].kernel *
           (layer->depthwise ? 1 : layer->channels);
}

#endif
