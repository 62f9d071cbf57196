#version 450
// variant: convert
#extension GL_GOOGLE_include_directive : require
/* Copies floats between any strides and types. An invocation takes four neighbours of the output's
 * innermost axis. If the input's is another, it takes four of those too, and turns the square in
 * its registers, so that both sides move in vectors. */
#include "kernel.glsl"

#include "access.glsl"

layout(push_constant) uniform Push {
    PUSH_HEADER;
    uint count, width, height; /* the innermost axes of y and of x */
};

CONSTANT4(0, INNER_SIZES); /* of the other axes */
CONSTANT4(4, OUTER_SIZES);
CONSTANT4(8, X_INNER);
CONSTANT4(12, X_OUTER);
CONSTANT4(16, Y_INNER);
CONSTANT4(20, Y_OUTER);
/* Invocations make tiles: their size across and down, and how many there are each way. */
CONSTANT4(24, TILES);
CONSTANT4(28, STEPS); /* in x across and down, and in y */
CONSTANT(32, uint, X_FORM, 0);
CONSTANT(33, uint, Y_FORM, 0);
CONSTANT(34, bool, TURNS, false);

INPUT(x, 0, X_FORM)
OUTPUT(y, 1, Y_FORM)

void main() {
    uint index = GLOBAL_ID.x;
    uvec4 tile = split(index, TILES);
    uvec2 corner = (tile.zw * TILES.xy + tile.xy) * 4;
    if (GLOBAL_ID.x >= count || corner.x >= width || corner.y >= height)
        return;
    uvec4 inner = split(index, INNER_SIZES), outer = split(index, OUTER_SIZES);
    uvec4 within = corner.xyxy * STEPS;
    uint from = within.x + within.y + offset_of(inner, X_INNER) + offset_of(outer, X_OUTER);
    uint to = within.z + within.w + offset_of(inner, Y_INNER) + offset_of(outer, Y_OUTER);
    uvec2 size = min(uvec2(width, height) - corner, 4);
    if (!TURNS) {
        y_store4(to, STEPS.z, size.x, x_load4(from, STEPS.x, size.x));
        return;
    }
    mat4 square;
    for (uint i = 0; i < 4; i++)
        square[i] = x_load4(from + min(i, size.x - 1) * STEPS.x, STEPS.y, size.y);
    square = transpose(square);
    for (uint i = 0; i < 4; i++)
        if (i < size.y)
            y_store4(to + i * STEPS.w, STEPS.z, size.x, square[i]);
}
