/* What a runtime holds, and the services that it gives to plugins. */
#ifndef GRAFT_RUNTIME_H
#define GRAFT_RUNTIME_H

#include "base/fault.h"
#include "base/pool.h"

struct graft_runtime {
    graft_host host; /* first, so that a plugin's calls find the runtime */
    graft_runtime_options options;
    heap heap;
    atomic_size_t holds;
    atomic_uint_least64_t last_constant_id;
    pool pool;
    char searched[400]; /* "; Graft looked in FOLDER" for the default plugins, or empty */

    os_mutex
        lock; /* for the lists below, their counts, and what graphs share; runs never take it */
    struct backend *backends;
    struct broken_plugin *broken;
    struct device *devices;
    struct pack *packs;
};

graft_host graft_host_services(void);

void graft_runtime_hold(graft_runtime *runtime);

GRAFT_PRINTF(3, 4)
void graft_log(const graft_runtime *runtime, graft_log_level level, const char *format, ...);

#endif
