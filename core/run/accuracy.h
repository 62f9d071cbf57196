/* The measure and the bounds of docs/accuracy.md. */
#ifndef GRAFT_RUN_ACCURACY_H
#define GRAFT_RUN_ACCURACY_H

#include "plan/step.h"

#define F32_BOUND 1e-5
#define WINOGRAD_BOUND 5e-5
#define F32_MODEL_BOUND 1e-4
#define F16_BOUND 2e-3
#define F16_MODEL_BOUND 1e-2
#define F16_STEP 0x1p-24 /* between its smallest numbers */

typedef struct distance {
    double absolute, norm; /* of the difference, and of the reference */
    size_t worst;          /* element */
} distance;

static inline size_t count_of(const graft_tensor *tensor) {
    return (size_t)graft_element_count(tensor);
}

static inline double element_of(const graft_tensor *tensor, size_t index) {
    return graft_element_get(tensor->data, tensor->dtype, index);
}

static inline double relative(distance found) {
    return found.norm > 0 ? found.absolute / found.norm : found.absolute;
}

/* Integers must be exact. */
static inline double bound_in(const graft_tensor *result, double for_floats) {
    return graft_is_float(result->dtype) ? for_floats : 0;
}

static inline bool flip_coin(uint64_t *random) {
    *random = *random * 6364136223846793005U + 1442695040888963407U;
    return *random >> 63;
}

/* How often to perturb the reference. Many elements average out, so for them once is enough. */
static inline uint64_t perturbations_for(const graft_tensor *result) {
    return count_of(result) > 4096 ? 1 : 8;
}

/* Whether the step works in f16 or TF32. */
bool graft_has_low_precision(const step *judged);

/* These take tensors that are dense and plain. A gap is infinite where only one is finite. */
double graft_gap_at(const graft_tensor *result, const graft_tensor *reference, size_t i);
distance graft_measure(const graft_tensor *result, const graft_tensor *reference);

/* Ends a sentence that `why` has begun with its subject. */
graft_status graft_mismatch(const graft_tensor *result, const graft_tensor *reference, size_t worst,
                            double error, const char *unit, double bound, graft_reason *why);

#endif
