#define _GNU_SOURCE
#include "base/os/os.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <locale.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

enum { HUGE_PAGE = 2 << 20, SPINS_PER_YIELD = 1024 };

static bool because(os_cause *cause, const char *text) {
    (void)snprintf(cause->text, sizeof cause->text, "%s", text);
    return false;
}

static bool because_of_errno(os_cause *cause) {
    char buffer[128];
    return because(cause, strerror_r(errno, buffer, sizeof buffer));
}

void *graft_os_allocate(size_t bytes, size_t alignment) {
    /* Huge pages make first touches several times cheaper, and spare the TLB in every run. */
    bool huge = bytes >= HUGE_PAGE;
    void *memory = NULL;
    if (posix_memalign(&memory, huge ? HUGE_PAGE : alignment, bytes) != 0)
        return NULL;
    if (huge)
        (void)madvise(memory, bytes - bytes % HUGE_PAGE, MADV_HUGEPAGE);
    return memory;
}

void graft_os_release(void *memory) {
    free(memory);
}

size_t graft_os_memory_bytes(void) {
    long pages = sysconf(_SC_PHYS_PAGES);
    return pages > 0 ? (size_t)pages * (size_t)sysconf(_SC_PAGESIZE) : SIZE_MAX;
}

double graft_os_microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec * 1e-3;
}

void *graft_os_enter_c_locale(void) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    return plain ? uselocale(plain) : NULL;
}

void graft_os_leave_c_locale(void *previous) {
    if (previous)
        freelocale(uselocale(previous));
}

#ifdef __x86_64__
/* Saving the x87 unit's state takes a tenth of a small model's run, and few hosts have touched it.
 */
static bool x87_is_untouched(void) {
    enum { DEFAULT_CONTROL = 0x37f, EXCEPTION_FLAGS = 0x3f };
    uint16_t control;
    uint16_t status;
    __asm__ volatile("fnstcw %0\n\tfnstsw %1" : "=m"(control), "=a"(status));
    return control == DEFAULT_CONTROL && !(status & EXCEPTION_FLAGS);
}
#endif

os_float_state graft_os_enter_default_floats(void) {
    os_float_state previous = {0};
#ifdef __x86_64__
    if (x87_is_untouched()) {
        previous.sse_only = true;
        previous.sse = _mm_getcsr();
        if ((previous.sse & ~(unsigned)_MM_EXCEPT_MASK) != _MM_MASK_MASK)
            _mm_setcsr(_MM_MASK_MASK);
        return previous;
    }
#endif
    (void)fegetenv(&previous.whole);
    (void)fesetenv(FE_DFL_ENV);
    return previous;
}

void graft_os_leave_default_floats(os_float_state previous) {
#ifdef __x86_64__
    if (previous.sse_only) {
        if (!x87_is_untouched())
            (void)fesetenv(FE_DFL_ENV);
        if (_mm_getcsr() != previous.sse)
            _mm_setcsr(previous.sse);
        return;
    }
#endif
    (void)fesetenv(&previous.whole);
}

/* pthread_atfork would need a global list of runtimes. A negated id marks a reset under way. */
void graft_os_claim(os_owner *owner, void (*reset)(void *object), void *object) {
    int self = getpid();
    int seen;
    for (unsigned turn = 0; (seen = atomic_load(owner)) != self; turn++) {
        if (seen != -self && atomic_compare_exchange_strong(owner, &seen, -self)) {
            reset(object);
            atomic_store(owner, self);
        } else {
            graft_os_spin(turn);
        }
    }
}

static void reset_mutex(void *native) {
    pthread_mutex_init(native, NULL);
}

void graft_os_mutex_init(os_mutex *mutex) {
    reset_mutex(&mutex->native);
    atomic_init(&mutex->owner, getpid());
}

void graft_os_mutex_destroy(os_mutex *mutex) {
    graft_os_claim(&mutex->owner, reset_mutex, &mutex->native);
    pthread_mutex_destroy(&mutex->native);
}

void graft_os_lock(os_mutex *mutex) {
    graft_os_claim(&mutex->owner, reset_mutex, &mutex->native);
    pthread_mutex_lock(&mutex->native);
}

void graft_os_unlock(os_mutex *mutex) {
    pthread_mutex_unlock(&mutex->native);
}

void graft_os_condition_init(os_condition *condition) {
    pthread_cond_init(condition, NULL);
}

void graft_os_condition_destroy(os_condition *condition) {
    pthread_cond_destroy(condition);
}

void graft_os_sleep_on(os_condition *condition, os_mutex *mutex) {
    pthread_cond_wait(condition, &mutex->native);
}

void graft_os_wake_all(os_condition *condition) {
    pthread_cond_broadcast(condition);
}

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
    /* The host's signals are for its own threads; faults must still reach its crash handler. */
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGPROF};
    sigset_t blocked;
    sigset_t previous;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    bool started = pthread_create(thread, NULL, settle_and_run, &launch) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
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

void graft_os_thread_join(os_thread thread) {
    pthread_join(thread, NULL);
}

void graft_os_spin(unsigned turn) {
    if (turn % SPINS_PER_YIELD == SPINS_PER_YIELD - 1)
        sched_yield();
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

bool graft_os_file_open(const char *path, os_file *file, os_cause *cause) {
    struct stat facts;
    file->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file->descriptor < 0)
        return because_of_errno(cause);
    if (fstat(file->descriptor, &facts) != 0 || !S_ISREG(facts.st_mode)) {
        close(file->descriptor);
        return because(cause, "not a regular file");
    }
    file->bytes = (uint64_t)facts.st_size;
    return true;
}

bool graft_os_file_read(const os_file *file, uint64_t offset, void *to, size_t bytes,
                        os_cause *cause) {
    for (size_t done = 0; done < bytes;) {
        ssize_t got =
            pread(file->descriptor, (char *)to + done, bytes - done, (off_t)(offset + done));
        if (got == 0)
            return because(cause, "the file shrank while it was read");
        if (got < 0 && errno != EINTR)
            return because_of_errno(cause);
        done += got > 0 ? (size_t)got : 0;
    }
    return true;
}

void graft_os_file_close(const os_file *file) {
    close(file->descriptor);
}

const void *graft_os_file_map(const os_file *file, os_cause *cause) {
    void *bytes = mmap(NULL, file->bytes, PROT_READ, MAP_PRIVATE, file->descriptor, 0);
    return bytes != MAP_FAILED || because_of_errno(cause) ? bytes : NULL;
}

void graft_os_file_unmap(const os_file *file, const void *bytes) {
    munmap((void *)bytes, file->bytes);
}

bool graft_os_real_path(const char *path, char real[OS_PATH_MAX], os_cause *cause) {
    return realpath(path, real) || because_of_errno(cause);
}

bool graft_os_absolute_path(const char *path, char absolute[OS_PATH_MAX], os_cause *cause) {
    absolute[0] = '\0';
    if (!path[0]) /* it must not stand for the working directory */
        return because(cause, "the path is empty");
    if (path[0] != '/' && !getcwd(absolute, OS_PATH_MAX))
        return because_of_errno(cause);
    size_t used = strlen(absolute);
    int added = snprintf(absolute + used, OS_PATH_MAX - used, "%s%s", used ? "/" : "", path);
    return (size_t)added < OS_PATH_MAX - used || because(cause, "the path is too long");
}

bool graft_os_list_folder(const char *path, bool (*visit)(void *user, const char *name), void *user,
                          os_cause *cause) {
    DIR *folder = opendir(path);
    if (!folder)
        return because_of_errno(cause);
    for (struct dirent *entry; (entry = readdir(folder)) && visit(user, entry->d_name);) {
    }
    closedir(folder);
    return true;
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
        because(cause, "the file is cut short");
        return NULL;
    }

    char spelled[OS_PATH_MAX];
    void *earlier = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    const char *name = earlier && spell_by_inode(path, spelled) ? spelled : path;
    /* A library that was built with -ffast-math turns on flush-to-zero as it loads. */
    os_float_state floats = graft_os_enter_default_floats();
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    graft_os_leave_default_floats(floats);
    if (!library) {
        const char *text = dlerror();
        size_t length = strlen(name);
        bool repeats_name = strncmp(text, name, length) == 0 && text[length] == ':';
        because(cause, repeats_name ? text + length + 2 : text);
    }
    if (earlier)
        dlclose(earlier);
    return library;
}

void *graft_os_library_symbol(void *library, const char *name) {
    return dlsym(library, name);
}

void graft_os_library_close(void *library) {
    dlclose(library);
}
