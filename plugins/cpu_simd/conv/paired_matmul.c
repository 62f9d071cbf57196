/* A matmul by paired products. A piece is a block of rows times a group of panels. A worker keeps
 * its block from one piece to the next. */
#include "paired.h"

#include "../ops/plan.h"
#include "few_rows.h"

enum {
    MOST_ROWS = 128,
    FEWEST_ROWS = 48,       /* of a block, unless that is all: fewer would wait for the weights */
    BLOCK_FLOATS = 3 << 15, /* stay in the second cache, beside two panels */
    GROUP_PANELS = 4,
    SHARED_PRODUCTS = 1 << 19, /* fewer are done sooner than another thread is told */
    PART_PRODUCTS = 1 << 26
};

typedef struct paired_matmul {
    simd_kernel head;
    conv_layer layer;
    pointwise_op epilogue[MAX_POINTWISE];
    paired_matrix matrix;
    size_t rows, block_rows, groups, pieces, part_pieces;
    size_t worker_bytes;
    ptrdiff_t in_rows[MOST_ROWS];
} paired_matmul;

/* A worker's share of the workspace. */
typedef struct held_block {
    size_t first_row; /* SIZE_MAX for none */
    _Alignas(64) float rows[];
} held_block;

typedef struct paired_run {
    const paired_matmul *kernel;
    char *workspace;
    size_t first_piece;
} paired_run;

static held_block *held_by(const paired_run *run, uint32_t worker) {
    return (held_block *)(run->workspace + worker * run->kernel->worker_bytes);
}

/* The rows may belong to several matrices of the batch. */
static void apply_epilogue(const conv_layer *layer, simd_strip strip, size_t row, size_t column) {
    for (const size_t end = row + strip.pixels; row < end; row += strip.pixels) {
        ptrdiff_t at[VIEW_AXES];
        simd_find_row(layer, row, at);
        at[AXIS_CHANNEL] = (ptrdiff_t)column;
        strip.pixels = simd_min(end - row, layer->axes[AXIS_X].out_size - (size_t)at[AXIS_X]);
        simd_pointwise_apply(layer->isa, &layer->epilogue, &strip, at);
        strip.data += (ptrdiff_t)strip.pixels * strip.pixel_step;
    }
}

static void run_piece(void *argument, size_t index, uint32_t worker) {
    const paired_run *run = argument;
    const paired_matmul *kernel = run->kernel;
    const conv_layer *layer = &kernel->layer;
    const paired_matrix *matrix = &kernel->matrix;
    const size_t piece = run->first_piece + index,
                 row = piece / kernel->groups * kernel->block_rows;
    held_block *held = held_by(run, worker);
    const paired_rows rows = {(float *)view_of(&layer->source.operand).data + row * matrix->depth,
                              kernel->in_rows, simd_min(kernel->block_rows, kernel->rows - row),
                              held->rows};
    if (held->first_row != row)
        layer->isa->paired->hold(matrix, &rows);
    held->first_row = row;
    const simd_range panels =
        simd_share(paired_panels(matrix), piece % kernel->groups, kernel->groups);
    float *out = (float *)layer->output.tensor->data + row * matrix->columns;
    for (size_t panel = panels.first; panel < panels.end; panel++)
        layer->isa->paired->multiply(matrix, &rows, panel, &layer->finish, out, matrix->columns);
    const size_t column = panels.first * PAIRED_COLUMNS;
    const simd_strip strip = {out + column, (ptrdiff_t)matrix->columns, rows.count,
                              simd_min(panels.end * PAIRED_COLUMNS, matrix->columns) - column};
    if (layer->epilogue.count)
        apply_epilogue(layer, strip, row, column);
}

static graft_status run_parts(const simd_kernel *head, const graft_call *call,
                              graft_reason *reason) {
    const paired_matmul *kernel = (const paired_matmul *)head;
    paired_run run = {kernel, graft_buffer_data(&call->workspace),
                      call->first_part * kernel->part_pieces};
    (void)reason;
    for (uint32_t worker = 0; worker < call->workers->count; worker++)
        held_by(&run, worker)->first_row = SIZE_MAX;
    simd_parallel(call->workers,
                  simd_min(call->end_part * kernel->part_pieces, kernel->pieces) - run.first_piece,
                  run_piece, &run);
    return GRAFT_OK;
}

static void divide_work(paired_matmul *kernel, graft_step *step) {
    const paired_matrix *matrix = &kernel->matrix;
    const size_t workers = step->workers->count, panels = paired_panels(matrix);
    const double products = (double)kernel->rows * (double)matrix->depth * (double)matrix->columns;
    const size_t tiles = simd_divide_up(kernel->rows, PAIRED_ROWS);
    const size_t most_rows =
        simd_min(simd_max(BLOCK_FLOATS / matrix->depth, FEWEST_ROWS), MOST_ROWS);
    kernel->block_rows =
        simd_divide_up(tiles, simd_divide_up(tiles, most_rows / PAIRED_ROWS)) * PAIRED_ROWS;
    for (size_t row = 0; row < MOST_ROWS; row++)
        kernel->in_rows[row] = (ptrdiff_t)(row * matrix->depth);
    kernel->groups =
        products < SHARED_PRODUCTS
            ? 1
            : simd_min(simd_round_up(simd_divide_up(panels, GROUP_PANELS), workers), panels);
    kernel->pieces = simd_divide_up(kernel->rows, kernel->block_rows) * kernel->groups;
    kernel->part_pieces = simd_round_up(
        simd_divide_up(kernel->pieces, (size_t)ceil(fmin(products / PART_PRODUCTS, UINT16_MAX))),
        workers);
    kernel->worker_bytes =
        sizeof(held_block) + paired_row_floats(matrix, kernel->block_rows) * sizeof(float);
    step->part_count = (uint32_t)simd_divide_up(kernel->pieces, kernel->part_pieces);
    step->workspace_bytes = workers * kernel->worker_bytes;
}

static graft_status prepare(const simd_isa *isa, graft_step *step, const paired_matrix *matrix,
                            size_t rows, graft_reason *reason) {
    paired_matmul *kernel = simd_new_kernel(step, sizeof *kernel, (simd_kernel){run_parts}, reason);
    if (!kernel)
        return GRAFT_OUT_OF_MEMORY;
    conv_layer *layer = &kernel->layer;
    layer->epilogue.ops = kernel->epilogue;
    const graft_status status = simd_read_matmul(isa, layer, step, reason);
    if (status != GRAFT_OK)
        return status;
    if (!simd_extract_finish(layer, step))
        return conv_out_of_memory(reason);
    kernel->matrix = *matrix;
    kernel->rows = rows;
    divide_work(kernel, step);
    step->accuracy = GRAFT_ACCURACY_WINOGRAD;
    step->kernel_name = "paired";
    return GRAFT_OK;
}

bool simd_try_paired(const simd_isa *isa, graft_step *step, graft_status *status,
                     graft_reason *reason) {
    const graft_node *node = step->nodes[0];
    const graft_tensor *weights = node->inputs[1];
    if (weights->rank != 2 || graft_attr_int(node, "transpose_a") ||
        (node->outputs[0]->hints & GRAFT_HINT_EXACT))
        return false;
    const bool transposed = graft_attr_int(node, "transpose_b");
    const paired_source source = {weights, 0, (size_t)weights->shape[transposed],
                                  (size_t)weights->shape[!transposed], transposed};
    const size_t rows = (size_t)graft_element_count(node->inputs[0]) / source.depth;
    paired_matrix matrix;
    *status = simd_pack_paired(isa, step, &source, rows, &matrix);
    if (*status != GRAFT_OK)
        conv_out_of_memory(reason);
    else if (matrix.panels)
        *status = prepare(isa, step, &matrix, rows, reason);
    return *status != GRAFT_OK || matrix.panels;
}
