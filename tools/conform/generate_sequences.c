/* Cases for the ops that run along an axis of time: recurrent, cumsum and dft. */
#include "generators.h"

#include <math.h>

#define OTHER_ACTIVATIONS                                                                          \
    "relu", "softplus", "hard_sigmoid", "leaky_relu", "elu", "softsign", "affine",                 \
        "thresholded_relu", "scaled_tanh", NULL

/* Gates without a bound let the state grow at each step, so such a layer gets only a few. */
enum { MOST_UNUSUAL_STEPS = 3 };

static bool add_activations(builder *b, node_spec *node) {
    static const char *const gate[] = {"sigmoid", "tanh", OTHER_ACTIVATIONS};
    static const char *const other[] = {"tanh", "sigmoid", OTHER_ACTIVATIONS};
    if (!flag(b, "activations", 0, 30))
        return false;
    add_word(b, node, "gate_activation", gate);
    add_word(b, node, "cell_activation", other);
    add_word(b, node, "output_activation", other);
    if (term_find(b->row->terms, "alpha") && flag(b, "alpha", 0, 50))
        node_attr(node, "alpha", "[0.25, 0.375, 0.5]");
    if (term_find(b->row->terms, "beta") && flag(b, "beta", 0, 50))
        node_attr(node, "beta", "[0.375, 0.75, 0.625]");
    return true;
}

int generate_recurrent(builder *b, int x) {
    static const char *const cells[] = {"lstm", "gru", "rnn", NULL};
    static const char *const directions[] = {"forward", "reverse", "bidirectional", NULL};
    static const int64_t gates_of[] = {4, 3, 1};
    enum { LSTM = 0, BIDIRECTIONAL = 2 };
    enum { X, W, R, BIAS, LENGTHS, H0, C0, PEEPHOLES };
    node_spec node = {.op = "recurrent", .input_count = R + 1, .extra_outputs = 2};
    int cell = add_word(b, &node, "cell", cells);
    if (cell == LSTM)
        node_attr(&node, "cell", "\"lstm\"");
    int64_t dirs = add_word(b, &node, "direction", directions) == BIDIRECTIONAL ? 2 : 1;
    int64_t widest = (int64_t)sqrt((double)element_budget(b) / 4) + 1;
    int64_t most_steps = add_activations(b, &node) ? MOST_UNUSUAL_STEPS : widest;
    int64_t steps = decide(b, "steps", 0, 1, roll_size(b, 1, most_steps));
    int64_t batch = decide(b, "batch", 0, 1, odds(b, 50) ? 1 : roll(b, 2, 9));
    int64_t in = decide(b, "in", 0, 1, roll_size(b, 1, widest));
    int64_t hidden = decide(b, "hidden", 0, 1, roll_size(b, 1, widest));
    int64_t rows = gates_of[cell] * hidden;
    if (flag(b, "clipped", 0, 25))
        add_number(b, &node, "clip", 0.5);
    add_switch(b, &node, "linear_before_reset", false);
    add_switch(b, &node, "input_forget", false);

    /* As after training, these keep a rounding error from growing from step to step. */
    fill weights = {FILL_SMOOTH, -1 / sqrt((double)(in + hidden)), 1 / sqrt((double)(in + hidden))};
    graft_dtype dtype = choose_dtype(b, FLOATS, 1);
    (void)x;
    node.inputs[X] = add_input(b, dtype, (extent){3, {steps, batch, in}}, UNIT_FILL);
    node.inputs[W] = add_parameter(b, dtype, (extent){3, {dirs, rows, in}}, weights);
    node.inputs[R] = add_parameter(b, dtype, (extent){3, {dirs, rows, hidden}}, weights);
    for (int i = BIAS; i <= (cell == LSTM ? PEEPHOLES : H0); i++) {
        node.inputs[i] = NO_VALUE;
        if (!flag(b, "given", i, i == LENGTHS || i == PEEPHOLES ? 25 : 65))
            continue;
        node.input_count = i + 1;
        if (i == LENGTHS)
            node.inputs[i] = add_indices(b, (extent){1, {batch}}, 0, steps);
        else if (i == H0 || i == C0)
            node.inputs[i] = add_input(b, dtype, (extent){3, {dirs, batch, hidden}}, UNIT_FILL);
        else
            node.inputs[i] = add_parameter(
                b, dtype, (extent){2, {dirs, i == BIAS ? 2 * rows : 3 * hidden}}, UNIT_FILL);
    }
    return add_node(b, &node);
}

int generate_cumsum(builder *b, int x) {
    x = first_input(b, x, NUMBERS, 1, GRAFT_MAX_RANK, UNIT_FILL);
    node_spec node = {.op = "cumsum", .input_count = 1, .inputs = {x}};
    add_axis(b, &node, shape_of(b, x).rank, shape_of(b, x).rank - 1);
    add_switch(b, &node, "exclusive", false);
    add_switch(b, &node, "reverse", false);
    return add_node(b, &node);
}

int generate_dft(builder *b, int x) {
    enum { MOST_LENGTH = 1024 };
    node_spec node = {.op = "dft", .input_count = 1};
    extent shape = choose_shape(b, choose_rank(b, 2, 5) - 1);
    int axis = add_axis(b, &node, shape.rank, shape.rank - 1);
    shape.size[axis] = shape.size[axis] < MOST_LENGTH ? shape.size[axis] : MOST_LENGTH;
    int64_t size = shape.size[axis];
    shape.size[shape.rank++] = flag(b, "complex", 0, 50) ? 2 : 1;
    add_switch(b, &node, "inverse", false);
    add_switch(b, &node, "onesided", false);
    if (flag(b, "resized", 0, 40))
        add_integer(b, &node, "length", 1, roll_size(b, 1, 2 * size + 1));
    (void)x;
    node.inputs[0] = add_input(b, choose_dtype(b, FLOATS, 1), shape, UNIT_FILL);
    return add_node(b, &node);
}
