/* How far each op reads along an axis, which decides whether its work can be cut there. */
#include "resolve.h"

#include <math.h>

static const op_reach unbounded = {0};

/* Each output position reads the input's same position, on this axis of the output. */
static op_reach onto(int axis) {
    return (op_reach){axis, 1, 1, 0, 0};
}

static op_reach onto_if(bool holds, int axis) {
    return holds ? onto(axis) : unbounded;
}

static int rank_gain(const graft_node *node, op_operand at) {
    return node->outputs[0]->rank - node->inputs[at.input]->rank;
}

op_reach graft_op_reach_broadcast(const graft_node *node, op_operand at) {
    return onto(at.axis + rank_gain(node, at));
}

/* An axis survives if as many elements lie before it. It may take in the axes after it, or give
 * some of its size to them. */
op_reach graft_op_reach_view(const graft_node *node, op_operand at) {
    const graft_tensor *x = node->inputs[0], *y = node->outputs[0];
    int64_t before = 1, size = x->shape[at.axis];
    for (int axis = 0; axis < at.axis; axis++)
        before *= x->shape[axis];
    int64_t passed = 1;
    for (int axis = 0; axis < y->rank && size && passed; passed *= y->shape[axis++]) {
        int64_t now = y->shape[axis];
        if (passed != before || now <= 1)
            continue;
        if (size % now == 0)
            return (op_reach){axis, size / now, 1, 0, size / now - 1};
        return now % size ? unbounded : (op_reach){axis, 1, now / size, 0, 0};
    }
    return unbounded;
}

op_reach graft_op_reach_window(const graft_node *node, op_operand at) {
    if (at.input || at.axis < 2)
        return onto_if(!at.input && !at.axis, 0);
    int spatial = at.axis - 2;
    const graft_tensor *weights = graft_node_input(node, 1);
    int64_t kernel = weights ? weights->shape[at.axis] : graft_attr_ints(node, "kernel")[spatial];
    int64_t span = (kernel - 1) * graft_attr_ints(node, "dilation")[spatial];
    int64_t stride = graft_attr_ints(node, "stride")[spatial];
    int64_t padding = graft_attr_ints(node, "padding")[spatial];
    if (weights && graft_attr_int(node, "transposed"))
        return (op_reach){at.axis, 1, stride, padding - span + stride - 1, padding};
    return (op_reach){at.axis, stride, 1, -padding, span - padding};
}

op_reach graft_op_reach_matmul(const graft_node *node, op_operand at) {
    int rank = node->inputs[at.input]->rank, last = node->outputs[0]->rank - 1;
    if (at.input == 2)
        return graft_op_reach_broadcast(node, at);
    int has_other = node->inputs[!at.input]->rank > 1;
    if (at.axis < rank - 2)
        return onto(at.axis + rank_gain(node, at) + !has_other);
    bool is_row =
        (at.axis == rank - 2) != graft_attr_int(node, at.input ? "transpose_b" : "transpose_a");
    return at.input ? onto_if(rank > 1 && !is_row, last)
                    : onto_if(rank > 1 && is_row, last - has_other);
}

op_reach graft_op_reach_recurrent(const graft_node *node, op_operand at) {
    enum { X = 0, LENGTHS = 4, H0 = 5, C0 = 6 };
    bool is_batch = at.input == LENGTHS ||
                    (at.axis == 1 && (at.input == X || at.input == H0 || at.input == C0));
    return onto_if(is_batch, node->outputs[at.output]->rank - 2);
}

op_reach graft_op_reach_beside_axis(const graft_node *node, op_operand at) {
    int axis = (int)graft_attr_int(node, "axis");
    return onto_if(at.axis != axis, at.axis + (at.axis > axis ? rank_gain(node, at) : 0));
}

op_reach graft_op_reach_reduce(const graft_node *node, op_operand at) {
    const graft_attr *axes = graft_attr_find(node, "axes");
    int gone = 0;
    for (size_t i = 0; i < axes->count; i++) {
        if (axes->ints[i] == at.axis)
            return unbounded;
        gone += axes->ints[i] < at.axis;
    }
    return onto(at.axis - (rank_gain(node, at) ? gone : 0));
}

/* The other inputs have one value for each position on some axis of the first. */
op_reach graft_op_reach_per_channel(const graft_node *node, op_operand at) {
    const graft_attr *axis = graft_attr_find(node, "axis");
    if (node->inputs[at.input]->rank == node->inputs[0]->rank)
        return onto_if(!axis || at.axis != *axis->ints || !graft_attr_int(node, "block"), at.axis);
    return onto(axis ? (int)*axis->ints : 1);
}

op_reach graft_op_reach_batch(const graft_node *node, op_operand at) {
    return onto_if(!at.axis && node->inputs[at.input]->rank > 1, 0);
}

op_reach graft_op_reach_grid_sample(const graft_node *node, op_operand at) {
    bool is_point = at.input && at.axis && at.axis < node->inputs[1]->rank - 1;
    return onto_if(is_point || !at.axis, at.axis + is_point);
}

op_reach graft_op_reach_layer_norm(const graft_node *node, op_operand at) {
    int axis = at.axis + rank_gain(node, at);
    return onto_if(at.input || axis < graft_attr_int(node, "axis"), axis);
}

op_reach graft_op_reach_gather(const graft_node *node, op_operand at) {
    return at.input ? onto((int)graft_attr_int(node, "axis") + at.axis)
                    : graft_op_reach_beside_axis(node, at);
}

op_reach graft_op_reach_resize(const graft_node *node, op_operand at) {
    enum { MOST_STEP = 16 };
    double scale = graft_attr_floats(node, "scales")[at.axis];
    if (scale == 1 && graft_attr_find(node, "roi")->is_default)
        return onto(at.axis);
    if (op_string_is(node, "coordinates", "align_corners") ||
        op_string_is(node, "coordinates", "half_pixel_symmetric") ||
        op_string_is(node, "coordinates", "tf_crop_and_resize") || scale > 1 << 20)
        return unbounded;
    double radius = op_string_is(node, "mode", "cubic") ? 2 : 1;
    radius /= graft_attr_int(node, "antialias") ? fmin(scale, 1) : 1;
    for (int64_t step = 1; step <= MOST_STEP; step++) {
        int64_t parts = llround(scale * (double)step);
        if (!parts || fabs((double)parts / (double)step - scale) > 3e-7 * scale)
            continue;
        /* The conventions put a sample from half an input before its position to half an output
         * after it. */
        int64_t margin = (int64_t)ceil(radius * (double)parts);
        return (op_reach){at.axis, step, parts, -margin, margin + step};
    }
    return unbounded;
}

op_reach graft_op_reach_pad(const graft_node *node, op_operand at) {
    const int64_t *padding = graft_attr_ints(node, "padding") + at.axis;
    if (op_string_is(node, "mode", "wrap") && (padding[0] || padding[node->inputs[0]->rank]))
        return unbounded;
    return (op_reach){at.axis, 1, 1, -padding[0], -padding[0]};
}

op_reach graft_op_reach_slice(const graft_node *node, op_operand at) {
    int64_t start = graft_attr_ints(node, "starts")[at.axis];
    int64_t step = graft_attr_ints(node, "steps")[at.axis];
    return step > 0 ? (op_reach){at.axis, step, 1, start, start} : unbounded;
}

op_reach graft_op_reach_block(const graft_node *node, op_operand at) {
    int64_t block = graft_attr_int(node, "block");
    if (at.axis < 2)
        return onto_if(!at.axis, 0);
    return node->outputs[0]->shape[1] < node->inputs[0]->shape[1]
               ? (op_reach){at.axis, 1, block, 0, 0}
               : (op_reach){at.axis, block, 1, 0, block - 1};
}

op_reach graft_op_reach_transpose(const graft_node *node, op_operand at) {
    int axis = 0;
    while (graft_attr_ints(node, "perm")[axis] != at.axis)
        axis++;
    return onto(axis);
}

/* An axis of size 1 that is repeated counts as broadcast. */
op_reach graft_op_reach_tile(const graft_node *node, op_operand at) {
    int64_t size = node->inputs[0]->shape[at.axis];
    return onto_if(size == 1 || size == node->outputs[0]->shape[at.axis], at.axis);
}

op_reach graft_op_reach_pixels(const graft_node *node, op_operand at) {
    bool to_frame = graft_attr_int(node, "to_frame");
    const graft_tensor *image = to_frame ? node->inputs[0] : node->outputs[0];
    int rows = image->rank - (graft_attr_int(node, "channel_axis") == -1 ? 3 : 2);
    int in_frame = to_frame ? at.axis - rows : at.axis;
    return onto_if(in_frame == 0 || in_frame == 1, to_frame ? in_frame : rows + in_frame);
}
