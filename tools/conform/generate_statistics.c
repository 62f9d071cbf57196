/* Cases for reductions, softmax and the norms. */
#include "generators.h"

#include <inttypes.h>
#include <string.h>

/* Normalising fewer numbers than this magnifies the rounding errors of whatever made them. */
enum { FEWEST_TO_NORMALISE = 16, MOST_FACTORS = 64 };

int generate_reduce(builder *b, int x) {
    static const function_spec functions[] = {{"mean", NUMBERS, {FILL_SMOOTH, -1, 1}, true},
                                              {"sum", NUMBERS, {FILL_SMOOTH, -0.25, 0.25}, false},
                                              {"max", ALL_TYPES, {FILL_SMOOTH, -2, 0.125}, true},
                                              {"min", ALL_TYPES, {FILL_SMOOTH, -0.125, 2}, false},
                                              {"l2", NUMBERS, {FILL_SMOOTH, -1, 1}, true},
                                              {"prod", NUMBERS, {FILL_SMOOTH, 0.9, 1.1}, false}};
    node_spec node = {.op = "reduce", .input_count = 1};
    const function_spec *function = add_function(b, &node, x, functions, COUNT_OF(functions));
    if (!function)
        return NO_VALUE;
    x = node.inputs[0] = first_input(b, x, function->dtypes, 1, GRAFT_MAX_RANK, function->fill);
    extent shape = shape_of(b, x);
    int64_t axes[GRAFT_MAX_RANK], terms = 1;
    int count = 0;
    int64_t first = odds(b, 60) ? roll(b, 0, shape.rank - 1) : -1;
    for (int axis = 0; axis < shape.rank; axis++) {
        bool proposal = first < 0 ? odds(b, 50) : axis >= first;
        if (decide(b, "reduced", axis, false, proposal && within_row(b, "axes", axis) == axis)) {
            axes[count++] = axis;
            terms *= shape.size[axis];
        }
    }
    if (!count || (strcmp(function->name, "prod") == 0 && terms > MOST_FACTORS))
        return NO_VALUE;
    node_attr_list(&node, "axes", axes, count, ALWAYS);
    add_switch(b, &node, "keep_dims", true);
    return add_node(b, &node);
}

int generate_argmax(builder *b, int x) {
    x = first_input(b, x, NUMBERS, 1, GRAFT_MAX_RANK, (fill){FILL_COARSE, -2, 2});
    node_spec node = {.op = "argmax", .input_count = 1, .inputs = {x}};
    add_axis(b, &node, shape_of(b, x).rank, 1);
    add_switch(b, &node, "keep_dims", true);
    add_switch(b, &node, "select_last", false);
    add_switch(b, &node, "largest", true);
    return add_node(b, &node);
}

int generate_softmax(builder *b, int x) {
    /* Large logits overflow unless their maximum is taken off first. */
    fill numbers = flag(b, "hard_numbers", 0, 30) ? (fill){0, 96, 104} : (fill){0, -4, 4};
    x = first_input(b, x, FLOATS, 1, GRAFT_MAX_RANK, numbers);
    int rank = shape_of(b, x).rank;
    node_spec node = {.op = "softmax", .input_count = 1, .inputs = {x}};
    add_axis(b, &node, rank, rank - 1);
    add_switch(b, &node, "log", false);
    return add_node(b, &node);
}

/* The mean is away from zero, as it is after an activation. */
static int norm_input(builder *b, int x, int low_rank) {
    x = first_input(b, x, FLOATS, low_rank, 5, (fill){FILL_SMOOTH, -1, 3});
    return shape_of(b, x).rank < low_rank ? NO_VALUE : x;
}

static int finish_norm(builder *b, node_spec *node, extent shape, bool optional) {
    graft_dtype dtype = dtype_of(b, node->inputs[0]);
    bool scaled = !optional || flag(b, "scale", 0, 80);
    bool shifted = !optional || flag(b, "bias", 0, 80);
    node->inputs[1] = scaled ? add_parameter(b, dtype, shape, POSITIVE_FILL) : NO_VALUE;
    node->inputs[2] = shifted ? add_parameter(b, dtype, shape, UNIT_FILL) : NO_VALUE;
    if (optional)
        node->input_count = shifted ? 3 : 1 + scaled;
    add_number(b, node, "epsilon", odds(b, 50) ? 1e-3 : 0.25);
    return add_node(b, node);
}

int generate_batch_norm(builder *b, int x) {
    if ((x = norm_input(b, x, 2)) == NO_VALUE)
        return NO_VALUE;
    extent channels = {1, {shape_of(b, x).size[1]}};
    node_spec node = {.op = "batch_norm", .input_count = 5, .inputs = {x}};
    node.inputs[3] = add_parameter(b, dtype_of(b, x), channels, (fill){FILL_SMOOTH, -0.25, 0.25});
    node.inputs[4] = add_parameter(b, dtype_of(b, x), channels, POSITIVE_FILL);
    return finish_norm(b, &node, channels, false);
}

int generate_group_norm(builder *b, int x) {
    if ((x = norm_input(b, x, 3)) == NO_VALUE)
        return NO_VALUE;
    extent shape = shape_of(b, x);
    int64_t channels = shape.size[1];
    if (!extent_count(&shape))
        return NO_VALUE;
    int64_t proposal = odds(b, 40) ? channels : roll(b, 1, channels);
    int64_t groups = choose_attribute(b, "groups", 0, 1, proposal);
    while (groups > 1 && channels % groups)
        groups--;
    if (groups < 1 || extent_count(&shape) / shape.size[0] / groups < FEWEST_TO_NORMALISE)
        return NO_VALUE;
    node_spec node = {.op = "group_norm", .inputs = {x}};
    node_attr(&node, "groups", "%" PRId64, groups);
    return finish_norm(b, &node, (extent){1, {channels}}, true);
}

int generate_layer_norm(builder *b, int x) {
    if ((x = norm_input(b, x, 1)) == NO_VALUE)
        return NO_VALUE;
    extent shape = shape_of(b, x), tail = {0};
    node_spec node = {.op = "layer_norm", .inputs = {x}};
    for (int axis = add_axis(b, &node, shape.rank, shape.rank - 1); axis < shape.rank; axis++)
        tail.size[tail.rank++] = shape.size[axis];
    if (extent_count(&tail) < FEWEST_TO_NORMALISE)
        return NO_VALUE;
    if (flag(b, "broadcast", 0, 15))
        tail.size[pick(b, "broadcast_axis", 0, 0, tail.rank - 1)] = 1;
    return finish_norm(b, &node, tail, true);
}
