#include "reduce.h"

#include "rows.h"

extern const vulkan_shader vulkan_reduce_shader, vulkan_reduce_exact_shader;

enum {
    X,
    Y,
    MAX_AXES = 4,
    STATE_BYTES = 48,
    COALESCED = 16,     /* neighbouring invocations that should read neighbouring memory */
    FEW_STEPS = 8,      /* a team grows until its members take no more than this */
    FEW_ON_A_CPU = 128, /* where a barrier costs more, and there are few lanes to fill */
    MANY_STEPS = 32,    /* beyond this, a second dispatch is worth its cost */
    MOST_STEPS = 1024,  /* beyond this, a sum in f32 would lose too many digits */
    ENOUGH_GROUPS = 256
};

typedef struct reduce_constants {
    uint32_t kept_sizes[MAX_AXES], kept_strides[2][MAX_AXES];
    uint32_t reduced_sizes[MAX_AXES], reduced_strides[MAX_AXES];
    uint32_t function, x_form, y_form, lanes, team, spread, to_parts, from_parts, select_last;
} reduce_constants;

typedef struct reduce_args {
    uint32_t sets, members, parts, copies, plane_stride;
    float count, epsilon;
} reduce_args;

graft_tensor reduced_shape(const graft_tensor *x, uint32_t axes, graft_dtype dtype) {
    graft_tensor y = {.dtype = dtype, .rank = x->rank};
    for (int axis = 0; axis < x->rank; axis++)
        y.shape[axis] = axes & GRAFT_BIT(axis) ? 1 : x->shape[axis];
    graft_set_layout(&y, GRAFT_LAYOUT_PLAIN);
    return y;
}

uint32_t team_for(const vulkan_kernel *kernel, int64_t steps, uint32_t most) {
    return power_of_two_from(
        vulkan_ceil_div(steps, kernel->features->is_cpu ? FEW_ON_A_CPU : FEW_STEPS), most);
}

/* These axes in the order of the input's memory. */
static joined_axes in_memory_order(const reduction *r, uint32_t axes) {
    graft_tensor x = {0}, y = {0};
    for (int axis = 0; axis < r->x.rank; axis++) {
        if (!(axes & GRAFT_BIT(axis)))
            continue;
        int at = x.rank++;
        for (; at > 0 && x.strides[at - 1] < r->x.strides[axis]; at--) {
            x.shape[at] = y.shape[at] = x.shape[at - 1];
            x.strides[at] = x.strides[at - 1];
            y.strides[at] = y.strides[at - 1];
        }
        x.shape[at] = y.shape[at] = r->x.shape[axis];
        x.strides[at] = r->x.strides[axis];
        y.strides[at] = broadcast_stride(&r->x, &r->y, axis);
    }
    y.rank = x.rank;
    return join_axes(&x, UINT32_MAX, false, (const graft_tensor *[]){&x, &y}, 2);
}

/* Makes the innermost axis count in vectors, if it is the input's own and has whole ones. */
static bool take_vectors(joined_axes *axes) {
    if (axes->strides[X][0] != 1 || axes->sizes[0] % QUAD != 0)
        return false;
    axes->sizes[0] /= QUAD;
    axes->strides[X][0] *= QUAD;
    axes->strides[Y][0] *= QUAD;
    return true;
}

static int64_t count_of(const joined_axes *axes) {
    int64_t count = 1;
    for (int i = 0; i < axes->count; i++)
        count *= axes->sizes[i];
    return count;
}

static uint32_t parts_for(const vulkan_kernel *kernel, const reduce_args *args, uint32_t team) {
    uint32_t each = vulkan_ceil_div(args->members, team);
    uint32_t groups = vulkan_ceil_div((int64_t)args->sets * team, GROUP_SIZE);
    uint32_t parts = each > MANY_STEPS ? vulkan_ceil_div(ENOUGH_GROUPS, groups) : 1;
    uint32_t most = team_for(kernel, each, ENOUGH_GROUPS),
             least = vulkan_ceil_div(each, MOST_STEPS);
    parts = parts < most ? parts : most;
    return parts > least ? parts : least;
}

graft_status plan_reduction(vulkan_kernel *kernel, const reduction *r) {
    joined_axes kept = in_memory_order(r, ~r->axes), reduced = in_memory_order(r, r->axes);
    if (kept.count > MAX_AXES || reduced.count > MAX_AXES)
        return REFUSE(kernel, "axes", "at rank %d, the axes need more than a kernel's %d strides",
                      r->x.rank, MAX_AXES);
    if (graft_element_count(&r->x) > INT32_MAX)
        return REFUSE(kernel, NULL, "the input has more than %d elements", INT32_MAX);
    bool exact = !is_float(&r->x) || r->function >= REDUCE_ARGMAX;
    bool long_runs = reduced.strides[X][0] == 1 && reduced.sizes[0] >= COALESCED;
    reduce_constants constants = {.function = r->function,
                                  .y_form = r->y.dtype,
                                  .lanes = exact                    ? LANES_ONE
                                           : take_vectors(&reduced) ? LANES_OF_A_SET
                                           : take_vectors(&kept)    ? LANES_OF_FOUR_SETS
                                                                    : LANES_ONE,
                                  .select_last = r->select_last};
    constants.x_form = r->x.dtype | (constants.lanes == LANES_ONE ? ACCESS_SAME : ACCESS_VECTOR);
    if (constants.lanes == LANES_OF_FOUR_SETS && kept.strides[Y][0] == QUAD)
        constants.y_form = form_of(r->y.dtype, 1, kept.strides[Y], kept.count);
    put_sizes(constants.kept_sizes, MAX_AXES, &kept);
    put_strides(constants.kept_strides[X], MAX_AXES, &kept, X);
    put_strides(constants.kept_strides[Y], MAX_AXES, &kept, Y);
    put_sizes(constants.reduced_sizes, MAX_AXES, &reduced);
    put_strides(constants.reduced_strides, MAX_AXES, &reduced, X);
    reduce_args args = {.sets = (uint32_t)count_of(&kept),
                        .members = (uint32_t)count_of(&reduced),
                        .copies = (uint32_t)r->copies,
                        .plane_stride = (uint32_t)r->plane_stride,
                        .count = (float)size_along(&r->x, r->axes),
                        .epsilon = (float)r->epsilon};
    /* Neighbouring invocations take whatever is nearer in memory: sets, or one set's members. */
    uint32_t side_by_side = long_runs ? 1 : power_of_two_from(args.sets, COALESCED);
    constants.team = team_for(kernel, args.members, GROUP_SIZE / side_by_side);
    constants.spread = long_runs ? 1 : GROUP_SIZE / constants.team;
    args.parts = parts_for(kernel, &args, constants.team);
    vulkan_dispatch dispatch = {.shader =
                                    exact ? &vulkan_reduce_exact_shader : &vulkan_reduce_shader,
                                CONSTANTS(constants),
                                PUSH(args),
                                .bindings = {vulkan_read(first_node(kernel)->inputs[0]),
                                             vulkan_written(r->target), vulkan_write(NULL)},
                                .work = QUAD * (uint64_t)args.members / constants.team};
    if (args.parts > 1) {
        dispatch.bindings[2] =
            vulkan_written(vulkan_workspace(kernel, (size_t)args.sets * args.parts * STATE_BYTES));
        dispatch.groups[1] = args.parts;
        constants.to_parts = true;
        graft_status status = launch(kernel, &dispatch, (int64_t)args.sets * constants.team);
        if (status != GRAFT_OK)
            return status;
        dispatch.groups[1] = 1;
        constants.to_parts = false;
        constants.from_parts = true;
        constants.team = team_for(kernel, args.parts, GROUP_SIZE);
        constants.spread = 1;
        dispatch.work = args.parts / constants.team;
    }
    return launch(kernel, &dispatch, (int64_t)args.sets * constants.team);
}

graft_status plan_node_reduction(vulkan_kernel *kernel, uint32_t function, uint32_t axes) {
    const graft_node *node = first_node(kernel);
    graft_tensor *x = node->inputs[0], *y = node->outputs[0];
    spare_conversion(x);
    spare_conversion(y);
    return plan_reduction(kernel, &(reduction){.function = function,
                                               .axes = axes,
                                               .x = *x,
                                               .y = reduced_shape(x, axes, y->dtype),
                                               .target = vulkan_write(y),
                                               .select_last = function >= REDUCE_ARGMAX &&
                                                              graft_attr_int(node, "select_last")});
}

graft_status vulkan_prepare_reduce(vulkan_kernel *kernel) {
    static const uint8_t functions[] = {REDUCTIONS(CHOICE_CONSTANT, )};
    const graft_node *node = first_node(kernel);
    return plan_node_reduction(kernel, functions[CHOICE_OF(node, "function", REDUCTIONS)],
                               axes_listed(graft_attr_find(node, "axes")));
}

graft_status vulkan_prepare_argmax(vulkan_kernel *kernel) {
    const graft_node *node = first_node(kernel);
    return plan_node_reduction(kernel,
                               graft_attr_int(node, "largest") ? REDUCE_ARGMAX : REDUCE_ARGMIN,
                               GRAFT_BIT(graft_attr_int(node, "axis")));
}
