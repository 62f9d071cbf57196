/* Between floats and scaled integers. */
#include "resolve.h"

#include <inttypes.h>

enum { X, SCALE, ZERO_POINT };

static const graft_attr_spec specs[] = {
    {.name = "axis", .type = GRAFT_ATTR_INT, .default_number = 1},
    {.name = "block", .type = GRAFT_ATTR_INT},
    {.name = "to", .type = GRAFT_ATTR_STRING, .choices = "u8|i8"}, /* quantize alone */
};

static bool is_single(const graft_tensor *tensor) {
    return !tensor || graft_op_elements(tensor, 0) == 1;
}

/* Checks which elements each scale covers, and sets an output of `dtype`. */
static graft_status resolve_scales(const graft_node *node, graft_dtype dtype, op_resolved *resolved,
                                   graft_reason *reason) {
    const graft_tensor *scale = graft_node_input(node, SCALE);
    const graft_tensor *zero_point = graft_node_input(node, ZERO_POINT);
    op_shape shape = graft_op_shape_of(node->inputs[X]);
    int axis = 0;
    int64_t block = 0;
    OP_REQUIRE(scale || !zero_point, NULL, "zero_point is given without scale");
    OP_TRY(graft_op_check_range(graft_attr_find(node, "block"), 0, INT64_MAX, reason));
    if (scale)
        OP_TRY(graft_op_check_type(scale, "scale", OP_FLOATS, reason));
    if (is_single(scale)) {
        OP_REQUIRE(is_single(zero_point), NULL,
                   "zero_point has shape %s, but scale is a single number",
                   OP_SHAPE_TEXT(zero_point));
    } else {
        OP_TRY(graft_op_read_axis(node, &axis, reason));
        int64_t size = shape.sizes[axis];
        op_shape wanted = {1, {size}};
        block = graft_attr_int(node, "block");
        if (block) {
            wanted = shape;
            wanted.sizes[axis] = size / block + (size % block != 0);
        }
        OP_TRY(graft_op_check_sizes(scale, "scale", &wanted, reason));
        OP_TRY(graft_op_check_sizes(zero_point, "zero_point", &wanted, reason));
    }
    graft_op_put_int(resolved, "axis", axis, 0);
    graft_op_put_int(resolved, "block", block, 0);
    return graft_op_set_output(node, dtype, &shape, reason);
}

static graft_status resolve_quantize(const graft_node *node, op_resolved *resolved,
                                     graft_reason *reason) {
    const graft_tensor *zero_point = graft_node_input(node, ZERO_POINT);
    graft_dtype to = graft_op_read_dtype(node, "to");
    uint32_t types = graft_attr_find(node, "to")->is_default ? OP_BYTES : GRAFT_BIT(to);
    OP_TRY(graft_op_check_type(node->inputs[X], "the input", OP_FLOATS, reason));
    if (zero_point)
        OP_TRY(graft_op_check_type(zero_point, "zero_point", types, reason));
    return resolve_scales(node, zero_point ? zero_point->dtype : to, resolved, reason);
}

static op_numerics quantize_numerics(const graft_node *node) {
    (void)node;
    return (op_numerics){OP_BOUNDS, {OP_STEP, OP_STEP}};
}

const op_def graft_op_quantize = {.name = "quantize",
                                  .reach = graft_op_reach_per_channel,
                                  OP_INPUTS(2, 3),
                                  OP_ATTRS(specs),
                                  .traits = OP_CONVERTS | OP_QUANTIZES,
                                  .numerics = quantize_numerics,
                                  .resolve = resolve_quantize};

static graft_status resolve_dequantize(const graft_node *node, op_resolved *resolved,
                                       graft_reason *reason) {
    const graft_tensor *x = node->inputs[X];
    const graft_tensor *scale = graft_node_input(node, SCALE);
    const graft_tensor *zero_point = graft_node_input(node, ZERO_POINT);
    OP_TRY(graft_op_check_type(x, "the input",
                               OP_BYTES | GRAFT_BIT(GRAFT_I32) | GRAFT_BIT(GRAFT_F16), reason));
    if (zero_point)
        OP_TRY(graft_op_check_type(zero_point, "zero_point", GRAFT_BIT(x->dtype), reason));
    return resolve_scales(node, scale ? scale->dtype : GRAFT_F32, resolved, reason);
}

/* Without a scale, or with one of 1, the results are still the integers. */
static op_numerics dequantize_numerics(const graft_node *node) {
    const graft_tensor *scale = graft_node_input(node, SCALE);
    bool unscaled = !scale || (scale->data && scale->dtype == GRAFT_F32 &&
                               graft_op_elements(scale, 0) && *(const float *)scale->data == 1);
    bool whole = unscaled && node->inputs[X]->dtype != GRAFT_F16;
    return (op_numerics){.range = whole ? OP_COUNTS : OP_KEEPS};
}

const op_def graft_op_dequantize = {.name = "dequantize",
                                    .reach = graft_op_reach_per_channel,
                                    OP_INPUTS(1, 3),
                                    .attrs = specs,
                                    .attr_count = OP_COUNT(specs) - 1,
                                    .traits = OP_CONVERTS | OP_NEVER_FOLDED | OP_DEQUANTIZES,
                                    .numerics = dequantize_numerics,
                                    .resolve = resolve_dequantize};
