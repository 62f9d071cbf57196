#version 450
// variant: roi_align
#extension GL_GOOGLE_include_directive : require
/* An invocation makes one bin of one channel. */
#include "kernel.glsl"

#include "integer.glsl"

layout(push_constant) uniform Push {
    PUSH_HEADER;
    uvec4 x_strides; /* between columns, rows, channels and images */
    uvec2 size;
    uint count, images, sampling_ratio;
    float spatial_scale;
};

CONSTANT4(0, OUTPUT_SIZES);
CONSTANT(4, uint, TYPE, 0);
CONSTANT(5, uint, INDEX_TYPE, 0);
CONSTANT(6, bool, LARGEST, false);
CONSTANT(7, bool, HALF_PIXEL, false);

const float MOST_SAMPLES = 4096;

INPUT(x, 0, TYPE)
INPUT(boxes, 1, TYPE)
INPUT(indices, 2, INDEX_TYPE)
OUTPUT(y, 3, TYPE)
FAULT(4)

/* A sample up to one pixel outside the image takes the edge, and one further out is zero. */
float sample_at(uint plane, vec2 position) {
    if (any(lessThan(position, vec2(-1))) || any(greaterThan(position, vec2(size))))
        return 0;
    position = clamp(position, vec2(0), vec2(size - 1));
    uvec2 low = uvec2(position) * x_strides.xy, high = min(uvec2(position) + 1, size - 1) * x_strides.xy;
    vec2 far = fract(position), near = 1 - far;
    vec4 terms = vec4(x_load(plane + low.x + low.y) * near.x, x_load(plane + high.x + low.y) * far.x,
                      x_load(plane + low.x + high.y) * near.x, x_load(plane + high.x + high.y) * far.x) *
                 vec4(near.yy, far.yy);
    vec4 pairs = larger(terms, terms.zwxy);
    return LARGEST ? larger(pairs, pairs.yxwz).x : terms.x + terms.y + terms.z + terms.w;
}

void main() {
    uint index = GLOBAL_ID.x;
    if (index >= count)
        return;
    uvec4 at = split(index, OUTPUT_SIZES);
    uvec2 image = widened(indices_bits(at.w), INDEX_TYPE);
    precise vec4 box = boxes_load4(at.w * 4, 1, 4) * spatial_scale - (HALF_PIXEL ? 0.5 : 0);
    precise vec2 sides = box.zw - box.xy;
    vec2 bin = quotient((HALF_PIXEL ? sides : max(sides, 1)).xyxy, vec4(OUTPUT_SIZES.xyxy)).xy;
    vec2 samples = sampling_ratio != 0 ? vec2(sampling_ratio) : max(ceil(bin), 0);
    if (!is_less_unsigned(image, uvec2(images, 0)) || !all(is_finite(sides.xyxy)) ||
        max(samples.x, samples.y) > MOST_SAMPLES) {
        fault = 1;
        return;
    }
    float y = LARGEST && samples.x * samples.y > 0 ? -INFINITY : 0;
    for (float row = 0.5; row < samples.y; row++)
        for (float column = 0.5; column < samples.x; column++) {
            float value = sample_at(at.z * x_strides.z + image.x * x_strides.w,
                                    box.xy + bin * (vec2(at.xy) + vec2(column, row) / samples));
            y = LARGEST ? larger(vec4(y), vec4(value)).x : y + value / (samples.x * samples.y);
        }
    y_store(GLOBAL_ID.x, y);
}
