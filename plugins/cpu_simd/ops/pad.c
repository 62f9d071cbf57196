/* Copies what is left of the input into the output, then grows that box, one axis at a time. */
#include "ops.h"
#include "walk.h"

#include <math.h>

typedef enum pad_mode { SIMD_PAD_MODES(CHOICE_CONSTANT, ) } pad_mode;

typedef struct growing_box {
    simd_plan *plan;
    pad_mode mode;
    simd_space space; /* the part of the output that is filled */
    simd_view view;
    simd_view constant;
} growing_box;

/* Fills `count` places along an axis from `first` on, reading from `source` on by `step`. */
static void fill_slab(const growing_box *box, int axis, int64_t first, int64_t count,
                      int64_t source, int64_t step) {
    simd_space space = box->space;
    simd_view to = box->view, from = box->view;
    space.shape[axis] = count;
    to.start[axis] = first;
    from.start[axis] = source;
    from.step[axis] = step;
    simd_add_copy(box->plan, &space, &to, box->mode == PAD_CONSTANT ? &box->constant : &from);
}

/* Pads one side: the end if `direction` is 1, the beginning if it is -1. What is filled is itself
 * a valid source, so a padding longer than the axis takes copies that double in length. */
static void grow_side(const growing_box *box, int axis, int64_t direction, int64_t wanted) {
    int64_t size = box->space.shape[axis];
    int64_t edge = box->view.start[axis] + (direction > 0 ? size - 1 : 0);
    pad_mode mode = size == 1 ? PAD_EDGE : box->mode;
    int64_t reach = box->mode == PAD_CONSTANT || mode == PAD_EDGE ? wanted
                    : mode == PAD_REFLECT                         ? size - 1
                                                                  : size;
    while (wanted > 0) {
        int64_t count = wanted < reach ? wanted : reach;
        int64_t first = direction > 0 ? edge + 1 : edge - count;
        if (mode == PAD_REFLECT)
            fill_slab(box, axis, first, count, 2 * edge - first, -1);
        else if (mode == PAD_WRAP)
            fill_slab(box, axis, first, count, first - direction * reach, 1);
        else
            fill_slab(box, axis, first, count, edge, 0);
        edge += direction * count;
        wanted -= count;
        reach += count;
    }
}

/* A tensor of one element, which the copy converts to the output's type. */
typedef struct pad_value {
    graft_tensor tensor;
    float real;
    int64_t whole;
} pad_value;

static simd_view constant_view(simd_plan *plan, double value, graft_dtype dtype) {
    pad_value *held = simd_plan_allocate(plan, sizeof *held);
    if (!held)
        return (simd_view){0};
    /* A float would round a large integer, but saturates one that is out of range. */
    double beyond = dtype == GRAFT_I32 ? 0x1p31 : 0x1p63;
    bool whole = (dtype == GRAFT_I32 || dtype == GRAFT_I64) && fabs(value) < beyond;
    held->real = (float)value;
    held->whole = whole ? (int64_t)value : 0;
    held->tensor.dtype = whole ? GRAFT_I64 : GRAFT_F32;
    held->tensor.data = whole ? (void *)&held->whole : (void *)&held->real;
    return simd_view_of(&held->tensor, 0);
}

void simd_plan_pad(simd_plan *plan, const graft_node *node) {
    const graft_tensor *x = node->inputs[0];
    graft_tensor *y = node->outputs[0];
    const int64_t *padding = graft_attr_ints(node, "padding");
    simd_choose_layout(y, x->layout);
    plan->step->kernel_name = "copy";
    growing_box box = {plan, CHOICE_OF(node, "mode", SIMD_PAD_MODES), simd_space_of(x),
                       simd_view_of(y, y->rank),
                       constant_view(plan, graft_attr_float(node, "value"), y->dtype)};
    simd_view from = simd_view_of(x, x->rank);
    for (int axis = 0; axis < x->rank; axis++) {
        int64_t before = padding[axis], after = padding[x->rank + axis];
        from.start[axis] = before < 0 ? -before : 0;
        box.view.start[axis] = before > 0 ? before : 0;
        box.space.shape[axis] += (after < 0 ? after : 0) - from.start[axis];
        if (box.space.shape[axis] <= 0) { /* all is cropped, so all is the constant */
            simd_space whole = simd_space_of(y);
            simd_view to = simd_view_of(y, y->rank);
            simd_add_copy(plan, &whole, &to, &box.constant);
            return;
        }
    }
    simd_add_copy(plan, &box.space, &box.view, &from);
    for (int axis = x->rank - 1; axis >= 0; axis--) {
        grow_side(&box, axis, -1, padding[axis]);
        grow_side(&box, axis, 1, padding[x->rank + axis]);
        box.space.shape[axis] = y->shape[axis];
        box.view.start[axis] = 0;
    }
}
