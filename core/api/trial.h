/* Tuning's trials: an executor with one placement, buffers to run it on, and the time allowed. */
#ifndef GRAFT_API_TRIAL_H
#define GRAFT_API_TRIAL_H

#include "api/executor.h"

#include <graft/tune.h>

/* What all trials share. Times are in microseconds. */
typedef struct test_bed {
    const graft_executor *like;
    graft_tune_options options;
    region memory;
    double start, budget;
    double deadline; /* of the work in hand */
    bool cancelled;
    graft_input *tensors; /* for each input */
} test_bed;

typedef enum trial_kind {
    TRIAL_SURVEYED, /* only its backends and its program are made */
    TRIAL_CHECKED,  /* every port is a tensor in host memory, as the reference needs */
    TRIAL_TIMED,    /* with the host's bindings */
    TRIAL_PROFILED
} trial_kind;

typedef struct trial {
    graft_executor *executor;
    region memory;
    graft_input *inputs;
    graft_output *outputs;
} trial;

/* Makes the inputs. The caller has set `like`, `options` and `memory`. */
bool graft_bed_open(test_bed *bed, fault *raised);

/* Tells the host of the progress. False once it has cancelled, or `deadline` has passed. */
bool graft_bed_goes_on(void *bed);

/* Fills a zeroed trial, which must be closed even if this fails. */
bool graft_trial_open(test_bed *bed, trial_kind kind, const tuning *tried, trial *made,
                      fault *raised);
void graft_trial_close(trial *gone);

/* Runs once, and raises GRAFT_CANCELLED if the bed does not go on. A failure moves no node. */
bool graft_trial_run(test_bed *bed, const trial *tried, fault *raised);

/* The mean milliseconds of a few whole runs, or of one that is long. */
bool graft_trial_time(const trial *tried, double *milliseconds, fault *raised);

#endif
