/* Panel and depthwise products: a tile of rows by vectors stays in registers for a whole sum. */
#define VEC_MANY_TILES
#include "finish.h"

enum {
    PANEL_VECTORS = VEC_REGISTERS / 8,
    MAX_VECTORS = VEC_REGISTERS == 16 ? 3 : 4,
    MAX_ROWS = 8,
    UNROLLED_TERMS = 4,
    SMALL_ROWS = 3, /* up to so many rows widen small weights in registers, each for itself */
    ROW_SUMS = 8    /* that one row keeps going, to hide the latency of each */
};

/* The most rows of a tile: enough to hide the latency of its sums, within the registers. */
#define TILE_ROWS(vectors) ((vectors) == 1 ? MAX_ROWS : (vectors) > PANEL_VECTORS ? 4 : 6)

/* Likewise in a paired product, which holds three rows of weights. */
#define PAIRED_TILE_ROWS(vectors) ((vectors) == 2 ? MAX_ROWS : 5)

/* The finishes that have code of their own in each tile. */
typedef enum tile_end { END_STORE, END_CLAMP, END_ADD, END_LEAK, END_HARD_SWISH, END_ANY } tile_end;

/* One sweep over the rows, with some of the spans. */
typedef struct pass {
    const simd_product *product;
    const product_span *spans, *spans_end;
    const float *weights;
    size_t weight_step;    /* of a depthwise product */
    size_t first_column;   /* of the tile */
    size_t last_lanes;     /* columns in its last vector */
    product_finish finish; /* from that column on; it has a bias */
    tile_end end;
    size_t held_terms; /* in a paired product; otherwise 0 */
    uintptr_t fetch;
    size_t fetch_step;     /* bytes for each term of each tile */
    size_t far_row_floats; /* from one row to the next, if their spans lie far apart; otherwise 0 */
} pass;

typedef vec tile[MAX_ROWS][MAX_VECTORS];

static __attribute__((noinline)) void end_any_tile(const pass *sweep, tile sums, size_t first_row,
                                                   size_t rows, size_t vectors) {
    const product_finish finish = sweep->finish;
    const ptrdiff_t *offsets = sweep->product->out_rows + first_row;
    for (size_t v = 0; v < vectors; v++) {
        const size_t lanes = v + 1 < vectors ? VEC_LANES : sweep->last_lanes;
        float *column = sweep->product->out + sweep->first_column + v * VEC_LANES;
        for (size_t row = 0; row < rows; row++) {
            vec sum = sums[row][v];
            if (finish.adds)
                sum += vec_load_upto(finish_addend(&finish, column + offsets[row]), lanes);
            vec_finish_all(&sum, 1, &finish, v * VEC_LANES);
            vec_store_upto(column + offsets[row], sum, lanes);
        }
    }
}

static tile_end choose_end(const product_finish *finish, size_t last_lanes) {
    const bool clamps = finish->has_low || finish->has_high;
    if ((!VEC_HAS_MASKS && last_lanes < VEC_LANES) ||
        ((finish->slope || finish->hard_swish) && (finish->adds || clamps)))
        return END_ANY;
    if (finish->slope || finish->hard_swish)
        return finish->slope ? END_LEAK : END_HARD_SWISH;
    return finish->adds ? END_ADD : clamps ? END_CLAMP : END_STORE;
}

#define EACH_VECTOR VEC_UNROLL for (int v = 0; v < vectors; v++)
#define EACH_ROW VEC_UNROLL for (int r = 0; r < rows; r++)

/* Each sum is stored as soon as it is done. A burst of stores would hold up the next tile. */
VEC_INLINE void end_tile_as(tile_end end, const pass *sweep, tile sums, size_t row, int rows,
                            int vectors) {
    const product_finish finish = sweep->finish;
    const vec low = vec_set(finish.low), high = vec_set(finish.high);
    const ptrdiff_t *offsets = sweep->product->out_rows + row;
    const size_t last_lanes = sweep->last_lanes;
    float *first = sweep->product->out + sweep->first_column;
    EACH_ROW {
        float *out = first + offsets[r];
        VEC_HIDE(out);
        EACH_VECTOR {
            const bool last = v + 1 == vectors;
            const float *addend = finish_addend(&finish, out) + v * VEC_LANES;
            vec x = sums[r][v];
            if (end == END_ADD)
                x += last ? vec_load_masked(addend, last_lanes) : vec_load(addend);
            if (end == END_ADD || end == END_CLAMP)
                x = vec_clamp(x, low, high);
            if (end == END_LEAK)
                x = vec_leak(x, vec_load(finish.slope + v * VEC_LANES));
            if (end == END_HARD_SWISH)
                x = vec_hard_swish(x);
            if (last)
                vec_store_masked(out + v * VEC_LANES, x, last_lanes);
            else
                vec_store(out + v * VEC_LANES, x);
        }
    }
}

VEC_INLINE void spill_tile(const pass *sweep, tile sums, size_t row, int rows, int vectors) {
    tile spilled;
    EACH_ROW EACH_VECTOR spilled[r][v] = sums[r][v];
    end_any_tile(sweep, spilled, row, rows, vectors);
}

/* Rare tiles have no code of their own for the rarer finishes. */
VEC_INLINE void end_tile(const pass *sweep, tile sums, size_t row, int rows, int vectors,
                         bool rare) {
    if (sweep->end == END_CLAMP || (rare && sweep->end == END_STORE))
        end_tile_as(END_CLAMP, sweep, sums, row, rows, vectors);
    else if (!rare && sweep->end == END_STORE)
        end_tile_as(END_STORE, sweep, sums, row, rows, vectors);
    else if (!rare && sweep->end == END_ADD)
        end_tile_as(END_ADD, sweep, sums, row, rows, vectors);
    else if (!rare && sweep->end == END_LEAK)
        end_tile_as(END_LEAK, sweep, sums, row, rows, vectors);
    else if (!rare && sweep->end == END_HARD_SWISH)
        end_tile_as(END_HARD_SWISH, sweep, sums, row, rows, vectors);
    else
        spill_tile(sweep, sums, row, rows, vectors);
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
static __attribute__((noinline)) void fetch_next_rows(const pass *sweep, size_t last_row,
                                                      size_t rows) {
    const float *next = sweep->product->in + sweep->product->in_rows[last_row];
    for (const product_span *span = sweep->spans; span < sweep->spans_end; span++) {
        const uintptr_t first =
            (uintptr_t)(next + span->begin) + sweep->far_row_floats * sizeof(float);
        for (size_t at = 0; at < rows * sweep->far_row_floats; at += LINE_FLOATS)
            __builtin_prefetch((const void *)(first + at * sizeof(float)), 0, 2);
    }
}

VEC_INLINE void add_terms(pass *sweep, tile sums, const float *in[MAX_ROWS], int rows,
                          int vectors) {
    /* Processors with the widest vectors have instructions to spare, unless the tile is narrow. */
    const bool unrolls =
        !VEC_IS_FALLBACK && rows + 2 >= TILE_ROWS(vectors) && (VEC_LANES < 16 || vectors == 1);
    const float *weights = sweep->weights;
    uintptr_t fetch = sweep->fetch;
    const size_t fetch_step = sweep->fetch_step;
    for (const product_span *span = sweep->spans; span < sweep->spans_end; span++) {
        ptrdiff_t term = span->begin;
        const ptrdiff_t end = span->end;
        weights += span->skipped * (size_t)vectors * VEC_LANES;
        if (unrolls && fetch_step * UNROLLED_TERMS <= LINE_FLOATS * sizeof(float))
            for (; term + UNROLLED_TERMS <= end; term += UNROLLED_TERMS) {
                VEC_HIDE(term);
                VEC_UNROLL
                for (int i = 0; i < UNROLLED_TERMS; i++)
                    add_term(sums, in, term + i, weights + i * vectors * VEC_LANES, rows, vectors);
                __builtin_prefetch((const void *)fetch, 0, 2);
                weights += UNROLLED_TERMS * vectors * VEC_LANES;
                fetch += UNROLLED_TERMS * fetch_step;
            }
        for (; term < end; term++) {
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

/* Each row's single term comes two rows after its pair, by when that has been added. */
VEC_INLINE void add_three_terms(tile sums, const float *in[MAX_ROWS], ptrdiff_t term,
                                const float *weights, int rows, int vectors) {
    enum { LAG = 2 };
    vec weight[3][MAX_VECTORS];
    VEC_UNROLL
    for (int i = 0; i < 3; i++)
        EACH_VECTOR {
            weight[i][v] = vec_load(weights + (i * vectors + v) * VEC_LANES);
            VEC_KEEP(weight[i][v]);
        }
    VEC_UNROLL
    for (int r = 0; r < rows + LAG; r++) {
        if (r < rows) {
            const vec x = vec_set(in[r][term]), y = vec_set(in[r][term + 1]);
            EACH_VECTOR sums[r][v] = vec_accumulate(vec_add_now(x, weight[1][v]),
                                                    vec_add_now(y, weight[0][v]), sums[r][v]);
        }
        if (r >= LAG) {
            const vec x = vec_set(in[r - LAG][term + 2]);
            EACH_VECTOR sums[r - LAG][v] = vec_accumulate(x, weight[2][v], sums[r - LAG][v]);
        }
    }
}

/* A pass has one span, which begins at a multiple of three. */
VEC_INLINE void sum_paired_terms(pass *sweep, tile sums, const float *in[MAX_ROWS], int rows,
                                 int vectors) {
    const product_pairing *pairing = &sweep->product->pairing;
    const float *weights = sweep->weights;
    const size_t held = sweep->held_terms;
    /* A narrow tile fetches once in a turn, and would skip lines with a longer step. */
    const size_t fetch_step = simd_min(3 * sweep->fetch_step, vectors > 2 ? SIZE_MAX : sizeof(vec));
    const ptrdiff_t end = sweep->spans->end;
    ptrdiff_t term = sweep->spans->begin;
    uintptr_t fetch = sweep->fetch;
    if (term == 0)
        EACH_VECTOR {
            const vec pairs = -vec_load(pairing->pairs + v * VEC_LANES);
            EACH_ROW sums[r][v] = pairs - in[r][held + HELD_PAIRS];
        }
    else
        EACH_ROW EACH_VECTOR sums[r][v] = vec_zero();
    for (; term + 3 <= end; term += 3, weights += 3 * vectors * VEC_LANES, fetch += fetch_step) {
        VEC_HIDE(term);
        add_three_terms(sums, in, term, weights, rows, vectors);
        if (vectors > 2)
            __builtin_prefetch((const void *)(fetch + fetch_step / 2), 0, 2);
        __builtin_prefetch((const void *)fetch, 0, 2);
    }
    for (; term < end; term++, weights += vectors * VEC_LANES)
        add_term(sums, in, term, weights, rows, vectors);
    sweep->fetch = fetch;
    EACH_VECTOR {
        const vec scale = vec_load(pairing->scales + v * VEC_LANES);
        const vec bias = vec_load(sweep->finish.bias + v * VEC_LANES);
        EACH_ROW sums[r][v] = vec_fma(sums[r][v] * scale, vec_set(in[r][held + HELD_SCALE]), bias);
    }
}

VEC_INLINE void add_depthwise_terms(const pass *sweep, tile sums, const float *in[MAX_ROWS],
                                    int rows) {
    const float *weights = sweep->weights + sweep->first_column;
    for (const product_span *span = sweep->spans; span < sweep->spans_end; span++) {
        const vec weight = vec_load(weights);
        const ptrdiff_t term = span->begin + (ptrdiff_t)sweep->first_column;
        EACH_ROW sums[r][0] = vec_fma(vec_load(in[r] + term), weight, sums[r][0]);
        weights += sweep->weight_step;
    }
}

VEC_INLINE void run_tiles(pass *sweep, size_t row, size_t end, int rows, int vectors,
                          bool depthwise) {
    const float *first = sweep->product->in;
    const ptrdiff_t *offsets = sweep->product->in_rows;
    for (; row < end; row += rows) {
        tile sums;
        const float *in[MAX_ROWS];
        VEC_HIDE(row);
        if (__builtin_expect(sweep->far_row_floats, 0))
            fetch_next_rows(sweep, row + rows - 1, rows);
        EACH_ROW {
            in[r] = first + offsets[row + r];
            VEC_HIDE(in[r]);
        }
        if (VEC_PAIRS && vectors > 1 && vectors <= PAIRED_VECTORS &&
            rows <= PAIRED_TILE_ROWS(vectors) && sweep->held_terms) {
            sum_paired_terms(sweep, sums, in, rows, vectors);
        } else if (rows > TILE_ROWS(vectors)) {
            return; /* only paired tiles are so tall */
        } else {
            EACH_VECTOR {
                vec start = vec_load(sweep->finish.bias + v * VEC_LANES);
                EACH_ROW sums[r][v] = start;
            }
            if (depthwise)
                add_depthwise_terms(sweep, sums, in, rows);
            else
                add_terms(sweep, sums, in, rows, vectors);
        }
        end_tile(sweep, sums, row, rows, vectors,
                 VEC_IS_FALLBACK || depthwise || rows + 2 < TILE_ROWS(vectors));
    }
}

typedef void tiles_fn(pass *sweep, size_t row, size_t end);

/* Every height of every width. A width of 0 stands for one depthwise vector. */
#define UP_TO_4(X, width) X(1, width) X(2, width) X(3, width) X(4, width)
#define UP_TO_6(X, width) UP_TO_4(X, width) X(5, width) X(6, width)
#define UP_TO_8(X, width) UP_TO_6(X, width) X(7, width) X(8, width)
#if VEC_REGISTERS == 16
#define TILES(X) UP_TO_8(X, 0) UP_TO_8(X, 1) UP_TO_6(X, 2) UP_TO_4(X, 3)
#else
#define TILES(X) UP_TO_8(X, 0) UP_TO_8(X, 1) UP_TO_8(X, 2) UP_TO_6(X, 3) UP_TO_6(X, 4)
#endif
#define DEFINE(rows, width)                                                                        \
    static void tiles_##rows##x##width(pass *sweep, size_t row, size_t end) {                      \
        run_tiles(sweep, row, end, rows, (width) + !(width), !(width));                            \
    }
#define LIST(rows, width) [width][rows] = tiles_##rows##x##width,

TILES(DEFINE)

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
VEC_INLINE void run_small_row(const pass *sweep, const void *values, size_t row, int vectors,
                              bool half) {
    const simd_product *product = sweep->product;
    const small_panel panel = product->small;
    const float *in = product->in + product->in_rows[row];
    tile sums;
    vec zeros[MAX_VECTORS];
    EACH_VECTOR {
        sums[0][v] = vec_zero();
        zeros[v] = vec_load(panel.zeros + v * VEC_LANES);
    }
    size_t at = 0;
    for (const product_span *span = sweep->spans; span < sweep->spans_end; span++)
        for (ptrdiff_t term = span->begin; term < span->end; term++, at += vectors * VEC_LANES)
            EACH_VECTOR sums[0][v] =
                vec_fma(vec_set(in[term]), load_small(values, at + v * VEC_LANES, half) - zeros[v],
                        sums[0][v]);
    EACH_VECTOR sums[0][v] = vec_fma(sums[0][v], vec_load(panel.scales + v * VEC_LANES),
                                     vec_load(sweep->finish.bias + v * VEC_LANES));
    spill_tile(sweep, sums, row, 1, vectors);
}

static void run_small_rows(const pass *sweep, const void *values, size_t vectors) {
#define SMALL_ROW(count)                                                                           \
    (half ? run_small_row(sweep, values, row, count, true)                                         \
          : run_small_row(sweep, values, row, count, false))
    const bool half = sweep->product->small.dtype == GRAFT_F16;
    for (size_t row = 0; row < sweep->product->rows; row++)
        if (vectors == MAX_VECTORS)
            SMALL_ROW(MAX_VECTORS);
        else if (vectors == 1)
            SMALL_ROW(1);
        else if (vectors == 2)
            SMALL_ROW(2);
        else
            SMALL_ROW(3);
}

/* In tiles of nearly equal height, since a short one cannot keep the multipliers busy. */
static void sweep_rows(pass *sweep, size_t vectors, bool depthwise, const void *fetch,
                       size_t term_bytes) {
    static tiles_fn *const by_shape[MAX_VECTORS + 1][MAX_ROWS + 1] = {TILES(LIST)};
    tiles_fn *const *by_height = by_shape[depthwise ? 0 : vectors];
    const uint32_t rows = (uint32_t)sweep->product->rows;
    const uint32_t tallest = sweep->held_terms ? PAIRED_TILE_ROWS(vectors) : TILE_ROWS(vectors);
    const uint32_t tiles = (rows + tallest - 1) / tallest;
    const uint32_t height = rows / tiles;
    const uint32_t taller_rows = rows % tiles * (height + 1);
    sweep->end = choose_end(&sweep->finish, sweep->last_lanes);
    sweep->fetch = (uintptr_t)(term_bytes ? fetch : sweep->weights);
    sweep->fetch_step = ((uint32_t)term_bytes + tiles - 1) / tiles;
    if (taller_rows)
        by_height[height + 1](sweep, 0, taller_rows);
    by_height[height](sweep, taller_rows, rows);
}

static void sweep_vectors(pass *sweep) {
    const product_finish finish = sweep->finish;
    const size_t columns = sweep->product->columns;
    sweep->weight_step = simd_round_up(columns, VEC_LANES);
    for (size_t column = 0; column < columns; column += VEC_LANES) {
        sweep->first_column = column;
        sweep->last_lanes = simd_min(columns - column, VEC_LANES);
        sweep->finish = product_finish_from(finish, column);
        sweep_rows(sweep, 1, true, NULL, 0);
    }
}

/* The first pass adds the bias and any addend, later ones what is stored, and the last activates.
 */
static product_finish pass_finish(const product_finish *whole, bool first, bool last) {
    static const float no_bias[PRODUCT_MAX_PANEL];
    product_finish finish = last ? *whole : (product_finish){0};
    finish.bias = first && whole->bias ? whole->bias : no_bias;
    finish.adds = !first || whole->adds;
    finish.addend_distance = first ? whole->addend_distance : 0;
    finish.low = finish.has_low ? finish.low : -INFINITY;
    finish.high = finish.has_high ? finish.high : INFINITY;
    return finish;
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

static void redo_plain_rows(pass *sweep, size_t vectors) {
    const simd_product *product = sweep->product;
    sweep->finish = pass_finish(&product->finish, true, true);
    for (size_t row = 0; row < product->rows; row++) {
        const float *in = product->in + product->in_rows[row];
        if (!isnan(in[sweep->held_terms + HELD_PAIRS]))
            continue;
        tile sums;
        for (size_t v = 0; v < vectors; v++) {
            const vec scale = vec_load(product->pairing.scales + v * VEC_LANES);
            sums[0][v] = vec_load(sweep->finish.bias + v * VEC_LANES);
            for (size_t term = 0; term < sweep->held_terms;) {
                vec sum = vec_zero();
                for (size_t end = simd_min(term + product->most_terms, sweep->held_terms);
                     term < end; term++)
                    sum = vec_fma(
                        vec_set(in[term]),
                        vec_load(product->weights + (term * vectors + v) * VEC_LANES) * scale, sum);
                sums[0][v] += sum;
            }
        }
        end_any_tile(sweep, sums, row, 1, vectors);
    }
}

static void multiply(const simd_product *product, bool depthwise) {
    const size_t vectors = simd_divide_up(product->columns, VEC_LANES);
    const product_span *end = product->spans + product->span_count;
    small_panel small = product->small;
    if (!product->rows)
        return;
    pass sweep;
    sweep.product = product;
    sweep.spans_end = product->spans;
    sweep.weights = small.values ? small.scratch : product->weights;
    sweep.first_column = 0;
    sweep.held_terms = VEC_PAIRS && product->pairing.scales ? (size_t)end[-1].end : 0;
    sweep.last_lanes = product->columns - (vectors - 1) * VEC_LANES;
    sweep.far_row_floats = far_row_floats(product);
    do {
        const product_span *span = sweep.spans = sweep.spans_end;
        size_t terms = 0, skipped = 0;
        for (; span < end && terms + (size_t)(span->end - span->begin) <= product->most_terms;
             span++) {
            terms += (size_t)(span->end - span->begin);
            skipped += span->skipped;
        }
        const size_t weights = (terms + skipped) * vectors * VEC_LANES;
        sweep.spans_end = span;
        sweep.finish = pass_finish(&product->finish, sweep.spans == product->spans, span == end);
        if (depthwise) {
            sweep_vectors(&sweep);
        } else if (!small.values && span < end) {
            sweep_rows(&sweep, vectors, false, sweep.weights + weights, vectors * sizeof(vec));
        } else if (!small.values) {
            sweep_rows(&sweep, vectors, false, product->fetched,
                       (uint32_t)product->fetched_bytes / (uint32_t)simd_max(terms, 1));
        } else if (product->rows <= SMALL_ROWS) {
            run_small_rows(&sweep, small.values, vectors);
        } else {
            widen(&small, terms, vectors);
            sweep_rows(&sweep, vectors, false, NULL, 0);
        }
        if (small.values)
            small.values = (const char *)small.values + weights * graft_dtype_size(small.dtype);
        else
            sweep.weights += weights;
    } while (sweep.spans_end < end);
    if (sweep.held_terms && product->pairing.any_plain)
        redo_plain_rows(&sweep, vectors);
}

static void multiply_panel(const simd_product *product) {
    multiply(product, false);
}

static void multiply_depthwise(const simd_product *product) {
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
    multiply_row,
    SIMD_NAME(simd_slide)};
