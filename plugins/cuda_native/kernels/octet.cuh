/* Eight channels of one row, which move in 16-byte accesses wherever the addresses allow it. */
#ifndef CUDA_NATIVE_OCTET_CUH
#define CUDA_NATIVE_OCTET_CUH

#include "args.h"
#include "cuda_common/kernel.cuh"

#define EACH_CHANNEL(i) _Pragma("unroll") for (uint32_t i = 0; i < OCTET; i++)

struct alignas(CHUNK_BYTES) Chunk {
    uint32_t words[CHUNK_BYTES / sizeof(uint32_t)];
};

struct Octet {
    float at[OCTET];
};

/* An octet as it lies in memory. */
template <typename T> struct RawOctet {
    static constexpr int CHUNKS = OCTET * sizeof(T) / CHUNK_BYTES;
    Chunk chunks[CHUNKS];
};

/* Where an octet is in the output, and how many of its channels exist. */
struct Position {
    uint32_t row, channel, count;
};

DEVICE bool is_chunk_aligned(const void *address) {
    return reinterpret_cast<uintptr_t>(address) % CHUNK_BYTES == 0;
}

DEVICE uint32_t map_index(const index_map &map, uint32_t index) {
    uint32_t offset = 0, axis = 0;
#pragma unroll 1
    for (; axis < map.divisions; axis++)
        offset += peel(index, map.sizes[axis]) * map.strides[axis];
    return offset + index * map.strides[axis];
}

/* False for a thread beyond the output. */
DEVICE bool find_position(const octet_grid &grid, Position &position) {
    uint32_t outer = thread_index();
    if (outer >= grid.count)
        return false;
    uint32_t inner = peel(outer, grid.inner);
    position.row = grid.rows_inner ? inner : outer;
    position.channel = (grid.rows_inner ? outer : inner) * OCTET;
    position.count = min(grid.channels - position.channel, uint32_t{OCTET});
    return true;
}

DEVICE Octet octet_of(float value) {
    Octet octet;
    EACH_CHANNEL(i) octet.at[i] = value;
    return octet;
}

template <typename T> DEVICE RawOctet<T> load_raw(const T *from) {
    RawOctet<T> raw;
#pragma unroll
    for (int i = 0; i < RawOctet<T>::CHUNKS; i++)
        raw.chunks[i] = load_as<Chunk>(from + i * (CHUNK_BYTES / sizeof(T)));
    return raw;
}

DEVICE Octet widen(const RawOctet<float> &raw) {
    Octet octet;
    EACH_CHANNEL(i) octet.at[i] = __uint_as_float(raw.chunks[i / 4].words[i % 4]);
    return octet;
}

DEVICE Octet widen(const RawOctet<half> &raw) {
    Octet octet;
    EACH_CHANNEL(i) {
        uint32_t pair = raw.chunks[0].words[i / 2];
        octet.at[i] = f16_bits_to_float(static_cast<uint16_t>(pair >> (i % 2 * 16)));
    }
    return octet;
}

DEVICE void store_whole(float *to, const Octet &octet) {
    RawOctet<float> raw;
    EACH_CHANNEL(i) raw.chunks[i / 4].words[i % 4] = __float_as_uint(octet.at[i]);
    store_as(to, raw.chunks[0]);
    store_as(to + 4, raw.chunks[1]);
}

DEVICE void store_whole(half *to, const Octet &octet) {
    Chunk chunk = {};
    EACH_CHANNEL(i) chunk.words[i / 2] |= uint32_t{float_to_f16_bits(octet.at[i])} << (i % 2 * 16);
    store_as(to, chunk);
}

/* Channels that do not exist repeat the last that does, so no load needs a branch. */
template <typename T> DEVICE Octet load_octet(const T *from, uint32_t stride, uint32_t count) {
    if (stride == 1 && count == OCTET && is_chunk_aligned(from))
        return widen(load_raw(from));
    if (stride == 0 || count == 1)
        return octet_of(widen(*from));
    Octet octet;
    EACH_CHANNEL(i) octet.at[i] = widen(from[min(i, count - 1) * stride]);
    return octet;
}

template <typename T>
DEVICE void store_octet(T *to, uint32_t stride, uint32_t count, const Octet &octet) {
    if (stride == 1 && count == OCTET && is_chunk_aligned(to)) {
        store_whole(to, octet);
        return;
    }
    EACH_CHANNEL(i) {
        if (i < count)
            narrow(to[i * stride], octet.at[i]);
    }
}

DEVICE Octet load_octet(const void *data, bool f16, uint32_t offset, uint32_t stride,
                        uint32_t count) {
    return f16 ? load_octet(static_cast<const half *>(data) + offset, stride, count)
               : load_octet(static_cast<const float *>(data) + offset, stride, count);
}

DEVICE uint32_t offset_of(const matrix_view &view, const Position &position) {
    return map_index(view.rows, position.row) + position.channel * view.channel_stride;
}

DEVICE Octet load_at(const void *data, const matrix_view &view, const Position &position) {
    return load_octet(data, view.f16, offset_of(view, position), view.channel_stride,
                      position.count);
}

DEVICE void store_at(void *data, const matrix_view &view, const Position &position,
                     const Octet &octet) {
    uint32_t offset = offset_of(view, position);
    if (view.f16)
        store_octet(static_cast<half *>(data) + offset, view.channel_stride, position.count, octet);
    else
        store_octet(static_cast<float *>(data) + offset, view.channel_stride, position.count,
                    octet);
}

#endif
