/* Ops that move data: each describes a box of the output, and where in the input it comes from. */
#include "plan.h"

typedef struct box_axis {
    int64_t size, x_stride, y_stride;
    int64_t before, extent; /* as in move_axis */
} box_axis;

typedef struct box {
    graft_tensor *x, *indices; /* only a gather has indices */
    int rank;
    box_axis axes[MOVE_RANK];
    int64_t x_start, y_start;
    move_border border;
    uint64_t fill;
} box;

static bool continues(const box_axis *inner, const box_axis *outer) {
    return !inner->extent && !outer->extent && outer->x_stride == inner->x_stride * inner->size &&
           outer->y_stride == inner->y_stride * inner->size;
}

/* Puts the axes in the output's order, innermost first, and joins those that it can. */
static int simplify(const box *b, box_axis *axes) {
    int count = 0, joined = 0;
    for (const box_axis *axis = b->axes; axis < b->axes + b->rank; axis++) {
        if (axis->size == 1 && !axis->extent)
            continue;
        int at = count++;
        for (; at > 0 && axes[at - 1].y_stride > axis->y_stride; at--)
            axes[at] = axes[at - 1];
        axes[at] = *axis;
    }
    for (int i = 0; i < count; i++) {
        if (joined > 0 && continues(&axes[joined - 1], &axes[i]))
            axes[joined - 1].size *= axes[i].size;
        else
            axes[joined++] = axes[i];
    }
    return joined;
}

static graft_status explain_index(const graft_node *node, int64_t index, graft_reason *reason) {
    int axis = (int)graft_attr_int(node, "axis");
    return graft_fail(reason, GRAFT_INVALID, NULL,
                      "index %lld is out of range for axis %d of size %lld", (long long)index, axis,
                      (long long)node->inputs[0]->shape[axis]);
}

static void plan_box(native_plan *plan, const box *b) {
    box_axis axes[MOVE_RANK] = {0};
    uint32_t element_bytes = (uint32_t)graft_dtype_size(b->x->dtype);
    move_args args = {.index_type = type_of(b->indices),
                      .count = 1,
                      .rank = (uint32_t)simplify(b, axes),
                      .x_start = (uint32_t)b->x_start,
                      .y_start = (uint32_t)b->y_start,
                      .element_bytes = element_bytes,
                      .unit_bytes = element_bytes,
                      .border = b->border,
                      .fill = b->fill};
    int64_t chunks = axes[0].size * element_bytes / CHUNK_BYTES;
    if (axes[0].x_stride == 1 && axes[0].y_stride == 1 && !axes[0].extent && chunks > 0 &&
        axes[0].size * element_bytes % CHUNK_BYTES == 0) {
        args.unit_bytes = CHUNK_BYTES;
        axes[0].x_stride = axes[0].y_stride = axes[0].size / chunks;
        axes[0].size = chunks;
    }
    for (uint32_t i = 0; i < args.rank; i++) {
        args.axes[i] = (move_axis){fast_divisor_of(axes[i].size), (uint32_t)axes[i].x_stride,
                                   (uint32_t)axes[i].y_stride, (int32_t)axes[i].before,
                                   (int32_t)axes[i].extent};
        args.count *= (uint32_t)axes[i].size;
    }
    native_place places[SLOT_COUNT] = {[SLOT_X] = place_of(b->x),
                                       [SLOT_Y] = place_of(plan->node->outputs[0]),
                                       [SLOT_W] = place_of(b->indices)};
    if (b->indices)
        places[SLOT_LINKS] = plan_error_word(plan, explain_index);
    plan_threads(plan, FAMILY_move, args.count, &args, sizeof args, places);
}

/* The whole output, with x broadcast to it. `convert` takes only floats, so other types stay plain.
 */
static box whole_output(native_plan *plan, bool channels_last) {
    graft_tensor *x = plan->node->inputs[0], *y = plan->node->outputs[0];
    box b = {.x = x, .rank = y->rank};
    choose_layout(y, channels_last && is_float(y));
    for (int axis = 0; axis < y->rank; axis++) {
        int own = axis - (y->rank - x->rank);
        b.axes[axis] = (box_axis){.size = y->shape[axis],
                                  .x_stride = own >= 0 && x->shape[own] > 1 ? x->strides[own] : 0,
                                  .y_stride = y->strides[axis]};
    }
    return b;
}

static box in_same_layout(native_plan *plan) {
    return whole_output(plan, is_channels_last(plan->node->inputs[0]));
}

void plan_expand(native_plan *plan) {
    box b = in_same_layout(plan);
    plan_box(plan, &b);
}

void plan_transpose(native_plan *plan) {
    const graft_tensor *x = plan->node->inputs[0];
    const int64_t *perm = graft_attr_ints(plan->node, "perm");
    box b = whole_output(plan, x->rank >= 3 && x->strides[perm[1]] == 1);
    for (int axis = 0; axis < b.rank; axis++)
        b.axes[axis].x_stride = x->strides[perm[axis]];
    plan_box(plan, &b);
}

void plan_slice(native_plan *plan) {
    const int64_t *starts = graft_attr_ints(plan->node, "starts");
    const int64_t *steps = graft_attr_ints(plan->node, "steps");
    box b = in_same_layout(plan);
    for (int axis = 0; axis < b.rank; axis++) {
        b.x_start += starts[axis] * b.axes[axis].x_stride;
        b.axes[axis].x_stride *= b.axes[axis].size > 1 ? steps[axis] : 0;
    }
    plan_box(plan, &b);
}

void plan_tile(native_plan *plan) {
    box b = in_same_layout(plan);
    b.border = BORDER_WRAP;
    for (int axis = 0; axis < b.rank; axis++)
        if (b.axes[axis].size > b.x->shape[axis])
            b.axes[axis].extent = b.x->shape[axis];
    plan_box(plan, &b);
}

void plan_gather(native_plan *plan) {
    graft_tensor *x = plan->node->inputs[0], *indices = plan->node->inputs[1];
    int axis = (int)graft_attr_int(plan->node, "axis");
    int64_t size = x->shape[axis], count = graft_element_count(indices);
    int64_t inner = span_of(x, axis + 1, x->rank);
    box b = {
        .x = x,
        .indices = indices,
        .rank = 3,
        .axes = {{.size = span_of(x, 0, axis), .x_stride = size * inner, .y_stride = count * inner},
                 {.size = count, .x_stride = inner, .y_stride = inner, .extent = size},
                 {.size = inner, .x_stride = 1, .y_stride = 1}}};
    plan_box(plan, &b);
}

/* The value's bytes in this type, as often as they fit. */
static uint64_t repeated(double value, graft_dtype dtype) {
    float single = (float)value;
    uint32_t single_bits;
    memcpy(&single_bits, &single, sizeof single_bits);
    uint64_t bits = dtype == GRAFT_F32    ? single_bits
                    : dtype == GRAFT_F16  ? graft_f32_to_f16(single)
                    : dtype == GRAFT_BOOL ? value != 0
                                          : (uint64_t)to_integer(value, dtype);
    for (size_t width = 8 * graft_dtype_size(dtype); width > 0 && width < 64; width *= 2)
        bits = (bits & ((UINT64_C(1) << width) - 1)) | bits << width;
    return bits;
}

void plan_pad(native_plan *plan) {
    const graft_node *node = plan->node;
    const int64_t *padding = graft_attr_ints(node, "padding");
    box b = in_same_layout(plan);
    b.border = attr_is(node, "mode", "constant")  ? BORDER_CONSTANT
               : attr_is(node, "mode", "reflect") ? BORDER_REFLECT
               : attr_is(node, "mode", "edge")    ? BORDER_EDGE
                                                  : BORDER_WRAP;
    b.fill = repeated(graft_attr_float(node, "value"), b.x->dtype);
    for (int i = 0; i < b.rank; i++) {
        box_axis *axis = &b.axes[i];
        int64_t before = padding[i], after = padding[b.rank + i];
        int64_t extent = b.x->shape[i] + (before < 0 ? before : 0) + (after < 0 ? after : 0);
        if (extent <= 0) { /* all was cropped, so all is border */
            axis->before = axis->size;
            axis->extent = 1;
            continue;
        }
        b.x_start += before < 0 ? -before * axis->x_stride : 0;
        axis->before = before > 0 ? before : 0;
        axis->extent = before > 0 || after > 0 ? extent : 0;
    }
    plan_box(plan, &b);
}

void plan_concat(native_plan *plan) {
    const graft_node *node = plan->node;
    int joined = (int)graft_attr_int(node, "axis");
    bool channels_last = false;
    for (size_t i = 0; i < node->input_count; i++)
        channels_last = channels_last || is_channels_last(node->inputs[i]);
    box b = whole_output(plan, channels_last);
    for (size_t i = 0; i < node->input_count; i++) {
        b.x = node->inputs[i];
        b.axes[joined].size = b.x->shape[joined];
        for (int axis = 0; axis < b.rank; axis++)
            b.axes[axis].x_stride = b.x->strides[axis];
        plan_box(plan, &b);
        b.y_start += b.axes[joined].size * b.axes[joined].y_stride;
    }
}

/* `deep` has its blocks along the channels, and `wide` has them in the image. */
static void plan_blocks(native_plan *plan, const graft_tensor *deep, const graft_tensor *wide) {
    box b = in_same_layout(plan);
    int64_t block = graft_attr_int(plan->node, "block"), channels = wide->shape[1];
    bool dcr = attr_is(plan->node, "order", "dcr");
    const int64_t *d = deep->strides, *w = wide->strides;
    int64_t channel = d[1] * (dcr ? 1 : block * block), across = d[1] * (dcr ? channels : 1);
    /* The size, and the strides in `deep` and `wide`. */
    const int64_t axes[][3] = {{deep->shape[0], d[0], w[0]},         {channels, channel, w[1]},
                               {deep->shape[2], d[2], block * w[2]}, {block, block * across, w[2]},
                               {deep->shape[3], d[3], block * w[3]}, {block, across, w[3]}};
    int x = deep == b.x ? 1 : 2;
    b.rank = sizeof axes / sizeof *axes;
    for (int i = 0; i < b.rank; i++)
        b.axes[i] =
            (box_axis){.size = axes[i][0], .x_stride = axes[i][x], .y_stride = axes[i][3 - x]};
    plan_box(plan, &b);
}

void plan_depth_to_space(native_plan *plan) {
    plan_blocks(plan, plan->node->inputs[0], plan->node->outputs[0]);
}

void plan_space_to_depth(native_plan *plan) {
    plan_blocks(plan, plan->node->outputs[0], plan->node->inputs[0]);
}

void plan_convert(native_plan *plan) {
    graft_tensor *x = plan->node->inputs[0], *y = plan->node->outputs[0];
    plan_conversion(plan, x, y, place_of(x), place_of(y));
}

void plan_cast(native_plan *plan) {
    const graft_tensor *x = plan->node->inputs[0], *y = plan->node->outputs[0];
    if (x->dtype == y->dtype)
        plan_expand(plan);
    else if (is_float(x) && is_float(y))
        plan_convert(plan);
    else
        plan_scalar(plan);
}
