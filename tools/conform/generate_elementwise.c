/* Cases for unary, binary, where, cast, convert, quantize and dequantize. */
#include "generators.h"

#include <string.h>

#define BOOLS GRAFT_BIT(GRAFT_BOOL)
#define USUAL                                                                                      \
    { FILL_SMOOTH, -4, 4 }
#define SPECIAL                                                                                    \
    { FILL_SPECIAL, -4, 4 }
#define TIED                                                                                       \
    { FILL_COARSE, -4, 4 }
#define FAR                                                                                        \
    { FILL_SMOOTH, -100, 100 } /* where a careless exponential overflows */
#define WITHIN_ONE                                                                                 \
    { FILL_SMOOTH, -0.99, 0.99 }
#define ABOVE_ONE                                                                                  \
    { FILL_SMOOTH, 1, 100 }
#define POSITIVE                                                                                   \
    { FILL_SMOOTH, 0.05, 8 }

/* A function's own fill is the hardest that it must cope with. Those that can be part of a run also
 * get ordinary numbers. */
static fill choose_fill(builder *b, const function_spec *function) {
    bool ordinary = function->in_runs && !flag(b, "hard_numbers", 0, 35);
    return ordinary ? (fill)USUAL : function->fill;
}

static bool is_named(const function_spec *function, const char *name) {
    return strcmp(function->name, name) == 0;
}

int generate_unary(builder *b, int x) {
    static const function_spec functions[] = {
        {"relu", NUMBERS, SPECIAL, true},     {"leaky_relu", FLOATS, FAR, true},
        {"clip", NUMBERS, SPECIAL, true},     {"silu", FLOATS, FAR, true},
        {"sigmoid", FLOATS, FAR, true},       {"hard_swish", FLOATS, FAR, true},
        {"tanh", FLOATS, FAR, true},          {"gelu", FLOATS, FAR, true},
        {"hard_sigmoid", FLOATS, FAR, true},  {"elu", FLOATS, FAR, true},
        {"gelu_tanh", FLOATS, FAR, true},     {"softplus", FLOATS, FAR, true},
        {"mish", FLOATS, FAR, true},          {"erf", FLOATS, FAR, true},
        {"neg", NUMBERS, SPECIAL, true},      {"abs", NUMBERS, SPECIAL, true},
        {"sin", FLOATS, FAR, false},          {"cos", FLOATS, FAR, false},
        {"sqrt", FLOATS, POSITIVE, false},    {"reciprocal", FLOATS, POSITIVE, false},
        {"exp", FLOATS, USUAL, false},        {"log", FLOATS, POSITIVE, false},
        {"floor", FLOATS, TIED, false},       {"ceil", FLOATS, TIED, false},
        {"round", FLOATS, TIED, false},       {"not", BOOLS, USUAL, false},
        {"tan", FLOATS, USUAL, false},        {"asin", FLOATS, WITHIN_ONE, false},
        {"acos", FLOATS, WITHIN_ONE, false},  {"atan", FLOATS, FAR, false},
        {"sinh", FLOATS, USUAL, false},       {"cosh", FLOATS, USUAL, false},
        {"asinh", FLOATS, FAR, false},        {"acosh", FLOATS, ABOVE_ONE, false},
        {"atanh", FLOATS, WITHIN_ONE, false}, {"sign", NUMBERS, SPECIAL, false},
        {"is_nan", FLOATS, SPECIAL, false},   {"is_inf", FLOATS, SPECIAL, false}};
    node_spec node = {.op = "unary", .input_count = 1};
    const function_spec *function = add_function(b, &node, x, functions, COUNT_OF(functions));
    if (!function)
        return NO_VALUE;
    x = first_input(b, x, function->dtypes, 0, GRAFT_MAX_RANK, choose_fill(b, function));
    node.inputs[0] = x;
    if (is_named(function, "clip")) {
        double unit = dtype_is_float(dtype_of(b, x)) ? 0.25 : 25;
        add_number(b, &node, "alpha", unit * (double)roll(b, -2, 0));
        add_number(b, &node, "beta", unit * (double)roll(b, 2, 8));
    } else if (is_named(function, "leaky_relu")) {
        add_number(b, &node, "alpha", (double)roll(b, -4, 12) / 8);
    } else if (is_named(function, "hard_sigmoid") || is_named(function, "elu")) {
        add_number(b, &node, "alpha", (double)roll(b, 1, 12) / 8);
        add_number(b, &node, "beta", (double)roll(b, 3, 9) / 8);
    }
    return add_node(b, &node);
}

/* A shape that broadcasts to `full`: often the same, one number or one per channel. */
static extent choose_broadcast(builder *b, int operand, extent full) {
    enum { SAME, PER_CHANNEL, PER_PLANE, SINGLE, LAST_AXIS, SCATTERED };
    int64_t pattern = odds(b, 30) ? SAME : roll(b, PER_CHANNEL, SCATTERED);
    extent shape = {0};
    bool trimmed = flag(b, "trimmed", operand, 50);
    for (int axis = 0; axis < full.rank; axis++) {
        bool kept = pattern == SAME || (pattern == PER_CHANNEL && axis == 1) ||
                    (pattern == PER_PLANE && axis <= 1) ||
                    (pattern == LAST_AXIS && axis == full.rank - 1) ||
                    (pattern == SCATTERED && odds(b, 50));
        kept = !decide(b, "broadcast", operand * GRAFT_MAX_RANK + axis, false, !kept);
        if (kept || shape.rank || !trimmed)
            shape.size[shape.rank++] = kept ? full.size[axis] : 1;
    }
    return shape;
}

/* An earlier value with the shape of `x`, as a residual connection or a gate reads. */
static int find_residual(const builder *b, int x) {
    extent shape = shape_of(b, x);
    for (int i = 0; i < x; i++) {
        const value_spec *value = &b->graph.values[i];
        if (value->role != ROLE_CONSTANT && value->dtype == dtype_of(b, x) &&
            value->shape.rank == shape.rank &&
            memcmp(value->shape.size, shape.size, shape.rank * sizeof *shape.size) == 0)
            return i;
    }
    return NO_VALUE;
}

static int add_operand(builder *b, int operand, graft_dtype dtype, extent full, fill numbers) {
    extent shape = choose_broadcast(b, operand, full);
    bool whole = extent_count(&shape) == extent_count(&full);
    if (flag(b, "constant", operand, whole ? 10 : 60))
        return add_constant(b, dtype, shape, numbers);
    return add_input(b, dtype, shape, numbers);
}

/* Numbers for which the result is defined and stays within the type's range. */
static void binary_fills(builder *b, const function_spec *function, graft_dtype dtype,
                         fill fills[2]) {
    bool is_float = dtype_is_float(dtype);
    fills[0] = fills[1] = is_subject(b) ? choose_fill(b, function) : UNIT_FILL;
    if (is_named(function, "pow")) {
        fills[0] = is_float ? POSITIVE_FILL : (fill){FILL_WHOLE, 0, 3};
        fills[1] = is_float ? (fill)USUAL : (fill){FILL_WHOLE, 0, 4};
    } else if (strstr(function->name, "shift")) {
        fills[1] = (fill){FILL_WHOLE, -1, 8 * (double)graft_dtype_size(dtype) + 1};
    } else if (is_named(function, "div") || strstr(function->name, "mod")) {
        fills[1] = is_float ? POSITIVE_FILL : (fill){FILL_WHOLE, 1, 7};
        if (flag(b, "negative", 0, 30))
            fills[1] = (fill){fills[1].kind, -fills[1].high, -fills[1].low};
    }
}

int generate_binary(builder *b, int x) {
    static const function_spec functions[] = {{"add", NUMBERS, USUAL, true},
                                              {"mul", NUMBERS, USUAL, true},
                                              {"prelu", FLOATS, USUAL, true},
                                              {"sub", NUMBERS, USUAL, true},
                                              {"max", NUMBERS, SPECIAL, true},
                                              {"min", NUMBERS, SPECIAL, true},
                                              {"div", NUMBERS, USUAL, true},
                                              {"mod", NUMBERS, TIED, false},
                                              {"fmod", NUMBERS, TIED, false},
                                              {"pow", NUMBERS, USUAL, false},
                                              {"equal", ALL_TYPES, TIED, false},
                                              {"less", NUMBERS, TIED, false},
                                              {"greater", NUMBERS, TIED, false},
                                              {"and", BOOLS, USUAL, false},
                                              {"or", BOOLS, USUAL, false},
                                              {"bit_and", INTEGERS, USUAL, false},
                                              {"bit_or", INTEGERS, USUAL, false},
                                              {"bit_xor", INTEGERS, USUAL, false},
                                              {"shift_left", INTEGERS, USUAL, false},
                                              {"shift_right", INTEGERS, USUAL, false}};
    node_spec node = {.op = "binary", .input_count = 2};
    const function_spec *function = add_function(b, &node, x, functions, COUNT_OF(functions));
    if (!function)
        return NO_VALUE;
    graft_dtype dtype = x == NO_VALUE ? choose_dtype(b, function->dtypes, 1) : dtype_of(b, x);
    fill fills[2];
    binary_fills(b, function, dtype, fills);
    bool divides = is_named(function, "div");
    bool swapped = (is_subject(b) || !divides) && flag(b, "swapped", 0, 25);
    int other = NO_VALUE;
    extent full;
    if (x == NO_VALUE) {
        full = choose_shape(b, choose_rank(b, 0, GRAFT_MAX_RANK));
        extent shape = flag(b, "both_broadcast", 0, 15) ? choose_broadcast(b, 0, full) : full;
        x = add_input(b, dtype, shape, fills[swapped]);
    } else {
        full = shape_of(b, x);
        /* Subtracting a value that may be all but the same would leave only rounding errors. */
        if (!divides && !is_named(function, "sub") && flag(b, "residual", 0, 40))
            other = find_residual(b, x);
    }
    node.inputs[swapped] = x;
    node.inputs[!swapped] =
        other != NO_VALUE ? other : add_operand(b, 1, dtype, full, fills[!swapped]);
    return add_node(b, &node);
}

int generate_where(builder *b, int x) {
    x = first_input(b, x, ALL_TYPES, 0, GRAFT_MAX_RANK, (fill)SPECIAL);
    bool swapped = flag(b, "swapped", 0, 50);
    node_spec node = {.op = "where", .input_count = 3};
    node.inputs[0] = add_operand(b, 0, GRAFT_BOOL, shape_of(b, x), UNIT_FILL);
    node.inputs[1 + swapped] = x;
    node.inputs[2 - swapped] = add_operand(b, 1, dtype_of(b, x), shape_of(b, x), UNIT_FILL);
    return add_node(b, &node);
}

int generate_cast(builder *b, int x) {
    x = first_input(b, x, ALL_TYPES, 0, GRAFT_MAX_RANK, (fill){FILL_SPECIAL, -300, 300});
    graft_dtype to = (graft_dtype)pick(b, "to", 0, GRAFT_F32, GRAFT_LAST_DTYPE);
    node_spec node = {.op = "cast", .input_count = 1, .inputs = {x}};
    node_attr(&node, "to", "\"%s\"", graft_dtype_name(to));
    return to == dtype_of(b, x) ? NO_VALUE : add_node(b, &node);
}

/* Adds a scale for the whole input, for each position or for each block, and perhaps a zero point.
 */
static void add_scales(builder *b, node_spec *node, graft_dtype floats, graft_dtype integers) {
    enum { WHOLE, POSITIONS, BLOCKS };
    extent shape = shape_of(b, node->inputs[0]), scales = {0};
    int64_t covered = shape.rank ? pick(b, "covered", 0, WHOLE, BLOCKS) : WHOLE;
    if (covered != WHOLE) {
        int axis = add_axis(b, node, shape.rank, 1);
        int64_t block =
            covered == BLOCKS ? choose_attribute(b, "block", 0, 0, roll_size(b, 1, 40)) : 0;
        node_attr(node, "block", "%d", (int)block);
        scales = block ? shape : (extent){1, {shape.size[axis]}};
        if (block)
            scales.size[axis] = (shape.size[axis] + block - 1) / block;
    }
    /* Whole scales leave ties, and small ones saturate. */
    fill steps = flag(b, "tied", 0, 30) ? (fill){FILL_WHOLE, 1, 2} : (fill){FILL_SMOOTH, 0.01, 0.1};
    node->inputs[node->input_count++] = add_parameter(b, floats, scales, steps);
    if (flag(b, "zero_point", 0, 70))
        node->inputs[node->input_count++] = add_parameter(b, integers, scales, UNIT_FILL);
}

int generate_quantize(builder *b, int x) {
    x = first_input(b, x, FLOATS, 0, GRAFT_MAX_RANK,
                    flag(b, "tied", 0, 30) ? (fill)TIED : (fill)SPECIAL);
    node_spec node = {.op = "quantize", .input_count = 1, .inputs = {x}};
    graft_dtype to = flag(b, "signed", 0, 50) ? GRAFT_I8 : GRAFT_U8;
    node_attr(&node, "to", "\"%s\"", graft_dtype_name(to));
    add_scales(b, &node, flag(b, "wide_scale", 0, 20) ? GRAFT_F32 : dtype_of(b, x), to);
    return add_node(b, &node);
}

int generate_dequantize(builder *b, int x) {
    x = first_input(b, x, BYTE_TYPES | GRAFT_BIT(GRAFT_I32) | GRAFT_BIT(GRAFT_F16), 0,
                    GRAFT_MAX_RANK, (fill)USUAL);
    node_spec node = {.op = "dequantize", .input_count = 1, .inputs = {x}};
    if (flag(b, "scaled", 0, 85))
        add_scales(b, &node, flag(b, "halves", 0, 25) ? GRAFT_F16 : GRAFT_F32, dtype_of(b, x));
    return add_node(b, &node);
}

/* A graph cannot name this op, so two of the helper's nodes disagree about a value between them. */
int generate_convert(builder *b, int x) {
    bool has_layouts = b->row->layouts & GRAFT_BIT(GRAFT_LAYOUT_CHANNELS_LAST);
    x = first_input(b, x, ALL_TYPES, has_layouts ? 3 : 1, GRAFT_MAX_RANK, UNIT_FILL);
    extent shape = shape_of(b, x);
    if (dtype_of(b, x) == GRAFT_F32 && (b->row->dtypes & FLOATS) == FLOATS &&
        flag(b, "halves", 0, has_layouts ? 40 : 100))
        b->graph.precision = GRAFT_PRECISION_F16;
    graft_layout given = has_layouts && flag(b, "from_last", 0, 50) ? GRAFT_LAYOUT_CHANNELS_LAST
                                                                    : GRAFT_LAYOUT_PLAIN;
    graft_layout wanted = has_layouts && !given ? GRAFT_LAYOUT_CHANNELS_LAST : GRAFT_LAYOUT_PLAIN;
    /* With one channel or one position, both layouts are the same bytes. */
    bool differ =
        has_layouts && shape.size[1] > 1 && extent_count(&shape) > shape.size[0] * shape.size[1];
    if (!extent_count(&shape) || (!differ && !b->graph.precision))
        return NO_VALUE;
    graft_layout held = b->graph.node_count ? GRAFT_LAYOUT_CHANNELS_LAST : GRAFT_LAYOUT_PLAIN;
    return add_copy(b, add_copy(b, x, held, given), wanted, GRAFT_LAYOUT_PLAIN);
}
