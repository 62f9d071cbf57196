/* A conv or a matmul as sums of products. For each group of channels, the output is a matrix: its
 * rows are the places of a window that slides over x, and its columns are the output channels. A
 * sum runs over the window's taps and, within each, the group's inputs. Strides count elements. */
#ifndef VULKAN_PRODUCT_H
#define VULKAN_PRODUCT_H

#include "../ops/chain.h"
#include "../ops/launch.h"
#include "common/strided.h"

enum { WINDOW_AXES = 3 };

typedef struct window_axis {
    int64_t in, out, kernel, stride, dilation, padding;
    int64_t x_stride;
} window_axis;

/* Strides in w. */
typedef struct weight_strides {
    int64_t group, column, input, tap;
} weight_strides;

typedef struct product {
    int axis_count; /* 0: a row reads one line of x, so each is an image of its own */
    window_axis axes[WINDOW_AXES];
    bool transposed;
    int64_t images, groups, inputs, columns, taps;

    vulkan_binding x;
    graft_dtype x_dtype;
    int64_t x_image, x_channel, x_group;

    graft_tensor *w;
    const graft_node *dequantize; /* the claimed node that would write w, or NULL */
    weight_strides w_strides;

    /* A batched matmul's matrices, whose rows follow each other in the output. 1 for a conv. */
    int64_t matrices;
    strided_axis x_matrices, w_matrices;
} product;

/* Sums in f32 that are stored as they are, for a later dispatch. */
typedef struct raw_sums {
    vulkan_binding binding;
    int64_t row_stride, column_stride;
} raw_sums;

/* For nodes[index], and the `dequantize` nodes before it. */
graft_status plan_conv(vulkan_kernel *kernel, size_t index);
graft_status plan_matmul(vulkan_kernel *kernel, size_t index);

/* Adds the dispatches of a product that ends in the chain. */
graft_status plan_product(vulkan_kernel *kernel, const product *p, vulkan_chain *chain);

/* The same for one that leaves its sums, each of which has at most LONGEST_SUM terms. */
graft_status plan_raw_product(vulkan_kernel *kernel, const product *p, raw_sums sums);

/* For a product of one group and one input, in which each column reads its own channel of x, and of
 * at most LONGEST_SUM taps. Without w, x holds the products already, w_strides.tap apart. */
graft_status plan_depthwise(vulkan_kernel *kernel, const product *p, vulkan_chain *chain);

/* The form of matrices whose quads have elements `step` apart. `counts` has the bits of all else
 * that must be a multiple of 4 for them to be vectors. */
static inline uint32_t matrices_form(graft_dtype dtype, int64_t step, int64_t counts,
                                     const strided_axis *matrices) {
    for (int i = 0; i < matrices->count; i++)
        counts |= matrices->stride[i];
    return form_of(dtype, step, &counts, 1);
}

/* Longer sums are split. That bounds their rounding error, and the time for which a workgroup runs:
 * Mesa's software driver ends a shader's loops after 65,535 turns. */
enum { LONGEST_SUM = 8192 };

#endif
