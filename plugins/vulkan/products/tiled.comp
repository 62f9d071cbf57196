#version 450
// variant: tiled -DCOOPERATIVE=0
// cooperative variant: cooperative -DCOOPERATIVE=1
// An implicit GEMM through shared memory. Each step takes DEPTH terms of the sum: the workgroup
// reads the next step's operands into registers while it multiplies those in shared memory.
#extension GL_GOOGLE_include_directive : require
#extension GL_EXT_control_flow_attributes : require
#if COOPERATIVE
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#endif
#include "kernel.glsl"
#include "product.glsl"

KERNEL_CONSTANT(0, uint, DEPTH, 16);
// Which way neighbouring invocations should lie, so that they read neighbouring elements.
KERNEL_CONSTANT(1, bool, X_ROWS_INNER, false);
KERNEL_CONSTANT(2, bool, W_TERMS_INNER, false);

const uint INVOCATIONS = ROW_LANES * COLUMN_LANES;
const uint DEPTH_QUADS = DEPTH / 4;

// Shared memory holds x by rows and w by terms. The pitches spread both over the banks.
#if COOPERATIVE
#define Quad uvec2
#define quad_of(v) uvec2(packHalf2x16((v).xy), packHalf2x16((v).zw))
const uint PADDING = 2;
#else
#define Quad vec4
#define quad_of(v) (v)
const uint PADDING = 1;
#endif
const uint X_PITCH = DEPTH_QUADS + PADDING, W_PITCH = TILE_QUADS + PADDING;
shared Quad x_tile[TILE_ROWS * X_PITCH];
shared Quad w_tile[DEPTH * W_PITCH];

// ---- Reading. In each step an invocation reads one quad of terms of x, and one term of w. ----

const uint X_LANES = INVOCATIONS / DEPTH_QUADS, X_LOADS = (TILE_ROWS + X_LANES - 1) / X_LANES;
const uint W_LANES = INVOCATIONS / DEPTH, W_LOADS = (TILE_QUADS + W_LANES - 1) / W_LANES;

uint x_lane, x_quad, w_lane, w_term;
Window windows[X_LOADS];
Quad next_x[X_LOADS], next_w[W_LOADS];

void find_lanes() {
    uint lane = gl_LocalInvocationID.x;
    x_lane = X_ROWS_INNER ? lane % X_LANES : lane / DEPTH_QUADS;
    x_quad = X_ROWS_INNER ? lane / X_LANES : lane % DEPTH_QUADS;
    w_lane = W_TERMS_INNER ? lane / DEPTH : lane % W_LANES;
    w_term = W_TERMS_INNER ? lane % DEPTH : lane / W_LANES;
    [[unroll]] for (uint i = 0; i < X_LOADS; i++)
        windows[i] = window_of(tile.first_row + x_lane + i * X_LANES);
}

// False for a term that only fills up a quad or a step. Both operands are then zero.
bool find_term(uint term, out uvec4 tap, out uint channel) {
    uint index = min(term, tile.end_term - 1);
    channel = AXES == 0 ? index : peel(index, args.terms_of_tap);
    tap = tap_at(index);
    return term < tile.end_term && channel < args.inputs;
}

void read_step(uint first_term) {
    uvec4 tap;
    uint channel;
    bool exists = find_term(first_term + 4 * x_quad, tap, channel);
    uint offset = x_offset(tap.xyz) + channel * args.x_channel;
    uint count = (X_FORM & ACCESS_VECTOR) != 0 ? 4 : min(args.inputs - channel, 4);
    [[unroll]] for (uint i = 0; i < X_LOADS; i++) {
        next_x[i] = Quad(0);
        if (exists && is_inside(windows[i].origin + tap.xyz)) {
            vec4 quad = x_load4(windows[i].x_at + offset, args.x_channel, count);
            quad = mix(vec4(0), quad, lessThan(uvec4(0, 1, 2, 3), uvec4(count)));
            next_x[i] = quad_of(quad);
        }
    }
    exists = find_term(first_term + w_term, tap, channel);
    [[unroll]] for (uint i = 0; i < W_LOADS; i++) {
        uint quad = w_lane + i * W_LANES;
        next_w[i] = Quad(0);
        if (exists && (TILE_QUADS % W_LANES == 0 || quad < TILE_QUADS)) {
            vec4 weights = load_weights(weights_at(tap.w, channel), quad);
            next_w[i] = quad_of(weights);
        }
    }
}

void share_step() {
    [[unroll]] for (uint i = 0; i < X_LOADS; i++)
        if (TILE_ROWS % X_LANES == 0 || x_lane + i * X_LANES < TILE_ROWS)
            x_tile[(x_lane + i * X_LANES) * X_PITCH + x_quad] = next_x[i];
    [[unroll]] for (uint i = 0; i < W_LOADS; i++)
        if (TILE_QUADS % W_LANES == 0 || w_lane + i * W_LANES < TILE_QUADS)
            w_tile[w_term * W_PITCH + w_lane + i * W_LANES] = next_w[i];
}

// ---- Multiplying ----

#if COOPERATIVE
#include "cooperative.glsl"
#else
#include "sums.glsl"

void multiply_step() {
    [[dont_unroll]] for (uint quad = 0; quad < DEPTH_QUADS; quad++) {
        vec4 weights[4 * QUADS];
        [[unroll]] for (uint i = 0; i < 4; i++)
            [[unroll]] for (uint q = 0; q < QUADS; q++)
                weights[4 * q + i] =
                    w_tile[(4 * quad + i) * W_PITCH + q * COLUMN_LANES + column_lane()];
        [[unroll]] for (uint r = 0; r < ROWS; r++) {
            vec4 inputs = x_tile[(r * ROW_LANES + row_lane()) * X_PITCH + quad];
            [[unroll]] for (uint i = 0; i < 4; i++)
                [[unroll]] for (uint q = 0; q < QUADS; q++)
                    sums[r * QUADS + q] += inputs[i] * weights[4 * q + i];
        }
    }
}
#endif

void main() {
    find_tile();
    find_lanes();
    clear_sums();
    if (tile.first_term < tile.end_term)
        read_step(tile.first_term);
    for (uint term = tile.first_term; term < tile.end_term; term += DEPTH) {
        share_step();
        barrier();
        if (term + DEPTH < tile.end_term)
            read_step(term + DEPTH);
        multiply_step();
        barrier();
    }
    finish_sums();
}
