/* What kernels are written against. A kernel only describes its step, at prepare, as a list of
 * dispatches. Pipelines, descriptors, barriers, the device's limits and parts are handled here, so
 * a kernel makes no Vulkan call and has no code that runs later. */
#ifndef VULKAN_KERNEL_H
#define VULKAN_KERNEL_H

#include <graft/plugin.h>

enum {
    VULKAN_MAX_BINDINGS = 12,
    VULKAN_MAX_CONSTANTS = 64,
    VULKAN_MAX_PUSH_BYTES = 112,
    VULKAN_MAX_MATRIX_SHAPES = 8,
    VULKAN_ALIGNMENT = 256 /* of every tensor, pack, table and piece of workspace */
};

/* One variant of a .comp file: see embed.sh. `words` is NULL if the compiler could not build it. */
typedef struct vulkan_shader {
    const char *name;
    const uint32_t *words;
    size_t bytes;
} vulkan_shader;

/* A cooperative product of f16 matrices, m by k and k by n, within a subgroup. */
typedef struct vulkan_matrix_shape {
    uint32_t m, n, k;
    bool f32_sums;
} vulkan_matrix_shape;

/* What the device has, and has enabled. */
typedef struct vulkan_features {
    uint32_t vendor; /* the PCI id */
    bool is_cpu;     /* lavapipe or SwiftShader */
    bool is_integrated;
    uint32_t compute_units; /* 0 if the driver does not tell */
    bool storage16, storage8, float16, int16, int64;
    bool subgroup_arithmetic, subgroup_shuffle;
    uint32_t subgroup_size; /* the usual one; a shader must read gl_SubgroupSize */
    /* What vulkan_dispatch.subgroup_size may ask for; both are 0 if it cannot. */
    uint32_t min_subgroup_size, max_subgroup_size;
    uint32_t max_invocations, max_group_size[3], max_shared_bytes;
    size_t max_range; /* the bytes of one binding */
    vulkan_matrix_shape matrix_shapes[VULKAN_MAX_MATRIX_SHAPES];
    uint32_t matrix_shape_count;
} vulkan_features;

/* A storage buffer. Give one of `tensor`, `buffer` and `workspace`; with none, the binding is one
 * that this dispatch never touches. Its range is rounded up to 16 bytes, which may be read and
 * written, so that a shader can work in whole words and vectors. */
typedef struct vulkan_binding {
    const graft_tensor *tensor; /* of a claimed node */
    graft_buffer buffer;        /* from graft_step.pack, or from vulkan_table */
    bool workspace;
    bool fault;   /* see vulkan_fault */
    bool written; /* must agree with the shader, which declares all others `readonly` */
    /* A window, for what exceeds max_range. `offset` is a multiple of VULKAN_ALIGNMENT, and `bytes`
     * of 0 means the rest. The workspace always needs `bytes`. */
    size_t offset, bytes;
} vulkan_binding;

typedef struct vulkan_dispatch {
    const vulkan_shader *shader;
    uint32_t group_size[3];    /* 0 counts as 1 */
    const uint32_t *constants; /* constants[i] is the shader's CONSTANT(i, ...) */
    size_t constant_count;
    const void *push; /* the members after PUSH_HEADER */
    size_t push_bytes;
    vulkan_binding bindings[VULKAN_MAX_BINDINGS];
    /* Any counts; 0 counts as 1. Groups must not depend on each other: they may be run in several
     * commands, so a shader reads GROUP_ID, and never gl_WorkGroupID or gl_NumWorkGroups. */
    uint32_t groups[3];
    uint32_t subgroup_size; /* not 0: pins that size, with full subgroups */
    uint32_t shared_bytes;  /* checked against the limit */
    /* About how many multiply-adds, or loads and stores, all groups do. Parts are cut by it. */
    uint64_t work;
    bool
        seeded; /* each run puts graft_call's seed and run_number in the first 16 bytes of `push` */
} vulkan_dispatch;

/* The step being prepared. */
typedef struct vulkan_kernel {
    graft_step *step;
    const vulkan_features *features;
    graft_reason *reason;
} vulkan_kernel;

/* Appends a dispatch, which is copied, and sees all that earlier ones wrote. A tensor's type and
 * layout must be final by now. Past a limit of the device it refuses, with the reason. */
graft_status vulkan_add(vulkan_kernel *kernel, const vulkan_dispatch *asked);

/* Puts a copy of `data` on the device for as long as the kernel lives: for what is too large for
 * push constants, and is no repacking of one constant. */
graft_status vulkan_table(vulkan_kernel *kernel, const void *data, size_t bytes,
                          vulkan_binding *binding);

/* A word that a shader sets when it meets a bad value, such as an index out of range. The run then
 * ends with GRAFT_INVALID and `message`, which must last as long as the kernel. */
vulkan_binding vulkan_fault(vulkan_kernel *kernel, const char *message);

/* Sets aside more of the step's workspace. The binding reads it; see vulkan_written. */
vulkan_binding vulkan_workspace(vulkan_kernel *kernel, size_t bytes);

/* `tensor` may be NULL. */
static inline vulkan_binding vulkan_read(const graft_tensor *tensor) {
    return (vulkan_binding){.tensor = tensor};
}

static inline vulkan_binding vulkan_write(const graft_tensor *tensor) {
    return (vulkan_binding){.tensor = tensor, .written = true};
}

static inline vulkan_binding vulkan_written(vulkan_binding binding) {
    binding.written = true;
    return binding;
}

static inline uint32_t vulkan_ceil_div(int64_t count, int64_t each) {
    return (uint32_t)((count + each - 1) / each);
}

/* Adds the dispatches for step->nodes[0], and may claim more nodes, pack, pick layouts and set
 * kernel_name and accuracy. The rest of the step's answer is filled in for it. */
typedef graft_status vulkan_prepare_fn(vulkan_kernel *kernel);

/* Each folder's rows.h lists ROW(prepare, op, dtypes, ranks, layouts, attributes). The functions of
 * all rows with the node's op are tried in order, until one does not answer GRAFT_UNSUPPORTED; one
 * that does must leave the tensors as it found them. */

#endif
