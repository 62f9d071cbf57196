#include "../form.h"
#include "../vec_math.h"
#include "fold.h"

enum { CHAINS = 4 }; /* independent accumulators, to hide latency */

VEC_INLINE vec neutral(simd_fold fold) {
    return vec_set(fold == SIMD_FOLD_MAX       ? -INFINITY
                   : fold == SIMD_FOLD_MIN     ? INFINITY
                   : fold == SIMD_FOLD_PRODUCT ? 1.0F
                                               : 0.0F);
}

/* Joins two partial results. */
VEC_INLINE vec join(simd_fold fold, vec a, vec b) {
    switch (fold) {
    case SIMD_FOLD_MAX:
        return vec_max_or_nan(a, b);
    case SIMD_FOLD_MIN:
        return vec_min_or_nan(a, b);
    case SIMD_FOLD_PRODUCT:
        return a * b;
    default:
        return a + b;
    }
}

/* Under SIMD_FOLD_MOMENTS, `result` sums the distances from `centre`, and `squares` their squares.
 */
typedef struct accumulator {
    vec result, centre, squares;
} accumulator;

VEC_INLINE accumulator begin(simd_fold fold, vec centre) {
    return (accumulator){neutral(fold), centre, vec_zero()};
}

VEC_INLINE void take(simd_fold fold, accumulator *sum, vec x) {
    if (fold == SIMD_FOLD_MOMENTS) {
        x -= sum->centre;
        sum->squares = vec_fma(x, x, sum->squares);
    }
    sum->result =
        fold == SIMD_FOLD_SQUARES ? vec_fma(x, x, sum->result) : join(fold, sum->result, x);
}

VEC_INLINE void take_columns(simd_fold fold, accumulator *sums, int vectors, const float *from,
                             size_t count, size_t stride, size_t width) {
    for (size_t row = 0; row < count; row++) {
        VEC_UNROLL
        for (int v = 0; v < vectors; v++)
            take(fold, &sums[v], vec_load_upto(from + row * stride + v * VEC_LANES, width));
    }
}

/* `width` is that of each vector. */
VEC_INLINE void fold_vectors(simd_fold fold, int vectors, const float *from, size_t count,
                             size_t stride, size_t width, float *to, size_t plane) {
    accumulator sums[CHAINS];
    VEC_UNROLL
    for (int v = 0; v < vectors; v++)
        sums[v] = begin(fold, vec_zero());
    if (fold == SIMD_FOLD_MOMENTS) {
        take_columns(SIMD_FOLD_SUM, sums, vectors, from, count, stride, width);
        VEC_UNROLL
        for (int v = 0; v < vectors; v++)
            sums[v] = begin(fold, sums[v].result / (float)count);
    }
    take_columns(fold, sums, vectors, from, count, stride, width);
    VEC_UNROLL
    for (int v = 0; v < vectors; v++) {
        vec_store_upto(to + v * VEC_LANES, sums[v].result, width);
        if (fold == SIMD_FOLD_MOMENTS) {
            vec_store_upto(to + plane + v * VEC_LANES, sums[v].centre, width);
            vec_store_upto(to + 2 * plane + v * VEC_LANES, sums[v].squares, width);
        }
    }
}

VEC_INLINE void fold_columns(simd_fold fold, const float *from, size_t count, size_t stride,
                             size_t width, float *to, size_t plane) {
    const size_t wide = (size_t)CHAINS * VEC_LANES;
    size_t i = 0;
    for (; i + wide <= width; i += wide)
        fold_vectors(fold, CHAINS, from + i, count, stride, VEC_LANES, to + i, plane);
    for (; i < width; i += VEC_LANES)
        fold_vectors(fold, 1, from + i, count, stride, width - i, to + i, plane);
}

/* Leaves the lanes to be joined. */
VEC_INLINE accumulator take_row(simd_fold fold, vec centre, const float *from, size_t count) {
    const size_t wide = (size_t)CHAINS * VEC_LANES;
    accumulator sums[CHAINS];
    VEC_UNROLL
    for (int v = 0; v < CHAINS; v++)
        sums[v] = begin(fold, centre);
    take_columns(fold, sums, CHAINS, from, count / wide, wide, VEC_LANES);
    size_t i = count - count % wide;
    take_columns(fold, sums, 1, from + i, (count - i) / VEC_LANES, VEC_LANES, VEC_LANES);
    size_t rest = count % VEC_LANES;
    if (rest) {
        ivec lanes = {0};
        VEC_UNROLL
        for (int lane = 0; lane < VEC_LANES; lane++)
            lanes[lane] = lane;
        vec absent = fold == SIMD_FOLD_MOMENTS ? centre : neutral(fold);
        take(fold, &sums[1],
             vec_select(lanes < (int32_t)rest, vec_load_part(from + count - rest, rest), absent));
    }
    VEC_UNROLL
    for (int v = 1; v < CHAINS; v++) {
        sums[0].result = join(fold, sums[0].result, sums[v].result);
        sums[0].squares += sums[v].squares;
    }
    return sums[0];
}

VEC_INLINE void fold_row(simd_fold fold, const float *from, size_t count, float *to, size_t plane) {
    vec centre = vec_zero();
    if (fold == SIMD_FOLD_MOMENTS)
        centre =
            vec_set(vec_sum(take_row(SIMD_FOLD_SUM, centre, from, count).result) / (float)count);
    accumulator sum = take_row(fold, centre, from, count);
    if (fold == SIMD_FOLD_MAX || fold == SIMD_FOLD_MIN || fold == SIMD_FOLD_PRODUCT) {
        vec all = sum.result;
        for (int lane = 1; lane < VEC_LANES; lane++)
            all = join(fold, all, vec_set(sum.result[lane]));
        *to = all[0];
    } else {
        *to = vec_sum(sum.result);
    }
    if (fold == SIMD_FOLD_MOMENTS) {
        to[plane] = centre[0];
        to[2 * plane] = vec_sum(sum.squares);
    }
}

/* Calls `function` with the fold as a constant. */
#define SPECIALISE(function, ...)                                                                  \
    (fold == SIMD_FOLD_SUM       ? function(SIMD_FOLD_SUM, __VA_ARGS__)                            \
     : fold == SIMD_FOLD_MAX     ? function(SIMD_FOLD_MAX, __VA_ARGS__)                            \
     : fold == SIMD_FOLD_MIN     ? function(SIMD_FOLD_MIN, __VA_ARGS__)                            \
     : fold == SIMD_FOLD_PRODUCT ? function(SIMD_FOLD_PRODUCT, __VA_ARGS__)                        \
     : fold == SIMD_FOLD_SQUARES ? function(SIMD_FOLD_SQUARES, __VA_ARGS__)                        \
                                 : function(SIMD_FOLD_MOMENTS, __VA_ARGS__))

static void columns(simd_fold fold, const float *from, size_t count, size_t stride, size_t width,
                    float *to, size_t plane) {
    SPECIALISE(fold_columns, from, count, stride, width, to, plane);
}

static void row(simd_fold fold, const float *from, size_t count, float *to, size_t plane) {
    SPECIALISE(fold_row, from, count, to, plane);
}

const simd_fold_kernels SIMD_NAME(simd_fold_kernels) = {columns, row};
