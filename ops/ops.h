/* What each built-in op means: attributes, defaults, validation and shape inference. No kernels and
 * no allocation. docs/ops.md is the same in words. */
#ifndef GRAFT_OPS_H
#define GRAFT_OPS_H

#include <graft/ext/custom_ops.h>

enum { OP_MAX_ATTRS = 16, OP_MAX_NUMBERS = 8 * GRAFT_MAX_RANK };

typedef enum op_kind {
    OP_KERNEL, /* a backend runs it */
    OP_VIEW,   /* the output is the input's plain bytes under another shape */
    OP_SELECT, /* the output is the second input if the first is true, and otherwise the third */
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
    /* A convolution or a matrix product. Verification bounds its error by running it on its inputs'
     * magnitudes, so its one output must be a plain sum of their products. */
    OP_LAYER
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

/* One axis of one input, on its way to one output. */
typedef struct op_operand {
    size_t input;
    int axis;
    size_t output;
} op_operand;

/* Position j on the output's `axis` reads the input's axis from (j * step + first) / parts to
 * (j * step + last) / parts, both rounded down. A step of 0 means that it may read anywhere. */
typedef struct op_reach {
    int axis;
    int64_t step, parts, first, last;
} op_reach;

typedef op_reach op_reach_fn(const graft_node *resolved, op_operand at);

/* What the core needs to know of an op, so that it never tests a name. */
enum {
    OP_ELEMENTWISE = 1 << 0,   /* its `function` is applied element by element, and may fuse */
    OP_SUMS_FLOATS = 1 << 1,   /* backends may add its terms in any order */
    OP_WINDOW = 1 << 2,        /* it slides a window over [batch, channels, size...] */
    OP_PROLOGUE = 1 << 3,      /* it may fuse into a window that reads it */
    OP_CONCATENATES = 1 << 4,  /* its inputs lie side by side along `axis` in its output */
    OP_CONVERTS = 1 << 5,      /* a row must admit the types of both its input and its output */
    OP_TAKES_A_TYPE = 1 << 6,  /* of its second input, only the type is read */
    OP_DECIDES_SHAPE = 1 << 7, /* its inputs' values decide its output's shape */
    OP_NEVER_FOLDED = 1 << 8,  /* it runs in each run, even on constants */
    OP_CUSTOM = 1 << 9,        /* a plugin defines it, and the reference lacks it */
    /* It counts what it finds, so a shape that comes from it is known only during a run. */
    OP_COUNTS_DATA = 1 << 10,
    OP_QUANTIZES = 1 << 11,  /* it may fuse into the node that computes its input */
    OP_DEQUANTIZES = 1 << 12 /* it may fuse into that node, or into its reader */
};

typedef struct op_def {
    const char *name;
    op_kind kind;
    uint32_t traits;
    size_t min_inputs;    /* these come first and cannot be left out */
    size_t max_inputs;    /* of data; SIZE_MAX: any number, and none may be left out */
    size_t data_input;    /* the one whose type a row must admit */
    size_t extra_outputs; /* after the first; a graph need not name them */
    const graft_attr_spec *attrs;
    size_t attr_count;

    /* Attributes that a node may compute instead, by further inputs in this order. Ends in NULL. */
    const char *parameters[5];

    /* `node` has its data inputs alone, and one attribute for each spec, in order and of its type.
     * One that was not given has its default (an empty list, for lists) and `is_default`. Sets the
     * `dtype`, `rank` and `shape` of each output, or returns GRAFT_INVALID. No values are
     * trusted: nothing overflows here, and the caller checks the output's total size.
     * `resolved` comes zeroed. */
    graft_status (*resolve)(const graft_node *node, op_resolved *resolved, graft_reason *reason);

    /* A custom op has this in place of `resolve`, and keeps its attributes as they are. */
    graft_status (*infer)(const graft_node *node, graft_reason *reason);

    /* String values that came after release 1.0, as "a|b". A row that names their attribute without
     * listing values was written without them, and does not admit them. */
    const char *later_values;

    /* The rest are for a resolved node, and may be left out. */
    double (*flops)(const graft_node *node); /* by default, one for each element of the output */
    /* Whether its one input comes out unchanged, given that the shape and the type do. */
    bool (*copies)(const graft_node *node);

    /* From these the core decides what may be computed in f16, and where a fast method must give
     * way to an exact one. An op that only moves data needs neither. */
    op_range range;
    op_numerics (*numerics)(const graft_node *resolved); /* in place of `range`, if it varies */
    const char *fill; /* the attribute whose number may be written as it is, or NULL */

    op_channels channels;
    op_reach_fn *reach; /* without it, the op keeps a graph from running in tiles or as a crowd */
} op_def;

/* Every op that a graph may name; NULL past the last. */
const op_def *graft_op_at(size_t index);

/* Finds an op by the name in a graph, or returns NULL. "relu" gives `unary` and sets `*function`,
 * which is NULL for an op's own name. */
const op_def *graft_op_find(const char *name, const char **function);

/* Ops that the core adds, and a graph cannot name. */
extern const op_def graft_op_convert, graft_op_pixels;

/* For a resolved node: two per multiply-add, one per element of each window of a pool or resize,
 * and for other ops one per output element. */
double graft_op_flops(const op_def *op, const graft_node *node);

#endif
