/* The runtime that holds the plugin under test, with an allocator that keeps count. It lives in the
 * worker's process. */
#ifndef GRAFT_CONFORM_HARNESS_H
#define GRAFT_CONFORM_HARNESS_H

#include "options.h"
#include "test_case.h"

#include <stdatomic.h>

typedef struct harness {
    graft_runtime *runtime;
    plugin_table table;
    char others[TEXT_BYTES]; /* the other usable plugins, each after a comma */
    atomic_size_t bytes_held, allocations;
} harness;

/* Loads and opens the plugin. Complains of what fails, and returns an exit status. */
int harness_open(harness *host, const conform_options *options);

/* Returns the bytes that were never given back. */
size_t harness_close(harness *host);

#endif
