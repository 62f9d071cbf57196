/* Depthwise products whose windows overlap along a row: each input is loaded once for all the
 * outputs of a tile that use it. */
#include "finish.h"
#include "ladder.h"

#include <math.h>

enum { MAX_PIXELS = 8, MIN_PIXELS = 7, MAX_TAPS = 7, MAX_STRIDE = 2, SIDE = 3 };

#define EACH_PIXEL VEC_UNROLL for (int p = 0; p < pixels; p++)

/* One vector of channels of a tile. */
VEC_INLINE void slide_vector(const simd_product *product, const float *in, float *out,
                             size_t column, ladder_steps in_step, ptrdiff_t out_step, int pixels,
                             int taps, int stride) {
    const product_finish *finish = &product->finish;
    const product_span *end = product->spans + product->span_count;
    const float *weights = product->weights + column;
    vec sums[MAX_PIXELS];
    EACH_PIXEL sums[p] = vec_load(finish->bias + column);
    for (const product_span *span = product->spans; span < end; span += taps) {
        vec weight[MAX_TAPS];
        VEC_UNROLL
        for (int tap = 0; tap < taps; tap++, weights += product->columns)
            weight[tap] = vec_load(weights);
        const ladder from = ladder_at(in + span->begin + column, in_step);
        VEC_UNROLL
        for (int input = 0; input < (pixels - 1) * stride + taps; input++) {
            vec x = vec_load(rung(from, input));
            VEC_KEEP(x);
            EACH_PIXEL if (input >= p * stride && input < p * stride + taps) sums[p] =
                vec_fma(x, weight[input - p * stride], sums[p]);
        }
    }
    vec_finish_all(sums, pixels, finish, column);
    out += column;
    EACH_PIXEL {
        VEC_HIDE(out);
        vec_store(out, sums[p]);
        out += out_step;
    }
}

/* The last tile of a row overlaps the one before. */
VEC_INLINE void slide(const simd_product *product, int pixels, int taps, int stride) {
    const size_t width = product->width;
    const ladder_steps in_step = ladder_steps_of(product->spans[1].begin - product->spans[0].begin);
    const ptrdiff_t out_step = product->out_rows[1] - product->out_rows[0];
    for (size_t first = 0; first < product->rows; first += width)
        for (size_t x = 0; x < width; x += pixels) {
            const size_t row = first + simd_min(x, width - pixels);
            const float *in = product->in + product->in_rows[row];
            float *out = product->out + product->out_rows[row];
            for (size_t column = 0; column < product->columns; column += VEC_LANES)
                slide_vector(product, in, out, column, in_step, out_step, pixels, taps, stride);
        }
}

/* Adds a column of inputs to each sums[tap] that meets it at that tap, for the taps in a mask. */
VEC_INLINE void add_column(vec sums[SIDE], const float *in, ladder_steps down,
                           const vec weights[SIDE * SIDE], unsigned taps) {
    VEC_UNROLL
    for (int row = 0; row < SIDE; row++) {
        const vec x = vec_load((const float *)((const char *)in + down.bytes[row]));
        VEC_UNROLL
        for (int tap = 0; tap < SIDE; tap++)
            if (taps >> tap & 1)
                sums[tap] = vec_accumulate(x, weights[row * SIDE + tap], sums[tap]);
    }
}

/* The weights of a 3x3 window fit the registers, so a vector of channels runs a whole row. */
VEC_INLINE void stream_row(const simd_product *product, size_t row, size_t column, int stride,
                           vec low, vec high) {
    enum { FIRST = 1, SECOND = 2, THIRD = 4 };
    const product_span *spans = product->spans;
    const ptrdiff_t across = spans[1].begin - spans->begin;
    const ladder_steps down = ladder_steps_of(spans[SIDE].begin - spans->begin);
    const ptrdiff_t out_step = product->out_rows[1] - product->out_rows[0];
    const float *in = product->in + product->in_rows[row] + spans->begin + column;
    const float *bias = product->finish.bias + column;
    float *out = product->out + product->out_rows[row] + column;
    vec weights[SIDE * SIDE];
    VEC_UNROLL
    for (int i = 0; i < SIDE * SIDE; i++)
        weights[i] = vec_load(product->weights + i * product->columns + column);
    vec sums[SIDE] = {vec_load(bias)};
    add_column(sums, in, down, weights, FIRST);
    if (stride == 1) {
        sums[1] = sums[0];
        sums[0] = vec_load(bias);
        add_column(sums, in += across, down, weights, FIRST | SECOND);
    }
    for (size_t left = product->width; left; left--, out += out_step) {
        if (stride == 2) {
            sums[1] = sums[0];
            add_column(sums, in += across, down, weights, SECOND);
        }
        sums[2] = sums[1];
        sums[1] = sums[0];
        sums[0] = vec_load(bias);
        add_column(sums, in += across, down, weights, FIRST | (stride == 1 ? SECOND : 0) | THIRD);
        vec_store(out, vec_clamp(sums[2], low, high));
    }
}

VEC_INLINE void stream(const simd_product *product, int stride) {
    const product_finish *finish = &product->finish;
    const vec low = vec_set(finish->has_low ? finish->low : -INFINITY);
    const vec high = vec_set(finish->has_high ? finish->high : INFINITY);
    for (size_t row = 0; row < product->rows; row += product->width)
        for (size_t column = 0; column < product->columns; column += VEC_LANES)
            stream_row(product, row, column, stride, low, high);
}

#define WINDOWS(X) X(3, 1) X(4, 1) X(5, 1) X(7, 1) X(3, 2) X(5, 2)
#define DEFINE(taps, stride)                                                                       \
    static void slide_##taps##_##stride(const simd_product *product) {                             \
        if (simd_divide_up(product->width, MAX_PIXELS) * MIN_PIXELS >= product->width)             \
            slide(product, MIN_PIXELS, taps, stride);                                              \
        else                                                                                       \
            slide(product, MAX_PIXELS, taps, stride);                                              \
    }
#define LIST(taps, stride) [taps][stride] = slide_##taps##_##stride,

WINDOWS(DEFINE)

bool SIMD_NAME(simd_try_sliding)(const simd_product *product) {
    static void (*const kernels[MAX_TAPS + 1][MAX_STRIDE + 1])(const simd_product *) = {
        WINDOWS(LIST)};
    if (product->width < 2 || product->columns % VEC_LANES || product->taps_across < 2 ||
        product->taps_across > MAX_TAPS || product->span_count == 0 ||
        product->span_count > PRODUCT_MAX_DEPTH)
        return false;
    const ptrdiff_t tap_step = product->spans[1].begin - product->spans[0].begin;
    const ptrdiff_t row_step = product->in_rows[1] - product->in_rows[0];
    const int stride = row_step == tap_step ? 1 : row_step == 2 * tap_step ? 2 : 0;
    const bool streams = product->taps_across == SIDE && product->span_count == SIDE * SIDE &&
                         !product->finish.slope;
    if (!kernels[product->taps_across][stride] || (!streams && product->width < MIN_PIXELS))
        return false;
    if (!streams)
        kernels[product->taps_across][stride](product);
    else if (stride == 1)
        stream(product, 1);
    else
        stream(product, 2);
    return true;
}
