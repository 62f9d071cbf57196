/* Reductions, softmax and the normalisations. */
#include "resolve.h"

#include <inttypes.h>
#include <math.h>

#define KEEP_DIMS_SPEC                                                                             \
    { .name = "keep_dims", .type = GRAFT_ATTR_BOOL, .default_number = 1 }
#define LAST_AXIS_SPEC                                                                             \
    { .name = "axis", .type = GRAFT_ATTR_INT, .default_number = -1 }
#define EPSILON_SPEC                                                                               \
    { .name = "epsilon", .type = GRAFT_ATTR_FLOAT, .default_number = 1e-5 }

static graft_status reduced_output(const graft_node *node, const bool *reduced, graft_dtype dtype,
                                   graft_reason *reason) {
    const graft_tensor *x = node->inputs[0];
    op_shape shape = {0};
    for (int axis = 0; axis < x->rank; axis++)
        if (!reduced[axis] || graft_attr_int(node, "keep_dims"))
            shape.sizes[shape.rank++] = reduced[axis] ? 1 : x->shape[axis];
    return graft_op_set_output(node, dtype, &shape, reason);
}

static const graft_attr_spec reduce_specs[] = {
    {.name = "function",
     .type = GRAFT_ATTR_STRING,
     .required = true,
     .choices = "sum|mean|max|min|prod|l2"},
    {.name = "axes", .type = GRAFT_ATTR_INTS},
    {.name = "empty_means_none", .type = GRAFT_ATTR_BOOL},
    KEEP_DIMS_SPEC,
};

static graft_status resolve_reduce(const graft_node *node, op_resolved *resolved,
                                   graft_reason *reason) {
    const graft_tensor *x = node->inputs[0];
    bool picks = op_string_is(node, "function", "max") || op_string_is(node, "function", "min");
    op_axes axes = {0};
    OP_TRY(graft_op_check_data(node, 0, picks ? OP_ANY_TYPE : OP_NUMBERS, reason));
    if (graft_attr_find(node, "axes")->count || !graft_attr_int(node, "empty_means_none"))
        OP_TRY(graft_op_read_axes(node, "axes", x->rank, &axes, reason));
    int64_t ascending[GRAFT_MAX_RANK] = {0};
    size_t count = 0;
    for (int axis = 0; axis < x->rank; axis++)
        if (axes.has[axis])
            ascending[count++] = axis;
    graft_op_keep(resolved, node, reduce_specs, "function");
    graft_op_put_ints(resolved, "axes", ascending, count, OP_REQUIRED);
    graft_op_keep(resolved, node, reduce_specs, "keep_dims");
    return reduced_output(node, axes.has, x->dtype, reason);
}

static op_numerics reduce_numerics(const graft_node *node) {
    enum { FEW_TERMS = 16 };
    if (op_string_is(node, "function", "max") || op_string_is(node, "function", "min"))
        return (op_numerics){.range = OP_MOVES};
    if (op_string_is(node, "function", "prod"))
        return (op_numerics){.range = OP_GROWS};
    bool few =
        graft_element_count(node->inputs[0]) <= FEW_TERMS * graft_element_count(node->outputs[0]);
    return (op_numerics){.range =
                             few || op_string_is(node, "function", "mean") ? OP_AVERAGES : OP_SUMS};
}

const op_def graft_op_reduce = {.name = "reduce",
                                .reach = graft_op_reach_reduce,
                                OP_INPUTS(1, 1),
                                OP_ATTRS(reduce_specs),
                                .parameters = {"axes"},
                                .numerics = reduce_numerics,
                                .traits = OP_SUMS_FLOATS,
                                .resolve = resolve_reduce};

static const graft_attr_spec argmax_specs[] = {
    {.name = "axis", .type = GRAFT_ATTR_INT},
    KEEP_DIMS_SPEC,
    {.name = "select_last", .type = GRAFT_ATTR_BOOL},
    {.name = "largest", .type = GRAFT_ATTR_BOOL, .default_number = 1},
};

static graft_status resolve_argmax(const graft_node *node, op_resolved *resolved,
                                   graft_reason *reason) {
    int axis = 0;
    OP_TRY(graft_op_check_data(node, 0, OP_NUMBERS, reason));
    OP_TRY(graft_op_read_axis(node, &axis, reason));
    OP_REQUIRE(node->inputs[0]->shape[axis] > 0, "axis", "axis %d of shape %s is empty", axis,
               OP_SHAPE_TEXT(node->inputs[0]));
    graft_op_put_int(resolved, "axis", axis, 0);
    graft_op_keep(resolved, node, argmax_specs, "keep_dims");
    graft_op_keep(resolved, node, argmax_specs, "select_last");
    graft_op_keep(resolved, node, argmax_specs, "largest");
    bool reduced[GRAFT_MAX_RANK] = {false};
    reduced[axis] = true;
    return reduced_output(node, reduced, GRAFT_I64, reason);
}

const op_def graft_op_argmax = {.name = "argmax",
                                .reach = graft_op_reach_beside_axis,
                                OP_INPUTS(1, 1),
                                OP_ATTRS(argmax_specs),
                                .resolve = resolve_argmax};

static graft_status put_axis(const graft_node *node, op_resolved *resolved, graft_reason *reason) {
    int axis = 0;
    OP_TRY(graft_op_read_axis(node, &axis, reason));
    graft_op_put_int(resolved, "axis", axis, OP_REQUIRED);
    return GRAFT_OK;
}

static const graft_attr_spec cumsum_specs[] = {
    {.name = "axis", .type = GRAFT_ATTR_INT, .required = true},
    {.name = "exclusive", .type = GRAFT_ATTR_BOOL},
    {.name = "reverse", .type = GRAFT_ATTR_BOOL},
};

static graft_status resolve_cumsum(const graft_node *node, op_resolved *resolved,
                                   graft_reason *reason) {
    OP_TRY(graft_op_check_data(node, 0, OP_NUMBERS, reason));
    OP_TRY(put_axis(node, resolved, reason));
    graft_op_keep(resolved, node, cumsum_specs, "exclusive");
    graft_op_keep(resolved, node, cumsum_specs, "reverse");
    return graft_op_same_output(node, reason);
}

const op_def graft_op_cumsum = {.name = "cumsum",
                                .reach = graft_op_reach_beside_axis,
                                OP_INPUTS(1, 1),
                                OP_ATTRS(cumsum_specs),
                                .parameters = {"axis"},
                                .range = OP_SUMS,
                                .traits = OP_SUMS_FLOATS,
                                .resolve = resolve_cumsum};

static const graft_attr_spec softmax_specs[] = {
    LAST_AXIS_SPEC,
    {.name = "log", .type = GRAFT_ATTR_BOOL},
};

static graft_status resolve_softmax(const graft_node *node, op_resolved *resolved,
                                    graft_reason *reason) {
    OP_TRY(graft_op_check_data(node, 0, OP_FLOATS, reason));
    OP_TRY(put_axis(node, resolved, reason));
    graft_op_keep(resolved, node, softmax_specs, "log");
    return graft_op_same_output(node, reason);
}

/* The logarithm of a masked element is as large as the mask. */
static op_numerics softmax_numerics(const graft_node *node) {
    return (op_numerics){.range = graft_attr_int(node, "log") ? OP_AVERAGES : OP_NORMALISES};
}

const op_def graft_op_softmax = {.name = "softmax",
                                 .reach = graft_op_reach_beside_axis,
                                 OP_INPUTS(1, 1),
                                 OP_ATTRS(softmax_specs),
                                 .numerics = softmax_numerics,
                                 .resolve = resolve_softmax};

static const char *const norm_inputs[] = {"the input", "scale", "bias", "mean", "variance"};

static graft_status check_per_channel(const graft_node *node, graft_reason *reason) {
    const graft_tensor *x = node->inputs[0];
    OP_TRY(graft_op_check_rank(x, norm_inputs[0], 2, GRAFT_MAX_RANK, reason));
    for (size_t i = 1; i < OP_COUNT(norm_inputs); i++)
        OP_TRY(
            graft_op_check_vector(graft_node_input(node, i), norm_inputs[i], x->shape[1], reason));
    return GRAFT_OK;
}

static graft_status finish_norm(const graft_node *node, const graft_attr_spec *specs,
                                op_resolved *resolved, graft_reason *reason) {
    double epsilon = graft_attr_float(node, "epsilon");
    OP_TRY(graft_op_check_data(node, 0, OP_FLOATS, reason));
    OP_REQUIRE(epsilon >= 0 && isfinite(epsilon), "epsilon",
               "epsilon is %g, but must be finite and not negative", epsilon);
    graft_op_keep(resolved, node, specs, "epsilon");
    return graft_op_same_output(node, reason);
}

static const graft_attr_spec batch_norm_specs[] = {EPSILON_SPEC};

static graft_status resolve_batch_norm(const graft_node *node, op_resolved *resolved,
                                       graft_reason *reason) {
    OP_TRY(check_per_channel(node, reason));
    return finish_norm(node, batch_norm_specs, resolved, reason);
}

const op_def graft_op_batch_norm = {.name = "batch_norm",
                                    .reach = graft_op_reach_per_channel,
                                    OP_INPUTS(5, 5),
                                    OP_ATTRS(batch_norm_specs),
                                    .range = OP_BOUNDS,
                                    .channels = OP_CHANNELS_FIRST,
                                    .traits = OP_SUMS_FLOATS,
                                    .resolve = resolve_batch_norm};

static const graft_attr_spec group_norm_specs[] = {
    {.name = "groups", .type = GRAFT_ATTR_INT},
    EPSILON_SPEC,
};

static graft_status resolve_group_norm(const graft_node *node, op_resolved *resolved,
                                       graft_reason *reason) {
    OP_TRY(check_per_channel(node, reason));
    OP_TRY(graft_op_check_range(graft_attr_find(node, "groups"), 0, INT64_MAX, reason));
    int64_t channels = node->inputs[0]->shape[1];
    int64_t groups = graft_attr_int(node, "groups");
    OP_REQUIRE(!groups || channels % groups == 0, "groups",
               "groups is %" PRId64 ", which does not divide the %" PRId64 " channels", groups,
               channels);
    graft_op_put_int(resolved, "groups", groups ? groups : channels, OP_REQUIRED);
    return finish_norm(node, group_norm_specs, resolved, reason);
}

const op_def graft_op_group_norm = {.name = "group_norm",
                                    .reach = graft_op_reach_batch,
                                    OP_INPUTS(1, 3),
                                    OP_ATTRS(group_norm_specs),
                                    .range = OP_NORMALISES,
                                    .channels = OP_CHANNELS_FIRST,
                                    .traits = OP_SUMS_FLOATS,
                                    .resolve = resolve_group_norm};

static const graft_attr_spec layer_norm_specs[] = {LAST_AXIS_SPEC, EPSILON_SPEC};

static graft_status resolve_layer_norm(const graft_node *node, op_resolved *resolved,
                                       graft_reason *reason) {
    op_shape shape = graft_op_shape_of(node->inputs[0]);
    OP_TRY(put_axis(node, resolved, reason));
    OP_TRY(graft_op_check_fits(graft_node_input(node, 1), "scale", &shape, reason));
    OP_TRY(graft_op_check_fits(graft_node_input(node, 2), "bias", &shape, reason));
    return finish_norm(node, layer_norm_specs, resolved, reason);
}

const op_def graft_op_layer_norm = {.name = "layer_norm",
                                    .reach = graft_op_reach_layer_norm,
                                    OP_INPUTS(1, 3),
                                    OP_ATTRS(layer_norm_specs),
                                    .range = OP_NORMALISES,
                                    .traits = OP_SUMS_FLOATS,
                                    .resolve = resolve_layer_norm};
