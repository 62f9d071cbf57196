/* gather, gather_elements and scatter. Each sees its data as [outer][size][inner], and what is
 * picked from it as [outer][count][inner]. */
#include "../dequantize.h"
#include "integer.h"
#include "ops.h"

#include <inttypes.h>

enum { SCATTERED_COLUMNS = 256 };
enum { SIMD_SCATTER_REDUCTIONS(CHOICE_CONSTANT, ) };

typedef struct index_stage {
    simd_stage head;
    simd_view data, indices, picked;
    simd_split split; /* of the data */
    size_t count;
    bool by_element;              /* each picked element has an index, and not each slice */
    const graft_node *dequantize; /* in place of the data */
    int reduction;
} index_stage;

/* Passed by value, since every store of bytes could otherwise change it for all a compiler knows.
 */
typedef struct index_list {
    const void *values;
    bool narrow;
    int64_t size; /* of the axis */
} index_list;

static index_list indices_of(const index_stage *stage, const simd_job *job) {
    return (index_list){simd_view_data(&stage->indices, job), stage->indices.dtype == GRAFT_I32,
                        (int64_t)stage->split.size};
}

/* An index, counted from the start. False, with the run rejected, if it is out of range. */
static inline bool find_place(const simd_job *job, index_list list, size_t at, size_t *place) {
    int64_t index =
        list.narrow ? ((const int32_t *)list.values)[at] : ((const int64_t *)list.values)[at];
    uint64_t counted = index < 0 ? index + list.size : index;
    *place = counted;
    if (__builtin_expect(counted < (uint64_t)list.size, 1))
        return true;
    simd_reject(job, "index %" PRId64 " is out of range for an axis of size %" PRId64, index,
                list.size);
    return false;
}

/* The common sizes need no call. */
static inline void copy_bytes(char *to, const char *from, size_t bytes) {
    if (__builtin_expect(bytes == sizeof(float), 1))
        memcpy(to, from, sizeof(float));
    else if (bytes == sizeof(int64_t))
        memcpy(to, from, sizeof(int64_t));
    else
        memcpy(to, from, bytes);
}

static void run_gather(const simd_stage *head, const simd_job *job) {
    const index_stage *stage = (const index_stage *)head;
    const char *data = stage->dequantize ? NULL : simd_view_data(&stage->data, job);
    const index_list indices = indices_of(stage, job);
    char *picked = simd_view_data(&stage->picked, job);
    const size_t inner = stage->split.inner, bytes = graft_dtype_size(stage->picked.dtype) * inner;
    simd_range share = simd_share(head->items, job->piece, job->pieces);
    size_t first = share.first / stage->count * stage->split.size, i = share.first % stage->count;
    for (size_t slice = share.first, place; slice < share.end; slice++) {
        if (!find_place(job, indices, i, &place))
            return;
        if (stage->dequantize)
            simd_dequantize(job->isa, stage->dequantize, (first + place) * inner, inner,
                            (float *)picked + slice * inner);
        else
            copy_bytes(picked + slice * bytes, data + (first + place) * bytes, bytes);
        if (++i == stage->count) {
            i = 0;
            first += stage->split.size;
        }
    }
}

/* Inlined twice, so that the usual case has constants for `bytes` and for the indices' type. */
static inline __attribute__((always_inline)) void
gather_elements(const index_stage *stage, const simd_job *job, index_list indices, size_t bytes) {
    const char *data = simd_view_data(&stage->data, job);
    char *picked = simd_view_data(&stage->picked, job);
    const size_t inner = stage->split.inner, matrix = stage->count * inner;
    simd_range share = simd_share(stage->head.items, job->piece, job->pieces);
    for (size_t i = share.first, place; i < share.end;) {
        /* Along a row, or down a matrix of one column. */
        const size_t column = i % inner, advance = inner > 1 ? bytes : 0;
        const size_t end = simd_min(simd_round_up(i + 1, inner > 1 ? inner : matrix), share.end);
        const char *from = data + (i / matrix * stage->split.size * inner + column) * bytes;
        for (; i < end; i++, from += advance) {
            if (!find_place(job, indices, i, &place))
                return;
            copy_bytes(picked + i * bytes, from + place * (inner * bytes), bytes);
        }
    }
}

static void run_gather_elements(const simd_stage *head, const simd_job *job) {
    const index_stage *stage = (const index_stage *)head;
    const index_list indices = indices_of(stage, job);
    const size_t bytes = graft_dtype_size(stage->picked.dtype);
    if (bytes == sizeof(float) && !indices.narrow)
        gather_elements(stage, job, (index_list){indices.values, false, indices.size},
                        sizeof(float));
    else
        gather_elements(stage, job, indices, bytes);
}

/* A reduction's values are f32 or i64. */
static inline void update(const index_stage *stage, const simd_job *job, char *to, char *from,
                          size_t count) {
    static const simd_operation operations[] = {[SCATTER_ADD] = SIMD_ADD,
                                                [SCATTER_MUL] = SIMD_MUL,
                                                [SCATTER_MIN] = SIMD_MINIMUM,
                                                [SCATTER_MAX] = SIMD_MAXIMUM};
    simd_operation operation = operations[stage->reduction];
    if (stage->reduction == SCATTER_NONE)
        copy_bytes(to, from, count * graft_dtype_size(stage->data.dtype));
    else if (stage->data.dtype == GRAFT_I64)
        job->isa->integer->combine(operation, (int64_t *)to, (int64_t *)from, (int64_t *)to, count);
    else if (count == 1 && operation == SIMD_ADD)
        *(float *)to += *(float *)from;
    else
        job->isa->program->execute(&(simd_instruction){operation, .operands = {0, 1}},
                                   (float *const[]){(float *)to, (float *)from}, count);
}

/* An item is some columns of one matrix, so no two touch one element, and updates stay in order. */
static void run_scatter(const simd_stage *head, const simd_job *job) {
    const index_stage *stage = (const index_stage *)head;
    char *data = simd_view_data(&stage->data, job), *picked = simd_view_data(&stage->picked, job);
    const index_list indices = indices_of(stage, job);
    const size_t inner = stage->split.inner, bytes = graft_dtype_size(stage->data.dtype);
    const size_t blocks = simd_divide_up(inner, SCATTERED_COLUMNS);
    simd_range share = simd_share(head->items, job->piece, job->pieces);
    for (size_t item = share.first; item < share.end; item++) {
        const size_t outer = item / blocks, first = item % blocks * SCATTERED_COLUMNS;
        const size_t end = simd_min(first + SCATTERED_COLUMNS, inner);
        const size_t run = stage->by_element ? 1 : end - first;
        for (size_t i = 0, place; i < stage->count; i++)
            for (size_t column = first; column < end; column += run) {
                size_t from = (outer * stage->count + i) * inner + column;
                if (!find_place(job, indices, stage->by_element ? from : i, &place))
                    return;
                size_t to = (outer * stage->split.size + place) * inner + column;
                update(stage, job, data + to * bytes, picked + from * bytes, run);
            }
    }
}

/* Starts a stage, and gives the part of the data that its indices can reach. */
static simd_space begin(simd_plan *plan, const graft_node *node, index_stage *stage) {
    const graft_tensor *indices = node->inputs[1];
    const int axis = (int)graft_attr_int(node, "axis");
    graft_tensor reached = *node->inputs[0];
    for (int i = 0; stage->by_element && i < reached.rank; i++)
        reached.shape[i] = i == axis ? reached.shape[i] : indices->shape[i];
    stage->split = simd_split_at(&reached, axis);
    stage->count = stage->by_element ? indices->shape[axis] : graft_element_count(indices);
    stage->indices = simd_dense_input(plan, indices, indices->dtype);
    return simd_space_of(&reached);
}

/* Copies the corner of a tensor that a space covers. */
static simd_view copy_corner(simd_plan *plan, const graft_tensor *tensor, const simd_space *space,
                             graft_dtype dtype) {
    simd_view from = simd_view_of(tensor, tensor->rank);
    simd_view copy = simd_dense_scratch(plan, dtype, space);
    simd_add_copy(plan, space, &copy, &from);
    return copy;
}

static bool covers(const simd_space *space, const graft_tensor *tensor) {
    return simd_space_count(space) == (size_t)graft_element_count(tensor);
}

void simd_plan_gather(simd_plan *plan, const graft_node *node) {
    const graft_tensor *x = node->inputs[0], *y = node->outputs[0];
    index_stage stage = {.by_element = strcmp(node->op, "gather") != 0,
                         .dequantize = simd_plan_writer(plan, x)};
    const simd_space reached = begin(plan, node, &stage);
    const size_t elements = graft_element_count(y);
    stage.head = (simd_stage){stage.by_element ? run_gather_elements : run_gather, .work = elements,
                              .items = stage.by_element ? elements : elements / stage.split.inner};
    if (!stage.dequantize)
        stage.data = covers(&reached, x) ? simd_dense_input(plan, x, x->dtype)
                                         : copy_corner(plan, x, &reached, x->dtype);
    stage.picked = simd_dense_output(plan, y, stage.dequantize ? GRAFT_F32 : y->dtype);
    simd_add_stage(plan, &stage, sizeof stage);
    simd_write_output(plan, y, &stage.picked);
}

void simd_plan_scatter(simd_plan *plan, const graft_node *node) {
    const graft_tensor *x = node->inputs[0], *updates = node->inputs[2], *y = node->outputs[0];
    index_stage stage = {.by_element = !graft_attr_int(node, "slices"),
                         .reduction = CHOICE_OF(node, "reduction", SIMD_SCATTER_REDUCTIONS)};
    const graft_dtype dtype =
        stage.reduction == SCATTER_NONE ? x->dtype : simd_wide_dtype(x->dtype);
    const simd_space reached = begin(plan, node, &stage);
    const bool in_place = covers(&reached, x) && dtype == x->dtype;
    simd_view from = simd_view_of(x, x->rank), output = simd_dense_output(plan, y, y->dtype);
    simd_space whole = simd_space_of(y);
    simd_add_copy(plan, &whole, &output, &from);
    if (graft_element_count(updates) == 0)
        return;
    stage.head = (simd_stage){run_scatter, .work = graft_element_count(updates),
                              .items = stage.split.outer *
                                       simd_divide_up(stage.split.inner, SCATTERED_COLUMNS)};
    stage.data = in_place ? output : copy_corner(plan, x, &reached, dtype);
    stage.picked = simd_dense_input(plan, updates, dtype);
    simd_add_stage(plan, &stage, sizeof stage);
    if (!in_place)
        simd_add_copy(plan, &reached, &output, &stage.data);
}
