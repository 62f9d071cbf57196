#version 450
// variant: recurrent
#extension GL_GOOGLE_include_directive : require
/* One step of an LSTM, a GRU or an RNN, or the copies of its state before and after the steps. A
 * team takes one unit of one row and direction, and sums the products of all its gates. The state
 * stays in f32. */
#include "kernel.glsl"

#include "integer.glsl"

layout(push_constant) uniform Push {
    PUSH_HEADER;
    vec4 alphas, betas;
    float bound;
    uint units, steps, step;
};

CONSTANT(0, uint, PHASE, 0);
CONSTANT(1, uint, TEAM, 1);
CONSTANT(2, uint, CELL, 0);
CONSTANT(3, uint, TYPE, 0);
CONSTANT(4, uint, INPUTS, 1);
CONSTANT(5, uint, HIDDEN, 1);
CONSTANT(6, uint, BATCH, 1);
CONSTANT(7, bool, REVERSE, false);
CONSTANT(8, bool, LINEAR_BEFORE_RESET, false);
CONSTANT(9, bool, INPUT_FORGET, false);
CONSTANT(10, uint, GATE_ACTIVATION, 0);
CONSTANT(11, uint, CELL_ACTIVATION, 0);
CONSTANT(12, uint, OUTPUT_ACTIVATION, 0);
CONSTANT(13, uint, BIAS_TYPE, 0);
CONSTANT(14, uint, LENGTHS_TYPE, 0);
CONSTANT(15, uint, H0_TYPE, 0);
CONSTANT(16, uint, C0_TYPE, 0);
CONSTANT(17, uint, PEEPHOLES_TYPE, 0);

const uint START = 0, RESET = 1, STEP = 2, FINISH = 3, SPREAD = 1;
const uint LSTM = 0, GRU = 1, GATES = CELL == LSTM ? 4 : CELL == GRU ? 3 : 1;
/* The state's planes: h before even and odd steps, and c, or a GRU's h after its reset. */
const uint THIRD_PLANE = 2;

#define ROWS_OF(length) (length % 4 == 0 ? ACCESS_VECTOR : ACCESS_STRIDED)

INPUT(x, 0, TYPE | ROWS_OF(INPUTS)) /* at the start, h0 */
INPUT(w, 1, TYPE | ROWS_OF(INPUTS)) /* at the start, c0 */
INPUT(r, 2, TYPE | ROWS_OF(HIDDEN))
INPUT(bias, 3, TYPE)
INPUT(lengths, 4, LENGTHS_TYPE)
INPUT(peepholes, 5, TYPE)
OUTPUT(state, 6, TYPE_F32)
LOADS(state, TYPE_F32 | ROWS_OF(HIDDEN))
OUTPUT(y, 7, TYPE) /* at the finish, h */
OUTPUT(c, 8, TYPE)
FAULT(9)

/* Each lane is a gate's sum. A GRU's fourth is the state's share of its hidden gate. */
#define State vec4

State merge(State a, State b) {
    return a + b;
}

#include "team.glsl"

/* In the order of ACTIVATIONS in rows.h. */
float activate(uint activation, uint which, float sum) {
    float alpha = alphas[which], beta = betas[which];
    vec4 x = which < 2 && bound != 0 ? clip(vec4(sum), -bound, bound) : vec4(sum);
    switch (activation) {
    case 0:
        return sigmoid(x).x;
    case 1:
        return tanh_of(x).x;
    case 2:
        return clip(x, 0, INFINITY).x;
    case 3:
        return softplus(x).x;
    case 4:
        return clip(alpha * x + beta, 0, 1).x;
    case 5:
        return x.x > 0 ? x.x : alpha * x.x;
    case 6:
        return keep_nan(if_below(x, 0, alpha * expm1_of(x), x), x).x;
    case 7:
        return x.x / (1 + abs(x.x));
    case 8:
        return alpha * x.x + beta;
    case 9:
        return x.x > alpha ? x.x : 0;
    default:
        return alpha * tanh_of(beta * x).x;
    }
}

float gate(float sum) {
    return activate(GATE_ACTIVATION, 0, sum);
}

float candidate(float sum) {
    return activate(CELL_ACTIVATION, 1, sum);
}

float sum_of_products(vec4 a, vec4 b, uint count) {
    return dot(mix(vec4(0), a * b, lessThan(uvec4(0, 1, 2, 3), uvec4(count))), vec4(1));
}

/* The member's share of the sums. The arguments are where x, h, and h for a GRU's hidden gate begin. */
vec4 gate_sums(uint direction, uint unit, uint x_start, uint h_start, uint reset_start) {
    vec4 sums = vec4(0);
    uint first_row = direction * GATES * HIDDEN + unit;
    for (uint k = team_member() * 4; k < INPUTS; k += TEAM * 4) {
        uint count = INPUTS % 4 == 0 ? 4 : min(INPUTS - k, 4);
        vec4 x = x_load4(x_start + k, 1, count);
        for (uint g = 0; g < GATES; g++)
            if (PHASE != RESET || g == 1)
                sums[g] +=
                    sum_of_products(x, w_load4((first_row + g * HIDDEN) * INPUTS + k, 1, count), count);
    }
    for (uint k = team_member() * 4; k < HIDDEN; k += TEAM * 4) {
        uint count = HIDDEN % 4 == 0 ? 4 : min(HIDDEN - k, 4);
        vec4 h = state_load4(h_start + k, 1, count);
        for (uint g = 0; g < GATES; g++) {
            bool hidden_gate = CELL == GRU && g == 2;
            if (PHASE == RESET && g != 1)
                continue;
            if (hidden_gate && !LINEAR_BEFORE_RESET)
                h = state_load4(reset_start + k, 1, count);
            sums[hidden_gate ? 3 : g] +=
                sum_of_products(h, r_load4((first_row + g * HIDDEN) * HIDDEN + k, 1, count), count);
        }
    }
    return sums;
}

vec4 biases(uint direction, uint unit) {
    uint first = 2 * direction * GATES * HIDDEN + unit;
    vec4 own = bias_load4(first, HIDDEN, GATES), recurring = bias_load4(first + GATES * HIDDEN, HIDDEN, GATES);
    return CELL == GRU ? vec4(own.xy + recurring.xy, own.z, recurring.z) : own + recurring;
}

/* `sums` has the input, output, forget and cell gates. */
float lstm_unit(vec4 sums, uint first_peephole, uint c_at) {
    float c = state_load(c_at);
    vec4 peepholes = PEEPHOLES_TYPE == 0 ? vec4(0) : peepholes_load4(first_peephole, HIDDEN, 3);
    if (PEEPHOLES_TYPE != 0)
        sums.xz += peepholes.xz * c;
    float admitted = gate(sums.x);
    c = (INPUT_FORGET ? 1 - admitted : gate(sums.z)) * c + admitted * candidate(sums.w);
    state_store(c_at, c);
    return gate(PEEPHOLES_TYPE == 0 ? sums.y : sums.y + peepholes.y * c) *
           activate(OUTPUT_ACTIVATION, 2, c);
}

float gru_unit(vec4 sums, float h) {
    float update = gate(sums.x);
    return (1 - update) * candidate(sums.z + (LINEAR_BEFORE_RESET ? gate(sums.y) : 1) * sums.w) +
           update * h;
}

void main() {
    uint at = min(team_number(), units - 1), third = THIRD_PLANE * units;
    uint unit = at % HIDDEN, row = at / HIDDEN % BATCH, direction = at / HIDDEN / BATCH;
    uvec2 given = LENGTHS_TYPE == 0 ? uvec2(steps, 0) : widened(lengths_bits(row), LENGTHS_TYPE);
    uint length = min(given.x, steps), before = step % 2 * units;
    uint time = (REVERSE || direction == 1) && step < length ? length - 1 - step : step;
    vec4 sums;
    if (PHASE == RESET || PHASE == STEP)
        sums = team_merge(gate_sums(direction, unit, (time * BATCH + row) * INPUTS,
                                    before + at - unit, third + at - unit));
    if (team_number() >= units || team_member() != 0)
        return;
    if (PHASE == START) {
        if (LENGTHS_TYPE != 0 && given != uvec2(length, 0))
            fault = 1;
        state_store(at, H0_TYPE != 0 && length > 0 ? x_load(at) : 0);
        state_store(third + at, C0_TYPE != 0 && length > 0 ? w_load(at) : 0);
        return;
    }
    float h = state_load(before + at);
    if (PHASE == FINISH) {
        y_store(at, h);
        c_store(at, CELL == LSTM ? state_load(third + at) : 0);
        return;
    }
    if (BIAS_TYPE != 0)
        sums += biases(direction, unit);
    if (PHASE == RESET) {
        state_store(third + at, gate(sums.y) * h);
        return;
    }
    if (step < length)
        h = CELL == LSTM  ? lstm_unit(sums, 3 * direction * HIDDEN + unit, third + at)
            : CELL == GRU ? gru_unit(sums, h)
                          : candidate(sums.x);
    state_store(units - before + at, h);
    y_store(time * units + at, step < length ? h : 0);
}
