#include "reduce.h"

enum {
    WARP_THREADS = 32,
    FEW_PER_THREAD = 8,     /* a team grows until its threads take no more elements than this */
    MANY_PER_THREAD = 32,   /* beyond this, a second launch is worth its cost */
    MOST_PER_THREAD = 4096, /* beyond this, a sum in f32 would lose too many digits */
    MOST_INTEGERS = 8192,   /* for one thread: a longer reduction is left to the CPU */
    BLOCKS_PER_MULTIPROCESSOR = 4
};

/* The order of the reduced axes is free, so they go in that of memory. */
static bool map_reduced(const native_reduction *reduction, index_map *map) {
    const graft_tensor *x = &reduction->shape;
    graft_tensor sorted = {0};
    for (int axis = 0; axis < x->rank; axis++) {
        if (!(reduction->axes & GRAFT_BIT(axis)))
            continue;
        int at = sorted.rank++;
        for (; at > 0 && sorted.strides[at - 1] < x->strides[axis]; at--) {
            sorted.shape[at] = sorted.shape[at - 1];
            sorted.strides[at] = sorted.strides[at - 1];
        }
        sorted.shape[at] = x->shape[axis];
        sorted.strides[at] = x->strides[axis];
    }
    return map_axes(&sorted, &sorted, UINT32_MAX, map);
}

static uint32_t power_of_two_from(int64_t count, uint32_t most) {
    uint32_t power = 1;
    while (power < count && power < most)
        power *= 2;
    return power;
}

/* Neighbouring threads take whatever is nearer in memory: outputs, or one output's elements. */
static void choose_teams(reduce_args *args, bool outputs_inner) {
    uint32_t most = BLOCK_THREADS;
    if (outputs_inner)
        most /= power_of_two_from(args->outputs, WARP_THREADS);
    args->team = power_of_two_from(cuda_ceil_div(args->length, FEW_PER_THREAD), most);
    args->spread = outputs_inner ? BLOCK_THREADS / args->team : 1;
}

static int64_t blocks_of(const reduce_args *args) {
    return cuda_ceil_div(args->outputs, BLOCK_THREADS / args->team);
}

static int64_t parts_of(const native_plan *plan, const reduce_args *args) {
    int64_t each = cuda_ceil_div(args->length, args->team);
    int64_t wanted =
        (int64_t)plan->session->device->gpu.multiprocessors * BLOCKS_PER_MULTIPROCESSOR;
    int64_t parts = each > MANY_PER_THREAD ? cuda_ceil_div(wanted, blocks_of(args)) : 1;
    int64_t most = cuda_ceil_div(each, FEW_PER_THREAD),
            least = cuda_ceil_div(each, MOST_PER_THREAD);
    parts = parts < most ? parts : most;
    return parts > least ? parts : least;
}

static void launch(native_plan *plan, const reduce_args *args, const native_place *places) {
    cuda_launch launch = {.grid = {blocks_of(args), args->merging ? 1 : args->parts},
                          .threads = BLOCK_THREADS,
                          .shared_bytes = (int64_t)BLOCK_THREADS * REDUCE_PARTIAL_BYTES};
    plan_launch(plan, FAMILY_reduce, launch, args, sizeof *args, places);
}

static void launch_on_integers(native_plan *plan, const reduce_args *args,
                               const native_place *places) {
    if (args->length > MOST_INTEGERS)
        PLAN_REFUSE(plan, "axes", "each result has %u integers, and the kernel takes %d",
                    args->length, MOST_INTEGERS);
    cuda_launch launch = {.name = "reduce_integers",
                          .grid = {cuda_ceil_div(args->outputs, BLOCK_THREADS)},
                          .threads = BLOCK_THREADS};
    plan_launch(plan, FAMILY_reduce, launch, args, sizeof *args, places);
}

void plan_reduction(native_plan *plan, const native_reduction *reduction) {
    const graft_tensor *x = &reduction->shape;
    reduce_args args = {.function = reduction->function,
                        .outputs = (uint32_t)size_along(x, ~reduction->axes),
                        .length = (uint32_t)size_along(x, reduction->axes),
                        .copies = (uint32_t)reduction->copies,
                        .type = type_of(x)};
    if (!map_axes(x, x, ~reduction->axes, &args.kept) || !map_reduced(reduction, &args.reduced))
        PLAN_REFUSE(plan, "axes", "at rank %d, the axes need more than the kernels' %d strides",
                    x->rank, MAP_RANK);
    native_place places[SLOT_COUNT] = {[SLOT_X] = reduction->x, [SLOT_Y] = reduction->y};
    if (!is_float(x)) {
        launch_on_integers(plan, &args, places);
        return;
    }
    uint32_t run = args.reduced.divisions ? args.reduced.sizes[0].value : args.length;
    bool long_runs = args.reduced.strides[0] == 1 && run >= FEW_PER_THREAD;
    choose_teams(&args, !long_runs);
    args.parts = (uint32_t)parts_of(plan, &args);
    if (args.parts > 1) {
        places[SLOT_W] =
            plan_scratch(plan, (int64_t)args.outputs * args.parts * REDUCE_PARTIAL_BYTES);
        launch(plan, &args, places);
        args.merging = true;
        args.team = power_of_two_from(args.parts, BLOCK_THREADS);
        args.spread = 1;
    }
    launch(plan, &args, places);
}

void plan_node_reduction(native_plan *plan, reduce_function function, uint32_t axes) {
    graft_tensor *x = plan->node->inputs[0];
    plan_reduction(plan, &(native_reduction){.function = function,
                                             .shape = *x,
                                             .axes = axes,
                                             .x = place_of(x),
                                             .y = place_of(plan->node->outputs[0])});
}

void plan_reduce(native_plan *plan) {
    static const char *const names[] = {
        [REDUCE_SUM] = "sum", [REDUCE_MEAN] = "mean", [REDUCE_MAX] = "max",
        [REDUCE_MIN] = "min", [REDUCE_PROD] = "prod", [REDUCE_L2] = "l2"};
    int function = index_of_name(graft_attr_string(plan->node, "function"), names, REDUCE_L2);
    plan_node_reduction(plan, (reduce_function)function,
                        axes_listed(graft_attr_find(plan->node, "axes")));
}

void plan_argmax(native_plan *plan) {
    bool last = graft_attr_int(plan->node, "select_last");
    plan_node_reduction(plan, last ? REDUCE_ARGMAX_LAST : REDUCE_ARGMAX_FIRST,
                        GRAFT_BIT(graft_attr_int(plan->node, "axis")));
}
