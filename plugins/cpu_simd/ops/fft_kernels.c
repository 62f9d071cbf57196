#include "../isa.h"
#include "fft.h"

typedef struct complex_vec {
    vec real, imaginary;
} complex_vec;

VEC_INLINE complex_vec load(fft_planes from, size_t at, size_t count) {
    return (complex_vec){vec_load_upto(from.real + at, count),
                         vec_load_upto(from.imaginary + at, count)};
}

VEC_INLINE void store(fft_planes to, size_t at, complex_vec x, size_t count) {
    vec_store_upto(to.real + at, x.real, count);
    vec_store_upto(to.imaginary + at, x.imaginary, count);
}

VEC_INLINE complex_vec add(complex_vec a, complex_vec b) {
    return (complex_vec){a.real + b.real, a.imaginary + b.imaginary};
}

VEC_INLINE complex_vec subtract(complex_vec a, complex_vec b) {
    return (complex_vec){a.real - b.real, a.imaginary - b.imaginary};
}

VEC_INLINE complex_vec times_i(complex_vec x) {
    return (complex_vec){-x.imaginary, x.real};
}

VEC_INLINE complex_vec add_multiple(complex_vec sum, complex_vec x, float factor) {
    return (complex_vec){vec_fma(x.real, vec_set(factor), sum.real),
                         vec_fma(x.imaginary, vec_set(factor), sum.imaginary)};
}

VEC_INLINE complex_vec multiply(complex_vec x, const float *factor) {
    return add_multiple((complex_vec){x.real * factor[0], x.imaginary * factor[0]}, times_i(x),
                        factor[1]);
}

/* The transform of `radix` values. Their roots of unity are `step` floats apart. */
VEC_INLINE void butterfly(int radix, const complex_vec *x, complex_vec *y, const float *roots,
                          size_t step) {
    if (radix == 2) {
        y[0] = add(x[0], x[1]);
        y[1] = subtract(x[0], x[1]);
        return;
    }
    if (radix == 4) {
        complex_vec even = add(x[0], x[2]), odd = add(x[1], x[3]);
        complex_vec across = subtract(x[0], x[2]), turned = times_i(subtract(x[1], x[3]));
        y[0] = add(even, odd);
        y[1] = subtract(across, turned);
        y[2] = subtract(even, odd);
        y[3] = add(across, turned);
        return;
    }
    /* Outputs k and radix - k share their cosines, and their sines but for the sign. */
    y[0] = x[0];
    VEC_UNROLL
    for (int k = 1; k <= radix / 2; k++) {
        complex_vec cosines = x[0], sines = {vec_zero(), vec_zero()};
        y[0] = add(y[0], add(x[k], x[radix - k]));
        VEC_UNROLL
        for (int j = 1; j <= radix / 2; j++) {
            const float *root = roots + j * k % radix * step;
            cosines = add_multiple(cosines, add(x[j], x[radix - j]), root[0]);
            sines = add_multiple(sines, subtract(x[j], x[radix - j]), root[1]);
        }
        y[k] = add(cosines, times_i(sines));
        y[radix - k] = subtract(cosines, times_i(sines));
    }
}

VEC_INLINE void run_pass(int radix, fft_pass pass, fft_planes from, fft_planes to) {
    const size_t groups = pass.length / pass.stride / radix, run = pass.stride * pass.signals;
    const size_t root_step = 2 * pass.length / radix;
    for (size_t group = 0; group < groups; group++)
        for (size_t i = 0; i < run; i += VEC_LANES) {
            complex_vec x[FFT_MAX_RADIX], y[FFT_MAX_RADIX];
            VEC_UNROLL
            for (int j = 0; j < radix; j++)
                x[j] = load(from, (j * groups + group) * run + i, run - i);
            butterfly(radix, x, y, pass.roots, root_step);
            VEC_UNROLL
            for (int k = 0; k < radix; k++)
                store(to, (group * radix + k) * run + i,
                      k ? multiply(y[k], pass.roots + 2 * k * group * pass.stride) : y[k], run - i);
        }
}

static void pass(const fft_pass *which, fft_planes from, fft_planes to) {
    if (which->radix == 2)
        run_pass(2, *which, from, to);
    else if (which->radix == 3)
        run_pass(3, *which, from, to);
    else if (which->radix == 4)
        run_pass(4, *which, from, to);
    else if (which->radix == 5)
        run_pass(5, *which, from, to);
    else
        run_pass(FFT_MAX_RADIX, *which, from, to);
}

static void scale(fft_planes values, const float *factors, size_t length, size_t signals) {
    for (size_t sample = 0; sample < length; sample++)
        for (size_t i = 0; i < signals; i += VEC_LANES) {
            size_t at = sample * signals + i;
            store(values, at, multiply(load(values, at, signals - i), factors + 2 * sample),
                  signals - i);
        }
}

const simd_fft_kernels SIMD_NAME(simd_fft_kernels) = {pass, scale};
