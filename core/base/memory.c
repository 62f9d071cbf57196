#include "base/memory.h"

#include "base/os/os.h"

#include <stdint.h>
#include <string.h>

/* Under AddressSanitizer each allocation gets a chunk of its own, so that overruns are seen. */
#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define CHUNK_BYTES 0
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) && !defined(CHUNK_BYTES)
#define CHUNK_BYTES 0
#endif
#ifndef CHUNK_BYTES
#define CHUNK_BYTES 16384
#endif

#define MOST_BYTES (SIZE_MAX / 4)

typedef struct chunk {
    struct chunk *older;
    size_t capacity, total; /* with the older ones */
    _Alignas(MEMORY_ALIGNMENT) char bytes[];
} chunk;

/* Each block is preceded by its size, which the limit and the host's release both need. */
void *graft_heap_take(heap *from, size_t bytes) {
    if (bytes > MOST_BYTES)
        return NULL;
    size_t total = bytes + MEMORY_ALIGNMENT;
    size_t used = atomic_fetch_add(&from->used, total) + total;
    char *block = NULL;
    size_t limit = from->limit;
    if (!limit || used <= limit)
        block = from->allocate ? from->allocate(from->user, total, MEMORY_ALIGNMENT)
                               : graft_os_allocate(total, MEMORY_ALIGNMENT);
    if (!block) {
        atomic_fetch_sub(&from->used, total);
        atomic_fetch_add(&from->refusals, 1);
        return NULL;
    }
    memcpy(block, &total, sizeof total);
    return block + MEMORY_ALIGNMENT;
}

void *graft_heap_take_zeroed(heap *from, size_t bytes) {
    void *memory = graft_heap_take(from, bytes);
    return memory ? memset(memory, 0, bytes) : NULL;
}

void graft_heap_give(heap *to, void *memory) {
    if (!memory)
        return;
    char *block = (char *)memory - MEMORY_ALIGNMENT;
    size_t total;
    memcpy(&total, block, sizeof total);
    ASSERT(total <= to->used);
    atomic_fetch_sub(&to->used, total);
    if (to->release)
        to->release(to->user, block, total);
    else
        graft_os_release(block);
}

static void *take(region *from, size_t bytes, size_t alignment) {
    size_t start = (from->used + alignment - 1) / alignment * alignment;
    if (bytes > MOST_BYTES)
        return NULL;
    if (!from->newest || start + bytes > from->newest->capacity) {
        /* Chunks grow with the region, since every kernel has one and most need little. */
        size_t held = from->newest ? from->newest->total : 0;
        size_t usual = held / 8 > CHUNK_BYTES ? CHUNK_BYTES : held / 8;
        size_t capacity = bytes > usual ? bytes : usual;
        chunk *fresh = graft_heap_take(from->heap, sizeof *fresh + capacity);
        if (!fresh)
            return NULL;
        fresh->older = from->newest;
        fresh->capacity = capacity;
        fresh->total = held + capacity;
        from->newest = fresh;
        start = 0;
    }
    from->used = start + bytes;
    return from->newest->bytes + start;
}

void *graft_region_array(region *from, size_t count, size_t element_bytes) {
    if (count > MOST_BYTES / element_bytes)
        return NULL;
    void *memory = take(from, count * element_bytes, sizeof(int64_t));
    return memory ? memset(memory, 0, count * element_bytes) : NULL;
}

void *graft_region_block(region *from, size_t bytes) {
    return take(from, bytes, MEMORY_ALIGNMENT);
}

void *graft_region_copy(region *from, const void *original, size_t bytes) {
    void *copy = take(from, bytes, sizeof(int64_t));
    return copy && bytes ? memcpy(copy, original, bytes) : copy;
}

char *graft_region_string(region *from, const char *original) {
    return graft_region_copy(from, original, strlen(original) + 1);
}

void graft_region_rewind(region *from, region mark) {
    while (from->newest != mark.newest) {
        ASSERT(from->newest); /* or the mark is not of this region */
        chunk *older = from->newest->older;
        graft_heap_give(from->heap, from->newest);
        from->newest = older;
    }
    from->used = mark.used;
}

void graft_region_clear(region *from) {
    graft_region_rewind(from, (region){0});
}

bool graft_list_add(list *to, region *from, void *item) {
    if (to->count == to->capacity) {
        size_t capacity = to->capacity ? 2 * to->capacity : 4;
        void **items = NEW(from, void *, capacity);
        if (!items)
            return false;
        if (to->count)
            memcpy(items, to->items, to->count * sizeof *items);
        to->items = items;
        to->capacity = capacity;
    }
    to->items[to->count++] = item;
    return true;
}

static size_t stated_size(const void *given, size_t most) {
    uint32_t size;
    memcpy(&size, given, sizeof size);
    return size < most ? size : most;
}

static void copy_after_size(void *to, const void *from, size_t size) {
    if (size > sizeof(uint32_t))
        memcpy((char *)to + sizeof(uint32_t), (const char *)from + sizeof(uint32_t),
               size - sizeof(uint32_t));
}

bool graft_read_sized(void *to, size_t bytes, const void *given) {
    memset(to, 0, bytes);
    if (given)
        memcpy(to, given, stated_size(given, bytes));
    return !given || stated_size(given, bytes) >= sizeof(uint32_t);
}

void graft_overlay_sized(void *to, size_t bytes, const void *given) {
    if (given)
        copy_after_size(to, given, stated_size(given, bytes));
}

const void *graft_sized_at(const void *array, size_t index) {
    return (const char *)array + index * stated_size(array, SIZE_MAX);
}

void graft_write_sized(void *given, const void *from, size_t bytes) {
    copy_after_size(given, from, stated_size(given, bytes));
}
