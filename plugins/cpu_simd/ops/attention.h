/* The micro-kernels of attention. A block of scores is [key][query], so a vector's lanes hold
 * queries: keys and values are read in place, and the softmax never adds across lanes. */
#ifndef SIMD_OPS_ATTENTION_H
#define SIMD_OPS_ATTENTION_H

#include "../simd.h"

enum { ATTENTION_SLACK_ROWS = 3 }; /* that a product may write past its last */

/* out[row] = sum of in[row * row_stride + term * term_stride] * matrix[term], where a row of `out`
 * or of `matrix` is `vectors` wide. With `keep`, one such row, out[row] * keep is added. */
typedef struct attention_product {
    const float *in, *matrix, *keep;
    float *out;
    ptrdiff_t row_stride, term_stride;
    size_t rows, terms, vectors;
} attention_product;

/* A mask's values as floats: one for each score, or one for each row of `width` scores. */
typedef struct score_mask {
    const float *values;
    bool by_row;
    bool replaces, hides; /* if it replaces, then where a value's truth is `hides` */
    float number;
} score_mask;

/* A softmax that has seen some of its keys. Each array has a float for each query. */
typedef struct running_softmax {
    float *largest, *sum;
    float *keep; /* how much of the earlier weights is left after the last block */
} running_softmax;

enum { SOFTMAX_ROWS = 3 };

/* One that has seen no key, in SOFTMAX_ROWS times `width` floats. */
running_softmax simd_begin_softmax(float *memory, size_t width);

typedef struct simd_attention_kernels {
    size_t most_vectors;
    void (*multiply)(const attention_product *product);
    /* `scores` has room for whole vectors. */
    void (*mask)(const score_mask *mask, float *scores, size_t rows, size_t width);
    /* Turns a block of scores into weights that are yet to be divided by their sum. */
    void (*weigh)(const running_softmax *softmax, float *scores, size_t keys, size_t vectors);
    /* Divides rows by the sums. With `zero_nan`, a query whose softmax is NaN gets zeros. */
    void (*divide)(float *out, size_t rows, size_t vectors, const float *sums, bool zero_nan);
    /* One query's scores, with room for three more. */
    void (*score_row)(const float *query, size_t depth, const float *key, ptrdiff_t key_stride,
                      size_t keys, float scale, float *scores);
} simd_attention_kernels;

/* Whether the whole offer begins with an attention that simd_prepare_attention takes. */
bool simd_leads_to_attention(const graft_step *step);

simd_prepare_fn simd_prepare_attention;

#endif
