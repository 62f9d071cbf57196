#include "../isa.h"
#include "../vec_math.h"
#include "rows.h"

enum { ROWS = 4, SUMMED_FLOATS = 64 * VEC_LANES }; /* a longer sum is taken in parts */

#define EACH_ROW VEC_UNROLL for (int r = 0; r < ROWS; r++)

VEC_INLINE ivec lane_numbers(void) {
    ivec numbers;
    VEC_UNROLL
    for (int lane = 0; lane < VEC_LANES; lane++)
        numbers[lane] = lane;
    return numbers;
}

/* Fewer floats than a vector, and `fill` in the other lanes. */
VEC_INLINE vec load_rest(const float *from, size_t count, float fill) {
    return vec_select(lane_numbers() < (int32_t)count, vec_load_part(from, count), vec_set(fill));
}

VEC_INLINE vec largest_lane(vec x) {
    VEC_UNROLL
    for (int distance = 1; distance < VEC_LANES; distance *= 2)
        x = vec_max(x, vec_permute(x, lane_numbers() ^ distance));
    return x;
}

/* A NaN may escape the maximum, but not the sum. */
static void softmax(const float *from, float *to, size_t rows, size_t columns, bool log) {
    const size_t rest = columns % VEC_LANES, whole = columns - rest;
    for (; rows--; from += columns, to += columns) {
        const vec last = load_rest(from + whole, rest, -INFINITY);
        vec largest = last;
        for (size_t i = 0; i < whole; i += VEC_LANES)
            largest = vec_max(largest, vec_load(from + i));
        largest = largest_lane(largest);
        const vec last_weight = vec_decay(last - largest);
        vec total = last_weight;
        for (size_t i = 0; i < whole;) {
            vec sum = vec_zero();
            for (size_t end = simd_min(i + SUMMED_FLOATS, whole); i < end; i += VEC_LANES) {
                const vec shifted = vec_load(from + i) - largest, weight = vec_decay(shifted);
                vec_store(to + i, log ? shifted : weight);
                sum += weight;
            }
            total += sum;
        }
        const vec sum = vec_set(vec_sum(total));
        const vec factor = log ? vec_set(1) : 1.0F / sum, shift = log ? -vec_log(sum) : vec_zero();
        for (size_t i = 0; i < whole; i += VEC_LANES)
            vec_store(to + i, vec_fma(vec_load(to + i), factor, shift));
        vec_store_part(to + whole, vec_fma(log ? last - largest : last_weight, factor, shift),
                       rest);
    }
}

typedef struct moments {
    quad mean, square; /* of each row's distances from its centre */
} moments;

VEC_INLINE moments moments_of(const float *in[ROWS], size_t columns, quad centres) {
    vec sums[ROWS], squares[ROWS];
    const size_t rest = columns % VEC_LANES, whole = columns - rest;
    EACH_ROW {
        sums[r] = load_rest(in[r] + whole, rest, centres[r]) - centres[r];
        squares[r] = sums[r] * sums[r];
    }
    for (size_t i = 0; i < whole; i += VEC_LANES)
        EACH_ROW {
            const vec away = vec_load(in[r] + i) - centres[r];
            sums[r] += away;
            squares[r] = vec_fma(away, away, squares[r]);
        }
    return (moments){vec_sums(sums[0], sums[1], sums[2], sums[3]) / (float)columns,
                     vec_sums(squares[0], squares[1], squares[2], squares[3]) / (float)columns};
}

/* The second sums are about the first mean, so that a large mean costs no accuracy. */
static void normalise(const float *from, float *to, size_t rows, size_t columns,
                      const row_norm *given) {
    const row_norm norm = *given;
    for (size_t first = 0; first < rows; first += ROWS) {
        const float *in[ROWS];
        EACH_ROW in[r] = from + simd_min(first + r, rows - 1) * columns;
        const quad zero = {0};
        const quad centres = norm.centres ? moments_of(in, columns, zero).mean : zero;
        const moments found = moments_of(in, columns, centres);
        const quad offsets = norm.centres ? found.mean : zero;
        const quad variances = found.square - offsets * offsets;
        for (size_t r = 0; r < simd_min(ROWS, rows - first); r++) {
            const vec variance = vec_max(vec_zero(), vec_set(variances[r]));
            const vec factor = 1.0F / vec_sqrt(variance + norm.epsilon);
            const vec centre = vec_set(centres[r]), offset = vec_set(offsets[r]);
            const float *row = in[r];
            float *out = to + (first + r) * columns;
            for (size_t i = 0; i < columns; i += VEC_LANES) {
                vec x = (vec_load_upto(row + i, columns - i) - centre - offset) * factor;
                x = norm.scale ? x * vec_load_upto(norm.scale + i, columns - i) : x;
                x = norm.bias ? x + vec_load_upto(norm.bias + i, columns - i) : x;
                vec_store_upto(out + i, x, columns - i);
            }
        }
    }
}

const simd_row_kernels SIMD_NAME(simd_row_kernels) = {softmax, normalise};
