/* The discrete Fourier transform. */
#include "resolve.h"

#include <inttypes.h>

static const graft_attr_spec specs[] = {
    {.name = "length", .type = GRAFT_ATTR_INT},
    {.name = "axis", .type = GRAFT_ATTR_INT, .default_number = -2},
    {.name = "inverse", .type = GRAFT_ATTR_BOOL},
    {.name = "onesided", .type = GRAFT_ATTR_BOOL},
};

static graft_status resolve_dft(const graft_node *node, op_resolved *resolved,
                                graft_reason *reason) {
    const graft_tensor *x = node->inputs[0];
    int last = x->rank - 1;
    int axis = 0;
    OP_TRY(graft_op_check_data(node, 0, OP_FLOATS, reason));
    OP_TRY(graft_op_check_rank(x, "the input", 2, GRAFT_MAX_RANK, reason));
    OP_REQUIRE(x->shape[last] == 1 || x->shape[last] == 2, NULL,
               "the input has shape %s, but its last axis must be 1 (real) or 2 (complex)",
               OP_SHAPE_TEXT(x));
    OP_TRY(graft_op_read_axis(node, &axis, reason));
    OP_REQUIRE(axis != last, "axis", "axis is the last, which holds the real and imaginary parts");
    OP_TRY(graft_op_check_range(graft_attr_find(node, "length"), 0, OP_MAX_ELEMENTS, reason));

    bool onesided = graft_attr_int(node, "onesided");
    bool to_real = onesided && graft_attr_int(node, "inverse");
    int64_t size = x->shape[axis];
    int64_t length = graft_attr_int(node, "length");
    if (!length && size)
        length = to_real ? graft_op_multiply(2, size - 1) : size;
    OP_REQUIRE(length > 0, "length", "axis %d of shape %s gives a signal of no length", axis,
               OP_SHAPE_TEXT(x));
    graft_op_put_int(resolved, "length", length, OP_REQUIRED);
    graft_op_put_int(resolved, "axis", axis, OP_REQUIRED);
    graft_op_keep(resolved, node, specs, "inverse");
    graft_op_keep(resolved, node, specs, "onesided");
    op_shape shape = graft_op_shape_of(x);
    shape.sizes[axis] = onesided && !to_real ? length / 2 + 1 : length;
    shape.sizes[last] = to_real ? 1 : 2;
    return graft_op_set_output(node, x->dtype, &shape, reason);
}

/* As a product with a matrix, which is what folding it would cost. */
static double dft_flops(const graft_node *node) {
    const graft_tensor *x = node->inputs[0];
    return 2 * graft_op_elements(node->outputs[0], 0) *
           (double)x->shape[graft_attr_int(node, "axis")] * (double)x->shape[x->rank - 1];
}

const op_def graft_op_dft = {.name = "dft",
                             .reach = graft_op_reach_beside_axis,
                             OP_INPUTS(1, 1),
                             OP_ATTRS(specs),
                             .parameters = {"length", "axis"},
                             .traits = OP_SUMS_FLOATS,
                             .range = OP_SUMS,
                             .channels = OP_CHANNELS_UNKNOWN,
                             .flops = dft_flops,
                             .resolve = resolve_dft};
