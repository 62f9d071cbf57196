/* LSTM, GRU and RNN layers. */
#include "resolve.h"

#include <inttypes.h>
#include <math.h>

enum { X, W, R, BIAS, LENGTHS, H0, C0, PEEPHOLES, INPUT_COUNT };
enum { GATE, CELL, OUTPUT, ACTIVATION_COUNT };
enum { LSTM_GATES = 4, GRU_GATES = 3, PEEPHOLE_GATES = 3 };

#define OTHER_ACTIVATIONS                                                                          \
    "relu|softplus|hard_sigmoid|leaky_relu|elu|softsign|affine|thresholded_relu|scaled_tanh"

/* The activations come first, in their order. */
static const graft_attr_spec specs[] = {
    {.name = "gate_activation",
     .type = GRAFT_ATTR_STRING,
     .choices = "sigmoid|tanh|" OTHER_ACTIVATIONS},
    {.name = "cell_activation",
     .type = GRAFT_ATTR_STRING,
     .choices = "tanh|sigmoid|" OTHER_ACTIVATIONS},
    {.name = "output_activation",
     .type = GRAFT_ATTR_STRING,
     .choices = "tanh|sigmoid|" OTHER_ACTIVATIONS},
    {.name = "cell", .type = GRAFT_ATTR_STRING, .required = true, .choices = "lstm|gru|rnn"},
    {.name = "direction", .type = GRAFT_ATTR_STRING, .choices = "forward|reverse|bidirectional"},
    {.name = "alpha", .type = GRAFT_ATTR_FLOATS},
    {.name = "beta", .type = GRAFT_ATTR_FLOATS},
    {.name = "clip", .type = GRAFT_ATTR_FLOAT},
    {.name = "linear_before_reset", .type = GRAFT_ATTR_BOOL},
    {.name = "input_forget", .type = GRAFT_ATTR_BOOL},
};

/* An activation's default for alpha (0) or beta (1), or NULL if it has no such number. */
static const double *usual_number(const char *activation, size_t which) {
    static const struct {
        const char *name;
        size_t count;
        double numbers[2];
    } table[] = {
        {"hard_sigmoid", 2, {0.2, 0.5}}, {"leaky_relu", 1, {0.01}},    {"elu", 1, {1}},
        {"affine", 2, {1, 0}},           {"thresholded_relu", 1, {1}}, {"scaled_tanh", 2, {1, 1}}};
    for (size_t i = 0; i < OP_COUNT(table); i++)
        if (strcmp(table[i].name, activation) == 0 && which < table[i].count)
            return &table[i].numbers[which];
    return NULL;
}

static graft_status put_activations(const graft_node *node, int64_t gates, op_resolved *resolved,
                                    graft_reason *reason) {
    static const char *const usual[] = {"sigmoid", "tanh", "tanh"};
    static const char *const lists[] = {"alpha", "beta"};
    const bool used[] = {[GATE] = gates > 1, [CELL] = true, [OUTPUT] = gates == LSTM_GATES};
    const char *names[ACTIVATION_COUNT];
    for (size_t i = 0; i < ACTIVATION_COUNT; i++) {
        names[i] = used[i] ? node->attrs[i].string : usual[i];
        graft_op_put_string(resolved, specs[i].name, names[i], usual[i]);
    }
    for (size_t which = 0; which < OP_COUNT(lists); which++) {
        const graft_attr *given = graft_attr_find(node, lists[which]);
        double numbers[ACTIVATION_COUNT];
        bool all_zero = true;
        if (given->count)
            OP_TRY(graft_op_check_count(given, ACTIVATION_COUNT, reason));
        for (size_t i = 0; i < ACTIVATION_COUNT; i++) {
            const double *own = usual_number(names[i], which);
            numbers[i] = !own ? 0 : given->count ? given->floats[i] : *own;
            OP_REQUIRE(!isnan(numbers[i]), given->name, "%s holds NaN", given->name);
            all_zero &= numbers[i] == 0;
        }
        graft_op_put_floats(resolved, lists[which], numbers, ACTIVATION_COUNT, all_zero);
    }
    return GRAFT_OK;
}

/* `state` is [dirs, batch, hidden]. */
static graft_status check_inputs(const graft_node *node, int64_t gates, const op_shape *state,
                                 graft_reason *reason) {
    static const char *const names[] = {"x", "w", "r", "bias", "lengths", "h0", "c0", "peepholes"};
    const graft_tensor *x = node->inputs[X];
    int64_t dirs = state->sizes[0];
    int64_t hidden = state->sizes[2];
    int64_t rows = graft_op_multiply(gates, hidden);
    const op_shape shapes[] = {
        [W] = {3, {dirs, rows, x->shape[2]}},
        [R] = {3, {dirs, rows, hidden}},
        [BIAS] = {2, {dirs, graft_op_multiply(2, rows)}},
        [LENGTHS] = {1, {x->shape[1]}},
        [H0] = *state,
        [C0] = *state,
        [PEEPHOLES] = {2, {dirs, graft_op_multiply(PEEPHOLE_GATES, hidden)}}};
    for (size_t i = W; i < INPUT_COUNT; i++) {
        const graft_tensor *input = graft_node_input(node, i);
        if (!input)
            continue;
        OP_REQUIRE(i < C0 || gates == LSTM_GATES, NULL, "only an lstm takes %s", names[i]);
        OP_TRY(graft_op_check_type(input, names[i], i == LENGTHS ? OP_INDICES : GRAFT_BIT(x->dtype),
                                   reason));
        OP_TRY(graft_op_check_sizes(input, names[i], &shapes[i], reason));
    }
    return GRAFT_OK;
}

static graft_status resolve_recurrent(const graft_node *node, op_resolved *resolved,
                                      graft_reason *reason) {
    const graft_tensor *x = node->inputs[X];
    int64_t gates = op_string_is(node, "cell", "lstm")  ? LSTM_GATES
                    : op_string_is(node, "cell", "gru") ? GRU_GATES
                                                        : 1;
    int64_t dirs = op_string_is(node, "direction", "bidirectional") ? 2 : 1;
    double clip = graft_attr_float(node, "clip");
    OP_TRY(graft_op_check_type(x, "x", OP_FLOATS, reason));
    OP_TRY(graft_op_check_rank(x, "x", 3, 3, reason));
    OP_TRY(graft_op_check_rank(node->inputs[R], "r", 3, 3, reason));
    op_shape state = {3, {dirs, x->shape[1], node->inputs[R]->shape[2]}};
    OP_TRY(check_inputs(node, gates, &state, reason));
    OP_REQUIRE(clip >= 0, "clip", "clip is %g, but must not be negative", clip);

    graft_op_keep(resolved, node, specs, "cell");
    graft_op_keep(resolved, node, specs, "direction");
    OP_TRY(put_activations(node, gates, resolved, reason));
    graft_op_keep(resolved, node, specs, "clip");
    graft_op_put_bool(resolved, "linear_before_reset",
                      gates == GRU_GATES && graft_attr_int(node, "linear_before_reset"), false);
    graft_op_put_bool(resolved, "input_forget",
                      gates == LSTM_GATES && graft_attr_int(node, "input_forget"), false);
    op_shape y = {4, {x->shape[0], dirs, state.sizes[1], state.sizes[2]}};
    OP_TRY(graft_op_set_output(node, x->dtype, &y, reason));
    OP_TRY(graft_op_set_output_at(node, 1, x->dtype, &state, reason));
    return graft_op_set_output_at(node, 2, x->dtype, &state, reason);
}

static double recurrent_flops(const graft_node *node) {
    const graft_tensor *x = node->inputs[X];
    return 2 * (double)x->shape[0] * (double)x->shape[1] *
           (graft_op_elements(node->inputs[W], 0) + graft_op_elements(node->inputs[R], 0));
}

const op_def graft_op_recurrent = {.name = "recurrent",
                                   .reach = graft_op_reach_recurrent,
                                   OP_INPUTS(3, INPUT_COUNT),
                                   .extra_outputs = 2,
                                   OP_ATTRS(specs),
                                   .traits = OP_SUMS_FLOATS,
                                   .range = OP_NORMALISES,
                                   .channels = OP_CHANNELS_UNKNOWN,
                                   .flops = recurrent_flops,
                                   .resolve = resolve_recurrent};
