/* The end of most kernels: a chain of elementwise functions, in f32, and then the store. */
#ifndef CUDA_NATIVE_CHAIN_CUH
#define CUDA_NATIVE_CHAIN_CUH

#include "octet.cuh"

/* These three pass a NaN on. */
DEVICE float larger(float a, float b) {
    return a > b || a != a ? a : b;
}

DEVICE float smaller(float a, float b) {
    return a < b || a != a ? a : b;
}

DEVICE float clip(float x, float low, float high) {
    x = x < low ? low : x;
    return x > high ? high : x;
}

DEVICE float sigmoid(float x) {
    return 1 / (1 + expf(-x));
}

DEVICE float softplus(float x) {
    return larger(x, 0) + log1pf(expf(-fabsf(x)));
}

/* The functions that are too long to repeat for each channel. */
DEVICE_CALLED float evaluate(link_function function, float x, float b, float alpha, float beta) {
    constexpr float SQRT_HALF = 0.70710678F, GELU_SCALE = 1.5957691F, GELU_CUBIC = 0.044715F;
    switch (function) {
    case LINK_hard_sigmoid:
        return clip(alpha * x + beta, 0, 1);
    case LINK_hard_swish:
        return x * clip((x + 3) * (1.0F / 6), 0, 1);
    case LINK_elu:
        return beta * (x > 0 ? x : alpha * expm1f(x));
    case LINK_sigmoid:
        return sigmoid(x);
    case LINK_silu:
        return x * sigmoid(x);
    case LINK_tanh:
        return tanhf(x);
    case LINK_gelu:
        return 0.5F * x * erfcf(-x * SQRT_HALF);
    case LINK_gelu_tanh:
        return x * sigmoid(GELU_SCALE * (x + GELU_CUBIC * x * x * x));
    case LINK_softplus:
        return softplus(x);
    case LINK_mish:
        return x * tanhf(softplus(x));
    case LINK_erf:
        return erff(x);
    case LINK_sqrt:
        return sqrtf(x);
    case LINK_reciprocal:
        return 1 / x;
    case LINK_exp:
        return expf(x);
    case LINK_log:
        return logf(x);
    case LINK_sin:
        return sinf(x);
    case LINK_cos:
        return cosf(x);
    case LINK_floor:
        return floorf(x);
    case LINK_ceil:
        return ceilf(x);
    case LINK_round:
        return rintf(x);
    case LINK_neg:
        return -x;
    case LINK_abs:
        return fabsf(x);
    case LINK_div:
        return x / b;
    case LINK_pow:
        return powf(x, b);
    case LINK_min:
        return smaller(x, b);
    default:
        return larger(x, b);
    }
}

DEVICE void apply(const chain_link &link, Octet &a, const Octet &b) {
    switch (link.function) {
    case LINK_add:
        EACH_CHANNEL(i) a.at[i] += b.at[i];
        break;
    case LINK_sub:
        EACH_CHANNEL(i) a.at[i] -= b.at[i];
        break;
    case LINK_mul:
        EACH_CHANNEL(i) a.at[i] *= b.at[i];
        break;
    case LINK_prelu:
        EACH_CHANNEL(i) a.at[i] = a.at[i] > 0 ? a.at[i] : a.at[i] * b.at[i];
        break;
    case LINK_clip:
        EACH_CHANNEL(i) a.at[i] = clip(a.at[i], link.alpha, link.beta);
        break;
    case LINK_standardize:
        EACH_CHANNEL(i) a.at[i] *= rsqrtf(b.at[i] + link.alpha);
        break;
    default:
        EACH_CHANNEL(i) a.at[i] = evaluate(link.function, a.at[i], b.at[i], link.alpha, link.beta);
    }
}

DEVICE void finish(void *const *data, const chain_args &chain, const Position &position,
                   Octet value) {
    Octet kept = value;
#pragma unroll 1
    for (uint32_t i = 0; i < chain.length; i++) {
        const chain_link &link = chain.links[i];
        if (link.keep)
            kept = value;
        Octet operand = link.operand == OPERAND_TENSOR
                            ? load_at(data[SLOT_LINKS + i], link.tensor, position)
                        : link.operand == OPERAND_KEPT ? kept
                                                       : octet_of(link.alpha);
        if (link.swapped) {
            Octet first = operand;
            operand = value;
            value = first;
        }
        apply(link, value, operand);
    }
    store_at(data[SLOT_Y], chain.y, position, value);
}

KERNEL(elementwise, elementwise_args, BLOCK_THREADS, 3) {
    Position position;
    if (!find_position(p.grid, position))
        return;
    uint32_t offset = offset_of(p.x, position);
    Octet sum = octet_of(-0.0F);
#pragma unroll 1
    for (uint32_t part = 0; part < p.parts; part++, offset += p.part_stride) {
        Octet x = load_octet(p.data[SLOT_X], p.x.f16, offset, p.x.channel_stride, position.count);
        EACH_CHANNEL(i) sum.at[i] += x.at[i];
    }
    finish(p.data, p.chain, position, sum);
}

#endif
