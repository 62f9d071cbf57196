/* Paired products, by Winograd's inner product of 1968, which trades multiplications for additions:
 *
 *     a0 w0 + a1 w1 = (a0 + w1) (a1 + w0) - a0 a1 - w0 w1
 *
 * The last two sums are taken once for a row, and once for a column. The first two terms of every
 * three are paired so, which keeps two adders as busy as two multipliers.
 *
 * Adding inputs to weights is accurate only if they are of a size. So each column, each term and
 * each row is scaled first, and a matrix that this cannot even out is multiplied the plain way. */
#ifndef SIMD_CONV_PAIRS_H
#define SIMD_CONV_PAIRS_H

#include "product.h"

/* A weight is its packed value times its term's factor and its column's scale. The arrays are
 * padded to whole vectors. */
typedef struct balanced_matrix {
    size_t terms;
    float *factors;
    float *starts_pair; /* for each term, a mask */
    float *scales;
    float *pairs; /* each column's sum of w0 w1 */
} balanced_matrix;

/* The floats from one held row to the next. */
static inline size_t held_row_floats(size_t terms) {
    return simd_round_up(terms, LINE_FLOATS) + LINE_FLOATS;
}

/* A panel of a matrix that is being balanced. */
typedef struct balanced_panel {
    float *weights;
    size_t first_column, width;
} balanced_panel;

/* Sums over a matrix. Those for each term have a vector each, whose lanes are yet to be added. */
typedef struct weight_census {
    float *term_sums, *column_sums;
    bool positive, negative;
} weight_census;

typedef struct simd_pair_kernels {
    /* Sets each column's scale to the mean size of its weights, and adds their sizes over that to
     * the sums of the terms. */
    void (*measure)(const balanced_matrix *matrix, const balanced_panel *panel,
                    weight_census *census);
    /* Counts, for each term and column, the weights that are tiny beside their scale and factor. */
    void (*count_tiny)(const balanced_matrix *matrix, const balanced_panel *panel,
                       weight_census *census);
    /* Divides the weights by their scales and factors, and sums their pairs. */
    void (*balance)(const balanced_matrix *matrix, const balanced_panel *panel);
    /* Copies the terms of a product's rows to `to`, as product.h says that held rows are. The
     * product's rows may already lie there. Returns whether any must be multiplied plainly. */
    bool (*hold)(const balanced_matrix *matrix, const simd_product *product, float *to);
} simd_pair_kernels;

#endif
