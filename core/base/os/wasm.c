/* WebAssembly, with Emscripten. Graft starts no threads there, since a page may not wait for them,
 * and its plugins are linked in. */
#include "base/os/posix.h"

os_cpus graft_os_process_cpus(void) {
    return (os_cpus){.count = 1};
}

bool graft_os_has_process_priority(void) {
    return true;
}

bool graft_os_thread_start(os_thread *thread, void (*body)(void *), void *argument,
                           const os_cpus *cpus, bool *demoted) {
    (void)thread;
    (void)body;
    (void)argument;
    (void)cpus;
    (void)demoted;
    return false;
}

bool graft_os_own_path(char path[OS_PATH_MAX]) {
    path[0] = '\0';
    return false;
}

void *graft_os_library_open(const char *path, bool replaceable, os_cause *cause) {
    (void)path;
    (void)replaceable;
    graft_posix_because(cause, "WebAssembly loads no plugin files: use graft_plugin_register");
    return NULL;
}
