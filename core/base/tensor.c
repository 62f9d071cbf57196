#include "base/tensor.h"

graft_tensor graft_tensor_make(graft_dtype dtype, int rank, const int64_t *shape) {
    graft_tensor tensor = {.size = sizeof tensor, .dtype = dtype, .rank = rank};
    for (int axis = 0; axis < rank; axis++)
        tensor.shape[axis] = shape[axis];
    graft_set_layout(&tensor, GRAFT_LAYOUT_PLAIN);
    return tensor;
}

bool graft_shape_is_sane(int rank, const int64_t *shape) {
    int64_t count = 1;
    for (int axis = 0; axis < rank && axis < GRAFT_MAX_RANK; axis++) {
        if (shape[axis] < 0 || shape[axis] > MAX_ELEMENTS / count)
            return false;
        count *= shape[axis] ? shape[axis] : 1;
    }
    return rank >= 0 && rank <= GRAFT_MAX_RANK;
}

size_t graft_tensor_bytes(const graft_tensor *tensor) {
    return (size_t)graft_element_count(tensor) * graft_dtype_size(tensor->dtype);
}

bool graft_same_shape(const graft_tensor *a, const graft_tensor *b) {
    return a->rank == b->rank && memcmp(a->shape, b->shape, (size_t)a->rank * sizeof(int64_t)) == 0;
}

bool graft_is_float(graft_dtype dtype) {
    return dtype == GRAFT_F32 || dtype == GRAFT_F16;
}

bool graft_same_order(const graft_tensor *tensor, const int64_t *strides) {
    for (int axis = 0; axis < tensor->rank; axis++)
        if (tensor->shape[axis] != 1 && tensor->strides[axis] != strides[axis])
            return false;
    return true;
}

void graft_tensor_copy(const graft_tensor *to, const graft_tensor *from) {
    size_t element = graft_dtype_size(to->dtype);
    int64_t index[GRAFT_MAX_RANK] = {0};
    int64_t to_offset = 0;
    int64_t from_offset = 0;
    for (int64_t left = graft_element_count(to); left > 0; left--) {
        memcpy((char *)to->data + (size_t)to_offset * element,
               (const char *)from->data + (size_t)from_offset * element, element);
        for (int axis = to->rank - 1; axis >= 0; axis--) {
            bool carries = ++index[axis] == to->shape[axis];
            int64_t move = carries ? 1 - index[axis] : 1;
            to_offset += move * to->strides[axis];
            from_offset += move * from->strides[axis];
            if (!carries)
                break;
            index[axis] = 0;
        }
    }
}

void graft_dense_copy(const graft_tensor *to, const graft_tensor *from) {
    if (graft_same_order(to, from->strides))
        memcpy(to->data, from->data, graft_tensor_bytes(to));
    else
        graft_tensor_copy(to, from);
}

double graft_element_get(const void *values, graft_dtype dtype, size_t index) {
    switch (dtype) {
    case GRAFT_F32:
        return ((const float *)values)[index];
    case GRAFT_F16:
        return graft_f16_to_f32(((const uint16_t *)values)[index]);
    case GRAFT_I32:
        return ((const int32_t *)values)[index];
    case GRAFT_I64:
        return (double)((const int64_t *)values)[index];
    case GRAFT_I8:
        return ((const int8_t *)values)[index];
    case GRAFT_BOOL:
        return ((const uint8_t *)values)[index] != 0;
    default:
        return ((const uint8_t *)values)[index];
    }
}

void graft_element_set(void *values, graft_dtype dtype, size_t index, double value) {
    switch (dtype) {
    case GRAFT_F32:
        ((float *)values)[index] = (float)value;
        break;
    case GRAFT_F16:
        ((uint16_t *)values)[index] = graft_f32_to_f16((float)value);
        break;
    case GRAFT_I32:
        ((int32_t *)values)[index] = (int32_t)value;
        break;
    case GRAFT_I64:
        ((int64_t *)values)[index] = (int64_t)value;
        break;
    case GRAFT_I8:
        ((int8_t *)values)[index] = (int8_t)value;
        break;
    default:
        ((uint8_t *)values)[index] = (uint8_t)value;
    }
}

bool graft_is_op(const graft_node *node, const char *op) {
    return strcmp(node->op, op) == 0;
}

bool graft_has_function(const graft_node *node, const char *function) {
    const graft_attr *attr = strchr(node->op, '.') ? NULL : graft_attr_find(node, "function");
    return attr && strcmp(attr->string, function) == 0;
}
