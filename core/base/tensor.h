/* Shapes, strides and elements. */
#ifndef GRAFT_TENSOR_H
#define GRAFT_TENSOR_H

#include <graft/plugin.h>

/* Of a tensor and of a workspace: low enough that sums of sizes cannot overflow a size_t. */
#if SIZE_MAX > UINT32_MAX
#define MAX_ELEMENTS (INT64_C(1) << 40)
#define MAX_ELEMENTS_TEXT "2^40"
#define MAX_BYTES ((size_t)1 << 40)
#else
#define MAX_ELEMENTS (INT64_C(1) << 28)
#define MAX_ELEMENTS_TEXT "2^28"
#define MAX_BYTES ((size_t)1 << 30)
#endif

/* A dense, plain tensor without values. */
graft_tensor graft_tensor_make(graft_dtype dtype, int rank, const int64_t *shape);

/* False if an axis is negative, or if the sizes that are not zero multiply past MAX_ELEMENTS. */
bool graft_shape_is_sane(int rank, const int64_t *shape);

size_t graft_tensor_bytes(const graft_tensor *tensor);
bool graft_same_shape(const graft_tensor *a, const graft_tensor *b);
bool graft_is_float(graft_dtype dtype);

/* Whether two sets of strides put every element of a shape in the same place. */
bool graft_same_order(const graft_tensor *tensor, const int64_t *strides);

/* Copies between two tensors of one type and shape, through their `data` and `strides`. */
void graft_tensor_copy(const graft_tensor *to, const graft_tensor *from);

/* The same for two that are dense, each in its layout. Quick where those agree. */
void graft_dense_copy(const graft_tensor *to, const graft_tensor *from);

double graft_element_get(const void *values, graft_dtype dtype, size_t index);

/* The value must lie in the type's range. */
void graft_element_set(void *values, graft_dtype dtype, size_t index, double value);

/* A node's inputs, and then its outputs. NULL for an input that is left out. */
static inline graft_tensor *graft_tensor_at(const graft_node *node, size_t index) {
    return index < node->input_count ? node->inputs[index]
                                     : node->outputs[index - node->input_count];
}

bool graft_is_op(const graft_node *node, const char *op);

/* Whether a unary, binary, pool or reduce node has this function. */
bool graft_has_function(const graft_node *node, const char *function);

#endif
