#include "../isa.h"
#include "../vec_math.h"
#include "reduction.h"

enum { CHAINS = 4 }; /* independent accumulators, to hide latency */

VEC_INLINE vec neutral(simd_reducer reducer) {
    return vec_set(reducer == REDUCER_MAX       ? -INFINITY
                   : reducer == REDUCER_MIN     ? INFINITY
                   : reducer == REDUCER_PRODUCT ? 1.0F
                                                : 0.0F);
}

/* Joins two partial results. */
VEC_INLINE vec join(simd_reducer reducer, vec a, vec b) {
    switch (reducer) {
    case REDUCER_MAX:
        return vec_max_or_nan(a, b);
    case REDUCER_MIN:
        return vec_min_or_nan(a, b);
    case REDUCER_PRODUCT:
        return a * b;
    default:
        return a + b;
    }
}

/* Under REDUCER_MOMENTS, `result` sums the distances from `centre`, and `squares` their squares.
 */
typedef struct accumulator {
    vec result, centre, squares;
} accumulator;

VEC_INLINE accumulator begin(simd_reducer reducer, vec centre) {
    return (accumulator){neutral(reducer), centre, vec_zero()};
}

VEC_INLINE void take(simd_reducer reducer, accumulator *sum, vec x) {
    if (reducer == REDUCER_MOMENTS) {
        x -= sum->centre;
        sum->squares = vec_fma(x, x, sum->squares);
    }
    sum->result =
        reducer == REDUCER_SQUARES ? vec_fma(x, x, sum->result) : join(reducer, sum->result, x);
}

VEC_INLINE void take_columns(simd_reducer reducer, accumulator *sums, int vectors,
                             const float *from, size_t count, size_t stride, size_t width) {
    for (size_t row = 0; row < count; row++) {
        VEC_UNROLL
        for (int v = 0; v < vectors; v++)
            take(reducer, &sums[v], vec_load_upto(from + row * stride + v * VEC_LANES, width));
    }
}

/* `width` is that of each vector. */
VEC_INLINE void reduce_vectors(simd_reducer reducer, int vectors, const float *from, size_t count,
                               size_t stride, size_t width, float *to, size_t plane) {
    accumulator sums[CHAINS];
    VEC_UNROLL
    for (int v = 0; v < vectors; v++)
        sums[v] = begin(reducer, vec_zero());
    if (reducer == REDUCER_MOMENTS) {
        take_columns(REDUCER_SUM, sums, vectors, from, count, stride, width);
        VEC_UNROLL
        for (int v = 0; v < vectors; v++)
            sums[v] = begin(reducer, sums[v].result / (float)count);
    }
    take_columns(reducer, sums, vectors, from, count, stride, width);
    VEC_UNROLL
    for (int v = 0; v < vectors; v++) {
        vec_store_upto(to + v * VEC_LANES, sums[v].result, width);
        if (reducer == REDUCER_MOMENTS) {
            vec_store_upto(to + plane + v * VEC_LANES, sums[v].centre, width);
            vec_store_upto(to + 2 * plane + v * VEC_LANES, sums[v].squares, width);
        }
    }
}

VEC_INLINE void reduce_columns(simd_reducer reducer, const float *from, size_t count, size_t stride,
                               size_t width, float *to, size_t plane) {
    const size_t wide = (size_t)CHAINS * VEC_LANES;
    size_t i = 0;
    for (; i + wide <= width; i += wide)
        reduce_vectors(reducer, CHAINS, from + i, count, stride, VEC_LANES, to + i, plane);
    for (; i < width; i += VEC_LANES)
        reduce_vectors(reducer, 1, from + i, count, stride, width - i, to + i, plane);
}

/* Leaves the lanes to be joined. */
VEC_INLINE accumulator take_row(simd_reducer reducer, vec centre, const float *from, size_t count) {
    const size_t wide = (size_t)CHAINS * VEC_LANES;
    accumulator sums[CHAINS];
    VEC_UNROLL
    for (int v = 0; v < CHAINS; v++)
        sums[v] = begin(reducer, centre);
    take_columns(reducer, sums, CHAINS, from, count / wide, wide, VEC_LANES);
    size_t i = count - count % wide;
    take_columns(reducer, sums, 1, from + i, (count - i) / VEC_LANES, VEC_LANES, VEC_LANES);
    size_t rest = count % VEC_LANES;
    if (rest) {
        ivec lanes = {0};
        VEC_UNROLL
        for (int lane = 0; lane < VEC_LANES; lane++)
            lanes[lane] = lane;
        vec absent = reducer == REDUCER_MOMENTS ? centre : neutral(reducer);
        take(reducer, &sums[1],
             vec_select(lanes < (int32_t)rest, vec_load_part(from + count - rest, rest), absent));
    }
    VEC_UNROLL
    for (int v = 1; v < CHAINS; v++) {
        sums[0].result = join(reducer, sums[0].result, sums[v].result);
        sums[0].squares += sums[v].squares;
    }
    return sums[0];
}

VEC_INLINE void reduce_row(simd_reducer reducer, const float *from, size_t count, float *to,
                           size_t plane) {
    vec centre = vec_zero();
    if (reducer == REDUCER_MOMENTS)
        centre = vec_set(vec_sum(take_row(REDUCER_SUM, centre, from, count).result) / (float)count);
    accumulator sum = take_row(reducer, centre, from, count);
    if (reducer == REDUCER_MAX || reducer == REDUCER_MIN || reducer == REDUCER_PRODUCT) {
        vec all = sum.result;
        for (int lane = 1; lane < VEC_LANES; lane++)
            all = join(reducer, all, vec_set(sum.result[lane]));
        *to = all[0];
    } else {
        *to = vec_sum(sum.result);
    }
    if (reducer == REDUCER_MOMENTS) {
        to[plane] = centre[0];
        to[2 * plane] = vec_sum(sum.squares);
    }
}

/* Calls `function` with the reducer as a constant. */
#define SPECIALISE(function, ...)                                                                  \
    (reducer == REDUCER_SUM       ? function(REDUCER_SUM, __VA_ARGS__)                             \
     : reducer == REDUCER_MAX     ? function(REDUCER_MAX, __VA_ARGS__)                             \
     : reducer == REDUCER_MIN     ? function(REDUCER_MIN, __VA_ARGS__)                             \
     : reducer == REDUCER_PRODUCT ? function(REDUCER_PRODUCT, __VA_ARGS__)                         \
     : reducer == REDUCER_SQUARES ? function(REDUCER_SQUARES, __VA_ARGS__)                         \
                                  : function(REDUCER_MOMENTS, __VA_ARGS__))

static void columns(simd_reducer reducer, const float *from, size_t count, size_t stride,
                    size_t width, float *to, size_t plane) {
    SPECIALISE(reduce_columns, from, count, stride, width, to, plane);
}

static void row(simd_reducer reducer, const float *from, size_t count, float *to, size_t plane) {
    SPECIALISE(reduce_row, from, count, to, plane);
}

static size_t skip_bounded(const float *from, size_t count, float sign, float bound) {
    size_t i = 0;
    while (i + VEC_LANES <= count && !vec_any(~(vec_load(from + i) * sign <= bound)))
        i += VEC_LANES;
    return i;
}

static void accumulate(double *sums, const float *from, float *to, size_t width) {
    typedef double doubles __attribute__((vector_size(2 * sizeof(vec)), aligned(sizeof(double))));
    size_t i = 0;
    for (; i + VEC_LANES <= width; i += VEC_LANES) {
        doubles sum = *(doubles *)(sums + i) + __builtin_convertvector(vec_load(from + i), doubles);
        *(doubles *)(sums + i) = sum;
        vec_store(to + i, __builtin_convertvector(sum, vec));
    }
    for (; i < width; i++)
        to[i] = (float)(sums[i] += from[i]);
}

const simd_reduction_kernels SIMD_NAME(simd_reduction_kernels) = {columns, row, skip_bounded,
                                                                  accumulate};
