#include "../isa.h"
#include "few_rows.h"

enum { HALF_VECTORS = 8, TINY_ROWS = 4, TINY_VECTORS = 2 };

#define EACH_VECTOR VEC_UNROLL for (int v = 0; v < vectors; v++)
#define EACH_ROW VEC_UNROLL for (int r = 0; r < TINY_ROWS; r++)

typedef uint32_t word_vec __attribute__((vector_size(sizeof(vec))));

/* A tile that hangs over the last row repeats it. */
VEC_INLINE void tiny_tile(tiny_product product, size_t row, size_t column, int vectors) {
    const size_t last = product.columns - column - (size_t)(vectors - 1) * VEC_LANES;
    const float *in[TINY_ROWS], *b = product.b + column;
    vec sums[TINY_ROWS][TINY_VECTORS];
    EACH_ROW {
        in[r] = product.a + simd_min(row + r, product.rows - 1) * product.row_step;
        EACH_VECTOR sums[r][v] = vec_zero();
    }
    for (size_t term = 0; term < product.depth; term++, b += product.columns)
        EACH_VECTOR {
            const vec x = vec_load_upto(b + v * VEC_LANES, v + 1 < vectors ? VEC_LANES : last);
            EACH_ROW sums[r][v] = vec_fma(vec_set(in[r][term * product.term_step]), x, sums[r][v]);
        }
    EACH_ROW if (row + r < product.rows) EACH_VECTOR vec_store_upto(
        product.out + (row + r) * product.columns + column + v * VEC_LANES, sums[r][v],
        v + 1 < vectors ? VEC_LANES : last);
}

static void multiply_tiny(const tiny_product *first) {
    for (tiny_product next = *first; next.count--;
         next.a += next.a_step, next.b += next.b_step, next.out += next.rows * next.columns)
        for (size_t row = 0; row < next.rows; row += TINY_ROWS) {
            size_t column = 0;
            for (; column + VEC_LANES < next.columns; column += TINY_VECTORS * VEC_LANES)
                tiny_tile(next, row, column, TINY_VECTORS);
            if (column < next.columns)
                tiny_tile(next, row, column, 1);
        }
}

/* Portable code converts f16 more slowly than memory gives f32. */
#if defined(SIMD_AVX2) || defined(SIMD_AVX512) || defined(SIMD_NEON)
#define USABLE_HALVES (HALVES_BF16 | HALVES_F16)
#else
#define USABLE_HALVES HALVES_BF16
#endif

static unsigned exact_halves(const float *values, size_t count) {
    enum { BETWEEN_TESTS = 1024 };
    unsigned kinds = USABLE_HALVES;
    for (size_t i = 0; kinds && i < count;) {
        ivec bits = {0}, lost = {0};
        for (size_t end = simd_min(i + BETWEEN_TESTS, count); i < end; i += VEC_LANES) {
            const vec x = vec_load_upto(values + i, count - i);
            uint16_t halves[VEC_LANES];
            bits |= (ivec)x;
            if (kinds & HALVES_F16) {
                vec_store_f16(halves, x);
                lost |= (ivec)vec_load_f16(halves) ^ (ivec)x;
            }
        }
        kinds &= (vec_any((bits & UINT16_MAX) != 0) ? 0 : HALVES_BF16) |
                 (vec_any(lost != 0) ? 0 : HALVES_F16);
    }
    return kinds;
}

/* Two vectors of bf16 share one of words, so that a shift and a mask widen them. */
static void narrow(const float *from, uint16_t *to, size_t count, bool bf16) {
    for (size_t i = 0; i < count; i += 2 * VEC_LANES) {
        const vec low = vec_load(from + i), high = vec_load(from + i + VEC_LANES);
        if (bf16) {
            vec_store((float *)(to + i), (vec)((word_vec)low >> 16 | (word_vec)high));
        } else {
            vec_store_f16(to + i, low);
            vec_store_f16(to + i + VEC_LANES, high);
        }
    }
}

VEC_INLINE vec widen(const uint16_t *halves, int index, bool bf16) {
    if (!bf16)
        return vec_load_f16(halves + index * VEC_LANES);
    const word_vec words = (word_vec)vec_load((const float *)halves + index / 2 * VEC_LANES);
    return (vec)(index % 2 ? words & ~(uint32_t)UINT16_MAX : words << 16);
}

VEC_INLINE void multiply_halves_as(const float *in, size_t depth, const uint16_t *panel, float *out,
                                   size_t columns, bool bf16) {
    const int vectors = HALF_VECTORS;
    for (size_t first = 0; first < depth; first += PRODUCT_MAX_DEPTH) {
        vec sums[HALF_VECTORS];
        EACH_VECTOR sums[v] = vec_zero();
        for (size_t term = first; term < simd_min(first + PRODUCT_MAX_DEPTH, depth); term++) {
            EACH_VECTOR sums[v] = vec_fma(vec_set(in[term]), widen(panel, v, bf16), sums[v]);
            panel += HALF_VECTORS * VEC_LANES;
        }
        EACH_VECTOR {
            const size_t at = (size_t)v * VEC_LANES;
            if (at < columns)
                vec_store_upto(out + at,
                               first ? sums[v] + vec_load_upto(out + at, columns - at) : sums[v],
                               columns - at);
        }
    }
}

static void multiply_halves(const float *in, size_t depth, const uint16_t *panel, float *out,
                            size_t columns, bool bf16) {
    if (bf16 || !(USABLE_HALVES & HALVES_F16))
        multiply_halves_as(in, depth, panel, out, columns, true);
    else
        multiply_halves_as(in, depth, panel, out, columns, false);
}

const simd_few_rows_kernels SIMD_NAME(simd_few_rows_kernels) = {
    multiply_tiny, HALF_VECTORS *VEC_LANES, exact_halves, narrow, multiply_halves};
