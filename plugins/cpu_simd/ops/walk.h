/* Visits a space in tiles that suit the cache, whatever the strides of the views. */
#ifndef SIMD_OPS_WALK_H
#define SIMD_OPS_WALK_H

#include "plan.h"

enum { SIMD_TILE = 1024, SIMD_MAX_VIEWS = 12 };

/* Rows and columns of elements. Strides count elements, and may be zero or negative. */
typedef struct simd_block {
    char *data;
    graft_dtype dtype;
    ptrdiff_t row_stride, column_stride;
} simd_block;

static inline simd_block simd_dense_block(void *data, graft_dtype dtype, size_t columns) {
    return (simd_block){data, dtype, (ptrdiff_t)columns, 1};
}

static inline bool simd_block_is_dense(const simd_block *block, size_t rows, size_t columns) {
    return (columns == 1 || block->column_stride == 1) &&
           (rows == 1 || block->row_stride == (ptrdiff_t)columns);
}

typedef struct simd_walk_axis {
    size_t size, tile, position;
    ptrdiff_t strides[SIMD_MAX_VIEWS];
} simd_walk_axis;

typedef struct simd_walk {
    size_t rows, columns; /* of the current tile: at most SIMD_TILE elements */
    simd_block blocks[SIMD_MAX_VIEWS];

    int view_count, rank, row_axis;
    size_t left; /* tiles */
    bool started;
    simd_walk_axis axes[SIMD_MAX_AXES]; /* innermost first; columns run along axis 0 */
} simd_walk;

/* Starts on the job's share of the space, in the memory order of the last view. */
void simd_walk_begin(simd_walk *walk, const simd_space *space, const simd_view *views, int count,
                     const simd_job *job);

/* Moves to the next tile, if there is one. */
bool simd_walk_next(simd_walk *walk);

typedef struct simd_block_kernels {
    /* Copies, and converts as `cast` does. */
    void (*move)(const simd_block *to, const simd_block *from, size_t rows, size_t columns);
} simd_block_kernels;

/* Adds a stage that copies one view to another, and converts if their types differ. */
void simd_add_copy(simd_plan *plan, const simd_space *space, const simd_view *to,
                   const simd_view *from);

/* The tensor itself if it has that type, or else a converted copy in its layout. */
simd_view simd_as_dtype(simd_plan *plan, const graft_tensor *tensor, graft_dtype dtype);

/* For stages that ignore strides: the tensor's values in row-major order and in that type, copied
 * if need be. */
simd_view simd_dense_input(simd_plan *plan, const graft_tensor *tensor, graft_dtype dtype);

/* Where such a stage writes a plain output. simd_write_output must follow the stage. */
simd_view simd_dense_output(simd_plan *plan, const graft_tensor *tensor, graft_dtype dtype);

/* Copies values to an output, unless they are there already. */
void simd_write_output(simd_plan *plan, const graft_tensor *tensor, const simd_view *values);

#endif
