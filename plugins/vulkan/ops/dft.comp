#version 450
// variant: dft
#extension GL_GOOGLE_include_directive : require
/* One pass of Stockham's fast Fourier transform, of any radix. An invocation makes one number. The
 * first pass reads the input, the last writes the output, and those between keep f32 signals. */
#include "kernel.glsl"

#include "access.glsl"

layout(push_constant) uniform Push {
    PUSH_HEADER;
    uint count, length, inner;
    uint size, terms;  /* of the input's axis, and how much of it counts */
    uint results;      /* of each signal, in this pass */
    uint radix, done;  /* and the product of the earlier radices */
    float scale;
};

CONSTANT(0, uint, X_TYPE, 0);
CONSTANT(1, uint, Y_TYPE, 0);
CONSTANT(2, bool, FROM_REAL, false);
CONSTANT(3, bool, FROM_HALF, false); /* of a real signal's spectrum */
CONSTANT(4, bool, TO_REAL, false);

INPUT(x, 0, X_TYPE)
OUTPUT(y, 1, Y_TYPE)

layout(binding = 2) readonly buffer Roots {
    vec2 roots[];
};

vec2 term(uint first, uint n) {
    uint at = first + n * inner;
    vec2 value = FROM_REAL ? vec2(x_load(at), 0) : vec2(x_load(2 * at), x_load(2 * at + 1));
    /* In half a spectrum, each frequency but the two ends stands for its conjugate too. */
    return FROM_HALF && n > 0 && 2 * n < length ? 2 * value : value;
}

void main() {
    if (GLOBAL_ID.x >= count)
        return;
    uint k = GLOBAL_ID.x / inner % results, span = done * radix;
    uint first = GLOBAL_ID.x / inner / results * size * inner + GLOBAL_ID.x % inner;
    uint turn = k % span * (length / span), power = 0;
    vec2 sum = vec2(0);
    for (uint n = k / span * done + k % done; n < terms; n += length / radix) {
        vec2 value = term(first, n), root = roots[power];
        sum += value.x * root + value.y * vec2(-root.y, root.x);
        power += turn - (power + turn < length ? 0 : length);
    }
    sum *= scale;
    if (TO_REAL)
        y_store(GLOBAL_ID.x, sum.x);
    else if (Y_TYPE == TYPE_F16)
        y_words[GLOBAL_ID.x] = pack_halves(sum.xyxy).x;
    else
        y_pairs[GLOBAL_ID.x] = floatBitsToUint(sum);
}
