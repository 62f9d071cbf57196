/* The start of a shader in which an invocation makes four channels of one position, and ends in a
 * chain. Its own constants begin at OWN_CONSTANTS. See sampling.c. */
#include "chain_types.glsl"
#include "kernel.glsl"

layout(push_constant) uniform Push {
    PUSH_HEADER;
    CHAIN_PUSH;
    uint count, channel_stride;
};

#include "chain.glsl"

CONSTANT(CHAIN_CONSTANTS, uint, X_FORM, 0);
/* Neighbouring invocations differ in whichever is nearer in memory: the position, or the channel. */
CONSTANT(CHAIN_CONSTANTS + 1, bool, ROWS_INNER, false);
CONSTANT(CHAIN_CONSTANTS + 2, uint, INNER_COUNT, 1);
#define OWN_CONSTANTS (CHAIN_CONSTANTS + 3)

INPUT(x, CHAIN_BINDINGS, X_FORM)

uint channel;

/* The invocation's channels at this offset of the input. */
vec4 channels_at(uint at) {
    return x_load4(at + channel * channel_stride, channel_stride, min(chain_columns - channel, 4));
}

vec4 compute(uint row);

void main() {
    if (GLOBAL_ID.x >= count)
        return;
    uint inner = GLOBAL_ID.x % INNER_COUNT, outer = GLOBAL_ID.x / INNER_COUNT;
    uint row = ROWS_INNER ? inner : outer;
    channel = (ROWS_INNER ? outer : inner) * 4;
    chain_finish(row, channel, compute(row));
}
