#include "../vec_math.h"
#include "finish.h"
#include "pairs.h"

#if VEC_PAIRS
enum { QUAD = 4 };

/* Beside the mean size of a matrix's weights. */
static const float tiny_share = 1.0F / 256;
/* If a column's root mean square is this many times its mean size, a few weights dwarf the rest. */
static const float most_peaked = 10;
/* Smaller scales could not be inverted. Such weights then count as zeros that are not tiny. */
static const float least_scale = 1e-30F;

VEC_INLINE vec inverse_of(vec scales) {
    return 1.0F / vec_max(vec_set(least_scale), scales);
}

VEC_INLINE void add_to(float *sums, vec values) {
    vec_store(sums, vec_load(sums) + values);
}

static void measure(const balanced_matrix *matrix, const balanced_panel *panel,
                    weight_census *census) {
    const size_t terms = matrix->terms, width = panel->width;
    vec least = vec_zero(), most = vec_zero();
    for (size_t column = 0; column < width; column += VEC_LANES) {
        const float *weights = panel->weights + column;
        vec sizes = vec_zero();
        for (size_t term = 0; term < terms; term++) {
            const vec weight = vec_load(weights + term * width);
            sizes += vec_abs(weight);
            least = vec_min(least, weight);
            most = vec_max(most, weight);
        }
        sizes /= (float)terms;
        vec_store(matrix->scales + panel->first_column + column, sizes);
        const vec inverse = inverse_of(sizes);
        for (size_t term = 0; term < terms; term++)
            add_to(census->term_sums + term * VEC_LANES,
                   vec_abs(vec_load(weights + term * width)) * inverse);
    }
    census->negative |= vec_any(least < 0);
    census->positive |= vec_any(most > 0);
}

static void count_tiny(const balanced_matrix *matrix, const balanced_panel *panel,
                       weight_census *census) {
    const size_t terms = matrix->terms, width = panel->width;
    for (size_t column = 0; column < width; column += VEC_LANES) {
        const vec scales = vec_load(matrix->scales + panel->first_column + column);
        const vec bounds = scales * tiny_share, inverse = inverse_of(scales);
        vec count = vec_zero(), sizes = vec_zero(), squares = vec_zero();
        for (size_t term = 0; term < terms; term++) {
            const float factor = fabsf(matrix->factors[term]);
            const vec size = vec_abs(vec_load(panel->weights + term * width + column));
            const vec tiny = vec_truth(size < bounds * factor);
            const vec balanced = size * inverse * (factor != 0 ? 1 / factor : 0);
            add_to(census->term_sums + term * VEC_LANES, tiny);
            count += tiny;
            sizes += balanced;
            squares = vec_fma(balanced, balanced, squares);
        }
        const ivec peaked = squares * (float)terms > sizes * sizes * (most_peaked * most_peaked);
        vec_store(census->column_sums + panel->first_column + column,
                  vec_select(peaked, vec_set((float)terms), count));
    }
}

static void balance(const balanced_matrix *matrix, const balanced_panel *panel) {
    const size_t terms = matrix->terms, width = panel->width;
    for (size_t column = 0; column < width; column += VEC_LANES) {
        float *scales = matrix->scales + panel->first_column + column;
        float *weights = panel->weights + column;
        const vec inverse = inverse_of(vec_load(scales));
        vec pairs = vec_zero();
        for (size_t term = 0; term < terms; term++) {
            const float factor = matrix->factors[term];
            float *weight = weights + term * width;
            vec_store(weight, vec_load(weight) * inverse * (factor != 0 ? 1 / factor : 0));
            if (term % 3 == 2)
                pairs = vec_fma(vec_load(weight - 2 * width), vec_load(weight - width), pairs);
        }
        vec_store(scales, vec_select(vec_load(scales) > 0, 1.0F / inverse, vec_zero()));
        vec_store(matrix->pairs + panel->first_column + column, pairs);
    }
}

#define EACH_OF_QUAD VEC_UNROLL for (size_t k = 0; k < QUAD; k++)

/* Four rows go together. Where fewer are left the last is repeated, which does no harm even in
 * place, since all are loaded before any is stored. */
typedef struct four_rows {
    const float *from[QUAD];
    float *to[QUAD];
} four_rows;

VEC_INLINE four_rows find_rows(const simd_product *product, float *to, size_t step, size_t first) {
    four_rows rows;
    EACH_OF_QUAD {
        const size_t row = simd_min(first + k, product->rows - 1);
        rows.from[k] = product->in + product->in_rows[row];
        rows.to[k] = to + row * step;
    }
    return rows;
}

VEC_INLINE void gather_vector(const four_rows *rows, ptrdiff_t from, size_t to, size_t lanes,
                              const float *factors, vec squares[QUAD]) {
    vec x[QUAD];
    EACH_OF_QUAD x[k] = vec_load_upto(rows->from[k] + from, lanes) * vec_load(factors + to);
    EACH_OF_QUAD {
        squares[k] = vec_fma(x[k], x[k], squares[k]);
        vec_store(rows->to[k] + to, x[k]);
    }
}

/* Returns the sums of the squares of what it wrote, and writes up to a vector more. */
VEC_INLINE quad gather_rows(const simd_product *product, four_rows rows, const float *factors) {
    vec squares[QUAD] = {{0}};
    const product_span *end = product->spans + product->span_count;
    size_t to = 0;
    for (const product_span *span = product->spans; span < end; span++) {
        ptrdiff_t from = span->begin;
        const ptrdiff_t last = span->end;
        for (; from + VEC_LANES <= last; from += VEC_LANES, to += VEC_LANES)
            gather_vector(&rows, from, to, VEC_LANES, factors, squares);
        if (from < last)
            gather_vector(&rows, from, to, (size_t)(last - from) % VEC_LANES, factors, squares);
        to += (size_t)(last - from);
    }
    return vec_sums(squares[0], squares[1], squares[2], squares[3]);
}

/* The lanes of `first` from its second on, and then the first of `second`. */
VEC_INLINE vec shift_down(vec first, vec second) {
#ifdef SIMD_AVX512
    return (vec)_mm512_alignr_epi32((__m512i)second, (__m512i)first, 1);
#else
    const vec both[2] = {first, second};
    return vec_load((const float *)both + 1);
#endif
}

/* Returns the sums of their pairs. Reads up to a vector past the terms. */
VEC_INLINE quad scale_rows(four_rows rows, const balanced_matrix *matrix, const float *factors) {
    const float *starts_pair = matrix->starts_pair;
    const size_t terms = matrix->terms;
    vec pairs[QUAD] = {{0}}, x[QUAD], factor[QUAD];
    EACH_OF_QUAD factor[k] = vec_set(factors[k]);
    EACH_OF_QUAD x[k] = vec_load(rows.to[k]) * factor[k];
    for (size_t i = 0; i < terms; i += VEC_LANES) {
        const ivec mask = (ivec)vec_load(starts_pair + i);
        EACH_OF_QUAD {
            const vec next = vec_load(rows.to[k] + i + VEC_LANES) * factor[k];
            pairs[k] += (vec)((ivec)(x[k] * shift_down(x[k], next)) & mask);
            vec_store(rows.to[k] + i, x[k]);
            x[k] = next;
        }
    }
    return vec_sums(pairs[0], pairs[1], pairs[2], pairs[3]);
}

static __attribute__((noinline)) bool is_zero(const float *row, size_t terms) {
    ivec any = {0};
    for (size_t i = 0; i < terms; i += VEC_LANES)
        any |= vec_load_upto(row + i, terms - i) != 0;
    return !vec_any(any);
}

/* Rows go in batches that stay in the nearest cache, so that no step waits for the one before. */
static bool hold(const balanced_matrix *matrix, const simd_product *given, float *to) {
    enum { BATCH_FLOATS = 3000, MOST_ROWS = 4 * VEC_LANES };
    const simd_product product = *given;
    const size_t terms = matrix->terms, step = held_row_floats(terms);
    const size_t batch = simd_min(simd_round_up(BATCH_FLOATS / step + 1, QUAD), MOST_ROWS);
    float scales[MOST_ROWS] = {0}, inverses[MOST_ROWS];
    bool any_plain = false;
    for (size_t first = 0; first < product.rows; first += batch) {
        const size_t count = simd_min(batch, product.rows - first);
        for (size_t r = 0; r < count; r += QUAD) {
            const quad squares =
                gather_rows(&product, find_rows(&product, to, step, first + r), matrix->factors);
            memcpy(scales + r, &squares, sizeof squares);
        }
        for (size_t r = 0; r < count; r += VEC_LANES) {
            const vec squares = vec_load(scales + r);
            const ivec moderate = (squares > 1e-24F) & (squares < 1e30F);
            const vec root = vec_sqrt(squares * (1 / (float)terms));
            vec_store(scales + r, vec_select(moderate, root, vec_zero()));
            vec_store(inverses + r, vec_select(moderate, 1.0F / root, vec_set(1)));
        }
        for (size_t r = 0; r < count; r += QUAD) {
            const four_rows rows = find_rows(&product, to, step, first + r);
            const quad pairs = scale_rows(rows, matrix, inverses + r);
            EACH_OF_QUAD {
                const bool is_plain = scales[r + k] == 0 && !is_zero(rows.to[k], terms);
                rows.to[k][terms + HELD_SCALE] = scales[r + k];
                rows.to[k][terms + HELD_PAIRS] = is_plain ? NAN : pairs[k];
                any_plain |= is_plain;
            }
        }
    }
    return any_plain;
}

const simd_pair_kernels SIMD_NAME(simd_pair_kernels) = {measure, count_tiny, balance, hold};
#endif
