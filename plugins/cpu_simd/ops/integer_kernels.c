#include "../isa.h"
#include "integer.h"

enum { LONG_LANES = sizeof(vec) / sizeof(int64_t), TOP_BIT = 63 };

typedef int64_t longs __attribute__((vector_size(sizeof(vec)), aligned(sizeof(int64_t))));
typedef uint64_t wrapping __attribute__((vector_size(sizeof(vec))));

static int64_t power(int64_t base, int64_t exponent) {
    if (exponent < 0 && base != 1 && base != -1)
        return 0;
    uint64_t result = 1;
    for (uint64_t bits = exponent, square = base; bits; bits >>= 1, square *= square)
        result *= bits & 1 ? square : 1;
    return (int64_t)result;
}

/* No vector unit divides integers. The lowest value over -1 would trap. */
static int64_t divide(simd_operation operation, int64_t a, int64_t b) {
    if (operation == SIMD_DIV)
        return b == -1 ? (int64_t)(0 - (uint64_t)a) : a / b;
    int64_t rest = b == -1 ? 0 : a % b;
    return operation == SIMD_MOD && rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

VEC_INLINE longs choose(longs mask, longs a, longs b) {
    return (mask & a) | (~mask & b);
}

VEC_INLINE longs compute(simd_operation operation, longs a, longs b, longs before) {
    switch (operation) {
    case SIMD_ADD:
        return (longs)((wrapping)a + (wrapping)b);
    case SIMD_SUB:
        return (longs)((wrapping)a - (wrapping)b);
    case SIMD_MUL:
        return (longs)((wrapping)a * (wrapping)b);
    case SIMD_BIT_AND:
        return a & b;
    case SIMD_BIT_OR:
        return a | b;
    case SIMD_BIT_XOR:
        return a ^ b;
    case SIMD_SHIFT_LEFT:
        return (longs)((wrapping)a << (wrapping)(b & TOP_BIT)) & ((b & ~TOP_BIT) == 0);
    case SIMD_SHIFT_RIGHT:
        return a >> ((b | ((b & ~TOP_BIT) != 0)) & TOP_BIT);
    case SIMD_MINIMUM:
        return choose(a < b, a, b);
    case SIMD_MAXIMUM:
        return choose(a > b, a, b);
    case SIMD_EQUAL:
        return (a == b) & 1;
    case SIMD_LESS:
        return (a < b) & 1;
    case SIMD_GREATER:
        return (a > b) & 1;
    default:
        return choose(before != 0, a, b);
    }
}

VEC_INLINE void run(simd_operation operation, const int64_t *a, const int64_t *b, int64_t *to,
                    size_t count) {
    size_t i = 0;
    for (; i + LONG_LANES <= count; i += LONG_LANES)
        *(longs *)(to + i) = compute(operation, *(const longs *)(a + i), *(const longs *)(b + i),
                                     *(longs *)(to + i));
    for (; i < count; i++)
        to[i] = compute(operation, (longs){a[i]}, (longs){b[i]}, (longs){to[i]})[0];
}

static void combine(simd_operation operation, const int64_t *a, const int64_t *b, int64_t *to,
                    size_t count) {
#define RUN_BITS(constant, name) RUN(constant)
#define RUN(constant)                                                                              \
    case constant:                                                                                 \
        run(constant, a, b, to, count);                                                            \
        break;
    switch (operation) {
        RUN(SIMD_ADD)
        RUN(SIMD_SUB)
        RUN(SIMD_MUL)
        RUN(SIMD_MINIMUM)
        RUN(SIMD_MAXIMUM)
        RUN(SIMD_EQUAL)
        RUN(SIMD_LESS)
        RUN(SIMD_GREATER)
        RUN(SIMD_SELECT)
        SIMD_BIT_OPERATIONS(RUN_BITS, )
    default:
        for (size_t i = 0; i < count; i++)
            to[i] = operation == SIMD_POW ? power(a[i], b[i]) : divide(operation, a[i], b[i]);
    }
}

static void add_multiple(int64_t *sums, const int64_t *row, int64_t factor, size_t count) {
    size_t i = 0;
    for (; i + LONG_LANES <= count; i += LONG_LANES)
        *(longs *)(sums + i) = (longs)((wrapping) * (longs *)(sums + i) +
                                       (wrapping) * (const longs *)(row + i) * (uint64_t)factor);
    for (; i < count; i++)
        sums[i] = (int64_t)((uint64_t)sums[i] + (uint64_t)row[i] * (uint64_t)factor);
}

const simd_integer_kernels SIMD_NAME(simd_integer_kernels) = {combine, add_multiple};
