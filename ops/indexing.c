/* Ops that read or write by indices along one axis. */
#include "resolve.h"

/* Checks the indices, resolves `axis`, and gives the shape of what they pick: whole slices of the
 * input, or single elements. */
static graft_status resolve_indices(const graft_node *node, bool slices, op_resolved *resolved,
                                    op_shape *picked, graft_reason *reason) {
    const graft_tensor *x = node->inputs[0];
    const graft_tensor *indices = node->inputs[1];
    int along = 0;
    OP_TRY(graft_op_check_type(indices, "indices", OP_INDICES, reason));
    OP_TRY(graft_op_read_axis(node, &along, reason));
    graft_op_put_int(resolved, "axis", along, 0);
    if (!slices) {
        OP_TRY(graft_op_check_rank(indices, "indices", x->rank, x->rank, reason));
        for (int axis = 0; axis < x->rank; axis++)
            OP_REQUIRE(axis == along || indices->shape[axis] <= x->shape[axis], NULL,
                       "indices has shape %s, which on axis %d is larger than the input's %s",
                       OP_SHAPE_TEXT(indices), axis, OP_SHAPE_TEXT(x));
        *picked = graft_op_shape_of(indices);
        return GRAFT_OK;
    }
    OP_REQUIRE(x->rank - 1 + indices->rank <= GRAFT_MAX_RANK, NULL,
               "the output would have %d axes, but the most is %d", x->rank - 1 + indices->rank,
               GRAFT_MAX_RANK);
    *picked = (op_shape){0};
    for (int axis = 0; axis < x->rank; axis++) {
        if (axis != along)
            picked->sizes[picked->rank++] = x->shape[axis];
        for (int inner = 0; axis == along && inner < indices->rank; inner++)
            picked->sizes[picked->rank++] = indices->shape[inner];
    }
    return GRAFT_OK;
}

static const graft_attr_spec gather_specs[] = {{.name = "axis", .type = GRAFT_ATTR_INT}};

static graft_status resolve_gather(const graft_node *node, op_resolved *resolved,
                                   graft_reason *reason) {
    op_shape shape;
    OP_TRY(resolve_indices(node, strcmp(node->op, "gather") == 0, resolved, &shape, reason));
    return graft_op_set_output(node, node->inputs[0]->dtype, &shape, reason);
}

const op_def graft_op_gather = {.name = "gather",
                                .reach = graft_op_reach_gather,
                                OP_INPUTS(2, 2),
                                OP_ATTRS(gather_specs),
                                .resolve = resolve_gather};

const op_def graft_op_gather_elements = {.name = "gather_elements",
                                         .reach = graft_op_reach_beside_axis,
                                         OP_INPUTS(2, 2),
                                         OP_ATTRS(gather_specs),
                                         .resolve = resolve_gather};

static const graft_attr_spec scatter_specs[] = {
    {.name = "axis", .type = GRAFT_ATTR_INT},
    {.name = "slices", .type = GRAFT_ATTR_BOOL},
    {.name = "reduction", .type = GRAFT_ATTR_STRING, .choices = "none|add|mul|min|max"},
};

static graft_status resolve_scatter(const graft_node *node, op_resolved *resolved,
                                    graft_reason *reason) {
    const graft_tensor *x = node->inputs[0];
    bool replaces = op_string_is(node, "reduction", "none");
    op_shape picked;
    OP_TRY(graft_op_check_type(x, "the input", replaces ? OP_ANY_TYPE : OP_NUMBERS, reason));
    OP_TRY(resolve_indices(node, graft_attr_int(node, "slices"), resolved, &picked, reason));
    OP_TRY(graft_op_check_type(node->inputs[2], "updates", GRAFT_BIT(x->dtype), reason));
    OP_TRY(graft_op_check_sizes(node->inputs[2], "updates", &picked, reason));
    graft_op_keep(resolved, node, scatter_specs, "slices");
    graft_op_keep(resolved, node, scatter_specs, "reduction");
    return graft_op_same_output(node, reason);
}

static op_numerics scatter_numerics(const graft_node *node) {
    return (op_numerics){.range = op_string_is(node, "reduction", "add")   ? OP_SUMS
                                  : op_string_is(node, "reduction", "mul") ? OP_GROWS
                                                                           : OP_MOVES};
}

const op_def graft_op_scatter = {.name = "scatter",
                                 OP_INPUTS(3, 3),
                                 OP_ATTRS(scatter_specs),
                                 .numerics = scatter_numerics,
                                 .resolve = resolve_scatter};
