/* What the tiled products share: a block's part of the work, the filling of tiles, and the end.
 * Shared memory holds a note on each row, and then the operands, or at the end the result. */
#ifndef CUDA_NATIVE_TILE_CUH
#define CUDA_NATIVE_TILE_CUH

#include "chain.cuh"
#include "gemm_math.cuh"
#include "window.cuh"

constexpr uint32_t NO_ROW = UINT32_MAX;

/* A block's share of the work. */
struct Share {
    uint32_t top, left, group, split;
    uint32_t phases[WINDOW_AXES];
    fast_divisor taps[WINDOW_AXES];
    uint32_t depth;            /* terms in the whole sum */
    uint32_t x_start, w_start; /* the offsets of the group, and in w of the phase's first tap */
};

/* One term of the sum: what it adds to a row's offset and bounds, and to a column's offset. */
struct Term {
    uint32_t x_offset, bounds, w_offset;
};

DEVICE Share share_of(const gemm_args &p, int rows, int columns) {
    Share share;
    uint32_t block = blockIdx.x, tap_stride = p.w.tap;
    share.left = peel(block, p.column_tiles) * columns;
    share.top = peel(block, p.row_tiles) * rows;
    share.split = peel(block, p.splits);
    share.depth = p.inputs.value;
    share.w_start = 0;
#pragma unroll
    for (int axis = WINDOW_AXES - 1; axis >= 0; axis--) {
        share.phases[axis] = peel(block, p.axes[axis].phases);
        Taps taps = taps_of(p.window.axes[axis], p.window.transposed, share.phases[axis]);
        const fast_divisor *counts = p.axes[axis].taps;
        share.taps[axis] =
            static_cast<uint32_t>(taps.count) == counts[0].value ? counts[0] : counts[1];
        share.depth *= taps.count;
        share.w_start += taps.tap * tap_stride;
        tap_stride *= p.window.axes[axis].kernel;
    }
    share.group = block;
    share.x_start = map_index(p.x_groups, block);
    share.w_start += map_index(p.w_groups, block);
    return share;
}

/* Means nothing for an index beyond the share's depth. */
DEVICE Term term_of(const gemm_args &p, const Share &share, uint32_t index) {
    uint32_t channel = peel(index, p.inputs);
    Term term = {channel * p.channel_step, 0, channel * p.w.in};
#pragma unroll
    for (int i = WINDOW_AXES - 1; i >= 0; i--) {
        const gemm_axis &axis = p.axes[i];
        uint32_t j = i == 0 ? index : peel(index, share.taps[i]);
        term.x_offset += j * axis.x_step;
        term.bounds += j * axis.bounds_step;
        term.w_offset += j * axis.w_step;
    }
    return term;
}

/* The output coordinate at a position of the block's phase. It may lie beyond the axis. */
DEVICE uint32_t output_at(const gemm_args &p, const Share &share, int axis, uint32_t position) {
    return position * p.axes[axis].phases.value + share.phases[axis];
}

/* The row of y at these positions of an image, or NO_ROW. */
DEVICE uint32_t y_row_at(const gemm_args &p, const Share &share, uint32_t image,
                         const uint32_t (&positions)[WINDOW_AXES]) {
    uint32_t row = image;
    bool exists = true;
#pragma unroll
    for (int i = 0; i < WINDOW_AXES; i++) {
        uint32_t out = output_at(p, share, i, positions[i]);
        exists = exists && out < p.window.axes[i].out.value;
        row = row * p.window.axes[i].out.value + out;
    }
    return exists ? row + share.group * p.group_rows + share.split * p.split_rows : NO_ROW;
}

template <int Rows> DEVICE char *after_notes() {
    return shared_memory() + Rows * GEMM_ROW_BYTES;
}

/* Fills this thread's unit in each of its lines. locate(turn, line, from) says where the unit of
 * the thread's `turn`-th line is, or returns false for zeros. Loads go in batches, to wait for them
 * together. For chunks the loops are unrolled, so `turn` may index registers. */
template <typename Unit, int Lines, typename Locate>
DEVICE void fill_tile(char *tile, Locate locate) {
    constexpr bool CHUNKS = sizeof(Unit) == CHUNK_BYTES;
    constexpr int PER_LINE = GEMM_LINE_BYTES / sizeof(Unit), STEP = GEMM_THREADS / PER_LINE;
    constexpr int TURNS = Lines / STEP, MOST = CHUNKS ? 4 : 8, BATCH = TURNS < MOST ? TURNS : MOST;
    static_assert(Lines % (BATCH * STEP) == 0, "the threads share the lines evenly");
    uint32_t byte = threadIdx.x % PER_LINE * sizeof(Unit), top = threadIdx.x / PER_LINE;
    /* Lines that are LINE_CHUNKS apart are permuted alike. */
    auto target = [&](int turn) {
        return CHUNKS ? tile + swizzled(top, byte) + turn * STEP * GEMM_LINE_BYTES
                      : tile + swizzled(top + turn * STEP, byte);
    };
#pragma unroll(CHUNKS ? TURNS : 1)
    for (int first = 0; first < TURNS; first += BATCH) {
        const void *from[BATCH];
        bool wanted[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; i++)
            wanted[i] = locate(first + i, top + (first + i) * STEP, from[i]);
        if (CHUNKS && is_sm80_or_later()) {
#pragma unroll
            for (int i = 0; i < BATCH; i++)
                cp_async_16(target(first + i), from[i], wanted[i]);
            continue;
        }
        Unit units[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; i++)
            units[i] = wanted[i] ? load_as<Unit>(from[i]) : Unit{};
#pragma unroll
        for (int i = 0; i < BATCH; i++)
            store_as(target(first + i), units[i]);
    }
}

/* Calls load(stage, step) and then add(stage) for each step. From sm_80 on, the copies run
 * p.stages - 1 steps ahead of the arithmetic. Before, there is one stage. */
template <int Rows, int Columns, typename Load, typename Add>
DEVICE void run_steps(const gemm_args &p, int steps, Load load, Add add) {
    constexpr int STAGE_BYTES = (Rows + Columns) * GEMM_LINE_BYTES;
    const int lead = is_sm80_or_later() ? static_cast<int>(p.stages) - 1 : 0;
    int filling = 0;
#pragma unroll 1
    for (int step = -lead; step < steps; step++) {
        if (step >= 0) {
            if (lead == GEMM_STAGES - 1)
                cp_async_wait<GEMM_STAGES - 2>();
            else if (is_sm80_or_later())
                cp_async_wait<0>();
            __syncthreads();
        }
        if (step + lead < steps)
            load(after_notes<Rows>() + filling, step + lead);
        if (is_sm80_or_later())
            cp_async_commit();
        else
            __syncthreads();
        filling = filling == lead * STAGE_BYTES ? 0 : filling + STAGE_BYTES;
        if (step >= 0) /* the stage to fill next is the oldest */
            add(after_notes<Rows>() + filling);
    }
}

/* Runs the chain on the block's sums. Each of the first threads gives its row's place in y. */
template <typename T, int Rows, int Columns>
DEVICE void finish_tile(const gemm_args &p, const Share &share,
                        const TileProduct<T, Rows, Columns> &product, uint32_t y_row) {
    constexpr int OCTETS = Columns / OCTET, PITCH = Columns + GEMM_RESULT_PADDING;
    static_assert(Rows <= GEMM_THREADS, "there is a thread for each row");
    uint32_t *y_rows = reinterpret_cast<uint32_t *>(shared_memory());
    float *result = reinterpret_cast<float *>(after_notes<Rows>());
    __syncthreads();
    if (threadIdx.x < Rows)
        y_rows[threadIdx.x] = y_row;
    product.store(result, PITCH);
    __syncthreads();
#pragma unroll 1
    for (uint32_t i = threadIdx.x; i < Rows * OCTETS; i += GEMM_THREADS) {
        uint32_t row = p.rows_inner ? i % Rows : i / OCTETS;
        uint32_t across = (p.rows_inner ? i / Rows : i % OCTETS) * OCTET;
        uint32_t column = share.left + across;
        if (y_rows[row] == NO_ROW || column >= p.columns)
            continue;
        Position position = {y_rows[row], share.group * p.group_channels + column,
                             min(p.columns - column, uint32_t{OCTET})};
        finish(p.data, p.chain, position, widen(load_raw(result + row * PITCH + across)));
    }
}

#endif
