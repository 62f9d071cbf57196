#version 450
// variant: depthwise
// A convolution in which each column has an input channel of its own. An invocation computes one
// quad of columns for ROWS neighbours along the width, which share the inputs that they overlap in.
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require
#include "kernel.glsl"
#include "product.glsl"

// The taps come in runs of RUN that read neighbouring inputs, and the outputs' windows lie STRIDE
// apart. Without such runs, RUN and STRIDE are 1 and the distance is an argument.
KERNEL_CONSTANT(0, uint, RUN, 1);
KERNEL_CONSTANT(1, uint, STRIDE, 1);
// Not 0: x has so many columns, and a plane of products for each tap, which need only be added.
KERNEL_CONSTANT(2, uint, PRODUCTS, 0);

const uint SPAN = (ROWS - 1) * STRIDE + RUN;

vec4 load_inputs(uint at, uint count) {
    if (PRODUCTS == 0)
        return x_load4(at, args.x_channel, count);
    vec4 inputs = vec4(0);
    [[unroll]] for (uint i = 0; i < PRODUCTS; i++)
        inputs[i] = x_load(at + min(i, count - 1) * args.x_channel);
    return inputs;
}

void main() {
    find_tile();
    uint strip = GROUP_ID.y * ROW_LANES + row_lane();
    uint column = tile.first_column + 4 * column_lane();
    if (strip >= args.rows || column >= args.columns)
        return;
    uvec4 position = position_of(strip);
    position.z *= ROWS;
    Window window = window_at(position);
    window.x_at += column * args.x_channel;
    uint count = min(args.columns - column, 4), step = RUN > 1 ? 1 : args.in_step.z;

    vec4 sums[ROWS];
    [[unroll]] for (uint r = 0; r < ROWS; r++)
        sums[r] = vec4(0);
    for (uint index = 0; 4 * index < tile.end_term; index += RUN) {
        uvec4 tap = tap_at(index);
        uint x_at = window.x_at + x_offset(tap.xyz) + (PRODUCTS != 0 ? tap.w * args.w_tap : 0);
        vec4 weights[RUN];
        [[unroll]] for (uint i = 0; i < RUN; i++)
            weights[i] =
                PRODUCTS != 0 ? vec4(1) : load_weights(weights_at(tap.w + i, 0), column_lane());
        [[unroll]] for (uint i = 0; i < SPAN; i++) {
            bool inside = is_inside(window.origin + tap.xyz + uvec3(0, 0, i * step));
            vec4 inputs = load_inputs(inside ? x_at + i * step * args.x_strides.z : 0, count);
            [[unroll]] for (uint r = 0; r < ROWS; r++)
                if (i - r * STRIDE < RUN)
                    sums[r] = inside ? sums[r] + inputs * weights[(i - r * STRIDE) % RUN] : sums[r];
        }
    }
    [[dont_unroll]] for (uint r = 0; r < ROWS; r++, position.z++) {
        uint y_row;
        if (place_position(position, y_row))
            finish_quad(y_row, column_lane(), sums[0]);
        [[unroll]] for (uint i = 1; i < ROWS; i++)
            sums[i - 1] = sums[i];
    }
}
