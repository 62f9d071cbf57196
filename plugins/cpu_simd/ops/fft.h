/* One pass of Stockham's FFT, over several signals at once. */
#ifndef SIMD_OPS_FFT_H
#define SIMD_OPS_FFT_H

#include "../simd.h"

enum { FFT_MAX_RADIX = 7 };

/* Real and imaginary parts, each as [sample][signal]. */
typedef struct fft_planes {
    float *real, *imaginary;
} fft_planes;

typedef struct fft_pass {
    size_t length, signals;
    size_t radix;       /* 2, 3, 4, 5 or 7 */
    size_t stride;      /* the product of the earlier passes' radices */
    const float *roots; /* e^(-2 pi i k / length), as pairs */
} fft_pass;

typedef struct simd_fft_kernels {
    void (*pass)(const fft_pass *pass, fft_planes from, fft_planes to);
    /* Multiplies each of `length` samples by its complex factor. */
    void (*scale)(fft_planes values, const float *factors, size_t length, size_t signals);
} simd_fft_kernels;

#endif
