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

    DEVICE void add(const char *x_tile, const char *w_tile) {
        uint32_t lane = threadIdx.x % WARP_THREADS;
#pragma unroll
        for (int chunk = 0; chunk < LINE_CHUNKS; chunk += 2) {
            uint32_t x_at = swizzled(top() + lane % 16, (chunk + lane / 16) * CHUNK_BYTES);
            uint32_t w_at =
                swizzled(left() + lane % 8 + lane / 16 * 8, (chunk + lane / 8 % 2) * CHUNK_BYTES);
            uint32_t a[4], b[ACROSS / 2][4];
#pragma unroll
            for (int j = 0; j < ACROSS / 2; j++)
                ldmatrix_x4(b[j], w_tile + w_at + j * 16 * GEMM_LINE_BYTES);
#pragma unroll
            for (int i = 0; i < DOWN; i++) {
                ldmatrix_x4(a, x_tile + x_at + i * 16 * GEMM_LINE_BYTES);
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
