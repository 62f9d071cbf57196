/* The two ways to multiply tiles. A tile has a line of 128 bytes for each row or column. */
#ifndef CUDA_NATIVE_GEMM_MATH_CUH
#define CUDA_NATIVE_GEMM_MATH_CUH

#include "octet.cuh"

constexpr int WARP_THREADS = 32, LINE_CHUNKS = GEMM_LINE_BYTES / CHUNK_BYTES;

/* Permutes the chunks of each line, so that one chunk of eight lines lies in eight sets of banks.
 */
DEVICE uint32_t swizzled(uint32_t line, uint32_t byte) {
    return line * GEMM_LINE_BYTES + (byte ^ (line % LINE_CHUNKS * CHUNK_BYTES));
}

/* A transposed tile of halves is made of squares, each with a line for each term. */
constexpr int SQUARE_SIDE = GEMM_LINE_BYTES / sizeof(half);

template <typename T, int Rows, int Columns> struct TileProduct;

/* On tensor cores, with sums in f32. Each warp has a block of 16 x 8 fragments. */
template <int Rows, int Columns> struct TileProduct<half, Rows, Columns> {
    static constexpr int WARPS_ACROSS = Columns < 64 ? 1 : 2;
    static constexpr int WARP_COLUMNS = Columns / WARPS_ACROSS;
    static constexpr int WARP_ROWS = Rows / (GEMM_THREADS / WARP_THREADS / WARPS_ACROSS);
    static constexpr int DOWN = WARP_ROWS / 16, ACROSS = WARP_COLUMNS / 8;

    float sums[DOWN][ACROSS][4] = {};

    static DEVICE uint32_t top() {
        return threadIdx.x / WARP_THREADS / WARPS_ACROSS * WARP_ROWS;
    }

    static DEVICE uint32_t left() {
        return threadIdx.x / WARP_THREADS % WARPS_ACROSS * WARP_COLUMNS;
    }

    static DEVICE void multiply(float (&sum)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
        if (is_sm80_or_later()) {
            mma_m16n8k16(sum, a, b0, b1);
        } else {
            mma_m16n8k8(sum, a[0], a[1], b0);
            mma_m16n8k8(sum, a[2], a[3], b1);
        }
    }

    /* Loads 8 x 8 halves for every eight lanes, which name their first row or column and term. */
    template <bool Transposed>
    static DEVICE void load_fragments(uint32_t (&to)[4], const char *tile, uint32_t line,
                                      int lines_on, uint32_t term) {
        uint32_t own = threadIdx.x % 8;
        if (Transposed) {
            line += lines_on;
            ldmatrix_x4_transposed(to,
                                   tile + swizzled(line / SQUARE_SIDE * SQUARE_SIDE + term + own,
                                                   line % SQUARE_SIDE * sizeof(half)));
        } else {
            ldmatrix_x4(to, tile + swizzled(line + own, term * sizeof(half)) +
                                lines_on * GEMM_LINE_BYTES);
        }
    }

    template <bool Transposed = false> DEVICE void add(const char *x_tile, const char *w_tile) {
        uint32_t odd = threadIdx.x & 8, upper = (threadIdx.x & 16) / 2;
#pragma unroll
        for (int term = 0; term < SQUARE_SIDE; term += 16) {
            uint32_t a[4], b[ACROSS / 2][4];
#pragma unroll
            for (int j = 0; j < ACROSS / 2; j++)
                load_fragments<Transposed>(b[j], w_tile, left() + upper, j * 16, term + odd);
#pragma unroll
            for (int i = 0; i < DOWN; i++) {
                load_fragments<Transposed>(a, x_tile, top() + odd, i * 16, term + upper);
#pragma unroll
                for (int j = 0; j < ACROSS; j++)
                    multiply(sums[i][j], a, b[j / 2][j % 2 * 2], b[j / 2][j % 2 * 2 + 1]);
            }
        }
    }

    DEVICE void store(float *result, int pitch) const {
        struct alignas(2 * sizeof(float)) Pair {
            float first, second;
        };
        uint32_t lane = threadIdx.x % WARP_THREADS;
        result += (top() + lane / 4) * pitch + left() + lane % 4 * 2;
#pragma unroll
        for (int i = 0; i < DOWN; i++)
#pragma unroll
            for (int j = 0; j < ACROSS; j++) {
                const float(&sum)[4] = sums[i][j];
                store_as(result + i * 16 * pitch + j * 8, Pair{sum[0], sum[1]});
                store_as(result + (i * 16 + 8) * pitch + j * 8, Pair{sum[2], sum[3]});
            }
    }
};

/* In full f32. A thread's rows and columns interleave with its neighbours'. */
template <int Rows, int Columns> struct TileProduct<float, Rows, Columns> {
    static constexpr int THREADS_ACROSS = LINE_CHUNKS, THREADS_DOWN = GEMM_THREADS / THREADS_ACROSS;
    static constexpr int DOWN = Rows / THREADS_DOWN, ACROSS = Columns / THREADS_ACROSS;

    float sums[DOWN][ACROSS] = {};

    DEVICE void add(const char *x_tile, const char *w_tile) {
#pragma unroll 1
        for (int byte = 0; byte < GEMM_LINE_BYTES; byte += CHUNK_BYTES) {
            const char *x = x_tile + swizzled(threadIdx.x / THREADS_ACROSS, byte);
            const char *w = w_tile + swizzled(threadIdx.x % THREADS_ACROSS, byte);
            Chunk b[ACROSS];
#pragma unroll
            for (int j = 0; j < ACROSS; j++)
                b[j] = load_as<Chunk>(w + j * THREADS_ACROSS * GEMM_LINE_BYTES);
#pragma unroll
            for (int i = 0; i < DOWN; i++) {
                Chunk a = load_as<Chunk>(x + i * THREADS_DOWN * GEMM_LINE_BYTES);
#pragma unroll
                for (int k = 0; k < 4; k++)
#pragma unroll
                    for (int j = 0; j < ACROSS; j++)
                        sums[i][j] += __uint_as_float(a.words[k]) * __uint_as_float(b[j].words[k]);
            }
        }
    }

    DEVICE void store(float *result, int pitch) const {
        result += threadIdx.x / THREADS_ACROSS * pitch + threadIdx.x % THREADS_ACROSS;
#pragma unroll
        for (int i = 0; i < DOWN; i++)
#pragma unroll
            for (int j = 0; j < ACROSS; j++)
                result[i * THREADS_DOWN * pitch + j * THREADS_ACROSS] = sums[i][j];
    }
};

#endif
