/* The ops that are one strided copy, or one for each input. */
#include "ops.h"
#include "walk.h"

/* Fills the whole output from a view over its shape. */
static void fill_output(simd_plan *plan, const graft_tensor *y, const simd_view *from) {
    simd_space space = simd_space_of(y);
    simd_view to = simd_view_of(y, y->rank);
    plan->step->kernel_name = "copy";
    simd_add_copy(plan, &space, &to, from);
}

void simd_plan_convert(simd_plan *plan, const graft_node *node) {
    simd_view from = simd_view_of(node->inputs[0], node->outputs[0]->rank);
    fill_output(plan, node->outputs[0], &from);
}

void simd_plan_expand(simd_plan *plan, const graft_node *node) {
    simd_choose_layout(node->outputs[0], node->inputs[0]->layout);
    simd_plan_convert(plan, node);
}

void simd_plan_transpose(simd_plan *plan, const graft_node *node) {
    const graft_tensor *x = node->inputs[0];
    graft_tensor *y = node->outputs[0];
    const int64_t *perm = graft_attr_ints(node, "perm");
    simd_view from = simd_view_of(x, x->rank);
    for (int axis = 0; axis < x->rank; axis++) {
        from.axis[axis] = perm[axis];
        from.step[axis] = 1;
    }
    /* Keeping the innermost axis innermost makes NHWC to NCHW a straight copy. */
    int order[GRAFT_MAX_RANK];
    simd_memory_order(x, order);
    if (x->rank >= 3 && perm[1] == order[x->rank - 1])
        simd_choose_layout(y, GRAFT_LAYOUT_CHANNELS_LAST);
    fill_output(plan, y, &from);
}

void simd_plan_slice(simd_plan *plan, const graft_node *node) {
    const graft_tensor *x = node->inputs[0];
    graft_tensor *y = node->outputs[0];
    simd_view from = simd_view_of(x, x->rank);
    for (int axis = 0; axis < x->rank; axis++) {
        from.start[axis] = graft_attr_ints(node, "starts")[axis];
        from.step[axis] = y->shape[axis] > 1 ? graft_attr_ints(node, "steps")[axis] : 0;
    }
    simd_choose_layout(y, x->layout);
    fill_output(plan, y, &from);
}

void simd_plan_concat(simd_plan *plan, const graft_node *node) {
    graft_tensor *y = node->outputs[0];
    int64_t axis = graft_attr_int(node, "axis");
    simd_view to = simd_view_of(y, y->rank);
    for (size_t i = 0; i < node->input_count; i++) {
        const graft_tensor *x = node->inputs[i];
        simd_space space = simd_space_of(x);
        simd_view from = simd_view_of(x, x->rank);
        if (x->layout != GRAFT_LAYOUT_PLAIN)
            simd_choose_layout(y, x->layout);
        simd_add_copy(plan, &space, &to, &from);
        to.start[axis] += x->shape[axis];
    }
    plan->step->kernel_name = "copy";
}

/* A copy over a space that is finer than the axes of either tensor. */
typedef struct split_copy {
    simd_space space;
    simd_view views[2];
} split_copy;

static split_copy begin_split(simd_plan *plan, const graft_node *node) {
    const graft_tensor *x = node->inputs[0];
    graft_tensor *y = node->outputs[0];
    simd_choose_layout(y, x->layout);
    plan->step->kernel_name = "copy";
    return (split_copy){.views = {simd_view_of(x, x->rank), simd_view_of(y, y->rank)}};
}

/* Adds an axis of `size` to the space; for each view, it runs along `axes` by `steps`. */
static void add_axis(split_copy *copy, int64_t size, const int axes[2], const int64_t steps[2]) {
    int added = copy->space.rank++;
    copy->space.shape[added] = size;
    for (int view = 0; view < 2; view++) {
        copy->views[view].axis[added] = axes[view];
        copy->views[view].step[added] = steps[view];
    }
}

void simd_plan_tile(simd_plan *plan, const graft_node *node) {
    const graft_tensor *x = node->inputs[0];
    split_copy copy = begin_split(plan, node);
    for (int axis = 0; axis < x->rank; axis++) {
        int64_t size = x->shape[axis], repeats = node->outputs[0]->shape[axis] / size;
        add_axis(&copy, repeats, (int[]){axis, axis}, (int64_t[]){0, size});
        add_axis(&copy, size, (int[]){axis, axis}, (int64_t[]){1, 1});
    }
    simd_add_copy(plan, &copy.space, &copy.views[1], &copy.views[0]);
}

/* View 0 is the tensor with more channels, and view 1 the one with more pixels. */
static void split_into_blocks(split_copy *copy, const graft_node *node) {
    const int64_t *deep = copy->views[0].tensor->shape;
    int64_t block = graft_attr_int(node, "block"), channels = deep[1] / (block * block);
    bool channel_fastest = CHOICE_OF(node, "order", SIMD_BLOCK_ORDERS) == ORDER_DCR;
    int64_t place_step = channel_fastest ? channels : 1;
    add_axis(copy, deep[0], (int[]){0, 0}, (int64_t[]){1, 1});
    add_axis(copy, channels, (int[]){1, 1}, (int64_t[]){channel_fastest ? 1 : block * block, 1});
    for (int axis = 2; axis < 4; axis++) {
        add_axis(copy, deep[axis], (int[]){axis, axis}, (int64_t[]){1, block});
        add_axis(copy, block, (int[]){1, axis},
                 (int64_t[]){place_step * (axis == 2 ? block : 1), 1});
    }
}

void simd_plan_depth_to_space(simd_plan *plan, const graft_node *node) {
    split_copy copy = begin_split(plan, node);
    split_into_blocks(&copy, node);
    simd_add_copy(plan, &copy.space, &copy.views[1], &copy.views[0]);
}

void simd_plan_space_to_depth(simd_plan *plan, const graft_node *node) {
    split_copy forward = begin_split(plan, node);
    split_copy copy = {.views = {forward.views[1], forward.views[0]}};
    split_into_blocks(&copy, node);
    simd_add_copy(plan, &copy.space, &copy.views[0], &copy.views[1]);
}
