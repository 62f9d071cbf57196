/* Reductions, for the ops that are one and for those that begin with one. */
#ifndef CUDA_NATIVE_REDUCE_H
#define CUDA_NATIVE_REDUCE_H

#include "view.h"

typedef struct native_reduction {
    reduce_function function;
    graft_tensor shape; /* how to see x: any sizes and strides */
    uint32_t axes;
    int64_t copies; /* of each value, where the function writes planes */
    native_place x, y;
} native_reduction;

/* The results are dense, in the order of the axes that are kept. */
void plan_reduction(native_plan *plan, const native_reduction *reduction);

/* Reduces these axes of the node's input into its output. */
void plan_node_reduction(native_plan *plan, reduce_function function, uint32_t axes);

#endif
