/* The arithmetic of the elementwise engine. */
#include "../isa.h"
#include "../vec_math.h"
#include "program.h"

/* The operations that the C library does better than a short polynomial could. */
static vec by_lane(simd_operation operation, vec a, vec b) {
    for (int lane = 0; lane < VEC_LANES; lane++) {
        float result = operation == SIMD_POW ? powf(a[lane], b[lane]) : fmodf(a[lane], b[lane]);
        if (operation == SIMD_MOD && result != 0 && (result < 0) != (b[lane] < 0))
            result += b[lane];
        a[lane] = result;
    }
    return a;
}

VEC_INLINE vec round_to_f16(vec x) {
    uint16_t halves[VEC_LANES];
    vec_store_f16(halves, x);
    return vec_load_f16(halves);
}

VEC_INLINE vec compute(simd_operation operation, const vec x[SIMD_MAX_OPERANDS], vec alpha,
                       vec beta) {
    vec a = x[0], b = x[1];
    switch (operation) {
    case SIMD_ADD:
        return a + b;
    case SIMD_SUB:
        return a - b;
    case SIMD_MUL:
    case SIMD_AND:
        return a * b;
    case SIMD_DIV:
        return a / b;
    case SIMD_MINIMUM:
        return vec_min_or_nan(a, b);
    case SIMD_MAXIMUM:
    case SIMD_OR:
        return vec_max_or_nan(a, b);
    case SIMD_PRELU:
        return vec_select(a > 0, a, a * b);
    case SIMD_EQUAL:
        return vec_truth(a == b);
    case SIMD_LESS:
        return vec_truth(a < b);
    case SIMD_GREATER:
        return vec_truth(a > b);
    case SIMD_AFFINE:
        return vec_fma(a, alpha, beta);
    case SIMD_QUANTIZE:
        a /= b;
        return vec_clip(vec_select(vec_is_nan(a), x[2], vec_round(a) + x[2]), alpha, beta);
    case SIMD_DEQUANTIZE:
        return (a - x[2]) * b;
    case SIMD_ROUND_TO_F16:
        return round_to_f16(a);
    case SIMD_SELECT:
        return vec_select(a != 0, b, x[2]);
    case SIMD_NORMALISE:
        return vec_fma(a - b, x[2], x[3]);
    default:
        return by_lane(operation, a, b);
    }
}

VEC_INLINE void run(simd_operation operation, int arity, const simd_instruction *instruction,
                    float *const *values, size_t count) {
    const float *from[SIMD_MAX_OPERANDS];
    VEC_UNROLL
    for (int k = 0; k < arity; k++)
        from[k] = values[instruction->operands[k]];
    float *to = values[instruction->result];
    const vec alpha = vec_set(instruction->activation.alpha);
    const vec beta = vec_set(instruction->activation.beta);
    vec x[SIMD_MAX_OPERANDS] = {vec_zero()};
    size_t i = 0;
    for (; i + VEC_LANES <= count; i += VEC_LANES) {
        VEC_UNROLL
        for (int k = 0; k < arity; k++)
            x[k] = vec_load(from[k] + i);
        vec_store(to + i, compute(operation, x, alpha, beta));
    }
    if (i < count) {
        VEC_UNROLL
        for (int k = 0; k < arity; k++)
            x[k] = vec_load_part(from[k] + i, count - i);
        vec_store_part(to + i, compute(operation, x, alpha, beta), count - i);
    }
}

static void execute(const simd_instruction *instruction, float *const *values, size_t count) {
#define RUN(operation, arity)                                                                      \
    case operation:                                                                                \
        run(operation, arity, instruction, values, count);                                         \
        break;
#define RUN_BINARY(operation, name) RUN(operation, 2)
    switch (instruction->operation) {
        SIMD_BINARY_OPERATIONS(RUN_BINARY, )
        RUN(SIMD_AFFINE, 1)
        RUN(SIMD_ROUND_TO_F16, 1)
        RUN(SIMD_QUANTIZE, 3)
        RUN(SIMD_DEQUANTIZE, 3)
        RUN(SIMD_SELECT, 3)
        RUN(SIMD_NORMALISE, 4)
    default:
        break;
    }
}

const simd_program_kernels SIMD_NAME(simd_program_kernels) = {execute};
