#include "names.h"

#include <string.h>

enum { FIRST_CAPACITY = 64 };

struct onnx_slot {
    const char *name;
    void *item;
};

/* The slot that holds `name`, or would. The table's address seeds the hash, so that a file cannot
 * be made of names that collide. */
static struct onnx_slot *slot_of(const onnx_names *names, const char *name) {
    uint64_t hash = (uintptr_t)names;
    for (const char *c = name; *c; c++) {
        hash = (hash ^ (uint8_t)*c) * UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 32;
    }
    for (;; hash++) {
        struct onnx_slot *slot = &names->slots[hash & (names->capacity - 1)];
        if (!slot->name || strcmp(slot->name, name) == 0)
            return slot;
    }
}

static bool grow(onnx_job *job, onnx_names *names) {
    const onnx_names old = *names;
    size_t capacity = old.capacity ? 2 * old.capacity : FIRST_CAPACITY;
    struct onnx_slot *slots = onnx_allocate(job, capacity, sizeof *slots);
    if (!slots)
        return false;
    names->slots = slots;
    names->capacity = capacity;
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].name)
            *slot_of(names, old.slots[i].name) = old.slots[i];
    return true;
}

void *onnx_names_find(const onnx_names *names, const char *name) {
    return names->count ? slot_of(names, name)->item : NULL;
}

bool onnx_names_add(onnx_job *job, onnx_names *names, const char *name, void *item) {
    if (2 * names->count >= names->capacity && !grow(job, names))
        return false;
    struct onnx_slot *slot = slot_of(names, name);
    if (slot->name)
        return false;
    *slot = (struct onnx_slot){name, item};
    names->count++;
    return true;
}
