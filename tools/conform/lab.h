/* The runtime that holds the plugin under test, with an allocator that keeps count. It lives in the
 * worker's process. */
#ifndef GRAFT_CONFORM_LAB_H
#define GRAFT_CONFORM_LAB_H

#include "options.h"
#include "specimen.h"

#include <stdatomic.h>

typedef struct lab {
    graft_runtime *runtime;
    plugin_table table;
    atomic_size_t bytes_held, allocations;
} lab;

/* Loads and opens the plugin. Complains of what fails, and returns an exit status. */
int lab_open(lab *room, const conform_options *options);

/* Returns the bytes that were never given back. */
size_t lab_close(lab *room);

#endif
