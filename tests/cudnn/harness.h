/* What the cudnn suites share. They link to the emulator and the stand-in, so the plugin finds
 * those two when it asks for the driver and for cuDNN. */
#ifndef CUDNN_HARNESS_H
#define CUDNN_HARNESS_H

#include "cuda/emulator/emulator.h"
#include "stand_in/stand_in.h"
#include "support/support.h"

#define NOTE(name) GRAFT_BIT(CUDNN_NUMERICAL_NOTE_##name)

/* Each test gets a new one, and fails if anything is left of it, or if a rule was broken. */
extern graft_runtime *runtime;

void harness_attach(TCase *tests);

/* Closes the runtime with those checks, and opens another. */
void harness_restart(void);

/* Gets the known-answer tests done, and forgets their plans, executions and notes. */
void harness_open_plugin(void);

graft_executor *executor_with(graft_graph *graph, const char *backends, graft_precision precision);

/* Runs on random inputs, and returns the first output's distance from cpu_ref's. */
double error_of(graft_graph *graph, graft_executor *executor);

/* What the report says of one node. */
typedef struct placement {
    char backend[32], kernel[64];
    graft_accuracy accuracy;
    graft_status refusal; /* cudnn's last, or GRAFT_OK */
    char attribute[64], reason[512];
    int32_t step;
} placement;

placement placement_of(const graft_executor *executor, const char *name);

/* Makes an executor, checks its result, and tells where `y` ran. */
placement place_and_check(graft_graph *graph, const char *backends);

#endif
