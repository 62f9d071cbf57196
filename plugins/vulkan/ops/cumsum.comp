#version 450
// variant: cumsum
#extension GL_GOOGLE_include_directive : require
/* A team takes a line. Each member sums its stretch, learns the sum of those before it, and goes
 * along the stretch again. */
#include "kernel.glsl"

#include "integer.glsl"

layout(push_constant) uniform Push {
    PUSH_HEADER;
    uint lines, size, inner, stretch;
};

CONSTANT(0, uint, TYPE, 0);
CONSTANT(1, uint, TEAM, 1);
CONSTANT(2, bool, EXCLUSIVE, false);
CONSTANT(3, bool, REVERSE, false);

INPUT(x, 0, TYPE)
OUTPUT(y, 1, TYPE)

shared uvec2 stretch_sums[gl_WorkGroupSize.x];

/* A sum is an integer, or the bits of a float and of what rounding has taken from it. */
uvec2 plus(uvec2 p, uvec2 q) {
    if (!is_float(TYPE))
        return add(p, q);
    vec2 a = uintBitsToFloat(p), b = uintBitsToFloat(q);
    precise float sum = a.x + b.x, part = sum - a.x;
    precise float lost = (a.x - (sum - part)) + (b.x - part) + (a.y + b.y);
    return floatBitsToUint(vec2(sum, is_finite(lost) ? lost : 0));
}

uvec2 term(uint at) {
    return is_float(TYPE) ? uvec2(floatBitsToUint(x_load(at)), 0) : widened(x_bits(at), TYPE);
}

void main() {
    uint line = GLOBAL_ID.x / TEAM, member = GLOBAL_ID.x % TEAM;
    uint first = (line / inner * size + (REVERSE ? size - 1 : 0)) * inner + line % inner;
    uint step = REVERSE ? -inner : inner;
    uint start = member * stretch, end = line < lines ? min(start + stretch, size) : 0;
    uvec2 sum = ZERO;
    if (TEAM > 1) {
        for (uint i = start; i < end; i++)
            sum = plus(sum, term(first + i * step));
        stretch_sums[gl_LocalInvocationID.x] = sum;
        barrier();
        sum = ZERO;
        for (uint other = 0; other < member; other++)
            sum = plus(sum, stretch_sums[gl_LocalInvocationID.x - member + other]);
    }
    for (uint i = start; i < end; i++) {
        uvec2 next = plus(sum, term(first + i * step)), result = EXCLUSIVE ? sum : next;
        if (is_float(TYPE))
            y_store(first + i * step, uintBitsToFloat(result.x) + uintBitsToFloat(result.y));
        else
            y_store_bits(first + i * step, result);
        sum = next;
    }
}
