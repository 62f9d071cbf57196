// An invocation's part of a tile, in registers: every ROW_LANES-th row of every COLUMN_LANES-th
// quad.

vec4 sums[ROWS * QUADS];

void clear_sums() {
    [[unroll]] for (uint i = 0; i < ROWS * QUADS; i++)
        sums[i] = vec4(0);
}

// Unrolled loops would compile the chain once for each quad, and a variable index would put the
// sums in memory. So the loops take the first, and move the others up.
void finish_sums() {
    [[dont_unroll]] for (uint r = 0; r < ROWS; r++) {
        uint y_row;
        if (place_row(tile.first_row + r * ROW_LANES + row_lane(), y_row)) {
            [[dont_unroll]] for (uint q = 0; q < QUADS; q++) {
                finish_quad(y_row, q * COLUMN_LANES + column_lane(), sums[0]);
                [[unroll]] for (uint i = 1; i < QUADS; i++)
                    sums[i - 1] = sums[i];
            }
        }
        [[unroll]] for (uint i = QUADS; i < ROWS * QUADS; i++)
            sums[i - QUADS] = sums[i];
    }
}
