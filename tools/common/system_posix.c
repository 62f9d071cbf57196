#define _DEFAULT_SOURCE
#include "system.h"

#include <dirent.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

char **system_start(char **argv) {
    /* Past a file size limit a write should fail, so that the user is told why. */
    signal(SIGXFSZ, SIG_IGN);
    /* Messages are escaped a character at a time, and may list thousands of nodes. */
    setvbuf(stderr, NULL, _IOLBF, 0);
    return argv;
}

char *system_variable(const char *name) {
    const char *value = getenv(name);
    return strdup(value ? value : "");
}

void *system_allocate(size_t bytes, size_t alignment) {
    void *memory = NULL;
    alignment = alignment > sizeof memory ? alignment : sizeof memory;
    return posix_memalign(&memory, alignment, bytes ? bytes : 1) == 0 ? memory : NULL;
}

void system_release(void *memory) {
    free(memory);
}

/* For the huge pages that lie wholly within the block. */
static void advise(void *memory, size_t bytes, int advice) {
    enum { HUGE_PAGE = 2 << 20 };
    size_t before = -(uintptr_t)memory % HUGE_PAGE;
    if (memory && bytes >= before + HUGE_PAGE)
        (void)madvise((char *)memory + before, (bytes - before) / HUGE_PAGE * HUGE_PAGE, advice);
}

void system_will_fill(void *memory, size_t bytes) {
    advise(memory, bytes, MADV_HUGEPAGE);
}

void system_has_used(void *memory, size_t bytes) {
    advise(memory, bytes, MADV_DONTNEED);
}

double now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec * 1e-6;
}

double system_memory_bytes(void) {
    return (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
}

bool system_is_terminal(FILE *stream) {
    return isatty(fileno(stream));
}

path_kind system_path_kind(const char *path) {
    struct stat info;
    if (stat(path, &info) != 0)
        return lstat(path, &info) == 0 ? PATH_IS_BROKEN_LINK : PATH_IS_MISSING;
    if (S_ISREG(info.st_mode))
        return PATH_IS_FILE;
    return S_ISDIR(info.st_mode) ? PATH_IS_FOLDER : PATH_IS_STREAM;
}

FILE *system_open(const char *path) {
    return fopen(path, "rb");
}

bool system_file_size(FILE *stream, uint64_t *bytes) {
    struct stat info;
    if (fstat(fileno(stream), &info) != 0 || !S_ISREG(info.st_mode))
        return false;
    *bytes = (uint64_t)info.st_size;
    return true;
}

bool system_seek(FILE *stream, int64_t position) {
    return (off_t)position == position && fseeko(stream, (off_t)position, SEEK_SET) == 0;
}

int64_t system_tell(FILE *stream) {
    return ftello(stream);
}

void *system_map(FILE *stream, size_t bytes) {
    void *mapping = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, fileno(stream), 0);
    return mapping == MAP_FAILED ? NULL : mapping;
}

void system_unmap(void *mapping, size_t bytes) {
    munmap(mapping, bytes);
}

bool system_make_folder(const char *path) {
    return mkdir(path, 0777) == 0;
}

bool system_list_folder(const char *path, bool (*visit)(void *user, const char *name), void *user) {
    DIR *folder = opendir(path);
    if (!folder)
        return false;
    const struct dirent *entry = readdir(folder);
    while (entry && visit(user, entry->d_name))
        entry = readdir(folder);
    closedir(folder);
    return true;
}

struct system_thread {
    pthread_t handle;
    void (*work)(void *user);
    void *user;
};

static void *enter_thread(void *argument) {
    const system_thread *thread = argument;
    thread->work(thread->user);
    return NULL;
}

system_thread *system_thread_start(void (*work)(void *user), void *user) {
    system_thread *thread = malloc(sizeof *thread);
    if (!thread)
        return NULL;
    *thread = (system_thread){.work = work, .user = user};
    if (pthread_create(&thread->handle, NULL, enter_thread, thread) == 0)
        return thread;
    free(thread);
    return NULL;
}

void system_thread_join(system_thread *thread) {
    pthread_join(thread->handle, NULL);
    free(thread);
}

struct system_semaphore {
    sem_t handle;
};

system_semaphore *system_semaphore_create(void) {
    system_semaphore *semaphore = malloc(sizeof *semaphore);
    if (semaphore && sem_init(&semaphore->handle, 0, 0) == 0)
        return semaphore;
    free(semaphore);
    return NULL;
}

void system_semaphore_post(system_semaphore *semaphore) {
    sem_post(&semaphore->handle);
}

void system_semaphore_wait(system_semaphore *semaphore) {
    sem_wait(&semaphore->handle);
}

void system_semaphore_destroy(system_semaphore *semaphore) {
    if (semaphore)
        sem_destroy(&semaphore->handle);
    free(semaphore);
}
