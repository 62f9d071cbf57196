/* Seeded tensors, and the distance between two. */
#include "support.h"

#include <graft/half.h>

#include <math.h>

enum { INTEGER_RANGE = 100 };

/* SplitMix64. */
uint64_t test_random(uint64_t *state) {
    uint64_t z = *state += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ (z >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ (z >> 27)) * UINT64_C(0x94d049bb133111eb);
    return z ^ (z >> 31);
}

int64_t test_random_int(uint64_t *state, int64_t least, int64_t most) {
    return least + (int64_t)(test_random(state) % (uint64_t)(most - least + 1));
}

double test_random_real(uint64_t *state) {
    return (double)(test_random(state) >> 11) * 0x1p-52 - 1;
}

test_tensor test_tensor_create(graft_dtype dtype, int32_t rank, const int64_t *shape) {
    test_tensor tensor = {.dtype = dtype, .rank = rank, .count = 1};
    for (int axis = 0; axis < rank; axis++) {
        tensor.shape[axis] = shape[axis];
        tensor.count *= (size_t)shape[axis];
    }
    tensor.bytes = tensor.count * graft_dtype_size(dtype);
    tensor.data = malloc(tensor.bytes ? tensor.bytes : 1);
    ck_assert_ptr_nonnull(tensor.data);
    memset(tensor.data, UINT8_MAX, tensor.bytes);
    return tensor;
}

void test_tensors_free(test_tensors *tensors) {
    while (tensors->count)
        free(tensors->at[--tensors->count].data);
}

char *test_shape_text(const test_tensor *tensor) {
    char *text = test_format("[");
    for (int axis = 0; axis < tensor->rank; axis++)
        test_append(&text, "%s%lld", axis ? "," : "", (long long)tensor->shape[axis]);
    test_append(&text, "]");
    return text;
}

double test_get(const test_tensor *tensor, size_t index) {
    switch (tensor->dtype) {
    case GRAFT_F32:
        return ((const float *)tensor->data)[index];
    case GRAFT_F16:
        return graft_f16_to_f32(((const uint16_t *)tensor->data)[index]);
    case GRAFT_I32:
        return ((const int32_t *)tensor->data)[index];
    case GRAFT_I64:
        return (double)((const int64_t *)tensor->data)[index];
    case GRAFT_I8:
        return ((const int8_t *)tensor->data)[index];
    default:
        return ((const uint8_t *)tensor->data)[index];
    }
}

void test_set(test_tensor *tensor, size_t index, double value) {
    if (tensor->dtype == GRAFT_F32)
        ((float *)tensor->data)[index] = (float)value;
    else if (tensor->dtype == GRAFT_F16)
        ((uint16_t *)tensor->data)[index] = graft_f32_to_f16((float)value);
    else if (tensor->dtype == GRAFT_I32)
        ((int32_t *)tensor->data)[index] = (int32_t)value;
    else if (tensor->dtype == GRAFT_I64)
        ((int64_t *)tensor->data)[index] = (int64_t)value;
    else if (tensor->dtype == GRAFT_I8)
        ((int8_t *)tensor->data)[index] = (int8_t)value;
    else
        ((uint8_t *)tensor->data)[index] = (uint8_t)value;
}

static double random_value(graft_dtype dtype, uint64_t *state) {
    if (dtype == GRAFT_F32 || dtype == GRAFT_F16)
        return test_random_real(state);
    if (dtype == GRAFT_I8 || dtype == GRAFT_I32 || dtype == GRAFT_I64)
        return (double)test_random_int(state, -INTEGER_RANGE, INTEGER_RANGE);
    return (double)test_random_int(state, 0, dtype == GRAFT_U8 ? UINT8_MAX : 1);
}

void test_fill_random(test_tensor *tensor, uint64_t *state) {
    for (size_t i = 0; i < tensor->count; i++)
        test_set(tensor, i, random_value(tensor->dtype, state));
}

double test_tolerance(graft_dtype dtype) {
    if (dtype == GRAFT_F16)
        return 2e-3;
    return dtype == GRAFT_F32 ? 1e-5 : 0;
}

static void assert_same_shape(const test_tensor *a, const test_tensor *b) {
    ck_assert_int_eq(a->rank, b->rank);
    for (int axis = 0; axis < a->rank; axis++)
        ck_assert_int_eq(a->shape[axis], b->shape[axis]);
}

static double distance(double a, double b) {
    if (a == b || (isnan(a) && isnan(b)))
        return 0;
    return isfinite(a) && isfinite(b) ? fabs(a - b) : INFINITY;
}

double test_error(const test_tensor *result, const test_tensor *reference) {
    assert_same_shape(result, reference);
    double error = 0;
    double norm = 0;
    for (size_t i = 0; i < reference->count; i++) {
        double wanted = test_get(reference, i);
        double off = distance(test_get(result, i), wanted);
        error += off * off;
        norm += isfinite(wanted) ? wanted * wanted : 0;
    }
    return error == 0 ? 0 : sqrt(error / norm);
}

double test_element_error(const test_tensor *result, const test_tensor *reference,
                          const test_tensor *magnitude) {
    assert_same_shape(result, reference);
    assert_same_shape(magnitude, reference);
    double worst = 0;
    for (size_t i = 0; i < reference->count; i++) {
        double off = distance(test_get(result, i), test_get(reference, i));
        if (off > 0)
            worst = fmax(worst, isfinite(off) ? off / test_get(magnitude, i) : INFINITY);
    }
    return worst;
}
