#include "compare.h"

#include <math.h>
#include <string.h>

double tolerance_for(bool several_ops, bool halves, graft_accuracy accuracy) {
    if (halves || accuracy == GRAFT_ACCURACY_TF32)
        return several_ops ? 1e-2 : 2e-3;
    if (several_ops)
        return 1e-4;
    return accuracy == GRAFT_ACCURACY_WINOGRAD ? 5e-5 : 1e-5;
}

/* The spacing of the type's smallest numbers, which no result can be nearer than. */
static double least_step(graft_dtype dtype) {
    return dtype == GRAFT_F16 ? 0x1p-24 : 0x1p-126;
}

static bool blame(const ndarray *result, const ndarray *expected, size_t index,
                  graft_error *error) {
    int64_t position[GRAFT_MAX_RANK] = {0};
    size_t rest = index;
    for (int axis = result->rank - 1; axis >= 0; axis--) {
        position[axis] = (int64_t)(rest % (size_t)result->shape[axis]);
        rest /= (size_t)result->shape[axis];
    }
    shape_text shown = shape_format(result->rank, position, NULL);
    return error_set(error, "element %s is %.9g and should be %.9g", shown.text,
                     ndarray_get(result, index), ndarray_get(expected, index));
}

/* Infinite where only one of the two is finite. */
static double distance(double result, double expected) {
    if (result == expected || (isnan(result) && isnan(expected)))
        return 0;
    return isfinite(result) && isfinite(expected) ? fabs(result - expected) : INFINITY;
}

bool compare_norm(const ndarray *result, const ndarray *expected, double tolerance,
                  graft_error *error) {
    if (!dtype_is_float(result->dtype))
        return compare_bits(result, expected, error);
    double errors = 0, norm = 0, worst = 0;
    size_t worst_index = 0;
    for (size_t i = 0; i < result->count; i++) {
        double wanted = ndarray_get(expected, i);
        double apart = distance(ndarray_get(result, i), wanted);
        errors += apart > least_step(result->dtype) ? apart * apart : 0;
        norm += isfinite(wanted) ? wanted * wanted : 0;
        if (apart > worst) {
            worst = apart;
            worst_index = i;
        }
    }
    if (sqrt(errors) <= tolerance * sqrt(norm))
        return true;
    blame(result, expected, worst_index, error);
    text_append(error->message, sizeof error->message, "; the relative error is %.3g, above %g",
                sqrt(errors / norm), tolerance);
    return false;
}

bool compare_each(const ndarray *result, const ndarray *expected, const ndarray *magnitudes,
                  double tolerance, graft_error *error) {
    for (size_t i = 0; i < result->count; i++) {
        double apart = distance(ndarray_get(result, i), ndarray_get(expected, i));
        double magnitude = fabs(ndarray_get(magnitudes, i));
        if (apart <= least_step(result->dtype) || apart <= tolerance * magnitude)
            continue;
        blame(result, expected, i, error);
        text_append(error->message, sizeof error->message,
                    "; the error is %.3g times the sum of |x||w|, above %g", apart / magnitude,
                    tolerance);
        return false;
    }
    return true;
}

bool compare_bits(const ndarray *result, const ndarray *expected, graft_error *error) {
    if (memcmp(result->data, expected->data, result->bytes) == 0)
        return true;
    const unsigned char *a = result->data, *b = expected->data;
    size_t byte = 0;
    while (a[byte] == b[byte])
        byte++;
    return blame(result, expected, byte / (result->bytes / result->count), error);
}
