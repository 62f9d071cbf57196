#include "../isa.h"
#include "../vec_math.h"
#include "recurrent.h"

enum { LSTM_INPUT, LSTM_OUTPUT, LSTM_FORGET, LSTM_CELL };
enum { GRU_UPDATE, GRU_RESET, GRU_HIDDEN };

static __attribute__((noinline)) void activate_any(const cell_activation *activation, vec *value) {
    const vec x = *value, alpha = vec_set(activation->alpha), beta = vec_set(activation->beta);
#define UNARY(cell_function, function, second)                                                     \
    case cell_function:                                                                            \
        *value = vec_activate(function, x, alpha, second);                                         \
        break;
    switch (activation->function) {
        UNARY(CELL_SIGMOID, SIMD_SIGMOID, beta)
        UNARY(CELL_TANH, SIMD_TANH, beta)
        UNARY(CELL_RELU, SIMD_RELU, beta)
        UNARY(CELL_SOFTPLUS, SIMD_SOFTPLUS, beta)
        UNARY(CELL_HARD_SIGMOID, SIMD_HARD_SIGMOID, beta)
        UNARY(CELL_LEAKY_RELU, SIMD_LEAKY_RELU, beta)
        UNARY(CELL_ELU, SIMD_ELU, vec_set(1))
    case CELL_SOFTSIGN:
        *value = x / (vec_abs(x) + 1.0F);
        break;
    case CELL_AFFINE:
        *value = vec_fma(x, alpha, beta);
        break;
    case CELL_THRESHOLDED_RELU:
        *value = vec_select(x > alpha, x, vec_zero());
        break;
    case CELL_SCALED_TANH:
        *value = alpha * vec_tanh(beta * x);
        break;
    }
}

/* A vector of hidden units, from `first` on. `standard` is a constant. */
typedef struct units {
    const simd_cell *cell;
    const cell_row *row;
    size_t first, count;
    bool standard;
    bool in_registers; /* a constant too: the state's products are these, one for each gate */
    vec products[LSTM_CELL + 1];
} units;

/* A ratio of polynomials, within 4e-7 of tanh. Each step waits for two in turn, and this takes half
 * as long as the way through an exponential. */
VEC_INLINE vec quick_tanh(vec x) {
    static const float fit[2][4] = {{0.134345412F, 0.00355953118F, 2.16832505e-5F, 1.49032928e-8F},
                                    {0.467678696F, 0.0261191893F, 3.39105405e-4F, 8.39644827e-7F}};
    const float saturated = 8.2F;
    x = vec_clip(x, vec_set(-saturated), vec_set(saturated));
    const vec square = x * x, fourth = square * square;
    vec sums[2];
    VEC_UNROLL
    for (int i = 0; i < 2; i++) {
        const vec high = vec_fma(fourth, vec_set(fit[i][3]),
                                 vec_fma(square, vec_set(fit[i][2]), vec_set(fit[i][1])));
        sums[i] = vec_fma(fourth, high, vec_fma(square, vec_set(fit[i][0]), vec_set(1)));
    }
    return x * sums[0] / sums[1];
}

VEC_INLINE vec activate(units at, int which, vec x) {
    if (at.standard)
        return which == ACTIVATE_GATE ? vec_gate(vec_set(1), x) : quick_tanh(x);
    if (which != ACTIVATE_OUTPUT)
        x = vec_clip(x, vec_set(-at.cell->clip), vec_set(at.cell->clip));
    activate_any(&at.cell->activations[which], &x);
    return x;
}

VEC_INLINE vec load_weights(units at, const float *weights, size_t gate) {
    return vec_load_upto(weights + gate * at.cell->hidden + at.first, at.count);
}

VEC_INLINE vec input_term(units at, size_t gate) {
    vec sum = vec_load(at.row->from_input + gate * at.cell->padded + at.first);
    return at.row->bias ? sum + load_weights(at, at.row->bias, gate) : sum;
}

/* Adds the state's product last, since all else is known sooner. */
VEC_INLINE vec add_state_term(units at, size_t gate, vec sum) {
    sum = at.row->bias ? sum + load_weights(at, at.row->bias, at.cell->gates + gate) : sum;
    return sum + (at.in_registers
                      ? at.products[gate]
                      : vec_load(at.row->from_state + gate * at.cell->padded + at.first));
}

VEC_INLINE vec gate_sum(units at, size_t gate) {
    return add_state_term(at, gate, input_term(at, gate));
}

VEC_INLINE vec lstm_gate(units at, size_t gate, vec c) {
    vec sum = gate_sum(at, gate);
    if (!at.standard && at.row->peepholes)
        sum = vec_fma(load_weights(at, at.row->peepholes, gate), c, sum);
    return activate(at, ACTIVATE_GATE, sum);
}

VEC_INLINE vec advance_lstm(units at) {
    vec c = vec_load(at.row->c + at.first);
    vec input = lstm_gate(at, LSTM_INPUT, c);
    vec forget =
        !at.standard && at.cell->input_forget ? 1.0F - input : lstm_gate(at, LSTM_FORGET, c);
    c = vec_fma(input, activate(at, ACTIVATE_CELL, gate_sum(at, LSTM_CELL)), forget * c);
    vec_store(at.row->c + at.first, c);
    return lstm_gate(at, LSTM_OUTPUT, c) * activate(at, ACTIVATE_OUTPUT, c);
}

VEC_INLINE vec gru_gate(units at, size_t gate) {
    return activate(at, ACTIVATE_GATE, gate_sum(at, gate));
}

VEC_INLINE vec advance_gru(units at) {
    vec sum = at.cell->linear_before_reset
                  ? vec_fma(gru_gate(at, GRU_RESET), add_state_term(at, GRU_HIDDEN, vec_zero()),
                            input_term(at, GRU_HIDDEN))
                  : gate_sum(at, GRU_HIDDEN);
    vec update = gru_gate(at, GRU_UPDATE);
    return vec_fma(1.0F - update, activate(at, ACTIVATE_CELL, sum),
                   update * vec_load(at.row->h + at.first));
}

VEC_INLINE void advance_as(const simd_cell *cell, cell_row row, cell_kind kind, bool standard) {
    for (size_t first = 0; first < cell->hidden; first += VEC_LANES) {
        const units at = {cell, &row, first, cell->hidden - first, .standard = standard};
        vec h = kind == CELL_LSTM  ? advance_lstm(at)
                : kind == CELL_GRU ? advance_gru(at)
                                   : activate(at, ACTIVATE_CELL, gate_sum(at, 0));
        vec_store(row.h + first, h);
        vec_store_upto(row.y + first, h, at.count);
    }
}

static void advance(const simd_cell *cell, const cell_row *row) {
    if (cell->standard && cell->kind == CELL_LSTM)
        advance_as(cell, *row, CELL_LSTM, true);
    else if (cell->standard && cell->kind == CELL_GRU)
        advance_as(cell, *row, CELL_GRU, true);
    else
        advance_as(cell, *row, cell->kind, false);
}

static void reset(const simd_cell *cell, const cell_row *row) {
    for (size_t first = 0; first < cell->hidden; first += VEC_LANES) {
        const units at = {cell, row, first, cell->hidden - first, .standard = cell->standard};
        vec_store(row->c + first, gru_gate(at, GRU_RESET) * vec_load(row->h + first));
    }
}

#define EACH_GATE VEC_UNROLL for (int gate = 0; gate < gates; gate++)

/* A vector of units goes from its products to its new state without leaving the registers. While
 * it waits for its activations, the next vector's products go ahead, even in the next step. */
VEC_INLINE void advance_many_as(simd_cell cell, cell_row row, cell_steps steps, int gates) {
    const float *columns[SMALL_CELL / VEC_LANES][LSTM_CELL + 1];
    for (size_t first = 0; first < cell.hidden; first += VEC_LANES)
        EACH_GATE {
            const size_t column = gate * cell.padded + first, within = column & (steps.width - 1);
            columns[first / VEC_LANES][gate] =
                steps.weights + (column - within) * cell.hidden + within;
        }
    _Alignas(64) float spare[SMALL_CELL];
    float *const state = row.h, *next = spare;
    for (; steps.count--; row.from_input += steps.input_step, row.y += steps.y_step) {
        for (size_t first = 0; first < cell.hidden; first += VEC_LANES) {
            units at = {&cell, &row, first, cell.hidden - first, true, true, {{0}}};
            const float *const *weights = columns[first / VEC_LANES];
            vec odd[LSTM_CELL + 1] = {{0}};
            size_t term = 0, offset = 0;
            for (; term + 2 <= cell.hidden; term += 2, offset += 2 * steps.width)
                EACH_GATE {
                    const float *pair = weights[gate] + offset;
                    at.products[gate] =
                        vec_fma(vec_set(row.h[term]), vec_load(pair), at.products[gate]);
                    odd[gate] =
                        vec_fma(vec_set(row.h[term + 1]), vec_load(pair + steps.width), odd[gate]);
                }
            if (term < cell.hidden)
                EACH_GATE odd[gate] =
                    vec_fma(vec_set(row.h[term]), vec_load(weights[gate] + offset), odd[gate]);
            EACH_GATE at.products[gate] += odd[gate];
            const vec h = gates > LSTM_CELL ? advance_lstm(at) : advance_gru(at);
            vec_store(next + first, h);
            vec_store_upto(row.y + first, h, at.count);
        }
        float *const last = row.h;
        row.h = next;
        next = last;
    }
    if (row.h != state)
        memcpy(state, row.h, cell.padded * sizeof *state);
}

static void advance_many(const simd_cell *cell, const cell_row *first, const cell_steps *steps) {
    if (cell->kind == CELL_LSTM)
        advance_many_as(*cell, *first, *steps, LSTM_CELL + 1);
    else
        advance_many_as(*cell, *first, *steps, GRU_HIDDEN + 1);
}

const simd_recurrent_kernels SIMD_NAME(simd_recurrent_kernels) = {reset, advance, advance_many};
