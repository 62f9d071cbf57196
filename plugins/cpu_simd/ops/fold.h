/* Sums and other folds over any set of axes. Long ones are taken in a tree of short chunks, which
 * keeps f32 accurate and makes the result independent of the number of threads. */
#ifndef SIMD_OPS_FOLD_H
#define SIMD_OPS_FOLD_H

#include "plan.h"

typedef enum simd_fold {
    SIMD_FOLD_SUM,
    SIMD_FOLD_MAX,
    SIMD_FOLD_MIN,
    SIMD_FOLD_PRODUCT,
    SIMD_FOLD_SQUARES,
    /* Three results: the sum of the distances from a centre near the mean, that centre, and the
     * sum of the squared distances. */
    SIMD_FOLD_MOMENTS
} simd_fold;

/* Dense f32 values as [outer][count][inner], to be folded along `count`. */
typedef struct simd_grouping {
    simd_view values;
    size_t outer, count, inner;
    int64_t steps[GRAFT_MAX_RANK]; /* of the tensor's axes among the results; 0 if folded */
} simd_grouping;

/* Groups a tensor for folding the axes whose GRAFT_BITs are in `axes`. It adds a copy if the tensor
 * is not f32, or if a kept axis lies between two of those in memory. */
simd_grouping simd_group_axes(simd_plan *plan, const graft_tensor *tensor, uint32_t axes);

/* Room for one result of each group, as a view that is broadcast over the tensor's space. */
simd_view simd_result_scratch(simd_plan *plan, const simd_grouping *grouping, graft_dtype dtype);

/* Results as [outer][chunks][inner]. Further results of SIMD_FOLD_MOMENTS follow in planes. */
typedef struct simd_partials {
    simd_view view;
    size_t chunks, chunk_size, plane;
} simd_partials;

/* Folds each chunk of each group. */
simd_partials simd_add_chunk_fold(simd_plan *plan, const simd_grouping *grouping, simd_fold fold);

/* Folds each group whole. The view is broadcast over the tensor's space. */
simd_view simd_add_fold(simd_plan *plan, const simd_grouping *grouping, simd_fold fold);

/* Adds the stages for a `reduce` by `function`, whose output either keeps every axis or drops the
 * folded ones. */
void simd_add_reduction(simd_plan *plan, const graft_node *node, uint32_t axes,
                        simd_reduction function);

typedef struct simd_fold_kernels {
    /* Folds `count` rows, `stride` apart, into one of `width`. */
    void (*columns)(simd_fold fold, const float *from, size_t count, size_t stride, size_t width,
                    float *to, size_t plane);
    /* Folds `count` neighbours into one. */
    void (*row)(simd_fold fold, const float *from, size_t count, float *to, size_t plane);
} simd_fold_kernels;

#endif
