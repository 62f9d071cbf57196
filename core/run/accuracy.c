#include "run/accuracy.h"

#include <float.h>
#include <math.h>

bool graft_has_low_precision(const step *judged) {
    bool low = judged->accuracy == GRAFT_ACCURACY_TF32;
    for (const operand *each = judged->operands; each; each = each->next)
        low |= each->tensor.dtype == GRAFT_F16;
    return low;
}

double graft_gap_at(const graft_tensor *result, const graft_tensor *reference, size_t i) {
    double got = element_of(result, i), wanted = element_of(reference, i);
    if (result->dtype == GRAFT_I64)
        return ((const int64_t *)result->data)[i] == ((const int64_t *)reference->data)[i]
                   ? 0
                   : fmax(fabs(got - wanted), 1);
    if (result->dtype == GRAFT_F16)
        wanted = graft_f16_to_f32(graft_f32_to_f16((float)wanted));
    if (got == wanted || (isnan(got) && isnan(wanted)))
        return 0;
    double gap = fabs(got - wanted);
    /* A backend may flush the denormals of f32, and round those of f16 the other way. */
    return isnan(gap)                                                ? INFINITY
           : gap > (result->dtype == GRAFT_F16 ? F16_STEP : FLT_MIN) ? gap
                                                                     : 0;
}

distance graft_measure(const graft_tensor *result, const graft_tensor *reference) {
    distance found = {0, 0, 0};
    double largest = 0;
    for (size_t i = 0, count = count_of(result); i < count; i++) {
        double gap = graft_gap_at(result, reference, i), wanted = element_of(reference, i);
        found.absolute += gap * gap;
        found.norm += isfinite(wanted) ? wanted * wanted : 0;
        found.worst = gap > largest ? i : found.worst;
        largest = fmax(gap, largest);
    }
    return (distance){sqrt(found.absolute), sqrt(found.norm), found.worst};
}

graft_status graft_mismatch(const graft_tensor *result, const graft_tensor *reference, size_t worst,
                            double error, const char *unit, double bound, graft_reason *why) {
    int64_t position[GRAFT_MAX_RANK] = {0};
    int64_t rest = (int64_t)worst;
    for (int axis = 0; axis < result->rank && result->strides[axis]; axis++) {
        position[axis] = rest / result->strides[axis];
        rest %= result->strides[axis];
    }
    graft_append(why->text, sizeof why->text,
                 " is off by %.3g%s where %.2g is allowed; element %s is %.9g, not %.9g", error,
                 unit, bound, graft_shape_text(position, (size_t)result->rank).text,
                 element_of(result, worst), element_of(reference, worst));
    return GRAFT_MISMATCH;
}
