/* What every kernel needs: halves, elements of either float type, and division. */
#ifndef CUDA_COMMON_KERNEL_CUH
#define CUDA_COMMON_KERNEL_CUH

#ifdef __CUDACC__
#include "ptx.cuh"
#endif

#include "common/divisor.h"

/* Storage only: arithmetic is always in float. */
struct half {
    uint16_t bits;
};

DEVICE float widen(float value) {
    return value;
}

DEVICE float widen(half value) {
    return f16_bits_to_float(value.bits);
}

DEVICE void narrow(float &to, float value) {
    to = value;
}

DEVICE void narrow(half &to, float value) {
    to.bits = float_to_f16_bits(value);
}

DEVICE float load_float(const void *data, uint32_t index, bool f16) {
    return f16 ? widen(static_cast<const half *>(data)[index])
               : static_cast<const float *>(data)[index];
}

DEVICE void store_float(void *data, uint32_t index, bool f16, float value) {
    if (f16)
        narrow(static_cast<half *>(data)[index], value);
    else
        static_cast<float *>(data)[index] = value;
}

DEVICE uint32_t divide(uint32_t number, const fast_divisor &divisor) {
    return (__umulhi(number, divisor.multiplier) + number) >> divisor.shift;
}

/* Splits the innermost coordinate off an index: returns the remainder and keeps the quotient. */
DEVICE uint32_t peel(uint32_t &index, const fast_divisor &size) {
    uint32_t quotient = divide(index, size);
    uint32_t remainder = index - quotient * size.value;
    index = quotient;
    return remainder;
}

DEVICE uint32_t thread_index() {
    return blockIdx.x * blockDim.x + threadIdx.x;
}

#endif
