/* cpu_ref's kernels. None keeps any state: each reads its node afresh on every run. */
#ifndef GRAFT_CPU_REF_H
#define GRAFT_CPU_REF_H

#include "choices.h"
#include "tensor.h"

typedef graft_status ref_run_fn(const graft_node *node, const graft_call *call,
                                graft_reason *reason);
ref_run_fn graft_ref_conv, graft_ref_matmul, graft_ref_unary, graft_ref_binary, graft_ref_where,
    graft_ref_cast, graft_ref_range, graft_ref_pool, graft_ref_reduce, graft_ref_argmax,
    graft_ref_softmax, graft_ref_batch_norm, graft_ref_group_norm, graft_ref_layer_norm,
    graft_ref_resize, graft_ref_pad, graft_ref_depth_to_space, graft_ref_space_to_depth,
    graft_ref_transpose, graft_ref_concat, graft_ref_slice, graft_ref_gather, graft_ref_tile,
    graft_ref_expand, graft_ref_convert, graft_ref_recurrent, graft_ref_dft, graft_ref_quantize,
    graft_ref_dequantize, graft_ref_random, graft_ref_top_k, graft_ref_cumsum,
    graft_ref_grid_sample, graft_ref_roi_align, graft_ref_nonzero, graft_ref_non_max_suppression,
    graft_ref_gather_elements, graft_ref_scatter;

/* The workspace that a node needs, in bytes. As a double, it cannot wrap. */
typedef double ref_workspace_fn(const graft_node *node);
ref_workspace_fn graft_ref_resize_workspace, graft_ref_map_workspace, graft_ref_recurrent_workspace,
    graft_ref_dft_workspace, graft_ref_top_k_workspace, graft_ref_suppression_workspace,
    graft_ref_group_workspace;

/* For a kernel that asked for some. */
static inline void *ref_workspace(const graft_call *call) {
    return (char *)call->workspace.handle + call->workspace.offset;
}

static inline graft_status ref_bad_index(graft_reason *reason, int64_t index, int axis,
                                         int64_t size) {
    return graft_fail(reason, GRAFT_INVALID, NULL,
                      "index %lld is out of range for axis %d of size %lld", (long long)index, axis,
                      (long long)size);
}

/* ---- Parts ---- */

typedef struct ref_range {
    int64_t begin, end;
} ref_range;

/* Kernels see `first_part` and `end_part` as shares of this, however many parts their node has. */
enum { REF_WHOLE = 1 << 22 };

uint32_t graft_ref_part_count(const graft_node *node);

/* Which of `count` items the call is to do. */
static inline ref_range ref_part(const graft_call *call, int64_t count) {
    return (ref_range){count * call->first_part / REF_WHOLE, count * call->end_part / REF_WHOLE};
}

/* The same for the indices of a walk, which is moved to the first of them. */
static inline ref_range ref_walk_part(const graft_call *call, ref_walk *walk) {
    ref_range part = ref_part(call, walk->count);
    ref_walk_seek(walk, part.begin);
    return part;
}

/* The call as one of several passes sees it, each of which has an equal share of the parts. */
static inline graft_call ref_pass(const graft_call *call, int64_t pass, int64_t passes) {
    graft_call own = *call;
    own.first_part =
        (uint32_t)ref_clamp(call->first_part * passes - pass * REF_WHOLE, 0, REF_WHOLE);
    own.end_part = (uint32_t)ref_clamp(call->end_part * passes - pass * REF_WHOLE, 0, REF_WHOLE);
    return own;
}

/* Visits the `count` indices of `part`, which begins at the whole walk's `first`th. */
typedef void ref_part_fn(ref_walk *part, int64_t first, const void *argument);

/* Shares the call's part of a walk among the workers, by how many elements each index stands for.
 */
void graft_ref_share(const graft_call *call, const ref_walk *walk, int64_t elements_each,
                     ref_part_fn *function, const void *argument);

/* ---- Windows ---- */

enum { REF_SPATIAL = 3 };

/* One spatial axis of a conv or a pool. */
typedef struct ref_axis {
    int64_t input, output, kernel, stride, dilation, pad_begin, pad_end;
} ref_axis;

/* Describes every window as three axes, by putting axes of size 1 in front. */
static inline void ref_read_window(const graft_node *node, const int64_t *kernel, ref_axis *axes) {
    int count = node->inputs[0]->rank - 2;
    const int64_t *padding = graft_attr_ints(node, "padding");
    for (int i = 0; i < REF_SPATIAL; i++)
        axes[i] = (ref_axis){1, 1, 1, 1, 1, 0, 0};
    for (int i = 0; i < count; i++)
        axes[REF_SPATIAL - count + i] = (ref_axis){.input = node->inputs[0]->shape[2 + i],
                                                   .output = node->outputs[0]->shape[2 + i],
                                                   .kernel = kernel[i],
                                                   .stride = graft_attr_ints(node, "stride")[i],
                                                   .dilation = graft_attr_ints(node, "dilation")[i],
                                                   .pad_begin = padding[i],
                                                   .pad_end = padding[count + i]};
}

/* The `i` in `all` for which `origin + i * step` lies in `within`. */
static inline ref_range ref_steps_within(ref_range all, int64_t origin, int64_t step,
                                         ref_range within) {
    if (origin + all.begin * step < within.begin)
        all.begin = (within.begin - origin + step - 1) / step;
    if (origin + (all.end - 1) * step >= within.end)
        all.end = origin < within.end ? (within.end - origin + step - 1) / step : 0;
    all.end = all.end > all.begin ? all.end : all.begin;
    return all;
}

#endif
