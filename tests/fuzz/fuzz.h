/* What the fuzzers define, and what they share. */
#ifndef GRAFT_TESTS_FUZZ_H
#define GRAFT_TESTS_FUZZ_H

#include <graft/graft.h>

/* libFuzzer calls it, or else replay.c does. Returns 0, and aborts if a property does not hold. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* One runtime for the process, with the CPU plugins and a small memory limit. */
graft_runtime *fuzz_runtime(void);

/* Gives NULL if the graph is refused, which must come with a message. */
graft_graph *fuzz_load(const void *json, size_t json_size, const graft_graph_options *options);

/* Loads a graph, plans it and, if that looks quick, runs it. A hash of the JSON picks the backends,
 * threads and other options, and whether the inputs after the first are fixed as weights. */
void fuzz_exercise(const void *json, size_t json_size, const void *weights, size_t weights_size);

#endif
