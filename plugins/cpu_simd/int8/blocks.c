#include "blocks.h"

#include "passes.h"
#include "share.h"

/* With more rows, a pack of floats is faster. */
enum { MOST_ROWS = 12, WIDEST_VECTOR = 16, ITEM_COLUMNS = 16, WIDENING_WORK = 4 };

typedef struct blocks_kernel {
    int8_shared shared; /* an item is a few columns */
    const int8_kernels *kernels;
    const graft_node *widens, *node;
    size_t rows, depth, columns, block;
} blocks_kernel;

bool int8_match_blocks(const graft_step *step) {
    const graft_node *widens = step->nodes[0];
    if (!node_is(widens, "dequantize") || !feeds_next_alone(step, 0) ||
        !node_is(step->nodes[1], "matmul"))
        return false;
    const graft_node *node = step->nodes[1];
    const graft_tensor *bytes = widens->inputs[0], *matrix = widens->outputs[0];
    const graft_tensor *y = node->outputs[0], *bias = graft_node_input(node, 2);
    const int64_t block = graft_attr_int(widens, "block");
    if (!block || block % WIDEST_VECTOR || !int8_is_byte(bytes->dtype) || bytes->rank != 2 ||
        graft_attr_int(widens, "axis") != 1 || bytes->shape[1] % block ||
        !graft_element_count(bytes))
        return false;
    const int64_t columns = bytes->shape[0], rows = graft_element_count(y) / columns;
    return y->dtype == GRAFT_F32 && node->inputs[1] == matrix && node->inputs[0] != matrix &&
           !node->inputs[0]->view_of && graft_attr_int(node, "transpose_b") &&
           !graft_attr_int(node, "transpose_a") && rows &&
           (rows <= MOST_ROWS || simd_is_lean(step)) &&
           (!bias ||
            (bias != matrix && !bias->view_of && bias->rank &&
             bias->shape[bias->rank - 1] == columns && graft_element_count(bias) == columns));
}

static void multiply_columns(const void *argument, size_t first, size_t end, uint32_t worker) {
    (void)worker;
    const blocks_kernel *kernel = argument;
    const graft_tensor *bytes = kernel->widens->inputs[0], *scales = kernel->widens->inputs[1];
    const graft_tensor *zeros = graft_node_input(kernel->widens, 2);
    const graft_tensor *bias = graft_node_input(kernel->node, 2);
    kernel->kernels->multiply_blocks(
        &(int8_block_product){.inputs = kernel->node->inputs[0]->data,
                              .weights = bytes->data,
                              .zeros = zeros ? zeros->data : NULL,
                              .is_signed = bytes->dtype == GRAFT_I8,
                              .scales = scales->data,
                              .bias = bias ? bias->data : NULL,
                              .results = kernel->node->outputs[0]->data,
                              .rows = kernel->rows,
                              .depth = kernel->depth,
                              .columns = kernel->columns,
                              .block = kernel->block},
        first * ITEM_COLUMNS, simd_min(end * ITEM_COLUMNS, kernel->columns));
}

static graft_status run_blocks(const simd_kernel *head, const graft_call *call,
                               graft_reason *reason) {
    (void)reason;
    int8_run_shares((const int8_shared *)head, call, multiply_columns, head);
    return GRAFT_OK;
}

graft_status int8_prepare_blocks(const simd_isas *isas, graft_step *step, graft_reason *reason) {
    blocks_kernel *kernel =
        simd_new_kernel(step, sizeof *kernel, (simd_kernel){run_blocks}, reason);
    if (!kernel)
        return GRAFT_OUT_OF_MEMORY;
    kernel->kernels = isas->bytes;
    kernel->widens = step->nodes[0];
    kernel->node = step->nodes[1];
    kernel->columns = kernel->widens->inputs[0]->shape[0];
    kernel->depth = kernel->widens->inputs[0]->shape[1];
    kernel->rows = graft_element_count(kernel->node->outputs[0]) / kernel->columns;
    kernel->block = graft_attr_int(kernel->widens, "block");
    const size_t vectors = kernel->columns * kernel->depth / isas->bytes->lanes;
    int8_share(&kernel->shared, step, simd_divide_up(kernel->columns, ITEM_COLUMNS),
               (double)vectors * (double)(kernel->rows + WIDENING_WORK));
    step->claimed = 2;
    step->kernel_name = "int8 blocks";
    return GRAFT_OK;
}
