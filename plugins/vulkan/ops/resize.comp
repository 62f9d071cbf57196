#version 450
// variant: resize
#extension GL_GOOGLE_include_directive : require
/* Each axis has a table, which gives each output position its inputs and their weights. */
#include "channels.glsl"

CONSTANT4(OWN_CONSTANTS, OUTPUT_SIZES);
CONSTANT4(OWN_CONSTANTS + 4, TAPS);
CONSTANT4(OWN_CONSTANTS + 8, TABLE_STARTS);
CONSTANT(OWN_CONSTANTS + 12, bool, CROPS, false);
CONSTANT(OWN_CONSTANTS + 13, uint, EXTRAPOLATION_BITS, 0);

struct Tap {
    uint offset;
    float weight;
};

const uint OUTSIDE = ~0u;

layout(binding = CHAIN_BINDINGS + 1) readonly buffer Table {
    Tap table[];
};

/* The only tap of an axis has a weight of 1. */
Tap combined(Tap outer, uint taps, uint at) {
    return Tap(outer.offset + table[at].offset, outer.weight * (taps == 1 ? 1 : table[at].weight));
}

vec4 compute(uint row) {
    uvec4 first = TABLE_STARTS + split(row, OUTPUT_SIZES) * TAPS;
    if (CROPS)
        for (uint axis = 0; axis < 4; axis++)
            if (table[first[axis]].offset == OUTSIDE)
                return vec4(uintBitsToFloat(EXTRAPOLATION_BITS));
    vec4 y = vec4(0);
    for (uint l = 0; l < TAPS.w; l++) {
        Tap volume = combined(Tap(0, 1), TAPS.w, first.w + l);
        for (uint k = 0; k < TAPS.z; k++) {
            Tap plane = combined(volume, TAPS.z, first.z + k);
            for (uint j = 0; j < TAPS.y; j++) {
                Tap line = combined(plane, TAPS.y, first.y + j);
                for (uint i = 0; i < TAPS.x; i++) {
                    Tap tap = combined(line, TAPS.x, first.x + i);
                    y += tap.weight * channels_at(tap.offset);
                }
            }
        }
    }
    return y;
}
