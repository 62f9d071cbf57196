/* What each built-in op means: attributes, defaults, validation and shape inference. No kernels and
 * no allocation. docs/ops.md is the same in words. */
#ifndef GRAFT_OPS_H
#define GRAFT_OPS_H

#include <graft/ext/custom_ops.h>

enum { OP_MAX_ATTRS = 16, OP_MAX_NUMBERS = 8 * GRAFT_MAX_RANK };

typedef enum op_kind {
    OP_KERNEL, /* a backend runs it */
    OP_VIEW,   /* the output is the input's plain bytes under another shape */
    OP_SHAPE   /* the output is the resolved attribute `values` */
} op_kind;

/* A node's attributes in the resolved form that plugins see. Their numbers point into this struct,
 * and their names and strings at static storage or into the node that was resolved. */
typedef struct op_resolved {
    graft_attr attrs[OP_MAX_ATTRS];
    size_t attr_count;
    int64_t ints[OP_MAX_NUMBERS];
    size_t int_count;
    double floats[OP_MAX_NUMBERS];
    size_t float_count;
} op_resolved;

/* What an op does to the size of its numbers. */
typedef enum op_range {
    OP_MOVES,      /* picks or blends its inputs' elements */
    OP_KEEPS,      /* arithmetic whose result is about as large as its largest input */
    OP_BOUNDS,     /* each element comes back to an ordinary size, as by a sigmoid */
    OP_NORMALISES, /* likewise, by statistics of many elements */
    OP_AVERAGES,   /* a mean, or a sum of few */
    OP_SUMS,       /* a sum of many */
    OP_GROWS,      /* a power or an exponential */
    OP_MULTIPLIES,
    OP_DIVIDES,
    OP_INVERTS,
    OP_COUNTS, /* makes floats of integers */
    OP_WIDENS, /* makes f32 of f16 */
    OP_LAYER   /* sums of products with weights: a convolution or a matrix product */
} op_range;

/* Ways in which a small error in an operand can become a large one in the result. */
enum {
    OP_STEP = 1, /* it jumps, as at a comparison or a rounding */
    OP_POLE = 2, /* it is steep or undefined near zero, as for a root or a divisor */
    OP_PHASE = 4 /* it repeats, so a large operand needs all its digits */
};

typedef struct op_numerics {
    op_range range;
    unsigned sensitivity[2]; /* to the first two inputs */
} op_numerics;

/* What an op shows about where an image's channels lie. */
typedef enum op_channels {
    OP_CHANNELS_KEPT,     /* the output has them where the inputs do */
    OP_CHANNELS_FIRST,    /* its first input and its output have them before the spatial axes */
    OP_CHANNELS_PERMUTED, /* the attribute `perm` may move them from one end to the other */
    OP_CHANNELS_UNKNOWN
} op_channels;

typedef struct op_def {
    const char *name;
    op_kind kind;
    size_t min_inputs; /* these come first and cannot be left out */
    size_t max_inputs; /* of data; SIZE_MAX: any number, and none may be left out */
    const graft_attr_spec *attrs;
    size_t attr_count;

    /* Attributes that a node may compute instead, by further inputs in this order. Ends in NULL. */
    const char *parameters[5];

    /* `node` has its data inputs alone, and one attribute for each spec, in order and of its type.
     * One that was not given has its default (an empty list, for lists) and `is_default`. Sets the
     * `dtype`, `rank` and `shape` of the one output, or returns GRAFT_INVALID. No values are
     * trusted: nothing overflows here, and the caller checks the output's total size.
     * `resolved` comes zeroed. */
    graft_status (*resolve)(const graft_node *node, op_resolved *resolved, graft_reason *reason);

    /* From these the core decides what may be computed in f16, and where a fast method must give
     * way to an exact one. An op that only moves data needs neither. */
    op_range range;
    op_numerics (*numerics)(const graft_node *resolved); /* in place of `range`, if it varies */
    const char *fill; /* the attribute whose number may be written as it is, or NULL */

    op_channels channels;
} op_def;

/* Every op that a graph may name; NULL past the last. */
const op_def *graft_op_at(size_t index);

/* Finds an op by the name in a graph, or returns NULL. "relu" gives `unary` and sets `*function`,
 * which is NULL for an op's own name. */
const op_def *graft_op_find(const char *name, const char **function);

/* For a resolved node: two per multiply-add, one per element of each window of a pool or resize,
 * and for other ops one per output element. */
double graft_op_flops(const graft_node *node);

#endif
