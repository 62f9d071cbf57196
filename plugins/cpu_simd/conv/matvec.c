#include "matvec.h"

#include "layer.h"

enum { BATCH = 128 }; /* rows of the matrix in one product */

typedef struct matvec {
    simd_kernel head;
    conv_layer layer;
    size_t piece_rows, pieces;
    ptrdiff_t matrix_rows[BATCH], out_rows[BATCH];
} matvec;

typedef struct matvec_run {
    const matvec *kernel;
    size_t first_piece;
} matvec_run;

bool simd_suits_matvec(const graft_node *node) {
    const graft_tensor *a = node->inputs[0];
    const graft_tensor *b = node->inputs[1];
    return a->dtype == GRAFT_F32 && b->rank == 2 && graft_attr_int(node, "transpose_b") &&
           !graft_attr_int(node, "transpose_a") && b->shape[1] <= MATVEC_MAX_DEPTH &&
           graft_element_count(a) == (a->rank > 1 ? a->shape[a->rank - 2] : 1) * b->shape[1] &&
           graft_element_count(a) <= MATVEC_MOST_ROWS * b->shape[1];
}

static const float *floats_of(const graft_tensor *tensor) {
    return tensor->constant ? tensor->constant : tensor->data;
}

/* The product's rows are the matrix's, and its "weights" are the rows of `a`. */
static void run_piece(void *argument, size_t piece, uint32_t worker) {
    const matvec_run *run = argument;
    const matvec *kernel = run->kernel;
    const conv_layer *layer = &kernel->layer;
    const size_t first = (run->first_piece + piece) * kernel->piece_rows;
    const size_t end = simd_min(first + kernel->piece_rows, layer->columns);
    const product_span span = {0, (ptrdiff_t)layer->depth};
    float *out = layer->output.tensor->data;
    simd_product product = {.in_rows = kernel->matrix_rows,
                            .out_rows = kernel->out_rows,
                            .columns = layer->axes[AXIS_X].out_size,
                            .spans = &span,
                            .span_count = 1,
                            .weights = floats_of(layer->source.operand.tensor),
                            .weight_column_step = (ptrdiff_t)layer->depth,
                            .out_column_step = (ptrdiff_t)layer->columns};
    (void)worker;
    for (size_t row = first; row < end; row += BATCH) {
        product.in = floats_of(layer->weights.tensor) + row * layer->depth;
        product.out = out + row;
        product.rows = simd_min(BATCH, end - row);
        layer->form->product->multiply[PRODUCT_DOT](&product);
    }
    const simd_strip strip = {out + first, product.out_column_step, product.columns, end - first};
    simd_pointwise_apply(layer->form, &layer->epilogue, &strip,
                         (ptrdiff_t[VIEW_AXES]){[AXIS_CHANNEL] = (ptrdiff_t)first});
}

static graft_status run_matvec(const simd_kernel *head, const graft_call *call,
                               graft_reason *reason) {
    const matvec *kernel = (const matvec *)head;
    matvec_run run = {kernel, (size_t)call->first_part * MATVEC_PART_PIECES};
    const size_t end = simd_min((size_t)call->end_part * MATVEC_PART_PIECES, kernel->pieces);
    (void)reason;
    simd_parallel(call->workers, end - run.first_piece, run_piece, &run);
    return GRAFT_OK;
}

graft_status simd_prepare_matvec(const simd_form *form, graft_step *step, graft_reason *reason) {
    enum { TILE_ROWS = 8 };
    matvec *kernel = simd_new_kernel(step, sizeof *kernel, (simd_kernel){run_matvec}, reason);
    if (!kernel)
        return GRAFT_OUT_OF_MEMORY;
    conv_layer *layer = &kernel->layer;
    layer->form = form;
    const graft_status status = simd_layer_from_node(layer, step->nodes[0], step, reason);
    if (status != GRAFT_OK)
        return status;
    simd_fuse_epilogue(layer, step, 0);
    for (size_t row = 0; row < BATCH; row++) {
        kernel->matrix_rows[row] = (ptrdiff_t)(row * layer->depth);
        kernel->out_rows[row] = (ptrdiff_t)row;
    }
    kernel->piece_rows =
        simd_round_up(simd_divide_up(MATVEC_PIECE_FLOATS, layer->depth), TILE_ROWS);
    kernel->pieces = simd_divide_up(layer->columns, kernel->piece_rows);
    graft_set_layout(layer->source.operand.tensor, GRAFT_LAYOUT_PLAIN);
    step->claimed = layer->end_node;
    step->part_count = (uint32_t)simd_divide_up(kernel->pieces, MATVEC_PART_PIECES);
    step->kernel_name = "matrix-vector";
    return GRAFT_OK;
}
