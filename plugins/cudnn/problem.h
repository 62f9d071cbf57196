/* A convolution in cuDNN's terms: all that a plan depends on. */
#ifndef DNN_PROBLEM_H
#define DNN_PROBLEM_H

#include "library.h"

enum { DNN_MAX_AXES = 3, DNN_ALIGNMENT = 16 };

/* A step's tensors, in Graft's terms. */
typedef enum dnn_role { DNN_X, DNN_WEIGHTS, DNN_Y, DNN_BIAS, DNN_RESIDUAL, DNN_ROLES } dnn_role;

/* cuDNN runs a transposed convolution as the data gradient of a forward one. So the sizes here are
 * always those of the forward one, from a `wide` tensor to a `narrow` one. */
typedef struct dnn_axis {
    int64_t wide, narrow, kernel, stride, dilation, pad_before, pad_after;
} dnn_axis;

/* Every member is an int64_t, which leaves no padding, so that memcmp can compare two. */
typedef struct dnn_problem {
    int64_t dtype, layout, transposed, tf32;
    int64_t batch, wide_channels, narrow_channels, groups;
    int64_t axis_count; /* 2 or 3: a single axis gets another of size 1 before it */
    dnn_axis axes[DNN_MAX_AXES];
    int64_t alignment[DNN_ROLES]; /* in bytes; 0 for a tensor that cuDNN does not see */
    int64_t relu;
    int64_t exact, lean; /* GRAFT_HINT_EXACT of the result, and graft_step.lean */
} dnn_problem;

/* Describes the node's convolution alone, without its bias, for tensors in `layout`. */
graft_status dnn_problem_of(const graft_node *node, graft_layout layout, graft_precision precision,
                            dnn_problem *problem, graft_reason *reason);

/* What a tensor's address is sure to be a multiple of, once it is in the problem's layout. */
int64_t dnn_alignment_of(const dnn_problem *problem, const graft_tensor *tensor);

/* Only the type, shape and strides are set. */
graft_tensor dnn_tensor_of(const dnn_problem *problem, dnn_role role);

static inline bool dnn_is_fused(const dnn_problem *problem) {
    return problem->alignment[DNN_BIAS] != 0;
}

/* The attributes and properties that a refusal may blame, from 0 on; NULL after the last. */
const char *dnn_suspect(size_t index);

/* Puts that one at its plainest value, and returns whether it had another. */
bool dnn_problem_simplify(dnn_problem *problem, size_t suspect);

#endif
