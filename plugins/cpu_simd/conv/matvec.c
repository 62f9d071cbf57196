#include "matvec.h"

#include "few_rows.h"

enum { BATCH = 128 }; /* rows of the matrix in one product */

typedef struct matvec {
    few_rows base;
    size_t piece_rows;
    ptrdiff_t matrix_rows[BATCH], out_rows[BATCH];
} matvec;

bool simd_suits_matvec(const graft_node *node) {
    return simd_has_few_rows(node) && graft_attr_int(node, "transpose_b");
}

static const float *floats_of(const graft_tensor *tensor) {
    return tensor->constant ? tensor->constant : tensor->data;
}

/* The product's rows are the matrix's, and its "weights" are the rows of `a`. */
static void run_piece(const few_rows *base, size_t piece) {
    const matvec *kernel = (const matvec *)base;
    const conv_layer *layer = &kernel->base.layer;
    const size_t first = piece * kernel->piece_rows;
    const size_t end = simd_min(first + kernel->piece_rows, layer->columns);
    const product_span span = {.end = (ptrdiff_t)layer->depth};
    float *out = layer->output.tensor->data;
    simd_product product = {.in_rows = kernel->matrix_rows,
                            .out_rows = kernel->out_rows,
                            .columns = layer->axes[AXIS_X].out_size,
                            .spans = &span,
                            .span_count = 1,
                            .weights = floats_of(layer->source.operand.tensor),
                            .weight_column_step = (ptrdiff_t)layer->depth,
                            .out_column_step = (ptrdiff_t)layer->columns};
    for (size_t row = first; row < end; row += BATCH) {
        product.in = floats_of(layer->weights.tensor) + row * layer->depth;
        product.out = out + row;
        product.rows = simd_min(BATCH, end - row);
        layer->isa->product->multiply[PRODUCT_DOT](&product);
    }
    const simd_strip strip = {out + first, product.out_column_step, product.columns, end - first};
    simd_pointwise_apply(layer->isa, &layer->epilogue, &strip,
                         (ptrdiff_t[VIEW_AXES]){[AXIS_CHANNEL] = (ptrdiff_t)first});
}

graft_status simd_prepare_matvec(const simd_isa *isa, graft_step *step, graft_reason *reason) {
    enum { TILE_ROWS = 8 };
    const graft_status status = simd_begin_few_rows(isa, step, sizeof(matvec), reason);
    if (status != GRAFT_OK)
        return status;
    matvec *kernel = step->kernel;
    const conv_layer *layer = &kernel->base.layer;
    for (size_t row = 0; row < BATCH; row++) {
        kernel->matrix_rows[row] = (ptrdiff_t)(row * layer->depth);
        kernel->out_rows[row] = (ptrdiff_t)row;
    }
    kernel->piece_rows =
        simd_round_up(simd_divide_up(FEW_ROWS_PIECE_FLOATS, layer->depth), TILE_ROWS);
    simd_set_few_rows_pieces(step, simd_divide_up(layer->columns, kernel->piece_rows), run_piece);
    step->kernel_name = "matrix-vector";
    return GRAFT_OK;
}
