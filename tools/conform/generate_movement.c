/* Cases for the ops that move data, and for range. */
#include "generators.h"

#include <inttypes.h>

static node_spec node_on_any(builder *b, const char *op, int x, int low_rank) {
    x = first_input(b, x, ALL_TYPES, low_rank, GRAFT_MAX_RANK, UNIT_FILL);
    return (node_spec){.op = op, .input_count = 1, .inputs = {x}};
}

/* Most cases, and all within a run of nodes, leave batch and channels alone. */
static int choose_first_axis(builder *b, int rank) {
    if (is_subject(b) && (rank < 3 || flag(b, "any_axis", 0, 25)))
        return 0;
    return 2;
}

static void add_scales(builder *b, node_spec *node, extent shape) {
    static const double scales[] = {1, 2, 0.5, 3, 4, 1.5, 0.75, 2.25, 0.25};
    const char *term = term_find(b->row->terms, "scales");
    int first = choose_first_axis(b, shape.rank);
    bool by_size = is_subject(b) && flag(b, "by_size", 0, 30);
    int64_t common = !is_subject(b) ? 1 : odds(b, 50) ? roll(b, 1, 4) : 0;
    char text[ATTRS_BYTES] = "";
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t proposal = common ? common : roll(b, 0, COUNT_OF(scales) - 1);
        double scale = axis < first ? 1 : scales[decide(b, "scale", axis, 0, proposal)];
        if (by_size && axis >= first)
            shape.size[axis] = decide(b, "new_size", axis, 1, roll(b, 1, 2 * shape.size[axis] + 1));
        text_append(text, sizeof text, "%s%g", axis ? ", " : "",
                    term ? term_nearest(term, scale) : scale);
    }
    if (by_size)
        node_attr_list(node, "sizes", shape.size, shape.rank, ALWAYS);
    else
        node_attr(node, "scales", "[%s]", text);
}

static void add_region(builder *b, node_spec *node, int rank) {
    char text[ATTRS_BYTES] = "";
    for (int i = 0; i < 2 * rank; i++) {
        bool end = i >= rank;
        /* In sixty-fourths, which no sample lands on by a rounding error alone. */
        int64_t shift = i % rank < rank - 2 ? 0 : decide(b, "roi", i, 0, roll(b, -15, 15));
        text_append(text, sizeof text, "%s%g", i ? ", " : "", end + (double)shift / 64);
    }
    node_attr(node, "roi", "[%s]", text);
    add_number(b, node, "extrapolation", 0.5);
}

int generate_resize(builder *b, int x) {
    enum { NEAREST, LINEAR, CUBIC, CROP_AND_RESIZE = 6 };
    static const char *const modes[] = {"nearest", "linear", "cubic", NULL};
    static const char *const coordinates[] = {
        "half_pixel",           "asymmetric",           "align_corners",      "pytorch_half_pixel",
        "half_pixel_symmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize", NULL};
    static const char *const roundings[] = {"round_prefer_floor", "floor", "round_prefer_ceil",
                                            "ceil", NULL};
    x = first_input(b, x, FLOATS | GRAFT_BIT(GRAFT_U8), 1, 5, UNIT_FILL);
    extent shape = shape_of(b, x);
    node_spec node = {.op = "resize", .input_count = 1, .inputs = {x}};
    int mode = add_word(b, &node, "mode", modes);
    if (add_word(b, &node, "coordinates", coordinates) == CROP_AND_RESIZE &&
        term_find(b->row->terms, "roi"))
        add_region(b, &node, shape.rank);
    if (mode == NEAREST) {
        add_word(b, &node, "rounding", roundings);
    } else {
        add_switch(b, &node, "antialias", false);
        add_switch(b, &node, "exclude_outside", false);
    }
    if (mode == CUBIC)
        add_number(b, &node, "cubic_a", -0.5);
    add_scales(b, &node, shape);
    return add_node(b, &node);
}

int generate_pad(builder *b, int x) {
    static const char *const modes[] = {"constant", "reflect", "edge", "wrap", NULL};
    node_spec node = node_on_any(b, "pad", x, 1);
    int rank = shape_of(b, node.inputs[0]).rank;
    int first = choose_first_axis(b, rank);
    int64_t padding[2 * GRAFT_MAX_RANK] = {0};
    int64_t common = odds(b, is_subject(b) ? 30 : 75) ? roll(b, 1, 4) : 0;
    for (int i = 0; i < 2 * rank; i++) {
        int64_t proposal = common ? common : roll(b, is_subject(b) ? -1 : 0, 3);
        if (i % rank >= first && i % rank >= rank - 4)
            padding[i] = choose_attribute(b, "padding", i, 0, proposal);
    }
    node_attr_list(&node, "padding", padding, 2 * rank, ALWAYS);
    if (add_word(b, &node, "mode", modes) == 0)
        add_number(b, &node, "value", 1);
    return add_node(b, &node);
}

static int generate_blocks(builder *b, int x, const char *op, bool to_space) {
    static const char *const orders[] = {"dcr", "crd", NULL};
    int64_t block = choose_attribute(b, "block", 0, 1, odds(b, 60) ? 2 : roll(b, 1, 4));
    if (x == NO_VALUE) {
        extent shape = choose_shape(b, 4);
        for (int axis = to_space ? 1 : 2; axis < (to_space ? 2 : 4); axis++) {
            int64_t unit = to_space ? block * block : block;
            shape.size[axis] = (shape.size[axis] + unit - 1) / unit * unit;
        }
        x = add_input(b, choose_dtype(b, ALL_TYPES, 1), shape, UNIT_FILL);
    }
    node_spec node = {.op = op, .input_count = 1, .inputs = {x}};
    node_attr(&node, "block", "%" PRId64, block);
    add_word(b, &node, "order", orders);
    return add_node(b, &node);
}

int generate_depth_to_space(builder *b, int x) {
    return generate_blocks(b, x, "depth_to_space", true);
}

int generate_space_to_depth(builder *b, int x) {
    return generate_blocks(b, x, "space_to_depth", false);
}

int generate_transpose(builder *b, int x) {
    node_spec node = node_on_any(b, "transpose", x, 2);
    int rank = shape_of(b, node.inputs[0]).rank;
    int64_t perm[GRAFT_MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++) {
        int64_t other = axis - pick(b, "swap", axis, 0, axis);
        perm[axis] = perm[other];
        perm[other] = axis;
    }
    node_attr_list(&node, "perm", perm, rank, ALWAYS);
    return add_node(b, &node);
}

int generate_concat(builder *b, int x) {
    node_spec node = node_on_any(b, "concat", x, 1);
    extent shape = shape_of(b, node.inputs[0]);
    graft_dtype dtype = dtype_of(b, node.inputs[0]);
    int axis = add_axis(b, &node, shape.rank, 1);
    int64_t most = shape.size[axis] + 2;
    node.input_count = (int)pick(b, "inputs", 0, 1, MAX_NODE_INPUTS);
    for (int i = 1; i < node.input_count; i++) {
        bool empty = term_find(b->row->terms, "empty") && odds(b, 10);
        shape.size[axis] = decide(b, "part", i, 1, empty ? 0 : roll_size(b, 1, most));
        node.inputs[i] = flag(b, "constant", i, 15) ? add_constant(b, dtype, shape, UNIT_FILL)
                                                    : add_input(b, dtype, shape, UNIT_FILL);
    }
    return add_node(b, &node);
}

int generate_slice(builder *b, int x) {
    static const int64_t likely_steps[] = {1, 1, 1, 1, 2, 3, -1, -2};
    node_spec node = node_on_any(b, "slice", x, 1);
    extent shape = shape_of(b, node.inputs[0]);
    int64_t starts[GRAFT_MAX_RANK], ends[GRAFT_MAX_RANK], steps[GRAFT_MAX_RANK];
    for (int axis = 0; axis < shape.rank; axis++) {
        int64_t size = shape.size[axis];
        bool cut = flag(b, "cut", axis, 50);
        int64_t low = cut ? pick(b, "low", axis, 0, size / 2) : 0;
        int64_t high = size - (cut ? pick(b, "high", axis, 0, (size - 1) / 2) : 0);
        int64_t step = likely_steps[roll(b, 0, COUNT_OF(likely_steps) - 1)];
        steps[axis] = cut ? choose_attribute(b, "steps", axis, 1, step) : 1;
        /* Going backwards, the end is counted from the far side: -1 would mean the last element. */
        starts[axis] = steps[axis] > 0 ? low : high - 1;
        ends[axis] = steps[axis] > 0 ? high : low - 1 - size;
    }
    node_attr_list(&node, "starts", starts, shape.rank, ALWAYS);
    node_attr_list(&node, "ends", ends, shape.rank, ALWAYS);
    node_attr_list(&node, "steps", steps, shape.rank, 1);
    return add_node(b, &node);
}

int generate_tile(builder *b, int x) {
    node_spec node = node_on_any(b, "tile", x, 1);
    int rank = shape_of(b, node.inputs[0]).rank;
    int64_t repeats[GRAFT_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        repeats[axis] = choose_attribute(b, "repeats", axis, 1, odds(b, 50) ? 1 : roll(b, 2, 3));
    node_attr_list(&node, "repeats", repeats, rank, ALWAYS);
    return add_node(b, &node);
}

int generate_expand(builder *b, int x) {
    extent full = choose_shape(b, choose_rank(b, 1, GRAFT_MAX_RANK)), shape = {0};
    for (int axis = (int)pick(b, "new_axes", 0, 0, full.rank / 2); axis < full.rank; axis++)
        shape.size[shape.rank++] = flag(b, "broadcast", axis, 50) ? 1 : full.size[axis];
    x = add_input(b, choose_dtype(b, ALL_TYPES, 1), shape, UNIT_FILL);
    node_spec node = {.op = "expand", .input_count = 1, .inputs = {x}};
    node_attr_list(&node, "shape", full.size, full.rank, ALWAYS);
    return add_node(b, &node);
}

/* Its inputs are constants, so it is folded and the stub would never see it. */
int generate_range(builder *b, int x) {
    (void)x;
    graft_dtype dtype = choose_dtype(b, NUMBERS, 1);
    int64_t start = pick(b, "start", 0, 0, 9), step = pick(b, "step", 0, 1, 3);
    int64_t count = pick(b, "count", 0, 1, 40);
    const int64_t numbers[] = {start, start + count * step, step};
    node_spec node = {.op = "range", .input_count = 3};
    for (int i = 0; i < node.input_count; i++) {
        fill number = {FILL_WHOLE, (double)numbers[i], (double)numbers[i]};
        node.inputs[i] = add_constant(b, dtype, (extent){0}, number);
    }
    return add_unchecked(b, &node, dtype, (extent){1, {count}});
}
