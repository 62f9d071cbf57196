#version 450
// variant: pool
#extension GL_GOOGLE_include_directive : require
#include "channels.glsl"

/* Each has the last axis first, and the batch fourth. */
CONSTANT4(OWN_CONSTANTS, OUTPUT_SIZES);
CONSTANT4(OWN_CONSTANTS + 4, INPUT_SIZES);
CONSTANT4(OWN_CONSTANTS + 8, X_STRIDES);
CONSTANT4(OWN_CONSTANTS + 12, KERNEL);
CONSTANT4(OWN_CONSTANTS + 16, STRIDE);
CONSTANT4(OWN_CONSTANTS + 20, DILATION);
CONSTANT4(OWN_CONSTANTS + 24, PADDING);
CONSTANT4(OWN_CONSTANTS + 28, PADDED_SIZES);
CONSTANT(OWN_CONSTANTS + 32, bool, AVERAGE, false);
CONSTANT(OWN_CONSTANTS + 33, bool, COUNT_PADDING, false);

/* How many taps of a window lie before a position of the padded input. */
uvec4 taps_before(uvec4 position, uvec4 origin) {
    return min((max(position, origin) - origin + DILATION - 1) / DILATION, KERNEL);
}

vec4 compute(uint row) {
    uvec4 origin = split(row, OUTPUT_SIZES) * STRIDE;
    uvec4 first = taps_before(PADDING, origin), end = taps_before(PADDING + INPUT_SIZES, origin);
    vec4 y = vec4(AVERAGE ? 0 : -INFINITY);
    for (uint k = first.z; k < end.z; k++)
        for (uint j = first.y; j < end.y; j++)
            for (uint i = first.x; i < end.x; i++) {
                vec4 x =
                    channels_at(offset_of(origin + uvec4(i, j, k, 0) * DILATION - PADDING, X_STRIDES));
                y = AVERAGE ? y + x : larger(y, x);
            }
    vec4 taps = vec4(COUNT_PADDING ? taps_before(PADDED_SIZES, origin) : end - first);
    return AVERAGE ? y / max(taps.x * taps.y * taps.z, 1) : y;
}
