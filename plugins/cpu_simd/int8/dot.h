/* What the integer kernels need beyond vec.h. With SIMD_DOT, the instruction set has a dot product
 * of four bytes. The others widen bytes to 16 bits and take two, so that nothing saturates.
 *
 * Each defines:
 *   DOT_TERMS, DOT_SIGNED          terms in a word; whether inputs are i8 and not u8
 *   DOT_VECTORS, DOT_ROWS          the tile of sums that fits the registers
 *   dot_operand                    a vector of words, ready to multiply
 *   dot_inputs(words)
 *   dot_weights(from)              DOT_TERMS signed bytes for each lane
 *   dot_add(sums, inputs, weights) */
#ifndef SIMD_INT8_DOT_H
#define SIMD_INT8_DOT_H

#include "../vec.h"

/* Sums may wrap on their way, so they are added as unsigned numbers. */
typedef uint32_t uvec __attribute__((vector_size(sizeof(vec))));

#ifdef SIMD_DOT
#define DOT_TERMS 4
typedef uint8_t dot_term;
#else
#define DOT_TERMS 2
typedef uint16_t dot_term;
#endif

#if defined(SIMD_DOT) && defined(SIMD_NEON)
#define DOT_SIGNED true
#else
#define DOT_SIGNED false
#endif

#define DOT_VECTORS (VEC_REGISTERS / 8)
#if defined(SIMD_DOT) || defined(SIMD_AVX2) || defined(SIMD_NEON)
#define DOT_ROWS 6
#else
#define DOT_ROWS 4
#endif

VEC_INLINE uvec uvec_load(const void *from) {
    uvec value;
    memcpy(&value, from, sizeof value);
    return value;
}

VEC_INLINE void uvec_store(void *to, uvec value) {
    memcpy(to, &value, sizeof value);
}

/* A byte to a lane. */
VEC_INLINE uvec uvec_widen(const uint8_t *from) {
#if defined(SIMD_AVX512)
    return (uvec)_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i_u *)from));
#elif defined(SIMD_AVX2)
    return (uvec)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i_u *)from));
#else
    return (uvec) __builtin_convertvector(vec_load_bytes(from, false), ivec);
#endif
}

#if defined(SIMD_AVX512)
#define X86(name) _mm512_##name
typedef __m512i x86_vec;
#elif defined(SIMD_AVX2)
#define X86(name) _mm256_##name
typedef __m256i x86_vec;
#elif defined(__SSE2__) && VEC_LANES == 4
#include <emmintrin.h>
#define X86(name) _mm_##name
typedef __m128i x86_vec;
#endif

/* A vector of terms from as many bytes, whose bits are flipped by `flip`. */
VEC_INLINE uvec dot_load_terms(const uint8_t *from, uint8_t flip) {
    const uint32_t flips = flip * (UINT32_MAX / (dot_term)UINT32_MAX);
#if defined(SIMD_DOT)
    return uvec_load(from) ^ flips;
#elif defined(SIMD_AVX2)
    return (uvec)_mm256_cvtepu8_epi16(_mm_loadu_si128((const __m128i_u *)from)) ^ flips;
#else
    typedef uint8_t byte_vec __attribute__((vector_size(sizeof(vec) / 2)));
    typedef uint16_t term_vec __attribute__((vector_size(sizeof(vec))));
    byte_vec bytes;
    memcpy(&bytes, from, sizeof bytes);
    return (uvec) __builtin_convertvector(bytes, term_vec) ^ flips;
#endif
}

/* x86 interleaves each 128 bits apart. This puts a vector of terms in the order that makes up for
 * it in dot_interleave. */
VEC_INLINE uvec dot_spread(uvec terms) {
#if defined(SIMD_AVX512)
    return (uvec)vec_permute((vec)terms,
                             (ivec){0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15});
#elif defined(SIMD_AVX2) && defined(SIMD_DOT)
    return (uvec)vec_permute((vec)terms, (ivec){0, 2, 4, 6, 1, 3, 5, 7});
#elif defined(SIMD_AVX2)
    return (uvec)vec_permute((vec)terms, (ivec){0, 1, 4, 5, 2, 3, 6, 7});
#else
    return terms;
#endif
}

/* Alternates the elements of two vectors, which have one or two bytes. */
VEC_INLINE void dot_zip(uvec a, uvec b, size_t bytes, uvec to[2]) {
#if defined(X86)
    to[0] = (uvec)(bytes == 1 ? X86(unpacklo_epi8)((x86_vec)a, (x86_vec)b)
                              : X86(unpacklo_epi16)((x86_vec)a, (x86_vec)b));
    to[1] = (uvec)(bytes == 1 ? X86(unpackhi_epi8)((x86_vec)a, (x86_vec)b)
                              : X86(unpackhi_epi16)((x86_vec)a, (x86_vec)b));
#elif defined(SIMD_NEON)
    const uint8x16x2_t narrow = vzipq_u8((uint8x16_t)a, (uint8x16_t)b);
    const uint16x8x2_t wide = vzipq_u16((uint16x8_t)a, (uint16x8_t)b);
    to[0] = bytes == 1 ? (uvec)narrow.val[0] : (uvec)wide.val[0];
    to[1] = bytes == 1 ? (uvec)narrow.val[1] : (uvec)wide.val[1];
#else
    typedef uint16_t half_vec __attribute__((vector_size(sizeof(vec) / 2)));
    half_vec first[2], second[2];
    (void)bytes;
    memcpy(first, &a, sizeof a);
    memcpy(second, &b, sizeof b);
    for (int i = 0; i < 2; i++)
        to[i] = __builtin_convertvector(first[i], uvec) | __builtin_convertvector(second[i], uvec)
                                                              << 16;
#endif
}

/* From a vector for each term of a word, to as many vectors of words. */
VEC_INLINE void dot_interleave(const uvec terms[DOT_TERMS], uvec words[DOT_TERMS]) {
#if DOT_TERMS == 4
    uvec first[2], second[2];
    dot_zip(terms[0], terms[1], 1, first);
    dot_zip(terms[2], terms[3], 1, second);
    dot_zip(first[0], second[0], 2, words);
    dot_zip(first[1], second[1], 2, words + 2);
#else
    dot_zip(terms[0], terms[1], 2, words);
#endif
}

/* Rounds four vectors of floats that fit i32, adds `zero`, and saturates them to a vector of bytes.
 */
#if defined(X86)
#define DOT_NARROWS
VEC_INLINE uvec dot_narrow(const vec values[4], int16_t zero, bool is_signed) {
    x86_vec halves[2];
    VEC_UNROLL
    for (size_t i = 0; i < 2; i++)
        halves[i] = X86(adds_epi16)(
            X86(packs_epi32)(X86(cvtps_epi32)(values[2 * i]), X86(cvtps_epi32)(values[2 * i + 1])),
            X86(set1_epi16)(zero));
    const x86_vec bytes = is_signed ? X86(packs_epi16)(halves[0], halves[1])
                                    : X86(packus_epi16)(halves[0], halves[1]);
#ifdef SIMD_AVX512
    return dot_spread((uvec)bytes); /* which is its own inverse */
#elif defined(SIMD_AVX2)
    return (uvec)vec_permute((vec)bytes, (ivec){0, 4, 1, 5, 2, 6, 3, 7});
#else
    return (uvec)bytes;
#endif
}
#elif defined(SIMD_NEON)
#define DOT_NARROWS
VEC_INLINE uvec dot_narrow(const vec values[4], int16_t zero, bool is_signed) {
    int16x8_t halves[2];
    VEC_UNROLL
    for (size_t i = 0; i < 2; i++)
        halves[i] = vqaddq_s16(vqmovn_high_s32(vqmovn_s32(vcvtnq_s32_f32(values[2 * i])),
                                               vcvtnq_s32_f32(values[2 * i + 1])),
                               vdupq_n_s16(zero));
    return is_signed ? (uvec)vqmovn_high_s16(vqmovn_s16(halves[0]), halves[1])
                     : (uvec)vqmovun_high_s16(vqmovun_s16(halves[0]), halves[1]);
}
#endif

/* Stores the first bytes of a vector. */
VEC_INLINE void uvec_store_bytes(uint8_t *to, uvec bytes, size_t count) {
#ifdef SIMD_AVX512
    _mm512_mask_storeu_epi8(to, UINT64_MAX >> (sizeof bytes - count), (__m512i)bytes);
#else
    if (count == sizeof bytes)
        uvec_store(to, bytes);
    else if (count == sizeof bytes / 2)
        memcpy(to, &bytes, sizeof bytes / 2);
    else
        memcpy(to, &bytes, count);
#endif
}

/* As vec_load_bytes and vec_store_bytes, for the last vector of a row. */
VEC_INLINE vec vec_load_bytes_upto(const void *from, bool is_signed, size_t count) {
    if (count >= VEC_LANES)
        return vec_load_bytes(from, is_signed);
#ifdef SIMD_AVX512
    __m128i part = _mm_maskz_loadu_epi8((__mmask16)((1U << count) - 1), from);
#else
    uint8_t part[VEC_LANES] = {0};
    memcpy(part, from, count);
#endif
    return vec_load_bytes(&part, is_signed);
}

VEC_INLINE void vec_store_bytes_upto(void *to, ivec integers, size_t count) {
    if (count >= VEC_LANES) {
        vec_store_bytes(to, integers);
        return;
    }
#ifdef SIMD_AVX512
    _mm_mask_storeu_epi8(to, (__mmask16)((1U << count) - 1),
                         _mm512_cvtepi32_epi8((__m512i)integers));
#else
    uint8_t part[VEC_LANES];
    vec_store_bytes(part, integers);
    memcpy(to, part, count);
#endif
}

#if defined(SIMD_DOT) || defined(X86)
typedef uvec dot_operand;

VEC_INLINE dot_operand dot_inputs(uvec words) {
    return words;
}

VEC_INLINE dot_operand dot_weights(const int8_t *from) {
#ifdef SIMD_DOT
    return uvec_load(from);
#elif defined(SIMD_AVX2)
    return (uvec)_mm256_cvtepi8_epi16(_mm_loadu_si128((const __m128i_u *)from));
#else
    const __m128i bytes = _mm_loadl_epi64((const void *)from);
    return (uvec)_mm_srai_epi16(_mm_unpacklo_epi8(bytes, bytes), 8);
#endif
}

/* Left to choose x86's registers, compilers copy and spill the sums of an unrolled tile. */
VEC_INLINE uvec dot_add(uvec sums, dot_operand inputs, dot_operand weights) {
#if defined(SIMD_NEON)
    return (uvec)vdotq_s32((int32x4_t)sums, (int8x16_t)inputs, (int8x16_t)weights);
#elif defined(SIMD_AVX512)
    __asm__ volatile("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(inputs), "v"(weights));
    return sums;
#elif defined(SIMD_DOT)
    __asm__ volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(inputs), "x"(weights));
    return sums;
#elif !defined(SIMD_AVX2)
    return sums + (uvec)_mm_madd_epi16((__m128i)inputs, (__m128i)weights);
#else
    uvec products;
    __asm__ volatile("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
                     : "+x"(sums), "=&x"(products)
                     : "x"(inputs), "x"(weights));
    return sums;
#endif
}
#elif defined(SIMD_NEON)
/* The first term of each lane, and then the second. */
typedef int16x8_t dot_operand;

VEC_INLINE dot_operand dot_inputs(uvec words) {
    return vshrn_high_n_s32(vmovn_s32((int32x4_t)words), (int32x4_t)words, 16);
}

VEC_INLINE dot_operand dot_weights(const int8_t *from) {
    return vmovl_s8(vtbl1_s8(vld1_s8(from), (int8x8_t){0, 2, 4, 6, 1, 3, 5, 7}));
}

VEC_INLINE uvec dot_add(uvec sums, dot_operand inputs, dot_operand weights) {
    int32x4_t first = vmlal_s16((int32x4_t)sums, vget_low_s16(inputs), vget_low_s16(weights));
    return (uvec)vmlal_high_s16(first, inputs, weights);
}
#else
/* Every processor multiplies floats quickly, and two products of bytes sum exactly in them. */
typedef struct dot_operand {
    vec first, second;
} dot_operand;

VEC_INLINE dot_operand dot_inputs(uvec words) {
    return (dot_operand){__builtin_convertvector((ivec)(words & UINT16_MAX), vec),
                         __builtin_convertvector((ivec)(words >> 16), vec)};
}

VEC_INLINE dot_operand dot_weights(const int8_t *from) {
    typedef uint16_t pairs __attribute__((vector_size(VEC_LANES * sizeof(uint16_t))));
    pairs both;
    memcpy(&both, from, sizeof both);
    uvec wide = __builtin_convertvector(both, uvec);
    return (dot_operand){__builtin_convertvector((ivec)(wide << 24) >> 24, vec),
                         __builtin_convertvector((ivec)(wide << 16) >> 24, vec)};
}

VEC_INLINE uvec dot_add(uvec sums, dot_operand inputs, dot_operand weights) {
    vec products = vec_fma(inputs.first, weights.first, inputs.second * weights.second);
    return sums + (uvec) __builtin_convertvector(products, ivec);
}
#endif

#endif
