/* Checking the caller's buffers before each run. */
#ifndef GRAFT_RUN_BUFFERS_H
#define GRAFT_RUN_BUFFERS_H

#include "run/step.h"

/* Notes them in the run's `ports`. */
bool graft_buffers_take(run_state *run, const graft_input *inputs, size_t input_count,
                        const graft_output *outputs, size_t output_count, graft_error *error);

#endif
