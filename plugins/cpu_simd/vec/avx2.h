/* The vector layer for AVX2 with FMA and F16C. Part of vec.h: include that. */
#ifndef SIMD_VEC_AVX2_H
#define SIMD_VEC_AVX2_H

#include <immintrin.h>

VEC_INLINE vec vec_fma(vec a, vec b, vec c) {
    return _mm256_fmadd_ps(a, b, c);
}

VEC_INLINE vec vec_select(ivec mask, vec a, vec b) {
    return _mm256_blendv_ps(b, a, (vec)mask);
}

VEC_INLINE bool vec_any(ivec mask) {
    return _mm256_movemask_ps((vec)mask) != 0;
}

VEC_INLINE vec vec_max(vec a, vec b) {
    return _mm256_max_ps(a, b);
}

VEC_INLINE vec vec_min(vec a, vec b) {
    return _mm256_min_ps(a, b);
}

VEC_INLINE vec vec_sqrt(vec a) {
    return _mm256_sqrt_ps(a);
}

VEC_INLINE vec vec_load_part(const float *from, size_t count) {
    return _mm256_maskload_ps(from, (__m256i)((ivec){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count));
}

/* In halves, since AMD's masked store is many times slower. */
VEC_INLINE void vec_store_part(float *to, vec value, size_t count) {
    __m128 rest = _mm256_castps256_ps128(value);
    if (count >= 4) {
        _mm_storeu_ps(to, rest);
        rest = _mm256_extractf128_ps(value, 1);
        to += 4;
        if (count == VEC_LANES)
            _mm_storeu_ps(to, rest);
    }
    if (count & 2) {
        memcpy(to, &rest, 2 * sizeof(float));
        rest = _mm_movehl_ps(rest, rest);
        to += 2;
    }
    if (count & 1)
        _mm_store_ss(to, rest);
}

VEC_INLINE vec vec_load_f16(const uint16_t *from) {
    return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i_u *)from));
}

VEC_INLINE void vec_store_f16(uint16_t *to, vec value) {
    _mm_storeu_si128((__m128i_u *)to, _mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}

VEC_INLINE vec vec_load_bytes(const void *from, bool is_signed) {
    __m128i bytes = _mm_loadl_epi64(from);
    return _mm256_cvtepi32_ps(is_signed ? _mm256_cvtepi8_epi32(bytes)
                                        : _mm256_cvtepu8_epi32(bytes));
}

VEC_INLINE void vec_store_bytes(void *to, ivec integers) {
    __m256i low = (__m256i)(integers & UINT8_MAX);
    __m128i words = _mm_packs_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1));
    _mm_storel_epi64(to, _mm_packus_epi16(words, words));
}

VEC_INLINE vec vec_permute(vec a, ivec lanes) {
    return _mm256_permutevar8x32_ps(a, (__m256i)lanes);
}

VEC_INLINE float vec_sum(vec a) {
    __m128 sum = _mm256_castps256_ps128(a) + _mm256_extractf128_ps(a, 1);
    sum += _mm_movehl_ps(sum, sum);
    return sum[0] + sum[1];
}

VEC_INLINE quad vec_sums(vec a, vec b, vec c, vec d) {
    vec sums = _mm256_hadd_ps(_mm256_hadd_ps(a, b), _mm256_hadd_ps(c, d));
    return _mm256_castps256_ps128(sums) + _mm256_extractf128_ps(sums, 1);
}

VEC_INLINE void vec_transpose(vec rows[VEC_LANES]) {
    vec pairs[VEC_LANES];
    vec quads[VEC_LANES];
    VEC_UNROLL
    for (int i = 0; i < VEC_LANES; i += 2) {
        pairs[i] = _mm256_unpacklo_ps(rows[i], rows[i + 1]);
        pairs[i + 1] = _mm256_unpackhi_ps(rows[i], rows[i + 1]);
    }
    VEC_UNROLL
    for (int i = 0; i < VEC_LANES; i += 2) {
        int first = (i & 4) + (i & 2) / 2;
        quads[i] = _mm256_shuffle_ps(pairs[first], pairs[first + 2], 0x44);
        quads[i + 1] = _mm256_shuffle_ps(pairs[first], pairs[first + 2], 0xee);
    }
    VEC_UNROLL
    for (int i = 0; i < 4; i++) {
        rows[i] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x20);
        rows[i + 4] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x31);
    }
}

#endif
