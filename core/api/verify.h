/* Judging whole runs against the reference. */
#ifndef GRAFT_API_VERIFY_H
#define GRAFT_API_VERIFY_H

#include "api/executor.h"

typedef struct run_check {
    /* Its maker sets these. */
    const graft_input *inputs;
    region memory;
    bool (*goes_on)(void *argument); /* may be NULL; false raises GRAFT_CANCELLED */
    void *argument;

    const graft_tensor *expected;
    graft_executor *reference; /* NULL where another backend's results are expected */
    uint64_t run_number;
    bool expects_low_precision; /* that other backend has worked in it */
    bool low_precision;         /* of that backend, or of the run that is judged */
    double bound;
} run_check;

/* Expects what the reference gives for the latest run of `judged`. */
bool graft_expect_reference(run_check *check, graft_executor *judged, fault *raised);

/* Expects what the executor has just written. */
bool graft_expect_outputs(run_check *check, const graft_executor *executor,
                          const graft_output *outputs);

/* Raises GRAFT_MISMATCH unless what the executor has just written is as expected. */
bool graft_check_outputs(run_check *check, const graft_executor *judged,
                         const graft_output *outputs, graft_comparison *worst, fault *raised);

/* Forgets what was expected. The check may then be used again. */
void graft_check_clear(run_check *check);

#endif
