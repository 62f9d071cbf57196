/* Which taps and inputs an output reads. A transposed window gathers too, so nothing is atomic. */
#ifndef CUDA_NATIVE_WINDOW_CUH
#define CUDA_NATIVE_WINDOW_CUH

#include "octet.cuh"

/* Along one axis: for j below `count`, tap + j * period meets input + j * step, which may lie in
 * the padding. */
struct Taps {
    int tap, count, input;
};

struct Window {
    Taps z, y, x;
    uint32_t offset; /* of the image in x */
};

/* Transposed, tap k meets input i where i * stride + k * dilation = out + padding. Divided by the
 * gcd, that fixes k modulo the period. */
DEVICE Taps taps_of(const window_axis &axis, bool transposed, uint32_t out) {
    if (!transposed)
        return {0, axis.kernel, static_cast<int>(out) * axis.stride - axis.padding};
    uint32_t periods = out + axis.padding;
    if (peel(periods, axis.common) != 0)
        return {0, 0, 0};
    uint32_t rest = peel(periods, axis.period), product = rest * axis.inverse;
    int tap = static_cast<int>(peel(product, axis.period));
    if (tap >= axis.kernel)
        return {0, 0, 0};
    return {tap, static_cast<int>(divide(axis.kernel - tap - 1, axis.period)) + 1,
            static_cast<int>(periods - divide(tap * -axis.step - rest, axis.period))};
}

DEVICE Window window_of(const window_args &args, uint32_t row) {
    Window window;
    window.x = taps_of(args.axes[2], args.transposed, peel(row, args.axes[2].out));
    window.y = taps_of(args.axes[1], args.transposed, peel(row, args.axes[1].out));
    window.z = taps_of(args.axes[0], args.transposed, peel(row, args.axes[0].out));
    window.offset = row * args.batch_stride;
    return window;
}

DEVICE bool is_inside(const window_axis &axis, int input) {
    return static_cast<uint32_t>(input) < static_cast<uint32_t>(axis.in);
}

/* Calls visit(offset in x, tap) for those of an axis's taps that are not in the padding. */
template <typename Visit>
DEVICE void each_tap(const window_axis &axis, const Taps &taps, uint32_t offset, uint32_t outer_tap,
                     Visit visit) {
#pragma unroll 1
    for (int j = 0; j < taps.count; j++) {
        int input = taps.input + j * axis.step;
        if (is_inside(axis, input))
            visit(offset + input * axis.x_stride,
                  outer_tap * axis.kernel + taps.tap + j * axis.period.value);
    }
}

/* The same over the two outer axes. */
template <typename Visit>
DEVICE void each_line(const window_args &args, const Window &window, Visit visit) {
    each_tap(args.axes[0], window.z, window.offset, 0, [&](uint32_t offset, uint32_t tap) {
        each_tap(args.axes[1], window.y, offset, tap, visit);
    });
}

/* The same over all three. */
template <typename Visit>
DEVICE void each_tap(const window_args &args, const Window &window, Visit visit) {
    each_line(args, window, [&](uint32_t offset, uint32_t tap) {
        each_tap(args.axes[2], window.x, offset, tap, visit);
    });
}

#endif
