/* The list of ops. */
#include "resolve.h"

static const op_def *const ops[] = {
    &graft_op_conv,           &graft_op_matmul,    &graft_op_unary,      &graft_op_binary,
    &graft_op_where,          &graft_op_cast,      &graft_op_pool,       &graft_op_reduce,
    &graft_op_argmax,         &graft_op_softmax,   &graft_op_batch_norm, &graft_op_group_norm,
    &graft_op_layer_norm,     &graft_op_resize,    &graft_op_pad,        &graft_op_depth_to_space,
    &graft_op_space_to_depth, &graft_op_transpose, &graft_op_concat,     &graft_op_slice,
    &graft_op_gather,         &graft_op_tile,      &graft_op_expand,     &graft_op_range,
    &graft_op_identity,       &graft_op_reshape,   &graft_op_flatten,    &graft_op_squeeze,
    &graft_op_unsqueeze,      &graft_op_shape};

const op_def *graft_op_at(size_t index) {
    return index < OP_COUNT(ops) ? ops[index] : NULL;
}

const op_def *graft_op_find(const char *name, const char **function) {
    *function = NULL;
    for (size_t i = 0; i < OP_COUNT(ops); i++)
        if (strcmp(ops[i]->name, name) == 0)
            return ops[i];
    return graft_op_find_function(name, function);
}

static double elements_from(const graft_tensor *tensor, int axis) {
    return (double)graft_op_product(tensor->shape + axis, tensor->rank - axis);
}

/* The inputs that one output blends: the product of the filter's width on each resampled axis. */
static double resize_taps(const graft_node *node) {
    const graft_tensor *x = node->inputs[0];
    const char *mode = graft_attr_string(node, "mode");
    const double *scales = graft_attr_floats(node, "scales");
    const double *roi = graft_attr_floats(node, "roi");
    double taps = 1;
    for (int axis = 0; strcmp(mode, "nearest") != 0 && axis < x->rank; axis++) {
        double width = strcmp(mode, "cubic") == 0 ? 4 : 2;
        if (graft_attr_int(node, "antialias") && scales[axis] > 0 && scales[axis] < 1)
            width /= scales[axis];
        if (scales[axis] != 1 || roi[axis] != 0 || roi[x->rank + axis] != 1)
            taps *= width;
    }
    return taps;
}

double graft_op_flops(const graft_node *node) {
    double outputs = elements_from(node->outputs[0], 0);
    if (strcmp(node->op, "conv") == 0) {
        bool transposed = graft_attr_int(node, "transposed");
        double uses = transposed ? elements_from(node->inputs[0], 0) : outputs;
        return 2 * uses * elements_from(node->inputs[1], 1);
    }
    if (strcmp(node->op, "matmul") == 0) {
        const graft_tensor *a = node->inputs[0];
        return 2 * outputs * (double)a->shape[a->rank - 1 - graft_attr_int(node, "transpose_a")];
    }
    if (strcmp(node->op, "resize") == 0)
        return outputs * resize_taps(node);
    if (strcmp(node->op, "pool") == 0) {
        const graft_tensor *x = node->inputs[0];
        const int64_t *kernel = graft_attr_ints(node, "kernel");
        for (int axis = 2; axis < x->rank; axis++)
            outputs *= (double)op_clamp(kernel[axis - 2], 0, x->shape[axis]);
    }
    return outputs;
}
