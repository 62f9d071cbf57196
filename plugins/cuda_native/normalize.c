/* Softmax and the norms: a reduction into planes of f32, and then a chain that reads them. */
#include "chain.h"
#include "reduce.h"

typedef struct planes {
    graft_tensor shape; /* of one plane, which broadcasts to x */
    native_place place;
} planes;

/* `axes` are those of x along which a plane has one value. */
static planes plan_planes(native_plan *plan, native_reduction reduction, uint32_t axes) {
    graft_tensor *x = plan->node->inputs[0];
    planes result = {.shape = *x};
    for (int axis = 0; axis < x->rank; axis++)
        result.shape.shape[axis] = axes & GRAFT_BIT(axis) ? 1 : x->shape[axis];
    result.shape.dtype = GRAFT_F32;
    graft_set_layout(&result.shape, GRAFT_LAYOUT_PLAIN);
    result.place = plan_scratch(plan, REDUCE_PLANES * graft_element_count(&result.shape) *
                                          (int64_t)sizeof(float));
    reduction.x = place_of(x);
    reduction.y = result.place;
    plan_reduction(plan, &reduction);
    return result;
}

static planes plan_planes_along(native_plan *plan, reduce_function function, uint32_t axes) {
    native_reduction reduction = {
        .function = function, .shape = *plan->node->inputs[0], .axes = axes, .copies = 1};
    return plan_planes(plan, reduction, axes);
}

static native_link *add_plane(native_links *links, link_function function, const planes *all,
                              size_t index) {
    native_link *link = links_add(links, function, NULL);
    link->operand = all->shape;
    link->place = all->place;
    link->place.buffer.offset += index * (size_t)graft_element_count(&all->shape) * sizeof(float);
    return link;
}

void plan_softmax(native_plan *plan) {
    bool logarithm = graft_attr_int(plan->node, "log");
    planes all = plan_planes_along(plan, logarithm ? REDUCE_LOG_SOFTMAX : REDUCE_SOFTMAX,
                                   GRAFT_BIT(graft_attr_int(plan->node, "axis")));
    native_links links = {0};
    add_plane(&links, LINK_sub, &all, 0);
    if (!logarithm)
        links_add(&links, LINK_exp, NULL);
    add_plane(&links, logarithm ? LINK_sub : LINK_div, &all, 1);
    plan_links(plan, plan->node->inputs[0], &links);
}

static void plan_standardized(native_plan *plan, const planes *moments, bool per_channel) {
    static const link_function affine[] = {LINK_mul, LINK_add};
    const graft_node *node = plan->node;
    graft_tensor *x = node->inputs[0];
    native_links links = {0};
    add_plane(&links, LINK_sub, moments, 0);
    if (x->dtype == GRAFT_F32)
        add_plane(&links, LINK_sub, moments, 2);
    add_plane(&links, LINK_standardize, moments, 1)->alpha =
        (float)graft_attr_float(node, "epsilon");
    for (size_t i = 0; i < 2; i++) {
        graft_tensor *operand = graft_node_input(node, 1 + i);
        if (operand && per_channel)
            links_add_per_channel(&links, affine[i], operand, x);
        else if (operand)
            links_add(&links, affine[i], operand);
    }
    plan_links(plan, x, &links);
}

void plan_group_norm(native_plan *plan) {
    const graft_tensor *x = plan->node->inputs[0];
    int64_t groups = graft_attr_int(plan->node, "groups"), channels = x->shape[1] / groups;
    native_reduction reduction = {.function = REDUCE_MOMENTS,
                                  .shape = in_groups(x, groups),
                                  .axes = axes_between(2, 4),
                                  .copies = channels};
    planes moments = plan_planes(plan, reduction, axes_between(2, x->rank));
    plan_standardized(plan, &moments, true);
}

void plan_layer_norm(native_plan *plan) {
    int first = (int)graft_attr_int(plan->node, "axis");
    planes moments =
        plan_planes_along(plan, REDUCE_MOMENTS, axes_between(first, plan->node->inputs[0]->rank));
    plan_standardized(plan, &moments, false);
}
