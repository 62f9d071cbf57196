/* Describes a matmul as a product with no window. */
#include "weights.h"

/* An operand, as lines along the axis that is summed. */
typedef struct operand {
    const graft_tensor *tensor;
    int batch_rank;
    int64_t lines, terms, line_stride, term_stride;
} operand;

static operand operand_of(const graft_tensor *tensor, bool terms_first) {
    const int rank = tensor->rank;
    const int64_t inner = tensor->shape[rank - 1], outer = rank > 1 ? tensor->shape[rank - 2] : 1;
    const int batch_rank = rank > 1 ? rank - 2 : 0;
    return terms_first && rank > 1 ? (operand){tensor, batch_rank, inner, outer, 1, inner}
                                   : (operand){tensor, batch_rank, outer, inner, inner, 1};
}

/* Where the operand's matrix lies for each of the output's. */
static bool broadcast_matrices(const operand *o, const graft_tensor *y, int batch_rank,
                               strided_axis *matrices) {
    for (int axis = 0; axis < batch_rank; axis++) {
        const int own = axis - (batch_rank - o->batch_rank);
        const bool varies = own >= 0 && o->tensor->shape[own] > 1;
        if (!strided_append(matrices, y->shape[axis], varies ? o->tensor->strides[own] : 0))
            return false;
    }
    return true;
}

graft_status plan_matmul(vulkan_kernel *kernel, size_t index) {
    const graft_node *node = kernel->step->nodes[index];
    const graft_tensor *y = node->outputs[0];
    const operand a = operand_of(node->inputs[0], graft_attr_int(node, "transpose_a"));
    const operand b = operand_of(node->inputs[1], !graft_attr_int(node, "transpose_b"));
    product p = {.images = a.lines,
                 .groups = 1,
                 .inputs = a.terms,
                 .columns = b.lines,
                 .taps = 1,
                 .x = vulkan_read(a.tensor),
                 .x_dtype = a.tensor->dtype,
                 .x_image = a.line_stride,
                 .x_channel = a.term_stride,
                 .w = node->inputs[1],
                 .dequantize = find_dequantize(kernel->step, index, b.tensor),
                 .w_strides = {b.lines * b.terms, b.line_stride, b.term_stride, 0},
                 .matrices = graft_element_count(y) / a.lines / b.lines};
    const int batch_rank = a.batch_rank > b.batch_rank ? a.batch_rank : b.batch_rank;
    if (graft_element_count(b.tensor) == b.lines * b.terms && a.term_stride == 1) {
        p.images *= p.matrices; /* with one matrix in b, all those of a are one tall one */
        p.x_image = a.terms;
        p.matrices = 1;
    } else if (!broadcast_matrices(&a, y, batch_rank, &p.x_matrices) ||
               !broadcast_matrices(&b, y, batch_rank, &p.w_matrices)) {
        return REFUSE(kernel, "rank", "%d leading axes are more than the kernels take", batch_rank);
    }
    chain_links bias = {0};
    graft_status status = GRAFT_OK;
    if (graft_node_input(node, 2))
        status = dequantize_operand(kernel, index, links_add(&bias, LINK_add, node->inputs[2]));
    const uint32_t column_axes = b.tensor->rank > 1 ? GRAFT_BIT(y->rank - 1) : 0;
    vulkan_chain chain;
    if (status == GRAFT_OK)
        status =
            plan_chain_after(kernel, UINT32_MAX >> (31 - index), &bias, column_axes, false, &chain);
    return status == GRAFT_OK ? plan_product(kernel, &p, &chain) : status;
}
