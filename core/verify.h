/* Between the two halves of verification. */
#ifndef GRAFT_VERIFY_H
#define GRAFT_VERIFY_H

#include "executor.h"

/* Compares a step's outputs with the reference's on the same inputs, and notes the error in the
 * step. `seen` has each operand's values on the host, or NULL `data` for the step's own values. */
graft_status graft_compare_step(graft_executor *executor, step *judged, const graft_tensor *seen,
                                size_t count, region *scratch, graft_reason *why);

#endif
