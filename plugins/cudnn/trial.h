/* Running a plan on scratch memory, on its lane's own stream. The GPU's context must be current. */
#ifndef DNN_TRIAL_H
#define DNN_TRIAL_H

#include "plan.h"

typedef struct dnn_trial {
    bool keeps_nan; /* from operands that are all NaN, the first result is NaN */
    float best_ms, total_ms;
} dnn_trial;

/* Shows that the plan launches, and times a few runs. */
graft_status dnn_trial_time(const dnn_lane *lane, const dnn_plan *plan, dnn_trial *found,
                            graft_reason *reason);

/* Runs the plan on copies of the host's `tensors`, and copies DNN_Y back. */
graft_status dnn_trial_compute(const dnn_lane *lane, const dnn_plan *plan,
                               void *const tensors[DNN_ROLES], graft_reason *reason);

#endif
