#version 450
// Moves pixels between an image's view and a dense frame, for images that cannot be copied.
// variant: read_image -DREAD
// variant: write_rgba8 -DQUALIFIER=,rgba8
// variant: write_rgb10a2 -DQUALIFIER=,rgb10_a2
// variant: write_rgba16f -DQUALIFIER=,rgba16f
// variant: write_r32f -DQUALIFIER=,r32f
// variant: write_without_format -DQUALIFIER=
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_samplerless_texture_functions : require
#include "kernel.glsl"

// As graft_pixels.
const uint RGBA8 = 1, BGRA8 = 2, RGBA16 = 3, RGB10A2 = 4, RGBA16F = 5, R32F = 6;

layout(push_constant) uniform Push {
    PUSH_HEADER;
    uint width, rows, first_row, pixels, is_srgb;
};

const vec4 TEN_BIT_LEVELS = vec4(1023, 1023, 1023, 3);
const uvec4 TEN_BIT_SHIFTS = uvec4(0, 10, 20, 30);

#ifdef READ
layout(binding = 0) writeonly buffer Frame { uint frame[]; };
layout(binding = 1) uniform texture2D image;

// A view in an sRGB format decodes what it reads, and this undoes it.
vec3 encoded(vec3 light) {
    return mix(1.055 * pow(light, vec3(1 / 2.4)) - 0.055, 12.92 * light,
               lessThanEqual(light, vec3(0.0031308)));
}

void move(ivec2 place, uint at) {
    vec4 texel = texelFetch(image, place, 0);
    if (is_srgb != 0)
        texel.rgb = encoded(texel.rgb);
    if (pixels == RGBA16 || pixels == RGBA16F) {
        frame[2 * at] = pixels == RGBA16 ? packUnorm2x16(texel.rg) : packHalf2x16(texel.rg);
        frame[2 * at + 1] = pixels == RGBA16 ? packUnorm2x16(texel.ba) : packHalf2x16(texel.ba);
    } else if (pixels == RGB10A2) {
        uvec4 levels = uvec4(texel * TEN_BIT_LEVELS + 0.5) << TEN_BIT_SHIFTS;
        frame[at] = levels.r | levels.g | levels.b | levels.a;
    } else if (pixels == R32F) {
        frame[at] = floatBitsToUint(texel.r);
    } else {
        frame[at] = packUnorm4x8(pixels == BGRA8 ? texel.bgra : texel);
    }
}
#else
layout(binding = 0) readonly buffer Frame { uint frame[]; };
layout(binding = 2 QUALIFIER) writeonly uniform image2D image;

vec4 texel_at(uint at) {
    if (pixels == RGBA16)
        return vec4(unpackUnorm2x16(frame[2 * at]), unpackUnorm2x16(frame[2 * at + 1]));
    if (pixels == RGBA16F)
        return vec4(unpackHalf2x16(frame[2 * at]), unpackHalf2x16(frame[2 * at + 1]));
    if (pixels == RGB10A2)
        return vec4(uvec4(frame[at]) >> TEN_BIT_SHIFTS & 1023u) / TEN_BIT_LEVELS;
    if (pixels == R32F)
        return vec4(uintBitsToFloat(frame[at]));
    vec4 texel = unpackUnorm4x8(frame[at]);
    return pixels == BGRA8 ? texel.bgra : texel;
}

void move(ivec2 place, uint at) {
    imageStore(image, place, texel_at(at));
}
#endif

void main() {
    uvec2 place = GLOBAL_ID.xy;
    if (place.x < width && place.y < rows)
        move(ivec2(place.x, first_row + place.y), place.y * width + place.x);
}
