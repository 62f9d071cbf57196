#include "finish.h"
#include "transform.h"

#define EACH_PAIR VEC_UNROLL for (int pair = 0; pair < pairs; pair++)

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
            sum = vec_fma(vec_set(coefficients[i]), values[2 * (degree - i)], sum);
    return sum;
}

VEC_INLINE void forward_vector(const simd_transform *t, const float *from, float *to, int points) {
    const int pairs = (points - 1) / 2;
    const int zero = points % 2 == 0;
    vec in[TRANSFORM_MAX_POINTS];
    VEC_UNROLL
    for (int i = 0; i < points; i++) {
        in[i] = vec_load(from + i * t->from_step);
        VEC_KEEP(in[i]);
    }
    EACH_PAIR {
        float point = transform_point(pairs, pair);
        vec even = apply_polynomial(in + zero, pairs, pair);
        vec odd = apply_polynomial(in + zero + 1, pairs, pair);
        vec_store(to + 2 * pair * t->to_step, vec_fma(vec_set(point), even, odd));
        vec_store(to + (2 * pair + 1) * t->to_step, vec_fma(vec_set(-point), even, odd));
    }
    if (zero)
        vec_store(to + 2 * pairs * t->to_step, apply_polynomial(in, pairs, -1));
    vec_store(to + (points - 1) * t->to_step, apply_polynomial(in + zero, pairs, -1));
}

/* `finish` is NULL or a local copy, so that its tests leave the loop or cost nothing. */
VEC_INLINE void inverse_vector(const simd_transform *t, const float *from, float *to, int points,
                               const product_finish *finish, size_t column, size_t count) {
    const int pairs = (points - 1) / 2;
    vec halves[2][TRANSFORM_MAX_PAIRS]; /* what even and odd outputs take from each pair */
    EACH_PAIR {
        vec plus = vec_load(from + 2 * pair * t->from_step);
        vec minus = vec_load(from + (2 * pair + 1) * t->from_step);
        VEC_KEEP(plus);
        VEC_KEEP(minus);
        halves[0][pair] = plus + minus;
        halves[1][pair] = plus - minus;
    }
    const vec bias = finish ? vec_load(finish->bias + column) : vec_zero();
    VEC_UNROLL
    for (int output = 0; output < points - 1; output++) {
        if (output >= t->kept)
            return;
        vec sum = bias;
        EACH_PAIR {
            float power = 1;
            VEC_UNROLL
            for (int i = 0; i < TRANSFORM_MAX_POINTS; i++)
                power *= i < output ? transform_point(pairs, pair) : 1;
            vec half = halves[output % 2][pair];
            if (pair == 0 && !finish)
                sum = half * power;
            else
                sum = power == 1 ? sum + half : vec_fma(half, vec_set(power), sum);
        }
        if (output == 0 && points % 2 == 0)
            sum += vec_load(from + 2 * pairs * t->from_step);
        if (output > 0 && output == t->outputs - 1)
            sum += vec_load(from + (points - 1) * t->from_step);
        vec_store_upto(to + output * t->to_step, finish ? vec_finish(sum, finish, column) : sum,
                       count);
    }
}

typedef enum direction { FORWARD, INVERSE, FINISH } direction;

VEC_INLINE void run_floats(const simd_transform *t, const product_finish *finish, const float *from,
                           float *to, int points, direction way) {
    const size_t whole = way == FINISH ? t->floats / VEC_LANES * VEC_LANES : t->floats;
    for (size_t i = 0; i < whole; i += VEC_LANES)
        if (way == FORWARD)
            forward_vector(t, from + i, to + i, points);
        else
            inverse_vector(t, from + i, to + i, points, finish, i, VEC_LANES);
    if (way == FINISH && whole < t->floats)
        inverse_vector(t, from + whole, to + whole, points, finish, whole, t->floats % VEC_LANES);
}

VEC_INLINE void run_loops(const simd_transform *transform, int points, direction way) {
    const simd_transform t = *transform;
    const product_finish finish = way == FINISH ? *t.finish : (product_finish){0};
    for (ptrdiff_t outer = 0; outer < (ptrdiff_t)t.outer.count; outer++) {
        const float *from = t.from + outer * t.outer.from_step;
        float *to = t.to + outer * t.outer.to_step;
        for (ptrdiff_t inner = 0; inner < (ptrdiff_t)t.inner.count; inner++)
            run_floats(&t, way == FINISH ? &finish : NULL, from + inner * t.inner.from_step,
                       to + inner * t.inner.to_step, points, way);
    }
}

#define TRANSFORM(name, points, way)                                                               \
    static void name##_##points(const simd_transform *transform) {                                 \
        run_loops(transform, points, way);                                                         \
    }
#define TRANSFORMS(points)                                                                         \
    TRANSFORM(forward, points, FORWARD)                                                            \
    TRANSFORM(inverse, points, INVERSE)                                                            \
    TRANSFORM(finish, points, FINISH)
#define BY_POINTS(name)                                                                            \
    { name##_3, name##_4, name##_5, name##_6, name##_7, name##_8 }

TRANSFORMS(3)
TRANSFORMS(4)
TRANSFORMS(5)
TRANSFORMS(6)
TRANSFORMS(7)
TRANSFORMS(8)

static void (*const transforms[][TRANSFORM_MAX_POINTS - TRANSFORM_MIN_POINTS + 1])(
    const simd_transform *) = {BY_POINTS(forward), BY_POINTS(inverse), BY_POINTS(finish)};

static void forward(const simd_transform *transform) {
    transforms[FORWARD][transform->points - TRANSFORM_MIN_POINTS](transform);
}

static void inverse(const simd_transform *transform) {
    direction way = transform->finish ? FINISH : INVERSE;
    transforms[way][transform->points - TRANSFORM_MIN_POINTS](transform);
}

static void mix(const simd_transform *transform, const float *matrix, size_t taps) {
    const simd_transform t = *transform;
    for (ptrdiff_t point = 0; point < t.points; point++, matrix += taps)
        for (size_t i = 0; i < t.floats; i += VEC_LANES) {
            vec sum = vec_set(matrix[0]) * vec_load(t.from + i);
            for (size_t tap = 1; tap < taps; tap++)
                sum = vec_fma(vec_set(matrix[tap]), vec_load(t.from + tap * t.from_step + i), sum);
            vec_store_upto(t.to + point * t.to_step + i, sum, t.floats - i);
        }
}

const simd_transform_kernels SIMD_NAME(simd_transform_kernels) = {forward, inverse, mix};
