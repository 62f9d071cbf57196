/* Convolutions that are not a matrix product. */
#include "chain.cuh"
#include "window.cuh"

/* Covers every convolution, in either layout. */
KERNEL(conv_general, conv_args, BLOCK_THREADS, 2) {
    Position position;
    if (!find_position(p.grid, position))
        return;
    uint32_t x_starts[OCTET], w_starts[OCTET];
    EACH_CHANNEL(i) {
        uint32_t group = position.channel + min(i, position.count - 1);
        uint32_t out = peel(group, p.group_outputs);
        x_starts[i] = group * p.group_inputs * p.window.channel_stride;
        w_starts[i] = group * p.w.group + out * p.w.out;
    }
    Octet sum = {};
    each_tap(p.window, window_of(p.window, position.row), [&](uint32_t x, uint32_t tap) {
        uint32_t w = tap * p.w.tap;
        Octet part = {};
#pragma unroll 1
        for (uint32_t in = 0; in < p.group_inputs; in++) {
            EACH_CHANNEL(i) {
                part.at[i] += load_float(p.data[SLOT_X], x_starts[i] + x, p.window.f16) *
                              load_float(p.data[SLOT_W], w_starts[i] + w, p.window.f16);
            }
            x += p.window.channel_stride;
            w += p.w.in;
        }
        EACH_CHANNEL(i) sum.at[i] += part.at[i];
    });
    finish(p.data, p.chain, position, sum);
}

DEVICE void multiply_add(Octet &sum, const Octet &x, const Octet &w) {
    EACH_CHANNEL(i) sum.at[i] += x.at[i] * w.at[i];
}

/* One line of a depthwise window. Several taps are asked for before the first is needed. */
template <typename T>
DEVICE void depthwise_line(const conv_args &p, const Taps &taps, const T *x, const T *w,
                           Octet &sum) {
    constexpr int BATCH = 4;
    const window_axis &axis = p.window.axes[2];
#pragma unroll 1
    for (int first = 0; first < taps.count; first += BATCH) {
        RawOctet<T> inputs[BATCH] = {}, weights[BATCH] = {};
        bool wanted[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; i++) {
            int j = min(first + i, taps.count - 1), input = taps.input + j * axis.step;
            wanted[i] = first + i < taps.count && is_inside(axis, input);
            if (wanted[i]) {
                inputs[i] = load_raw(x + input * axis.x_stride);
                weights[i] = load_raw(w + (taps.tap + j * axis.period.value) * p.w.tap);
            }
        }
#pragma unroll
        for (int i = 0; i < BATCH; i++)
            if (wanted[i])
                multiply_add(sum, widen(inputs[i]), widen(weights[i]));
    }
}

/* One input channel for each output channel, forward or transposed. */
template <typename T> DEVICE void depthwise(const conv_args &p) {
    Position position;
    if (!find_position(p.grid, position))
        return;
    const T *x =
        static_cast<const T *>(p.data[SLOT_X]) + position.channel * p.window.channel_stride;
    const T *w = static_cast<const T *>(p.data[SLOT_W]) + position.channel * p.w.group;
    Window window = window_of(p.window, position.row);
    Octet sum = {};
    if (p.chunks && is_chunk_aligned(x) && is_chunk_aligned(w))
        each_line(p.window, window, [&](uint32_t offset, uint32_t line) {
            depthwise_line(p, window.x, x + offset, w + line * p.window.axes[2].kernel * p.w.tap,
                           sum);
        });
    else
        each_tap(p.window, window, [&](uint32_t offset, uint32_t tap) {
            multiply_add(sum, load_octet(x + offset, p.window.channel_stride, position.count),
                         load_octet(w + tap * p.w.tap, p.w.group, position.count));
        });
    finish(p.data, p.chain, position, sum);
}

KERNEL(depthwise_f16, conv_args, BLOCK_THREADS, 3) {
    depthwise<half>(p);
}

KERNEL(depthwise_f32, conv_args, BLOCK_THREADS, 2) {
    depthwise<float>(p);
}

/* Ends a convolution with few output channels. A product has already summed over the input channels
 * for every input pixel, output channel and tap: x is that, with the taps `w.tap` apart. */
KERNEL(conv_sum_taps, conv_args, BLOCK_THREADS, 3) {
    Position position;
    if (!find_position(p.grid, position))
        return;
    const float *x = static_cast<const float *>(p.data[SLOT_X]);
    Octet sum = {};
    each_tap(p.window, window_of(p.window, position.row), [&](uint32_t offset, uint32_t tap) {
        offset += tap * p.w.tap + position.channel * p.window.channel_stride;
        EACH_CHANNEL(i)
        sum.at[i] += i < position.count ? x[offset + i * p.window.channel_stride] : 0;
    });
    finish(p.data, p.chain, position, sum);
}
