#include "../isa.h"
#include "../vec_math.h"
#include "attention.h"

enum { MOST_VECTORS = VEC_REGISTERS / 8, TALL = 6, SHORT = ATTENTION_SLACK_ROWS + 1 };

#define EACH_VECTOR VEC_UNROLL for (int v = 0; v < vectors; v++)
#define EACH_ROW VEC_UNROLL for (int r = 0; r < rows; r++)

/* A tile that hangs over the last row repeats it. */
VEC_INLINE void multiply_tile(const attention_product *product, size_t row, int rows, int vectors) {
    const float *in[TALL], *matrix = product->matrix;
    const float *end = matrix + product->terms * vectors * VEC_LANES;
    const ptrdiff_t term_stride = product->term_stride;
    vec sums[TALL][MOST_VECTORS];
    EACH_ROW {
        in[r] = product->in + (ptrdiff_t)simd_min(row + r, product->rows - 1) * product->row_stride;
        VEC_HIDE(in[r]);
        EACH_VECTOR sums[r][v] = vec_zero();
    }
    ptrdiff_t at = 0;
    do {
        vec terms[MOST_VECTORS];
        EACH_VECTOR terms[v] = vec_load(matrix + v * VEC_LANES);
        EACH_ROW {
            const vec x = vec_set(in[r][at]);
            EACH_VECTOR sums[r][v] = vec_accumulate(x, terms[v], sums[r][v]);
        }
        at += term_stride;
        VEC_HIDE(at);
        matrix += vectors * VEC_LANES;
    } while (matrix < end);
    float *out = product->out + row * vectors * VEC_LANES;
    if (product->keep)
        EACH_VECTOR {
            const vec keep = vec_load(product->keep + v * VEC_LANES);
            EACH_ROW sums[r][v] =
                vec_accumulate(vec_load(out + (r * vectors + v) * VEC_LANES), keep, sums[r][v]);
        }
    EACH_ROW EACH_VECTOR vec_store(out + (r * vectors + v) * VEC_LANES, sums[r][v]);
}

VEC_INLINE void multiply_as(const attention_product *product, int vectors) {
    const size_t rows = product->rows;
    size_t row = 0;
    for (; rows - row >= TALL + SHORT - 1 || rows - row == TALL; row += TALL)
        multiply_tile(product, row, TALL, vectors);
    for (; row < rows; row += SHORT)
        multiply_tile(product, row, SHORT, vectors);
}

/* Calls a function with a constant count of vectors as its last argument. */
#define FOR_VECTORS(count, function, ...)                                                          \
    ((count) == 1                        ? function(__VA_ARGS__, 1)                                \
     : (count) == 2 || MOST_VECTORS == 2 ? function(__VA_ARGS__, 2)                                \
     : (count) == 3                      ? function(__VA_ARGS__, MOST_VECTORS - 1)                 \
                                         : function(__VA_ARGS__, MOST_VECTORS))

static void multiply(const attention_product *product) {
    FOR_VECTORS(product->vectors, multiply_as, product);
}

VEC_INLINE vec masked(score_mask mask, vec score, vec value) {
    const vec number = vec_set(mask.number);
    if (!mask.replaces)
        return vec_fma(value, number, score);
    return mask.hides ? vec_select(value != 0, number, score)
                      : vec_select(value != 0, score, number);
}

static void apply_mask(const score_mask *given, float *scores, size_t rows, size_t width) {
    const score_mask mask = *given;
    if (!mask.by_row) {
        for (size_t i = 0; i < rows * width; i += VEC_LANES)
            vec_store(scores + i, masked(mask, vec_load(scores + i), vec_load(mask.values + i)));
        return;
    }
    const bool idle = mask.replaces && !mask.hides; /* the truth of a value that changes nothing */
    for (size_t row = 0; row < rows; row++, scores += width)
        if ((mask.values[row] != 0) != idle)
            for (size_t i = 0; i < width; i += VEC_LANES)
                vec_store(scores + i,
                          masked(mask, vec_load(scores + i), vec_set(mask.values[row])));
}

VEC_INLINE void weigh_as(const running_softmax *softmax, float *scores, size_t keys, int vectors) {
    const float *end = scores + keys * vectors * VEC_LANES;
    vec largest[MOST_VECTORS], sums[MOST_VECTORS];
    EACH_VECTOR {
        largest[v] = vec_load(softmax->largest + v * VEC_LANES);
        sums[v] = vec_zero();
    }
    for (const float *row = scores; row < end; row += vectors * VEC_LANES)
        EACH_VECTOR largest[v] = vec_max(largest[v], vec_load(row + v * VEC_LANES));
    for (float *row = scores; row < end; row += vectors * VEC_LANES)
        EACH_VECTOR {
            const vec weight = vec_decay(vec_load(row + v * VEC_LANES) - largest[v]);
            vec_store(row + v * VEC_LANES, weight);
            sums[v] += weight;
        }
    EACH_VECTOR {
        const size_t at = (size_t)v * VEC_LANES;
        const vec keep = vec_decay(vec_load(softmax->largest + at) - largest[v]);
        vec_store(softmax->keep + at, keep);
        vec_store(softmax->largest + at, largest[v]);
        vec_store(softmax->sum + at, vec_fma(vec_load(softmax->sum + at), keep, sums[v]));
    }
}

static void weigh(const running_softmax *softmax, float *scores, size_t keys, size_t vectors) {
    FOR_VECTORS(vectors, weigh_as, softmax, scores, keys);
}

static void divide(float *out, size_t rows, size_t vectors, const float *sums, bool zero_nan) {
    for (size_t at = 0; at < vectors * VEC_LANES; at += VEC_LANES) {
        const vec sum = vec_load(sums + at);
        const vec factor = zero_nan ? vec_select(sum > 0, 1.0F / sum, vec_zero()) : 1.0F / sum;
        const ivec dropped = zero_nan ? vec_is_nan(sum) : (ivec){0};
        for (size_t row = 0; row < rows; row++) {
            float *values = out + row * vectors * VEC_LANES + at;
            vec_store(values, (vec)((ivec)(vec_load(values) * factor) & ~dropped));
        }
    }
}

static void score_row(const float *query, size_t depth, const float *key, ptrdiff_t key_stride,
                      size_t keys, float scale, float *scores) {
    const int rows = SHORT;
    for (size_t first = 0; first < keys; first += rows) {
        const float *in[SHORT];
        vec sums[SHORT];
        EACH_ROW {
            in[r] = key + (ptrdiff_t)simd_min(first + r, keys - 1) * key_stride;
            sums[r] = vec_zero();
        }
        for (size_t i = 0; i < depth; i += VEC_LANES) {
            const vec x = vec_load_upto(query + i, depth - i) * scale;
            EACH_ROW sums[r] = vec_fma(x, vec_load_upto(in[r] + i, depth - i), sums[r]);
        }
        const quad four = vec_sums(sums[0], sums[1], sums[2], sums[3]);
        memcpy(scores + first, &four, sizeof four);
    }
}

const simd_attention_kernels SIMD_NAME(simd_attention_kernels) = {
    MOST_VECTORS, multiply, apply_mask, weigh, divide, score_row};
