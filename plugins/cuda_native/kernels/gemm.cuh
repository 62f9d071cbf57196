/* Convolution and matmul as an implicit GEMM: tiles of x are gathered straight into shared memory.
 * That memory holds a note on each row, and then the stages' tiles, or at the end the result. */
#include "chain.cuh"
#include "gemm_math.cuh"
#include "window.cuh"

/* Where a row's first tap lies, as coordinates and as an offset in x. */
struct alignas(CHUNK_BYTES) RowStart {
    int z, y, x;
    uint32_t offset;
};

static_assert(sizeof(RowStart) + sizeof(uint32_t) == GEMM_ROW_BYTES, "a start and a row of y");

constexpr uint32_t NO_ROW = UINT32_MAX;
constexpr int FAR_OUTSIDE = -(1 << 30);

/* A block's share of the work. */
struct Share {
    uint32_t top, left, group, split;
    uint32_t phases[WINDOW_AXES];
    uint32_t first_taps[WINDOW_AXES];
    bool more_taps[WINDOW_AXES]; /* which of gemm_axis.taps counts them */
    uint32_t depth;              /* terms in the whole sum */
};

/* One term of the sum: how far it is from a row's start, and from a column's. */
struct Term {
    int z, y, x;
    uint32_t x_offset, w_offset;
    bool exists;
};

DEVICE Share share_of(const gemm_args &p, int rows, int columns) {
    Share share;
    uint32_t block = blockIdx.x;
    share.left = peel(block, p.column_tiles) * columns;
    share.top = peel(block, p.row_tiles) * rows;
    share.split = peel(block, p.splits);
    share.depth = p.inputs.value;
#pragma unroll
    for (int axis = WINDOW_AXES - 1; axis >= 0; axis--) {
        share.phases[axis] = peel(block, p.axes[axis].phases);
        Taps taps = taps_of(p.window.axes[axis], p.window.transposed, share.phases[axis]);
        share.first_taps[axis] = taps.tap;
        share.more_taps[axis] = static_cast<uint32_t>(taps.count) != p.axes[axis].taps[0].value;
        share.depth *= taps.count;
    }
    share.group = block;
    return share;
}

DEVICE void note_row(const gemm_args &p, const Share &share, uint32_t row, RowStart &start,
                     uint32_t &y_row) {
    bool exists = row < p.rows;
    uint32_t offset = 0, pixel = 0, pixels = 1;
    int inputs[WINDOW_AXES];
    row = exists ? row : 0;
#pragma unroll
    for (int i = WINDOW_AXES - 1; i >= 0; i--) {
        const window_axis &axis = p.window.axes[i];
        uint32_t out = peel(row, p.axes[i].positions) * p.axes[i].phases.value + share.phases[i];
        exists = exists && out < axis.out.value;
        inputs[i] = taps_of(axis, p.window.transposed, out).input;
        offset += inputs[i] * axis.x_stride;
        pixel += out * pixels;
        pixels *= axis.out.value;
    }
    start = {exists ? inputs[0] : FAR_OUTSIDE, inputs[1], inputs[2],
             offset + row * p.window.batch_stride};
    y_row = exists ? row * pixels + pixel + share.group * p.group_rows + share.split * p.split_rows
                   : NO_ROW;
}

DEVICE Term term_of(const gemm_args &p, const Share &share, uint32_t index) {
    bool exists = index < share.depth;
    index = exists ? index : 0;
    uint32_t channel = peel(index, p.inputs), tap = 0, taps = 1;
    uint32_t x_offset = channel * p.window.channel_stride;
    int distances[WINDOW_AXES];
#pragma unroll
    for (int i = WINDOW_AXES - 1; i >= 0; i--) {
        const window_axis &axis = p.window.axes[i];
        uint32_t j = i == 0 ? index : peel(index, p.axes[i].taps[share.more_taps[i]]);
        distances[i] = static_cast<int>(j) * axis.step;
        x_offset += distances[i] * axis.x_stride;
        tap += (share.first_taps[i] + j * axis.period.value) * taps;
        taps *= axis.kernel;
    }
    return {distances[0], distances[1], distances[2], x_offset, tap * p.w.tap + channel * p.w.in,
            exists};
}

/* Fills this thread's unit in each line that is its to fill. locate(line, offset) says where the
 * unit is in `data`, or returns false for zeros. Loads go in batches, to wait for them together. */
template <typename Unit, int Lines, typename T, typename Locate>
DEVICE void fill_tile(char *tile, const T *data, Locate locate) {
    constexpr bool CHUNKS = sizeof(Unit) == CHUNK_BYTES;
    constexpr int PER_LINE = GEMM_LINE_BYTES / sizeof(Unit), STEP = GEMM_THREADS / PER_LINE;
    constexpr int MOST = CHUNKS ? 4 : 8, BATCH = Lines / STEP < MOST ? Lines / STEP : MOST;
    static_assert(Lines % (BATCH * STEP) == 0, "the threads share the lines evenly");
    uint32_t byte = threadIdx.x % PER_LINE * sizeof(Unit);
#pragma unroll 1
    for (uint32_t first = 0; first < Lines; first += BATCH * STEP) {
        uint32_t line = first + threadIdx.x / PER_LINE, offsets[BATCH];
        bool wanted[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; i++)
            wanted[i] = locate(line + i * STEP, offsets[i]);
        if (CHUNKS && is_sm80_or_later()) {
#pragma unroll
            for (int i = 0; i < BATCH; i++)
                cp_async_16(tile + swizzled(line + i * STEP, byte),
                            data + (wanted[i] ? offsets[i] : 0), wanted[i]);
            continue;
        }
        Unit units[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; i++)
            units[i] = wanted[i] ? load_as<Unit>(data + offsets[i]) : Unit{};
#pragma unroll
        for (int i = 0; i < BATCH; i++)
            store_as(tile + swizzled(line + i * STEP, byte), units[i]);
    }
}

template <typename T, int Rows, int Columns> struct Gemm {
    static constexpr int LINE_TERMS = GEMM_LINE_BYTES / sizeof(T);
    static constexpr int STAGE_BYTES = (Rows + Columns) * GEMM_LINE_BYTES;
    static constexpr int PITCH = Columns + GEMM_RESULT_PADDING;
    static_assert(Rows <= GEMM_THREADS, "one thread notes each row");

    const gemm_args &p;
    Share share;
    const T *x, *w;

    static DEVICE RowStart *starts() {
        return reinterpret_cast<RowStart *>(shared_memory());
    }

    static DEVICE uint32_t *y_rows() {
        return reinterpret_cast<uint32_t *>(starts() + Rows);
    }

    static DEVICE char *stage(int index) {
        return shared_memory() + Rows * GEMM_ROW_BYTES + index * STAGE_BYTES;
    }

    template <typename Unit> DEVICE void load(char *tiles, uint32_t step) const {
        constexpr int UNIT_TERMS = sizeof(Unit) / sizeof(T);
        Term term = term_of(p, share, step * LINE_TERMS + threadIdx.x * UNIT_TERMS % LINE_TERMS);
        fill_tile<Unit, Rows>(tiles, x, [&](uint32_t line, uint32_t &offset) {
            RowStart start = load_as<RowStart>(starts() + line);
            offset = start.offset + term.x_offset;
            return term.exists && is_inside(p.window.axes[0], start.z + term.z) &&
                   is_inside(p.window.axes[1], start.y + term.y) &&
                   is_inside(p.window.axes[2], start.x + term.x);
        });
        fill_tile<Unit, Columns>(tiles + Rows * GEMM_LINE_BYTES, w,
                                 [&](uint32_t line, uint32_t &offset) {
                                     offset = (share.left + line) * p.w.out + term.w_offset;
                                     return term.exists && share.left + line < p.columns;
                                 });
    }

    /* From sm_80 on, copies run two steps ahead of the arithmetic. Before, there is one stage. */
    DEVICE void sum(TileProduct<T, Rows, Columns> &product) const {
        bool chunks = p.chunks && is_chunk_aligned(x) && is_chunk_aligned(w);
        int all_steps = static_cast<int>((share.depth + LINE_TERMS - 1) / LINE_TERMS);
        int each = static_cast<int>(divide(all_steps + p.splits.value - 1, p.splits));
        int first = static_cast<int>(share.split) * each, steps = min(each, all_steps - first);
        const int stages = is_sm80_or_later() ? GEMM_STAGES : 1;
        int filling = 0;
#pragma unroll 1
        for (int step = 1 - stages; step < steps; step++) {
            if (step >= 0) {
                if (is_sm80_or_later())
                    cp_async_wait<GEMM_STAGES - 2>();
                __syncthreads();
            }
            int ahead = step + stages - 1;
            if (ahead < steps && chunks)
                load<Chunk>(stage(filling), first + ahead);
            else if (ahead < steps)
                load<T>(stage(filling), first + ahead);
            if (is_sm80_or_later())
                cp_async_commit();
            else
                __syncthreads();
            filling = filling + 1 == stages ? 0 : filling + 1;
            if (step >= 0) /* the stage to fill next is the oldest */
                product.add(stage(filling), stage(filling) + Rows * GEMM_LINE_BYTES);
        }
    }

    DEVICE void finish_tile(const float *result) const {
        constexpr int OCTETS = Columns / OCTET;
#pragma unroll 1
        for (uint32_t i = threadIdx.x; i < Rows * OCTETS; i += GEMM_THREADS) {
            uint32_t row = p.rows_inner ? i % Rows : i / OCTETS;
            uint32_t across = (p.rows_inner ? i / Rows : i % OCTETS) * OCTET;
            uint32_t column = share.left + across;
            if (y_rows()[row] == NO_ROW || column >= p.columns)
                continue;
            Site site = {y_rows()[row], share.group * p.group_channels + column,
                         min(p.columns - column, uint32_t{OCTET})};
            finish(p.data, p.chain, site, widen(load_raw(result + row * PITCH + across)));
        }
    }

    static DEVICE void run(const gemm_args &p) {
        Share share = share_of(p, Rows, Columns);
        const Gemm gemm = {
            p, share, static_cast<const T *>(p.data[SLOT_X]) + map_index(p.x_groups, share.group),
            static_cast<const T *>(p.data[SLOT_W]) + map_index(p.w_groups, share.group)};
        if (threadIdx.x < Rows)
            note_row(p, share, share.top + threadIdx.x, starts()[threadIdx.x],
                     y_rows()[threadIdx.x]);
        __syncthreads();
        TileProduct<T, Rows, Columns> product;
        gemm.sum(product);
        __syncthreads();
        float *result = reinterpret_cast<float *>(stage(0));
        product.store(result, PITCH);
        __syncthreads();
        gemm.finish_tile(result);
    }
};

#define GEMM_KERNEL(T, name, rows, columns, blocks)                                                \
    KERNEL(name, gemm_args, GEMM_THREADS, blocks) {                                                \
        Gemm<T, rows, columns>::run(p);                                                            \
    }
#define GEMM_F16_KERNEL(...) GEMM_KERNEL(half, __VA_ARGS__)
#define GEMM_F32_KERNEL(...) GEMM_KERNEL(float, __VA_ARGS__)

GEMM_F16_TILES(GEMM_F16_KERNEL)
GEMM_F32_TILES(GEMM_F32_KERNEL)
