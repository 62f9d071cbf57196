/* Lowers LSTM, GRU and RNN, and the causal convolution that carries its history. */
#include "lowering.h"

/* ONNX's inputs, which are Graft's too. */
enum { X, W, R, BIAS, LENGTHS, H0, C0, PEEPHOLES, INPUTS };
enum { GATE, CELL, OUTPUT, ROLES };
enum { RESULTS = 3 };

typedef struct activation {
    const char *onnx;
    const char *name;
    size_t parameters; /* how many of alpha and beta it has */
    float alpha;
    float beta;
} activation;

static const activation known_activations[] = {
    {"Sigmoid", "sigmoid", 0, 0, 0},
    {"Tanh", "tanh", 0, 0, 0},
    {"Relu", "relu", 0, 0, 0},
    {"Softplus", "softplus", 0, 0, 0},
    {"Softsign", "softsign", 0, 0, 0},
    {"LeakyRelu", "leaky_relu", 1, 0.01F, 0},
    {"Elu", "elu", 1, 1, 0},
    {"ThresholdedRelu", "thresholded_relu", 1, 1, 0},
    {"HardSigmoid", "hard_sigmoid", 2, 0.2F, 0.5F},
    {"Affine", "affine", 2, 1, 0},
    {"ScaledTanh", "scaled_tanh", 2, 1, 1},
};

static bool is_cell(const lowering *l, const char *cell) {
    return strcmp(l->rule->op, cell) == 0;
}

/* `word` has only ASCII letters, whose cases differ in one bit. */
static bool spells_in_any_case(const char *text, const char *word) {
    for (; *word; text++, word++)
        if ((*text | 0x20) != (*word | 0x20))
            return false;
    return !*text;
}

static activation activation_named(lowering *l, const char *name) {
    for (size_t i = 0; i < ONNX_COUNT(known_activations); i++)
        if (spells_in_any_case(name, known_activations[i].onnx))
            return known_activations[i];
    lower_refuse(l, "the activation \"%s\" is not supported", name);
    return known_activations[0];
}

/* The lists of alphas and betas hold numbers only for the activations that take one. */
static void take_number(const Onnx__Attribute *list, size_t *taken, float *number) {
    if (list && *taken < list->n_floats)
        *number = list->floats[(*taken)++];
}

static void read_activations(lowering *l, size_t directions, activation chosen[][ROLES]) {
    const Onnx__Attribute *names = source_attribute(l, "activations", KIND_STRINGS);
    const Onnx__Attribute *alphas = source_attribute(l, "activation_alpha", KIND_FLOATS);
    const Onnx__Attribute *betas = source_attribute(l, "activation_beta", KIND_FLOATS);
    size_t first = is_cell(l, "rnn") ? CELL : GATE;
    size_t last = is_cell(l, "lstm") ? OUTPUT : CELL;
    size_t given = names ? names->n_strings : 0;
    if (given && given < directions * (last + 1 - first))
        lower_invalid(l, "\"activations\" is too short");
    size_t next = 0, next_alpha = 0, next_beta = 0;
    for (size_t direction = 0; direction < directions; direction++) {
        for (size_t role = 0; role < ROLES; role++) {
            activation *one = &chosen[direction][role];
            bool named = role >= first && role <= last && next < given;
            *one = named ? activation_named(l, names->strings[next++])
                         : known_activations[role != GATE];
            if (one->parameters > 0)
                take_number(alphas, &next_alpha, &one->alpha);
            if (one->parameters > 1)
                take_number(betas, &next_beta, &one->beta);
        }
    }
}

static bool same_activations(const activation *a, const activation *b) {
    for (size_t role = 0; role < ROLES; role++)
        if (a[role].name != b[role].name || a[role].alpha != b[role].alpha ||
            a[role].beta != b[role].beta)
            return false;
    return true;
}

static void emit_activations(lowering *l, const activation *chosen) {
    static const char *const keys[] = {"gate_activation", "cell_activation", "output_activation"};
    float alphas[ROLES], betas[ROLES];
    size_t parameters = 0;
    for (size_t role = 0; role < ROLES; role++) {
        if (chosen[role].name != known_activations[role != GATE].name)
            emit_word(l, keys[role], chosen[role].name);
        alphas[role] = chosen[role].alpha;
        betas[role] = chosen[role].beta;
        parameters += chosen[role].parameters;
    }
    if (parameters) {
        emit_floats(l, "alpha", alphas, ROLES);
        emit_floats(l, "beta", betas, ROLES);
    }
}

static void emit_recurrent(lowering *l, onnx_value *const *inputs, const char *direction,
                           const activation *chosen, onnx_value **results) {
    results[0] = emit(l, "recurrent", inputs[X], NULL);
    l->principal = l->node;
    for (size_t i = W; i < INPUTS; i++)
        emit_input(l, i, inputs[i]);
    for (size_t i = 1; i < RESULTS; i++)
        results[i] = emit_further_output(l, inputs[X]->type);
    emit_word(l, "cell", l->rule->op);
    emit_word(l, "direction", direction);
    emit_activations(l, chosen);
    pass_attribute(l, "clip", KIND_FLOAT, "clip");
    pass_flag(l, "linear_before_reset", "linear_before_reset");
    pass_flag(l, "input_forget", "input_forget");
}

/* One node has one set of activations. */
static void emit_each_direction(lowering *l, onnx_value *const *inputs, activation chosen[][ROLES],
                                onnx_value **results) {
    onnx_value *halves[2][RESULTS];
    for (int64_t side = 0; side < 2; side++) {
        onnx_value *own[INPUTS];
        for (size_t i = 0; i < INPUTS; i++) {
            bool shared = i == X || i == LENGTHS || !inputs[i];
            own[i] = shared ? inputs[i] : emit_slice_at(l, inputs[i], 0, side, side + 1);
        }
        emit_recurrent(l, own, side ? "reverse" : "forward", chosen[side], halves[side]);
    }
    for (size_t i = 0; i < RESULTS; i++)
        results[i] = emit_concat(l, i ? 0 : 1, VALUES(halves[0][i], halves[1][i]));
}

static onnx_value *swap_first_axes(lowering *l, onnx_value *x) {
    return x ? emit_transpose(l, x, INTS(1, 0, 2)) : NULL;
}

/* ONNX Runtime stores these transposed, with a scale for each direction or for each row. */
static onnx_value *dequantized_weights(lowering *l, onnx_value *weights, size_t index) {
    weights = emit_transpose(l, weights, INTS(0, 2, 1));
    onnx_value *shape = emit_concat(l, 0, VALUES(emit_sizes(l, weights, 0, 2), emit_index(l, 1)));
    onnx_value *per_row[2];
    for (size_t i = 0; i < ONNX_COUNT(per_row); i++)
        per_row[i] =
            emit(l, "expand", emit_reshape(l, source_needed(l, index + i), INTS(0, -1, 1)), shape);
    onnx_value *wide = emit_dequantize(l, weights, per_row[0], per_row[1]);
    emit_int(l, "axis", 2);
    emit_int(l, "block", INT32_MAX);
    return wide;
}

static void lower_recurrent(lowering *l) {
    static const char *const words[] = {SAME("forward"), SAME("reverse"), SAME("bidirectional"),
                                        NULL};
    const char *direction = source_word(l, "direction", words);
    size_t directions = strcmp(direction, "bidirectional") == 0 ? 2 : 1;
    bool batch_first = source_int(l, "layout", 0);
    source_attribute(l, "hidden_size", KIND_INT); /* the weights tell it */
    source_attribute(l, "output_sequence", KIND_INT);
    activation chosen[2][ROLES];
    read_activations(l, directions, chosen);

    onnx_value *inputs[INPUTS], *results[RESULTS];
    for (size_t i = 0; i < INPUTS; i++) {
        inputs[i] = source_input(l, i);
        if (batch_first && (i == X || i == H0 || i == C0))
            inputs[i] = swap_first_axes(l, inputs[i]);
    }
    for (size_t i = W; i <= R && l->rule->max_inputs > INPUTS; i++)
        inputs[i] = dequantized_weights(l, inputs[i], INPUTS + 2 * (i - W));
    if (same_activations(chosen[0], chosen[directions - 1]))
        emit_recurrent(l, inputs, direction, chosen[0], results);
    else
        emit_each_direction(l, inputs, chosen, results);
    emit_result(l, 0, batch_first ? emit_transpose(l, results[0], INTS(2, 0, 1, 3)) : results[0]);
    for (size_t i = 1; i < RESULTS; i++)
        emit_result(l, i, batch_first ? swap_first_axes(l, results[i]) : results[i]);
}

/* Each channel has its own filter. `groups` cannot be computed, so where the filters are not known
 * the windows are gathered and summed. */
static onnx_value *depthwise(lowering *l, onnx_value *padded, onnx_value *weights,
                             onnx_value *bias) {
    if (weights->known && weights->known->rank) {
        onnx_value *y = emit(l, "conv", padded, weights);
        emit_input(l, 2, bias);
        emit_int(l, "groups", weights->known->shape[0]);
        return y;
    }
    onnx_value *starts = emit_unsqueeze(l, emit_iota(l, emit_size(l, source_input(l, 0), 2)), 1);
    onnx_value *indices = emit(l, "add", starts, emit_iota(l, emit_size(l, weights, 2)));
    onnx_value *windows = emit_gather(l, padded, indices, 2);
    onnx_value *filters = emit_transpose(l, weights, INTS(0, 2, 1));
    onnx_value *offsets = bias ? emit_reshape(l, bias, INTS(0, 1, 1)) : NULL;
    onnx_value *y = emit(l, "matmul", windows, filters);
    emit_input(l, 2, offsets);
    return emit_squeeze(l, y, -1);
}

static void lower_causal_conv(lowering *l) {
    static const char *const functions[] = {"none",  "identity", SAME("silu"),
                                            "swish", "silu",     NULL};
    onnx_value *x = source_input(l, 0);
    onnx_value *weights = source_input(l, 1);
    onnx_value *history = source_input(l, 3);
    if (!history) {
        onnx_value *length = emit(l, "sub", emit_size(l, weights, 2), emit_index(l, 1));
        onnx_value *shape = emit_concat(l, 0, VALUES(emit_sizes(l, x, 0, 2), length));
        history = emit(l, "expand", emit_number_like(l, 0, x), shape);
    }
    onnx_value *padded = emit_concat(l, 2, VALUES(history, x));
    emit_result(l, 1, emit_slice(l, padded, 2, emit_size(l, x, 2), NULL));
    onnx_value *y = depthwise(l, padded, weights, source_input(l, 2));
    emit_result(l, 0, emit(l, source_word(l, "activation", functions), y, NULL));
}

const lowering_rule onnx_recurrent_rules[] = {
    {"LSTM", lower_recurrent, "lstm", FLOATS, 3, INPUTS},
    {MICROSOFT "DynamicQuantizeLSTM", lower_recurrent, "lstm", FLOATS, 3, INPUTS + 4},
    {"GRU", lower_recurrent, "gru", FLOATS, 3, C0},
    {"RNN", lower_recurrent, "rnn", FLOATS, 3, C0},
    {"CausalConvWithState", lower_causal_conv, NULL, FLOATS, 2, 4},
    {0},
};
