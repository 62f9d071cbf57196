#version 450
// variant: scatter
#extension GL_GOOGLE_include_directive : require
/* Writes updates into a copy of the input, as if in row-major order. Only those of one line along
 * the axis can meet. So an invocation either goes along a line, or, where updates only replace, takes
 * one update, and the last of those that meet is found with atomicMax. */
#include "kernel.glsl"

#include "integer.glsl"

layout(push_constant) uniform Push {
    PUSH_HEADER;
    uint count, size, stride; /* the axis in the output */
    uint length, inner;       /* the same in the updates */
};

CONSTANT4(0, INNER_SIZES); /* of the updates */
CONSTANT4(4, OUTER_SIZES);
CONSTANT4(8, Y_INNER); /* 0 for the axis */
CONSTANT4(12, Y_OUTER);
CONSTANT(16, uint, TYPE, 0);
CONSTANT(17, uint, INDEX_TYPE, 0);
CONSTANT(18, bool, SLICES, false);
CONSTANT(19, uint, REDUCTION, 0);
CONSTANT(20, uint, PHASE, 0);

const uint REPLACE = 0, ADD = 1, MULTIPLY = 2, LEAST = 3;
const uint ALONG_LINES = 0, CLEAR = 1, COMPETE = 2;

INPUT(indices, 0, INDEX_TYPE)
INPUT(updates, 1, TYPE)
BUFFERS(y, 2, coherent)
LOADS(y, TYPE)
STORES(y, TYPE)
BUFFERS(winners, 3, )
FAULT(4)

uvec2 combined(uvec2 p, uvec2 q) {
    if (is_float(TYPE)) {
        vec4 a = vec4(float_of_bits(p.x, TYPE)), b = vec4(float_of_bits(q.x, TYPE));
        a = REDUCTION == ADD ? a + b : REDUCTION == MULTIPLY ? a * b : REDUCTION == LEAST ? smaller(a, b) : larger(a, b);
        return uvec2(bits_of_float(a.x, TYPE), 0);
    }
    p = widened(p, TYPE);
    q = widened(q, TYPE);
    if (REDUCTION == ADD || REDUCTION == MULTIPLY)
        return REDUCTION == ADD ? add(p, q) : multiply(p, q);
    return is_less(p, q) == (REDUCTION == LEAST) ? p : q;
}

void apply(uint update) {
    uint index = update, at = offset_of(split(index, INNER_SIZES), Y_INNER);
    uint position =
        position_of(widened(indices_bits(SLICES ? update / inner % length : update), INDEX_TYPE), size);
    at += offset_of(split(index, OUTER_SIZES), Y_OUTER) + position * stride;
    if (position == size)
        fault = 1;
    else if (PHASE == CLEAR)
        atomicAnd(winners_words[at], 0);
    else if (PHASE == COMPETE)
        atomicMax(winners_words[at], update);
    else if (REDUCTION != REPLACE)
        y_store_bits(at, combined(y_bits(at), updates_bits(update)));
    else if (PHASE == ALONG_LINES || winners_words[at] == update)
        y_store_bits(at, updates_bits(update));
}

void main() {
    uint id = GLOBAL_ID.x;
    if (id >= count)
        return;
    for (uint i = 0; i < (PHASE == ALONG_LINES ? length : 1); i++)
        apply(PHASE == ALONG_LINES ? (id / inner * length + i) * inner + id % inner : id);
}
