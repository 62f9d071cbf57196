/* The micro-kernels that multiply. Every convolution and matrix product ends in these.
 *
 * A row is an output pixel and a column an output channel. A row's inputs are found by adding
 * spans, which all rows share, to the row's own offset; so a window needs no copy of its own, and
 * rows may wrap around the edge of an image. */
#ifndef SIMD_CONV_PRODUCT_H
#define SIMD_CONV_PRODUCT_H

#include "../simd.h"

enum {
    /* Sums are taken at most this many terms at a time, which bounds both their rounding error and
     * the weights that must stay in the cache. */
    PRODUCT_MAX_DEPTH = 1152,
    PRODUCT_MAX_PANEL = 64, /* columns, in any instruction set */
    PAIRED_VECTORS = 3,     /* the most in a panel of a paired product */
    LINE_FLOATS = 16        /* in a cache line, and in the widest vector */
};

typedef enum product_kind {
    PRODUCT_PANEL,     /* lanes are columns; weights are [term][column], in whole vectors */
    PRODUCT_DEPTHWISE, /* the same, but each column has its own input, and a span is one term */
    PRODUCT_DOT,       /* lanes are terms, for few columns; weights are [column][term] */
    PRODUCT_KINDS
} product_kind;

typedef struct product_span {
    ptrdiff_t begin, end;
    size_t skipped; /* terms of the weights before it; only for plain f32 panels */
} product_span;

/* What is done to sums while they are in registers, in this order. The arrays hold a value for
 * each column, are padded to whole vectors, and may be NULL. */
typedef struct product_finish {
    const float *bias;
    uintptr_t addend_distance; /* if it `adds`: bytes from each output to the value to add */
    const float *slope;        /* multiplies what is not positive */
    float low, high;
    bool adds; /* only for PRODUCT_PANEL */
    bool hard_swish, has_low, has_high;
} product_finish;

/* A panel whose weights are (value - zero) * scale, with a zero and a scale for each column. */
typedef struct small_panel {
    const void *values;
    graft_dtype dtype; /* i8 or f16 */
    const float *scales, *zeros;
    float *scratch; /* for `most_terms` of them as floats */
} small_panel;

/* In a paired product (pairs.h) the rows are held: scaled, in one run, and followed by these. The
 * sum of a0 a1 is NaN in a row that could not be scaled, and is to be multiplied plainly. */
enum { HELD_SCALE, HELD_PAIRS };

typedef struct product_pairing {
    const float *scales, *pairs; /* of the columns; NULL unless the product is paired */
    bool any_plain;
} product_pairing;

typedef struct simd_product {
    const float *in;
    float *out;
    const ptrdiff_t *in_rows, *out_rows;
    size_t rows, columns;
    const product_span *spans;
    size_t span_count;
    size_t most_terms; /* in one running sum, and so in a span; PRODUCT_DOT has one in each lane */
    const float *weights;
    const void *fetched; /* what to fetch into the cache meanwhile, as far as there is time */
    size_t fetched_bytes;
    small_panel small;       /* if it has values: for PRODUCT_PANEL, in place of `weights` */
    product_pairing pairing; /* for PRODUCT_PANEL of two or three vectors */
    product_finish finish;
    /* For PRODUCT_DOT alone. The second must be 1 if there are more than three columns. */
    ptrdiff_t weight_column_step, out_column_step;
} simd_product;

struct simd_slide;

typedef struct simd_product_kernels {
    /* The vectors in a panel of columns: the number that suits long sums, and the most. */
    size_t panel_vectors, widest_panel_vectors;
    /* One panel, or for PRODUCT_DOT any number of columns. PRODUCT_DEPTHWISE reads whole vectors
     * of its input. */
    void (*multiply[PRODUCT_KINDS])(const simd_product *product);
    /* One row of `terms` times whole panels, which follow each other. */
    void (*multiply_row)(const float *in, size_t terms, const float *weights, size_t panels,
                         float *out);
    void (*slide)(const struct simd_slide *slide);
} simd_product_kernels;

static inline bool finish_activates(const product_finish *finish) {
    return finish->slope || finish->hard_swish || finish->has_low || finish->has_high;
}

/* The same finish for the columns from `first` on. */
static inline product_finish product_finish_from(product_finish finish, size_t first) {
    finish.bias = finish.bias ? finish.bias + first : NULL;
    finish.slope = finish.slope ? finish.slope + first : NULL;
    return finish;
}

#endif
