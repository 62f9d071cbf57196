// The arithmetic of tiled.comp by cooperative matrices: f16 operands, and sums in f32. The
// subgroups lie in a grid over the tile, and each holds DOWN by ACROSS matrices of sums.

KERNEL_CONSTANT(3, uint, M, 16);
KERNEL_CONSTANT(4, uint, N, 16);
KERNEL_CONSTANT(5, uint, K, 16);
KERNEL_CONSTANT(6, uint, SUBGROUPS_DOWN, 1);
KERNEL_CONSTANT(7, uint, SUBGROUPS_ACROSS, 1);

const uint DOWN = TILE_ROWS / M / SUBGROUPS_DOWN, ACROSS = 4 * TILE_QUADS / N / SUBGROUPS_ACROSS;
const uint SUBGROUPS = SUBGROUPS_DOWN * SUBGROUPS_ACROSS, MATRIX_QUADS = M * N / 4;

#define Sums coopmat<float, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator>
#define Inputs coopmat<float16_t, gl_ScopeSubgroup, M, K, gl_MatrixUseA>
#define Weights coopmat<float16_t, gl_ScopeSubgroup, K, N, gl_MatrixUseB>
#define ROW_MAJOR gl_CooperativeMatrixLayoutRowMajor

Sums sums[DOWN * ACROSS];
shared vec4 results[SUBGROUPS * MATRIX_QUADS];

uint first_row_of(uint down) {
    return (gl_SubgroupID / SUBGROUPS_ACROSS * DOWN + down) * M;
}

uint first_quad_of(uint across) {
    return (gl_SubgroupID % SUBGROUPS_ACROSS * ACROSS + across) * (N / 4);
}

void clear_sums() {
    [[unroll]] for (uint i = 0; i < DOWN * ACROSS; i++)
        sums[i] = Sums(0.0);
}

void multiply_step() {
    [[dont_unroll]] for (uint term = 0; term < DEPTH; term += K) {
        Inputs inputs[DOWN];
        [[unroll]] for (uint down = 0; down < DOWN; down++)
            coopMatLoad(inputs[down], x_tile, first_row_of(down) * X_PITCH + term / 4, X_PITCH,
                        ROW_MAJOR);
        [[unroll]] for (uint across = 0; across < ACROSS; across++) {
            Weights weights;
            coopMatLoad(weights, w_tile, term * W_PITCH + first_quad_of(across), W_PITCH,
                        ROW_MAJOR);
            [[unroll]] for (uint down = 0; down < DOWN; down++)
                sums[down * ACROSS + across] =
                    coopMatMulAdd(inputs[down], weights, sums[down * ACROSS + across]);
        }
    }
}

// Which invocation holds which element is not known, so each matrix passes through shared memory.
void finish_sums() {
    uint own = gl_SubgroupID * MATRIX_QUADS;
    [[dont_unroll]] for (uint matrix = 0; matrix < DOWN * ACROSS; matrix++) {
        [[unroll]] for (uint i = 0; i < DOWN * ACROSS; i++)
            if (i == matrix)
                coopMatStore(sums[i], results, own, N / 4, ROW_MAJOR);
        barrier();
        [[dont_unroll]] for (uint i = gl_SubgroupInvocationID; i < MATRIX_QUADS;
                             i += INVOCATIONS / SUBGROUPS) {
            uint row = ROWS_INNER ? i % M : i / (N / 4), quad = ROWS_INNER ? i / M : i % (N / 4);
            uint y_row;
            if (place_row(tile.first_row + first_row_of(matrix / ACROSS) + row, y_row))
                finish_quad(y_row, first_quad_of(matrix % ACROSS) + quad,
                            results[own + row * (N / 4) + quad]);
        }
        barrier();
    }
}
