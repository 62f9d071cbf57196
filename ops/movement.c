/* Ops that copy elements from place to place. */
#include "resolve.h"

#include <inttypes.h>

static const graft_attr_spec pad_specs[] = {
    {.name = "mode", .type = GRAFT_ATTR_STRING, .choices = "constant|reflect|edge|wrap"},
    {.name = "padding", .type = GRAFT_ATTR_INTS, .required = true},
    {.name = "value", .type = GRAFT_ATTR_FLOAT},
    {.name = "value_remainder", .type = GRAFT_ATTR_INT},
    {.name = "axes", .type = GRAFT_ATTR_INTS},
};

/* What a double lacks of an i64 value. */
static int64_t remainder_of(const graft_node *node) {
    const graft_attr *value = graft_attr_find(node, "value");
    const graft_attr *given = graft_attr_find(node, "value_remainder");
    if (node->inputs[0]->dtype != GRAFT_I64)
        return 0;
    if (!given->is_default || !value->ints || value->is_default)
        return given->ints[0];
    return value->ints[0] - (value->floats[0] < 0x1p63 ? (int64_t)value->floats[0] : INT64_MAX);
}

static graft_status resolve_pad(const graft_node *node, op_resolved *resolved,
                                graft_reason *reason) {
    const graft_attr *given = graft_attr_find(node, "padding");
    bool constant = op_string_is(node, "mode", "constant");
    op_shape shape = graft_op_shape_of(node->inputs[0]);
    int64_t padding[2 * GRAFT_MAX_RANK] = {0};
    op_axes axes;
    OP_TRY(graft_op_read_axes(node, "axes", shape.rank, &axes, reason));
    OP_TRY(graft_op_check_count(given, 2 * axes.count, reason));
    OP_TRY(graft_op_check_range(given, -OP_MAX_ELEMENTS, OP_MAX_ELEMENTS, reason));
    for (size_t i = 0; i < axes.count; i++) {
        int axis = axes.list[i];
        int64_t begin = padding[axis] = given->ints[i];
        int64_t end = padding[shape.rank + axis] = given->ints[axes.count + i];
        int64_t cropped = op_clamp(-begin, 0, INT64_MAX) + op_clamp(-end, 0, INT64_MAX);
        int64_t added = begin + end + cropped;
        int64_t kept = shape.sizes[axis] - cropped;
        OP_REQUIRE(kept >= 0, "padding",
                   "padding crops %" PRId64 " from axis %d, which has only %" PRId64, cropped, axis,
                   shape.sizes[axis]);
        OP_REQUIRE(constant || kept || !added, "mode",
                   "mode is %s, but axis %d has nothing to pad from",
                   graft_attr_string(node, "mode"), axis);
        shape.sizes[axis] = graft_op_add(kept, added);
    }
    double value = constant ? graft_attr_float(node, "value") : 0;
    graft_op_keep(resolved, node, pad_specs, "mode");
    graft_op_put_ints(resolved, "padding", padding, 2 * (size_t)shape.rank, OP_REQUIRED);
    graft_op_put_float(resolved, "value", value, value == 0);
    graft_op_put_int(resolved, "value_remainder", constant ? remainder_of(node) : 0, 0);
    return graft_op_set_output(node, node->inputs[0]->dtype, &shape, reason);
}

static bool pad_copies(const graft_node *node) {
    return graft_op_all_equal(node, "padding", 0);
}

const op_def graft_op_pad = {.name = "pad",
                             .reach = graft_op_reach_pad,
                             OP_INPUTS(1, 1),
                             OP_ATTRS(pad_specs),
                             .parameters = {"padding", "value", "axes"},
                             .fill = "value",
                             .traits = OP_PROLOGUE,
                             .copies = pad_copies,
                             .resolve = resolve_pad};

static const graft_attr_spec block_specs[] = {
    {.name = "block", .type = GRAFT_ATTR_INT, .required = true},
    {.name = "order", .type = GRAFT_ATTR_STRING, .choices = "dcr|crd"},
};

static graft_status resolve_blocks(const graft_node *node, bool to_space, op_resolved *resolved,
                                   graft_reason *reason) {
    const graft_tensor *x = node->inputs[0];
    op_shape shape = graft_op_shape_of(x);
    OP_TRY(graft_op_check_rank(x, "the input", 4, 4, reason));
    OP_TRY(graft_op_check_range(graft_attr_find(node, "block"), 1, INT32_MAX, reason));
    int64_t block = graft_attr_int(node, "block");
    for (int axis = 1; axis < x->rank; axis++) {
        int64_t factor = axis == 1 ? block * block : block;
        bool shrinks = (axis == 1) == to_space;
        OP_REQUIRE(!shrinks || x->shape[axis] % factor == 0, "block",
                   "block is %" PRId64 ", but %" PRId64 " does not divide axis %d of %s", block,
                   factor, axis, OP_SHAPE_TEXT(x));
        shape.sizes[axis] =
            shrinks ? x->shape[axis] / factor : graft_op_multiply(x->shape[axis], factor);
    }
    graft_op_keep(resolved, node, block_specs, "block");
    graft_op_keep(resolved, node, block_specs, "order");
    return graft_op_set_output(node, x->dtype, &shape, reason);
}

static graft_status resolve_depth_to_space(const graft_node *node, op_resolved *resolved,
                                           graft_reason *reason) {
    return resolve_blocks(node, true, resolved, reason);
}

static graft_status resolve_space_to_depth(const graft_node *node, op_resolved *resolved,
                                           graft_reason *reason) {
    return resolve_blocks(node, false, resolved, reason);
}

const op_def graft_op_depth_to_space = {.name = "depth_to_space",
                                        .reach = graft_op_reach_block,
                                        OP_INPUTS(1, 1),
                                        OP_ATTRS(block_specs),
                                        .channels = OP_CHANNELS_FIRST,
                                        .resolve = resolve_depth_to_space};
const op_def graft_op_space_to_depth = {.name = "space_to_depth",
                                        .reach = graft_op_reach_block,
                                        OP_INPUTS(1, 1),
                                        OP_ATTRS(block_specs),
                                        .channels = OP_CHANNELS_FIRST,
                                        .resolve = resolve_space_to_depth};

static const graft_attr_spec transpose_specs[] = {{.name = "perm", .type = GRAFT_ATTR_INTS}};

static graft_status resolve_transpose(const graft_node *node, op_resolved *resolved,
                                      graft_reason *reason) {
    const graft_tensor *x = node->inputs[0];
    const graft_attr *given = graft_attr_find(node, "perm");
    op_shape shape = {.rank = x->rank};
    int64_t perm[GRAFT_MAX_RANK] = {0};
    op_axes axes;
    if (given->count)
        OP_TRY(graft_op_check_count(given, (size_t)x->rank, reason));
    OP_TRY(graft_op_read_axes(node, "perm", x->rank, &axes, reason));
    for (int axis = 0; axis < x->rank; axis++) {
        perm[axis] = given->count ? axes.list[axis] : x->rank - 1 - axis;
        shape.sizes[axis] = x->shape[perm[axis]];
    }
    graft_op_put_ints(resolved, "perm", perm, (size_t)x->rank, OP_REQUIRED);
    return graft_op_set_output(node, x->dtype, &shape, reason);
}

const op_def graft_op_transpose = {.name = "transpose",
                                   .reach = graft_op_reach_transpose,
                                   OP_INPUTS(1, 1),
                                   OP_ATTRS(transpose_specs),
                                   .channels = OP_CHANNELS_PERMUTED,
                                   .resolve = resolve_transpose};

static const graft_attr_spec concat_specs[] = {
    {.name = "axis", .type = GRAFT_ATTR_INT, .required = true}};

static graft_status resolve_concat(const graft_node *node, op_resolved *resolved,
                                   graft_reason *reason) {
    const graft_tensor *first = node->inputs[0];
    op_shape shape = graft_op_shape_of(first);
    int along = 0;
    OP_TRY(graft_op_check_data(node, 0, OP_ANY_TYPE, reason));
    OP_TRY(graft_op_read_axis(node, &along, reason));
    for (size_t i = 1; i < node->input_count; i++) {
        const graft_tensor *part = node->inputs[i];
        bool fits = part->rank == first->rank;
        for (int axis = 0; fits && axis < first->rank; axis++)
            fits = axis == along || part->shape[axis] == first->shape[axis];
        OP_REQUIRE(fits, NULL,
                   "input %zu has shape %s and input 0 has %s, but only axis %d may differ", i,
                   OP_SHAPE_TEXT(part), OP_SHAPE_TEXT(first), along);
        shape.sizes[along] = graft_op_add(shape.sizes[along], part->shape[along]);
    }
    graft_op_put_int(resolved, "axis", along, OP_REQUIRED);
    return graft_op_set_output(node, first->dtype, &shape, reason);
}

const op_def graft_op_concat = {.name = "concat",
                                .reach = graft_op_reach_beside_axis,
                                OP_INPUTS(1, SIZE_MAX),
                                OP_ATTRS(concat_specs),
                                .traits = OP_CONCATENATES,
                                .copies = graft_op_always,
                                .resolve = resolve_concat};

static const graft_attr_spec slice_specs[] = {
    {.name = "starts", .type = GRAFT_ATTR_INTS, .required = true},
    {.name = "ends", .type = GRAFT_ATTR_INTS, .required = true},
    {.name = "axes", .type = GRAFT_ATTR_INTS},
    {.name = "steps", .type = GRAFT_ATTR_INTS},
};

/* Clamps `*start` to an axis of `size`, and returns how many elements the slice takes. */
static int64_t slice_axis(int64_t size, int64_t *start, int64_t end, int64_t step) {
    int64_t last = step > 0 ? size : size - 1;
    *start = op_clamp(*start < 0 ? *start + size : *start, 0, last);
    end = op_clamp(end < 0 ? end + size : end, step > 0 ? 0 : -1, last);
    if (step > 0)
        return end > *start ? (end - *start - 1) / step + 1 : 0;
    return end < *start ? (end - *start + 1) / step + 1 : 0;
}

static graft_status check_slice_counts(const graft_node *node, graft_reason *reason) {
    const graft_attr *starts = graft_attr_find(node, "starts");
    OP_REQUIRE(starts->count <= (size_t)node->inputs[0]->rank, "starts",
               "starts is %s, but the input has shape %s", OP_LIST_TEXT(starts),
               OP_SHAPE_TEXT(node->inputs[0]));
    for (size_t i = 0; i < OP_COUNT(slice_specs); i++)
        if (slice_specs[i].required || node->attrs[i].count)
            OP_TRY(graft_op_check_count(&node->attrs[i], starts->count, reason));
    return GRAFT_OK;
}

static graft_status resolve_slice(const graft_node *node, op_resolved *resolved,
                                  graft_reason *reason) {
    const graft_attr *given_starts = graft_attr_find(node, "starts");
    const graft_attr *given_steps = graft_attr_find(node, "steps");
    op_shape shape = graft_op_shape_of(node->inputs[0]);
    int64_t starts[GRAFT_MAX_RANK] = {0};
    int64_t steps[GRAFT_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
    op_axes axes;
    OP_TRY(check_slice_counts(node, reason));
    OP_TRY(graft_op_read_axes(node, "axes", shape.rank, &axes, reason));
    for (size_t i = 0; i < given_starts->count; i++) {
        int axis = axes.list[i];
        int64_t start = given_starts->ints[i];
        int64_t step = given_steps->count ? given_steps->ints[i] : 1;
        OP_REQUIRE(step != 0, "steps", "steps is %s, but must not hold 0",
                   OP_LIST_TEXT(given_steps));
        int64_t size =
            slice_axis(shape.sizes[axis], &start, graft_attr_ints(node, "ends")[i], step);
        /* A step that is never taken could be large enough to overflow a kernel's offsets. */
        steps[axis] = size > 1 ? step : 1;
        starts[axis] = size > 0 ? start : 0;
        shape.sizes[axis] = size;
    }
    graft_op_put_ints(resolved, "starts", starts, (size_t)shape.rank, OP_REQUIRED);
    graft_op_put_ints(resolved, "steps", steps, (size_t)shape.rank, 1);
    return graft_op_set_output(node, node->inputs[0]->dtype, &shape, reason);
}

static bool slice_copies(const graft_node *node) {
    return graft_op_all_equal(node, "steps", 1);
}

const op_def graft_op_slice = {.name = "slice",
                               .reach = graft_op_reach_slice,
                               OP_INPUTS(1, 1),
                               OP_ATTRS(slice_specs),
                               .parameters = {"starts", "ends", "axes", "steps"},
                               .copies = slice_copies,
                               .resolve = resolve_slice};

static const graft_attr_spec tile_specs[] = {
    {.name = "repeats", .type = GRAFT_ATTR_INTS, .required = true}};

static graft_status resolve_tile(const graft_node *node, op_resolved *resolved,
                                 graft_reason *reason) {
    const graft_attr *repeats = graft_attr_find(node, "repeats");
    op_shape shape = graft_op_shape_of(node->inputs[0]);
    OP_TRY(graft_op_check_count(repeats, (size_t)shape.rank, reason));
    OP_TRY(graft_op_check_range(repeats, 0, INT64_MAX, reason));
    for (int axis = 0; axis < shape.rank; axis++)
        shape.sizes[axis] = graft_op_multiply(shape.sizes[axis], repeats->ints[axis]);
    graft_op_put_ints(resolved, "repeats", repeats->ints, repeats->count, OP_REQUIRED);
    return graft_op_set_output(node, node->inputs[0]->dtype, &shape, reason);
}

const op_def graft_op_tile = {.name = "tile",
                              .reach = graft_op_reach_tile,
                              OP_INPUTS(1, 1),
                              OP_ATTRS(tile_specs),
                              .parameters = {"repeats"},
                              .copies = graft_op_always,
                              .resolve = resolve_tile};

static const graft_attr_spec expand_specs[] = {
    {.name = "shape", .type = GRAFT_ATTR_INTS, .required = true}};

static graft_status resolve_expand(const graft_node *node, op_resolved *resolved,
                                   graft_reason *reason) {
    (void)resolved;
    const graft_attr *wanted = graft_attr_find(node, "shape");
    op_shape shape = graft_op_shape_of(node->inputs[0]);
    OP_TRY(graft_op_check_shape(wanted, 0, reason));
    OP_REQUIRE(graft_op_broadcast(&shape, wanted->ints, (int)wanted->count), "shape",
               "shape is %s, which does not broadcast with the input's %s", OP_LIST_TEXT(wanted),
               OP_SHAPE_TEXT(node->inputs[0]));
    return graft_op_set_output(node, node->inputs[0]->dtype, &shape, reason);
}

const op_def graft_op_expand = {.name = "expand",
                                .reach = graft_op_reach_broadcast,
                                OP_INPUTS(1, 1),
                                OP_ATTRS(expand_specs),
                                .parameters = {"shape"},
                                .copies = graft_op_always,
                                .resolve = resolve_expand};
