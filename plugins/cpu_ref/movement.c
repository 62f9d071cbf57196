/* Ops that copy elements from place to place. */
#include "ref.h"

enum { FROM, TO };

typedef struct copy_job {
    const graft_tensor *to, *from;
    ref_line line;
} copy_job;

static void copy_lines(ref_walk *walk, int64_t first, const void *argument) {
    (void)first;
    const copy_job *job = argument;
    const ref_line line = job->line;
    size_t size = graft_dtype_size(job->to->dtype);
    bool whole = job->to->dtype == job->from->dtype && job->to->dtype != GRAFT_BOOL &&
                 line.strides[TO] == 1 && line.strides[FROM] == 1;
    for (int64_t i = 0; i < walk->count; i++, ref_walk_next(walk)) {
        if (whole)
            memcpy((char *)job->to->data + walk->offsets[TO] * size,
                   (char *)job->from->data + walk->offsets[FROM] * size, line.count * size);
        for (int64_t j = 0; !whole && j < line.count; j++)
            ref_copy(job->to, walk->offsets[TO] + j * line.strides[TO], job->from,
                     walk->offsets[FROM] + j * line.strides[FROM]);
    }
}

static graft_status copy_along(const graft_call *call, ref_walk *walk, const graft_tensor *to,
                               const graft_tensor *from) {
    copy_job job = {to, from, ref_walk_take_line(walk)};
    graft_ref_share(call, walk, job.line.count, copy_lines, &job);
    return GRAFT_OK;
}

/* A walk over the output, whose FROM strides the caller sets. */
static ref_walk walk_output(const graft_node *node) {
    const graft_tensor *y = node->outputs[0];
    ref_walk walk = ref_walk_over(y->shape, y->rank);
    ref_walk_follow(&walk, TO, y->shape, y->rank);
    return walk;
}

static int64_t plain_stride(const graft_tensor *tensor, int64_t axis) {
    return ref_span(tensor, (int)axis + 1, tensor->rank);
}

graft_status graft_ref_convert(const graft_node *node, const graft_call *call,
                               graft_reason *reason) {
    (void)reason;
    ref_walk walk = walk_output(node);
    memcpy(walk.strides[FROM], node->inputs[0]->strides, sizeof walk.strides[FROM]);
    memcpy(walk.strides[TO], node->outputs[0]->strides, sizeof walk.strides[TO]);
    return copy_along(call, &walk, node->outputs[0], node->inputs[0]);
}

graft_status graft_ref_expand(const graft_node *node, const graft_call *call,
                              graft_reason *reason) {
    (void)reason;
    ref_walk walk = walk_output(node);
    ref_walk_follow(&walk, FROM, node->inputs[0]->shape, node->inputs[0]->rank);
    return copy_along(call, &walk, node->outputs[0], node->inputs[0]);
}

graft_status graft_ref_transpose(const graft_node *node, const graft_call *call,
                                 graft_reason *reason) {
    (void)reason;
    ref_walk walk = walk_output(node);
    for (int axis = 0; axis < walk.rank; axis++)
        walk.strides[FROM][axis] =
            plain_stride(node->inputs[0], graft_attr_ints(node, "perm")[axis]);
    return copy_along(call, &walk, node->outputs[0], node->inputs[0]);
}

graft_status graft_ref_slice(const graft_node *node, const graft_call *call, graft_reason *reason) {
    (void)reason;
    ref_walk walk = walk_output(node);
    for (int axis = 0; axis < walk.rank; axis++) {
        int64_t stride = plain_stride(node->inputs[0], axis);
        walk.offsets[FROM] += graft_attr_ints(node, "starts")[axis] * stride;
        walk.strides[FROM][axis] = graft_attr_ints(node, "steps")[axis] * stride;
    }
    return copy_along(call, &walk, node->outputs[0], node->inputs[0]);
}

graft_status graft_ref_concat(const graft_node *node, const graft_call *call,
                              graft_reason *reason) {
    (void)reason;
    const graft_tensor *y = node->outputs[0];
    int64_t axis = graft_attr_int(node, "axis");
    int64_t position = 0;
    for (size_t i = 0; i < node->input_count; i++) {
        const graft_tensor *part = node->inputs[i];
        ref_walk walk = ref_walk_over(part->shape, part->rank);
        ref_walk_follow(&walk, FROM, part->shape, part->rank);
        ref_walk_follow(&walk, TO, y->shape, y->rank);
        walk.offsets[TO] = position * plain_stride(y, axis);
        position += part->shape[axis];
        (void)copy_along(call, &walk, y, part);
    }
    return GRAFT_OK;
}

/* Walks the wide tensor as [batch, channel, row, row in block, column, column in block]. */
static graft_status copy_blocks(const graft_node *node, const graft_call *call, bool to_space) {
    const graft_tensor *deep = to_space ? node->inputs[0] : node->outputs[0];
    const graft_tensor *wide = to_space ? node->outputs[0] : node->inputs[0];
    int64_t block = graft_attr_int(node, "block");
    int64_t plane = plain_stride(deep, 1);
    enum { BLOCK_ORDERS(CHOICE_CONSTANT, ) };
    bool channel_fastest = CHOICE_OF(node, "order", BLOCK_ORDERS) == DCR;
    int64_t channel_step = channel_fastest ? plane : block * block * plane;
    int64_t block_step = channel_fastest ? wide->shape[1] * plane : plane;
    int64_t shape[] = {wide->shape[0], wide->shape[1], deep->shape[2],
                       block,          deep->shape[3], block};
    int64_t strides[] = {
        plain_stride(deep, 0), channel_step, deep->shape[3], block * block_step, 1, block_step};
    ref_walk walk = ref_walk_over(shape, sizeof shape / sizeof *shape);
    ref_walk_follow(&walk, to_space ? TO : FROM, shape, walk.rank);
    memcpy(walk.strides[to_space ? FROM : TO], strides, sizeof strides);
    return copy_along(call, &walk, node->outputs[0], node->inputs[0]);
}

graft_status graft_ref_depth_to_space(const graft_node *node, const graft_call *call,
                                      graft_reason *reason) {
    (void)reason;
    return copy_blocks(node, call, true);
}

graft_status graft_ref_space_to_depth(const graft_node *node, const graft_call *call,
                                      graft_reason *reason) {
    (void)reason;
    return copy_blocks(node, call, false);
}

/* ---- pad and tile: a map for each axis gives the input position of each output position ---- */

enum { NO_SOURCE = -1 };

typedef enum border { BORDERS(CHOICE_CONSTANT, ) } border;

double graft_ref_map_workspace(const graft_node *node) {
    double positions = 0;
    for (int axis = 0; axis < node->outputs[0]->rank; axis++)
        positions += (double)node->outputs[0]->shape[axis];
    return positions * sizeof(int64_t);
}

/* What stands at `position` when an axis of `size` is continued past its ends. */
static int64_t continued(border mode, int64_t position, int64_t size) {
    if (position >= 0 && position < size)
        return position;
    if (mode == CONSTANT)
        return NO_SOURCE;
    if (mode == EDGE || size <= 1)
        return ref_clamp(position, 0, size - 1);
    int64_t period = mode == WRAP ? size : 2 * (size - 1);
    int64_t phase = (position % period + period) % period;
    return phase < size ? phase : period - phase;
}

static graft_status copy_continued(const graft_node *node, const graft_call *call, border mode,
                                   const int64_t *padding, double value, int64_t remainder) {
    const graft_tensor *x = node->inputs[0];
    const graft_tensor *y = node->outputs[0];
    int rank = y->rank;
    const int64_t *maps[GRAFT_MAX_RANK];
    int64_t *next = ref_workspace(call);
    for (int axis = 0; axis < rank; axis++) {
        int64_t cropped = ref_clamp(-padding[axis], 0, INT64_MAX);
        int64_t kept = x->shape[axis] - cropped - ref_clamp(-padding[rank + axis], 0, INT64_MAX);
        int64_t stride = plain_stride(x, axis);
        maps[axis] = next;
        for (int64_t i = 0; !call->first_part && i < y->shape[axis]; i++) {
            int64_t source = continued(mode, i - padding[axis] - cropped, kept);
            next[i] = source == NO_SOURCE ? NO_SOURCE : (cropped + source) * stride;
        }
        next += y->shape[axis];
    }
    ref_walk walk = ref_walk_over(y->shape, rank);
    ref_range part = ref_walk_part(call, &walk);
    for (int64_t i = part.begin; i < part.end; i++, ref_walk_next(&walk)) {
        int64_t offset = 0;
        int axis = 0;
        for (; axis < rank && maps[axis][walk.index[axis]] != NO_SOURCE; axis++)
            offset += maps[axis][walk.index[axis]];
        if (axis == rank)
            ref_copy(y, i, x, offset);
        else if (remainder)
            ref_store_int(
                y, i, (int64_t)((uint64_t)ref_to_integer(value, y->dtype) + (uint64_t)remainder));
        else
            ref_store(y, i, value);
    }
    return GRAFT_OK;
}

graft_status graft_ref_pad(const graft_node *node, const graft_call *call, graft_reason *reason) {
    (void)reason;
    return copy_continued(node, call, CHOICE_OF(node, "mode", BORDERS),
                          graft_attr_ints(node, "padding"), graft_attr_float(node, "value"),
                          graft_attr_int(node, "value_remainder"));
}

graft_status graft_ref_tile(const graft_node *node, const graft_call *call, graft_reason *reason) {
    (void)reason;
    static const int64_t no_padding[2 * GRAFT_MAX_RANK] = {0};
    return copy_continued(node, call, WRAP, no_padding, 0, 0);
}
