#version 450
// variant: random
#extension GL_GOOGLE_include_directive : require
/* The numbers of common/random.h. An invocation makes one block of four. */
#include "kernel.glsl"

#include "access.glsl"
#include "functions.glsl"

layout(push_constant) uniform Push {
    PUSH_HEADER;
    uvec2 seed, run_number, stream;
    uint blocks;
    float offset, scale;
};

CONSTANT(0, uint, TYPE, 0);
CONSTANT(1, bool, NORMAL, false);

OUTPUT(y, 0, TYPE | ACCESS_VECTOR)

uvec4 philox(uvec4 words, uvec2 key) {
    for (uint i = 0; i < 10; i++, key += uvec2(0x9E3779B9u, 0xBB67AE85u)) {
        uvec2 high, low;
        umulExtended(words.zx, uvec2(0xCD9E8D57u, 0xD2511F53u), high, low);
        words = uvec4(high ^ words.yw ^ key, low).xzyw;
    }
    return words;
}

void main() {
    if (GLOBAL_ID.x >= blocks)
        return;
    uvec4 own = philox(uvec4(stream, run_number), seed);
    vec4 numbers = vec4(philox(uvec4(GLOBAL_ID.x, 0, own.zw), own.xy) >> 8) * exp2(-24.0);
    if (NORMAL) {
        vec4 quarters = 4 * numbers.yyww, whole = roundEven(quarters);
        numbers = sqrt(-2 * log_of(1 - numbers.xxzz)) *
                  sine_of_reduced((quarters - whole) * HALF_PI, uvec4(whole) + uvec4(1, 0, 1, 0));
    }
    y_store4(4 * GLOBAL_ID.x, 1, 4, offset + scale * numbers);
}
