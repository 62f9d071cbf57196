/* What the planners of this folder share in describing a dispatch. */
#ifndef VULKAN_OPS_LAUNCH_H
#define VULKAN_OPS_LAUNCH_H

#include "../kernel.h"
#include "codes.h"
#include "common/view.h"

enum {
    GROUP_SIZE = 128, /* the most that every device allows */
    QUAD = 4,
    /* The longest loop that a node may give one invocation. A longer one would leave most of a GPU
     * idle, and lavapipe ends an invocation's loops after 65535 rounds in all. */
    MAX_ROUNDS = 8192
};

_Static_assert(TYPE_F32 == GRAFT_F32 && TYPE_F16 == GRAFT_F16 && TYPE_U8 == GRAFT_U8 &&
                   TYPE_I32 == GRAFT_I32 && TYPE_I64 == GRAFT_I64 && TYPE_BOOL == GRAFT_BOOL &&
                   TYPE_I8 == GRAFT_I8,
               "the shaders number the types as the core does");

/* Give a dispatch an array or a struct of 32-bit members. */
#define CONSTANTS(words)                                                                           \
    .constants = (const uint32_t *)&(words), .constant_count = sizeof(words) / sizeof(uint32_t)
#define PUSH(words) .push = &(words), .push_bytes = sizeof(words)

#define REFUSE(kernel, attribute, ...)                                                             \
    graft_fail((kernel)->reason, GRAFT_UNSUPPORTED, attribute, __VA_ARGS__)

static inline const graft_node *first_node(const vulkan_kernel *kernel) {
    return kernel->step->nodes[0];
}

/* Accepts NULL. */
static inline uint32_t type_of(const graft_tensor *tensor) {
    return tensor ? (uint32_t)tensor->dtype : 0;
}

/* How many elements of this size share a word. */
static inline uint32_t per_word(size_t bytes) {
    return bytes == 1 ? 4 : bytes == 2 ? 2 : 1;
}

static inline uint32_t bits_of(double value) {
    float single = (float)value;
    uint32_t bits;
    memcpy(&bits, &single, sizeof bits);
    return bits;
}

/* The least power of two from `count` on, or `most`. */
static inline uint32_t power_of_two_from(int64_t count, uint32_t most) {
    uint32_t power = 1;
    while (power < count && power < most)
        power *= 2;
    return power;
}

/* The form of a tensor that is taken four elements at a time, `step` apart, from offsets that are
 * sums of multiples of four steps and of these strides. */
static inline uint32_t form_of(graft_dtype dtype, int64_t step, const int64_t *strides, int count) {
    bool vector = step == 1;
    for (int i = 0; i < count; i++)
        vector = vector && strides[i] % QUAD == 0;
    return (uint32_t)dtype | (vector ? ACCESS_VECTOR : step == 0 ? ACCESS_SAME : ACCESS_STRIDED);
}

/* Fills `count` constants for `split`, and as many for `offset_of`. */
static inline void put_sizes(uint32_t *sizes, int count, const joined_axes *axes) {
    for (int i = 0; i < count; i++)
        sizes[i] = i + 1 < axes->count    ? (uint32_t)axes->sizes[i]
                   : i + 1 == axes->count ? UNBOUNDED
                                          : 1;
}

static inline void put_strides(uint32_t *strides, int count, const joined_axes *axes, int tensor) {
    for (int i = 0; i < count; i++)
        strides[i] = (uint32_t)axes->strides[tensor][i];
}

/* The fault of an index that is out of range for this axis of the first input. */
vulkan_binding index_fault(vulkan_kernel *kernel, int axis);

/* Adds a dispatch of at least `count` invocations, in groups of GROUP_SIZE. Its `work` is that of
 * one invocation, or 0 for a few loads and stores. */
static inline graft_status launch(vulkan_kernel *kernel, const vulkan_dispatch *each,
                                  int64_t count) {
    if (count > INT32_MAX)
        return REFUSE(kernel, NULL, "the node needs %lld invocations, and a kernel has %d",
                      (long long)count, INT32_MAX);
    vulkan_dispatch all = *each;
    all.group_size[0] = GROUP_SIZE;
    all.groups[0] = vulkan_ceil_div(count, GROUP_SIZE);
    all.work = (each->work + 2 * (uint64_t)QUAD) * (uint64_t)count;
    return vulkan_add(kernel, &all);
}

#endif
