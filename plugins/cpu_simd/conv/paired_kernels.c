#include "paired.h"

#include "../vec_math.h"
#include "finish.h"

/* With 16 registers the method gains nothing, and no narrower processor is known to suit it. */
#if VEC_LANES == 16
enum { VECTORS = PAIRED_COLUMNS / VEC_LANES, RUN_FLOATS = PAIRED_ROWS * PAIRED_RUN };
enum { TILE_SCALES = 0, TILE_PAIRS = PAIRED_ROWS, TILE_RUNS = 2 * PAIRED_ROWS };

#define EACH_VECTOR VEC_UNROLL for (int v = 0; v < VECTORS; v++)
#define EACH_ROW VEC_UNROLL for (int r = 0; r < rows; r++)

static void measure(const float *values, size_t rows, size_t columns, const paired_sums *by_row,
                    const paired_sums *by_column, double signs[2]) {
    const paired_sums across = *by_column;
    for (size_t row = 0; row < rows; row++, values += columns) {
        const vec scale = vec_set(by_row->scales ? by_row->scales[row] : 1);
        vec squares = vec_zero(), sizes = vec_zero(), positive = vec_zero(), negative = vec_zero();
        for (size_t i = 0; i < columns; i += VEC_LANES) {
            vec x = vec_load_upto(values + i, columns - i);
            positive += vec_truth(x > 0);
            negative += vec_truth(x < 0);
            x = vec_abs(x * (across.scales ? vec_load(across.scales + i) : scale));
            squares = vec_fma(x, x, squares);
            sizes += x;
            vec_store(across.squares + i, vec_fma(x, x, vec_load(across.squares + i)));
            vec_store(across.sizes + i, x + vec_load(across.sizes + i));
        }
        const quad sums = vec_sums(squares, sizes, positive, negative);
        by_row->squares[row] += sums[0];
        by_row->sizes[row] += sums[1];
        signs[0] += sums[2];
        signs[1] += sums[3];
    }
}

static void balance(const paired_matrix *matrix, size_t panel, float *packed) {
    const size_t depth = matrix->depth;
    for (size_t column = 0; column < PAIRED_COLUMNS; column += VEC_LANES) {
        const vec scale = vec_load(matrix->column_scales + panel * PAIRED_COLUMNS + column);
        const vec inverse = vec_select(scale > 0, 1.0F / scale, vec_zero());
        float *weights = packed + PAIRED_COLUMNS + column;
        for (size_t term = 0; term < depth; term++) {
            const float factor = matrix->term_factors[term];
            float *at = weights + paired_place(depth, term) * PAIRED_COLUMNS;
            vec_store(at, vec_load(at) * inverse * (factor != 0 ? 1 / factor : 0));
        }
        vec pairs = vec_zero();
        for (size_t run = 0; run < depth / PAIRED_RUN; run++) {
            vec sum = vec_zero();
            for (int i = 0; i < PAIRED_LANES; i++, weights += 3 * PAIRED_COLUMNS)
                sum = vec_fma(vec_load(weights), vec_load(weights + PAIRED_COLUMNS), sum);
            pairs += sum;
        }
        vec_store(packed + column, pairs);
    }
}

/* Gives a row a mean square from 0.5 to 2. Its scale is 0 if it is all zeros, and NaN if it is not
 * finite, or too large or too small to be measured. */
static void hold_row(const paired_matrix *matrix, const float *in, float *tile, size_t row) {
    const size_t depth = matrix->depth;
    const float *factors = matrix->term_factors;
    float *runs = tile + TILE_RUNS + row * PAIRED_RUN, *to = runs;
    vec squares[3] = {{0}}, pairs = vec_zero();
    ivec bits = {0};
    for (size_t first = 0; first < depth; first += PAIRED_RUN, to += RUN_FLOATS) {
        const bool whole = first + PAIRED_RUN <= depth;
        vec x[3];
        VEC_UNROLL
        for (int i = 0; i < 3; i++) {
            const size_t at = first + (size_t)i * VEC_LANES;
            x[i] = whole || at < depth ? vec_load_upto(in + at, depth - at) : vec_zero();
            bits |= (ivec)x[i];
            x[i] *= vec_load(factors + at);
            squares[i] = vec_fma(x[i], x[i], squares[i]);
            vec_store(to + i * VEC_LANES, x[i]);
        }
        pairs = whole ? vec_fma(x[0], x[1], pairs) : pairs;
    }
    const quad sums = vec_sums(squares[0] + squares[1] + squares[2], pairs, pairs, pairs);
    const float mean_square = sums[0] / (float)depth;
    const bool moderate = mean_square > 1e-24F && mean_square < 1e24F;
    const float scale = moderate ? paired_root(mean_square) : vec_any(bits & INT32_MAX) ? NAN : 0;
    const float inverse = moderate ? 1 / scale : 0;
    tile[TILE_SCALES + row] = scale;
    tile[TILE_PAIRS + row] = sums[1] * inverse * inverse;
    for (; runs < to; runs += RUN_FLOATS) {
        VEC_UNROLL
        for (int i = 0; i < PAIRED_RUN; i += VEC_LANES)
            vec_store(runs + i, vec_load(runs + i) * inverse);
    }
}

static void hold(const paired_matrix *matrix, const paired_rows *rows) {
    for (size_t row = 0; row < rows->count; row++)
        hold_row(matrix, rows->in + rows->in_rows[row],
                 rows->held + paired_row_floats(matrix, row - row % PAIRED_ROWS),
                 row % PAIRED_ROWS);
}

/* Some of the terms of one panel. */
typedef struct pass {
    const float *pairs, *weights, *scales;
    const product_finish *finish;
    size_t column, columns;
    size_t first_term, runs, singles;
    bool is_last;
    size_t out_step;
    const char *fetch;
    size_t fetch_step;
} pass;

/* In the order written, as for vec_accumulate, so that no sum waits in a register. */
VEC_INLINE vec add_now(vec a, vec b) {
#ifdef SIMD_AVX512
    vec sum;
    __asm__ volatile("vaddps %2, %1, %0" : "=v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    return a + b;
#endif
}

typedef vec tile_sums[PAIRED_ROWS][VECTORS];

VEC_INLINE void add_singles(tile_sums sums, const float *in, const float *weights, int rows) {
    vec single[VECTORS];
    EACH_VECTOR single[v] = vec_load(weights + v * VEC_LANES);
    EACH_ROW {
        const vec x = vec_set(in[r * PAIRED_RUN]);
        EACH_VECTOR sums[r][v] = vec_accumulate(x, single[v], sums[r][v]);
    }
}

VEC_INLINE void add_pairs(tile_sums sums, const float *in, const float *weights, int rows) {
    vec first[VECTORS], second[VECTORS];
    EACH_VECTOR {
        first[v] = vec_load(weights + v * VEC_LANES);
        second[v] = vec_load(weights + PAIRED_COLUMNS + v * VEC_LANES);
    }
    EACH_ROW {
        const vec x = vec_set(in[r * PAIRED_RUN]), y = vec_set(in[r * PAIRED_RUN + VEC_LANES]);
        EACH_VECTOR sums[r][v] =
            vec_accumulate(add_now(x, second[v]), add_now(y, first[v]), sums[r][v]);
    }
}

/* The first `count` rows are stored. */
VEC_INLINE void run_tile(pass *sweep, const float *tile, float *out, size_t count, int rows) {
    const float *in = tile + TILE_RUNS + sweep->first_term * PAIRED_ROWS, *weights = sweep->weights;
    const bool adds = sweep->first_term > 0;
    const char *fetch = sweep->fetch;
    const size_t fetch_step = sweep->fetch_step, out_step = sweep->out_step;
    tile_sums sums;
    EACH_ROW EACH_VECTOR sums[r][v] =
        adds ? vec_zero() : -tile[TILE_PAIRS + r] - vec_load(sweep->pairs + v * VEC_LANES);
    for (size_t run = sweep->runs; run--; in += RUN_FLOATS - VEC_LANES)
        for (const float *end = in + VEC_LANES; in < end; in++) {
            add_pairs(sums, in, weights, rows);
            add_singles(sums, in + 2 * VEC_LANES, weights + 2 * PAIRED_COLUMNS, rows);
            __builtin_prefetch(fetch, 0, 2);
            fetch += fetch_step;
            weights += 3 * PAIRED_COLUMNS;
        }
    for (const float *end = in + sweep->singles; in < end; in++, weights += PAIRED_COLUMNS)
        add_singles(sums, in, weights, rows);
    sweep->fetch = fetch;
    const product_finish finish = *sweep->finish;
    EACH_VECTOR {
        const size_t first = (size_t)v * VEC_LANES, column = sweep->column + first;
        if (first >= sweep->columns)
            break;
        const size_t lanes = sweep->columns - first;
        const vec scale = vec_load(sweep->scales + first);
        const vec bias = finish.bias ? vec_load(finish.bias + column) : vec_zero();
        vec results[PAIRED_ROWS];
        EACH_ROW results[r] = vec_fma(
            sums[r][v] * tile[TILE_SCALES + r], scale,
            adds && (size_t)r < count ? vec_load_upto(out + r * out_step + first, lanes) : bias);
        if (sweep->is_last)
            vec_finish_all(results, rows, &finish, column);
        EACH_ROW if ((size_t)r < count)
            vec_store_upto(out + r * out_step + first, results[r], lanes);
    }
}

static __attribute__((noinline)) void whole_tile(pass *sweep, const float *tile, float *out,
                                                 size_t count) {
    run_tile(sweep, tile, out, count, PAIRED_ROWS);
}

static __attribute__((noinline)) void half_tile(pass *sweep, const float *tile, float *out,
                                                size_t count) {
    run_tile(sweep, tile, out, count, PAIRED_ROWS / 2);
}

/* A row that could not be scaled, by plain sums with the weights as they were. */
static void multiply_plainly(const paired_matrix *matrix, const pass *sweep, const float *in,
                             float *out) {
    for (size_t first = 0; first < sweep->columns; first += VEC_LANES) {
        const float *weights = sweep->pairs + PAIRED_COLUMNS + first;
        const vec scale = vec_load(sweep->scales + first);
        const float *bias = sweep->finish->bias;
        vec total = bias ? vec_load(bias + sweep->column + first) : vec_zero();
        for (size_t term = 0; term < matrix->depth;) {
            vec sum = vec_zero();
            for (size_t end = simd_min(term + PRODUCT_MAX_DEPTH, matrix->depth); term < end; term++)
                sum =
                    vec_fma(vec_set(in[term]),
                            vec_load(weights + paired_place(matrix->depth, term) * PAIRED_COLUMNS) *
                                scale * matrix->term_factors[term],
                            sum);
            total += sum;
        }
        vec_finish_all(&total, 1, sweep->finish, sweep->column + first);
        vec_store_upto(out + first, total, sweep->columns - first);
    }
}

static void multiply(const paired_matrix *matrix, const paired_rows *rows, size_t panel,
                     const product_finish *finish, float *out, size_t out_step) {
    enum { MOST_RUNS = 16, LINE = LINE_FLOATS * sizeof(float) };
    const size_t column = panel * PAIRED_COLUMNS, runs = matrix->depth / PAIRED_RUN;
    const size_t tiles = simd_divide_up(rows->count, PAIRED_ROWS);
    const size_t tile_floats = paired_row_floats(matrix, PAIRED_ROWS);
    pass sweep = {.pairs = matrix->panels + panel * paired_panel_floats(matrix),
                  .scales = matrix->column_scales + column,
                  .finish = finish,
                  .column = column,
                  .columns = simd_min(PAIRED_COLUMNS, matrix->columns - column),
                  .out_step = out_step,
                  .fetch_step = simd_min(simd_divide_up(3 * VECTORS * LINE, tiles), LINE)};
    for (size_t run = 0; run < runs; run += sweep.runs) {
        sweep.runs = simd_min(MOST_RUNS, runs - run);
        sweep.first_term = run * PAIRED_RUN;
        sweep.is_last = run + sweep.runs == runs;
        sweep.singles = sweep.is_last ? matrix->depth % PAIRED_RUN : 0;
        sweep.weights = sweep.pairs + (1 + sweep.first_term) * PAIRED_COLUMNS;
        sweep.fetch = (const char *)(sweep.weights +
                                     (sweep.runs * PAIRED_RUN + sweep.singles) * PAIRED_COLUMNS);
        for (size_t tile = 0; tile < tiles; tile++) {
            const size_t count = rows->count - tile * PAIRED_ROWS;
            (count > PAIRED_ROWS / 2 ? whole_tile : half_tile)(
                &sweep, rows->held + tile * tile_floats,
                out + tile * PAIRED_ROWS * out_step + column, count);
        }
    }
    for (size_t row = 0; row < rows->count; row++)
        if (isnan(rows->held[row / PAIRED_ROWS * tile_floats + TILE_SCALES + row % PAIRED_ROWS]))
            multiply_plainly(matrix, &sweep, rows->in + rows->in_rows[row],
                             out + row * out_step + column);
}

const simd_paired_kernels SIMD_NAME(simd_paired_kernels) = {measure, balance, hold, multiply};
#endif
