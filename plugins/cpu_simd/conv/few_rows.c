#include "few_rows.h"

#include "matvec.h"

enum { PART_PIECES = 16 };

typedef struct few_rows_run {
    const few_rows *kernel;
    size_t first_piece;
} few_rows_run;

static void run_one(void *argument, size_t piece, uint32_t worker) {
    const few_rows_run *run = argument;
    (void)worker;
    run->kernel->run_piece(run->kernel, run->first_piece + piece);
}

static graft_status run_parts(const simd_kernel *head, const graft_call *call,
                              graft_reason *reason) {
    few_rows_run run = {(const few_rows *)head, (size_t)call->first_part * PART_PIECES};
    const size_t end = simd_min((size_t)call->end_part * PART_PIECES, run.kernel->pieces);
    (void)reason;
    simd_parallel(call->workers, end - run.first_piece, run_one, &run);
    return GRAFT_OK;
}

bool simd_has_few_rows(const graft_node *node) {
    const graft_tensor *a = node->inputs[0];
    const int64_t rows = a->rank > 1 ? a->shape[a->rank - 2] : 1;
    return a->dtype == GRAFT_F32 && node->inputs[1]->rank == 2 &&
           !graft_attr_int(node, "transpose_a") && rows <= FEW_ROWS &&
           a->shape[a->rank - 1] <= FEW_ROWS_MAX_DEPTH &&
           graft_element_count(a) == rows * a->shape[a->rank - 1];
}

conv_view simd_matrices_of(const conv_layer *layer) {
    const conv_weights *b = &layer->weights;
    return view_of(&(conv_operand){
        b->tensor,
        {b->set_axes[AXIS_N], b->set_axes[AXIS_Z], b->set_axes[AXIS_Y], NO_AXIS, b->out_axis}});
}

void simd_find_row(const conv_layer *layer, size_t row, ptrdiff_t at[VIEW_AXES]) {
    at[AXIS_CHANNEL] = 0;
    for (int axis = AXIS_X; axis >= 0; row /= layer->axes[axis--].out_size)
        at[axis] = (ptrdiff_t)(row % layer->axes[axis].out_size);
}

graft_status simd_begin_few_rows(const simd_isa *isa, graft_step *step, size_t bytes,
                                 graft_reason *reason) {
    few_rows *kernel = simd_new_kernel(step, bytes, (simd_kernel){run_parts}, reason);
    if (!kernel)
        return GRAFT_OUT_OF_MEMORY;
    conv_layer *layer = &kernel->layer;
    layer->isa = isa;
    layer->epilogue.ops = kernel->epilogue;
    const graft_status status = simd_layer_from_node(layer, step->nodes[0], step, reason);
    if (status != GRAFT_OK)
        return status;
    simd_fuse_epilogue(layer, step, 0, graft_node_input(step->nodes[0], 2));
    graft_set_layout(layer->source.operand.tensor, GRAFT_LAYOUT_PLAIN);
    step->claimed = layer->end_node;
    return GRAFT_OK;
}

void simd_set_few_rows_pieces(graft_step *step, size_t pieces,
                              void (*run_piece)(const few_rows *kernel, size_t piece)) {
    few_rows *kernel = step->kernel;
    kernel->pieces = pieces;
    kernel->run_piece = run_piece;
    step->part_count = (uint32_t)simd_divide_up(pieces, PART_PIECES);
}

bool simd_try_plain_matmul(const simd_isa *isa, graft_step *step, graft_status *status,
                           graft_reason *reason) {
    if (simd_try_halves(isa, step, status, reason))
        return true;
    simd_prepare_fn *prepare = simd_suits_tiny(isa, step->nodes[0]) ? simd_prepare_tiny
                               : simd_suits_matvec(step->nodes[0])  ? simd_prepare_matvec
                               : simd_suits_vecmat(step)            ? simd_prepare_vecmat
                                                                    : NULL;
    if (!prepare)
        return false;
    *status = prepare(isa, step, reason);
    return true;
}
