/* Host memory: a counted heap on the host's allocator, and regions that are freed all at once. */
#ifndef GRAFT_MEMORY_H
#define GRAFT_MEMORY_H

#include "base/assert.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MEMORY_ALIGNMENT = 64 };

#define NONE SIZE_MAX /* in place of an index */
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

typedef struct heap {
    void *user;
    void *(*allocate)(void *user, size_t bytes, size_t alignment); /* NULL: the system's */
    void (*release)(void *user, void *memory, size_t bytes);
    atomic_size_t limit, used;
    atomic_size_t refusals; /* requests that have failed */
} heap;

/* Aligned to MEMORY_ALIGNMENT, or NULL. Any thread. */
void *graft_heap_take(heap *from, size_t bytes);
void *graft_heap_take_zeroed(heap *from, size_t bytes);
void graft_heap_give(heap *to, void *memory);

typedef struct region {
    heap *heap;
    struct chunk *newest;
    size_t used; /* of the newest chunk */
} region;

/* Zeroed, or NULL. */
void *graft_region_array(region *from, size_t count, size_t element_bytes);
#define NEW(from, type, count) ((type *)graft_region_array(from, count, sizeof(type)))

/* Aligned to MEMORY_ALIGNMENT and not zeroed, or NULL. */
void *graft_region_block(region *from, size_t bytes);

void *graft_region_copy(region *from, const void *original, size_t bytes);
char *graft_region_string(region *from, const char *original);

/* Frees all that was taken since `mark` was copied from the region. */
void graft_region_rewind(region *from, region mark);
void graft_region_clear(region *from);

/* A growing array of pointers, in a region. */
typedef struct list {
    void **items;
    size_t count, capacity;
} list;

bool graft_list_add(list *to, region *from, void *item);

/* Reads a struct that begins with its size, as its writer knew it: what it lacks becomes zero.
 * `given` may be NULL. False if its size was never set. */
bool graft_read_sized(void *to, size_t bytes, const void *given);

/* The same, but what it lacks stays as it is. */
void graft_overlay_sized(void *to, size_t bytes, const void *given);

/* The element of an array of such structs. */
const void *graft_sized_at(const void *array, size_t index);

/* Fills a caller's struct up to the size that it states. */
void graft_write_sized(void *given, const void *from, size_t bytes);

#endif
