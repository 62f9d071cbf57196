/* Takes the place of glibc's allocator and mutex in the whole process, and counts the calls. One
 * file of a program includes it. A sanitizer replaces the same functions, so there COUNTING is 0.
 */
#ifndef GRAFT_TEST_COUNTERS_H
#define GRAFT_TEST_COUNTERS_H

#include <graft/graft.h>

#include <stdatomic.h>
#include <stdlib.h>

atomic_int allocations, releases, locks;

#ifdef __has_feature
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define SANITIZED 1
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || defined(SANITIZED) ||         \
    !defined(__GLIBC__)
#define COUNTING 0
#else
#define COUNTING 1

#include <pthread.h>
#include <sched.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *memory);

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved names. */
GRAFT_EXPORT void *malloc(size_t size) {
    allocations++;
    return __libc_malloc(size);
}

GRAFT_EXPORT void *calloc(size_t count, size_t size) {
    allocations++;
    return __libc_calloc(count, size);
}

GRAFT_EXPORT void *realloc(void *memory, size_t size) {
    allocations++;
    return __libc_realloc(memory, size);
}

GRAFT_EXPORT void *aligned_alloc(size_t alignment, size_t size) {
    allocations++;
    return __libc_memalign(alignment, size);
}

GRAFT_EXPORT int posix_memalign(void **memory, size_t alignment, size_t size) {
    return (*memory = aligned_alloc(alignment, size)) ? 0 : 1;
}

GRAFT_EXPORT void free(void *memory) {
    releases++;
    __libc_free(memory);
}

GRAFT_EXPORT int pthread_mutex_lock(pthread_mutex_t *mutex) {
    locks++;
    while (pthread_mutex_trylock(mutex) != 0)
        sched_yield();
    return 0;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

#endif
#endif
