/* Whole cases: the node under test, the nodes that a plugin may fuse with it, and their layouts. */
#include "generators.h"

#include <string.h>

enum { MAX_PROLOGUE = 2, MAX_EPILOGUE = 4, FIRST_EPILOGUE_SCOPE = 1 + MAX_PROLOGUE };

static const op_generator generators[] = {
    {"conv", generate_conv, 32, 48, 35},
    {"matmul", generate_matmul, 24, 8, 30},
    {"unary", generate_unary, 117, 6, 20},
    {"binary", generate_binary, 120, 6, 30},
    {"where", generate_where, 12, 1, 0},
    {"cast", generate_cast, 36, 1, 0},
    {"pool", generate_pool, 16, 4, 15},
    {"reduce", generate_reduce, 36, 3, 0},
    {"argmax", generate_argmax, 12, 1, 0},
    {"softmax", generate_softmax, 8, 2, 0},
    {"batch_norm", generate_batch_norm, 8, 1, 40},
    {"group_norm", generate_group_norm, 8, 2, 40},
    {"layer_norm", generate_layer_norm, 8, 2, 30},
    {"resize", generate_resize, 24, 4, 15},
    {"pad", generate_pad, 12, 2, 0},
    {"depth_to_space", generate_depth_to_space, 12, 1, 10},
    {"space_to_depth", generate_space_to_depth, 12, 1, 0},
    {"transpose", generate_transpose, 12, 2, 0},
    {"concat", generate_concat, 12, 2, 0},
    {"slice", generate_slice, 12, 2, 0},
    {"gather", generate_gather, 12, 1, 0},
    {"tile", generate_tile, 12, 1, 0},
    {"expand", generate_expand, 12, 1, 0},
    {"range", generate_range, 12, 0, 0},
    {"recurrent", generate_recurrent, 24, 3, 0},
    {"dft", generate_dft, 12, 1, 0},
    {"quantize", generate_quantize, 12, 1, 0},
    {"dequantize", generate_dequantize, 16, 1, 0},
    {"random", generate_random, 8, 1, 0},
    {"top_k", generate_top_k, 12, 1, 0},
    {"cumsum", generate_cumsum, 12, 1, 0},
    {"grid_sample", generate_grid_sample, 24, 2, 0},
    {"roi_align", generate_roi_align, 12, 1, 0},
    {"nonzero", generate_nonzero, 14, 1, 0},
    {"non_max_suppression", generate_non_max_suppression, 12, 1, 0},
    {"gather_elements", generate_gather, 14, 1, 0},
    {"scatter", generate_scatter, 24, 1, 0},
    {"convert", generate_convert, 12, 2, 0},
};

const op_generator *generator_find(const char *op) {
    for (size_t i = 0; i < COUNT_OF(generators); i++)
        if (strcmp(generators[i].op, op) == 0)
            return &generators[i];
    return NULL;
}

suggestion generator_nearest(const char *op) {
    suggestion nearest = suggest_for(op, strlen(op));
    for (size_t i = 0; i < COUNT_OF(generators); i++)
        suggest_consider(&nearest, generators[i].op);
    return nearest;
}

/* Each node has dice of its own, so that an edit to one leaves the others as they were. */
static void enter_scope(builder *b, int scope, const plugin_row *row) {
    b->scope = scope;
    b->row = row;
    b->random = b->recipe->seed ^ ((uint64_t)scope << 56);
}

/* A random row for an op in this type, or 0 with none; rows count from 1 here. */
static int64_t roll_row(builder *b, const char *op, graft_dtype dtype) {
    int64_t found = 0, chosen = 0;
    for (size_t i = 0; i < b->table->row_count; i++) {
        const plugin_row *row = &b->table->rows[i];
        if (strcmp(row->op, op) == 0 && (row->dtypes & GRAFT_BIT(dtype)) && !roll(b, 0, found++))
            chosen = (int64_t)i + 1;
    }
    return chosen;
}

/* The mean of normalised numbers is zero, so all that would be left of it is rounding error. */
static bool averages_a_norm(const graph_spec *graph, const char *op) {
    bool normalised = false;
    for (int i = 0; i < graph->node_count; i++)
        normalised |= strcmp(graph->nodes[i].op, "group_norm") == 0 ||
                      strcmp(graph->nodes[i].op, "layer_norm") == 0;
    return normalised && (strcmp(op, "reduce") == 0 || strcmp(op, "pool") == 0);
}

/* Adds a node of one of `ops` to `x`, if the table admits one, and returns the last value. */
static int attach(builder *b, int x, int scope, const char *const *ops, size_t op_count) {
    const plugin_row *outer_row = b->row;
    uint64_t outer_random = b->random;
    int value_count = b->graph.value_count, node_count = b->graph.node_count;
    enter_scope(b, scope, outer_row);
    int64_t proposal = roll_row(b, ops[roll(b, 0, (int64_t)op_count - 1)], dtype_of(b, x));
    /* Rows next to each other are not alike, so the row is kept as it is while shrinking. */
    int64_t row = decide(b, "row", 0, b->recipe->frozen ? 0 : proposal, proposal);
    int y = NO_VALUE;
    if (row && flag(b, "present", 0, 100)) {
        b->row = &b->table->rows[row - 1];
        if (!averages_a_norm(&b->graph, b->row->op))
            y = generator_find(b->row->op)->generate(b, x);
    }
    if (y == NO_VALUE) {
        b->graph.value_count = value_count;
        b->graph.node_count = node_count;
    } else if (flag(b, "exposed", 0, 10)) {
        b->graph.values[x].exposed = true;
    }
    b->scope = SUBJECT_SCOPE;
    b->row = outer_row;
    b->random = outer_random;
    return y == NO_VALUE ? x : y;
}

int add_prologue(builder *b, int x) {
    static const char *const ops[] = {"pad",    "pad",        "unary",      "unary", "binary",
                                      "binary", "group_norm", "batch_norm", "resize"};
    if (!is_subject(b) || b->recipe->size == SIZE_EDGE || !flag(b, "prologue", 0, 15))
        return x;
    for (int i = (int)pick(b, "prologue_length", 0, 1, MAX_PROLOGUE); i > 0; i--)
        x = attach(b, x, i, ops, COUNT_OF(ops));
    return x;
}

static int add_epilogue(builder *b, int y) {
    static const char *const ops[] = {
        "unary",  "unary",   "unary",      "unary",      "unary",         "unary",
        "binary", "binary",  "binary",     "binary",     "conv",          "conv",
        "conv",   "pool",    "batch_norm", "group_norm", "layer_norm",    "matmul",
        "reduce", "softmax", "resize",     "transpose",  "depth_to_space"};
    enum { COMMON_OPS = 13 };
    size_t op_count = odds(b, 50) ? COMMON_OPS : COUNT_OF(ops);
    int64_t length = pick(b, "epilogue_length", 0, 1, MAX_EPILOGUE);
    for (int i = 0; i < length; i++)
        y = attach(b, y, FIRST_EPILOGUE_SCOPE + i, ops, op_count);
    return y;
}

/* Special, tied or far-flung numbers suit the one op that they were chosen for. */
static bool has_ordinary_numbers(const graph_spec *graph) {
    enum { ORDINARY_LIMIT = 10 };
    for (int i = 0; i < graph->value_count; i++) {
        const value_spec *value = &graph->values[i];
        if (!dtype_is_float(value->dtype) || value->fill.kind != FILL_SMOOTH ||
            value->fill.high > ORDINARY_LIMIT)
            return false;
    }
    return true;
}

static const node_spec *writer_of(const graph_spec *graph, int x) {
    const node_spec *writer = graph->nodes;
    while (writer->output != x)
        writer++;
    return writer;
}

/* Another value like `x`, from a copy of the node that writes it, and so in the same layout. */
static int add_twin(builder *b, int x) {
    value_spec value = b->graph.values[x];
    if (value.role != ROLE_COMPUTED) {
        b->graph.values[b->graph.value_count] = value;
        return b->graph.value_count++;
    }
    node_spec twin = *writer_of(&b->graph, x);
    /* Its first input is new too, or the two would have the same numbers. */
    int source = twin.inputs[0];
    twin.inputs[0] =
        add_input(b, dtype_of(b, source), shape_of(b, source), b->graph.values[source].fill);
    return add_unchecked(b, &twin, value.dtype, value.shape);
}

/* Joins `x` and a neighbour along the channels, which invites the core to make both slices. */
static int add_concatenation(builder *b, int x, int neighbour) {
    bool second = flag(b, "second_slice", x, 60);
    node_spec node = {.op = "concat", .input_count = 2};
    b->graph.slices = true;
    node.inputs[second] = x;
    node.inputs[!second] = neighbour;
    node_attr(&node, "axis", "1");
    extent shape = shape_of(b, x);
    shape.size[1] += shape_of(b, neighbour).size[1];
    return add_unchecked(b, &node, dtype_of(b, x), shape);
}

static int add_neighbour(builder *b, int x, graft_layout layout) {
    extent shape = shape_of(b, x);
    shape.size[1] = pick(b, "neighbour_channels", x, 1, 9);
    value_spec *input = &b->graph.values[b->graph.value_count];
    *input = (value_spec){ROLE_INPUT, dtype_of(b, x), shape, UNIT_FILL, false};
    return add_copy(b, b->graph.value_count++, GRAFT_LAYOUT_PLAIN, layout);
}

static void add_surroundings(builder *b, int y, bool ordinary) {
    bool takes_last = b->row->layouts & GRAFT_BIT(GRAFT_LAYOUT_CHANNELS_LAST);
    if (shape_of(b, y).rank < 3)
        return;
    graft_layout layout = takes_last && flag(b, "wanted_last", 0, 50) ? GRAFT_LAYOUT_CHANNELS_LAST
                                                                      : GRAFT_LAYOUT_PLAIN;
    /* A concatenation under test would be dropped along with the others. */
    int slice_odds = strcmp(b->row->op, "concat") == 0 ? 0 : 12;
    bool sliced = flag(b, "sliced_output", 0, slice_odds);
    if (sliced) {
        /* The helper works on the host, where it cannot share a device's concatenation. */
        bool twin = b->table->on_device && ordinary && 2 * b->flops <= b->max_flops;
        y = add_concatenation(b, y, twin ? add_twin(b, y) : add_neighbour(b, y, layout));
    }
    if (sliced || layout)
        add_copy(b, y, layout, GRAFT_LAYOUT_PLAIN);

    /* Node 0 is the helper's if the first input is channels-last. */
    int x = b->graph.nodes[0].output;
    if (x != b->graph.subject && shape_of(b, x).rank >= 3 &&
        flag(b, "sliced_input", 0, slice_odds)) {
        int neighbour = add_neighbour(b, x, GRAFT_LAYOUT_CHANNELS_LAST);
        add_copy(b, add_concatenation(b, x, neighbour), GRAFT_LAYOUT_CHANNELS_LAST,
                 GRAFT_LAYOUT_PLAIN);
    }
}

/* One of the constants that the node under test reads, mostly its first. NO_VALUE if it has none.
 */
static int choose_shared_constant(builder *b) {
    const node_spec *subject = writer_of(&b->graph, b->graph.subject);
    int shared = NO_VALUE;
    for (int i = 0; i < subject->input_count; i++) {
        int x = subject->inputs[i];
        if (x != NO_VALUE && b->graph.values[x].role == ROLE_CONSTANT &&
            (shared == NO_VALUE || flag(b, "later_constant", i, 20)))
            shared = x;
    }
    return shared;
}

/* Repeats every node with new constants, but for one that both copies share. A pack of that one is
 * then found again, and is wrong if its key leaves out another constant that went into it. */
static void add_weight_sharing(builder *b) {
    graph_spec *graph = &b->graph;
    const int value_count = graph->value_count, node_count = graph->node_count;
    int shared = choose_shared_constant(b), constants = 0;
    for (int i = 0; i < value_count; i++)
        constants += graph->values[i].role == ROLE_CONSTANT;
    if (shared == NO_VALUE || constants < 2 || 2 * value_count > MAX_VALUES ||
        2 * node_count > MAX_NODES || 2 * b->flops > b->max_flops ||
        !flag(b, "shared_weights", 0, b->recipe->size <= SIZE_SMALL ? 40 : 15))
        return;
    int copy_of[MAX_VALUES];
    for (int i = 0; i < value_count; i++) {
        copy_of[i] = i == shared || graph->values[i].role == ROLE_INPUT ? i : graph->value_count++;
        graph->values[copy_of[i]] = graph->values[i];
    }
    for (int i = 0; i < node_count; i++) {
        node_spec *copy = &graph->nodes[graph->node_count++];
        *copy = graph->nodes[i];
        copy->output = copy_of[copy->output];
        for (int j = 0; j < copy->input_count; j++)
            copy->inputs[j] = copy->inputs[j] == NO_VALUE ? NO_VALUE : copy_of[copy->inputs[j]];
    }
    b->flops *= 2;
}

bool build_case(builder *b, recipe *plan) {
    const op_generator *op = generator_find(plan->row->op);
    b->recipe = plan;
    b->graph.value_count = b->graph.node_count = 0;
    b->graph.subject = NO_VALUE;
    b->graph.slices = false;
    b->graph.precision = GRAFT_PRECISION_GRAPH;
    b->graph.seed = plan->seed;
    b->subject = (node_summary){.row = b->stub->first_row};
    b->flops = 0;
    enter_scope(b, SUBJECT_SCOPE, plan->row);
    int y = op->generate(b, NO_VALUE);
    if (y == NO_VALUE || b->graph.subject == NO_VALUE)
        return y != NO_VALUE;

    bool ordinary = has_ordinary_numbers(&b->graph);
    if (ordinary && plan->size != SIZE_EDGE && flag(b, "epilogue", 0, op->run_odds))
        y = add_epilogue(b, y);
    add_surroundings(b, y, ordinary);
    if (ordinary && dtype_of(b, y) == GRAFT_F32 && flag(b, "lower_precision", 0, 8))
        b->graph.precision = pick(b, "precision", 0, GRAFT_PRECISION_F16, GRAFT_PRECISION_TF32);
    add_weight_sharing(b);
    return true;
}
