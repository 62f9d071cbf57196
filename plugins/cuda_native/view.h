/* Tensors as these kernels index them. */
#ifndef CUDA_NATIVE_VIEW_H
#define CUDA_NATIVE_VIEW_H

#include "plan.h"

/* Maps an index that counts through these axes of `whole`, in their order, to an offset in `part`,
 * which broadcasts to it. False if that takes more than MAP_RANK strides. */
bool map_axes(const graft_tensor *whole, const graft_tensor *part, uint32_t axes, index_map *map);

/* The same for the rows. Also false if the channels are not evenly spaced in `part`. */
bool view_matrix(const graft_tensor *whole, const graft_tensor *part, uint32_t channel_axes,
                 matrix_view *view);

static inline index_map map_of_stride(int64_t stride) {
    return (index_map){.strides = {(uint32_t)stride}};
}

/* Describes the node's sliding window over `x`, or refuses it. `kernel` has one size per axis. */
window_args plan_window(native_plan *plan, const graft_tensor *x, const int64_t *kernel,
                        bool transposed);

/* A window of one tap, over `count` rows that are `stride` apart. */
window_args window_over_rows(int64_t count, int64_t stride, graft_dtype dtype);

#endif
