/* Reading, writing and walking tensors of any type. */
#ifndef GRAFT_CPU_REF_TENSOR_H
#define GRAFT_CPU_REF_TENSOR_H

#include <graft/plugin.h>

#include <math.h>

static inline bool ref_is_float(const graft_tensor *tensor) {
    return tensor->dtype == GRAFT_F32 || tensor->dtype == GRAFT_F16;
}

/* The product of the sizes of axes `begin` up to `end`. */
static inline int64_t ref_span(const graft_tensor *tensor, int begin, int end) {
    int64_t count = 1;
    for (int axis = begin; axis < end; axis++)
        count *= tensor->shape[axis];
    return count;
}

static inline int64_t ref_clamp(int64_t value, int64_t low, int64_t high) {
    value = value < low ? low : value;
    return value > high ? high : value;
}

/* Unlike fmax and fmin, these give NaN if either operand is. */
static inline double ref_max(double a, double b) {
    return a > b || isnan(a) ? a : b;
}

static inline double ref_min(double a, double b) {
    return a < b || isnan(a) ? a : b;
}

static inline double ref_clip(double x, double low, double high) {
    return ref_min(ref_max(x, low), high);
}

static inline double ref_softplus(double x) {
    return ref_max(x, 0) + log1p(exp(-fabs(x)));
}

/* Rounds towards zero and saturates; NaN is 0. */
static inline int64_t ref_to_integer(double value, graft_dtype dtype) {
    if (isnan(value))
        return 0;
    int64_t wide = value >= 0x1p63 ? INT64_MAX : (int64_t)fmax(value, -0x1p63);
    if (dtype == GRAFT_U8)
        return ref_clamp(wide, 0, UINT8_MAX);
    if (dtype == GRAFT_I8)
        return ref_clamp(wide, INT8_MIN, INT8_MAX);
    return dtype == GRAFT_I32 ? ref_clamp(wide, INT32_MIN, INT32_MAX) : wide;
}

/* For every type but the floats. */
static inline int64_t ref_load_int(const graft_tensor *tensor, int64_t index) {
    switch (tensor->dtype) {
    case GRAFT_I64:
        return ((const int64_t *)tensor->data)[index];
    case GRAFT_I32:
        return ((const int32_t *)tensor->data)[index];
    case GRAFT_I8:
        return ((const int8_t *)tensor->data)[index];
    case GRAFT_U8:
        return ((const uint8_t *)tensor->data)[index];
    default:
        return ((const uint8_t *)tensor->data)[index] != 0;
    }
}

/* For every type but the floats. A value that does not fit wraps. */
static inline void ref_store_int(const graft_tensor *tensor, int64_t index, int64_t value) {
    if (tensor->dtype == GRAFT_I64)
        ((int64_t *)tensor->data)[index] = value;
    else if (tensor->dtype == GRAFT_I32)
        ((uint32_t *)tensor->data)[index] = (uint32_t)value;
    else
        ((uint8_t *)tensor->data)[index] =
            (uint8_t)(tensor->dtype == GRAFT_BOOL ? value != 0 : value);
}

static inline double ref_load(const graft_tensor *tensor, int64_t index) {
    if (tensor->dtype == GRAFT_F32)
        return ((const float *)tensor->data)[index];
    if (tensor->dtype == GRAFT_F16)
        return graft_f16_to_f32(((const uint16_t *)tensor->data)[index]);
    return (double)ref_load_int(tensor, index);
}

/* As in NumPy, NaN is above every number. */
static inline bool ref_is_above(const graft_tensor *x, int64_t a, int64_t b) {
    if (!ref_is_float(x))
        return ref_load_int(x, a) > ref_load_int(x, b);
    return !isnan(ref_load(x, b)) && !(ref_load(x, a) <= ref_load(x, b));
}

/* For an optional input. */
static inline double ref_load_or(const graft_tensor *tensor, int64_t index, double absent) {
    return tensor ? ref_load(tensor, index) : absent;
}

static inline void ref_store(const graft_tensor *tensor, int64_t index, double value) {
    if (tensor->dtype == GRAFT_F32)
        ((float *)tensor->data)[index] = (float)value;
    else if (tensor->dtype == GRAFT_F16)
        ((uint16_t *)tensor->data)[index] = graft_f32_to_f16((float)value);
    else if (tensor->dtype == GRAFT_BOOL)
        ref_store_int(tensor, index, value != 0);
    else
        ref_store_int(tensor, index, ref_to_integer(value, tensor->dtype));
}

/* Copies one element, with the meaning of `cast` if the types differ. */
static inline void ref_copy(const graft_tensor *to, int64_t to_index, const graft_tensor *from,
                            int64_t from_index) {
    if (to->dtype == GRAFT_F32 && from->dtype == GRAFT_F32)
        ((float *)to->data)[to_index] = ((const float *)from->data)[from_index];
    else if (to->dtype == GRAFT_F16 && from->dtype == GRAFT_F16)
        ((uint16_t *)to->data)[to_index] = ((const uint16_t *)from->data)[from_index];
    else if (ref_is_float(to) || ref_is_float(from))
        ref_store(to, to_index, ref_load(from, from_index));
    else
        ref_store_int(to, to_index, ref_load_int(from, from_index));
}

enum { REF_MAX_OFFSETS = 3 };

/* Visits every index of a shape in row-major order, and keeps an offset for each set of strides. */
typedef struct ref_walk {
    int rank;
    int64_t count;
    int64_t shape[GRAFT_MAX_RANK];
    int64_t index[GRAFT_MAX_RANK];
    int64_t strides[REF_MAX_OFFSETS][GRAFT_MAX_RANK];
    int64_t offsets[REF_MAX_OFFSETS];
} ref_walk;

static inline ref_walk ref_walk_over(const int64_t *shape, int rank) {
    ref_walk walk = {.rank = rank, .count = 1};
    for (int axis = 0; axis < rank; axis++) {
        walk.shape[axis] = shape[axis];
        walk.count *= shape[axis];
    }
    return walk;
}

/* Makes offset `which` follow a dense array that broadcasts to the walk's shape. */
static inline void ref_walk_follow(ref_walk *walk, int which, const int64_t *shape, int rank) {
    int64_t stride = 1;
    for (int back = 1; back <= rank; back++) {
        walk->strides[which][walk->rank - back] = shape[rank - back] == 1 ? 0 : stride;
        stride *= shape[rank - back];
    }
}

/* A walk over the node's output in which offset `i` follows input `i`. */
static inline ref_walk ref_walk_broadcast(const graft_node *node) {
    ref_walk walk = ref_walk_over(node->outputs[0]->shape, node->outputs[0]->rank);
    for (int i = 0; i < REF_MAX_OFFSETS; i++) {
        const graft_tensor *input = graft_node_input(node, (size_t)i);
        if (input)
            ref_walk_follow(&walk, i, input->shape, input->rank);
    }
    return walk;
}

/* After the last index comes the first again. */
static inline void ref_walk_next(ref_walk *walk) {
    for (int axis = walk->rank - 1; axis >= 0; axis--) {
        bool wraps = walk->index[axis] + 1 >= walk->shape[axis];
        int64_t move = wraps ? -walk->index[axis] : 1;
        walk->index[axis] += move;
        for (int i = 0; i < REF_MAX_OFFSETS; i++)
            walk->offsets[i] += move * walk->strides[i][axis];
        if (!wraps)
            return;
    }
}

/* Indices that are evenly spaced in every offset. */
typedef struct ref_line {
    int64_t count;
    int64_t strides[REF_MAX_OFFSETS];
} ref_line;

/* Takes as many last axes off a walk as form one line, and leaves it to visit the lines' starts.
 * Weights are folded at load, where a plain inner loop saves most of the time. */
static inline ref_line ref_walk_take_line(ref_walk *walk) {
    enum { LONG_ENOUGH = 1024 }; /* the axes that are left can be shared among workers */
    ref_line line = {.count = 1};
    for (; walk->rank > 0 && walk->count > 0 && line.count < LONG_ENOUGH; walk->rank--) {
        int axis = walk->rank - 1;
        for (int i = 0; i < REF_MAX_OFFSETS; i++)
            if (line.count == 1)
                line.strides[i] = walk->strides[i][axis];
            else if (walk->strides[i][axis] != line.count * line.strides[i])
                return line;
        line.count *= walk->shape[axis];
        walk->count /= walk->shape[axis];
    }
    return line;
}

/* Offset `which` at the walk's `position`th index, counted from the first. */
static inline int64_t ref_walk_offset_at(const ref_walk *walk, int which, int64_t position) {
    int64_t offset = 0;
    for (int axis = walk->rank - 1; axis >= 0 && walk->shape[axis] > 0; axis--) {
        offset += position % walk->shape[axis] * walk->strides[which][axis];
        position /= walk->shape[axis];
    }
    return offset;
}

/* Moves a walk from its first index to its `position`th. */
static inline void ref_walk_seek(ref_walk *walk, int64_t position) {
    for (int i = 0; i < REF_MAX_OFFSETS; i++)
        walk->offsets[i] += ref_walk_offset_at(walk, i, position);
    for (int axis = walk->rank - 1; axis >= 0 && walk->shape[axis] > 0; axis--) {
        walk->index[axis] = position % walk->shape[axis];
        position /= walk->shape[axis];
    }
}

#endif
