/* Makes two calls overlap in the same way every time, on any number of cores. */
#ifndef GRAFT_CONFORM_INTERRUPT_H
#define GRAFT_CONFORM_INTERRUPT_H

#include <stddef.h>

enum { MAX_TRAPS = 4 };

typedef struct interruption {
    void (*first)(void *argument), (*second)(void *argument);
    void *argument;
    const void *traps[MAX_TRAPS]; /* addresses in guarded buffers that only `first` uses */
    size_t trap_count;
} interruption;

/* Calls `first`. When it first touches the page of a trap, it is stopped while another thread calls
 * `second`. This catches faults meanwhile, so only one such call may be under way. */
void run_interrupted(const interruption *plan);

#endif
