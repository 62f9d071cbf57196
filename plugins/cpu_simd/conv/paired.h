/* Products by Winograd's inner product of 1968, which trades multiplications for additions:
 *
 *     a0 w0 + a1 w1 = (a0 + w1) (a1 + w0) - a0 a1 - w0 w1
 *
 * The last two sums are taken once for a row, and once for a column. Two terms of every three are
 * paired so, which keeps two adders as busy as two multipliers, and takes two thirds of the time.
 *
 * Adding inputs to weights is accurate only if they are of a size. So each term, each column and
 * each row is first scaled by a power of two, and weights that this cannot even out are refused. */
#ifndef SIMD_CONV_PAIRED_H
#define SIMD_CONV_PAIRED_H

#include "product.h"

enum {
    PAIRED_LANES = 16,
    PAIRED_RUN = 3 * PAIRED_LANES, /* terms: lane i of its three vectors is a pair and a single */
    PAIRED_ROWS = 8,               /* of a tile */
    PAIRED_COLUMNS = 2 * PAIRED_LANES /* of a panel */
};

/* A weight is its packed value times its term's factor and its column's scale. A panel
 * holds each column's sum of w0 w1, and then the terms in the order of paired_place. */
typedef struct paired_matrix {
    size_t depth, columns;
    const float *term_factors; /* that inputs are multiplied by */
    const float *column_scales;
    const float *panels;
} paired_matrix;

static inline size_t paired_panels(const paired_matrix *matrix) {
    return simd_divide_up(matrix->columns, PAIRED_COLUMNS);
}

static inline size_t paired_panel_floats(const paired_matrix *matrix) {
    return (1 + matrix->depth) * PAIRED_COLUMNS;
}

/* The power of two whose square is within a factor of 2 of a positive, normal number. */
static inline float paired_root(float square) {
    enum { MANTISSA_BITS = 23, BIAS = 127 };
    uint32_t bits;
    memcpy(&bits, &square, sizeof bits);
    bits = ((bits >> MANTISSA_BITS) + BIAS + 1) / 2 << MANTISSA_BITS;
    memcpy(&square, &bits, sizeof bits);
    return square;
}

/* Where a term is packed. Those after the last whole run are not paired. */
static inline size_t paired_place(size_t depth, size_t term) {
    const size_t in_run = term % PAIRED_RUN;
    return term - in_run + PAIRED_RUN > depth
               ? term
               : term - in_run + in_run % PAIRED_LANES * 3 + in_run / PAIRED_LANES;
}

/* Rows are held in tiles: each row's scale, each one's sum of a0 a1, and then [run][row][term]. */
static inline size_t paired_row_floats(const paired_matrix *matrix, size_t rows) {
    return simd_round_up(rows, PAIRED_ROWS) * (2 + simd_round_up(matrix->depth, PAIRED_RUN));
}

/* Some rows, each `in_rows[i]` floats from `in`, and where they are held. */
typedef struct paired_rows {
    const float *in;
    const ptrdiff_t *in_rows;
    size_t count;
    float *held;
} paired_rows;

/* Sums over the weights in each row and each column of a block, after scaling them. */
typedef struct paired_sums {
    const float *scales; /* may be NULL */
    float *squares, *sizes;
} paired_sums;

typedef struct simd_paired_kernels {
    /* Adds to the sums of a dense block, and to the counts of its positive and negative weights. */
    void (*measure)(const float *values, size_t rows, size_t columns, const paired_sums *by_row,
                    const paired_sums *by_column, double signs[2]);
    /* Scales a panel whose terms are in their places, and fills in its sums. */
    void (*balance)(const paired_matrix *matrix, size_t panel, float *packed);
    void (*hold)(const paired_matrix *matrix, const paired_rows *rows);
    /* Writes the columns of one panel, into rows that begin `out_step` floats apart. */
    void (*multiply)(const paired_matrix *matrix, const paired_rows *rows, size_t panel,
                     const product_finish *finish, float *out, size_t out_step);
} simd_paired_kernels;

/* Constant f32 weights, `first` elements into a tensor: [depth][columns], or else the transpose. */
typedef struct paired_source {
    const graft_tensor *tensor;
    size_t first, depth, columns;
    bool transposed;
} paired_source;

/* Packs the weights, if the method suits them and the processor, and
 * pays for so many rows. Otherwise `panels` is NULL. */
graft_status simd_pack_paired(const simd_isa *isa, graft_step *step, const paired_source *source,
                              size_t rows, paired_matrix *matrix);

/* Prepares a matmul that the offer begins with. False, with nothing claimed, if it does not suit.
 */
bool simd_try_paired(const simd_isa *isa, graft_step *step, graft_status *status,
                     graft_reason *reason);

#endif
