/* Plans the elementwise nodes that no chain takes. */
#include "view.h"

static void set_function(const graft_node *node, scalar_args *args) {
#define SCALAR_NAME(function) #function,
    static const char *const names[] = {SCALAR_FUNCTIONS(SCALAR_NAME)};
    const char *name =
        graft_attr_find(node, "function") ? graft_attr_string(node, "function") : node->op;
    bool relu = strcmp(name, "relu") == 0;
    args->function = relu ? SCALAR_clip : (scalar_function)index_of_name(name, names, SCALAR_cast);
    if (args->function == SCALAR_clip) {
        args->low = to_integer(graft_attr_float(node, "alpha"), node->outputs[0]->dtype);
        args->high =
            relu ? INT64_MAX : to_integer(graft_attr_float(node, "beta"), node->outputs[0]->dtype);
    }
}

static bool divides(scalar_function function) {
    return function == SCALAR_div || function == SCALAR_mod || function == SCALAR_fmod ||
           function == SCALAR_pow;
}

static graft_status explain_division(const graft_node *node, int64_t word, graft_reason *reason) {
    (void)node, (void)word;
    return graft_fail(reason, GRAFT_INVALID, NULL, "integer division by zero");
}

void plan_scalar(native_plan *plan) {
    const graft_node *node = plan->node;
    graft_tensor *y = node->outputs[0];
    scalar_args args = {.count = (uint32_t)graft_element_count(y), .y_type = type_of(y)};
    native_place places[SLOT_COUNT] = {[SLOT_Y] = place_of(y)};
    set_function(node, &args);
    if (divides(args.function) && !is_float(y))
        places[SLOT_W] = plan_error_word(plan, explain_division);
    for (size_t i = 0; i < node->input_count; i++) {
        graft_tensor *x = node->inputs[i];
        args.inputs[i].type = type_of(x);
        places[SLOT_LINKS + i] = place_of(x);
        if (!map_axes(y, x, UINT32_MAX, &args.inputs[i].map))
            PLAN_REFUSE(plan, "rank",
                        "at rank %d, an operand needs more than the kernel's %d strides", y->rank,
                        MAP_RANK);
    }
    plan_threads(plan, FAMILY_scalar, args.count, &args, sizeof args, places);
}
