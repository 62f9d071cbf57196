/* The kernels' arguments, shared by host and device code. Offsets and strides count elements, and
 * are taken modulo 2^32, so a negative one may be added along the way. */
#ifndef CUDA_NATIVE_ARGS_H
#define CUDA_NATIVE_ARGS_H

#include "common/divisor.h"

#include <stdbool.h>

enum {
    BLOCK_THREADS = 256, /* of every kernel but the products */
    CHUNK_BYTES = 16,    /* the widest access */
    OCTET = 8,           /* channels that a thread finishes together */
    MAX_LINKS = 10,
    MAP_RANK = 5,
    WINDOW_AXES = 3
};

/* Every struct of arguments begins with addresses, in this order, that each run fills in. */
enum { SLOT_X, SLOT_Y, SLOT_W, SLOT_LINKS, SLOT_COUNT = SLOT_LINKS + MAX_LINKS };

/* The values of graft_dtype. */
typedef enum element_type {
    TYPE_NONE,
    TYPE_F32,
    TYPE_F16,
    TYPE_U8,
    TYPE_I32,
    TYPE_I64,
    TYPE_BOOL
} element_type;

/* From a flat index to an offset. The innermost axis is first, and the outermost needs no size. */
typedef struct index_map {
    uint32_t divisions;
    fast_divisor sizes[MAP_RANK - 1];
    uint32_t strides[MAP_RANK];
} index_map;

/* A float tensor as a matrix: some of its axes are the channels, and all the others the rows. */
typedef struct matrix_view {
    index_map rows;
    uint32_t channel_stride;
    bool f16;
} matrix_view;

/* ---- Chains: the elementwise work that follows a kernel's own ---- */

/* clang-format off */
#define LINK_UNARY_FUNCTIONS(X)                                                                    \
    X(clip) X(hard_sigmoid) X(hard_swish) X(elu) X(sigmoid) X(silu) X(tanh) X(gelu) X(gelu_tanh)   \
    X(softplus) X(mish) X(erf) X(sqrt) X(reciprocal) X(exp) X(log) X(sin) X(cos) X(floor) X(ceil)  \
    X(round) X(neg) X(abs)
#define LINK_BINARY_FUNCTIONS(X) X(add) X(sub) X(mul) X(div) X(pow) X(min) X(max) X(prelu)

#define LINK_CONSTANT(name) LINK_##name,
typedef enum link_function {
    LINK_UNARY_FUNCTIONS(LINK_CONSTANT)
    LINK_BINARY_FUNCTIONS(LINK_CONSTANT)
    LINK_standardize /* a / sqrt(b + alpha) */
} link_function;
#undef LINK_CONSTANT
/* clang-format on */

typedef enum link_operand { OPERAND_ALPHA, OPERAND_TENSOR, OPERAND_KEPT } link_operand;

/* Replaces the running value by function(value, operand). */
typedef struct chain_link {
    link_function function;
    link_operand operand;
    bool swapped; /* function(operand, value) */
    bool keep;    /* first set the running value aside, for OPERAND_KEPT */
    float alpha, beta;
    matrix_view tensor;
} chain_link;

typedef struct chain_args {
    uint32_t length;
    matrix_view y;
    chain_link links[MAX_LINKS];
} chain_args;

/* One thread for each octet of the output. */
typedef struct octet_grid {
    uint32_t count, channels;
    fast_divisor inner; /* the rows, or the octets of a row: what neighbouring threads differ in */
    bool rows_inner;
} octet_grid;

/* The chain alone, on the sum of `parts` tensors. */
typedef struct elementwise_args {
    void *data[SLOT_COUNT];
    octet_grid grid;
    matrix_view x;
    uint32_t parts, part_stride;
    chain_args chain;
} elementwise_args;

/* ---- Sliding windows ---- */

/* An output reads every `period`-th tap, and its inputs lie `step` apart. The period is 1 unless
 * the window is transposed: then it is stride / gcd(stride, dilation), and the step is negative. */
typedef struct window_axis {
    fast_divisor out;
    int32_t in, kernel, stride, padding, step;
    uint32_t x_stride;
    fast_divisor common, period; /* the gcd, and the period */
    uint32_t inverse;            /* of -step, modulo the period */
} window_axis;

/* Axes that the node lacks come first, and have size 1. */
typedef struct window_args {
    window_axis axes[WINDOW_AXES];
    uint32_t batch_stride, channel_stride; /* of x */
    bool transposed;
    bool f16;
} window_args;

typedef struct weight_strides {
    uint32_t group, out, in, tap;
} weight_strides;

typedef struct conv_args {
    void *data[SLOT_COUNT];
    octet_grid grid;
    window_args window;
    weight_strides w;
    uint32_t group_inputs;
    fast_divisor group_outputs;
    bool chunks; /* the strides allow whole octets to be read at once */
    chain_args chain;
} conv_args;

typedef struct pool_args {
    void *data[SLOT_COUNT];
    octet_grid grid;
    window_args window;
    bool average;
    int32_t counted[WINDOW_AXES][2]; /* the coordinates that an average counts: from, to */
    chain_args chain;
} pool_args;

/* ---- Products: convolution and matmul as an implicit GEMM ---- */

enum {
    GEMM_THREADS = 128,
    GEMM_LINE_BYTES = 128, /* how much of the sum a tile holds for each row and column */
    GEMM_STAGES = 3,       /* the most tiles in flight */
    GEMM_ROW_BYTES = 8,    /* what a block notes of each row */
    GEMM_RESULT_PADDING = 8,
    GEMM_BOUNDS_BITS = 30,
    GEMM_ROW_EXISTS = 1 << GEMM_BOUNDS_BITS,
    TN_ROWS = 128, /* the tile of gemm_f16_tn */
    TN_COLUMNS = 64
};

/* Name, rows, columns, and the blocks that a multiprocessor must have registers for. */
#define GEMM_F16_TILES(X)                                                                          \
    X(gemm_f16_128x128, 128, 128, 2)                                                               \
    X(gemm_f16_128x64, 128, 64, 3)                                                                 \
    X(gemm_f16_64x64, 64, 64, 4)                                                                   \
    X(gemm_f16_128x32, 128, 32, 4)                                                                 \
    X(gemm_f16_128x16, 128, 16, 4)
#define GEMM_F32_TILES(X)                                                                          \
    X(gemm_f32_128x64, 128, 64, 2)                                                                 \
    X(gemm_f32_64x64, 64, 64, 3)                                                                   \
    X(gemm_f32_128x16, 128, 16, 4)

/* The outputs of one phase lie `phases` apart on the axis, and all read the same taps.
 *
 * Of those, a row finds the taps from `first` to before `end` inside x. Its bounds are one word,
 * with two fields for each padded axis: guard - first, and guard - 1 + end. Tap j adds j to the one
 * and takes j from the other, and is inside if both then have the guard's bit set. So one addition
 * and one mask test all three axes. */
typedef struct gemm_axis {
    fast_divisor phases, positions;
    fast_divisor taps[2];                 /* the two counts that a phase can have */
    fast_divisor spacing;                 /* of their inputs */
    uint32_t x_step, w_step, bounds_step; /* from one of them to the next */
    uint32_t guard;                       /* a power of two, and no less than their count */
    uint32_t first_unit, end_unit;        /* the fields' lowest bits; 0 if there are no fields */
} gemm_axis;

/* Rows are the output pixels of one phase, columns the output channels of one group, and the sum
 * runs over the phase's taps and, within each, the group's input channels. */
typedef struct gemm_args {
    void *data[SLOT_COUNT];
    window_args window;
    gemm_axis axes[WINDOW_AXES];
    uint32_t rows, columns;
    fast_divisor inputs;
    uint32_t channel_step; /* from one input to the next, in x */
    uint32_t guards;       /* the bits that a tap's bounds must have */
    uint32_t stages;
    index_map x_groups, w_groups;
    weight_strides w;
    fast_divisor column_tiles, row_tiles, splits;
    uint32_t group_rows, group_channels, split_rows; /* where a group or a split lies in y */
    bool chunks;                                     /* the strides allow 16-byte loads */
    bool rows_inner;                                 /* y's rows are nearer than its channels */
    chain_args chain;
} gemm_args;

/* ---- Convolution from a halo tile ---- */

enum {
    HALO_ROWS = GEMM_THREADS, /* the output pixels in a box */
    HALO_TERM_BYTES = 8,
    HALO_SPARE_TERMS = 2 /* that the kernel looks ahead */
};

/* Name, columns, and the blocks that a multiprocessor must have registers for. */
#define HALO_TILES(X) X(halo_f16_8, 8, 6) X(halo_f16_16, 16, 6) X(halo_f16_32, 32, 4)

typedef struct halo_axis {
    fast_divisor box, boxes; /* the positions in a box, and the boxes in an image */
    fast_divisor extent;     /* of the tile */
    int32_t back;            /* how far the tile begins before the box's first input */
    uint32_t position_bytes; /* from one position's inputs to the next one's, in the tile */
} halo_axis;

/* The product's tiles of rows are the boxes, its inputs are chunks of channels, and its steps
 * through x count bytes of the tile. Shared memory holds a table of the terms, and then the tile.
 */
typedef struct halo_args {
    gemm_args gemm;
    halo_axis axes[WINDOW_AXES];
    uint32_t channels, tile_chunks;
    uint32_t pixel_bytes, first_tap_bytes, terms_bytes;
} halo_args;

/* ---- Reductions ---- */

typedef enum reduce_function {
    REDUCE_SUM,
    REDUCE_MEAN,
    REDUCE_MAX,
    REDUCE_MIN,
    REDUCE_PROD,
    REDUCE_L2,
    REDUCE_ARGMAX_FIRST,
    REDUCE_ARGMAX_LAST,
    /* These write several planes of f32. */
    REDUCE_MOMENTS,    /* the mean, the variance, and what rounding took from the mean */
    REDUCE_SOFTMAX,    /* the maximum, and the sum of exp(x - maximum) */
    REDUCE_LOG_SOFTMAX /* the maximum, and the logarithm of that sum */
} reduce_function;

enum { REDUCE_PARTIAL_BYTES = 16, REDUCE_PLANES = 3 };

/* With more than one part, a first launch leaves partial results in SLOT_W, and a second, which is
 * `merging`, combines them. */
typedef struct reduce_args {
    void *data[SLOT_LINKS];
    reduce_function function;
    index_map kept, reduced;
    uint32_t outputs, length, parts;
    uint32_t team;   /* threads for one output: a power of two */
    uint32_t spread; /* their distance in the block: 1, or BLOCK_THREADS / team */
    uint32_t copies; /* of each value in a plane */
    bool merging;
    element_type type;
} reduce_args;

/* ---- Resizing ---- */

enum { RESIZE_AXES = 4 };

typedef struct resize_tap {
    uint32_t offset;
    float weight;
} resize_tap;

/* SLOT_W holds `taps` of them for each output coordinate of each axis, beginning at `first`. */
typedef struct resize_axis {
    fast_divisor out;
    uint32_t first, taps;
} resize_axis;

typedef struct resize_args {
    void *data[SLOT_COUNT];
    octet_grid grid;
    resize_axis axes[RESIZE_AXES]; /* those of the rows, innermost first */
    uint32_t channel_stride;
    bool f16;
    chain_args chain;
} resize_args;

/* ---- Moving data ---- */

enum { MOVE_RANK = 8 };

typedef enum move_border { BORDER_CONSTANT, BORDER_REFLECT, BORDER_EDGE, BORDER_WRAP } move_border;

/* Where `extent` is not 0, x's coordinate is y's less `before`, and the border rule brings it below
 * the extent. In a gather it is the index at y's coordinate instead. */
typedef struct move_axis {
    fast_divisor size;
    uint32_t x_stride, y_stride;
    int32_t before, extent;
} move_axis;

/* A thread moves one unit: an element, or a chunk of them. */
typedef struct move_args {
    void *data[SLOT_LINKS + 1]; /* a gather leaves an index that is out of range at SLOT_LINKS */
    element_type index_type;    /* of a gather's indices, at SLOT_W; otherwise none */
    uint32_t count, rank;
    move_axis axes[MOVE_RANK]; /* innermost first */
    uint32_t x_start, y_start;
    uint32_t element_bytes, unit_bytes;
    move_border border;
    uint64_t fill; /* the constant's bytes, repeated */
} move_args;

/* ---- Elementwise work on any type, one element to a thread ---- */

/* clang-format off */
#define SCALAR_FUNCTIONS(X)                                                                        \
    X(add) X(sub) X(mul) X(div) X(mod) X(fmod) X(pow) X(min) X(max) X(equal) X(less) X(greater)    \
    X(and) X(or) X(not) X(neg) X(abs) X(clip) X(where) X(cast)

#define SCALAR_CONSTANT(name) SCALAR_##name,
typedef enum scalar_function { SCALAR_FUNCTIONS(SCALAR_CONSTANT) } scalar_function;
#undef SCALAR_CONSTANT
/* clang-format on */

enum { SCALAR_INPUTS = 3 };

typedef struct scalar_input {
    element_type type; /* none if the node has no such input */
    index_map map;
} scalar_input;

/* The inputs are at SLOT_LINKS and after it, and y is plain. A division by zero sets the word at
 * SLOT_W. */
typedef struct scalar_args {
    void *data[SLOT_COUNT];
    uint32_t count;
    scalar_function function;
    element_type y_type;
    scalar_input inputs[SCALAR_INPUTS];
    int64_t low, high; /* for clip */
} scalar_args;

#endif
