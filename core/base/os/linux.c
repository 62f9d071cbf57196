/* Linux: threads' processors and priorities, and the loading of libraries. */
#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include "base/os/posix.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static bool add_cpus_of(void *all, const char *thread_id) {
    cpu_set_t allowed;
    if (thread_id[0] != '.' &&
        sched_getaffinity((pid_t)strtol(thread_id, NULL, 10), sizeof allowed, &allowed) == 0)
        CPU_OR((cpu_set_t *)all, (cpu_set_t *)all, &allowed);
    return true;
}

os_cpus graft_os_process_cpus(void) {
    cpu_set_t all;
    os_cause ignored;
    /* The main thread and this one are known even without /proc. */
    if (sched_getaffinity(getpid(), sizeof all, &all) != 0)
        CPU_ZERO(&all);
    add_cpus_of(&all, "0");
    (void)graft_os_list_folder("/proc/self/task", add_cpus_of, &all, &ignored);
    long count = CPU_COUNT(&all) ? CPU_COUNT(&all) : sysconf(_SC_NPROCESSORS_ONLN);
    os_cpus cpus = {.count = count > 0 ? (unsigned)count : 1};
    _Static_assert(sizeof cpus.mask == sizeof all, "OS_MAX_CPUS is CPU_SETSIZE");
    memcpy(cpus.mask, &all, sizeof all);
    return cpus;
}

/* Linux keeps these for each thread. The process's id names its main thread, and 0 the caller. */
static int policy_of(pid_t thread) {
    return sched_getscheduler(thread) & ~SCHED_RESET_ON_FORK;
}

static int niceness_of(pid_t thread) {
    return getpriority(PRIO_PROCESS, (id_t)thread);
}

bool graft_os_has_process_priority(void) {
    pid_t process = getpid();
    return niceness_of(0) <= niceness_of(process) &&
           (policy_of(0) != SCHED_IDLE || policy_of(process) == SCHED_IDLE);
}

typedef struct thread_launch {
    void (*body)(void *);
    void *argument;
    bool demoted;
    sem_t settled;
} thread_launch;

static void *settle_and_run(void *argument) {
    thread_launch *launch = argument;
    void (*body)(void *) = launch->body;
    argument = launch->argument;
    pid_t process = getpid();
    struct sched_param parameters;
    (void)setpriority(PRIO_PROCESS, 0, niceness_of(process));
    if (sched_getparam(process, &parameters) == 0)
        (void)sched_setscheduler(0, policy_of(process), &parameters);
    launch->demoted = !graft_os_has_process_priority();
    sem_post(&launch->settled);
    body(argument);
    return NULL;
}

bool graft_os_thread_start(os_thread *thread, void (*body)(void *), void *argument,
                           const os_cpus *cpus, bool *demoted) {
    thread_launch launch = {.body = body, .argument = argument};
    sem_init(&launch.settled, 0, 0);
    bool started = graft_posix_thread_create(thread, NULL, settle_and_run, &launch);
    if (started) {
        cpu_set_t allowed;
        memcpy(&allowed, cpus->mask, sizeof allowed);
        (void)pthread_setaffinity_np(*thread, sizeof allowed, &allowed);
        pthread_setname_np(*thread, "graft");
        while (sem_wait(&launch.settled) != 0 && errno == EINTR) {
        }
        *demoted |= launch.demoted;
    }
    sem_destroy(&launch.settled);
    return started;
}

bool graft_os_own_path(char path[OS_PATH_MAX]) {
    static const char here = 0;
    Dl_info info;
    struct link_map *map = NULL;
    bool in_library = dladdr1(&here, &info, (void **)&map, RTLD_DL_LINKMAP) && map->l_name[0];
    if (!in_library || map->l_name[0] == '/')
        return realpath(in_library ? map->l_name : "/proc/self/exe", path) != NULL;
    /* A relative name may mean something else by now, but the loader noted the folder at once. */
    char loaded[OS_PATH_MAX];
    if (dlinfo(map, RTLD_DI_ORIGIN, loaded) != 0)
        return false;
    size_t used = strlen(loaded);
    (void)snprintf(loaded + used, sizeof loaded - used, "/%s", basename(map->l_name));
    return realpath(loaded, path) != NULL;
}

/* dlopen knows a mapped library by its name before it looks at the file. Spelling the inode into
 * the path, as "/" and "/." for its bits, gives each file a name that no mapped one has. */
static bool spell_by_inode(const char *path, char spelled[OS_PATH_MAX]) {
    struct stat facts;
    if (stat(path, &facts) != 0)
        return false;
    size_t used = 0;
    for (uint64_t bits = facts.st_ino; bits; bits >>= 1) {
        spelled[used++] = '/';
        if (bits & 1)
            spelled[used++] = '.';
    }
    return (size_t)snprintf(spelled + used, OS_PATH_MAX - used, "%s", path) < OS_PATH_MAX - used;
}

/* The loader maps whatever the headers promise, and touching what a cut file lacks is a crash. */
static bool is_cut_short(const os_file *file) {
    os_cause ignored;
    ElfW(Ehdr) header;
    if (!graft_os_file_read(file, 0, &header, sizeof header, &ignored) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ehsize != sizeof header)
        return false;
    return header.e_shoff + (uint64_t)header.e_shnum * header.e_shentsize > file->bytes;
}

void *graft_os_library_open(const char *path, bool replaceable, os_cause *cause) {
    (void)replaceable;
    os_file file;
    if (!graft_os_file_open(path, &file, cause))
        return NULL;
    bool cut = is_cut_short(&file);
    graft_os_file_close(&file);
    if (cut) {
        graft_posix_because(cause, "the file is cut short");
        return NULL;
    }

    char spelled[OS_PATH_MAX];
    void *earlier = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    const char *name = earlier && spell_by_inode(path, spelled) ? spelled : path;
    void *library = graft_posix_library_open(name, cause);
    if (earlier)
        dlclose(earlier);
    return library;
}
