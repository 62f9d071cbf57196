/* Convolution and matmul as an implicit GEMM: tiles of x are gathered straight into shared memory.
 * All that depends on a row alone is worked out before the main loop. */
#include "tile.cuh"

/* Where a row's first tap lies in x, and which taps are not in the padding: see gemm_axis. */
struct alignas(GEMM_ROW_BYTES) RowStart {
    uint32_t offset, bounds;
};

/* The fields of one axis, for a row whose first tap meets this input. */
DEVICE uint32_t bounds_of(const window_axis &window, const gemm_axis &axis, int input) {
    if (window.step < 0)
        input = window.in - 1 - input;
    uint32_t first = input < 0 ? divide(-input - 1, axis.spacing) + 1 : 0;
    uint32_t end = input < window.in ? divide(window.in - 1 - input, axis.spacing) + 1 : 0;
    return axis.first_unit * (axis.guard - min(first, axis.guard)) +
           axis.end_unit * (axis.guard - 1 + min(end, axis.guard));
}

/* Returns the row of y. A row that does not exist has bounds that no tap passes. */
DEVICE uint32_t note_row(const gemm_args &p, const Share &share, uint32_t row, RowStart &note) {
    bool exists = row < p.rows;
    uint32_t positions[WINDOW_AXES];
    RowStart start = {share.x_start, GEMM_ROW_EXISTS};
    row = exists ? row : 0;
#pragma unroll
    for (int i = WINDOW_AXES - 1; i >= 0; i--) {
        const window_axis &axis = p.window.axes[i];
        positions[i] = peel(row, p.axes[i].positions);
        int input = taps_of(axis, p.window.transposed, output_at(p, share, i, positions[i])).input;
        start.offset += input * axis.x_stride;
        start.bounds += bounds_of(axis, p.axes[i], input);
    }
    note = {start.offset + row * p.window.batch_stride, exists ? start.bounds : 0};
    return exists ? y_row_at(p, share, row, positions) : NO_ROW;
}

template <typename T, int Rows, int Columns> struct Gemm {
    static constexpr int LINE_TERMS = GEMM_LINE_BYTES / sizeof(T);
    static constexpr int CHUNK_LINES =
        GEMM_THREADS / LINE_CHUNKS; /* that the block fills at once */

    const gemm_args &p;
    Share share;
    RowStart row_starts[Rows / CHUNK_LINES]; /* of the lines in which this thread copies a chunk */

    static DEVICE RowStart *notes() {
        return reinterpret_cast<RowStart *>(shared_memory());
    }

    DEVICE explicit Gemm(const gemm_args &args) : p(args), share(share_of(args, Rows, Columns)) {}

    DEVICE const T *at(int slot, uint32_t offset) const {
        return static_cast<const T *>(p.data[slot]) + offset;
    }

    template <typename Unit> DEVICE void load(char *tiles, uint32_t step) const {
        constexpr bool CHUNKS = sizeof(Unit) == CHUNK_BYTES;
        constexpr int UNIT_TERMS = sizeof(Unit) / sizeof(T);
        uint32_t index = step * LINE_TERMS + threadIdx.x * UNIT_TERMS % LINE_TERMS;
        Term term = term_of(p, share, index);
        /* A term beyond the sum passes no test: no row's bounds have every bit set. */
        bool exists = index < share.depth;
        uint32_t bounds = exists ? term.bounds : 0, guards = exists ? p.guards : UINT32_MAX;
        fill_tile<Unit, Rows>(tiles, [&](int turn, uint32_t line, const void *&from) {
            RowStart start = CHUNKS ? row_starts[turn] : notes()[line];
            from = at(SLOT_X, start.offset + term.x_offset);
            return (~(start.bounds + bounds) & guards) == 0;
        });
        constexpr int LINES = GEMM_THREADS * UNIT_TERMS / LINE_TERMS;
        uint32_t column = share.left + threadIdx.x * UNIT_TERMS / LINE_TERMS;
        uint32_t offset = share.w_start + column * p.w.out + term.w_offset;
        int columns_left = exists ? static_cast<int>(p.columns - column) : 0;
        fill_tile<Unit, Columns>(tiles + Rows * GEMM_LINE_BYTES,
                                 [&](int turn, uint32_t, const void *&from) {
                                     from = at(SLOT_W, offset + turn * LINES * p.w.out);
                                     return turn * LINES < columns_left;
                                 });
    }

    DEVICE void run() {
        uint32_t y_row = NO_ROW;
        if (threadIdx.x < Rows)
            y_row = note_row(p, share, share.top + threadIdx.x, notes()[threadIdx.x]);
        __syncthreads();
#pragma unroll
        for (int i = 0; i < Rows / CHUNK_LINES; i++)
            row_starts[i] = notes()[threadIdx.x / LINE_CHUNKS + i * CHUNK_LINES];
        bool chunks = p.chunks && is_chunk_aligned(at(SLOT_X, share.x_start)) &&
                      is_chunk_aligned(at(SLOT_W, share.w_start));
        int all_steps = static_cast<int>((share.depth + LINE_TERMS - 1) / LINE_TERMS);
        int each = static_cast<int>(divide(all_steps + p.splits.value - 1, p.splits));
        int first = static_cast<int>(share.split) * each;
        TileProduct<T, Rows, Columns> product;
        run_steps<Rows, Columns>(
            p, min(each, all_steps - first),
            [&](char *tiles, int step) {
                if (chunks)
                    load<Chunk>(tiles, first + step);
                else
                    load<T>(tiles, first + step);
            },
            [&](const char *tiles) { product.add(tiles, tiles + Rows * GEMM_LINE_BYTES); });
        finish_tile(p, share, product, y_row);
    }
};

#define GEMM_KERNEL(T, name, rows, columns, blocks)                                                \
    KERNEL(name, gemm_args, GEMM_THREADS, blocks) {                                                \
        Gemm<T, rows, columns>(p).run();                                                           \
    }
#define GEMM_F16_KERNEL(...) GEMM_KERNEL(half, __VA_ARGS__)
#define GEMM_F32_KERNEL(...) GEMM_KERNEL(float, __VA_ARGS__)

GEMM_F16_TILES(GEMM_F16_KERNEL)
GEMM_F32_TILES(GEMM_F32_KERNEL)
