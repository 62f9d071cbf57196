#include "../form.h"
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
                            const simd_tap *end) {
    float sum = from[tap->index * stride];
    sum = maximum ? sum : sum * tap->weight;
    while (++tap < end) {
        float x = from[tap->index * stride], greater = sum < x ? x : sum;
        sum = !maximum ? sum + x * tap->weight : isnan(x) ? x : greater;
    }
    return sum;
}

VEC_INLINE void filter_row(bool maximum, simd_filter row) {
    const size_t wide = (size_t)CHAINS * VEC_LANES;
    const simd_tap *taps = row.taps.taps;
    const uint32_t *starts = row.taps.starts;
    if (row.channels == 1) {
        for (size_t x = 0; x < row.pixels; x++)
            row.to[x] =
                filter_one(maximum, row.from, row.stride, taps + starts[x], taps + starts[x + 1]);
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
    if (row->maximum)
        filter_row(true, *row);
    else
        filter_row(false, *row);
}

const simd_window_kernels SIMD_NAME(simd_window_kernels) = {filter};
