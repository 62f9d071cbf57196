#include "loader/runtime.h"

void graft_log(const graft_runtime *runtime, graft_log_level level, const char *format, ...) {
    if (!runtime->options.log)
        return;
    graft_error line;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(line.message, sizeof line.message, format, arguments);
    va_end(arguments);
    runtime->options.log(runtime->options.user, level, line.message);
}

static void *host_allocate(const graft_host *host, size_t bytes) {
    return graft_heap_take_zeroed(&((graft_runtime *)host)->heap, bytes);
}

static void host_release(const graft_host *host, void *memory) {
    graft_heap_give(&((graft_runtime *)host)->heap, memory);
}

static void host_log(const graft_host *host, graft_log_level level, const char *message) {
    graft_log((const graft_runtime *)host, level, "%s", message);
}

static const void *host_extension(const graft_host *host, const char *id) {
    (void)host;
    (void)id;
    return NULL;
}

graft_host graft_host_services(void) {
    return (graft_host){sizeof(graft_host), host_allocate, host_release, host_log, host_extension};
}

void graft_runtime_hold(graft_runtime *runtime) {
    atomic_fetch_add(&runtime->holds, 1);
}
