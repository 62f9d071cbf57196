#version 450
// variant: grid_sample
#extension GL_GOOGLE_include_directive : require
#include "channels.glsl"

/* Both have the last axis first, and the batch fourth. */
CONSTANT4(OWN_CONSTANTS, INPUT_SIZES);
CONSTANT4(OWN_CONSTANTS + 4, X_STRIDES);
CONSTANT(OWN_CONSTANTS + 8, uint, AXES, 1);
CONSTANT(OWN_CONSTANTS + 9, uint, POINTS, 1);
CONSTANT(OWN_CONSTANTS + 10, uint, TAPS, 1); /* 1 for nearest, 2 for linear and 4 for cubic */
CONSTANT(OWN_CONSTANTS + 11, uint, PADDING, 0);
CONSTANT(OWN_CONSTANTS + 12, bool, ALIGN_CORNERS, false);

const uint ZEROS = 0, REFLECTION = 2;

INPUT(grid, CHAIN_BINDINGS + 1, type_of(X_FORM))

/* The pixels of one axis that a point reads. One that lies in a padding of zeros is negative. */
struct Taps {
    ivec4 pixels;
    vec4 weights;
};

vec4 weights_at(float fraction) {
    const float A = -0.75;
    vec4 d = vec4(1 + fraction, fraction, 1 - fraction, 2 - fraction);
    vec4 near = ((A + 2) * d - (A + 3)) * d * d + 1, far = A * (d - 1) * (d - 2) * (d - 2);
    return TAPS == 4 ? vec4(far.x, near.yz, far.w) : TAPS == 2 ? d.zyyy : vec4(1);
}

Taps taps_along(float coordinate, int size) {
    float half_span = (size - int(ALIGN_CORNERS)) * 0.5, shift = ALIGN_CORNERS ? 0 : 0.5;
    precise float position = clamp((coordinate + 1) * half_span, -3e38, 3e38) - shift;
    float below = TAPS == 1 ? roundEven(position) : floor(position), fraction = 0;
    /* Far along an axis, `position` has lost digits that the weights need. */
    if (TAPS > 1 && abs(position) < 4e6) {
        fraction = -residual(vec4(below - (half_span - shift)), vec4(coordinate), vec4(half_span)).x;
        below += floor(fraction);
        fraction -= floor(fraction);
    }
    int period = max(2 * (size - int(ALIGN_CORNERS)), 1);
    below = PADDING == REFLECTION ? fmod_of(below, period) + 2 * period : clamp(below, -4, size + 4);
    ivec4 pixels = int(below) + ivec4(0, 1, 2, 3) - int(TAPS == 4);
    if (PADDING == REFLECTION) {
        pixels %= period;
        pixels = min(pixels, period - pixels - int(!ALIGN_CORNERS));
    }
    ivec4 inside = clamp(pixels, 0, size - 1);
    return Taps(PADDING == ZEROS ? mix(ivec4(-1), pixels, equal(pixels, inside)) : inside,
                weights_at(fraction));
}

vec4 compute(uint row) {
    Taps axes[3];
    for (uint i = 0; i < 3; i++) {
        axes[i] = Taps(ivec4(0), vec4(1));
        if (i >= AXES)
            continue;
        float coordinate = grid_load(row * AXES + i);
        if (!is_finite(coordinate))
            return vec4(NAN);
        axes[i] = taps_along(coordinate, int(INPUT_SIZES[i]));
    }
    vec4 y = vec4(0);
    for (uint k = 0; k < (AXES > 2 ? TAPS : 1); k++)
        for (uint j = 0; j < (AXES > 1 ? TAPS : 1); j++)
            for (uint i = 0; i < TAPS; i++) {
                ivec4 at = ivec4(axes[0].pixels[i], axes[1].pixels[j], axes[2].pixels[k], row / POINTS);
                if ((at.x | at.y | at.z) >= 0)
                    y += axes[0].weights[i] * axes[1].weights[j] * axes[2].weights[k] *
                         channels_at(offset_of(at, X_STRIDES));
            }
    return y;
}
