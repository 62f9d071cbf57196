/* Ranking by a binary heap, for top_k and non_max_suppression. */
#ifndef SIMD_OPS_HEAP_H
#define SIMD_OPS_HEAP_H

#include "../simd.h"

#include <math.h>

/* Entries are ordered by key, and then by place. The least is at the top of a heap. */
typedef struct heap_entry {
    int64_t key, place;
} heap_entry;

/* An integer in the order of the floats, with both zeros equal and NaN above all. */
static inline int64_t float_key(float value) {
    int32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    const int32_t negative = -(int32_t)(bits < 0); /* a branch on signs would be hard to foresee */
    return isnan(value) ? INT32_MAX : ((bits & INT32_MAX) ^ negative) - negative;
}

static inline bool entry_is_less(heap_entry a, heap_entry b) {
    return (a.key < b.key) | ((a.key == b.key) & (a.place < b.place));
}

/* Puts `entry` in the place of the one at `at`, and lets it sink. */
static inline void heap_replace(heap_entry *heap, size_t count, size_t at, heap_entry entry) {
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && entry_is_less(heap[child + 1], heap[child]);
        if (!entry_is_less(heap[child], entry))
            break;
        heap[at] = heap[child];
    }
    heap[at] = entry;
}

static inline void heap_build(heap_entry *heap, size_t count) {
    for (size_t at = count / 2; at-- > 0;)
        heap_replace(heap, count, at, heap[at]);
}

/* Takes the least entry from a heap of `count`, which leaves one fewer. */
static inline heap_entry heap_pop(heap_entry *heap, size_t count) {
    heap_entry least = heap[0];
    heap_replace(heap, count - 1, 0, heap[count - 1]);
    return least;
}

#endif
