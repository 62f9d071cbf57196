#include "cuda_common/kernel.cuh"
#include "epilogue_args.h"

namespace epilogue {

template <typename T> struct alignas(EPILOGUE_BYTES_PER_THREAD) Span {
    static constexpr uint32_t COUNT = EPILOGUE_BYTES_PER_THREAD / sizeof(T);
    T at[COUNT];
};

/* The comparisons let a NaN through. */
template <typename T> DEVICE float finish(const epilogue_args &p, uint32_t index, float value) {
    if (p.bias) {
        uint32_t outer = divide(index, p.channel_stride);
        value += widen(static_cast<const T *>(p.bias)[peel(outer, p.channels)]);
    }
    value = value < 0 ? value * p.slope : value;
    value = value < p.least ? p.least : value;
    return value > p.most ? p.most : value;
}

template <typename T> DEVICE void run(const epilogue_args &p) {
    const T *x = static_cast<const T *>(p.x), *residual = static_cast<const T *>(p.residual);
    T *y = static_cast<T *>(p.y);
    uint32_t first = thread_index() * Span<T>::COUNT, end = min(first + Span<T>::COUNT, p.count);
    uintptr_t addresses = reinterpret_cast<uintptr_t>(x) | reinterpret_cast<uintptr_t>(residual) |
                          reinterpret_cast<uintptr_t>(y);
    if (end != first + Span<T>::COUNT || addresses % sizeof(Span<T>) != 0) {
#pragma unroll 1
        for (uint32_t i = first; i < end; i++)
            narrow(y[i], finish<T>(p, i, widen(x[i]) + (residual ? widen(residual[i]) : -0.0F)));
        return;
    }
    Span<T> values = load_as<Span<T>>(x + first), addends = values;
    if (residual)
        addends = load_as<Span<T>>(residual + first);
#pragma unroll
    for (uint32_t i = 0; i < Span<T>::COUNT; i++) {
        float sum = widen(values.at[i]) + (residual ? widen(addends.at[i]) : -0.0F);
        narrow(values.at[i], finish<T>(p, first + i, sum));
    }
    store_as(y + first, values);
}

} // namespace epilogue

KERNEL(epilogue_f32, epilogue_args, EPILOGUE_THREADS, 1) {
    epilogue::run<float>(p);
}

KERNEL(epilogue_f16, epilogue_args, EPILOGUE_THREADS, 1) {
    epilogue::run<half>(p);
}
