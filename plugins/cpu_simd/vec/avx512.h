/* The vector layer for AVX-512F. Part of vec.h: include that. */
#ifndef SIMD_VEC_AVX512_H
#define SIMD_VEC_AVX512_H

#include <immintrin.h>

VEC_INLINE vec vec_fma(vec a, vec b, vec c) {
    return _mm512_fmadd_ps(a, b, c);
}

VEC_INLINE vec vec_select(ivec mask, vec a, vec b) {
    return _mm512_mask_blend_ps(_mm512_test_epi32_mask((__m512i)mask, (__m512i)mask), b, a);
}

VEC_INLINE vec vec_leak(vec x, vec slope) {
    return _mm512_mask_mul_ps(x, _mm512_cmplt_epi32_mask((__m512i)x, (__m512i){0}), x, slope);
}

VEC_INLINE bool vec_any(ivec mask) {
    return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask) != 0;
}

VEC_INLINE vec vec_max(vec a, vec b) {
    return _mm512_max_ps(a, b);
}

VEC_INLINE vec vec_min(vec a, vec b) {
    return _mm512_min_ps(a, b);
}

VEC_INLINE vec vec_sqrt(vec a) {
    return _mm512_sqrt_ps(a);
}

VEC_INLINE vec vec_load_part(const float *from, size_t count) {
    return _mm512_maskz_loadu_ps((__mmask16)((1U << count) - 1), from);
}

VEC_INLINE void vec_store_part(float *to, vec value, size_t count) {
    _mm512_mask_storeu_ps(to, (__mmask16)((1U << count) - 1), value);
}

VEC_INLINE vec vec_load_f16(const uint16_t *from) {
    return _mm512_cvtph_ps(_mm256_loadu_si256((const __m256i_u *)from));
}

VEC_INLINE void vec_store_f16(uint16_t *to, vec value) {
    _mm256_storeu_si256((__m256i_u *)to, _mm512_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}

VEC_INLINE vec vec_load_bytes(const void *from, bool is_signed) {
    __m128i bytes = _mm_loadu_si128(from);
    return _mm512_cvtepi32_ps(is_signed ? _mm512_cvtepi8_epi32(bytes)
                                        : _mm512_cvtepu8_epi32(bytes));
}

VEC_INLINE void vec_store_bytes(void *to, ivec integers) {
    _mm_storeu_si128(to, _mm512_cvtepi32_epi8((__m512i)integers));
}

VEC_INLINE vec vec_permute(vec a, ivec lanes) {
    return _mm512_permutexvar_ps((__m512i)lanes, a);
}

VEC_INLINE float vec_sum(vec a) {
    return _mm512_reduce_add_ps(a);
}

VEC_INLINE quad vec_sums(vec a, vec b, vec c, vec d) {
    vec ab = _mm512_unpacklo_ps(a, b) + _mm512_unpackhi_ps(a, b);
    vec cd = _mm512_unpacklo_ps(c, d) + _mm512_unpackhi_ps(c, d);
    vec sums = _mm512_shuffle_ps(ab, cd, 0x44) + _mm512_shuffle_ps(ab, cd, 0xee);
    sums += _mm512_shuffle_f32x4(sums, sums, 0x4e);
    return _mm512_castps512_ps128(sums) + _mm512_extractf32x4_ps(sums, 1);
}

/* Interleaving the first half of the rows with the second, four times over, transposes them. */
VEC_INLINE void vec_transpose(vec rows[VEC_LANES]) {
    const ivec low = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
    const ivec high = low + VEC_LANES / 2;
    VEC_UNROLL
    for (int round = 0; round < 4; round++) {
        vec mixed[VEC_LANES];
        VEC_UNROLL
        for (int i = 0; i < VEC_LANES; i++)
            mixed[i] = _mm512_permutex2var_ps(rows[i / 2], (__m512i)(i % 2 ? high : low),
                                              rows[i / 2 + VEC_LANES / 2]);
        VEC_UNROLL
        for (int i = 0; i < VEC_LANES; i++)
            rows[i] = mixed[i];
    }
}

#endif
