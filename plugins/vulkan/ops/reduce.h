/* Reductions along any axes, for the ops that are or that need one. */
#ifndef VULKAN_OPS_REDUCE_H
#define VULKAN_OPS_REDUCE_H

#include "launch.h"

/* The planes of f32 that the functions from REDUCE_MOMENTS to REDUCE_LOG_SOFTMAX give: see
 * results_of in statistics.glsl. */
enum { PLANE_SHIFT, PLANE_SECOND_SHIFT, PLANE_FACTOR, PLANES };

/* Of the first node's first input. */
typedef struct reduction {
    uint32_t function, axes;
    graft_tensor x; /* how the input is seen */
    graft_tensor y; /* the same axes, with size 1 where they are reduced */
    vulkan_binding target;
    bool select_last;
    /* For planes. Each result is written to `copies` neighbours. */
    int64_t copies, plane_stride;
    double epsilon;
} reduction;

/* `x` with size 1 along these axes, in this type and the plain layout. */
graft_tensor reduced_shape(const graft_tensor *x, uint32_t axes, graft_dtype dtype);

/* How many invocations should share this many steps of a loop: a power of two. */
uint32_t team_for(const vulkan_kernel *kernel, int64_t steps, uint32_t most);

graft_status plan_reduction(vulkan_kernel *kernel, const reduction *r);

/* For a node whose output is the result. */
graft_status plan_node_reduction(vulkan_kernel *kernel, uint32_t function, uint32_t axes);

#endif
