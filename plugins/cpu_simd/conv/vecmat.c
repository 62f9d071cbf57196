/* A few rows times a computed matrix: each output row is a weighted sum of the matrix's rows. */
#include "layer.h"
#include "matvec.h"

enum { RUN_FLOATS = 512 }; /* a shorter run of a row is not foreseen by the prefetcher */

typedef struct vecmat {
    simd_kernel head;
    conv_layer layer;
    size_t runs;               /* in a row */
    size_t items, piece_items; /* an item is a run of the columns of one matrix */
} vecmat;

typedef struct vecmat_run {
    const vecmat *kernel;
    size_t first_piece;
} vecmat_run;

bool simd_suits_vecmat(const graft_node *node) {
    const graft_tensor *a = node->inputs[0];
    const graft_tensor *b = node->inputs[1];
    return a->dtype == GRAFT_F32 && !b->constant && b->rank > 1 &&
           !graft_attr_int(node, "transpose_b") && !graft_attr_int(node, "transpose_a") &&
           b->shape[b->rank - 2] <= MATVEC_MAX_DEPTH &&
           (a->rank == 1 || a->shape[a->rank - 2] <= MATVEC_MOST_ROWS);
}

static void run_item(const vecmat *kernel, size_t item) {
    const conv_layer *layer = &kernel->layer;
    const conv_weights *b = &layer->weights;
    const conv_view rows = view_of(&layer->source.operand);
    const conv_view out = view_of(&layer->output);
    const conv_view matrices = view_of(&(conv_operand){
        b->tensor,
        {b->set_axes[AXIS_N], b->set_axes[AXIS_Z], b->set_axes[AXIS_Y], NO_AXIS, b->out_axis}});
    ptrdiff_t at[VIEW_AXES] = {0};
    size_t matrix = item / kernel->runs;
    for (int axis = AXIS_Y; axis >= 0; matrix /= layer->axes[axis--].out_size)
        at[axis] = (ptrdiff_t)(matrix % layer->axes[axis].out_size);
    const float *factors = view_row(&rows, at).data;
    const size_t first = item % kernel->runs * RUN_FLOATS;
    at[AXIS_CHANNEL] = (ptrdiff_t)first;
    const simd_strip sums = {view_row(&out, at).data, out.steps[AXIS_X],
                             layer->axes[AXIS_X].out_size,
                             simd_min(RUN_FLOATS, layer->columns - first)};
    layer->form->strip->sum_rows(&sums, view_row(&matrices, at).data, (ptrdiff_t)layer->columns,
                                 factors, layer->depth);
    simd_pointwise_apply(layer->form, &layer->epilogue, &sums, at);
}

static void run_piece(void *argument, size_t piece, uint32_t worker) {
    const vecmat_run *run = argument;
    const vecmat *kernel = run->kernel;
    const size_t first = (run->first_piece + piece) * kernel->piece_items;
    (void)worker;
    for (size_t item = first; item < simd_min(first + kernel->piece_items, kernel->items); item++)
        run_item(kernel, item);
}

static graft_status run_vecmat(const simd_kernel *head, const graft_call *call,
                               graft_reason *reason) {
    const vecmat *kernel = (const vecmat *)head;
    vecmat_run run = {kernel, (size_t)call->first_part * MATVEC_PART_PIECES};
    const size_t end = simd_min((size_t)call->end_part * MATVEC_PART_PIECES,
                                simd_divide_up(kernel->items, kernel->piece_items));
    (void)reason;
    simd_parallel(call->workers, end - run.first_piece, run_piece, &run);
    return GRAFT_OK;
}

graft_status simd_prepare_vecmat(const simd_form *form, graft_step *step, graft_reason *reason) {
    vecmat *kernel = simd_new_kernel(step, sizeof *kernel, (simd_kernel){run_vecmat}, reason);
    if (!kernel)
        return GRAFT_OUT_OF_MEMORY;
    conv_layer *layer = &kernel->layer;
    layer->form = form;
    const graft_status status = simd_layer_from_node(layer, step->nodes[0], step, reason);
    if (status != GRAFT_OK)
        return status;
    simd_fuse_epilogue(layer, step, 0);
    kernel->items = kernel->runs = simd_divide_up(layer->columns, RUN_FLOATS);
    for (int axis = 0; axis < AXIS_X; axis++)
        kernel->items *= layer->axes[axis].out_size;
    kernel->piece_items =
        simd_divide_up(MATVEC_PIECE_FLOATS, layer->depth * simd_min(layer->columns, RUN_FLOATS));
    graft_set_layout(layer->source.operand.tensor, GRAFT_LAYOUT_PLAIN);
    graft_set_layout(layer->weights.tensor, GRAFT_LAYOUT_PLAIN);
    step->claimed = layer->end_node;
    step->part_count =
        (uint32_t)simd_divide_up(kernel->items, kernel->piece_items * MATVEC_PART_PIECES);
    step->kernel_name = "vector-matrix";
    return GRAFT_OK;
}
