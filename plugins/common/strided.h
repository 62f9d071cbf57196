/* Following a tensor's elements through nodes that only move them, so that a kernel can read them
 * where they first lay. Every function fails where strides cannot tell the result. */
#ifndef COMMON_STRIDED_H
#define COMMON_STRIDED_H

#include "chain.h"

enum { STRIDED_MAX_FACTORS = 6 };

/* An index as digits, outermost first, each with a size above 1 and a stride in elements. */
typedef struct strided_axis {
    int count;
    int64_t size[STRIDED_MAX_FACTORS], stride[STRIDED_MAX_FACTORS];
} strided_axis;

/* Where a tensor's elements lie, in row-major order. A reshape does not change it. */
typedef struct strided {
    int64_t offset;
    strided_axis order;
} strided;

static inline int64_t strided_offset(const strided_axis *axis, int64_t index) {
    int64_t offset = 0;
    for (int i = axis->count; i-- > 0; index /= axis->size[i])
        offset += index % axis->size[i] * axis->stride[i];
    return offset;
}

/* Adds an innermost digit. */
static inline bool strided_append(strided_axis *axis, int64_t size, int64_t stride) {
    if (size == 1)
        return true;
    if (axis->count && axis->stride[axis->count - 1] == size * stride)
        size *= axis->size[--axis->count];
    if (axis->count == STRIDED_MAX_FACTORS)
        return false;
    axis->size[axis->count] = size;
    axis->stride[axis->count++] = stride;
    return true;
}

static inline bool strided_join(strided_axis *outer, const strided_axis *inner) {
    for (int i = 0; i < inner->count; i++)
        if (!strided_append(outer, inner->size[i], inner->stride[i]))
            return false;
    return true;
}

static inline strided strided_dense(const graft_tensor *tensor) {
    strided elements = {0};
    strided_append(&elements.order, graft_element_count(tensor), 1);
    return elements;
}

/* Cuts `whole` into the axes of a shape that has as many elements, and not none. */
static inline bool strided_split(strided_axis whole, const int64_t *shape, int rank,
                                 strided_axis *axes) {
    for (int axis = 0, next = 0; axis < rank; axis++) {
        axes[axis].count = 0;
        for (int64_t left = shape[axis]; left > 1;) {
            if (next == whole.count)
                return false;
            const int64_t size = left < whole.size[next] ? left : whole.size[next];
            if (size < 1 || left % size || whole.size[next] % size)
                return false;
            left /= size;
            whole.size[next] /= size;
            strided_append(&axes[axis], size, whole.stride[next] * whole.size[next]);
            next += whole.size[next] == 1;
        }
    }
    return true;
}

/* Appends `count` axes, broadcast to a shape. */
static inline bool strided_broadcast(strided_axis *to, const strided_axis *axes, int count,
                                     const int64_t *shape, int rank) {
    for (int axis = 0; axis < rank; axis++) {
        const int own = axis - (rank - count);
        if (own >= 0 && axes[own].count ? !strided_join(to, &axes[own])
                                        : !strided_append(to, shape[axis], 0))
            return false;
    }
    return true;
}

static inline bool strided_expand(strided *elements, const graft_tensor *from,
                                  const graft_tensor *to) {
    strided_axis axes[GRAFT_MAX_RANK];
    const bool fits = strided_split(elements->order, from->shape, from->rank, axes);
    elements->order.count = 0;
    return fits && strided_broadcast(&elements->order, axes, from->rank, to->shape, to->rank);
}

static inline bool strided_transpose(strided *elements, const graft_tensor *from,
                                     const int64_t *perm) {
    strided_axis axes[GRAFT_MAX_RANK];
    bool fits = strided_split(elements->order, from->shape, from->rank, axes);
    elements->order.count = 0;
    for (int axis = 0; fits && axis < from->rank; axis++)
        fits = strided_join(&elements->order, &axes[perm[axis]]);
    return fits;
}

/* Takes `sizes` elements of each axis, from `starts` on. */
static inline bool strided_slice(strided *elements, const graft_tensor *from, const int64_t *starts,
                                 const int64_t *steps, const int64_t *sizes) {
    strided_axis axes[GRAFT_MAX_RANK];
    bool fits = strided_split(elements->order, from->shape, from->rank, axes);
    elements->order.count = 0;
    for (int axis = 0; fits && axis < from->rank; axis++) {
        const strided_axis *cut = &axes[axis];
        const int64_t step = steps ? steps[axis] : 1;
        if (step < 1 || starts[axis] < 0 || starts[axis] >= from->shape[axis])
            return false;
        elements->offset += strided_offset(cut, starts[axis]);
        if (sizes[axis] == from->shape[axis])
            fits = strided_join(&elements->order, cut);
        else if (sizes[axis] > 1)
            fits = cut->count == 1 &&
                   strided_append(&elements->order, sizes[axis], cut->stride[0] * step);
    }
    return fits;
}

/* Whether the node only moves elements of its first input. A gather must be of one known index. */
static inline bool strided_can_follow(const graft_node *node) {
    return node_is(node, "transpose") || node_is(node, "slice") || node_is(node, "expand") ||
           (node_is(node, "gather") && node->inputs[1]->constant &&
            graft_element_count(node->inputs[1]) == 1);
}

/* From such a node's input to its output. */
static inline bool strided_follow(strided *elements, const graft_node *node) {
    const graft_tensor *from = node->inputs[0], *to = node->outputs[0];
    if (node_is(node, "transpose"))
        return strided_transpose(elements, from, graft_attr_ints(node, "perm"));
    if (node_is(node, "expand"))
        return strided_expand(elements, from, to);
    if (node_is(node, "slice"))
        return strided_slice(elements, from, graft_attr_ints(node, "starts"),
                             graft_attr_ints(node, "steps"), to->shape);
    const graft_tensor *indices = node->inputs[1];
    const int64_t axis = graft_attr_int(node, "axis");
    const int64_t index = indices->dtype == GRAFT_I32 ? *(const int32_t *)indices->constant
                                                      : *(const int64_t *)indices->constant;
    int64_t starts[GRAFT_MAX_RANK] = {0}, sizes[GRAFT_MAX_RANK];
    memcpy(sizes, from->shape, sizeof sizes);
    starts[axis] = index < 0 ? index + sizes[axis] : index;
    sizes[axis] = 1;
    return strided_slice(elements, from, starts, NULL, sizes);
}

#endif
