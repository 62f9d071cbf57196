/* What the two matmuls of a few rows share: a layer that is done in numbered pieces. */
#ifndef SIMD_CONV_FEW_ROWS_H
#define SIMD_CONV_FEW_ROWS_H

#include "layer.h"

enum {
    FEW_ROWS = 3,                   /* of `a`: with more, packing the matrix pays */
    FEW_ROWS_MAX_DEPTH = 1 << 17,   /* a longer sum would stray too far */
    FEW_ROWS_PIECE_FLOATS = 1 << 16 /* less than this is done sooner than another thread is told */
};

/* The first member of either kernel. */
typedef struct few_rows {
    simd_kernel head;
    conv_layer layer;
    pointwise_op epilogue[MAX_POINTWISE];
    size_t pieces;
    void (*run_piece)(const struct few_rows *kernel, size_t piece);
} few_rows;

/* Claims the first node and its epilogue, for a layer that has room for pointwise ops and reads
 * plain rows. */
graft_status simd_read_matmul(const simd_isa *isa, conv_layer *layer, graft_step *step,
                              graft_reason *reason);

/* Makes the step's kernel, of `bytes`, and reads the matmul and its epilogue into it. */
graft_status simd_begin_few_rows(const simd_isa *isa, graft_step *step, size_t bytes,
                                 graft_reason *reason);

void simd_set_few_rows_pieces(graft_step *step, size_t pieces,
                              void (*run_piece)(const few_rows *kernel, size_t piece));

#endif
