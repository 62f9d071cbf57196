/* The vector layer. A file that includes this is compiled once for each instruction set, with
 * SIMD_ISA naming it and the compiler's flags allowing its instructions.
 *
 * `vec` is VEC_LANES floats and `ivec` as many int32_t. Both take C's operators and subscripts; a
 * comparison gives an ivec of all-ones or zero. Each set's header supplies only what those cannot
 * say, and this file fills in whatever it leaves out. No load or store needs alignment. */
#ifndef SIMD_VEC_H
#define SIMD_VEC_H

#include <graft/half.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifndef SIMD_ISA
#define SIMD_ISA portable
#endif

#define SIMD_JOIN_EXPANDED(name, isa) name##_##isa
#define SIMD_JOIN(name, isa) SIMD_JOIN_EXPANDED(name, isa)
/* Gives an external symbol a name of its own in each instruction set. */
#define SIMD_NAME(name) SIMD_JOIN(name, SIMD_ISA)

#ifdef __has_feature
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define VEC_SANITIZED
#endif
#endif

/* VEC_UNROLL is for loops of a constant count over arrays that must live in registers. With a
 * sanitizer's checks in every copy of such a loop, one file takes minutes to compile. So it
 * does with the tests' 16 lanes of portable code, if the file defines VEC_MANY_TILES. */
#if defined(VEC_SANITIZED) || defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) ||     \
    (defined(SIMD_WIDE) && defined(VEC_MANY_TILES))
#define VEC_INLINE static inline
#define VEC_UNROLL
#elif defined(__clang__)
#define VEC_INLINE static inline __attribute__((always_inline))
#define VEC_UNROLL _Pragma("clang loop unroll(full)")
#else
#define VEC_INLINE static inline __attribute__((always_inline))
#define VEC_UNROLL _Pragma("GCC unroll 32")
#endif

/* Hides how an address or an index was made from the loop optimiser, which would keep more of them
 * than there are registers. */
#define VEC_HIDE(value) __asm__("" : "+r"(value))

/* Holds a vector in a register, where the compiler would load it again for each use. */
#if defined(SIMD_AVX2) || defined(SIMD_AVX512)
#define VEC_KEEP(value) __asm__("" : "+v"(value))
#else
#define VEC_KEEP(value) (void)(value)
#endif

#if defined(SIMD_AVX512) || defined(SIMD_WIDE)
#define VEC_LANES 16
#define VEC_REGISTERS 32
#elif defined(SIMD_AVX2)
#define VEC_LANES 8
#define VEC_REGISTERS 16
#elif defined(SIMD_NEON)
#define VEC_LANES 4
#define VEC_REGISTERS 32
#else
#define VEC_LANES 4
#define VEC_REGISTERS 16
#endif

/* Whether part of a vector is loaded and stored as cheaply as all of it. */
#define VEC_HAS_MASKS (VEC_LANES == 16)

/* Whether this is the fallback for any processor, which is worth fewer special cases. */
#define VEC_IS_FALLBACK (VEC_LANES == 4 && VEC_REGISTERS == 16)

/* Whether paired products are built. With 16 registers they gain nothing. */
#define VEC_PAIRS (VEC_LANES == 16)

typedef float vec __attribute__((vector_size(VEC_LANES * sizeof(float))));
typedef int32_t ivec __attribute__((vector_size(VEC_LANES * sizeof(int32_t))));
typedef float quad __attribute__((vector_size(4 * sizeof(float))));
typedef float unaligned_vec __attribute__((vector_size(sizeof(vec)), aligned(sizeof(float))));

VEC_INLINE vec vec_load(const float *from) {
    return *(const unaligned_vec *)from;
}

VEC_INLINE void vec_store(float *to, vec value) {
    *(unaligned_vec *)to = value;
}

VEC_INLINE vec vec_zero(void) {
    return (vec){0};
}

VEC_INLINE vec vec_set(float value) {
    return value - vec_zero(); /* unlike adding zero, this keeps the sign of -0 and costs nothing */
}

/* Each instruction set defines:
 *   vec_fma(a, b, c)                  a * b + c
 *   vec_max(a, b), vec_min(a, b)      b where b is NaN; where only a is, either
 *   vec_select(mask, a, b)            a where the mask is set, else b
 *   vec_any(mask)                     whether a lane is set
 *   vec_sqrt(a)
 *   vec_load_part(from, count)        touches `count` <= VEC_LANES floats; other lanes are zero
 *   vec_store_part(to, value, count)
 *   vec_load_f16(from), vec_store_f16(to, value)
 *   vec_load_bytes(from, is_signed)   VEC_LANES of them
 *   vec_store_bytes(to, integers)     the low byte of each lane
 *   vec_permute(a, lanes)             lane i is a[lanes[i]]
 *   vec_sum(a)                        of the lanes
 *   vec_sums(a, b, c, d)              a quad of their four sums
 *   vec_transpose(rows)               of VEC_LANES vectors, in place */
#if defined(SIMD_AVX512)
#include "vec/avx512.h"
#elif defined(SIMD_AVX2)
#include "vec/avx2.h"
#elif defined(SIMD_NEON)
#include "vec/neon.h"
#else
#include "vec/portable.h"
#endif

/* vec_fma, in the sum's own register and in the order written. Left to choose among x86's three
 * builds, compilers shuffle and spill the sums of an unrolled tile. */
VEC_INLINE vec vec_accumulate(vec a, vec b, vec sum) {
#if defined(SIMD_AVX2) || defined(SIMD_AVX512)
    __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    return vec_fma(a, b, sum);
#endif
}

/* a + b, likewise in the order written. */
VEC_INLINE vec vec_add_now(vec a, vec b) {
#if defined(SIMD_AVX2) || defined(SIMD_AVX512)
    vec sum;
    __asm__ volatile("vaddps %2, %1, %0" : "=v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    return a + b;
#endif
}

/* x, times `slope` where its sign bit is set. */
#ifndef SIMD_AVX512
VEC_INLINE vec vec_leak(vec x, vec slope) {
    return vec_select((ivec)x < 0, x * slope, x);
}
#endif

/* vec_permute, where no lane comes from the other half of the vector. */
VEC_INLINE vec vec_permute_in_halves(vec a, ivec lanes) {
#if defined(SIMD_AVX2)
    return _mm256_permutevar_ps(a, (__m256i)lanes);
#elif defined(SIMD_NEON)
    return (vec)vqtbl1q_u8((uint8x16_t)a, (uint8x16_t)(lanes * 0x04040404 + 0x03020100));
#else
    return vec_permute(a, lanes);
#endif
}

/* For the last vector of a row: `count` may be VEC_LANES or more, and then all lanes move. */
VEC_INLINE vec vec_load_upto(const float *from, size_t count) {
    return count >= VEC_LANES ? vec_load(from) : vec_load_part(from, count);
}

VEC_INLINE void vec_store_upto(float *to, vec value, size_t count) {
    if (count >= VEC_LANES)
        vec_store(to, value);
    else
        vec_store_part(to, value, count);
}

#endif
