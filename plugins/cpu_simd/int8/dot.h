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

/* A byte, or a term, to a lane. */
VEC_INLINE uvec uvec_widen(const void *from, size_t bytes) {
#if defined(SIMD_AVX512)
    return (uvec)(bytes == 1 ? _mm512_cvtepu8_epi32(_mm_loadu_si128(from))
                             : _mm512_cvtepu16_epi32(_mm256_loadu_si256(from)));
#elif defined(SIMD_AVX2)
    return (uvec)(bytes == 1 ? _mm256_cvtepu8_epi32(_mm_loadl_epi64(from))
                             : _mm256_cvtepu16_epi32(_mm_loadu_si128(from)));
#elif defined(SIMD_NEON)
    uint32_t four;
    memcpy(&four, from, sizeof four);
    return vmovl_u16(bytes == 1 ? vget_low_u16(vmovl_u8(vcreate_u8(four))) : vld1_u16(from));
#else
    uvec value = {0};
    for (int lane = 0; lane < VEC_LANES; lane++)
        value[lane] = bytes == 1 ? ((const uint8_t *)from)[lane] : ((const uint16_t *)from)[lane];
    return value;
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

#if defined(SIMD_DOT) || defined(SIMD_AVX2)
typedef uvec dot_operand;

VEC_INLINE dot_operand dot_inputs(uvec words) {
    return words;
}

VEC_INLINE dot_operand dot_weights(const int8_t *from) {
#ifdef SIMD_DOT
    return uvec_load(from);
#else
    return (uvec)_mm256_cvtepi8_epi16(_mm_loadu_si128((const __m128i_u *)from));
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
