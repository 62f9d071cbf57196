/* The list of ops. */
#include "resolve.h"

/* clang-format off */
#define OPS(X) \
    X(conv) X(matmul) X(unary) X(binary) X(where) X(cast) X(pool) X(reduce) X(argmax) X(softmax) \
    X(batch_norm) X(group_norm) X(layer_norm) X(resize) X(pad) X(depth_to_space) \
    X(space_to_depth) X(transpose) X(concat) X(slice) X(gather) X(tile) X(expand) X(range) \
    X(recurrent) X(dft) X(quantize) X(dequantize) X(random) X(top_k) X(cumsum) X(grid_sample) \
    X(roi_align) X(nonzero) X(non_max_suppression) X(gather_elements) X(scatter) \
    X(identity) X(reshape) X(flatten) X(squeeze) X(unsqueeze) X(shape) X(select)
/* clang-format on */

#define AS_DECLARATION(name) extern const op_def graft_op_##name;
#define AS_ENTRY(name) &graft_op_##name,

OPS(AS_DECLARATION)
static const op_def *const ops[] = {OPS(AS_ENTRY)};

const op_def graft_op_convert = {.name = "convert", .traits = OP_CONVERTS, OP_INPUTS(1, 1)};
const op_def graft_op_pixels = {.name = "pixels",
                                .reach = graft_op_reach_pixels,
                                .traits = OP_CONVERTS | OP_NEVER_FOLDED,
                                OP_INPUTS(1, 1)};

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

double graft_op_flops(const op_def *op, const graft_node *node) {
    return op->flops ? op->flops(node) : graft_op_elements(node->outputs[0], 0);
}
