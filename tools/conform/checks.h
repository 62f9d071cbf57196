/* Every check on one case. */
#ifndef GRAFT_CONFORM_CHECKS_H
#define GRAFT_CONFORM_CHECKS_H

#include "harness.h"

typedef enum outcome {
    OUTCOME_PASSED,
    OUTCOME_UNVERIFIED, /* it passed the other checks, and its numbers have no reference */
    OUTCOME_REFUSED,    /* the plugin's prepare declined the node under test */
    OUTCOME_BYPASSED,   /* a rewrite left the plugin nothing to do */
    OUTCOME_FAILED,     /* this and all that follow are failures */
    OUTCOME_CRASHED,
    OUTCOME_HUNG
} outcome;

typedef struct verdict {
    outcome outcome;
    graft_error reason; /* unless it passed */
    uint64_t rows;      /* the row_bit of each that ran a node */
    bool channels_last;
    char kernel[NAME_BYTES];
    char fusion[2 * NAME_BYTES]; /* the ops of a step with several, as "conv+unary" */
} verdict;

static inline uint64_t row_bit(int row) {
    return UINT64_C(1) << row % 64;
}

void check_case(harness *host, const test_case *sample, verdict *result);

#endif
