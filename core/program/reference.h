/* Running one node at once on a plugin in host memory, for folding and for verification. */
#ifndef GRAFT_PROGRAM_REFERENCE_H
#define GRAFT_PROGRAM_REFERENCE_H

#include "loader/runtime.h"

typedef struct reference_plugin {
    graft_runtime *runtime;
    const graft_plugin *plugin; /* NULL: there is none */
    void *state;
    uint64_t seed, run_number; /* for random ops */
} reference_plugin;

/* Works on the `data` of the node's tensors. */
graft_status graft_reference_run(const reference_plugin *on, const graft_node *what,
                                 const graft_workers *workers, graft_reason *reason);

#endif
