// What the kernels of conv and matmul share. product.h describes a product, and product.c has the
// host's side of the constants and the arguments.
//
// A workgroup computes one tile of the output. GROUP_ID is its place among the columns, its place
// among the rows, and which split, phase and group of channels it belongs to.

#include "../ops/chain_types.glsl"
#include "../ops/codes.h"

#define OWN(index) (CHAIN_CONSTANTS + index)
CONSTANT(OWN(0), uint, X_FORM, 0);
CONSTANT(OWN(1), uint, W_FORM, 0);
CONSTANT(OWN(2), uint, AXES, 0);
CONSTANT(OWN(3), bool, TRANSPOSED, false);
CONSTANT(OWN(4), bool, RAW_SUMS, false);
CONSTANT(OWN(5), bool, ROWS_INNER, false);
CONSTANT(OWN(6), uint, ROW_LANES, 1);
CONSTANT(OWN(7), uint, COLUMN_LANES, 1);
CONSTANT(OWN(8), uint, ROWS, 1);
CONSTANT(OWN(9), uint, QUADS, 1);
CONSTANT(OWN(10), uint, PANEL, 0);
#define KERNEL_CONSTANT(index, type, name, preset) CONSTANT(OWN(11 + index), type, name, preset)

const uint TILE_ROWS = ROW_LANES * ROWS;
const uint TILE_QUADS = COLUMN_LANES * QUADS;

layout(push_constant) uniform Push {
    PUSH_HEADER;
    CHAIN_PUSH;
    uint first_panel; // of those that this dispatch binds
};

// See common/divisor.h.
struct Divisor {
    uint value, multiplier, shift;
};

// Takes the innermost coordinate off an index.
uint peel(inout uint index, Divisor size) {
    uint high, low, whole = index;
    umulExtended(index, size.multiplier, high, low);
    index = (high + index) >> size.shift;
    return whole - index * size.value;
}

// The vectors hold depth, height and width. A window of fewer AXES has the last ones.
layout(binding = CHAIN_BINDINGS + 2, std430) readonly buffer Args {
    uvec4 in_size, in_step, out_size, out_step;
    uvec4 x_strides; // and then that of an image
    Divisor positions[3], terms_of_tap, splits, phases;
    uint rows, columns, inputs, split_terms;
    uint x_channel, x_group;
    uint w_column, w_input, w_tap, w_group, w_tile;
    uint sums_row, sums_column, sums_split;
    // Two for each phase, and then one for each tap: where it reads, and its index in the kernel.
    uvec4 table[];
} args;

#include "../ops/chain.glsl"

INPUT(x, CHAIN_BINDINGS, X_FORM)
INPUT(w, CHAIN_BINDINGS + 1, W_FORM)

layout(binding = 0) writeonly buffer RawSums {
    float raw_sums[];
};

struct Tile {
    uint first_row, first_column; // within the phase and the group
    uint group, split;
    uint x_at, w_at, y_row; // where its phase, its group and its columns begin
    uvec3 out_origin;
    uint first_tap; // in the table
    uint first_term, end_term; // terms count taps and, within each, whole quads of inputs
};

Tile tile;

void find_tile() {
    tile.group = GROUP_ID.z;
    tile.split = peel(tile.group, args.splits);
    uint phase = peel(tile.group, args.phases);
    uvec4 place = args.table[2 * phase], offsets = args.table[2 * phase + 1];
    tile.first_row = GROUP_ID.y * TILE_ROWS;
    tile.first_column = (first_panel + GROUP_ID.x) * TILE_QUADS * 4;
    tile.x_at = offsets.x + tile.group * args.x_group;
    tile.w_at = offsets.y + tile.group * args.w_group + GROUP_ID.x * args.w_tile;
    tile.y_row = offsets.z;
    tile.out_origin = place.xyz;
    tile.first_tap = place.w;
    tile.first_term = tile.split * args.split_terms;
    tile.end_term = min(tile.first_term + args.split_terms, offsets.w * args.terms_of_tap.value);
}

uint row_lane() {
    uint lane = gl_LocalInvocationID.x;
    return ROWS_INNER ? lane % ROW_LANES : lane / COLUMN_LANES % ROW_LANES;
}

uint column_lane() {
    uint lane = gl_LocalInvocationID.x;
    if (COLUMN_LANES == 1)
        return 0;
    return ROWS_INNER ? lane / ROW_LANES % COLUMN_LANES : lane % COLUMN_LANES;
}

// ---- Reading ----

// A row's place on each axis, and then its image.
uvec4 position_of(uint row) {
    uvec4 position = uvec4(0);
    [[unroll]] for (uint i = 0; i < AXES; i++)
        position[2 - i] = peel(row, args.positions[2 - i]);
    position.w = row;
    return position;
}

// Coordinates and offsets are taken modulo 2^32, so padding is wherever one is too large.
struct Window {
    uvec3 origin;
    uint x_at;
};

uint x_offset(uvec3 coordinates) {
    uint offset = 0;
    [[unroll]] for (uint axis = 3 - AXES; axis < 3; axis++)
        offset += coordinates[axis] * args.x_strides[axis];
    return offset;
}

Window window_at(uvec4 position) {
    uvec3 origin = position.xyz * args.in_step.xyz;
    return Window(origin, tile.x_at + position.w * args.x_strides.w + x_offset(origin));
}

// A row past the end reads what the last one does.
Window window_of(uint row) {
    return window_at(position_of(min(row, args.rows - 1)));
}

uvec4 tap_at(uint index) {
    return AXES == 0 ? uvec4(0) : args.table[tile.first_tap + index];
}

bool is_inside(uvec3 coordinates) {
    bool inside = true;
    [[unroll]] for (uint axis = 3 - AXES; axis < 3; axis++)
        inside = inside && coordinates[axis] < args.in_size[axis];
    return inside;
}

uint weights_at(uint tap, uint channel) {
    return tile.w_at + tap * args.w_tap + channel * (PANEL != 0 ? PANEL : args.w_input);
}

// One quad of the tile's columns. Those past the end hold anything.
vec4 load_weights(uint at, uint quad) {
    if (PANEL != 0)
        return w_load4(at + 4 * quad, 1, 4);
    uint column = min(tile.first_column + 4 * quad, (args.columns - 1) & ~3u);
    return w_load4(at + (column - tile.first_column) * args.w_column, args.w_column,
                   min(args.columns - column, 4));
}

// ---- Writing ----

// Finds the output's row. False if there is none.
bool place_position(uvec4 position, out uint y_row) {
    bool exists = true;
    y_row = position.w;
    [[unroll]] for (uint axis = 3 - AXES; axis < 3; axis++) {
        uint coordinate = tile.out_origin[axis] + position[axis] * args.out_step[axis];
        exists = exists && coordinate < args.out_size[axis];
        y_row = y_row * args.out_size[axis] + coordinate;
    }
    return exists;
}

bool place_row(uint row, out uint y_row) {
    y_row = tile.y_row + row;
    return row < args.rows && (!TRANSPOSED || place_position(position_of(row), y_row));
}

void finish_quad(uint y_row, uint quad, vec4 sum) {
    uint column = tile.first_column + 4 * quad, y_column = tile.group * args.columns + column;
    if (column >= args.columns)
        return;
    uint count = min(args.columns - column, 4);
    if (!RAW_SUMS) {
        chain_finish(y_row, y_column, count, sum);
        return;
    }
    uint at = tile.split * args.sums_split + y_row * args.sums_row + y_column * args.sums_column;
    [[unroll]] for (uint i = 0; i < 4; i++)
        if (i < count)
            raw_sums[at + i * args.sums_column] = sum[i];
}
