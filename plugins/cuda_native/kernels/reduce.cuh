/* Every reduction, as the merging of partial results in a fixed order. */
#include "chain.cuh"
#include "integer.cuh"

/* `count` is the number of elements, or for argmax the best one's index plus 1. 0: none yet. */
struct alignas(REDUCE_PARTIAL_BYTES) Partial {
    float value;
    float extra; /* the squared deviations from `value`, or the exponentials relative to it */
    uint32_t count;
};

DEVICE Partial partial_of(reduce_function function, float x, uint32_t index) {
    bool argmax = function == REDUCE_ARGMAX_FIRST || function == REDUCE_ARGMAX_LAST;
    return {function == REDUCE_L2 ? x * x : x, function == REDUCE_MOMENTS ? 0.0F : 1.0F,
            argmax ? index + 1 : 1};
}

/* A NaN beats every number. */
DEVICE Partial better(const Partial &a, const Partial &b, bool last) {
    bool a_nan = a.value != a.value, b_nan = b.value != b.value;
    if (a.value == b.value || (a_nan && b_nan))
        return (a.count > b.count) == last ? a : b;
    return a_nan || a.value > b.value ? a : b;
}

DEVICE float rescaled(const Partial &partial, float maximum) {
    return partial.value == maximum ? partial.extra : partial.extra * expf(partial.value - maximum);
}

DEVICE Partial merge(reduce_function function, const Partial &a, const Partial &b) {
    if (a.count == 0 || b.count == 0)
        return a.count == 0 ? b : a;
    uint32_t count = a.count + b.count;
    switch (function) {
    case REDUCE_MAX:
        return {larger(a.value, b.value), 0, count};
    case REDUCE_MIN:
        return {smaller(a.value, b.value), 0, count};
    case REDUCE_PROD:
        return {a.value * b.value, 0, count};
    case REDUCE_ARGMAX_FIRST:
    case REDUCE_ARGMAX_LAST:
        return better(a, b, function == REDUCE_ARGMAX_LAST);
    case REDUCE_MOMENTS: { /* Chan's update, which subtracts no large sums */
        float gap = b.value - a.value;
        float shift = gap * (static_cast<float>(b.count) / static_cast<float>(count));
        return {a.value + shift, a.extra + b.extra + gap * shift * static_cast<float>(a.count),
                count};
    }
    case REDUCE_SOFTMAX:
    case REDUCE_LOG_SOFTMAX: {
        float maximum = larger(a.value, b.value);
        return {maximum, rescaled(a, maximum) + rescaled(b, maximum), count};
    }
    default:
        return {a.value + b.value, 0, count};
    }
}

/* The partial result of the thread whose number differs by `distance`, a power of two. */
DEVICE Partial exchange(const Partial &own, uint32_t distance) {
    constexpr uint32_t WARP = 32, WHOLE_WARP = UINT32_MAX;
    if (distance < WARP)
        return {__shfl_xor_sync(WHOLE_WARP, own.value, distance),
                __shfl_xor_sync(WHOLE_WARP, own.extra, distance),
                __shfl_xor_sync(WHOLE_WARP, own.count, distance)};
    Partial *all = reinterpret_cast<Partial *>(shared_memory());
    __syncthreads();
    all[threadIdx.x] = own;
    __syncthreads();
    return all[threadIdx.x ^ distance];
}

/* Takes elements `first`, `first` + `step` and so on, less `origin`. */
DEVICE Partial gather(const reduce_args &p, uint32_t start, float origin, uint32_t first,
                      uint32_t step) {
    constexpr int BATCH = 4;
    Partial total = {};
#pragma unroll 1
    for (uint32_t index = first; index < p.length; index += BATCH * step) {
        float values[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            uint32_t offset = map_index(p.reduced, min(index + i * step, p.length - 1));
            values[i] = load_float(p.data[SLOT_X], start + offset, p.type == TYPE_F16) - origin;
        }
#pragma unroll
        for (int i = 0; i < BATCH; i++)
            if (index + i * step < p.length)
                total =
                    merge(p.function, total, partial_of(p.function, values[i], index + i * step));
    }
    return total;
}

DEVICE void store_planes(const reduce_args &p, uint32_t output, float origin,
                         const Partial &total) {
    float first = origin + total.value;
    float second = p.function == REDUCE_MOMENTS   ? total.extra / static_cast<float>(p.length)
                   : p.function == REDUCE_SOFTMAX ? total.extra
                                                  : logf(total.extra);
    float *planes = static_cast<float *>(p.data[SLOT_Y]) + output * p.copies;
    size_t plane = size_t{p.outputs} * p.copies;
#pragma unroll 1
    for (uint32_t i = 0; i < p.copies; i++) {
        planes[i] = first;
        planes[plane + i] = second;
        planes[2 * plane + i] = (origin - first) + total.value;
    }
}

DEVICE void store_result(const reduce_args &p, uint32_t output, float origin,
                         const Partial &total) {
    if (p.function >= REDUCE_MOMENTS)
        store_planes(p, output, origin, total);
    else if (p.function >= REDUCE_ARGMAX_FIRST)
        static_cast<int64_t *>(p.data[SLOT_Y])[output] = total.count - 1;
    else
        store_float(p.data[SLOT_Y], output, p.type == TYPE_F16,
                    p.function == REDUCE_MEAN ? total.value / static_cast<float>(p.length)
                    : p.function == REDUCE_L2 ? sqrtf(total.value)
                                              : total.value);
}

/* Blocks along x take outputs, and blocks along y parts. */
KERNEL(reduce, reduce_args, BLOCK_THREADS, 4) {
    uint32_t member = threadIdx.x / p.spread % p.team;
    uint32_t output = blockIdx.x * (BLOCK_THREADS / p.team) +
                      (p.spread == 1 ? threadIdx.x / p.team : threadIdx.x % p.spread);
    Partial *partials = static_cast<Partial *>(p.data[SLOT_W]);
    Partial total = {};
    float origin = 0;
    if (output < p.outputs) {
        uint32_t start = map_index(p.kept, output);
        /* Moments about one of the values keep their digits when the mean is large. */
        if (p.function == REDUCE_MOMENTS)
            origin = load_float(p.data[SLOT_X], start, p.type == TYPE_F16);
        if (!p.merging)
            total = gather(p, start, origin, blockIdx.y * p.team + member, p.parts * p.team);
#pragma unroll 1
        for (uint32_t part = member; p.merging && part < p.parts; part += p.team)
            total = merge(p.function, total, partials[output * p.parts + part]);
    }
#pragma unroll 1
    for (uint32_t distance = p.spread; distance < p.spread * p.team; distance *= 2)
        total = merge(p.function, total, exchange(total, distance));
    if (output >= p.outputs || member != 0)
        return;
    if (p.parts > 1 && !p.merging)
        partials[output * p.parts + blockIdx.y] = total;
    else
        store_result(p, output, origin, total);
}

/* The other types, which serve for masks and counts: a thread takes all of one output's elements.
 */
KERNEL(reduce_integers, reduce_args, BLOCK_THREADS, 4) {
    uint32_t output = thread_index();
    if (output >= p.outputs)
        return;
    uint32_t start = map_index(p.kept, output), best = 0;
    int64_t total = load_integer(p.data[SLOT_X], start, p.type);
#pragma unroll 1
    for (uint32_t i = 1; i < p.length; i++) {
        int64_t x = load_integer(p.data[SLOT_X], start + map_index(p.reduced, i), p.type);
        if (p.function == REDUCE_SUM) {
            total = static_cast<int64_t>(static_cast<uint64_t>(total) + static_cast<uint64_t>(x));
        } else if (p.function == REDUCE_MIN
                       ? x < total
                       : x > total || (x == total && p.function == REDUCE_ARGMAX_LAST)) {
            total = x;
            best = i;
        }
    }
    bool argmax = p.function >= REDUCE_ARGMAX_FIRST;
    store_integer(p.data[SLOT_Y], output, argmax ? TYPE_I64 : p.type, argmax ? best : total);
}
