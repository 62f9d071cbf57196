#version 450
// variant: direct -DSHUFFLE=0
// variant: direct_shuffle -DSHUFFLE=1
// A product whose operands go straight from their buffers to registers. It serves where shared
// memory would save nothing: with few columns, where all invocations read the same weights; with
// few rows, where each weight is read once; and on devices whose shared memory is ordinary memory.
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require
#if SHUFFLE
#extension GL_KHR_shader_subgroup_shuffle : require
#endif
#include "kernel.glsl"
#include "product.glsl"
#include "sums.glsl"

KERNEL_CONSTANT(0, uint, STEP, 1);   // inputs that are read together; it divides them
KERNEL_CONSTANT(1, uint, SLICES, 1); // invocations that share one sum
KERNEL_CONSTANT(2, bool, SKIP_PADDING, false); // a weight is not finite, so zeros will not do

const uint LANES = ROW_LANES * COLUMN_LANES;
shared vec4 slice_sums[SLICES > 1 ? SLICES * LANES : 1];

// The slices' sums, in a fixed order. The first slice gets them.
void add_up_slices(uint slice) {
    uint lane = gl_LocalInvocationID.x;
    [[unroll]] for (uint i = 0; i < ROWS * QUADS; i++) {
        slice_sums[lane] = sums[i];
        barrier();
        if (slice == 0)
            for (uint other = 1; other < SLICES; other++)
                sums[i] += slice_sums[lane + other * LANES];
        barrier();
    }
}

// Weights are numbered by quad, and within each by the step's input.
vec4 step_weights(uint tap, uint channel, uint index) {
    return load_weights(weights_at(tap, channel + index % STEP),
                        index / STEP * COLUMN_LANES + column_lane());
}

void multiply_step(uint tap, uint channel, vec4 inputs[ROWS], bool inside[ROWS]) {
    vec4 own;
    [[unroll]] for (uint i = 0; i < STEP * QUADS; i++) {
#if SHUFFLE
        // The workgroup is one subgroup, whose lanes all need the same weights. Each loads some.
        if (i % LANES == 0)
            own = step_weights(tap, channel, min(i + gl_SubgroupInvocationID, STEP * QUADS - 1));
        vec4 weights = subgroupShuffle(own, i % LANES);
#else
        vec4 weights = step_weights(tap, channel, i);
#endif
        [[unroll]] for (uint r = 0; r < ROWS; r++) {
            uint at = r * QUADS + i / STEP;
            if (!SKIP_PADDING || inside[r])
                sums[at] = fma(vec4(inputs[r][i % STEP]), weights, sums[at]);
        }
    }
}

void main() {
    find_tile();
    clear_sums();
    uint slice = SLICES > 1 ? gl_LocalInvocationID.x / LANES : 0;
    Window windows[ROWS];
    [[unroll]] for (uint r = 0; r < ROWS; r++)
        windows[r] = window_of(tile.first_row + r * ROW_LANES + row_lane());

    uint index = tile.first_term, start = tile.first_term - peel(index, args.terms_of_tap);
    for (uint term = start; term < tile.end_term; term += args.terms_of_tap.value) {
        uvec4 tap = tap_at(index++);
        bool inside[ROWS];
        uint x_at[ROWS];
        [[unroll]] for (uint r = 0; r < ROWS; r++) {
            inside[r] = is_inside(windows[r].origin + tap.xyz);
            x_at[r] = inside[r] ? windows[r].x_at + x_offset(tap.xyz) : 0;
        }
        uint first = max(term, tile.first_term) - term;
        uint end = min(args.inputs, tile.end_term - term);
        for (uint channel = first + slice * STEP; channel < end; channel += SLICES * STEP) {
            vec4 inputs[ROWS];
            [[unroll]] for (uint r = 0; r < ROWS; r++) {
                uint at = x_at[r] + channel * args.x_channel;
                inputs[r] = x_load4(at, args.x_channel, STEP);
                inputs[r] = inside[r] ? inputs[r] : vec4(0);
            }
            multiply_step(tap.w, channel, inputs, inside);
        }
    }
    if (SLICES > 1)
        add_up_slices(slice);
    if (slice == 0)
        finish_sums();
}
