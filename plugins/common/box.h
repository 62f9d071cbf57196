/* The ops that move data, for a GPU: each describes a box of the output, and where in the input it
 * comes from. Describing a node also picks its output's layout. */
#ifndef COMMON_BOX_H
#define COMMON_BOX_H

#include "choice.h"
#include "view.h"

/* clang-format off */
#define BOX_BORDERS(X, OR) \
    X(BOX_CONSTANT, "constant") OR X(BOX_REFLECT, "reflect") OR X(BOX_EDGE, "edge") OR \
    X(BOX_WRAP, "wrap")
/* clang-format on */

typedef struct box_axis {
    int64_t size, x_stride, y_stride;
    /* With an extent, the input covers that many positions from `before` on, and the rest is
     * border. In a gather, the axis with an extent is the one along which the indices pick. */
    int64_t before, extent;
} box_axis;

typedef struct box {
    graft_tensor *x, *indices; /* only a gather has indices */
    int rank;
    box_axis axes[GRAFT_MAX_RANK];
    int64_t x_start, y_start;
    enum { BOX_BORDERS(CHOICE_CONSTANT, ) } border;
    uint64_t fill; /* a constant border's bytes, as often as they fit */
} box;

static inline bool box_axis_continues(const box_axis *inner, const box_axis *outer) {
    return !inner->extent && !outer->extent && outer->x_stride == inner->x_stride * inner->size &&
           outer->y_stride == inner->y_stride * inner->size;
}

/* Puts the axes in the output's order, innermost first, and joins those that it can. Axes beyond
 * the new rank have size 1. */
static inline box box_simplified(const box *b) {
    box simple = *b;
    box_axis *axes = simple.axes;
    int count = 0;
    for (const box_axis *axis = b->axes; axis < b->axes + b->rank; axis++) {
        if (axis->size == 1 && !axis->extent)
            continue;
        int at = count++;
        for (; at > 0 && axes[at - 1].y_stride > axis->y_stride; at--)
            axes[at] = axes[at - 1];
        axes[at] = *axis;
    }
    simple.rank = 0;
    for (int i = 0; i < count; i++) {
        if (simple.rank > 0 && box_axis_continues(&axes[simple.rank - 1], &axes[i]))
            axes[simple.rank - 1].size *= axes[i].size;
        else
            axes[simple.rank++] = axes[i];
    }
    for (int i = simple.rank; i < GRAFT_MAX_RANK; i++)
        axes[i] = (box_axis){.size = 1};
    return simple;
}

/* All of `y`, with `x` broadcast to it. */
static inline box box_between(const graft_tensor *x, const graft_tensor *y) {
    box b = {.rank = y->rank};
    for (int axis = 0; axis < y->rank; axis++)
        b.axes[axis] = (box_axis){.size = y->shape[axis],
                                  .x_stride = broadcast_stride(y, x, axis),
                                  .y_stride = y->strides[axis]};
    return b;
}

/* `convert` takes only floats, so other types stay plain. */
static inline box box_of_output(const graft_node *node, bool channels_last) {
    graft_tensor *y = node->outputs[0];
    choose_layout(y, channels_last && is_float(y));
    box b = box_between(node->inputs[0], y);
    b.x = node->inputs[0];
    return b;
}

static inline box box_of_expand(const graft_node *node) {
    return box_of_output(node, is_channels_last(node->inputs[0]));
}

static inline box box_of_transpose(const graft_node *node) {
    const graft_tensor *x = node->inputs[0];
    const int64_t *perm = graft_attr_ints(node, "perm");
    box b = box_of_output(node, x->rank >= 3 && x->strides[perm[1]] == 1);
    for (int axis = 0; axis < b.rank; axis++)
        b.axes[axis].x_stride = x->strides[perm[axis]];
    return b;
}

static inline box box_of_slice(const graft_node *node) {
    const int64_t *starts = graft_attr_ints(node, "starts");
    const int64_t *steps = graft_attr_ints(node, "steps");
    box b = box_of_expand(node);
    for (int axis = 0; axis < b.rank; axis++) {
        b.x_start += starts[axis] * b.axes[axis].x_stride;
        b.axes[axis].x_stride *= b.axes[axis].size > 1 ? steps[axis] : 0;
    }
    return b;
}

static inline box box_of_tile(const graft_node *node) {
    box b = box_of_expand(node);
    b.border = BOX_WRAP;
    for (int axis = 0; axis < b.rank; axis++)
        if (b.axes[axis].size > b.x->shape[axis])
            b.axes[axis].extent = b.x->shape[axis];
    return b;
}

static inline box box_of_gather(const graft_node *node) {
    graft_tensor *x = node->inputs[0], *indices = node->inputs[1];
    int axis = (int)graft_attr_int(node, "axis");
    int64_t size = x->shape[axis], count = graft_element_count(indices);
    int64_t inner = span_of(x, axis + 1, x->rank);
    box b = {
        .x = x,
        .indices = indices,
        .rank = 3,
        .axes = {{.size = span_of(x, 0, axis), .x_stride = size * inner, .y_stride = count * inner},
                 {.size = count, .x_stride = inner, .y_stride = inner, .extent = size},
                 {.size = inner, .x_stride = 1, .y_stride = 1}}};
    return b;
}

static inline uint64_t box_fill(double value, graft_dtype dtype) {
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

static inline box box_of_pad(const graft_node *node) {
    const int64_t *padding = graft_attr_ints(node, "padding");
    box b = box_of_expand(node);
    b.border = CHOICE_OF(node, "mode", BOX_BORDERS);
    b.fill = box_fill(graft_attr_float(node, "value"), b.x->dtype);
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
    return b;
}

/* The whole output of a concatenation, and as yet no part of it. */
static inline box box_of_concat(const graft_node *node) {
    bool channels_last = false;
    for (size_t i = 0; i < node->input_count; i++)
        channels_last = channels_last || is_channels_last(node->inputs[i]);
    box b = box_of_output(node, channels_last);
    b.axes[graft_attr_int(node, "axis")].size = 0;
    return b;
}

/* Moves such a box on to the next input. */
static inline void box_next_part(box *b, const graft_node *node, graft_tensor *x) {
    int joined = (int)graft_attr_int(node, "axis");
    b->y_start += b->axes[joined].size * b->axes[joined].y_stride;
    b->axes[joined].size = x->shape[joined];
    b->x = x;
    for (int axis = 0; axis < b->rank; axis++)
        b->axes[axis].x_stride = x->strides[axis];
}

/* `deep` has its blocks along the channels, and `wide` has them in the image. */
static inline box box_of_blocks(const graft_node *node, const graft_tensor *deep,
                                const graft_tensor *wide) {
    box b = box_of_expand(node);
    int64_t block = graft_attr_int(node, "block"), channels = wide->shape[1];
    bool dcr = strcmp(graft_attr_string(node, "order"), "dcr") == 0;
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
    return b;
}

static inline box box_of_depth_to_space(const graft_node *node) {
    return box_of_blocks(node, node->inputs[0], node->outputs[0]);
}

static inline box box_of_space_to_depth(const graft_node *node) {
    return box_of_blocks(node, node->outputs[0], node->inputs[0]);
}

#endif
