/* Ops that move no data: the views, and shape. */
#include "resolve.h"

#include <inttypes.h>

static graft_status resolve_identity(const graft_node *node, op_resolved *resolved,
                                     graft_reason *reason) {
    (void)resolved;
    return graft_op_same_output(node, reason);
}

const op_def graft_op_identity = {.name = "identity",
                                  .reach = graft_op_reach_view,
                                  .kind = OP_VIEW,
                                  OP_INPUTS(1, 1),
                                  .resolve = resolve_identity};

static const graft_attr_spec reshape_specs[] = {
    {.name = "shape", .type = GRAFT_ATTR_INTS, .required = true},
    {.name = "allow_zero", .type = GRAFT_ATTR_BOOL},
};

static graft_status resolve_reshape(const graft_node *node, op_resolved *resolved,
                                    graft_reason *reason) {
    (void)resolved;
    const graft_tensor *x = node->inputs[0];
    const graft_attr *wanted = graft_attr_find(node, "shape");
    OP_TRY(graft_op_check_shape(wanted, -1, reason));
    op_shape shape = {.rank = (int)wanted->count};
    int inferred = -1;
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t size = wanted->ints[axis];
        if (size == -1) {
            OP_REQUIRE(inferred < 0, "shape", "shape is %s, but only one size may be -1",
                       OP_LIST_TEXT(wanted));
            inferred = axis;
            size = 1;
        } else if (size == 0 && !graft_attr_int(node, "allow_zero")) {
            OP_REQUIRE(axis < x->rank, "shape", "shape is %s, but %s has no axis %d to copy",
                       OP_LIST_TEXT(wanted), OP_SHAPE_TEXT(x), axis);
            size = x->shape[axis];
        }
        shape.sizes[axis] = size;
    }
    int64_t total = graft_op_product(x->shape, x->rank);
    int64_t known = graft_op_product(shape.sizes, shape.rank);
    OP_REQUIRE(inferred < 0 ? known == total : known && total % known == 0, "shape",
               "shape is %s, which does not fit the %" PRId64 " elements of %s",
               OP_LIST_TEXT(wanted), total, OP_SHAPE_TEXT(x));
    if (inferred >= 0)
        shape.sizes[inferred] = total / known;
    return graft_op_set_output(node, x->dtype, &shape, reason);
}

const op_def graft_op_reshape = {.name = "reshape",
                                 .reach = graft_op_reach_view,
                                 .kind = OP_VIEW,
                                 OP_INPUTS(1, 1),
                                 OP_ATTRS(reshape_specs),
                                 .parameters = {"shape"},
                                 .channels = OP_CHANNELS_UNKNOWN,
                                 .resolve = resolve_reshape};

static const graft_attr_spec flatten_specs[] = {
    {.name = "axis", .type = GRAFT_ATTR_INT, .default_number = 1}};

static graft_status resolve_flatten(const graft_node *node, op_resolved *resolved,
                                    graft_reason *reason) {
    (void)resolved;
    const graft_tensor *x = node->inputs[0];
    int axis = x->rank;
    if (graft_attr_int(node, "axis") != x->rank)
        OP_TRY(graft_op_read_axis(node, &axis, reason));
    op_shape shape = {
        2, {graft_op_product(x->shape, axis), graft_op_product(x->shape + axis, x->rank - axis)}};
    return graft_op_set_output(node, x->dtype, &shape, reason);
}

const op_def graft_op_flatten = {.name = "flatten",
                                 .reach = graft_op_reach_view,
                                 .kind = OP_VIEW,
                                 OP_INPUTS(1, 1),
                                 OP_ATTRS(flatten_specs),
                                 .channels = OP_CHANNELS_UNKNOWN,
                                 .resolve = resolve_flatten};

static const graft_attr_spec squeeze_specs[] = {{.name = "axes", .type = GRAFT_ATTR_INTS}};

static graft_status resolve_squeeze(const graft_node *node, op_resolved *resolved,
                                    graft_reason *reason) {
    (void)resolved;
    const graft_tensor *x = node->inputs[0];
    op_shape shape = {0};
    op_axes axes;
    OP_TRY(graft_op_read_axes(node, "axes", x->rank, &axes, reason));
    for (int axis = 0; axis < x->rank; axis++) {
        if (axes.has[axis] && x->shape[axis] == 1)
            continue;
        OP_REQUIRE(!axes.has[axis] || !graft_attr_find(node, "axes")->count, "axes",
                   "axis %d of %s does not have size 1", axis, OP_SHAPE_TEXT(x));
        shape.sizes[shape.rank++] = x->shape[axis];
    }
    return graft_op_set_output(node, x->dtype, &shape, reason);
}

const op_def graft_op_squeeze = {.name = "squeeze",
                                 .reach = graft_op_reach_view,
                                 .kind = OP_VIEW,
                                 OP_INPUTS(1, 1),
                                 OP_ATTRS(squeeze_specs),
                                 .parameters = {"axes"},
                                 .resolve = resolve_squeeze};

static const graft_attr_spec unsqueeze_specs[] = {
    {.name = "axes", .type = GRAFT_ATTR_INTS, .required = true}};

static graft_status resolve_unsqueeze(const graft_node *node, op_resolved *resolved,
                                      graft_reason *reason) {
    (void)resolved;
    const graft_tensor *x = node->inputs[0];
    size_t added = graft_attr_find(node, "axes")->count;
    OP_REQUIRE(added <= (size_t)(GRAFT_MAX_RANK - x->rank), "axes",
               "the output would have %zu axes, but the most is %d", added + (size_t)x->rank,
               GRAFT_MAX_RANK);
    op_shape shape = {.rank = x->rank + (int)added};
    op_axes axes = {0};
    if (added)
        OP_TRY(graft_op_read_axes(node, "axes", shape.rank, &axes, reason));
    const int64_t *next = x->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.sizes[axis] = axes.has[axis] ? 1 : *next++;
    return graft_op_set_output(node, x->dtype, &shape, reason);
}

const op_def graft_op_unsqueeze = {.name = "unsqueeze",
                                   .reach = graft_op_reach_view,
                                   .kind = OP_VIEW,
                                   OP_INPUTS(1, 1),
                                   OP_ATTRS(unsqueeze_specs),
                                   .parameters = {"axes"},
                                   .resolve = resolve_unsqueeze};

static const graft_attr_spec shape_specs[] = {
    {.name = "start", .type = GRAFT_ATTR_INT},
    {.name = "end", .type = GRAFT_ATTR_INT, .default_number = GRAFT_MAX_RANK},
};

static int64_t clamped_axis(const graft_node *node, const char *name) {
    int64_t rank = node->inputs[0]->rank;
    int64_t axis = graft_attr_int(node, name);
    return op_clamp(axis < 0 ? axis + rank : axis, 0, rank);
}

static graft_status resolve_shape(const graft_node *node, op_resolved *resolved,
                                  graft_reason *reason) {
    int64_t start = clamped_axis(node, "start");
    int64_t count = op_clamp(clamped_axis(node, "end") - start, 0, GRAFT_MAX_RANK);
    graft_op_put_ints(resolved, "values", node->inputs[0]->shape + start, (size_t)count,
                      OP_REQUIRED);
    return graft_op_set_output(node, GRAFT_I64, &(op_shape){1, {count}}, reason);
}

const op_def graft_op_shape = {.name = "shape",
                               .kind = OP_SHAPE,
                               OP_INPUTS(1, 1),
                               OP_ATTRS(shape_specs),
                               .channels = OP_CHANNELS_UNKNOWN,
                               .resolve = resolve_shape};

/* The core has put the chosen value in the place of both. */
static graft_status resolve_select(const graft_node *node, op_resolved *resolved,
                                   graft_reason *reason) {
    (void)resolved;
    OP_TRY(graft_op_check_type(node->inputs[0], "condition", OP_BOOLS, reason));
    OP_REQUIRE(graft_op_elements(node->inputs[0], 0) == 1, NULL,
               "condition is %s, but must have one element", OP_SHAPE_TEXT(node->inputs[0]));
    op_shape shape = graft_op_shape_of(node->inputs[1]);
    return graft_op_set_output(node, node->inputs[1]->dtype, &shape, reason);
}

const op_def graft_op_select = {.name = "select",
                                .reach = graft_op_reach_view,
                                .kind = OP_SELECT,
                                OP_INPUTS(3, 3),
                                .resolve = resolve_select};
