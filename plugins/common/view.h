/* Tensors as a GPU's kernels index them. A set of axes is a set of GRAFT_BITs. */
#ifndef COMMON_VIEW_H
#define COMMON_VIEW_H

#include <graft/plugin.h>

#include <math.h>

static inline bool is_float(const graft_tensor *tensor) {
    return tensor->dtype == GRAFT_F32 || tensor->dtype == GRAFT_F16;
}

/* An attribute's value in an integer type: rounded towards zero and saturated, with NaN as 0. */
static inline int64_t to_integer(double value, graft_dtype dtype) {
    int64_t high = dtype == GRAFT_U8    ? UINT8_MAX
                   : dtype == GRAFT_I8  ? INT8_MAX
                   : dtype == GRAFT_I32 ? INT32_MAX
                                        : INT64_MAX;
    int64_t low = dtype == GRAFT_U8 ? 0 : -high - 1;
    return isnan(value)            ? 0
           : value >= (double)high ? high
           : value <= (double)low  ? low
                                   : (int64_t)value;
}

/* The axes from `first` to before `end`. */
static inline uint32_t axes_between(int first, int end) {
    return first < end ? GRAFT_BIT(end) - GRAFT_BIT(first) : 0;
}

static inline uint32_t axes_listed(const graft_attr *list) {
    uint32_t axes = 0;
    for (size_t i = 0; i < list->count; i++)
        axes |= GRAFT_BIT(list->ints[i]);
    return axes;
}

static inline int64_t size_along(const graft_tensor *tensor, uint32_t axes) {
    int64_t size = 1;
    for (int axis = 0; axis < tensor->rank; axis++)
        size *= axes & GRAFT_BIT(axis) ? tensor->shape[axis] : 1;
    return size;
}

static inline int64_t span_of(const graft_tensor *tensor, int first, int end) {
    return size_along(tensor, axes_between(first, end));
}

/* ---- Layouts and types ---- */

/* Whether the layouts differ at all for this shape. */
static inline bool has_two_layouts(const graft_tensor *tensor) {
    return tensor->rank >= 3 && tensor->shape[1] > 1 && span_of(tensor, 2, tensor->rank) > 1;
}

static inline bool is_channels_last(const graft_tensor *tensor) {
    return tensor->layout == GRAFT_LAYOUT_CHANNELS_LAST && has_two_layouts(tensor);
}

/* Picks an output's layout: the one preferred, unless it would only be converted back. */
static inline void choose_layout(graft_tensor *y, bool channels_last) {
    channels_last = channels_last && has_two_layouts(y) && !(y->hints & GRAFT_HINT_PLAIN);
    graft_set_layout(y, channels_last ? GRAFT_LAYOUT_CHANNELS_LAST : GRAFT_LAYOUT_PLAIN);
}

/* For a kernel that takes either float type, so that nothing need be converted for it. */
static inline void spare_conversion(graft_tensor *tensor) {
    if (tensor->hints & GRAFT_HINT_OTHER_FLOAT)
        tensor->dtype = tensor->dtype == GRAFT_F16 ? GRAFT_F32 : GRAFT_F16;
    tensor->hints &= ~(uint32_t)GRAFT_HINT_OTHER_FLOAT;
}

/* The same values as [groups of a batch, groups, channels of a group, positions]. */
static inline graft_tensor in_groups(const graft_tensor *x, int64_t groups) {
    int64_t channels = x->shape[1] / groups;
    return (graft_tensor){.dtype = x->dtype,
                          .rank = 4,
                          .shape = {x->shape[0], groups, channels, span_of(x, 2, x->rank)},
                          .strides = {x->strides[0], channels * x->strides[1], x->strides[1],
                                      x->strides[x->rank - 1]}};
}

/* ---- Joining axes, so that an index takes few divisions ---- */

enum { MAX_JOINED_TENSORS = 6 };

/* The innermost axis is first. */
typedef struct joined_axes {
    int count;
    int64_t sizes[GRAFT_MAX_RANK];
    int64_t strides[MAX_JOINED_TENSORS][GRAFT_MAX_RANK];
} joined_axes;

/* The stride of `part` along an axis of `whole`, to which it broadcasts. `part` may be NULL. */
static inline int64_t broadcast_stride(const graft_tensor *whole, const graft_tensor *part,
                                       int axis) {
    int own = part ? axis - (whole->rank - part->rank) : -1;
    return own >= 0 && part->shape[own] > 1 ? part->strides[own] : 0;
}

/* The axis that is `place` axes from the innermost in a layout. */
static inline int axis_at(int rank, int place, bool channels_last) {
    if (!channels_last || rank < 3 || place == rank - 1)
        return rank - 1 - place;
    return place == 0 ? 1 : rank - place;
}

/* Takes these axes of `whole` in the order of a layout, and joins those that follow each other in
 * every one of `parts`. */
static inline joined_axes join_axes(const graft_tensor *whole, uint32_t axes, bool channels_last,
                                    const graft_tensor *const *parts, int part_count) {
    joined_axes joined = {0};
    for (int place = 0; place < whole->rank; place++) {
        int axis = axis_at(whole->rank, place, channels_last), last = joined.count - 1;
        if (!(axes & GRAFT_BIT(axis)) || whole->shape[axis] == 1)
            continue;
        bool follows = last >= 0;
        for (int i = 0; follows && i < part_count; i++)
            follows = broadcast_stride(whole, parts[i], axis) ==
                      joined.strides[i][last] * joined.sizes[last];
        if (follows) {
            joined.sizes[last] *= whole->shape[axis];
            continue;
        }
        for (int i = 0; i < part_count; i++)
            joined.strides[i][joined.count] = broadcast_stride(whole, parts[i], axis);
        joined.sizes[joined.count++] = whole->shape[axis];
    }
    return joined;
}

#endif
