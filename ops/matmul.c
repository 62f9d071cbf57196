#include "resolve.h"

#include <inttypes.h>

static const graft_attr_spec matmul_specs[] = {
    {.name = "transpose_a", .type = GRAFT_ATTR_BOOL},
    {.name = "transpose_b", .type = GRAFT_ATTR_BOOL},
};

static graft_status read_operand(const graft_node *node, size_t index, op_shape *shape,
                                 graft_reason *reason) {
    const graft_tensor *operand = node->inputs[index];
    const char *transpose = matmul_specs[index].name;
    OP_TRY(graft_op_check_rank(operand, index ? "b" : "a", 1, GRAFT_MAX_RANK, reason));
    *shape = graft_op_shape_of(operand);
    if (graft_attr_int(node, transpose)) {
        OP_REQUIRE(operand->rank > 1, transpose, "%s needs two axes, but the operand has shape %s",
                   transpose, OP_SHAPE_TEXT(operand));
        shape->sizes[shape->rank - 1] = operand->shape[shape->rank - 2];
        shape->sizes[shape->rank - 2] = operand->shape[shape->rank - 1];
    }
    return GRAFT_OK;
}

static graft_status resolve_matmul(const graft_node *node, op_resolved *resolved,
                                   graft_reason *reason) {
    op_shape a;
    op_shape b;
    OP_TRY(graft_op_check_data(node, 0, OP_NUMBERS, reason));
    OP_TRY(read_operand(node, 0, &a, reason));
    OP_TRY(read_operand(node, 1, &b, reason));
    int b_leading = b.rank > 1 ? b.rank - 2 : 0;
    OP_REQUIRE(a.sizes[a.rank - 1] == b.sizes[b_leading], NULL,
               "shapes %s and %s do not multiply: %" PRId64 " columns against %" PRId64 " rows",
               OP_SHAPE_TEXT(node->inputs[0]), OP_SHAPE_TEXT(node->inputs[1]), a.sizes[a.rank - 1],
               b.sizes[b_leading]);

    op_shape shape = a;
    shape.rank = a.rank > 1 ? a.rank - 2 : 0;
    OP_REQUIRE(graft_op_broadcast(&shape, b.sizes, b_leading), NULL,
               "the leading axes of %s and %s do not broadcast", OP_SHAPE_TEXT(node->inputs[0]),
               OP_SHAPE_TEXT(node->inputs[1]));
    if (a.rank > 1)
        shape.sizes[shape.rank++] = a.sizes[a.rank - 2];
    if (b.rank > 1)
        shape.sizes[shape.rank++] = b.sizes[b.rank - 1];
    OP_TRY(graft_op_check_fits(graft_node_input(node, 2), "bias", &shape, reason));
    graft_op_keep(resolved, node, matmul_specs, "transpose_a");
    graft_op_keep(resolved, node, matmul_specs, "transpose_b");
    return graft_op_set_output(node, node->inputs[0]->dtype, &shape, reason);
}

static double matmul_flops(const graft_node *node) {
    const graft_tensor *a = node->inputs[0];
    int64_t depth = a->shape[a->rank - 1 - graft_attr_int(node, "transpose_a")];
    return 2 * graft_op_elements(node->outputs[0], 0) * (double)depth;
}

const op_def graft_op_matmul = {.name = "matmul",
                                .reach = graft_op_reach_matmul,
                                OP_INPUTS(2, 3),
                                OP_ATTRS(matmul_specs),
                                .range = OP_LAYER,
                                .channels = OP_CHANNELS_UNKNOWN,
                                .traits = OP_SUMS_FLOATS,
                                .flops = matmul_flops,
                                .resolve = resolve_matmul};
