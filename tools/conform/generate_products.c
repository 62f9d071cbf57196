/* Cases for conv, pool and matmul. */
#include "generators.h"

#include <inttypes.h>
#include <math.h>

typedef struct span {
    int low, high;
} span;

/* A kind of convolution that backends tend to have a path of its own for. Channels are per group.
 */
typedef struct conv_family {
    span groups, in, out, kernel, stride, dilation;
    int transposed_odds;
} conv_family;

static const conv_family irregular = {{1, 4}, {1, 12}, {1, 12}, {1, 5}, {1, 3}, {1, 3}, 40};
static const conv_family tiny = {{1, 3}, {1, 3}, {1, 3}, {1, 3}, {1, 3}, {1, 2}, 40};

enum { FAMILIES_IN_RUNS = 4 }; /* the first ones also follow other nodes */

static const conv_family families[] = {
    {{1, 1}, {16, 96}, {16, 96}, {3, 3}, {1, 1}, {1, 1}, 0},    /* Winograd */
    {{1, 1}, {8, 192}, {8, 192}, {1, 1}, {1, 1}, {1, 1}, 0},    /* pointwise */
    {{4, 160}, {1, 1}, {1, 1}, {3, 3}, {1, 2}, {1, 1}, 0},      /* depthwise */
    {{1, 1}, {4, 64}, {3, 64}, {2, 4}, {2, 2}, {1, 1}, 100},    /* upsampling */
    {{1, 1}, {32, 128}, {32, 128}, {3, 3}, {1, 1}, {1, 1}, 10}, /* Winograd, wider */
    {{1, 1}, {4, 32}, {4, 32}, {3, 3}, {1, 1}, {1, 1}, 0},      /* narrow, on a large image */
    {{1, 1}, {8, 96}, {8, 96}, {1, 3}, {2, 2}, {1, 1}, 0},      /* downsampling */
    {{4, 96}, {1, 1}, {1, 2}, {3, 7}, {1, 2}, {1, 2}, 20},      /* other depthwise */
    {{1, 1}, {1, 4}, {8, 64}, {3, 9}, {1, 2}, {1, 1}, 0},       /* from an image */
    {{1, 1}, {8, 64}, {1, 4}, {1, 9}, {1, 2}, {1, 1}, 40},      /* to an image */
    {{2, 32}, {2, 16}, {2, 16}, {1, 3}, {1, 2}, {1, 1}, 25},    /* many groups */
    {{2, 4}, {16, 64}, {16, 64}, {3, 3}, {1, 2}, {1, 1}, 60},   /* weights per sample */
    {{1, 1}, {8, 64}, {8, 64}, {3, 5}, {1, 1}, {1, 6}, 15},     /* dilated */
    {{1, 1}, {200, 700}, {8, 520}, {1, 3}, {1, 1}, {1, 1}, 10}, /* wide */
    {{1, 2}, {1, 24}, {1, 40}, {4, 12}, {2, 8}, {1, 1}, 50},    /* patches */
};

typedef struct window {
    int axes;
    int64_t kernel[MAX_AXES], stride[MAX_AXES], dilation[MAX_AXES], padding[2 * MAX_AXES];
} window;

static int64_t reach(const window *w, int axis) {
    return w->dilation[axis] * (w->kernel[axis] - 1) + 1;
}

static int64_t least_size(const window *w, int axis) {
    int64_t size = reach(w, axis) - w->padding[axis] - w->padding[w->axes + axis];
    return size < 1 ? 1 : size;
}

/* A regular window is alike on all axes, and padded to keep the size or not at all. */
static window choose_window(builder *b, const conv_family *family, int axes, bool regular,
                            bool wide_padding) {
    window w = {.axes = axes};
    int64_t kernel = 1, stride = 1, dilation = 1;
    bool padded = odds(b, 80);
    bool asymmetric = within_row(b, "asymmetric_padding", odds(b, regular ? 10 : 40));
    for (int axis = 0; axis < axes; axis++) {
        if (axis == 0 || !regular) {
            kernel = roll(b, family->kernel.low, family->kernel.high);
            stride =
                odds(b, 25) ? family->stride.low : roll(b, family->stride.low, family->stride.high);
            dilation = odds(b, 40) ? 1 : roll(b, family->dilation.low, family->dilation.high);
        }
        w.kernel[axis] = decide(b, "kernel", axis, 1, within_row(b, "kernel", kernel));
        w.stride[axis] = choose_attribute(b, "stride", axis, 1, stride);
        w.dilation[axis] = choose_attribute(b, "dilation", axis, 1, dilation);
        int64_t most = wide_padding ? reach(&w, axis) : w.kernel[axis] / 2;
        int64_t begin = regular ? (reach(&w, axis) - 1) / 2 : roll(b, 0, most);
        begin = padded ? begin : 0;
        int64_t end = asymmetric ? roll(b, 0, most) : begin;
        w.padding[axis] = choose_attribute(b, "padding", axis, 0, begin);
        w.padding[axes + axis] = choose_attribute(b, "padding", MAX_AXES + axis, 0, end);
    }
    return w;
}

static void add_window(node_spec *node, const window *w) {
    node_attr_list(node, "stride", w->stride, w->axes, 1);
    node_attr_list(node, "dilation", w->dilation, w->axes, 1);
    node_attr_list(node, "padding", w->padding, 2 * w->axes, 0);
}

static double roll_flops(builder *b) {
    static const span kiloflops[] = {{1, 2}, {10, 150}, {300, 5000}, {10000, 80000}};
    span range = kiloflops[b->recipe->size];
    return fmin(1e3 * (double)roll_size(b, range.low, range.high), b->max_flops / 2);
}

/* Weights of this size keep a sum of `terms` products near 1. */
static fill weight_fill(int64_t terms) {
    double bound = sqrt(3.0 / (double)(terms > 0 ? terms : 1));
    return (fill){FILL_SMOOTH, -bound, bound};
}

typedef struct conv_plan {
    window window;
    bool transposed;
    int64_t groups, in, out, taps;
} conv_plan;

static int64_t roll_channels(builder *b, span range) {
    return roll_size(b, range.low, range.high);
}

/* Channels per group, such that the row admits their total. */
static int64_t per_group(builder *b, const char *total_name, int64_t groups, int64_t wanted) {
    int64_t total = within_row(b, total_name, groups * wanted);
    return total < groups * wanted && total >= groups ? total / groups
                                                      : (total + groups - 1) / groups;
}

static void choose_channels(builder *b, const conv_family *family, int x, conv_plan *plan) {
    int64_t groups = odds(b, 50) && family->groups.low == 1 ? 1 : roll_channels(b, family->groups);
    if (x != NO_VALUE) {
        int64_t channels = shape_of(b, x).size[1];
        plan->groups = flag(b, "depthwise", 0, family->groups.low > 1 ? 100 : 0) ? channels : 1;
        plan->in = channels / plan->groups;
    } else {
        plan->groups = choose_attribute(b, "groups", 0, 1, groups);
        int64_t in = within_row(b, "group_channels", roll_channels(b, family->in));
        plan->in = decide(b, "in", 0, 1, per_group(b, "in_channels", plan->groups, in));
    }
    /* Layers often keep their width, which also lets a later node add their input. */
    bool square = plan->in >= family->out.low && plan->in <= family->out.high && odds(b, 40);
    int64_t out = square ? plan->in : roll_channels(b, family->out);
    plan->out = decide(b, "out", 0, 1, per_group(b, "out_channels", plan->groups, out));
}

/* An input with as many positions as the case's share of work allows. */
static extent choose_conv_input(builder *b, const conv_plan *plan) {
    const window *w = &plan->window;
    extent shape = {2 + w->axes, {0, plan->groups * plan->in}};
    shape.size[0] =
        decide(b, "batch", 0, 1, within_row(b, "batch", odds(b, 65) ? 1 : roll(b, 2, 4)));
    double strides = 1;
    for (int axis = 0; axis < w->axes; axis++)
        strides *= (double)w->stride[axis];
    double flops = 2.0 * (double)(shape.size[1] * plan->out * plan->taps);
    double outputs =
        (double)(plan->groups * plan->out) * (plan->transposed ? strides : 1 / strides);
    double positions = roll_flops(b) / flops * (plan->transposed ? 1 : strides);
    positions =
        fmin(positions, 3.0 * (double)element_budget(b) / fmax((double)shape.size[1], outputs));
    positions /= (double)shape.size[0];
    for (int axis = 0; axis < w->axes; axis++) {
        double fair = pow(fmax(positions, 1), 1.0 / (w->axes - axis));
        bool last = axis == w->axes - 1;
        int64_t size = roll_size(b, (int64_t)(fair * (last ? 0.7 : 0.5)) + 1,
                                 (int64_t)(fair * (last ? 1 : 2)) + 1);
        size = odds(b, 5) ? 1 : size;
        int64_t least = plan->transposed ? 1 : least_size(w, axis);
        shape.size[2 + axis] = decide(b, "size", axis, 1, size < least ? least : size);
        positions /= (double)shape.size[2 + axis];
    }
    return shape;
}

static void add_output_padding(builder *b, node_spec *node, const window *w) {
    int64_t padding[MAX_AXES];
    bool full = odds(b, 40);
    for (int axis = 0; axis < w->axes; axis++) {
        int64_t limit = w->stride[axis] > w->dilation[axis] ? w->stride[axis] : w->dilation[axis];
        int64_t proposal = full ? w->stride[axis] - 1 : roll(b, 0, limit - 1);
        padding[axis] = choose_attribute(b, "output_padding", axis, 0, proposal);
    }
    node_attr_list(node, "output_padding", padding, w->axes, 0);
}

static const conv_family *roll_family(builder *b, int x) {
    if (x != NO_VALUE)
        return &families[roll(b, 0, FAMILIES_IN_RUNS - 1)];
    if (b->recipe->size == SIZE_EDGE)
        return &tiny;
    if (odds(b, b->recipe->size == SIZE_SMALL ? 80 : 10))
        return &irregular;
    return &families[roll(b, 0, COUNT_OF(families) - 1)];
}

int generate_conv(builder *b, int x) {
    enum { MAX_FLOPS_IN_RUN_PER_ELEMENT = 300 };
    const conv_family *family = roll_family(b, x);
    bool regular = family != &irregular && family != &tiny && odds(b, 85);
    int rank = x == NO_VALUE ? choose_rank(b, 3, 5) : shape_of(b, x).rank;
    if (rank < 3 || rank > 2 + MAX_AXES)
        return NO_VALUE;
    graft_dtype dtype = x == NO_VALUE ? choose_dtype(b, FLOATS, 1) : dtype_of(b, x);
    conv_plan plan = {.taps = 1};
    plan.transposed = choose_attribute(b, "transposed", 0, false, odds(b, family->transposed_odds));
    plan.window = choose_window(b, family, rank - 2, regular, !plan.transposed || odds(b, 20));
    choose_channels(b, family, x, &plan);

    extent weights = {rank, {plan.groups * plan.out, plan.in}};
    if (plan.transposed)
        weights = (extent){rank, {plan.groups * plan.in, plan.out}};
    for (int axis = 0; axis < rank - 2; axis++)
        plan.taps *= weights.size[2 + axis] = plan.window.kernel[axis];
    if (x == NO_VALUE)
        x = add_prologue(b, add_input(b, dtype, choose_conv_input(b, &plan), UNIT_FILL));

    node_spec node = {.op = "conv", .input_count = 2, .inputs = {x}};
    node.inputs[1] = add_parameter(b, dtype, weights, weight_fill(plan.in * plan.taps));
    if (flag(b, "bias", 0, 70))
        node.inputs[node.input_count++] =
            add_parameter(b, dtype, (extent){1, {plan.groups * plan.out}}, (fill){0, -0.25, 0.25});
    if (plan.groups != 1)
        node_attr(&node, "groups", "%" PRId64, plan.groups);
    if (plan.transposed) {
        node_attr(&node, "transposed", "true");
        add_output_padding(b, &node, &plan.window);
    }
    add_window(&node, &plan.window);
    double before = b->flops;
    int y = add_node(b, &node);
    bool too_slow = b->flops - before > MAX_FLOPS_IN_RUN_PER_ELEMENT * (double)element_budget(b);
    return too_slow && !b->recipe->frozen ? NO_VALUE : y;
}

int generate_pool(builder *b, int x) {
    static const function_spec functions[] = {
        {"max", FLOATS | GRAFT_BIT(GRAFT_U8), {FILL_SMOOTH, -1, 1}, true},
        {"average", FLOATS, {FILL_SMOOTH, -1, 1}, true}};
    static const conv_family usual = {.kernel = {2, 3}, .stride = {1, 2}, .dilation = {1, 1}};
    node_spec node = {.op = "pool", .input_count = 1};
    const function_spec *function = add_function(b, &node, x, functions, COUNT_OF(functions));
    if (!function)
        return NO_VALUE;
    x = node.inputs[0] = first_input(b, x, function->dtypes, 3, 5, function->fill);
    int axes = shape_of(b, x).rank - 2;
    if (axes < 1 || axes > MAX_AXES)
        return NO_VALUE;
    if (!flag(b, "global", 0, 20)) {
        bool regular = odds(b, is_subject(b) ? 50 : 90);
        window w = choose_window(b, regular ? &usual : &irregular, axes, regular, false);
        node_attr_list(&node, "kernel", w.kernel, axes, ALWAYS);
        add_window(&node, &w);
        add_switch(b, &node, "ceil_mode", false);
        if (function != functions)
            add_switch(b, &node, "count_include_pad", false);
    }
    return add_node(b, &node);
}

/* One operand of a product: leading axes, of which some may broadcast, and then a matrix. */
static extent matmul_operand(builder *b, int operand, const extent *batch, int rank, int64_t rows,
                             int64_t columns) {
    extent shape = {rank, {0}};
    for (int axis = 0; axis < rank - 2; axis++) {
        bool broadcast = flag(b, "broadcast", operand * GRAFT_MAX_RANK + axis, 20);
        shape.size[axis] = broadcast ? 1 : batch->size[batch->rank - (rank - 2) + axis];
    }
    shape.size[rank - 2] = rows;
    shape.size[rank - 1] = columns;
    return shape;
}

static int add_dense_layer(builder *b, int x) {
    extent shape = shape_of(b, x);
    if (shape.rank < 2)
        return NO_VALUE;
    int64_t depth = shape.size[shape.rank - 1];
    extent weights = {2, {depth, decide(b, "columns", 0, 1, roll_size(b, 4, 64))}};
    node_spec node = {.op = "matmul", .input_count = 2, .inputs = {x}};
    node.inputs[1] = add_parameter(b, dtype_of(b, x), weights, weight_fill(depth));
    return add_node(b, &node);
}

int generate_matmul(builder *b, int x) {
    if (x != NO_VALUE)
        return add_dense_layer(b, x);
    graft_dtype dtype = choose_dtype(b, NUMBERS, 1);
    int rank = choose_rank(b, 1, 5);
    int other_rank = odds(b, 50) && rank >= 2 ? 2 : odds(b, 60) ? rank : (int)roll(b, 1, rank);
    other_rank = (int)decide(b, "other_rank", 0, 1, other_rank);
    other_rank = other_rank < rank ? other_rank : rank;
    bool swapped = flag(b, "swapped", 0, 15);
    int ranks[2] = {swapped ? other_rank : rank, swapped ? rank : other_rank};

    extent batch = {rank > 2 ? rank - 2 : 0, {0}};
    for (int axis = 0; axis < batch.rank; axis++)
        batch.size[axis] = pick(b, "batch", axis, 1, 3);
    double products = 1 + roll_flops(b) / 2 / (double)extent_count(&batch) /
                              (b->recipe->size == SIZE_EDGE ? 20 : 2);
    int64_t side = (int64_t)cbrt(products);
    int64_t rows = decide(b, "rows", 0, 1, odds(b, 15) ? 1 : roll_size(b, 1 + side / 8, 3 * side));
    int64_t columns = decide(b, "columns", 0, 1, roll_size(b, 1 + side / 8, 3 * side));
    int64_t depth = roll_size(b, 1 + side / 4, 4 * side);
    depth = decide(b, "depth", 0, 1, term_find(b->row->terms, "empty") && odds(b, 3) ? 0 : depth);

    node_spec node = {.op = "matmul", .input_count = 2};
    extent shapes[2] = {{1, {depth}}, {1, {depth}}};
    for (int i = 0; i < 2; i++) {
        if (ranks[i] == 1)
            continue;
        int64_t outer = i ? columns : rows;
        bool depth_first = add_switch(b, &node, i ? "transpose_b" : "transpose_a", false) != i;
        shapes[i] = matmul_operand(b, i, &batch, ranks[i], depth_first ? depth : outer,
                                   depth_first ? outer : depth);
    }
    fill weights = dtype_is_float(dtype) ? weight_fill(depth) : UNIT_FILL;
    node.inputs[0] = add_input(b, dtype, shapes[0], UNIT_FILL);
    node.inputs[1] = add_parameter(b, dtype, shapes[1], weights);
    if (ranks[0] > 1 && ranks[1] > 1 && flag(b, "bias", 0, 50)) {
        const extent biases[] = {{1, {columns}}, {2, {rows, columns}}, {2, {rows, 1}}, {0, {0}}};
        extent bias = biases[flag(b, "odd_bias", 0, 40) ? pick(b, "bias_shape", 0, 1, 3) : 0];
        node.inputs[node.input_count++] = add_parameter(b, dtype, bias, (fill){0, -0.25, 0.25});
    }
    return add_node(b, &node);
}
