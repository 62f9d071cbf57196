/* Sums and other reductions over any set of axes. Long ones are taken in a tree of short chunks,
 * which keeps f32 accurate and makes the result independent of the number of threads. */
#ifndef SIMD_OPS_REDUCTION_H
#define SIMD_OPS_REDUCTION_H

#include "plan.h"

typedef enum simd_reducer {
    REDUCER_SUM,
    REDUCER_MAX,
    REDUCER_MIN,
    REDUCER_PRODUCT,
    REDUCER_SQUARES,
    /* Three results: the sum of the distances from a centre near the mean, that centre, and the
     * sum of the squared distances. */
    REDUCER_MOMENTS
} simd_reducer;

/* Dense values as [outer][count][inner], to be reduced along `count`. */
typedef struct simd_grouping {
    simd_view values;
    size_t outer, count, inner;
    int64_t steps[GRAFT_MAX_RANK]; /* of the tensor's axes among the results; 0 if reduced */
} simd_grouping;

/* Groups a tensor for reducing the axes whose GRAFT_BITs are in `axes`. It adds a copy if the
 * tensor has another type, or if a kept axis lies between two of those in memory. */
simd_grouping simd_group_axes(simd_plan *plan, const graft_tensor *tensor, uint32_t axes,
                              graft_dtype dtype);

/* Room for one result of each group, as a view that is broadcast over the tensor's space. */
simd_view simd_result_scratch(simd_plan *plan, const simd_grouping *grouping, graft_dtype dtype);

/* Results as [outer][chunks][inner]. Further results of REDUCER_MOMENTS follow in planes. */
typedef struct simd_partials {
    simd_view view;
    size_t chunks, chunk_size, plane;
} simd_partials;

/* Reduces each chunk of each group of f32 values. */
simd_partials simd_reduce_chunks(simd_plan *plan, const simd_grouping *grouping,
                                 simd_reducer reducer);

/* Reduces each group whole. The view is broadcast over the tensor's space. */
simd_view simd_reduce_groups(simd_plan *plan, const simd_grouping *grouping, simd_reducer reducer);

/* Adds the stages for a `reduce` by `function`, whose output either keeps every axis or drops the
 * reduced ones. */
void simd_add_reduction(simd_plan *plan, const graft_node *node, uint32_t axes,
                        simd_reduction function);

typedef struct simd_reduction_kernels {
    /* Reduces `count` rows, `stride` apart, into one of `width`. */
    void (*columns)(simd_reducer reducer, const float *from, size_t count, size_t stride,
                    size_t width, float *to, size_t plane);
    /* Reduces `count` neighbours into one. */
    void (*row)(simd_reducer reducer, const float *from, size_t count, float *to, size_t plane);
    /* How many whole vectors' worth of the first values, times `sign`, are at most `bound`. */
    size_t (*skip_bounded)(const float *from, size_t count, float sign, float bound);
    /* Adds a row to running sums, and stores those. */
    void (*accumulate)(double *sums, const float *from, float *to, size_t width);
} simd_reduction_kernels;

#endif
