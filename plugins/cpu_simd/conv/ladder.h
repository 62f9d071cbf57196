/* Vectors that lie equally far apart. A pointer for every four and three offsets reach them all,
 * which fits the registers where an address for each would not. For *_kernels.c. */
#ifndef SIMD_CONV_LADDER_H
#define SIMD_CONV_LADDER_H

#include "../vec.h"

enum { LADDER_GROUP = 4, LADDER_GROUPS = 5 };

typedef struct ladder_steps {
    ptrdiff_t bytes[LADDER_GROUP];
} ladder_steps;

typedef struct ladder {
    char *groups[LADDER_GROUPS];
    ladder_steps steps;
} ladder;

VEC_INLINE ladder_steps ladder_steps_of(ptrdiff_t floats) {
    ladder_steps steps = {{0}};
    VEC_UNROLL
    for (int i = 1; i < LADDER_GROUP; i++) {
        steps.bytes[i] = i * floats * (ptrdiff_t)sizeof(float);
        VEC_HIDE(steps.bytes[i]);
    }
    return steps;
}

/* Groups that are never used cost nothing. */
VEC_INLINE ladder ladder_at(const float *first, ladder_steps steps) {
    ladder rungs = {.steps = steps};
    VEC_UNROLL
    for (int i = 0; i < LADDER_GROUPS; i++) {
        rungs.groups[i] = i ? rungs.groups[i - 1] + LADDER_GROUP * steps.bytes[1] : (char *)first;
        VEC_HIDE(rungs.groups[i]);
    }
    return rungs;
}

VEC_INLINE float *rung(ladder rungs, int index) {
    return (float *)(rungs.groups[index / LADDER_GROUP] + rungs.steps.bytes[index % LADDER_GROUP]);
}

#endif
