/* Computing a box of a layer's output on one worker. */
#ifndef SIMD_CONV_BLOCK_H
#define SIMD_CONV_BLOCK_H

#include "fetch.h"
#include "pack.h"
#include "pairs.h"

enum {
    /* Vectors are read whole, and so may pass the end of a part of the scratch by this much. */
    SCRATCH_SLACK = 32,
    /* A transformed layer takes its products back to pixels about this many columns at a time. */
    CHUNK_COLUMNS = 64
};

/* The outputs of a phase that Winograd's method spoilt, in the order of their rows. */
typedef struct spoilt_outputs {
    bool any;
    bool not_finite; /* some input may be infinite or NaN */
    bool any_plain;  /* of the rows of a paired product */
    bool outputs[];
} spoilt_outputs;

/* A worker's own memory. */
typedef struct conv_scratch {
    ptrdiff_t *in_rows, *out_rows;
    ptrdiff_t *slide_rows;
    product_span *spans;
    float *images[2]; /* a layer reads one and writes the other */
    float *points, *products, *halfway;
    float *weights;
    float *energies;
    spoilt_outputs *spoilt;
    float *direct_weights; /* one panel of a transformed layer, for its spoilt outputs */
    size_t *held_group;    /* whose inputs an earlier piece of this run left here, or SIZE_MAX */
} conv_scratch;

/* How rows and their taps lie along one axis, in floats. */
typedef struct conv_walk {
    size_t rows, taps;
    ptrdiff_t row_step, tap_step, out_step;
} conv_walk;

/* One phase of every axis, within a block. */
typedef struct phase_job {
    const conv_layer *layer;
    const conv_scratch *scratch;
    fetch_queue *fetches;
    const conv_slice *slice;
    const conv_box *box;   /* of outputs */
    product_finish finish; /* the layer's, and perhaps a sum from its epilogue */
    const struct phase_job
        *next;           /* the sliding layer that this one feeds through a ring, or NULL */
    const float *packed; /* the block's set */
    bool packed_alone;   /* it holds only the slice */
    bool keeps_inputs;   /* for the worker's next piece */
    bool inputs_ready;   /* staged already, and transformed if there is one phase */
    bool wild_weights;   /* some are infinite, NaN or huge */
    bool held;           /* `in` and the walks are those of held rows, for `matrix` */
    balanced_matrix matrix;
    phase_weights weights;
    phase_range ranges[CONV_AXES];
    conv_patch in, out; /* from the phase's first input and output, in the slice's channels */
    ptrdiff_t out_channel_step; /* 1, except perhaps for a shuffle */
    ptrdiff_t spread_width;     /* in a narrow layer: between a column's inputs */
    conv_walk walks[CONV_AXES];
} phase_job;

/* Some inputs along an axis: `repeats` runs of `count`. */
typedef struct conv_sampling {
    ptrdiff_t first;
    size_t count, step;
    size_t repeats, repeat_step;
} conv_sampling;

/* Finds a box of the layer's inputs, if it can be read where it lies. */
bool simd_find_in_place(const conv_layer *layer, const conv_box *box, conv_patch *patch);

/* Copies inputs to a dense patch, with their prologue and their padding. Only the channels of
 * `box` are used. */
conv_patch simd_stage(const conv_layer *layer, const conv_sampling samplings[CONV_AXES],
                      const conv_box *box, float *to);

/* The inputs that a box of outputs reads, with the padding unless the layer slides. */
conv_box simd_input_box(const conv_layer *layer, const conv_slice *slice, const conv_box *box);

/* Computes job->box into job->out, up to and with job->finish. `in` holds `in_box`; if it is NULL,
 * the layer reads its source, using scratch->images[0]. */
void simd_run_block(phase_job *job, const conv_box *in_box, const conv_patch *in);

/* With `near`, no weights are fetched ahead. */
void simd_multiply_panels(const phase_job *job, simd_product *product, const float *in, float *out,
                          bool near);

/* For a layer that skips its padding. */
void simd_run_inside(const phase_job *job);

void simd_run_slides(const phase_job *job, const conv_box *in_box, const conv_patch *in);

/* Runs a direct job, with its epilogue, into a ring at job->out, and job->next from there. */
void simd_run_ring(const phase_job *job);

/* Fills the scratch's tables for these walks, and gives a product that uses them. */
simd_product simd_walk_product(const phase_job *job, const conv_walk walks[CONV_AXES]);

/* The floats that a pixel takes among the points: whole cache lines, unless it has very few. */
static inline size_t pixel_floats(const conv_layer *layer, size_t channels) {
    const size_t lanes = layer->isa->lanes;
    return simd_round_up(channels, channels > LINE_FLOATS ? LINE_FLOATS : lanes);
}

/* The same for a transformed layer's inputs, which a paired product holds where they lie. */
static inline size_t point_floats(const conv_layer *layer) {
    return layer->paired ? held_row_floats(layer->depth) : pixel_floats(layer, layer->depth);
}

/* False unless the matrix of the job's phase, at a point, is balanced for a paired product. */
bool simd_find_balance(const phase_job *job, size_t point, balanced_matrix *matrix);

/* If a direct job's matrix is balanced, holds its rows, and makes them its inputs. */
void simd_hold_inputs(phase_job *job);

static inline product_pairing pairing_from(const phase_job *job, const balanced_matrix *matrix,
                                           size_t column) {
    return (product_pairing){matrix->scales + column, matrix->pairs + column,
                             job->scratch->spoilt->any_plain};
}

/* Has a product fetch the weights of a panel, which may be the one past the last. */
static inline void fetch_panel(const phase_job *job, simd_product *product, size_t panel,
                               const float *weights, size_t terms) {
    const size_t columns = panel_packed_columns(job->layer, panel < job->layer->panels ? panel : 0);
    product->fetched = weights;
    product->fetched_bytes = simd_min(terms, job->layer->most_terms) * columns * sizeof(float);
}

/* Whether a transformed layer writes each point's products over the inputs of the point before,
 * which are still in the cache, and so takes all its columns in one chunk. */
static inline bool products_replace_points(const conv_layer *layer, bool keeps_inputs) {
    return !keeps_inputs && layer->columns <= simd_max(2 * layer->depth, CHUNK_COLUMNS);
}

/* The floats of one pixel of a transformed layer's products. */
size_t simd_chunk_floats(const conv_layer *layer, bool keeps_inputs);

void simd_run_winograd(const phase_job *job);

/* Computes the scratch's spoilt outputs again, or all if the weights are wild, for the slice's
 * `nth` group and the direct way. It overwrites the scratch's tables. */
void simd_redo_spoilt(const phase_job *job, size_t nth);

/* For a job that has run without a transform. */
void simd_mend_nans(const phase_job *job);

/* The job's walks still count pixels, not floats. */
void simd_run_narrow(phase_job *job);

#endif
