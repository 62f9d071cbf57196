/* What the suites that run cuda_native on the emulator share. */
#ifndef TESTS_CUDA_FIXTURE_H
#define TESTS_CUDA_FIXTURE_H

#include "cuda/emulator/emulator.h"
#include "support/support.h"

/* The emulator saw no rule broken, nothing is left on the device, and no context is current. */
void assert_device_is_clean(void);

/* Fails the test, naming `what`, unless the executor is made. */
graft_executor *executor_with(graft_graph *graph, graft_executor_options options, const char *what);

/* The largest error of any output, against cpu_ref. */
double error_of(graft_graph *graph, const test_tensors *inputs, const test_tensors *outputs);

/* The kernels of every step, separated by spaces. The caller frees it. */
char *kernels_of(const graft_executor *executor);

#endif
