/* macOS: threads' quality of service, and the loading of libraries. */
#include "base/os/posix.h"

#include <copyfile.h>
#include <dlfcn.h>
#include <pthread/qos.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* macOS has no affinity, so the mask stays empty. */
os_cpus graft_os_process_cpus(void) {
    long count = sysconf(_SC_NPROCESSORS_ONLN);
    return (os_cpus){.count = count > 0 ? (unsigned)count : 1};
}

/* Any thread may start another in the main thread's class. */
bool graft_os_has_process_priority(void) {
    return true;
}

typedef struct thread_launch {
    void (*body)(void *);
    void *argument;
    atomic_bool taken;
} thread_launch;

static void *name_and_run(void *argument) {
    thread_launch *launch = argument;
    void (*body)(void *) = launch->body;
    argument = launch->argument;
    atomic_store(&launch->taken, true);
    pthread_setname_np("graft");
    body(argument);
    return NULL;
}

bool graft_os_thread_start(os_thread *thread, void (*body)(void *), void *argument,
                           const os_cpus *cpus, bool *demoted) {
    (void)cpus;
    (void)demoted;
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    /* A lower class would keep the thread on the efficiency cores. */
    (void)pthread_attr_set_qos_class_np(&attributes, qos_class_main(), 0);
    thread_launch launch = {.body = body, .argument = argument};
    bool started = graft_posix_thread_create(thread, &attributes, name_and_run, &launch);
    pthread_attr_destroy(&attributes);
    for (unsigned turn = 0; started && !atomic_load(&launch.taken); turn++)
        graft_os_spin(turn);
    return started;
}

bool graft_os_own_path(char path[OS_PATH_MAX]) {
    static const char here = 0;
    Dl_info info;
    return dladdr(&here, &info) && realpath(info.dli_fname, path);
}

/* The copy has no name by the time this returns. It lives as long as it is mapped. */
static void *open_copy(const os_file *file, os_cause *cause) {
    char copy[OS_PATH_MAX] = "/tmp/"; /* unless the user has a folder of their own */
    (void)confstr(_CS_DARWIN_USER_TEMP_DIR, copy, sizeof copy);
    strlcat(copy, "graft-plugin-XXXXXX", sizeof copy);
    int descriptor = mkstemp(copy);
    if (descriptor < 0) {
        graft_posix_because_of_errno(cause);
        return NULL;
    }
    bool copied = fcopyfile(file->descriptor, descriptor, NULL, COPYFILE_DATA) == 0 ||
                  graft_posix_because_of_errno(cause);
    close(descriptor);
    void *library = copied ? graft_posix_library_open(copy, cause) : NULL;
    unlink(copy);
    return library;
}

/* dyld knows a mapped library by its path, so a newer file at that path is loaded as a copy. */
void *graft_os_library_open(const char *path, bool replaceable, os_cause *cause) {
    os_file file;
    if (!graft_os_file_open(path, &file, cause))
        return NULL;
    void *earlier = replaceable ? dlopen(path, RTLD_LAZY | RTLD_LOCAL | RTLD_NOLOAD) : NULL;
    void *library = earlier ? open_copy(&file, cause) : graft_posix_library_open(path, cause);
    if (earlier)
        dlclose(earlier);
    graft_os_file_close(&file);
    return library;
}
