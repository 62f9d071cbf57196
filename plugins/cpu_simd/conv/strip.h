/* Micro-kernels over a strip: some pixels, by some of their channels. */
#ifndef SIMD_CONV_STRIP_H
#define SIMD_CONV_STRIP_H

#include "../simd.h"

/* Floats in scratch or in a tensor, with each pixel's channels side by side. */
typedef struct simd_strip {
    float *data;
    ptrdiff_t pixel_step;
    size_t pixels, channels;
} simd_strip;

/* The same pixels and channels in any float type and order. Steps count elements and may be 0. */
typedef struct strip_source {
    void *data;
    graft_dtype dtype;
    ptrdiff_t pixel_step, channel_step;
} strip_source;

typedef enum strip_operation {
    STRIP_ADD,
    STRIP_SUBTRACT,
    STRIP_MULTIPLY,
    STRIP_DIVIDE,
    STRIP_PRELU,
    STRIP_SUBTRACT_FROM,
    STRIP_OPERATIONS
} strip_operation;

typedef struct simd_strip_kernels {
    void (*read)(const simd_strip *strip, const strip_source *source);
    void (*write)(const simd_strip *strip, const strip_source *target);
    /* Like `read` into `count` strips of one shape, from f32 sources that lie one element apart.
     * The channels are whole vectors, and `targets` takes the place of the strip's data. */
    void (*deal)(const simd_strip *shape, float *const *targets, size_t count,
                 const strip_source *first);
    /* Gives each pixel `depth` runs of `width` floats, a whole number of vectors. Place i of run k
     * gets the source's channel places[i] + k. Places never fall, and whole vectors are read. */
    void (*spread)(float *to, const simd_strip *source, const int32_t *places, size_t width,
                   size_t depth);
    /* Sets each pixel to a sum of `count` rows, `step` apart, weighted by its own `count` factors.
     */
    void (*sum_rows)(const simd_strip *sums, const float *rows, ptrdiff_t step,
                     const float *factors, size_t count);
    /* In place, then clamped. The operand is f32, with a channel step of 0 or 1. */
    void (*combine)(const simd_strip *strip, strip_operation operation, const strip_source *operand,
                    float low, float high);
} simd_strip_kernels;

#endif
