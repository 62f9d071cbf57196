/* Panel and depthwise products: a tile of rows by vectors stays in registers for a whole sum. */
#include "finish.h"

enum {
    PANEL_VECTORS = VEC_REGISTERS / 8,
    PANEL_ROWS = 6,
    MAX_VECTORS = VEC_REGISTERS == 16 ? 3 : 4,
    MAX_ROWS = 8
};

/* The rows of a tile: as many as the registers hold beside one row of weights. */
#define TILE_ROWS(vectors)                                                                         \
    ((vectors) == PANEL_VECTORS ? PANEL_ROWS : (vectors) > PANEL_VECTORS ? 4 : MAX_ROWS)

/* One sweep over the rows, with some of the spans. */
typedef struct pass {
    const simd_product *product;
    const product_span *spans, *spans_end;
    const float *weights;
    product_finish finish;
    bool adds; /* to what an earlier pass stored */
    uintptr_t fetch;
    size_t fetch_step; /* bytes for each term of each tile */
} pass;

typedef vec tile[MAX_ROWS][MAX_VECTORS];

/* For what is rare: adding to the output, and a last vector that is not whole. */
static __attribute__((noinline)) void store_slowly(const pass *sweep, tile sums, size_t first_row,
                                                   size_t rows) {
    const simd_product *product = sweep->product;
    const product_finish finish = sweep->finish;
    const size_t columns = product->columns;
    rows = simd_min(rows, product->rows - first_row);
    for (size_t column = 0; column < columns; column += VEC_LANES)
        for (size_t row = 0; row < rows; row++) {
            float *out = product->out + product->out_rows[first_row + row] + column;
            vec sum = sums[row][column / VEC_LANES];
            if (sweep->adds)
                sum += vec_load_upto(out, columns - column);
            vec_store_upto(out, vec_finish(sum, &finish, column), columns - column);
        }
}

#define EACH_VECTOR VEC_UNROLL for (int v = 0; v < vectors; v++)
#define EACH_ROW VEC_UNROLL for (int r = 0; r < rows; r++)

/* A tile that hangs over the last row repeats it. */
VEC_INLINE size_t row_index(const simd_product *product, size_t row, bool may_overhang) {
    return may_overhang ? simd_min(row, product->rows - 1) : row;
}

VEC_INLINE void store_tile(const pass *sweep, tile sums, size_t row, int rows, int vectors,
                           bool may_overhang) {
    const simd_product *product = sweep->product;
    if (sweep->adds || product->columns % VEC_LANES) {
        tile spilled;
        EACH_ROW EACH_VECTOR spilled[r][v] = sums[r][v];
        store_slowly(sweep, spilled, row, rows);
        return;
    }
    if (sweep->finish.slope)
        EACH_VECTOR {
            vec slope = vec_load(sweep->finish.slope + v * VEC_LANES);
            EACH_ROW sums[r][v] = vec_leak(sums[r][v], slope);
        }
    if (sweep->finish.has_low)
        EACH_ROW EACH_VECTOR sums[r][v] = vec_max(vec_set(sweep->finish.low), sums[r][v]);
    if (sweep->finish.has_high)
        EACH_ROW EACH_VECTOR sums[r][v] = vec_min(vec_set(sweep->finish.high), sums[r][v]);
    EACH_ROW {
        float *out = product->out + product->out_rows[row_index(product, row + r, may_overhang)];
        EACH_VECTOR vec_store(out + v * VEC_LANES, sums[r][v]);
    }
}

VEC_INLINE void add_terms(pass *sweep, tile sums, const float *in[MAX_ROWS], int rows,
                          int vectors) {
    const float *weights = sweep->weights;
    uintptr_t fetch = sweep->fetch;
    const size_t fetch_step = sweep->fetch_step;
    for (const product_span *span = sweep->spans; span < sweep->spans_end; span++) {
        ptrdiff_t term = span->begin;
        do {
            vec weight[MAX_VECTORS];
            EACH_VECTOR weight[v] = vec_load(weights + v * VEC_LANES);
            __builtin_prefetch((const void *)fetch, 0, 2);
            EACH_ROW {
                vec x = vec_set(in[r][term]);
                EACH_VECTOR sums[r][v] = vec_fma(x, weight[v], sums[r][v]);
            }
            weights += vectors * VEC_LANES;
            fetch += fetch_step;
        } while (++term < span->end);
    }
    sweep->fetch = fetch;
}

VEC_INLINE void add_depthwise_terms(const pass *sweep, tile sums, const float *in[MAX_ROWS],
                                    int rows, int vectors) {
    const float *weights = sweep->weights;
    for (const product_span *span = sweep->spans; span < sweep->spans_end; span++) {
        EACH_VECTOR {
            vec weight = vec_load(weights + v * VEC_LANES);
            EACH_ROW {
                vec x = vec_load(in[r] + span->begin + v * VEC_LANES);
                sums[r][v] = vec_fma(x, weight, sums[r][v]);
            }
        }
        weights += vectors * VEC_LANES;
    }
}

VEC_INLINE void run_tiles(pass *sweep, size_t row, size_t end, int rows, int vectors,
                          bool depthwise) {
    const simd_product *product = sweep->product;
    const bool may_overhang = depthwise || vectors != PANEL_VECTORS;
    for (; row < end; row += rows) {
        tile sums;
        const float *in[MAX_ROWS];
        EACH_ROW in[r] = product->in + product->in_rows[row_index(product, row + r, may_overhang)];
        EACH_VECTOR {
            const float *bias = sweep->finish.bias;
            vec start = bias ? vec_load(bias + v * VEC_LANES) : vec_zero();
            EACH_ROW sums[r][v] = start;
        }
        if (depthwise)
            add_depthwise_terms(sweep, sums, in, rows, vectors);
        else
            add_terms(sweep, sums, in, rows, vectors);
        store_tile(sweep, sums, row, rows, vectors, may_overhang);
    }
}

typedef void tiles_fn(pass *sweep, size_t row, size_t end);

#define TILES(name, rows, vectors, depthwise)                                                      \
    static void name(pass *sweep, size_t row, size_t end) {                                        \
        run_tiles(sweep, row, end, rows, vectors, depthwise);                                      \
    }

TILES(panel_1, 1, PANEL_VECTORS, false)
TILES(panel_2, 2, PANEL_VECTORS, false)
TILES(panel_3, 3, PANEL_VECTORS, false)
TILES(panel_4, 4, PANEL_VECTORS, false)
TILES(panel_5, 5, PANEL_VECTORS, false)
TILES(wide_1, TILE_ROWS(1), 1, false)
TILES(wide_2, TILE_ROWS(2), 2, false)
TILES(wide_3, TILE_ROWS(3), 3, false)
TILES(depthwise_1, TILE_ROWS(1), 1, true)
TILES(depthwise_2, TILE_ROWS(2), 2, true)
TILES(depthwise_3, TILE_ROWS(3), 3, true)
#if VEC_REGISTERS == 16
static tiles_fn *const by_width[2][MAX_VECTORS] = {{wide_1, wide_2, wide_3},
                                                   {depthwise_1, depthwise_2, depthwise_3}};
static tiles_fn *const by_height[] = {panel_1, panel_2, panel_3, panel_4, panel_5, wide_2};
#else
TILES(wide_4, TILE_ROWS(4), 4, false)
TILES(depthwise_4, TILE_ROWS(4), 4, true)
static tiles_fn *const by_width[2][MAX_VECTORS] = {
    {wide_1, wide_2, wide_3, wide_4}, {depthwise_1, depthwise_2, depthwise_3, depthwise_4}};
static tiles_fn *const by_height[] = {panel_1, panel_2, panel_3, panel_4, panel_5, wide_4};
#endif

static void run_pass(pass *sweep, size_t vectors, bool depthwise) {
    const uint32_t rows = (uint32_t)sweep->product->rows;
    const uint32_t tiles = (rows + TILE_ROWS(vectors) - 1) / TILE_ROWS(vectors);
    if (sweep->fetch)
        sweep->fetch_step = ((uint32_t)(vectors * sizeof(vec)) + tiles - 1) / tiles;
    else
        sweep->fetch = (uintptr_t)sweep->weights;
    if (depthwise || vectors != PANEL_VECTORS) {
        by_width[depthwise][vectors - 1](sweep, 0, rows);
        return;
    }
    /* Tiles of nearly equal height, since a short one cannot keep the multipliers busy. */
    const uint32_t height = rows / tiles;
    const uint32_t taller_rows = rows % tiles * (height + 1);
    if (taller_rows)
        by_height[height](sweep, 0, taller_rows);
    by_height[height - 1](sweep, taller_rows, rows);
}

static void multiply(const simd_product *product, bool depthwise) {
    const size_t vectors = simd_divide_up(product->columns, VEC_LANES);
    const product_span *end = product->spans + product->span_count;
    pass sweep = {.product = product, .spans = product->spans, .weights = product->weights};
    sweep.finish.bias = product->finish.bias;
    for (;;) {
        ptrdiff_t depth = 0;
        const product_span *span = sweep.spans;
        for (; span < end && depth + span->end - span->begin <= PRODUCT_MAX_DEPTH; span++)
            depth += span->end - span->begin;
        const float *after = sweep.weights + depth * vectors * VEC_LANES;
        if (span == end) {
            const float *bias = sweep.finish.bias;
            sweep.finish = product->finish;
            sweep.finish.bias = bias;
        }
        sweep.spans_end = span;
        sweep.fetch = (uintptr_t)(span == end ? product->next_weights : after);
        sweep.fetch_step = 0;
        run_pass(&sweep, vectors, depthwise);
        if (span == end)
            return;
        sweep.spans = span;
        sweep.weights = after;
        sweep.finish.bias = NULL;
        sweep.adds = true;
    }
}

static void multiply_panel(const simd_product *product) {
    multiply(product, false);
}

static void multiply_depthwise(const simd_product *product) {
    multiply(product, true);
}

const simd_product_kernels SIMD_NAME(simd_product_kernels) = {
    PANEL_VECTORS, MAX_VECTORS, {multiply_panel, multiply_depthwise, SIMD_NAME(simd_multiply_dot)}};
