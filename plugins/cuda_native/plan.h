/* A step's kernel is a list of launches. Planners add to it; the first failure is kept, and makes
 * every later call here do nothing. */
#ifndef CUDA_NATIVE_PLAN_H
#define CUDA_NATIVE_PLAN_H

#include "common/view.h"
#include "session.h"

/* Where a run finds some memory: in a tensor, in the workspace, or at a fixed address. */
typedef struct native_place {
    graft_tensor *tensor;
    bool in_workspace;
    graft_buffer buffer; /* in the workspace, only the offset */
} native_place;

typedef struct native_kernel native_kernel;

typedef struct native_plan {
    const native_session *session;
    uint32_t usable; /* the families to choose from */
    graft_step *step;
    const graft_node *node; /* the step's first */
    native_kernel *kernel;
    graft_status status;
    graft_reason *reason;
} native_plan;

/* The plugin's prepare, run and release. */
graft_status native_prepare(const native_session *session, uint32_t usable, graft_step *step,
                            graft_reason *reason);
graft_status native_run(void *opaque, const graft_call *call, graft_reason *reason);
void native_release(void *opaque);

/* One planner for each op, and the table of what they take. */
typedef void native_planner(native_plan *plan);
native_planner plan_conv, plan_matmul, plan_elementwise, plan_pool, plan_resize, plan_reduce,
    plan_argmax, plan_softmax, plan_group_norm, plan_layer_norm, plan_pad, plan_depth_to_space,
    plan_space_to_depth, plan_transpose, plan_concat, plan_slice, plan_tile, plan_expand,
    plan_gather, plan_scalar, plan_cast, plan_convert;

bool conv_wants_channels_last(const graft_node *node);

enum { NATIVE_ROW_COUNT = 25 };
extern const graft_row native_rows[];
native_planner *native_planner_of(const char *op);

#define PLAN_REFUSE(plan, attribute, ...)                                                          \
    do {                                                                                           \
        if ((plan)->status == GRAFT_OK)                                                            \
            (plan)->status =                                                                       \
                graft_fail((plan)->reason, GRAFT_UNSUPPORTED, attribute, __VA_ARGS__);             \
    } while (0)

/* Zeroed memory that lasts as long as the kernel, or NULL. */
void *plan_allocate(native_plan *plan, size_t bytes);

/* Adds a launch. Its name defaults to the family's. `places` gives the addresses that `args` begins
 * with: SLOT_COUNT of them, of which those that are not used are zero. */
void plan_launch(native_plan *plan, native_family family, cuda_launch launch, const void *args,
                 size_t bytes, const native_place *places);

/* The same with BLOCK_THREADS in a block, and at least `threads` in all. */
void plan_threads(native_plan *plan, native_family family, int64_t threads, const void *args,
                  size_t bytes, const native_place *places);

/* Adds a change of layout or of float type. */
void plan_conversion(native_plan *plan, const graft_tensor *from, const graft_tensor *to,
                     native_place source, native_place target);

native_place plan_scratch(native_plan *plan, int64_t bytes);

/* Puts a table on the device for as long as the kernel lasts. A kernel has at most one. */
native_place plan_table(native_plan *plan, const void *table, size_t bytes);

/* A word in pinned memory, which a launch sets when it meets a bad value. `explain` then gives the
 * reason with which the run ends. A kernel has at most one. */
typedef graft_status native_explain(const graft_node *node, int64_t word, graft_reason *reason);
native_place plan_error_word(native_plan *plan, native_explain *explain);

/* As graft_step.pack. */
native_place plan_pack(native_plan *plan, graft_tensor *constant, const void *key, size_t key_bytes,
                       size_t bytes, graft_fill_fn *fill, void *argument);

/* Gives a dense [batch, rows, columns] tensor as [batch, columns, rows]: packed once if it is a
 * constant, and otherwise in each run. */
native_place plan_transposed(native_plan *plan, graft_tensor *tensor, int64_t rows,
                             int64_t columns);

static inline bool plan_can_use(const native_plan *plan, native_family family) {
    return plan->usable & GRAFT_BIT(family);
}

static inline native_place place_of(graft_tensor *tensor) {
    return (native_place){.tensor = tensor};
}

static inline bool attr_is(const graft_node *node, const char *name, const char *value) {
    return strcmp(graft_attr_string(node, name), value) == 0;
}

/* `count` if the name is not among them. */
static inline int index_of_name(const char *name, const char *const *names, int count) {
    int index = 0;
    while (index < count && strcmp(names[index], name) != 0)
        index++;
    return index;
}

_Static_assert(+TYPE_F32 == GRAFT_F32 && +TYPE_F16 == GRAFT_F16 && +TYPE_U8 == GRAFT_U8 &&
                   +TYPE_I32 == GRAFT_I32 && +TYPE_I64 == GRAFT_I64 && +TYPE_BOOL == GRAFT_BOOL,
               "the kernels number the types as the core does");

/* Accepts NULL. */
static inline element_type type_of(const graft_tensor *tensor) {
    return tensor ? (element_type)tensor->dtype : TYPE_NONE;
}

#endif
