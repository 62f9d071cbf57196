#include "weight_error.h"

#include "../common/text.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static double relative_error(const ndarray *found, const ndarray *wanted) {
    if (found->rank != wanted->rank ||
        memcmp(found->shape, wanted->shape, sizeof found->shape) != 0)
        return NAN;
    double differences = 0, squares = 0;
    bool any_finite = false;
    for (size_t i = 0; i < wanted->count; i++) {
        double value = ndarray_get(found, i), right = ndarray_get(wanted, i);
        if (isfinite(value) && isfinite(right)) {
            differences += (value - right) * (value - right);
            squares += right * right;
            any_finite = true;
        } else if (value != right && !(isnan(value) && isnan(right))) {
            return INFINITY;
        }
    }
    return !any_finite ? NAN : differences > 0 ? sqrt(differences / squares) : 0;
}

static int run_once(session *active) {
    int outcome = session_allocate(active);
    if (!outcome)
        outcome = session_run(active);
    return outcome ? outcome : session_collect(active, true);
}

int weight_error_measure(session *active, graft_graph *original, double *errors) {
    int outcome = session_prepare(active, false, GRAFT_VERIFY_OFF);
    if (!outcome)
        outcome = run_once(active);
    if (outcome)
        return outcome;
    ndarray *results = active->outputs;
    ndarray *wanted = calloc(active->output_count + 1, sizeof *wanted);
    if (!wanted)
        return complain_of(GRAFT_OUT_OF_MEMORY, NULL);
    active->outputs = wanted;
    outcome = session_create_executor(active, original, GRAFT_VERIFY_OFF);
    if (!outcome)
        outcome = run_once(active);
    for (size_t i = 0; i < active->output_count; i++) {
        errors[i] = outcome ? NAN : relative_error(&results[i], &wanted[i]);
        ndarray_free(&results[i]);
    }
    free(results);
    return outcome;
}
