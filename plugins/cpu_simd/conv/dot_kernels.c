/* Products with few columns, which would leave lanes idle: here the lanes run along the sum. */
#include "finish.h"

enum { MAX_COLUMNS = 3, MAX_ROWS = 8, QUAD = 4 };

typedef int32_t quad_mask __attribute__((vector_size(sizeof(quad))));
typedef vec tile[MAX_COLUMNS][MAX_ROWS];

#define EACH_COLUMN VEC_UNROLL for (int c = 0; c < columns; c++)
#define EACH_ROW VEC_UNROLL for (int r = 0; r < rows; r++)

VEC_INLINE quad quad_select(quad_mask mask, quad a, quad b) {
    return (quad)((mask & (quad_mask)a) | (~mask & (quad_mask)b));
}

VEC_INLINE quad finish_quad(quad x, const product_finish *finish, size_t column) {
    if (finish->bias)
        x += finish->bias[column];
    if (finish->slope)
        x = quad_select(x > 0, x, x * finish->slope[column]);
    if (finish->clamps) {
        x = quad_select(x < finish->low, finish->low - (quad){0}, x);
        x = quad_select(x > finish->high, finish->high - (quad){0}, x);
    }
    return x;
}

VEC_INLINE void add_terms(tile sums, const float *in[MAX_ROWS], ptrdiff_t term,
                          const float *weights, ptrdiff_t column_step, size_t count, int rows,
                          int columns) {
    vec weight[MAX_COLUMNS];
    EACH_COLUMN weight[c] = vec_load_upto(weights + c * column_step, count);
    EACH_ROW {
        vec x = vec_load_upto(in[r] + term, count);
        if (columns > 1)
            VEC_KEEP(x);
        EACH_COLUMN sums[c][r] = vec_fma(x, weight[c], sums[c][r]);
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
    EACH_COLUMN {
        float *out = product->out + (column + c) * product->out_column_step;
        VEC_UNROLL
        for (int r = 0; r < rows; r += QUAD) {
            quad four = vec_sums(sums[c][r], sums[c][r + 1], sums[c][r + 2], sums[c][r + 3]);
            four = finish_quad(four, &product->finish, column + c);
            VEC_UNROLL
            for (int lane = 0; lane < QUAD; lane++)
                out[product->out_rows[simd_min(row + r + lane, last)]] = four[lane];
        }
    }
}

static __attribute__((noinline)) void one_column(const simd_product *product, size_t column) {
    for (size_t row = 0; row < product->rows; row += MAX_ROWS)
        run_tile(product, row, column, MAX_ROWS, 1);
}

static __attribute__((noinline)) void two_columns(const simd_product *product, size_t column) {
    for (size_t row = 0; row < product->rows; row += QUAD)
        run_tile(product, row, column, QUAD, 2);
}

static __attribute__((noinline)) void three_columns(const simd_product *product, size_t column) {
    for (size_t row = 0; row < product->rows; row += QUAD)
        run_tile(product, row, column, QUAD, 3);
}

void SIMD_NAME(simd_multiply_dot)(const simd_product *product) {
    size_t column = 0;
    /* Four columns go as two pairs. */
    for (; product->columns - column > 4 || product->columns - column == 3; column += 3)
        three_columns(product, column);
    for (; product->columns - column >= 2; column += 2)
        two_columns(product, column);
    if (column < product->columns)
        one_column(product, column);
}
