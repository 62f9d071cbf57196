/* A few rows times a matrix that is not packed: each output row is a weighted sum of the matrix's
 * rows. */
#include "few_rows.h"
#include "matvec.h"

enum { RUN_FLOATS = 512 }; /* a shorter run of a row is not foreseen by the prefetcher */

enum { SHALLOW = 32 }; /* rows of a constant matrix, so few that packing it gains nothing */

typedef struct vecmat {
    few_rows base;
    size_t runs;               /* in a row */
    size_t items, piece_items; /* an item is a run of the columns of one matrix */
} vecmat;

bool simd_suits_vecmat(const graft_step *step) {
    const graft_node *node = step->nodes[0];
    const graft_tensor *a = node->inputs[0];
    const graft_tensor *b = node->inputs[1];
    return a->dtype == GRAFT_F32 && b->rank > 1 &&
           (!b->constant || simd_is_lean(step) || b->shape[b->rank - 2] <= SHALLOW) &&
           !graft_attr_int(node, "transpose_b") && !graft_attr_int(node, "transpose_a") &&
           b->shape[b->rank - 2] <= FEW_ROWS_MAX_DEPTH &&
           (a->rank == 1 || a->shape[a->rank - 2] <= FEW_ROWS);
}

static void run_item(const vecmat *kernel, size_t item) {
    const conv_layer *layer = &kernel->base.layer;
    const conv_view rows = view_of(&layer->source.operand);
    const conv_view out = view_of(&layer->output);
    const conv_view matrices = simd_matrices_of(layer);
    ptrdiff_t at[VIEW_AXES];
    simd_find_row(layer, item / kernel->runs * layer->axes[AXIS_X].out_size, at);
    const float *factors = view_row(&rows, at).data;
    const size_t first = item % kernel->runs * RUN_FLOATS;
    at[AXIS_CHANNEL] = (ptrdiff_t)first;
    const simd_strip sums = {view_row(&out, at).data, out.steps[AXIS_X],
                             layer->axes[AXIS_X].out_size,
                             simd_min(RUN_FLOATS, layer->columns - first)};
    layer->isa->strip->sum_rows(&sums, view_row(&matrices, at).data, (ptrdiff_t)layer->columns,
                                factors, layer->depth);
    simd_pointwise_apply(layer->isa, &layer->epilogue, &sums, at);
}

static void run_piece(const few_rows *base, size_t piece) {
    const vecmat *kernel = (const vecmat *)base;
    const size_t first = piece * kernel->piece_items;
    for (size_t item = first; item < simd_min(first + kernel->piece_items, kernel->items); item++)
        run_item(kernel, item);
}

graft_status simd_prepare_vecmat(const simd_isa *isa, graft_step *step, graft_reason *reason) {
    const graft_status status = simd_begin_few_rows(isa, step, sizeof(vecmat), reason);
    if (status != GRAFT_OK)
        return status;
    vecmat *kernel = step->kernel;
    const conv_layer *layer = &kernel->base.layer;
    kernel->items = kernel->runs = simd_divide_up(layer->columns, RUN_FLOATS);
    for (int axis = 0; axis < AXIS_X; axis++)
        kernel->items *= layer->axes[axis].out_size;
    kernel->piece_items =
        simd_divide_up(FEW_ROWS_PIECE_FLOATS, layer->depth * simd_min(layer->columns, RUN_FLOATS));
    graft_set_layout(layer->weights.tensor, GRAFT_LAYOUT_PLAIN);
    simd_set_few_rows_pieces(step, simd_divide_up(kernel->items, kernel->piece_items), run_piece);
    step->kernel_name = "vector-matrix";
    return GRAFT_OK;
}
