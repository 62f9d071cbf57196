/* Every op but conv and matmul is prepared as a plan: a list of stages, each one parallel loop of a
 * general kind (a copy, a program, a reduction, a window). */
#ifndef SIMD_OPS_PLAN_H
#define SIMD_OPS_PLAN_H

#include "../choices.h"

enum { SIMD_MAX_AXES = 2 * GRAFT_MAX_RANK }; /* `tile` splits each axis in two */

/* The indices that a stage visits. */
typedef struct simd_space {
    int rank;
    int64_t shape[SIMD_MAX_AXES];
} simd_space;

/* Maps a space onto memory. A step along axis i of the space is step[i] along axis[i] of the
 * tensor, whose strides are read at each run; in the workspace, it is step[i] elements. */
typedef struct simd_view {
    const graft_tensor *tensor; /* NULL: in the workspace, at `offset` bytes */
    size_t offset;
    graft_dtype dtype;
    uint8_t axis[SIMD_MAX_AXES];
    int64_t step[SIMD_MAX_AXES];
    int64_t start[GRAFT_MAX_RANK]; /* on each axis of the tensor */
} simd_view;

/* What one piece of a stage is given. */
typedef struct simd_job {
    const simd_isa *isa;
    char *workspace;
    float *local; /* this worker's own; the next worker's is `local_bytes` further on */
    size_t local_bytes;
    size_t piece, pieces, round;
    const graft_workers *workers; /* only for a stage's single piece, which may start loops */
    const graft_call *call;
    struct simd_rejection *rejection;
} simd_job;

/* Ends the run as GRAFT_INVALID, once the other pieces are done. The first reason given is kept. */
GRAFT_PRINTF(2, 3) void simd_reject(const simd_job *job, const char *format, ...);

/* The first member of every stage. */
typedef struct simd_stage {
    void (*run)(const struct simd_stage *stage, const simd_job *job);
    size_t work;        /* about how many elements it touches */
    size_t local_bytes; /* scratch for each worker */
    size_t items;       /* if not 0: the most pieces that it can be cut into */
    size_t rounds;      /* if not 0: a piece for each item runs this often, each time as a part */

    size_t pieces; /* these are simd_add_stage's */
    uint32_t parts;
    struct simd_stage *next;
} simd_stage;

/* A plan under construction. After a failure, further calls do nothing and prepare reports it. */
typedef struct simd_plan {
    const simd_isa *isa;
    graft_step *step;
    graft_reason *reason;
    graft_status status;
    simd_stage *first, *last;
    const graft_tensor *dense; /* an input that some stage reads without its strides */
    bool all_dense;
    size_t node; /* in the offer; those before it dequantise its constants */
} simd_plan;

/* Builds the stages for a node, and may claim those after it. */
typedef void simd_plan_fn(simd_plan *plan, const graft_node *node);

/* Prepares a step with `build`. Its tensors may be strided, unless the plan says otherwise. */
graft_status simd_prepare_plan(const simd_isa *isa, graft_step *step, simd_plan_fn *build,
                               graft_reason *reason);

/* Zeroed memory that lasts as long as the kernel, or NULL once the plan has failed. */
void *simd_plan_allocate(simd_plan *plan, size_t bytes);

/* Appends a copy of a stage of `bytes`. */
void simd_add_stage(simd_plan *plan, const void *stage, size_t bytes);

/* Appends a stage that is already in the plan's memory. */
void simd_link_stage(simd_plan *plan, simd_stage *stage);

/* The dequantize node of this step that stands for one of the node's inputs, or NULL. */
const graft_node *simd_plan_writer(const simd_plan *plan, const graft_tensor *input);

/* Room in the workspace for `count` elements. The view's steps are left at zero. */
simd_view simd_scratch(simd_plan *plan, graft_dtype dtype, size_t count);

/* Room for a space, in row-major order. */
simd_view simd_dense_scratch(simd_plan *plan, graft_dtype dtype, const simd_space *space);

/* Room for values with the tensor's shape, dense and in its layout. */
simd_view simd_scratch_like(simd_plan *plan, const graft_tensor *tensor, graft_dtype dtype);

simd_space simd_space_of(const graft_tensor *tensor);
size_t simd_space_count(const simd_space *space);

/* A plain tensor as [outer][size][inner], around one axis. */
typedef struct simd_split {
    size_t outer, size, inner;
} simd_split;

simd_split simd_split_at(const graft_tensor *tensor, int axis);

/* The type in which values are computed: f32, or i64. */
static inline graft_dtype simd_wide_dtype(graft_dtype dtype) {
    return simd_is_float(dtype) ? GRAFT_F32 : GRAFT_I64;
}

/* Zero everywhere. */
simd_view simd_zero_view(void);

/* The tensor, broadcast to a space of `rank` axes. */
simd_view simd_view_of(const graft_tensor *tensor, int rank);

/* Fills `order` with the tensor's axes as they lie in memory, outermost first. */
void simd_memory_order(const graft_tensor *tensor, int order[GRAFT_MAX_RANK]);

/* Gives an output the layout `wanted`, unless it will be needed plain. */
void simd_choose_layout(graft_tensor *output, graft_layout wanted);

/* During a run: the view's first element, and its stride in elements along an axis of the space. */
char *simd_view_data(const simd_view *view, const simd_job *job);

static inline ptrdiff_t simd_view_stride(const simd_view *view, int axis) {
    return view->step[axis] * (view->tensor ? view->tensor->strides[view->axis[axis]] : 1);
}

typedef struct simd_range {
    size_t first, end;
} simd_range;

/* The even share of `count` things that goes to `index` of `among`. */
static inline simd_range simd_share(size_t count, size_t index, size_t among) {
    size_t each = count / among, extra = count % among;
    size_t first = each * index + simd_min(index, extra);
    return (simd_range){first, first + each + (index < extra)};
}

#endif
