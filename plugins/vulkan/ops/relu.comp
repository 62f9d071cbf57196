#version 450
// variant: relu
#extension GL_GOOGLE_include_directive : require
#include "kernel.glsl"

layout(push_constant) uniform Push { PUSH_HEADER; uint count; };
layout(binding = 0) readonly buffer X { vec4 x[]; };
layout(binding = 1) writeonly buffer Y { vec4 y[]; };

void main() {
    uint i = GLOBAL_ID.x;
    if (i < count)
        y[i] = mix(x[i], vec4(0), lessThan(x[i], vec4(0)));
}
