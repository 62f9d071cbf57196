/* Making and destroying a runtime. */
#include "loader/registry.h"

const char *graft_version(void) {
    return PACKAGE_VERSION;
}

static bool read_options(graft_runtime_options *options, const graft_runtime_options *given,
                         fault *raised) {
    if (!graft_read_sized(options, sizeof *options, given))
        return INVALID(raised, "graft_runtime_options.size is not set");
    if (!options->allocate != !options->release)
        return INVALID(raised, "give both of the hooks 'allocate' and 'release', or neither");
    if (!options->threads)
        options->threads = graft_os_process_cpus().count;
    if (options->threads > MAX_WORKERS)
        options->threads = MAX_WORKERS;
    return true;
}

graft_status graft_runtime_create(const graft_runtime_options *options, graft_runtime **runtime,
                                  graft_error *error) {
    if (!runtime)
        return graft_null_argument(__func__, error);
    *runtime = NULL;
    fault raised = {0};
    graft_runtime_options own;
    if (!read_options(&own, options, &raised))
        return graft_conclude(false, &raised, NULL, error);

    heap memory = {own.user, own.allocate, own.release, .limit = own.memory_limit};
    graft_runtime *made = graft_heap_take_zeroed(&memory, sizeof *made);
    if (!made)
        return graft_conclude(false, &raised, &memory, error);
    made->host = graft_host_services();
    made->options = own;
    made->heap = memory;
    atomic_init(&made->holds, 1);
    graft_os_mutex_init(&made->lock);
    graft_pool_init(&made->pool, &made->options);

    if (!own.no_default_plugins && !graft_load_default_plugins(made)) {
        graft_runtime_destroy(made);
        return graft_conclude(false, &raised, &memory, error);
    }
    *runtime = made;
    return GRAFT_OK;
}

void graft_runtime_destroy(graft_runtime *runtime) {
    if (!runtime || atomic_fetch_sub(&runtime->holds, 1) != 1)
        return;
    os_float_state host = graft_os_enter_default_floats();
    graft_pool_destroy(&runtime->pool);
    for (backend *next, *listed = runtime->backends; listed; listed = next) {
        next = listed->next;
        graft_backend_drop(listed);
    }
    for (broken_plugin *next, *broken = runtime->broken; broken; broken = next) {
        next = broken->next;
        graft_heap_give(&runtime->heap, broken);
    }
    graft_os_mutex_destroy(&runtime->lock);
    graft_heap_give(&runtime->heap, runtime);
    graft_os_leave_default_floats(host);
}

void graft_runtime_set_memory_limit(graft_runtime *runtime, size_t bytes) {
    if (runtime)
        atomic_store(&runtime->heap.limit, bytes);
}

const graft_host *graft_runtime_host(graft_runtime *runtime) {
    return runtime ? &runtime->host : NULL;
}
