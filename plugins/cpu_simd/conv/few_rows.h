/* What the matmuls of a few rows share: a layer that is done in numbered pieces. */
#ifndef SIMD_CONV_FEW_ROWS_H
#define SIMD_CONV_FEW_ROWS_H

#include "layer.h"

enum {
    FEW_ROWS = 3,                   /* of `a`: with more, packing the matrix pays */
    FEW_ROWS_MAX_DEPTH = 1 << 17,   /* a longer sum would stray too far */
    FEW_ROWS_PIECE_FLOATS = 1 << 16 /* less than this is done sooner than another thread is told */
};

/* `count` products, whose operands lie a step apart and whose results lie side by side. */
typedef struct tiny_product {
    const float *a, *b; /* `b` is dense */
    float *out;
    size_t rows, depth, columns;
    size_t row_step, term_step; /* in `a` */
    size_t count, a_step, b_step;
} tiny_product;

enum { HALVES_BF16 = 1, HALVES_F16 = 2 };

typedef struct simd_few_rows_kernels {
    void (*multiply_tiny)(const tiny_product *first);
    size_t half_columns; /* of a panel of 16-bit weights */
    /* Which of the 16-bit types hold all the values exactly, and are quick to widen. */
    unsigned (*exact_halves)(const float *values, size_t count);
    /* Whole rows of a panel. */
    void (*narrow)(const float *from, uint16_t *to, size_t count, bool bf16);
    /* One row times a panel. It stores at most `columns`. */
    void (*multiply_halves)(const float *in, size_t depth, const uint16_t *panel, float *out,
                            size_t columns, bool bf16);
} simd_few_rows_kernels;

/* The first member of each kernel. */
typedef struct few_rows {
    simd_kernel head;
    conv_layer layer;
    pointwise_op epilogue[MAX_POINTWISE];
    size_t pieces;
    void (*run_piece)(const struct few_rows *kernel, size_t piece);
} few_rows;

/* Whether a matmul is of a few adjacent f32 rows and a single matrix. */
bool simd_has_few_rows(const graft_node *node);

/* A matmul's `b`, with its columns as the channels. */
conv_view simd_matrices_of(const conv_layer *layer);

/* Where a row is, counting through all the matrices of the output. The channel is 0. */
void simd_find_row(const conv_layer *layer, size_t row, ptrdiff_t at[VIEW_AXES]);

/* Makes the step's kernel, of `bytes`, and reads the matmul and its epilogue into it. */
graft_status simd_begin_few_rows(const simd_isa *isa, graft_step *step, size_t bytes,
                                 graft_reason *reason);

void simd_set_few_rows_pieces(graft_step *step, size_t pieces,
                              void (*run_piece)(const few_rows *kernel, size_t piece));

#endif
