/* What the ops' definitions share: checks, safe arithmetic, and writing the resolved form. */
#ifndef GRAFT_OPS_RESOLVE_H
#define GRAFT_OPS_RESOLVE_H

#include "ops.h"

/* Bounds the product of an output's sizes, zeros aside, so that no stride or byte count wraps. */
#define OP_MAX_ELEMENTS (INT64_C(1) << 56)

/* In place of a default: the attribute is required in its resolved form. */
#define OP_REQUIRED INT64_MIN

#define OP_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define OP_ATTRS(specs) .attrs = (specs), .attr_count = OP_COUNT(specs)
#define OP_INPUTS(least, most) .min_inputs = (least), .max_inputs = (most)

#define OP_TRY(call)                                                                               \
    do {                                                                                           \
        if ((call) != GRAFT_OK)                                                                    \
            return GRAFT_INVALID;                                                                  \
    } while (0)

/* Refuses the node through the `reason` in scope, blaming `attribute`, unless `condition` holds. */
#define OP_REQUIRE(condition, attribute, ...)                                                      \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            (void)graft_fail(reason, GRAFT_INVALID, attribute, __VA_ARGS__);                       \
            return GRAFT_INVALID;                                                                  \
        }                                                                                          \
    } while (0)

enum {
    OP_FLOATS = GRAFT_BIT(GRAFT_F32) | GRAFT_BIT(GRAFT_F16),
    OP_PIXELS = OP_FLOATS | GRAFT_BIT(GRAFT_U8),
    OP_INDICES = GRAFT_BIT(GRAFT_I32) | GRAFT_BIT(GRAFT_I64),
    OP_BYTES = GRAFT_BIT(GRAFT_U8) | GRAFT_BIT(GRAFT_I8),
    OP_INTEGERS = OP_BYTES | OP_INDICES,
    OP_NUMBERS = OP_FLOATS | OP_INTEGERS,
    OP_BOOLS = GRAFT_BIT(GRAFT_BOOL),
    OP_ANY_TYPE = OP_NUMBERS | OP_BOOLS
};

typedef struct op_shape {
    int rank;
    int64_t sizes[GRAFT_MAX_RANK];
} op_shape;

/* For messages: a list as "[1, 2]", cut short if it is long. */
typedef struct op_text {
    char text[192];
} op_text;
op_text graft_op_list_text(const int64_t *values, size_t count);
#define OP_SHAPE_TEXT(tensor) graft_op_list_text((tensor)->shape, (size_t)(tensor)->rank).text
#define OP_LIST_TEXT(attr) graft_op_list_text((attr)->ints, (attr)->count).text

/* For operands that are not negative. They stop at INT64_MAX, which no output may reach. */
int64_t graft_op_add(int64_t a, int64_t b);
int64_t graft_op_multiply(int64_t a, int64_t b);
int64_t graft_op_product(const int64_t *sizes, int count);

/* The product of the sizes from an axis on. */
static inline double graft_op_elements(const graft_tensor *tensor, int axis) {
    return (double)graft_op_product(tensor->shape + axis, tensor->rank - axis);
}

static inline int64_t op_clamp(int64_t value, int64_t low, int64_t high) {
    value = value < low ? low : value;
    return value > high ? high : value;
}

static inline bool op_string_is(const graft_node *node, const char *name, const char *value) {
    return strcmp(graft_attr_string(node, name), value) == 0;
}

op_shape graft_op_shape_of(const graft_tensor *tensor);

/* Widens `shape` as NumPy would to take in `sizes`; false if they conflict. */
bool graft_op_broadcast(op_shape *shape, const int64_t *sizes, int rank);

/* ---- Checks: each returns GRAFT_OK or GRAFT_INVALID ---- */

/* `what` names the tensor in the message. */
graft_status graft_op_check_type(const graft_tensor *tensor, const char *what, uint32_t types,
                                 graft_reason *reason);

/* The inputs from `first` on share one of `types`. */
graft_status graft_op_check_data(const graft_node *node, size_t first, uint32_t types,
                                 graft_reason *reason);

graft_status graft_op_check_rank(const graft_tensor *tensor, const char *what, int least, int most,
                                 graft_reason *reason);

/* An optional input has exactly this shape. */
graft_status graft_op_check_sizes(const graft_tensor *tensor, const char *what,
                                  const op_shape *shape, graft_reason *reason);

/* An optional input is `[length]`. */
graft_status graft_op_check_vector(const graft_tensor *tensor, const char *what, int64_t length,
                                   graft_reason *reason);

/* An optional input broadcasts to `shape` without widening it. */
graft_status graft_op_check_fits(const graft_tensor *tensor, const char *what,
                                 const op_shape *shape, graft_reason *reason);

graft_status graft_op_check_count(const graft_attr *attr, size_t count, graft_reason *reason);

/* Every element of an integer attribute lies in `least`..`most`. */
graft_status graft_op_check_range(const graft_attr *attr, int64_t least, int64_t most,
                                  graft_reason *reason);

/* An attribute is short enough to be a shape, and no size in it is below `least`. */
graft_status graft_op_check_shape(const graft_attr *attr, int64_t least, graft_reason *reason);

/* Distinct axes, none negative, in the order given. */
typedef struct op_axes {
    size_t count;
    int list[GRAFT_MAX_RANK];
    bool has[GRAFT_MAX_RANK];
} op_axes;

/* Reads an attribute that lists axes of a tensor of `rank`. An empty list means all of them. */
graft_status graft_op_read_axes(const graft_node *node, const char *name, int rank, op_axes *axes,
                                graft_reason *reason);

/* Reads the attribute `axis`, as an axis of the first input. */
graft_status graft_op_read_axis(const graft_node *node, int *axis, graft_reason *reason);

/* Reads a string attribute whose choices are names of types. */
graft_dtype graft_op_read_dtype(const graft_node *node, const char *name);

/* ---- The result ---- */

graft_status graft_op_set_output_at(const graft_node *node, size_t index, graft_dtype dtype,
                                    const op_shape *shape, graft_reason *reason);

/* Sets the first output. */
graft_status graft_op_set_output(const graft_node *node, graft_dtype dtype, const op_shape *shape,
                                 graft_reason *reason);

/* The output has the type and shape of the first input. */
graft_status graft_op_same_output(const graft_node *node, graft_reason *reason);

/* Each adds a resolved attribute. A list is at its default if every element is `usual`. */
void graft_op_put_ints(op_resolved *resolved, const char *name, const int64_t *values, size_t count,
                       int64_t usual);
void graft_op_put_int(op_resolved *resolved, const char *name, int64_t value, int64_t usual);
void graft_op_put_bool(op_resolved *resolved, const char *name, bool value, bool usual);
void graft_op_put_floats(op_resolved *resolved, const char *name, const double *values,
                         size_t count, bool is_default);
void graft_op_put_float(op_resolved *resolved, const char *name, double value, bool is_default);
/* `usual` is NULL if the attribute is required. */
void graft_op_put_string(op_resolved *resolved, const char *name, const char *value,
                         const char *usual);

/* Passes on one of the node's own single-valued attributes, judged against its spec. */
void graft_op_keep(op_resolved *resolved, const graft_node *node, const graft_attr_spec *specs,
                   const char *name);

/* Passes them all on. */
void graft_op_keep_all(op_resolved *resolved, const graft_node *node, const graft_attr_spec *specs);

/* ---- The definitions ---- */

/* For `copies`, where the same shape and type are enough. */
bool graft_op_always(const graft_node *node);

/* Whether every element of an integer attribute is this number. */
bool graft_op_all_equal(const graft_node *node, const char *name, int64_t number);

/* As graft_op_find, among the functions of `unary` and `binary`. */
const op_def *graft_op_find_function(const char *name, const char **function);

/* ---- For op_def.reach ---- */

op_reach_fn graft_op_reach_broadcast, graft_op_reach_view, graft_op_reach_window,
    graft_op_reach_matmul, graft_op_reach_recurrent, graft_op_reach_beside_axis,
    graft_op_reach_reduce, graft_op_reach_per_channel, graft_op_reach_batch,
    graft_op_reach_grid_sample, graft_op_reach_layer_norm, graft_op_reach_gather,
    graft_op_reach_resize, graft_op_reach_pad, graft_op_reach_slice, graft_op_reach_block,
    graft_op_reach_transpose, graft_op_reach_tile, graft_op_reach_pixels;

#endif
