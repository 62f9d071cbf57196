/* Ops that only move elements, of any type. */
#include "integer.cuh"
#include "octet.cuh"

/* Brings a coordinate that is outside back below `extent`. Not for BORDER_CONSTANT. */
DEVICE int map_border(move_border border, int coordinate, int extent) {
    if (border == BORDER_EDGE || extent == 1)
        return coordinate < 0 ? 0 : extent - 1;
    uint32_t period = border == BORDER_WRAP ? extent : 2U * (extent - 1);
    uint32_t rest = static_cast<uint32_t>(coordinate < 0 ? -coordinate : coordinate) % period;
    if (border == BORDER_WRAP)
        return static_cast<int>(coordinate < 0 && rest != 0 ? period - rest : rest);
    return static_cast<int>(min(rest, period - rest));
}

/* `from` is NULL in a constant border. */
template <typename T> DEVICE void move_elements(const move_args &p, char *to, const char *from) {
#pragma unroll 1
    for (uint32_t byte = 0; byte < p.unit_bytes; byte += sizeof(T))
        store_as(to + byte, from ? load_as<T>(from + byte) : static_cast<T>(p.fill));
}

DEVICE void move_unit(const move_args &p, char *to, const char *from) {
    uint32_t low = static_cast<uint32_t>(p.fill), high = static_cast<uint32_t>(p.fill >> 32);
    if (p.unit_bytes == CHUNK_BYTES && is_chunk_aligned(to) && is_chunk_aligned(from))
        store_as(to, from ? load_as<Chunk>(from) : Chunk{{low, high, low, high}});
    else if (p.element_bytes == sizeof(uint16_t))
        move_elements<uint16_t>(p, to, from);
    else if (p.element_bytes == sizeof(uint32_t))
        move_elements<uint32_t>(p, to, from);
    else if (p.element_bytes == sizeof(uint64_t))
        move_elements<uint64_t>(p, to, from);
    else
        move_elements<uint8_t>(p, to, from);
}

/* The coordinate that a gather's index names, or -1, which lies in the constant border. */
DEVICE int look_up(const move_args &p, uint32_t position, int extent) {
    int64_t index = load_integer(p.data[SLOT_W], position, p.index_type);
    if (index < -extent || index >= extent) {
        *static_cast<int64_t *>(p.data[SLOT_LINKS]) = index;
        return -1;
    }
    return static_cast<int>(index < 0 ? index + extent : index);
}

KERNEL(move, move_args, BLOCK_THREADS, 4) {
    uint32_t index = thread_index(), x = p.x_start, y = p.y_start;
    if (index >= p.count)
        return;
    bool constant = false;
#pragma unroll 1
    for (uint32_t i = 0; i < p.rank; i++) {
        const move_axis &axis = p.axes[i];
        int coordinate = static_cast<int>(peel(index, axis.size));
        y += coordinate * axis.y_stride;
        coordinate -= axis.before;
        if (axis.extent != 0 && p.index_type)
            coordinate = look_up(p, coordinate, axis.extent);
        if (axis.extent != 0 && (coordinate < 0 || coordinate >= axis.extent)) {
            constant = p.border == BORDER_CONSTANT;
            coordinate = constant ? 0 : map_border(p.border, coordinate, axis.extent);
        }
        x += coordinate * axis.x_stride;
    }
    const char *from = static_cast<const char *>(p.data[SLOT_X]);
    move_unit(p, static_cast<char *>(p.data[SLOT_Y]) + size_t{y} * p.element_bytes,
              constant ? nullptr : from + size_t{x} * p.element_bytes);
}
