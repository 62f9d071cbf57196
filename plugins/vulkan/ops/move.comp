#version 450
// variant: move
#extension GL_GOOGLE_include_directive : require
/* Fills a box of the output: see common/box.h. It moves units, which are elements or several of
 * them. */
#include "kernel.glsl"

#include "integer.glsl"

layout(push_constant) uniform Push {
    PUSH_HEADER;
    uvec2 fill;
    uint count, x_start, y_start;
};

CONSTANT4(0, INNER_SIZES);
CONSTANT4(4, OUTER_SIZES);
CONSTANT4(8, X_INNER);
CONSTANT4(12, X_OUTER);
CONSTANT4(16, Y_INNER);
CONSTANT4(20, Y_OUTER);
CONSTANT4(24, INNER_BEFORE);
CONSTANT4(28, OUTER_BEFORE);
CONSTANT4(32, INNER_EXTENTS);
CONSTANT4(36, OUTER_EXTENTS);
CONSTANT(40, uint, UNIT_BYTES, 4);
CONSTANT(41, uint, PACKED, 1); /* units that make a word, if an invocation writes whole ones */
CONSTANT(42, uint, BORDER, 0);
CONSTANT(43, uint, INDEX_TYPE, 0);
CONSTANT(44, bool, INDEX_PER_ELEMENT, false);

const uint CONSTANT_BORDER = 0, REFLECT = 1, EDGE = 2;
#define UNIT_TYPE (UNIT_BYTES == 1 ? TYPE_U8 : UNIT_BYTES == 2 ? TYPE_F16 : UNIT_BYTES == 4 ? TYPE_I32 : TYPE_I64)

INPUT(x, 0, UNIT_TYPE)
OUTPUT(y, 1, UNIT_TYPE)
INPUT(indices, 2, INDEX_TYPE)
FAULT(3)

/* Where in the input a position lies, along one axis. */
uint source_of(uint at, uint before, uint extent, uint element, inout bool outside) {
    if (extent == 0)
        return at;
    if (INDEX_TYPE != 0) {
        at = position_of(widened(indices_bits(INDEX_PER_ELEMENT ? element : at), INDEX_TYPE), extent);
        if (at == extent)
            fault = 1;
        return min(at, extent - 1);
    }
    if (BORDER == CONSTANT_BORDER || BORDER == EDGE) {
        outside = outside || (BORDER == CONSTANT_BORDER && at - before >= extent);
        return min(max(at, before) - before, extent - 1);
    }
    uint period = max(BORDER == REFLECT ? 2 * (extent - 1) : extent, 1);
    at = (at + period - before % period) % period;
    return at < extent ? at : period - at;
}

uvec4 sources_of(uvec4 at, uvec4 before, uvec4 extents, uint element, inout bool outside) {
    return uvec4(source_of(at.x, before.x, extents.x, element, outside),
                 source_of(at.y, before.y, extents.y, element, outside),
                 source_of(at.z, before.z, extents.z, element, outside),
                 source_of(at.w, before.w, extents.w, element, outside));
}

uvec4 fetch(uint element, out uint target) {
    uint index = element;
    uvec4 inner = split(index, INNER_SIZES), outer = split(index, OUTER_SIZES);
    target = y_start + offset_of(inner, Y_INNER) + offset_of(outer, Y_OUTER);
    bool outside = false;
    inner = sources_of(inner, INNER_BEFORE, INNER_EXTENTS, element, outside);
    outer = sources_of(outer, OUTER_BEFORE, OUTER_EXTENTS, element, outside);
    uint at = x_start + offset_of(inner, X_INNER) + offset_of(outer, X_OUTER);
    if (outside)
        return fill.xyxy;
    if (UNIT_BYTES == 16)
        return x_quads[at];
    return x_bits(at).xyxy;
}

void main() {
    uint first = GLOBAL_ID.x * PACKED, target;
    if (first >= count)
        return;
    if (PACKED > 1) {
        uint word = 0, width = 32 / PACKED;
        for (uint i = 0; i < PACKED; i++)
            word |= (fetch(min(first + i, count - 1), target).x & ~0u >> 32 - width) << i * width;
        y_words[GLOBAL_ID.x] = word;
        return;
    }
    uvec4 unit = fetch(first, target);
    if (UNIT_BYTES == 16)
        y_quads[target] = unit;
    else
        y_store_bits(target, unit.xy);
}
