#include "finish.h"
#include "ladder.h"
#include "transform.h"

#include <math.h>

#define EACH_PAIR VEC_UNROLL for (int pair = 0; pair < pairs; pair++)

/* a * factor + b, where `factor` is a constant. */
VEC_INLINE vec add_scaled(vec a, float factor, vec b) {
    return factor == 1 ? b + a : factor == -1 ? b - a : vec_fma(a, vec_set(factor), b);
}

/* Applies to values[0], values[2]... the polynomial in x * x whose roots are the pairs, but for
 * `skipped`. Its coefficients fold to constants. */
VEC_INLINE vec apply_polynomial(const vec *values, int pairs, int skipped) {
    float coefficients[TRANSFORM_MAX_PAIRS + 1] = {1}; /* the highest power first */
    int degree = 0;
    EACH_PAIR {
        if (pair == skipped)
            continue;
        float root = transform_point(pairs, pair) * transform_point(pairs, pair);
        degree++;
        VEC_UNROLL
        for (int i = TRANSFORM_MAX_PAIRS; i > 0; i--)
            coefficients[i] -= root * coefficients[i - 1];
    }
    vec sum = values[2 * degree];
    VEC_UNROLL
    for (int i = 1; i <= TRANSFORM_MAX_PAIRS; i++)
        if (i <= degree)
            sum = add_scaled(values[2 * (degree - i)], coefficients[i], sum);
    return sum;
}

VEC_INLINE void forward_vector(ladder from, ladder to, int points) {
    const int pairs = (points - 1) / 2;
    const int zero = points % 2 == 0;
    vec in[TRANSFORM_MAX_POINTS];
    VEC_UNROLL
    for (int i = 0; i < points; i++) {
        in[i] = vec_load(rung(from, i));
        VEC_KEEP(in[i]);
    }
    if (zero)
        vec_store(rung(to, 2 * pairs), apply_polynomial(in, pairs, -1));
    vec_store(rung(to, points - 1), apply_polynomial(in + zero, pairs, -1));
    EACH_PAIR {
        vec even = apply_polynomial(in + zero, pairs, pair);
        vec odd = apply_polynomial(in + zero + 1, pairs, pair);
        vec_store(rung(to, 2 * pair), add_scaled(even, transform_point(pairs, pair), odd));
        vec_store(rung(to, 2 * pair + 1), add_scaled(even, -transform_point(pairs, pair), odd));
    }
}

#define EACH_OUTPUT VEC_UNROLL for (int output = 0; output < outputs; output++)

VEC_INLINE void inverse_sums(vec sums[TRANSFORM_MAX_POINTS], ladder from, int points, int outputs) {
    const int pairs = (points - 1) / 2;
    VEC_UNROLL
    for (int turn = 0; turn < pairs; turn++) {
        const int pair = (turn + pairs / 2) % pairs; /* the point 1 first: it needs no factors */
        vec plus = vec_load(rung(from, 2 * pair));
        vec minus = vec_load(rung(from, 2 * pair + 1));
        VEC_KEEP(plus);
        VEC_KEEP(minus);
        const vec halves[2] = {plus + minus, plus - minus};
        float power = 1;
        EACH_OUTPUT {
            sums[output] = turn ? add_scaled(halves[output % 2], power, sums[output])
                                : halves[output % 2] * power;
            power *= transform_point(pairs, pair);
        }
    }
    if (points % 2 == 0)
        sums[0] += vec_load(rung(from, 2 * pairs));
    sums[outputs - 1] += vec_load(rung(from, points - 1));
}

VEC_INLINE void finish_sums(vec sums[TRANSFORM_MAX_POINTS], const product_finish *finish,
                            const float *to, ladder_steps step, size_t column, size_t lanes,
                            int outputs) {
    const vec bias = vec_load(finish->bias + column);
    EACH_OUTPUT sums[output] += bias;
    if (finish->adds) {
        const ladder addends = ladder_at(finish_addend(finish, to), step);
        EACH_OUTPUT sums[output] += vec_load_masked(rung(addends, output), lanes);
    }
    vec_finish_all(sums, outputs, finish, column);
}

/* For a tile that hangs over the edge, or fewer channels than a vector. */
static __attribute__((noinline)) void finish_slowly(const simd_transform *t, const vec *sums,
                                                    float *to, size_t column) {
    const product_finish *finish = t->finish;
    for (ptrdiff_t output = 0; output < t->kept; output++, to += t->to_step) {
        vec sum = sums[output];
        if (finish) {
            sum += vec_load(finish->bias + column);
            if (finish->adds)
                sum += vec_load_upto(finish_addend(finish, to), t->floats);
            vec_finish_all(&sum, 1, finish, column);
        }
        vec_store_upto(to, sum, t->floats);
    }
}

/* `outputs` is 0 for the forward transform. */
VEC_INLINE void run_loops(const simd_transform *t, int points, int outputs) {
    const ladder_steps from_step = ladder_steps_of(t->from_step);
    const ladder_steps to_step = ladder_steps_of(t->to_step);
    const size_t floats = t->floats;
    const product_finish *finish = t->finish;
    const bool narrow = finish && floats < VEC_LANES;
    const size_t lanes = narrow ? floats : VEC_LANES;
    const bool slow = (narrow && !VEC_HAS_MASKS) || t->kept < outputs;
    /* A finish must not write past the channels, so its last vector overlaps the one before. */
    const size_t last = finish && !narrow ? floats - VEC_LANES : floats;
    for (ptrdiff_t outer = 0; outer < (ptrdiff_t)t->outer.count; outer++) {
        const float *from = t->from + outer * t->outer.from_step;
        float *to = t->to + outer * t->outer.to_step;
        for (size_t left = t->inner.count; left; left--) {
            for (size_t i = 0; i < floats; i += VEC_LANES) {
                if (!outputs) {
                    forward_vector(ladder_at(from + i, from_step), ladder_at(to + i, to_step),
                                   points);
                    continue;
                }
                const size_t column = simd_min(i, last);
                vec sums[TRANSFORM_MAX_POINTS];
                inverse_sums(sums, ladder_at(from + column, from_step), points, outputs);
                if (__builtin_expect(slow, 0)) {
                    vec spilled[TRANSFORM_MAX_POINTS];
                    EACH_OUTPUT spilled[output] = sums[output];
                    finish_slowly(t, spilled, to + column, column);
                    continue;
                }
                if (finish)
                    finish_sums(sums, finish, to + column, to_step, column, lanes, outputs);
                const ladder out = ladder_at(to + column, to_step);
                EACH_OUTPUT vec_store_masked(rung(out, output), sums[output], lanes);
            }
            from += t->inner.from_step;
            to += t->inner.to_step;
        }
    }
}

/* Every count of points, with 0 for its forward transform and every tile that it can give. */
/* clang-format off */
#define TRANSFORMS(X) \
    X(3, 0) X(3, 2) \
    X(4, 0) X(4, 2) X(4, 3) \
    X(5, 0) X(5, 2) X(5, 3) X(5, 4) \
    X(6, 0) X(6, 2) X(6, 3) X(6, 4) X(6, 5) \
    X(7, 0) X(7, 2) X(7, 3) X(7, 4) X(7, 5) X(7, 6) \
    X(8, 0) X(8, 2) X(8, 3) X(8, 4) X(8, 5) X(8, 6) X(8, 7)
/* clang-format on */
#define DEFINE(points, outputs)                                                                    \
    static void transform_##points##_##outputs(const simd_transform *transform) {                  \
        run_loops(transform, points, outputs);                                                     \
    }
#define LIST(points, outputs) [points][outputs] = transform_##points##_##outputs,

TRANSFORMS(DEFINE)

static void run_transform(const simd_transform *transform) {
    static void (*const transforms[][TRANSFORM_MAX_POINTS])(const simd_transform *) = {
        TRANSFORMS(LIST)};
    transforms[transform->points][transform->outputs](transform);
}

/* A point at a time, so that its lines are written whole. */
VEC_INLINE void mix_taps(const simd_transform *t, const float *matrix, int taps) {
    const ptrdiff_t from_step = t->from_step;
    const size_t floats = t->floats;
    for (ptrdiff_t point = 0; point < t->points; point++, matrix += taps) {
        vec factors[TRANSFORM_MAX_POINTS];
        VEC_UNROLL
        for (int tap = 0; tap < taps; tap++)
            factors[tap] = vec_set(matrix[tap]);
        const float *from = t->from;
        float *to = t->to + point * t->to_step;
        for (size_t i = 0; i < floats; i += VEC_LANES) {
            vec sum = vec_load(from + i) * factors[0];
            VEC_UNROLL
            for (int tap = 1; tap < taps; tap++)
                sum = vec_fma(vec_load(from + tap * from_step + i), factors[tap], sum);
            if (__builtin_expect(floats - i >= VEC_LANES, 1))
                vec_store(to + i, sum);
            else
                vec_store_part(to + i, sum, floats - i);
        }
    }
}

static void mix(const simd_transform *transform, const float *matrix, size_t taps) {
    VEC_UNROLL
    for (int count = 1; count < TRANSFORM_MAX_POINTS; count++)
        if (taps == (size_t)count)
            mix_taps(transform, matrix, count);
}

enum { QUAD = 4 };
#define EACH_OF_QUAD VEC_UNROLL for (size_t k = 0; k < QUAD; k++)

VEC_INLINE vec add_square(vec x, vec sum) {
    return vec_fma(x, x, sum);
}

static void energies(float *to, const simd_strip *strip, const float *scales) {
    const simd_strip from = *strip;
    const size_t rest = from.channels % VEC_LANES, whole = from.channels - rest;
    for (size_t pixel = 0; pixel < from.pixels; pixel += QUAD) {
        const float *in[QUAD];
        vec sums[QUAD] = {{0}};
        EACH_OF_QUAD in[k] =
            from.data + (ptrdiff_t)simd_min(pixel + k, from.pixels - 1) * from.pixel_step;
        for (size_t i = 0; i < whole; i += VEC_LANES)
            EACH_OF_QUAD sums[k] = add_square(vec_load(in[k] + i) * vec_load(scales + i), sums[k]);
        if (rest)
            EACH_OF_QUAD sums[k] =
                add_square(vec_load_part(in[k] + whole, rest) * vec_load(scales + whole), sums[k]);
        const quad totals = vec_sums(sums[0], sums[1], sums[2], sums[3]);
        memcpy(to + pixel, &totals, sizeof totals);
    }
}

static void least_sums(float *to, const float *from, size_t count, sum_windows windows) {
    for (size_t i = 0; i < count; i += VEC_LANES) {
        vec least = vec_set(INFINITY);
        for (size_t window = 0; window < windows.count; window++) {
            const float *first = from + i + window * windows.step;
            vec sum = vec_load(first);
            for (size_t tap = 1; tap < windows.taps; tap++)
                sum += vec_load(first + tap * windows.tap_step);
            least = vec_min(least, sum);
        }
        vec_store(to + i, least);
    }
}

static void peaks(float *to, const float *from, size_t count, sum_windows windows) {
    for (size_t i = 0; i < count; i += VEC_LANES) {
        vec peak = vec_load(from + i);
        for (size_t tap = 1; tap < windows.taps; tap++)
            peak = vec_max(peak, vec_load(from + i + tap * windows.tap_step));
        vec_store(to + i, peak);
    }
}

static bool are_moderate(const float *values, size_t count) {
    vec sums[QUAD] = {{0}};
    size_t i = 0;
    for (; i + QUAD * VEC_LANES <= count; i += QUAD * VEC_LANES)
        EACH_OF_QUAD sums[k] = add_square(vec_load(values + i + k * VEC_LANES), sums[k]);
    for (; i < count; i += VEC_LANES)
        sums[0] = add_square(vec_load_upto(values + i, count - i), sums[0]);
    return isfinite(vec_sum(sums[0] + sums[1] + sums[2] + sums[3]));
}

const simd_transform_kernels SIMD_NAME(simd_transform_kernels) = {
    run_transform, mix, energies, least_sums, peaks, are_moderate};
