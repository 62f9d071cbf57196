/* The bounds of docs/accuracy.md. A failed check describes the worst element in `error`. */
#ifndef GRAFT_CONFORM_COMPARE_H
#define GRAFT_CONFORM_COMPARE_H

#include "test_case.h"

/* For one op or for several, in a type and an accuracy class. */
double tolerance_for(bool several_ops, bool halves, graft_accuracy accuracy);

/* Floats by the relative norm of their difference. Integers, infinities and NaN must be equal. */
bool compare_norm(const ndarray *result, const ndarray *expected, double tolerance,
                  graft_error *error);

/* Each element's error must be within `tolerance` times that element of `magnitudes`. */
bool compare_each(const ndarray *result, const ndarray *expected, const ndarray *magnitudes,
                  double tolerance, graft_error *error);

bool compare_bits(const ndarray *result, const ndarray *expected, graft_error *error);

#endif
