/* Tensors and scratch as convolutions see them: batch, depth, height and width, by channels. */
#ifndef SIMD_CONV_VIEW_H
#define SIMD_CONV_VIEW_H

#include "strip.h"

enum { AXIS_N, AXIS_Z, AXIS_Y, AXIS_X, CONV_AXES, AXIS_CHANNEL = CONV_AXES, VIEW_AXES };
enum { NO_AXIS = -1 };

/* Which of a tensor's axes plays each part. Along NO_AXIS, or an axis of size 1, values repeat. */
typedef struct conv_operand {
    graft_tensor *tensor;
    int axes[VIEW_AXES];
} conv_operand;

/* An operand during a run. */
typedef struct conv_view {
    char *data;
    graft_dtype dtype;
    ptrdiff_t steps[VIEW_AXES];
} conv_view;

/* A block of pixels, and a range of their channels. */
typedef struct conv_box {
    ptrdiff_t first[VIEW_AXES];
    size_t count[VIEW_AXES];
} conv_box;

/* Where the values of a box are, as floats with each pixel's channels side by side. */
typedef struct conv_patch {
    float *data; /* the box's first pixel and channel */
    ptrdiff_t steps[CONV_AXES];
} conv_patch;

static inline size_t operand_size(const conv_operand *operand, int axis) {
    return operand->axes[axis] == NO_AXIS ? 1 : (size_t)operand->tensor->shape[operand->axes[axis]];
}

static inline conv_view view_of(const conv_operand *operand) {
    const graft_tensor *tensor = operand->tensor;
    conv_view view = {
        tensor->constant ? (char *)tensor->constant : tensor->data, tensor->dtype, {0}};
    for (int axis = 0; axis < VIEW_AXES; axis++)
        if (operand_size(operand, axis) > 1)
            view.steps[axis] = tensor->strides[operand->axes[axis]];
    return view;
}

/* The pixels along the width, from `at`. */
static inline strip_source view_row(const conv_view *view, const ptrdiff_t at[VIEW_AXES]) {
    ptrdiff_t offset = 0;
    for (int axis = 0; axis < VIEW_AXES; axis++)
        offset += at[axis] * view->steps[axis];
    return (strip_source){view->data + offset * (view->dtype == GRAFT_F16 ? 2 : 4), view->dtype,
                          view->steps[AXIS_X], view->steps[AXIS_CHANNEL]};
}

/* Whether a box of the view can be used as a patch where it lies. */
static inline bool view_is_patch(const conv_view *view) {
    return view->dtype == GRAFT_F32 && view->steps[AXIS_CHANNEL] <= 1;
}

static inline conv_patch view_patch(const conv_view *view, const conv_box *box) {
    conv_patch patch = {view_row(view, box->first).data, {0}};
    memcpy(patch.steps, view->steps, sizeof patch.steps);
    return patch;
}

static inline bool box_is_empty(const conv_box *box) {
    return !box->count[AXIS_N] || !box->count[AXIS_Z] || !box->count[AXIS_Y] || !box->count[AXIS_X];
}

/* Leaves of a box, along one axis, what lies in [0, size). */
static inline void clip_box(conv_box *box, int axis, size_t size) {
    const ptrdiff_t first = box->first[axis] < 0 ? 0 : box->first[axis];
    ptrdiff_t end = box->first[axis] + (ptrdiff_t)box->count[axis];
    end = end < (ptrdiff_t)size ? end : (ptrdiff_t)size;
    box->first[axis] = first;
    box->count[axis] = end > first ? (size_t)(end - first) : 0;
}

/* Of a patch that holds `whole`, where `part` begins. */
static inline conv_patch patch_part(conv_patch patch, const conv_box *whole, const conv_box *part) {
    for (int axis = 0; axis < CONV_AXES; axis++)
        patch.data += (part->first[axis] - whole->first[axis]) * patch.steps[axis];
    return patch;
}

/* A box with no gaps, in scratch. */
static inline conv_patch dense_patch(float *data, const conv_box *box) {
    conv_patch patch = {data, {0}};
    ptrdiff_t step = (ptrdiff_t)box->count[AXIS_CHANNEL];
    for (int axis = AXIS_X; axis >= 0; axis--) {
        patch.steps[axis] = step;
        step *= (ptrdiff_t)box->count[axis];
    }
    return patch;
}

/* Counts through the rows of a block: every axis but the width. Start `index` at zero, and stop
 * when this returns false. */
static inline bool next_row(size_t index[AXIS_X], const size_t counts[AXIS_X]) {
    for (int axis = AXIS_Y; axis >= 0; axis--) {
        if (++index[axis] < counts[axis])
            return true;
        index[axis] = 0;
    }
    return false;
}

static inline float *patch_row(const conv_patch *patch, const size_t index[AXIS_X]) {
    return patch->data + (ptrdiff_t)index[AXIS_N] * patch->steps[AXIS_N] +
           (ptrdiff_t)index[AXIS_Z] * patch->steps[AXIS_Z] +
           (ptrdiff_t)index[AXIS_Y] * patch->steps[AXIS_Y];
}

#endif
