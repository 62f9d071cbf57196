/* Pooling and resizing, in either layout. */
#include "chain.cuh"
#include "window.cuh"

DEVICE float counted_taps(const pool_args &p, int axis, const Taps &taps) {
    int count = 0;
#pragma unroll 1
    for (int j = 0; j < taps.count; j++) {
        int input = taps.input + j * p.window.axes[axis].step;
        count += input >= p.counted[axis][0] && input < p.counted[axis][1];
    }
    return static_cast<float>(count);
}

KERNEL(pool, pool_args, BLOCK_THREADS, 3) {
    Position position;
    if (!find_position(p.grid, position))
        return;
    Window window = window_of(p.window, position.row);
    window.offset += position.channel * p.window.channel_stride;
    Octet result = octet_of(p.average ? 0 : -INFINITY);
    each_tap(p.window, window, [&](uint32_t offset, uint32_t) {
        Octet x = load_octet(p.data[SLOT_X], p.window.f16, offset, p.window.channel_stride,
                             position.count);
        EACH_CHANNEL(i) {
            result.at[i] = p.average ? result.at[i] + x.at[i] : larger(result.at[i], x.at[i]);
        }
    });
    if (p.average) {
        float scale = 1 / fmaxf(1, counted_taps(p, 0, window.z) * counted_taps(p, 1, window.y) *
                                       counted_taps(p, 2, window.x));
        EACH_CHANNEL(i) result.at[i] *= scale;
    }
    finish(p.data, p.chain, position, result);
}

/* Adds the inputs that the axes from `Axis` inwards select. */
template <int Axis>
DEVICE void interpolate(const resize_args &p, const uint32_t (&firsts)[RESIZE_AXES], uint32_t count,
                        resize_tap outer, Octet &sum) {
    if constexpr (Axis < 0) {
        Octet x = load_octet(p.data[SLOT_X], p.f16, outer.offset, p.channel_stride, count);
        EACH_CHANNEL(i) sum.at[i] += x.at[i] * outer.weight;
    } else {
#pragma unroll 1
        for (uint32_t j = 0; j < p.axes[Axis].taps; j++) {
            resize_tap tap = static_cast<const resize_tap *>(p.data[SLOT_W])[firsts[Axis] + j];
            if (tap.weight != 0)
                interpolate<Axis - 1>(p, firsts, count,
                                      {outer.offset + tap.offset, outer.weight * tap.weight}, sum);
        }
    }
}

KERNEL(resize, resize_args, BLOCK_THREADS, 3) {
    Position position;
    if (!find_position(p.grid, position))
        return;
    uint32_t firsts[RESIZE_AXES], row = position.row;
#pragma unroll
    for (int axis = 0; axis < RESIZE_AXES; axis++)
        firsts[axis] = p.axes[axis].first + peel(row, p.axes[axis].out) * p.axes[axis].taps;
    Octet sum = octet_of(-0.0F);
    interpolate<RESIZE_AXES - 1>(p, firsts, position.count,
                                 {position.channel * p.channel_stride, 1}, sum);
    finish(p.data, p.chain, position, sum);
}
