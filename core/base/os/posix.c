/* What Linux, macOS and Emscripten do alike. Each has a file of its own for the rest. */
#undef _GNU_SOURCE /* it would select another strerror_r */
#define _DEFAULT_SOURCE 1
#define _FILE_OFFSET_BITS 64
#include "base/os/posix.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

enum { HUGE_PAGE = 2 << 20, SPINS_PER_YIELD = 1024 };

bool graft_posix_because(os_cause *cause, const char *text) {
    (void)snprintf(cause->text, sizeof cause->text, "%s", text);
    return false;
}

bool graft_posix_because_of_errno(os_cause *cause) {
    (void)strerror_r(errno, cause->text, sizeof cause->text);
    return false;
}

void *graft_os_allocate(size_t bytes, size_t alignment) {
    void *memory = NULL;
#ifdef __linux__
    /* Huge pages make first touches several times cheaper, and spare the TLB in every run. */
    if (bytes >= HUGE_PAGE && posix_memalign(&memory, HUGE_PAGE, bytes) == 0) {
        (void)madvise(memory, bytes - bytes % HUGE_PAGE, MADV_HUGEPAGE);
        return memory;
    }
#endif
    return posix_memalign(&memory, alignment, bytes) == 0 ? memory : NULL;
}

void graft_os_release(void *memory) {
    free(memory);
}

size_t graft_os_memory_bytes(void) {
    long pages = sysconf(_SC_PHYS_PAGES);
    uint64_t bytes = (uint64_t)pages * (uint64_t)sysconf(_SC_PAGESIZE);
    return pages > 0 && bytes < SIZE_MAX ? (size_t)bytes : SIZE_MAX;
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

bool graft_posix_thread_create(os_thread *thread, const pthread_attr_t *attributes,
                               void *(*body)(void *), void *argument) {
    /* The host's signals are for its own threads; faults must still reach its crash handler. */
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGPROF};
    sigset_t blocked;
    sigset_t previous;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    bool started = pthread_create(thread, attributes, body, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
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
        return graft_posix_because_of_errno(cause);
    if (fstat(file->descriptor, &facts) != 0 || !S_ISREG(facts.st_mode)) {
        close(file->descriptor);
        return graft_posix_because(cause, "not a regular file");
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
            return graft_posix_because(cause, "the file shrank while it was read");
        if (got < 0 && errno != EINTR)
            return graft_posix_because_of_errno(cause);
        done += got > 0 ? (size_t)got : 0;
    }
    return true;
}

void graft_os_file_close(const os_file *file) {
    close(file->descriptor);
}

const void *graft_os_file_map(const os_file *file, os_cause *cause) {
    if (file->bytes != (size_t)file->bytes) {
        graft_posix_because(cause, "the file is too large for a 32-bit program");
        return NULL;
    }
    void *bytes = mmap(NULL, (size_t)file->bytes, PROT_READ, MAP_PRIVATE, file->descriptor, 0);
    return bytes != MAP_FAILED || graft_posix_because_of_errno(cause) ? bytes : NULL;
}

void graft_os_file_unmap(const os_file *file, const void *bytes) {
    munmap((void *)bytes, (size_t)file->bytes);
}

bool graft_os_real_path(const char *path, char real[OS_PATH_MAX], os_cause *cause) {
    return realpath(path, real) || graft_posix_because_of_errno(cause);
}

bool graft_os_absolute_path(const char *path, char absolute[OS_PATH_MAX], os_cause *cause) {
    absolute[0] = '\0';
    if (!path[0]) /* it must not stand for the working directory */
        return graft_posix_because(cause, "the path is empty");
    if (path[0] != '/' && !getcwd(absolute, OS_PATH_MAX))
        return graft_posix_because_of_errno(cause);
    size_t used = strlen(absolute);
    int added = snprintf(absolute + used, OS_PATH_MAX - used, "%s%s", used ? "/" : "", path);
    return (size_t)added < OS_PATH_MAX - used || graft_posix_because(cause, "the path is too long");
}

bool graft_os_list_folder(const char *path, bool (*visit)(void *user, const char *name), void *user,
                          os_cause *cause) {
    DIR *folder = opendir(path);
    if (!folder)
        return graft_posix_because_of_errno(cause);
    for (struct dirent *entry; (entry = readdir(folder)) && visit(user, entry->d_name);) {
    }
    closedir(folder);
    return true;
}

void *graft_posix_library_open(const char *name, os_cause *cause) {
    /* A library that was built with -ffast-math turns on flush-to-zero as it loads. */
    os_float_state floats = graft_os_enter_default_floats();
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    graft_os_leave_default_floats(floats);
    if (!library) {
        const char *text = dlerror();
        size_t length = strlen(name);
        bool repeats_name = strncmp(text, name, length) == 0 && text[length] == ':';
        graft_posix_because(cause, repeats_name ? text + length + 2 : text);
    }
    return library;
}

void *graft_os_library_symbol(void *library, const char *name) {
    return dlsym(library, name);
}

void graft_os_library_close(void *library) {
    dlclose(library);
}
