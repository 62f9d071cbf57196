#include "convert_args.h"
#include "kernel.cuh"

/* For a change of type alone, and for matrices too narrow to fill a tile. */
KERNEL(convert_direct, convert_args, CONVERT_THREADS, 1) {
    uint32_t first = blockIdx.x * CONVERT_THREADS * CONVERT_PER_THREAD + threadIdx.x;
    float values[CONVERT_PER_THREAD];
#pragma unroll
    for (int i = 0; i < CONVERT_PER_THREAD; i++) {
        uint32_t index = min(first + i * CONVERT_THREADS, p.count - 1);
        uint32_t row = peel(index, p.rows);
        uint32_t column = peel(index, p.columns);
        values[i] =
            load_float(p.from, (index * p.rows.value + row) * p.columns.value + column, p.from_f16);
    }
#pragma unroll
    for (int i = 0; i < CONVERT_PER_THREAD; i++)
        if (first + i * CONVERT_THREADS < p.count)
            store_float(p.to, first + i * CONVERT_THREADS, p.to_f16, values[i]);
}

/* Transposes in shared memory, so that both the reads and the writes are contiguous. */
KERNEL(convert_tiled, convert_args, CONVERT_THREADS, 1) {
    constexpr int PITCH = CONVERT_TILE + 1, LINES = CONVERT_THREADS / CONVERT_TILE;
    float *tile = reinterpret_cast<float *>(shared_memory());
    uint32_t block = blockIdx.x, rows = p.rows.value, columns = p.columns.value;
    uint32_t left = peel(block, p.column_tiles) * CONVERT_TILE;
    uint32_t top = peel(block, p.row_tiles) * CONVERT_TILE;
    uint32_t base = block * rows * columns;
    uint32_t lane = threadIdx.x % CONVERT_TILE;
#pragma unroll
    for (int i = 0; i < CONVERT_TILE; i += LINES) {
        uint32_t line = i + threadIdx.x / CONVERT_TILE;
        if (top + line < rows && left + lane < columns)
            tile[line * PITCH + lane] =
                load_float(p.from, base + (top + line) * columns + left + lane, p.from_f16);
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < CONVERT_TILE; i += LINES) {
        uint32_t line = i + threadIdx.x / CONVERT_TILE;
        if (left + line < columns && top + lane < rows)
            store_float(p.to, base + (left + line) * rows + top + lane, p.to_f16,
                        tile[lane * PITCH + line]);
    }
}
