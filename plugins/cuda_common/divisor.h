/* Division by a number known at prepare, as a multiplication. Shared by host and device code. */
#ifndef CUDA_COMMON_DIVISOR_H
#define CUDA_COMMON_DIVISOR_H

#include <stdint.h>

typedef struct cuda_divisor {
    uint32_t value, multiplier, shift;
} cuda_divisor;

/* Granlund and Montgomery's round-up method. Divisor and dividends are below 2^31. */
static inline cuda_divisor cuda_divisor_of(int64_t value) {
    cuda_divisor divisor = {(uint32_t)value, 0, 0};
    while (((int64_t)1 << divisor.shift) < value)
        divisor.shift++;
    uint64_t excess = ((uint64_t)1 << divisor.shift) - (uint64_t)value;
    divisor.multiplier = (uint32_t)((excess << 32) / (uint64_t)value + 1);
    return divisor;
}

#endif
