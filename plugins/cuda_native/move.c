/* The ops that move data. */
#include "common/box.h"
#include "plan.h"

_Static_assert(+BORDER_CONSTANT == BOX_CONSTANT && +BORDER_REFLECT == BOX_REFLECT &&
                   +BORDER_EDGE == BOX_EDGE && +BORDER_WRAP == BOX_WRAP,
               "the kernel numbers the borders as a box does");

static graft_status explain_index(const graft_node *node, int64_t index, graft_reason *reason) {
    int axis = (int)graft_attr_int(node, "axis");
    return graft_fail(reason, GRAFT_INVALID, NULL,
                      "index %lld is out of range for axis %d of size %lld", (long long)index, axis,
                      (long long)node->inputs[0]->shape[axis]);
}

static void plan_box(native_plan *plan, box described) {
    box simple = box_simplified(&described), *b = &simple;
    box_axis *axes = b->axes;
    uint32_t element_bytes = (uint32_t)graft_dtype_size(b->x->dtype);
    move_args args = {.index_type = type_of(b->indices),
                      .count = 1,
                      .rank = (uint32_t)b->rank,
                      .x_start = (uint32_t)b->x_start,
                      .y_start = (uint32_t)b->y_start,
                      .element_bytes = element_bytes,
                      .unit_bytes = element_bytes,
                      .border = (move_border)b->border,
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

void plan_expand(native_plan *plan) {
    plan_box(plan, box_of_expand(plan->node));
}

void plan_transpose(native_plan *plan) {
    plan_box(plan, box_of_transpose(plan->node));
}

void plan_slice(native_plan *plan) {
    plan_box(plan, box_of_slice(plan->node));
}

void plan_tile(native_plan *plan) {
    plan_box(plan, box_of_tile(plan->node));
}

void plan_gather(native_plan *plan) {
    plan_box(plan, box_of_gather(plan->node));
}

void plan_pad(native_plan *plan) {
    plan_box(plan, box_of_pad(plan->node));
}

void plan_depth_to_space(native_plan *plan) {
    plan_box(plan, box_of_depth_to_space(plan->node));
}

void plan_space_to_depth(native_plan *plan) {
    plan_box(plan, box_of_space_to_depth(plan->node));
}

void plan_concat(native_plan *plan) {
    box b = box_of_concat(plan->node);
    for (size_t i = 0; i < plan->node->input_count; i++) {
        box_next_part(&b, plan->node, plan->node->inputs[i]);
        plan_box(plan, b);
    }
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
