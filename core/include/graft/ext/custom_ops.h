/* Extension: ops that a plugin defines, with their attributes and shape inference.
 *
 * A definition says what the op is. Any plugin with a row for that name may then run it. */
#ifndef GRAFT_EXT_CUSTOM_OPS_H
#define GRAFT_EXT_CUSTOM_OPS_H

#include "../plugin.h"

#ifdef __cplusplus
extern "C" {
#endif

#define GRAFT_EXT_CUSTOM_OPS "graft.custom_ops/1"

typedef struct graft_attr_spec {
    const char *name;
    graft_attr_type type;
    bool required;
    double default_number; /* for a single number; a list is empty by default */
    const char *choices; /* for a string: "a|b|c", the first being the default; NULL: any, or "" */
} graft_attr_spec;

typedef struct graft_op_definition {
    uint32_t size;
    const char *name; /* "vendor.name" */
    size_t min_inputs, max_inputs;
    size_t output_count;
    const graft_attr_spec *attrs;
    size_t attr_count;

    /* Checks the node, and sets `dtype`, `rank` and `shape` of each output, or returns
     * GRAFT_INVALID. It sees the inputs' types, shapes and constants. Any threads at once. A node
     * whose outputs all come out empty is never run. */
    graft_status (*infer)(const graft_node *node, graft_reason *reason);

    /* May be NULL. A graph in JSON with a node of this op and fixed shapes, for `graft conform`. */
    const char *example;

    /* Since 1.1: GRAFT_BITs of the types from GRAFT_I8 on that `infer` knows. It meets no others.
     */
    uint32_t later_dtypes;
} graft_op_definition;

typedef struct graft_custom_ops_ext {
    uint32_t size;
    const graft_op_definition *ops;
    size_t op_count;
} graft_custom_ops_ext;

#ifdef __cplusplus
}
#endif
#endif
