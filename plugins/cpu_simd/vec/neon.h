/* The vector layer for 64-bit Arm. Part of vec.h: include that. */
#ifndef SIMD_VEC_NEON_H
#define SIMD_VEC_NEON_H

#include <arm_neon.h>

VEC_INLINE vec vec_fma(vec a, vec b, vec c) {
    return vfmaq_f32(c, a, b);
}

VEC_INLINE vec vec_select(ivec mask, vec a, vec b) {
    return vbslq_f32((uint32x4_t)mask, a, b);
}

VEC_INLINE bool vec_any(ivec mask) {
    return vmaxvq_u32((uint32x4_t)mask) != 0;
}

VEC_INLINE vec vec_max(vec a, vec b) {
    return vmaxq_f32(a, b);
}

VEC_INLINE vec vec_min(vec a, vec b) {
    return vminq_f32(a, b);
}

VEC_INLINE vec vec_sqrt(vec a) {
    return vsqrtq_f32(a);
}

#include "by_lane.h"

VEC_INLINE vec vec_load_f16(const uint16_t *from) {
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
}

VEC_INLINE void vec_store_f16(uint16_t *to, vec value) {
    vst1_u16(to, vreinterpret_u16_f16(vcvt_f16_f32(value)));
}

VEC_INLINE vec vec_load_bytes(const void *from, bool is_signed) {
    uint32_t four = 0;
    memcpy(&four, from, sizeof four);
    int16x8_t words =
        is_signed ? vmovl_s8(vcreate_s8(four)) : vreinterpretq_s16_u16(vmovl_u8(vcreate_u8(four)));
    return vcvtq_f32_s32(vmovl_s16(vget_low_s16(words)));
}

VEC_INLINE float vec_sum(vec a) {
    return vaddvq_f32(a);
}

VEC_INLINE quad vec_sums(vec a, vec b, vec c, vec d) {
    return vpaddq_f32(vpaddq_f32(a, b), vpaddq_f32(c, d));
}

VEC_INLINE void vec_transpose(vec rows[VEC_LANES]) {
    float32x4x2_t even = vzipq_f32(rows[0], rows[2]);
    float32x4x2_t odd = vzipq_f32(rows[1], rows[3]);
    rows[0] = vzip1q_f32(even.val[0], odd.val[0]);
    rows[1] = vzip2q_f32(even.val[0], odd.val[0]);
    rows[2] = vzip1q_f32(even.val[1], odd.val[1]);
    rows[3] = vzip2q_f32(even.val[1], odd.val[1]);
}

#endif
