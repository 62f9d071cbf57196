#version 450
// variant: elementwise
#extension GL_GOOGLE_include_directive : require
/* A chain alone. An invocation takes four columns of a row. */
#include "chain_types.glsl"
#include "kernel.glsl"

layout(push_constant) uniform Push {
    PUSH_HEADER;
    CHAIN_PUSH;
    uint count, parts, part_stride;
    uvec4 x_strides;
};

#define RARE_FUNCTIONS
#include "chain.glsl"

CONSTANT(CHAIN_CONSTANTS, uint, X_FORM, 0);
CONSTANT(CHAIN_CONSTANTS + 1, uint, QUADS, 1);
CONSTANT(CHAIN_CONSTANTS + 2, bool, SUMMED, false); /* x is dense matrices, to be added up */

INPUT(x, CHAIN_BINDINGS, X_FORM)

void main() {
    if (GLOBAL_ID.x >= count)
        return;
    uint row = GLOBAL_ID.x / QUADS, column = GLOBAL_ID.x % QUADS * 4;
    uint width = min(chain_columns - column, 4);
    uint at =
        SUMMED ? row * chain_columns + column : offset_of(chain_position(row, column), x_strides);
    vec4 value = x_load4(at, SUMMED ? 1 : x_strides.x, width);
    if (SUMMED)
        for (uint part = 1; part < parts; part++)
            value += x_load4(at + part * part_stride, 1, width);
    chain_finish(row, column, width, value);
}
