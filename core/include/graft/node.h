/* Nodes and tensors as a plugin sees them. Part of plugin.h: include that. */
#ifndef GRAFT_NODE_H
#define GRAFT_NODE_H

#include "types.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A range of memory. On the host, `handle` is an address and `domain` is NULL. */
typedef struct graft_buffer {
    const char *domain;
    void *handle;
    size_t offset;
    size_t bytes;
} graft_buffer;

/* Facts that the core states in graft_tensor.hints. */
enum {
    GRAFT_HINT_PLAIN = 1,   /* an output that will be needed in the plain layout */
    GRAFT_HINT_ALIGNED = 2, /* on a device: its address is a multiple of 16 in every run */
    /* An output whose small errors matter: before any further conv or matmul it reaches a
     * comparison, a rounding, a root, a logarithm or a divisor. Zeros must stay zeros. */
    GRAFT_HINT_EXACT = 4,
    /* An input that lies in the other float type, or an f16 output that is needed in f32. A kernel
     * that can read or write it so may change its dtype during prepare, which saves a conversion.
     */
    GRAFT_HINT_OTHER_FLOAT = 8
};

/* What a plugin may set in graft_tensor.flags during prepare. */
enum {
    /* A constant that runs do not read, since it was packed: it needs no copy on the device. */
    GRAFT_TENSOR_PACKED = 1,
    /* The kernel reads `strides` at each run, and works if the tensor is a range of the channels
     * (axis 1) of a wider one with the same layout. It lets the core drop a concatenation. */
    GRAFT_TENSOR_STRIDED = 2
};

typedef struct graft_tensor {
    uint32_t size;
    graft_dtype dtype;
    int32_t rank;
    int64_t shape[GRAFT_MAX_RANK];
    int64_t strides[GRAFT_MAX_RANK]; /* in elements */

    /* Prepare finds an input in the layout it already has, if the row admits that, and all else
     * plain. It may pick any layout of the row, for each tensor apart, with graft_set_layout. The
     * core converts what does not match. A `convert` node's layouts are not the plugin's to pick.
     */
    graft_layout layout;
    uint32_t hints;
    uint32_t flags;

    /* An output: the index of the last offered node that reads it, or UINT32_MAX if it is needed
     * after all of them. If that node is claimed too, the value is the step's own and has no
     * memory. */
    uint32_t last_use;

    /* A constant's values: on the host, dense and plain, and valid as long as the kernel. Its id is
     * the same in every executor that shares it. NULL and 0 for any other tensor. */
    const void *constant;
    uint64_t constant_id;

    /* Where the values are during a run. This may change from one run to the next, and only the
     * element's own alignment is promised. `data` is `handle` + `offset`. */
    graft_buffer buffer;
    void *data;

    /* For GRAFT_PLUGIN_FUSES_SUBGRAPHS. An input that is an offered node's output under another
     * shape, both taken as plain: that output. If that node is claimed, the input has no memory. */
    const struct graft_tensor *view_of;
    /* An output: bit i is set if offered node i reads it, or a view of it. It is the step's own if
     * all of those are claimed and `last_use` is not UINT32_MAX. */
    uint32_t readers;
} graft_tensor;

typedef enum graft_attr_type {
    GRAFT_ATTR_INT = 1,
    GRAFT_ATTR_BOOL = 2, /* held as an integer, 0 or 1 */
    GRAFT_ATTR_FLOAT = 3,
    GRAFT_ATTR_STRING = 4,
    GRAFT_ATTR_INTS = 5,
    GRAFT_ATTR_FLOATS = 6,
    GRAFT_ATTR_TYPE_32_BITS = 0x7fffffff
} graft_attr_type;

typedef struct graft_attr {
    const char *name;
    graft_attr_type type;
    bool is_default;
    size_t count;         /* of numbers: 1 for a single one */
    const int64_t *ints;  /* for INT, BOOL and INTS */
    const double *floats; /* for FLOAT and FLOATS */
    const char *string;
} graft_attr;

/* A valid node, with its shapes resolved and every attribute present in the resolved form that
 * docs/ops.md gives. Within one offer, one value is one graft_tensor, so pointers tell the edges.
 */
typedef struct graft_node {
    uint32_t size;
    const char *name;
    const char *op;
    graft_tensor *const *inputs; /* NULL where an optional one is left out before a given one */
    size_t input_count;
    graft_tensor *const *outputs;
    size_t output_count;
    const graft_attr *attrs;
    size_t attr_count;
    /* The most convs and matmuls on a path to this node, and on a path from it. Each later layer
     * can magnify a rounding error, which a plugin may weigh when it picks a method. */
    size_t layers_before, layers_after;
} graft_node;

/* Why a call did not return GRAFT_OK. graft_fail fills it. */
typedef struct graft_reason {
    char attribute[64]; /* the attribute or property to blame, or "" */
    char text[448];     /* a sentence, with the offending value */
} graft_reason;

#ifdef __cplusplus
}
#endif
#endif
