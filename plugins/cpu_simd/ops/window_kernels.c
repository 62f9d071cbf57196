#include "../isa.h"
#include "../vec_math.h"
#include "window.h"

enum { CHAINS = 4 };

/* `width` is that of each vector. */
VEC_INLINE void filter_vectors(bool maximum, int vectors, size_t width, const float *from,
                               size_t stride, const simd_tap *tap, const simd_tap *end, float *to) {
    vec sums[CHAINS];
    VEC_UNROLL
    for (int v = 0; v < vectors; v++) {
        sums[v] = vec_load_upto(from + tap->index * stride + v * VEC_LANES, width);
        sums[v] = maximum ? sums[v] : sums[v] * tap->weight;
    }
    while (++tap < end) {
        VEC_UNROLL
        for (int v = 0; v < vectors; v++) {
            vec x = vec_load_upto(from + tap->index * stride + v * VEC_LANES, width);
            sums[v] =
                maximum ? vec_max_or_nan(x, sums[v]) : vec_fma(x, vec_set(tap->weight), sums[v]);
        }
    }
    VEC_UNROLL
    for (int v = 0; v < vectors; v++)
        vec_store_upto(to + v * VEC_LANES, sums[v], width);
}

VEC_INLINE float filter_one(bool maximum, const float *from, size_t stride, const simd_tap *tap,
                            size_t count) {
    float sum = from[tap->index * stride];
    sum = maximum ? sum : sum * tap->weight;
    for (size_t i = 1; i < count; i++) {
        float x = from[tap[i].index * stride], greater = sum < x ? x : sum;
        sum = !maximum ? sum + x * tap[i].weight : isnan(x) ? x : greater;
    }
    return sum;
}

/* A dense row of one channel, whose outputs all have `count` taps, as in a resize. */
VEC_INLINE void filter_evenly(simd_filter row, size_t count) {
    const simd_tap *tap = row.taps.taps + *row.taps.starts;
    for (size_t x = 0; x < row.pixels; x++, tap += count)
        row.to[x] = filter_one(false, row.from, 1, tap, count);
}

VEC_INLINE void filter_row(bool maximum, simd_filter row) {
    const size_t wide = (size_t)CHAINS * VEC_LANES;
    const simd_tap *taps = row.taps.taps;
    const uint32_t *starts = row.taps.starts;
    if (row.channels == 1) {
        for (size_t x = 0; x < row.pixels; x++)
            row.to[x] = filter_one(maximum, row.from, row.stride, taps + starts[x],
                                   starts[x + 1] - starts[x]);
        return;
    }
    for (size_t x = 0; x < row.pixels; x++) {
        const simd_tap *first = taps + starts[x], *end = taps + starts[x + 1];
        float *to = row.to + x * row.channels;
        size_t i = 0;
        for (; i + wide <= row.channels; i += wide)
            filter_vectors(maximum, CHAINS, VEC_LANES, row.from + i, row.stride, first, end,
                           to + i);
        for (; i < row.channels; i += VEC_LANES)
            filter_vectors(maximum, 1, row.channels - i, row.from + i, row.stride, first, end,
                           to + i);
    }
}

static void filter(const simd_filter *row) {
    enum { NEAREST = 1, LINEAR = 2, CUBIC = 4 };
    const bool even = row->channels == 1 && row->stride == 1 && row->taps.fewest == row->taps.most;
    if (row->maximum)
        filter_row(true, *row);
    else if (even && row->taps.most == NEAREST)
        filter_evenly(*row, NEAREST);
    else if (even && row->taps.most == LINEAR)
        filter_evenly(*row, LINEAR);
    else if (even && row->taps.most == CUBIC)
        filter_evenly(*row, CUBIC);
    else
        filter_row(false, *row);
}

const simd_window_kernels SIMD_NAME(simd_window_kernels) = {filter};
