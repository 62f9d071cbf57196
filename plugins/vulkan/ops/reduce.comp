#version 450
// variant: reduce -DEXACT=0
// variant: reduce_exact -DEXACT=1
#extension GL_GOOGLE_include_directive : require
/* A team reduces one set of elements, or four sets that lie side by side. A long set is cut into
 * parts, which a second dispatch merges. The exact variant is for integers and for argmax. */
#include "kernel.glsl"

#include "integer.glsl"

layout(push_constant) uniform Push {
    PUSH_HEADER;
    uint sets, members, parts; /* a vector counts as one set, or as one member */
    uint copies, plane_stride;
    float count, epsilon;
};

CONSTANT4(0, KEPT_SIZES);
CONSTANT4(4, KEPT_STRIDES);
CONSTANT4(8, Y_STRIDES);
CONSTANT4(12, REDUCED_SIZES);
CONSTANT4(16, REDUCED_STRIDES);
CONSTANT(20, uint, FUNCTION, 0);
CONSTANT(21, uint, X_FORM, 0);
CONSTANT(22, uint, Y_FORM, 0);
CONSTANT(23, uint, LANES, 0);
CONSTANT(24, uint, TEAM, 1);
CONSTANT(25, uint, SPREAD, 1);
CONSTANT(26, bool, TO_PARTS, false);
CONSTANT(27, bool, FROM_PARTS, false);
CONSTANT(28, bool, SELECT_LAST, false);

INPUT(x, 0, X_FORM)
OUTPUT(y, 1, Y_FORM)

#if EXACT
struct State {
    uvec2 value;
    uint index;
};

const uint NO_INDEX = ~0u;

State empty_state() {
    return State(ZERO, NO_INDEX);
}

State load(uint first, uint at, uint index) {
    uvec2 bits = x_bits(at), key = sort_key(bits, X_FORM);
    if (FUNCTION == REDUCE_ARGMIN && !(is_float(X_FORM) && key == MINUS_ONE))
        key = ~key;
    return State(FUNCTION >= REDUCE_ARGMAX ? key : widened(bits, X_FORM), index);
}

State merge(State p, State q) {
    if (p.index == NO_INDEX || q.index == NO_INDEX)
        return p.index == NO_INDEX ? q : p;
    if (FUNCTION == REDUCE_SUM || FUNCTION == REDUCE_MEAN)
        return State(add(p.value, q.value), 0);
    if (FUNCTION == REDUCE_PROD)
        return State(multiply(p.value, q.value), 0);
    if (FUNCTION < REDUCE_ARGMAX)
        return is_less(p.value, q.value) == (FUNCTION == REDUCE_MIN) ? p : q;
    bool second = p.value == q.value ? p.index < q.index == SELECT_LAST
                                     : is_less_unsigned(p.value, q.value);
    return second ? q : p;
}

void store(uint first, uint at, State s) {
    uvec2 rest;
    y_store_bits(at, FUNCTION >= REDUCE_ARGMAX ? uvec2(s.index, 0)
                     : FUNCTION == REDUCE_MEAN ? divide(s.value, uvec2(members, 0), rest)
                                               : s.value);
}
#else
#include "statistics.glsl"

vec4 pivot_of(uint first) {
    return LANES == LANES_OF_FOUR_SETS ? x_load4(first, 1, 4) : vec4(x_load(first));
}

State load(uint first, uint at, uint index) {
    return state_of(x_load4(at, 1, 4), pivot_of(first));
}

void store(uint first, uint at, State s) {
    mat3x4 results =
        results_of(LANES == LANES_OF_A_SET ? merge_lanes(s) : s, pivot_of(first), count, epsilon);
    uint width = LANES == LANES_OF_FOUR_SETS ? 4 : 1;
    if (FUNCTION < REDUCE_MOMENTS)
        y_store4(at, Y_STRIDES.x / 4, width, results[0]);
    else
        for (uint copy = 0; copy < copies; copy++)
            for (uint plane = 0; plane < 3; plane++)
                y_store4(at + copy + plane * plane_stride, Y_STRIDES.x / 4, width, results[plane]);
}
#endif

#include "team.glsl"

layout(binding = 2) buffer Parts {
    State partial[];
};

void main() {
    uint set = team_number(), index = min(set, sets - 1), part = GROUP_ID.y;
    uvec4 kept = split(index, KEPT_SIZES);
    uint first = offset_of(kept, KEPT_STRIDES);
    uint end = set >= sets ? 0 : FROM_PARTS ? parts : members;
    State s = empty_state();
    for (uint i = part * TEAM + team_member(); i < end; i += TO_PARTS ? parts * TEAM : TEAM) {
        index = i;
        if (FROM_PARTS)
            s = merge(s, partial[set * parts + i]);
        else
            s = merge(s, load(first, first + offset_of(split(index, REDUCED_SIZES), REDUCED_STRIDES), i));
    }
    s = team_merge(s);
    if (set >= sets || team_member() != 0)
        return;
    if (TO_PARTS)
        partial[set * parts + part] = s;
    else
        store(first, offset_of(kept, Y_STRIDES), s);
}
