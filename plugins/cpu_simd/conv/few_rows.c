#include "few_rows.h"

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

graft_status simd_read_matmul(const simd_isa *isa, conv_layer *layer, graft_step *step,
                              graft_reason *reason) {
    layer->isa = isa;
    const graft_status status = simd_layer_from_node(layer, step->nodes[0], step, reason);
    if (status != GRAFT_OK)
        return status;
    simd_fuse_epilogue(layer, step, 0, graft_node_input(step->nodes[0], 2));
    graft_set_layout(layer->source.operand.tensor, GRAFT_LAYOUT_PLAIN);
    step->claimed = layer->end_node;
    return GRAFT_OK;
}

graft_status simd_begin_few_rows(const simd_isa *isa, graft_step *step, size_t bytes,
                                 graft_reason *reason) {
    few_rows *kernel = simd_new_kernel(step, bytes, (simd_kernel){run_parts}, reason);
    if (!kernel)
        return GRAFT_OUT_OF_MEMORY;
    kernel->layer.epilogue.ops = kernel->epilogue;
    return simd_read_matmul(isa, &kernel->layer, step, reason);
}

void simd_set_few_rows_pieces(graft_step *step, size_t pieces,
                              void (*run_piece)(const few_rows *kernel, size_t piece)) {
    few_rows *kernel = step->kernel;
    kernel->pieces = pieces;
    kernel->run_piece = run_piece;
    step->part_count = (uint32_t)simd_divide_up(pieces, PART_PIECES);
}
