/* What instruction sets without masks or permutations do a lane at a time. Part of vec.h: include
 * that. */
#ifndef SIMD_VEC_BY_LANE_H
#define SIMD_VEC_BY_LANE_H

static inline vec vec_load_part(const float *from, size_t count) {
    float lanes[VEC_LANES] = {0};
    for (size_t lane = 0; lane < VEC_LANES && lane < count; lane++)
        lanes[lane] = from[lane];
    return vec_load(lanes);
}

static inline void vec_store_part(float *to, vec value, size_t count) {
    for (size_t lane = 0; lane < VEC_LANES && lane < count; lane++)
        to[lane] = value[lane];
}

static inline void vec_store_bytes(void *to, ivec integers) {
    for (int lane = 0; lane < VEC_LANES; lane++)
        ((uint8_t *)to)[lane] = (uint8_t)integers[lane];
}

static inline vec vec_permute(vec a, ivec lanes) {
    vec result = a;
    for (int lane = 0; lane < VEC_LANES; lane++)
        result[lane] = a[lanes[lane]];
    return result;
}

#endif
