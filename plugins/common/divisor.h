/* Division by a number known at prepare, as a multiplication. Shared by host and device code. */
#ifndef COMMON_DIVISOR_H
#define COMMON_DIVISOR_H

#include <stdint.h>

typedef struct fast_divisor {
    uint32_t value, multiplier, shift;
} fast_divisor;

/* Granlund and Montgomery's round-up method. Divisor and dividends are below 2^31. */
static inline fast_divisor fast_divisor_of(int64_t value) {
    fast_divisor divisor = {(uint32_t)value, 0, 0};
    while (((int64_t)1 << divisor.shift) < value)
        divisor.shift++;
    uint64_t excess = ((uint64_t)1 << divisor.shift) - (uint64_t)value;
    divisor.multiplier = (uint32_t)((excess << 32) / (uint64_t)value + 1);
    return divisor;
}

#endif
