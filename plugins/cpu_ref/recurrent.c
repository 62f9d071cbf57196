/* LSTM, GRU and RNN layers. The state stays in double from the first step to the last. */
#include "ref.h"

enum { X, W, R, BIAS, LENGTHS, H0, C0, PEEPHOLES };
enum { GATE, CANDIDATE, OUTPUT, ACTIVATION_COUNT };
enum { INPUT_GATE, OUTPUT_GATE, FORGET_GATE, CELL_GATE, PEEPHOLE_GATES = CELL_GATE };
enum { UPDATE_GATE, RESET_GATE, HIDDEN_GATE };
enum { STATE_VECTORS = 4 };

typedef enum cell_kind { CELLS(CHOICE_CONSTANT, ) } cell_kind;
typedef enum direction { DIRECTIONS(CHOICE_CONSTANT, ) } direction;
typedef enum activation { ACTIVATIONS(CHOICE_CONSTANT, ) } activation;

typedef struct layer {
    const graft_node *node;
    activation activations[ACTIVATION_COUNT];
    const double *alpha, *beta;
    double clip;
    bool linear_before_reset, input_forget;
    int64_t in, hidden, rows;
    int64_t dir, first_x;             /* the direction, and where the step's input begins */
    double *h, *c, *next_h, *reset_h; /* one row of the batch */
} layer;

double graft_ref_recurrent_workspace(const graft_node *node) {
    return (double)node->inputs[R]->shape[2] * STATE_VECTORS * sizeof(double);
}

/* clang-format off */
#define AS_CASE(constant, name, result) case constant: return (result);
/* clang-format on */

static double activate(const layer *l, int which, double x) {
    double alpha = l->alpha[which];
    double beta = l->beta[which];
    if (l->clip && which != OUTPUT)
        x = ref_clip(x, -l->clip, l->clip);
    switch (l->activations[which]) { ACTIVATIONS(AS_CASE, ) }
    return NAN;
}

/* What the input adds to unit `j` of a gate. */
static double from_input(const layer *l, int gate, int64_t j) {
    int64_t row = gate * l->hidden + j;
    double sum = ref_load_or(graft_node_input(l->node, BIAS), 2 * l->dir * l->rows + row, 0);
    for (int64_t k = 0; k < l->in; k++)
        sum += ref_load(l->node->inputs[W], (l->dir * l->rows + row) * l->in + k) *
               ref_load(l->node->inputs[X], l->first_x + k);
    return sum;
}

static double from_state(const layer *l, int gate, int64_t j, const double *h) {
    int64_t row = gate * l->hidden + j;
    double sum = ref_load_or(graft_node_input(l->node, BIAS), (2 * l->dir + 1) * l->rows + row, 0);
    for (int64_t k = 0; k < l->hidden; k++)
        sum += ref_load(l->node->inputs[R], (l->dir * l->rows + row) * l->hidden + k) * h[k];
    return sum;
}

static double gate_sum(const layer *l, int gate, int64_t j) {
    return from_input(l, gate, j) + from_state(l, gate, j, l->h);
}

static double lstm_gate(const layer *l, int gate, int64_t j) {
    const graft_tensor *peepholes = graft_node_input(l->node, PEEPHOLES);
    double sum = gate_sum(l, gate, j);
    if (peepholes)
        sum += ref_load(peepholes, (l->dir * PEEPHOLE_GATES + gate) * l->hidden + j) * l->c[j];
    return activate(l, GATE, sum);
}

static double lstm_unit(const layer *l, int64_t j) {
    double input = lstm_gate(l, INPUT_GATE, j);
    double forget = l->input_forget ? 1 - input : lstm_gate(l, FORGET_GATE, j);
    l->c[j] = forget * l->c[j] + input * activate(l, CANDIDATE, gate_sum(l, CELL_GATE, j));
    return lstm_gate(l, OUTPUT_GATE, j) * activate(l, OUTPUT, l->c[j]);
}

static double gru_gate(const layer *l, int gate, int64_t j) {
    return activate(l, GATE, gate_sum(l, gate, j));
}

static double gru_unit(const layer *l, int64_t j) {
    double update = gru_gate(l, UPDATE_GATE, j);
    double recalled = l->linear_before_reset
                          ? gru_gate(l, RESET_GATE, j) * from_state(l, HIDDEN_GATE, j, l->h)
                          : from_state(l, HIDDEN_GATE, j, l->reset_h);
    return (1 - update) * activate(l, CANDIDATE, from_input(l, HIDDEN_GATE, j) + recalled) +
           update * l->h[j];
}

static void take_step(const layer *l, cell_kind cell) {
    for (int64_t j = 0; cell == GRU && !l->linear_before_reset && j < l->hidden; j++)
        l->reset_h[j] = gru_gate(l, RESET_GATE, j) * l->h[j];
    for (int64_t j = 0; j < l->hidden; j++)
        l->next_h[j] = cell == LSTM  ? lstm_unit(l, j)
                       : cell == GRU ? gru_unit(l, j)
                                     : activate(l, CANDIDATE, gate_sum(l, 0, j));
    memcpy(l->h, l->next_h, (size_t)l->hidden * sizeof *l->h);
}

/* Move `i` of one row of the batch, in the layer's current direction: a step, or after the last one
 * the writing of the state. */
static void advance(layer *l, int64_t row, int64_t length, int64_t i) {
    const graft_node *node = l->node;
    const graft_tensor *y = node->outputs[0];
    cell_kind cell = CHOICE_OF(node, "cell", CELLS);
    bool backwards = l->dir || CHOICE_OF(node, "direction", DIRECTIONS) == REVERSE;
    int64_t batch = y->shape[2];
    int64_t state = (l->dir * batch + row) * l->hidden;
    for (int64_t j = 0; i == 0 && j < l->hidden; j++) {
        l->h[j] = ref_load_or(graft_node_input(node, H0), state + j, 0);
        l->c[j] = ref_load_or(graft_node_input(node, C0), state + j, 0);
    }
    if (i < y->shape[0]) {
        int64_t step = backwards && i < length ? length - 1 - i : i;
        l->first_x = (step * batch + row) * l->in;
        if (i < length)
            take_step(l, cell);
        for (int64_t j = 0; j < l->hidden; j++)
            ref_store(y, step * ref_span(y, 1, y->rank) + state + j, i < length ? l->h[j] : 0);
    }
    for (int64_t j = 0; i == y->shape[0] && j < l->hidden; j++) {
        ref_store(node->outputs[1], state + j, length ? l->h[j] : 0);
        ref_store(node->outputs[2], state + j, length ? l->c[j] : 0);
    }
}

graft_status graft_ref_recurrent(const graft_node *node, const graft_call *call,
                                 graft_reason *reason) {
    const graft_tensor *x = node->inputs[X];
    const graft_tensor *r = node->inputs[R];
    const graft_tensor *lengths = graft_node_input(node, LENGTHS);
    layer l = {node,
               {CHOICE_OF(node, "gate_activation", ACTIVATIONS),
                CHOICE_OF(node, "cell_activation", ACTIVATIONS),
                CHOICE_OF(node, "output_activation", ACTIVATIONS)},
               .alpha = graft_attr_floats(node, "alpha"),
               .beta = graft_attr_floats(node, "beta"),
               .clip = graft_attr_float(node, "clip"),
               .linear_before_reset = graft_attr_int(node, "linear_before_reset"),
               .input_forget = graft_attr_int(node, "input_forget"),
               .in = x->shape[2],
               .hidden = r->shape[2],
               .rows = r->shape[1],
               .h = ref_workspace(call)};
    l.c = l.h + l.hidden;
    l.next_h = l.c + l.hidden;
    l.reset_h = l.next_h + l.hidden;
    int64_t moves = x->shape[0] + 1;
    ref_range part = ref_part(call, x->shape[1] * r->shape[0] * moves);
    for (int64_t i = part.begin; i < part.end; i++) {
        int64_t row = i / moves / r->shape[0];
        int64_t length = lengths ? ref_load_int(lengths, row) : x->shape[0];
        if (length < 0 || length > x->shape[0])
            return graft_fail(reason, GRAFT_INVALID, NULL,
                              "length %lld is out of range for %lld steps", (long long)length,
                              (long long)x->shape[0]);
        l.dir = i / moves % r->shape[0];
        advance(&l, row, length, i % moves);
    }
    return GRAFT_OK;
}
