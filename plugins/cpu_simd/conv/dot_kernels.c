/* Products with few columns, which would leave lanes idle: here the lanes run along the sum. */
#include "finish.h"

enum { MAX_COLUMNS = 4, MAX_ROWS = 8, QUAD = 4 };

typedef int32_t quad_mask __attribute__((vector_size(sizeof(quad))));
typedef vec tile[MAX_COLUMNS][MAX_ROWS];

#define EACH_COLUMN VEC_UNROLL for (int c = 0; c < columns; c++)
#define EACH_ROW VEC_UNROLL for (int r = 0; r < rows; r++)

VEC_INLINE quad quad_select(quad_mask mask, quad a, quad b) {
    return (quad)((mask & (quad_mask)a) | (~mask & (quad_mask)b));
}

/* The lanes are `step` columns apart. */
VEC_INLINE quad quad_of(const float *values, size_t step) {
    return (quad){values[0], values[step], values[2 * step], values[3 * step]};
}

VEC_INLINE quad finish_quad(quad x, const product_finish *finish, size_t column, size_t step) {
    if (finish->bias)
        x += quad_of(finish->bias + column, step);
    if (finish->slope)
        x = quad_select(x > 0, x, x * quad_of(finish->slope + column, step));
    if (finish->hard_swish)
        x *=
            quad_select(x < -3, (quad){0}, quad_select(x > 3, 1 - (quad){0}, (x + 3) * (1.0F / 6)));
    if (finish->has_low)
        x = quad_select(x < finish->low, finish->low - (quad){0}, x);
    if (finish->has_high)
        x = quad_select(x > finish->high, finish->high - (quad){0}, x);
    return x;
}

VEC_INLINE void add_terms(tile sums, const float *in[MAX_ROWS], ptrdiff_t term,
                          const float *weights, ptrdiff_t column_step, size_t count, int rows,
                          int columns) {
    /* The shorter side of the tile is held in registers while the longer one passes. */
    vec held[MAX_COLUMNS];
    if (rows < columns) {
        EACH_ROW held[r] = vec_load_upto(in[r] + term, count);
        EACH_COLUMN {
            vec weight = vec_load_upto(weights + c * column_step, count);
            VEC_KEEP(weight);
            EACH_ROW sums[c][r] = vec_fma(held[r], weight, sums[c][r]);
        }
        return;
    }
    EACH_COLUMN held[c] = vec_load_upto(weights + c * column_step, count);
    EACH_ROW {
        vec x = vec_load_upto(in[r] + term, count);
        if (columns > 1)
            VEC_KEEP(x);
        EACH_COLUMN sums[c][r] = vec_fma(x, held[c], sums[c][r]);
    }
}

VEC_INLINE void store_tile(const simd_product *product, tile sums, size_t row, size_t column,
                           int rows, int columns) {
    const size_t last = product->rows - 1;
    if (columns == QUAD) {
        EACH_ROW {
            quad four = vec_sums(sums[0][r], sums[1][r], sums[2][r], sums[3][r]);
            four = finish_quad(four, &product->finish, column, 1);
            memcpy(product->out + product->out_rows[simd_min(row + r, last)] + column, &four,
                   sizeof four);
        }
        return;
    }
    EACH_COLUMN {
        float *out = product->out + (column + c) * product->out_column_step;
        VEC_UNROLL
        for (int r = 0; r < rows; r += QUAD) {
            quad four = vec_sums(sums[c][r], sums[c][r + 1], sums[c][r + 2], sums[c][r + 3]);
            four = finish_quad(four, &product->finish, column + c, 0);
            VEC_UNROLL
            for (int lane = 0; lane < QUAD; lane++)
                out[product->out_rows[simd_min(row + r + lane, last)]] = four[lane];
        }
    }
}

/* A tile that hangs over the last row repeats it. */
VEC_INLINE void run_tile(const simd_product *product, size_t row, size_t column, int rows,
                         int columns) {
    const ptrdiff_t column_step = product->weight_column_step;
    const float *weights = product->weights + column * column_step;
    const size_t last = product->rows - 1;
    const float *in[MAX_ROWS];
    tile sums;
    EACH_ROW in[r] = product->in + product->in_rows[simd_min(row + r, last)];
    EACH_COLUMN EACH_ROW sums[c][r] = vec_zero();
    const product_span *end = product->spans + product->span_count;
    for (const product_span *span = product->spans; span < end; span++) {
        ptrdiff_t term = span->begin;
        for (; term + VEC_LANES <= span->end; term += VEC_LANES, weights += VEC_LANES)
            add_terms(sums, in, term, weights, column_step, VEC_LANES, rows, columns);
        if (term < span->end) {
            size_t rest = (size_t)(span->end - term) % VEC_LANES;
            add_terms(sums, in, term, weights, column_step, rest, rows, columns);
            weights += rest;
        }
    }
    store_tile(product, sums, row, column, rows, columns);
}

#define COLUMNS(name, height, columns)                                                             \
    static void name(const simd_product *product, size_t column) {                                 \
        for (size_t row = 0; row < product->rows; row += (height))                                 \
            run_tile(product, row, column, height, columns);                                       \
    }

COLUMNS(one_column, MAX_ROWS, 1)
COLUMNS(two_columns, QUAD, 2)
COLUMNS(three_columns, QUAD, 3)
COLUMNS(four_columns, 3, QUAD)

void SIMD_NAME(simd_multiply_dot)(const simd_product *product) {
    static void (*const by_count[MAX_COLUMNS])(const simd_product *, size_t) = {
        one_column, two_columns, three_columns, four_columns};
    for (size_t column = 0, count = 0; column < product->columns; column += count) {
        const size_t left = product->columns - column;
        count = left % QUAD ? simd_min(left, 3) : QUAD;
        by_count[count - 1](product, column);
    }
}
