/* The process that the plugin runs in, so that a crash or a hang costs one case. It serves case
 * after case, since opening a device is slow, and is replaced after each failure. */
#ifndef GRAFT_CONFORM_WORKER_H
#define GRAFT_CONFORM_WORKER_H

#include "checks.h"
#include "isolation.h"

typedef struct worker {
    const conform_options *options;
    intptr_t process; /* 0 while there is none */
    channel end;
    int ticks_left; /* until it counts as hung */
} worker;

/* Loads and opens the plugin, and fills `table`, which the caller frees. Complains of what fails,
 * and returns an exit status. */
int worker_start(worker *child, plugin_table *table);

void worker_try(worker *child, const test_case *sample, double seconds, verdict *result);

/* Shuts the plugin down, which fails if that crashes, hangs or leaves memory behind. */
void worker_finish(worker *child, verdict *result);

#endif
