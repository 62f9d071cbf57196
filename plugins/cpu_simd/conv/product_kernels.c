/* Panel and depthwise products: a tile of rows by vectors stays in registers for a whole sum. */
#include "finish.h"

enum {
    PANEL_VECTORS = VEC_REGISTERS / 8,
    PANEL_ROWS = 6,
    MAX_VECTORS = VEC_REGISTERS == 16 ? 3 : 4,
    MAX_ROWS = 8,
    UNROLLED_TERMS = 4,
    SMALL_ROWS = 3, /* up to so many rows widen small weights in registers, each for itself */
    ROW_SUMS = 8    /* that one row keeps going, to hide the latency of each */
};

/* The rows of a tile: as many as the registers hold beside one row of weights. */
#define TILE_ROWS(vectors)                                                                         \
    ((vectors) == PANEL_VECTORS ? PANEL_ROWS : (vectors) > PANEL_VECTORS ? 4 : MAX_ROWS)

/* One sweep over the rows, with some of the spans. */
typedef struct pass {
    simd_product product;
    const product_span *spans_end;
    bool adds;         /* to what an earlier pass stored */
    size_t last_lanes; /* columns in the last vector */
    bool activates;
    uintptr_t fetch;
    size_t fetch_step;     /* bytes for each term of each tile */
    size_t far_row_floats; /* from one row to the next, if their spans lie far apart; otherwise 0 */
} pass;

typedef vec tile[MAX_ROWS][MAX_VECTORS];

static __attribute__((noinline)) void add_to_stored(const pass *sweep, tile sums, size_t first_row,
                                                    size_t rows) {
    const simd_product *product = &sweep->product;
    const product_finish finish = product->finish;
    const size_t columns = product->columns;
    rows = simd_min(rows, product->rows - first_row);
    for (size_t column = 0; column < columns; column += VEC_LANES)
        for (size_t row = 0; row < rows; row++) {
            float *out = product->out + product->out_rows[first_row + row] + column;
            vec sum = sums[row][column / VEC_LANES] + vec_load_upto(out, columns - column);
            vec_store_upto(out, vec_finish(sum, &finish, column), columns - column);
        }
}

#define EACH_VECTOR VEC_UNROLL for (int v = 0; v < vectors; v++)
#define EACH_ROW VEC_UNROLL for (int r = 0; r < rows; r++)

/* A tile that hangs over the last row repeats it. */
VEC_INLINE void find_rows(ptrdiff_t offsets[MAX_ROWS], const ptrdiff_t *table, size_t row,
                          size_t end, int rows, bool may_overhang) {
    table += row;
    VEC_HIDE(table);
    EACH_ROW offsets[r] = table[may_overhang ? simd_min(r, end - row - 1) : (size_t)r];
}

VEC_INLINE void activate_tile(const product_finish *finish, tile sums, int rows, int vectors) {
    if (finish->slope)
        EACH_VECTOR {
            vec slope = vec_load(finish->slope + v * VEC_LANES);
            EACH_ROW sums[r][v] = vec_leak(sums[r][v], slope);
        }
    if (finish->has_low)
        EACH_ROW EACH_VECTOR sums[r][v] = vec_max(vec_set(finish->low), sums[r][v]);
    if (finish->has_high)
        EACH_ROW EACH_VECTOR sums[r][v] = vec_min(vec_set(finish->high), sums[r][v]);
}

VEC_INLINE void store_tile(const pass *sweep, tile sums, size_t row, int rows, int vectors,
                           bool may_overhang) {
    const simd_product *product = &sweep->product;
    if (__builtin_expect(sweep->adds, 0)) {
        tile spilled;
        EACH_ROW EACH_VECTOR spilled[r][v] = sums[r][v];
        add_to_stored(sweep, spilled, row, rows);
        return;
    }
    if (sweep->activates)
        activate_tile(&product->finish, sums, rows, vectors);
    ptrdiff_t offsets[MAX_ROWS];
    float *out = product->out;
    find_rows(offsets, product->out_rows, row, product->rows, rows, may_overhang);
    const size_t last_lanes = sweep->last_lanes;
    if (__builtin_expect(last_lanes == VEC_LANES, 1))
        EACH_ROW EACH_VECTOR vec_store(out + offsets[r] + v * VEC_LANES, sums[r][v]);
    else
        EACH_ROW EACH_VECTOR vec_store_upto(out + offsets[r] + v * VEC_LANES, sums[r][v],
                                            v + 1 < vectors ? VEC_LANES : last_lanes % VEC_LANES);
}

VEC_INLINE void add_term(tile sums, const float *in[MAX_ROWS], ptrdiff_t term, const float *weights,
                         int rows, int vectors) {
    vec weight[MAX_VECTORS];
    EACH_VECTOR weight[v] = vec_load(weights + v * VEC_LANES);
    EACH_ROW {
        vec x = vec_set(in[r][term]);
        EACH_VECTOR sums[r][v] = vec_accumulate(x, weight[v], sums[r][v]);
    }
}

/* Taps that lie far apart, as in a long history, are more streams than the processor follows. */
VEC_INLINE void fetch_next_rows(const pass *sweep, const float *last_row, int rows) {
    const uintptr_t next = (uintptr_t)last_row + sweep->far_row_floats * sizeof(float);
    for (size_t at = 0; at < rows * sweep->far_row_floats; at += LINE_FLOATS)
        __builtin_prefetch((const void *)(next + at * sizeof(float)), 0, 2);
}

VEC_INLINE void add_terms(pass *sweep, tile sums, const float *in[MAX_ROWS], int rows,
                          int vectors) {
    const float *weights = sweep->product.weights;
    const product_span *span = sweep->product.spans;
    uintptr_t fetch = sweep->fetch;
    const size_t fetch_step = sweep->fetch_step;
    for (; span < sweep->spans_end; span++) {
        ptrdiff_t term = span->begin;
        if (__builtin_expect(sweep->far_row_floats, 0))
            fetch_next_rows(sweep, in[rows - 1] + term, rows);
        /* Fewer instructions for each product, where one fetch for several terms is enough. */
        if (fetch_step * UNROLLED_TERMS <= LINE_FLOATS * sizeof(float))
            for (; term + UNROLLED_TERMS <= span->end; term += UNROLLED_TERMS) {
                VEC_HIDE(term);
                VEC_UNROLL
                for (int i = 0; i < UNROLLED_TERMS; i++)
                    add_term(sums, in, term + i, weights + i * vectors * VEC_LANES, rows, vectors);
                __builtin_prefetch((const void *)fetch, 0, 2);
                weights += UNROLLED_TERMS * vectors * VEC_LANES;
                fetch += UNROLLED_TERMS * fetch_step;
            }
        for (; term < span->end; term++) {
            add_term(sums, in, term, weights, rows, vectors);
            __builtin_prefetch((const void *)fetch, 0, 2);
            weights += vectors * VEC_LANES;
            fetch += fetch_step;
            VEC_HIDE(weights);
            VEC_HIDE(fetch);
        }
    }
    sweep->fetch = fetch;
}

VEC_INLINE void add_depthwise_terms(const pass *sweep, tile sums, const float *in[MAX_ROWS],
                                    int rows, int vectors) {
    const float *weights = sweep->product.weights;
    for (const product_span *span = sweep->product.spans; span < sweep->spans_end; span++) {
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
    const simd_product *product = &sweep->product;
    const bool may_overhang = depthwise || vectors != PANEL_VECTORS;
    for (; row < end; row += rows) {
        tile sums;
        ptrdiff_t offsets[MAX_ROWS];
        const float *in[MAX_ROWS];
        VEC_HIDE(row);
        find_rows(offsets, product->in_rows, row, end, rows, may_overhang);
        EACH_ROW {
            in[r] = product->in + offsets[r];
            VEC_HIDE(in[r]);
        }
        EACH_VECTOR {
            vec start = vec_load(product->finish.bias + v * VEC_LANES);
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

VEC_INLINE vec load_small(const void *values, size_t at, bool half) {
    return half ? vec_load_f16((const uint16_t *)values + at)
                : vec_load_bytes((const int8_t *)values + at, true);
}

VEC_INLINE void widen_as(small_panel panel, size_t terms, size_t vectors, bool half) {
    for (size_t term = 0, at = 0; term < terms; term++)
        for (size_t column = 0; column < vectors * VEC_LANES; column += VEC_LANES, at += VEC_LANES)
            vec_store(panel.scratch + at,
                      (load_small(panel.values, at, half) - vec_load(panel.zeros + column)) *
                          vec_load(panel.scales + column));
}

static void widen(const small_panel *panel, size_t terms, size_t vectors) {
    if (panel->dtype == GRAFT_F16)
        widen_as(*panel, terms, vectors, true);
    else
        widen_as(*panel, terms, vectors, false);
}

/* The scales are applied once, to the sums. */
VEC_INLINE void run_small_row(const pass *sweep, size_t row, int vectors, bool half) {
    const simd_product *product = &sweep->product;
    const small_panel panel = product->small;
    const float *in = product->in + product->in_rows[row];
    tile sums;
    vec zeros[MAX_VECTORS];
    EACH_VECTOR {
        sums[0][v] = vec_zero();
        zeros[v] = vec_load(panel.zeros + v * VEC_LANES);
    }
    size_t at = 0;
    for (const product_span *span = product->spans; span < sweep->spans_end; span++)
        for (ptrdiff_t term = span->begin; term < span->end; term++, at += vectors * VEC_LANES)
            EACH_VECTOR sums[0][v] =
                vec_fma(vec_set(in[term]),
                        load_small(panel.values, at + v * VEC_LANES, half) - zeros[v], sums[0][v]);
    EACH_VECTOR sums[0][v] = vec_fma(sums[0][v], vec_load(panel.scales + v * VEC_LANES),
                                     vec_load(product->finish.bias + v * VEC_LANES));
    store_tile(sweep, sums, row, 1, vectors, false);
}

static void run_small_rows(const pass *sweep, size_t vectors) {
#define SMALL_ROW(count)                                                                           \
    (half ? run_small_row(sweep, row, count, true) : run_small_row(sweep, row, count, false))
    const bool half = sweep->product.small.dtype == GRAFT_F16;
    for (size_t row = 0; row < sweep->product.rows; row++)
        if (vectors == MAX_VECTORS)
            SMALL_ROW(MAX_VECTORS);
        else if (vectors == 1)
            SMALL_ROW(1);
        else if (vectors == 2)
            SMALL_ROW(2);
        else
            SMALL_ROW(3);
}

static void run_pass(pass *sweep, size_t vectors, bool depthwise) {
    static const float no_bias[PRODUCT_MAX_PANEL];
    product_finish *finish = &sweep->product.finish;
    const bool whole_panel = vectors == PANEL_VECTORS;
    const uint32_t rows = (uint32_t)sweep->product.rows;
    const uint32_t tiles = whole_panel ? (rows + PANEL_ROWS - 1) / PANEL_ROWS
                                       : (rows + TILE_ROWS(vectors) - 1) / TILE_ROWS(vectors);
    sweep->fetch = (uintptr_t)sweep->product.next_weights;
    sweep->fetch_step = sweep->fetch ? ((uint32_t)(vectors * sizeof(vec)) + tiles - 1) / tiles : 0;
    sweep->fetch = sweep->fetch ? sweep->fetch : (uintptr_t)no_bias;
    sweep->last_lanes = sweep->product.columns - (vectors - 1) * VEC_LANES;
    sweep->activates = finish->slope || finish->has_low || finish->has_high;
    finish->bias = finish->bias && !sweep->adds ? finish->bias : no_bias;
    if (sweep->product.small.values) {
        run_small_rows(sweep, vectors);
        return;
    }
    if (depthwise || !whole_panel) {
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

/* Gives a pass its small weights, as floats if it has many rows. Returns the next pass's. */
static const char *take_small(simd_product *product, const char *values, size_t terms,
                              size_t vectors) {
    small_panel *panel = &product->small;
    panel->values = values;
    if (product->rows > SMALL_ROWS) {
        widen(panel, terms, vectors);
        product->weights = panel->scratch;
        panel->values = NULL;
    }
    return values + terms * vectors * VEC_LANES * graft_dtype_size(panel->dtype);
}

static size_t far_row_floats(const simd_product *product) {
    enum { FAR_FLOATS = 1 << 17, MOST_ROW_FLOATS = 8 * LINE_FLOATS };
    if (product->span_count < 2 || product->rows < 2 ||
        product->spans[product->span_count - 1].begin - product->spans->begin < FAR_FLOATS)
        return 0;
    const ptrdiff_t step = product->in_rows[1] - product->in_rows[0];
    return step == product->spans->end - product->spans->begin && step <= MOST_ROW_FLOATS
               ? (size_t)step
               : 0;
}

static void multiply(const simd_product *product, bool depthwise) {
    const size_t vectors = simd_divide_up(product->columns, VEC_LANES);
    const product_span *end = product->spans + product->span_count;
    const product_span *span = product->spans;
    const float *weights = product->weights;
    const char *small = product->small.values;
    do {
        pass sweep;
        sweep.product = *product;
        sweep.product.spans = span;
        sweep.product.weights = weights;
        sweep.adds = span != product->spans;
        sweep.far_row_floats = far_row_floats(product);
        ptrdiff_t depth = 0;
        for (; span < end && depth + span->end - span->begin <= (ptrdiff_t)product->most_terms;
             span++)
            depth += span->end - span->begin;
        if (small)
            small = take_small(&sweep.product, small, (size_t)depth, vectors);
        else
            weights += depth * (ptrdiff_t)(vectors * VEC_LANES);
        sweep.spans_end = span;
        if (span < end) {
            sweep.product.finish = (product_finish){.bias = product->finish.bias};
            sweep.product.next_weights = small ? NULL : weights;
        }
        run_pass(&sweep, vectors, depthwise);
    } while (span < end);
}

static void multiply_panel(const simd_product *product) {
    multiply(product, false);
}

static void multiply_depthwise(const simd_product *product) {
    if (!SIMD_NAME(simd_try_sliding)(product))
        multiply(product, true);
}

/* With fewer panels than give ROW_SUMS, the terms take turns among the sums. */
VEC_INLINE void row_times_panels(const float *in, size_t terms, const float *weights, int panels,
                                 float *out) {
    enum { WIDTH = PANEL_VECTORS * VEC_LANES };
    const int vectors = panels * PANEL_VECTORS, rows = ROW_SUMS / vectors;
    vec sums[ROW_SUMS];
    EACH_ROW EACH_VECTOR sums[r * vectors + v] = vec_zero();
#define ADD_TERM(turn)                                                                             \
    EACH_VECTOR sums[(turn)*vectors + v] =                                                         \
        vec_fma(vec_set(in[term + (turn)]),                                                        \
                vec_load(weights + (v / PANEL_VECTORS * terms + term + (turn)) * WIDTH +           \
                         v % PANEL_VECTORS * VEC_LANES),                                           \
                sums[(turn)*vectors + v])
    size_t term = 0;
    for (; term + rows <= terms; term += rows)
        EACH_ROW ADD_TERM(r);
    for (; term < terms; term++)
        ADD_TERM(0);
    EACH_VECTOR {
        EACH_ROW sums[v] += r ? sums[r * vectors + v] : -vec_zero();
        vec_store(out + v * VEC_LANES, sums[v]);
    }
}

static void multiply_row(const float *in, size_t terms, const float *weights, size_t panels,
                         float *out) {
    enum { WIDTH = PANEL_VECTORS * VEC_LANES, MOST = ROW_SUMS / PANEL_VECTORS };
    size_t i = 0;
    for (; i + MOST <= panels; i += MOST)
        row_times_panels(in, terms, weights + i * terms * WIDTH, MOST, out + i * WIDTH);
    for (; i < panels; i++)
        row_times_panels(in, terms, weights + i * terms * WIDTH, 1, out + i * WIDTH);
}

const simd_product_kernels SIMD_NAME(simd_product_kernels) = {
    PANEL_VECTORS,
    MAX_VECTORS,
    {multiply_panel, multiply_depthwise, SIMD_NAME(simd_multiply_dot)},
    multiply_row};
