#include "guarded.h"

#include "isolation.h"

#include <string.h>

/* Repeated, these make a NaN or a huge number of each float type. */
static const unsigned char poisons[] = {[AT_START] = 0xfd, [AT_END] = 0xff, [MISALIGNED] = 0x7f};

void guarded_create(guarded *buffer, const graft_port *port) {
    size_t page = page_bytes(), width = graft_dtype_size(port->dtype);
    ndarray *array = &buffer->array;
    *array = (ndarray){.dtype = port->dtype, .rank = port->rank, .bytes = port->bytes};
    array->count = width ? port->bytes / width : 0;
    memcpy(array->shape, port->shape, sizeof array->shape);
    buffer->mapped_bytes = (port->bytes + width + page - 1) / page * page;
    unsigned char *map = pages_create(buffer->mapped_bytes + 2 * page);
    bool mapped = map && pages_allow(map + page, buffer->mapped_bytes, true);
    buffer->pages = must_have(mapped ? map + page : NULL);
}

void guarded_destroy(guarded *buffer) {
    pages_destroy(buffer->pages - page_bytes(), buffer->mapped_bytes + 2 * page_bytes());
}

void guarded_move(guarded *buffer, guarded_place place) {
    const size_t offsets[] = {[AT_START] = 0,
                              [AT_END] = buffer->mapped_bytes - buffer->array.bytes,
                              [MISALIGNED] = graft_dtype_size(buffer->array.dtype)};
    memset(buffer->pages, poisons[place], buffer->mapped_bytes);
    buffer->array.data = buffer->pages + offsets[place];
}

static bool is_poison(const unsigned char *from, const unsigned char *to, guarded_place place) {
    return from == to || (*from == poisons[place] && memcmp(from, from + 1, to - from - 1) == 0);
}

const char *guarded_damage(const guarded *buffer, guarded_place place) {
    const unsigned char *data = buffer->array.data;
    if (!is_poison(buffer->pages, data, place))
        return "before the start";
    if (!is_poison(data + buffer->array.bytes, buffer->pages + buffer->mapped_bytes, place))
        return "past the end";
    return NULL;
}
