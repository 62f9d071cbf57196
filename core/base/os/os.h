/* Every call to the operating system, so that a port replaces this header's types and one file. */
#ifndef GRAFT_OS_H
#define GRAFT_OS_H

#include <fenv.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { OS_PATH_MAX = 4096, OS_PAGE = 4096 };

#ifdef _WIN32
#define OS_LIBRARY_SUFFIX ".dll"
#define OS_SEPARATORS "/\\"
#define OS_COMPARE_NAMES _stricmp
/* Each is the size of a pointer, which spares every other file <windows.h>. */
typedef void *os_native_mutex, *os_condition, *os_thread, *os_descriptor;
#else
#include <pthread.h>
#define OS_LIBRARY_SUFFIX ".so"
#define OS_SEPARATORS "/"
#define OS_COMPARE_NAMES strcmp
typedef pthread_mutex_t os_native_mutex;
typedef pthread_cond_t os_condition;
typedef pthread_t os_thread;
typedef int os_descriptor;
#endif

/* Where a call fails, this holds the system's words for why. */
typedef struct os_cause {
    char text[400];
} os_cause;

void *graft_os_allocate(size_t bytes, size_t alignment);
void graft_os_release(void *memory);

/* All that the machine has. The system may promise more, and then kill whoever touches it. */
size_t graft_os_memory_bytes(void);

double graft_os_microseconds(void);

/* Between the two, this thread reads and writes numbers as in C, whatever the host's locale. */
void *graft_os_enter_c_locale(void);
void graft_os_leave_c_locale(void *previous);

typedef struct os_float_state {
    fenv_t whole;
    unsigned sse; /* in place of `whole`, with `sse_only` */
    bool sse_only;
} os_float_state;

/* Between the two, this thread rounds to nearest, keeps subnormals and never traps. Leaving puts
 * the host's modes and exception flags back. Pairs may nest, and make no system call. */
os_float_state graft_os_enter_default_floats(void);
void graft_os_leave_default_floats(os_float_state previous);

/* ---- Threads ---- */

/* The process that an object's threads and locks belong to; at first zero, for none. */
typedef atomic_int os_owner;

/* Makes this process the owner. If it was not, as after a fork, `reset` is called once, and no
 * caller returns before it has. */
void graft_os_claim(os_owner *owner, void (*reset)(void *object), void *object);

/* In the child of a fork it is unlocked, whichever thread of the parent held it. */
typedef struct os_mutex {
    os_native_mutex native;
    os_owner owner;
} os_mutex;

void graft_os_mutex_init(os_mutex *mutex);
void graft_os_mutex_destroy(os_mutex *mutex);
void graft_os_lock(os_mutex *mutex);
void graft_os_unlock(os_mutex *mutex);
void graft_os_condition_init(os_condition *condition);
void graft_os_condition_destroy(os_condition *condition);
void graft_os_sleep_on(os_condition *condition, os_mutex *mutex);
void graft_os_wake_all(os_condition *condition);

enum { OS_MAX_CPUS = 1024 };

/* Those that any thread of the process may run on: a pinned thread does not speak for the rest. */
typedef struct os_cpus {
    uint64_t mask[OS_MAX_CPUS / 64];
    unsigned count;
} os_cpus;

os_cpus graft_os_process_cpus(void);

/* The thread runs on `cpus`, at the process's priority, which is its main thread's. A caller below
 * that priority may have no right to grant it; then the thread stays lower, and `*demoted` is set.
 */
bool graft_os_thread_start(os_thread *thread, void (*body)(void *), void *argument,
                           const os_cpus *cpus, bool *demoted);
bool graft_os_has_process_priority(void);
void graft_os_thread_join(os_thread thread);

/* One turn of a busy wait. Now and then it gives way to other threads. */
void graft_os_spin(unsigned turn);

/* ---- Files ---- */

/* Paths are UTF-8. One that is passed in may have any of OS_SEPARATORS; one that comes back has
 * only '/'. */

typedef struct os_file {
    os_descriptor descriptor;
    uint64_t bytes;
} os_file;

/* Regular files only: a pipe or a device could block for ever. */
bool graft_os_file_open(const char *path, os_file *file, os_cause *cause);
bool graft_os_file_read(const os_file *file, uint64_t offset, void *to, size_t bytes,
                        os_cause *cause);
void graft_os_file_close(const os_file *file);

/* The whole of a file that is not empty, to read; or NULL. */
const void *graft_os_file_map(const os_file *file, os_cause *cause);
void graft_os_file_unmap(const os_file *file, const void *bytes);

/* The absolute path, with links followed. */
bool graft_os_real_path(const char *path, char real[OS_PATH_MAX], os_cause *cause);

/* The absolute path, with links kept, so that one that is pointed elsewhere is followed anew. */
bool graft_os_absolute_path(const char *path, char absolute[OS_PATH_MAX], os_cause *cause);

/* Calls `visit` with the name of each entry, in no order, until it returns false. */
bool graft_os_list_folder(const char *path, bool (*visit)(void *user, const char *name), void *user,
                          os_cause *cause);

/* ---- Libraries ---- */

/* The real path of the library or program that holds this code, even after a chdir. */
bool graft_os_own_path(char path[OS_PATH_MAX]);

/* Maps the file that is at the absolute `path` now, even if an earlier one is still mapped. Windows
 * locks a mapped file, so there that holds only with `replaceable`, which maps a copy. */
void *graft_os_library_open(const char *path, bool replaceable, os_cause *cause);
void *graft_os_library_symbol(void *library, const char *name);
void graft_os_library_close(void *library);

#endif
