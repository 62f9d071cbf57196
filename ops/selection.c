/* Ops that choose among elements by their values. */
#include "resolve.h"

#include <inttypes.h>
#include <math.h>

enum { BOX_NUMBERS = 4, SELECTION_NUMBERS = 3 };

/* Numbers that f16 rounds together would be chosen differently. */
static op_numerics selection_numerics(const graft_node *node) {
    (void)node;
    return (op_numerics){OP_MOVES, {OP_STEP, OP_STEP}};
}

static const graft_attr_spec top_k_specs[] = {
    {.name = "k", .type = GRAFT_ATTR_INT, .required = true},
    {.name = "axis", .type = GRAFT_ATTR_INT, .default_number = -1},
    {.name = "largest", .type = GRAFT_ATTR_BOOL, .default_number = 1},
};

static graft_status resolve_top_k(const graft_node *node, op_resolved *resolved,
                                  graft_reason *reason) {
    op_shape shape = graft_op_shape_of(node->inputs[0]);
    int axis = 0;
    OP_TRY(graft_op_check_data(node, 0, OP_NUMBERS, reason));
    OP_TRY(graft_op_read_axis(node, &axis, reason));
    OP_TRY(graft_op_check_range(graft_attr_find(node, "k"), 0, shape.sizes[axis], reason));
    graft_op_keep(resolved, node, top_k_specs, "k");
    graft_op_put_int(resolved, "axis", axis, OP_REQUIRED);
    graft_op_keep(resolved, node, top_k_specs, "largest");
    shape.sizes[axis] = graft_attr_int(node, "k");
    OP_TRY(graft_op_set_output(node, node->inputs[0]->dtype, &shape, reason));
    return graft_op_set_output_at(node, 1, GRAFT_I64, &shape, reason);
}

const op_def graft_op_top_k = {.name = "top_k",
                               .reach = graft_op_reach_beside_axis,
                               OP_INPUTS(1, 1),
                               .extra_outputs = 1,
                               OP_ATTRS(top_k_specs),
                               .parameters = {"k"},
                               .numerics = selection_numerics,
                               .resolve = resolve_top_k};

static graft_status set_padded_and_count(const graft_node *node, int64_t rows, int64_t columns,
                                         graft_reason *reason) {
    OP_TRY(graft_op_set_output(node, GRAFT_I64, &(op_shape){2, {rows, columns}}, reason));
    return graft_op_set_output_at(node, 1, GRAFT_I64, &(op_shape){1, {1}}, reason);
}

static graft_status resolve_nonzero(const graft_node *node, op_resolved *resolved,
                                    graft_reason *reason) {
    (void)resolved;
    const graft_tensor *x = node->inputs[0];
    return set_padded_and_count(node, x->rank, graft_op_product(x->shape, x->rank), reason);
}

const op_def graft_op_nonzero = {.name = "nonzero",
                                 OP_INPUTS(1, 1),
                                 .extra_outputs = 1,
                                 .traits = OP_COUNTS_DATA,
                                 .numerics = selection_numerics,
                                 .channels = OP_CHANNELS_UNKNOWN,
                                 .resolve = resolve_nonzero};

static const graft_attr_spec suppression_specs[] = {
    {.name = "max_per_class", .type = GRAFT_ATTR_INT},
    {.name = "iou_threshold", .type = GRAFT_ATTR_FLOAT},
    {.name = "score_threshold", .type = GRAFT_ATTR_FLOAT, .default_number = -INFINITY},
    {.name = "center_point_box", .type = GRAFT_ATTR_BOOL},
};

static graft_status resolve_suppression(const graft_node *node, op_resolved *resolved,
                                        graft_reason *reason) {
    const graft_tensor *scores = node->inputs[1];
    double overlap = graft_attr_float(node, "iou_threshold");
    OP_TRY(graft_op_check_data(node, 0, OP_FLOATS, reason));
    OP_TRY(graft_op_check_rank(scores, "scores", 3, 3, reason));
    op_shape boxes = {3, {scores->shape[0], scores->shape[2], BOX_NUMBERS}};
    OP_TRY(graft_op_check_sizes(node->inputs[0], "boxes", &boxes, reason));
    OP_REQUIRE(overlap >= 0 && overlap <= 1, "iou_threshold",
               "iou_threshold is %g, but must be in 0..1", overlap);
    OP_REQUIRE(!isnan(graft_attr_float(node, "score_threshold")), "score_threshold",
               "score_threshold is NaN");
    int64_t most = op_clamp(graft_attr_int(node, "max_per_class"), 0, scores->shape[2]);
    graft_op_put_int(resolved, "max_per_class", most, 0);
    for (size_t i = 1; i < OP_COUNT(suppression_specs); i++)
        graft_op_keep(resolved, node, suppression_specs, suppression_specs[i].name);
    return set_padded_and_count(node, graft_op_multiply(graft_op_product(scores->shape, 2), most),
                                SELECTION_NUMBERS, reason);
}

/* At worst, each box meets each that was taken. */
static double suppression_flops(const graft_node *node) {
    return graft_op_elements(node->inputs[1], 0) * (double)graft_attr_int(node, "max_per_class");
}

const op_def graft_op_non_max_suppression = {
    .name = "non_max_suppression",
    OP_INPUTS(2, 2),
    .extra_outputs = 1,
    OP_ATTRS(suppression_specs),
    .parameters = {"max_per_class", "iou_threshold", "score_threshold"},
    .traits = OP_COUNTS_DATA,
    .numerics = selection_numerics,
    .channels = OP_CHANNELS_UNKNOWN,
    .flops = suppression_flops,
    .resolve = resolve_suppression};
