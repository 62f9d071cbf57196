#version 450
// variant: pixels
#extension GL_GOOGLE_include_directive : require
/* Between a dense frame and an image. An invocation makes one pixel of the frame, or one word of
 * the image. */
#include "kernel.glsl"

#include "access.glsl"
#include "functions.glsl"

layout(push_constant) uniform Push {
    PUSH_HEADER;
    vec4 black, range; /* each channel's value for the lowest level, and how far the highest is */
    uint count;
};

CONSTANT(0, uint, TYPE, 0);
CONSTANT(1, bool, TO_FRAME, false);
CONSTANT(2, uint, FORMAT, 0);
CONSTANT(3, uint, CHANNELS, 1);
CONSTANT(4, uint, PIXELS, 1);
CONSTANT(5, bool, INTERLEAVED, false);
CONSTANT(6, bool, LINEAR, false);

const uint BGRA8 = 1, RGBA16 = 2, RGB10A2 = 3, RGBA16F = 4, R32F = 5;

INPUT(x, 0, TO_FRAME ? TYPE : TYPE_I32)
BUFFERS(y, 1, writeonly)

/* Each channel's highest level. */
uvec4 tops() {
    /* A variable, since validation miscompiles a vector of specialization constants. */
    uint top = FORMAT >= RGBA16F ? 1 : FORMAT == RGBA16 ? 65535 : 255;
    return FORMAT == RGB10A2 ? uvec4(1023, 1023, 1023, 3) : uvec4(top);
}

/* Each channel's first bit, in a format of one word. */
uvec4 shifts() {
    return FORMAT == RGB10A2 ? uvec4(0, 10, 20, 30)
           : FORMAT == BGRA8 ? uvec4(16, 8, 0, 24)
                             : uvec4(0, 8, 16, 24);
}

/* Rounds halves upwards and saturates, with NaN as 0. */
uvec4 rounded(vec4 levels, uvec4 top) {
    precise vec4 raised = levels + 0.5;
    return uvec4(mix(clamp(raised, vec4(0), vec4(top)), vec4(0), is_nan(levels)));
}

vec4 srgb_encoded(vec4 light) {
    vec4 curve = 1.055 * pow_of(light, vec4(1 / 2.4)) - 0.055;
    return vec4(if_below(light, 0.0031308, 12.92 * light, curve).rgb, light.a);
}

vec4 srgb_decoded(vec4 code) {
    vec4 curve = pow_of((code + 0.055) / 1.055, vec4(2.4));
    return vec4(if_below(code, 0.04045, code / 12.92, curve).rgb, code.a);
}

vec4 levels_at(uint pixel) {
    if (FORMAT == R32F)
        return vec4(uintBitsToFloat(x_words[pixel]));
    if (FORMAT == RGBA16F)
        return unpack_halves(x_pairs[pixel]);
    if (FORMAT == RGBA16)
        return vec4(x_pairs[pixel].xxyy >> uvec4(0, 16, 0, 16) & tops());
    return vec4(uvec4(x_words[pixel]) >> shifts() & tops());
}

void put_levels(uint pixel, vec4 levels) {
    uvec4 whole = rounded(levels, tops()), placed = whole << shifts();
    if (FORMAT == R32F)
        y_words[pixel] = floatBitsToUint(levels.x);
    else if (FORMAT == RGBA16F)
        y_pairs[pixel] = pack_halves(levels);
    else if (FORMAT == RGBA16)
        y_pairs[pixel] = whole.xz | whole.yw << 16;
    else
        y_words[pixel] = placed.x | placed.y | placed.z | placed.w;
}

void write_pixel(uint pixel) {
    vec4 values = vec4(0), top = vec4(tops());
    for (uint channel = 0; channel < CHANNELS; channel++) {
        uint bits = x_bits(INTERLEAVED ? pixel * CHANNELS + channel : channel * PIXELS + pixel).x;
        values[channel] = TYPE == TYPE_U8 ? float(bits) : float_of_bits(bits, TYPE);
    }
    precise vec4 levels = LINEAR ? srgb_decoded((values - black) / range) * top
                                 : (values - black) * quotient(top, range);
    put_levels(pixel, vec4(CHANNELS == 1 ? levels.rrr : levels.rgb, CHANNELS == 4 ? levels.a : top.a));
}

uint read_element(uint element) {
    vec4 shares = quotient(levels_at(INTERLEAVED ? element / CHANNELS : element % PIXELS), vec4(tops()));
    shares = LINEAR ? srgb_encoded(shares) : shares;
    precise vec4 values = black + shares * range;
    precise vec3 luma = shares.rgb * (range.x * vec3(0.299, 0.587, 0.114));
    precise float grey = black.x + luma.r + luma.g + luma.b;
    float value = CHANNELS == 1 && FORMAT != R32F
                      ? grey
                      : values[INTERLEAVED ? element % CHANNELS : element / PIXELS];
    return TYPE == TYPE_U8 ? rounded(vec4(value), uvec4(255)).x : bits_of_float(value, TYPE);
}

void main() {
    if (GLOBAL_ID.x >= count)
        return;
    if (TO_FRAME) {
        write_pixel(GLOBAL_ID.x);
        return;
    }
    uint each = per_word(TYPE), word = 0;
    for (uint i = 0; i < each; i++)
        word |= read_element(min(GLOBAL_ID.x * each + i, PIXELS * CHANNELS - 1)) << i * 32 / each;
    y_words[GLOBAL_ID.x] = word;
}
