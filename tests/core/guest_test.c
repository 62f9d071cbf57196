/* A run takes nothing from the process: no allocation, and with one thread no lock or system call.
 * This program replaces malloc, which a sanitizer does too, so under one it is skipped. */
#include "scene.h"

#ifdef __has_feature
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define SANITIZED 1
#endif
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || defined(SANITIZED) ||         \
    !defined(__GLIBC__)

int main(void) {
    return 77;
}

#else

#include <dirent.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static atomic_int allocations, locks;

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);
void *__libc_memalign(size_t alignment, size_t size);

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

GRAFT_EXPORT int pthread_mutex_lock(pthread_mutex_t *mutex) {
    locks++;
    while (pthread_mutex_trylock(mutex) != 0)
        sched_yield();
    return 0;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

typedef struct frame_loop {
    scene scene;
    graft_executor *executor;
    graft_input in[3];
    graft_output out;
} frame_loop;

static frame_loop begin(int variant, uint32_t threads) {
    graft_runtime *runtime = mock_runtime(&(graft_runtime_options){.threads = threads});
    frame_loop loop = {.scene = variant % 2 ? scene_of(runtime, small_modconv)
                                            : scene_upscaler(runtime, 48, 64)};
    allocations = locks = 0;
    loop.executor =
        scene_executor(&loop.scene, OPTIONS(.backends = variant / 2 ? "cpu_ref" : "cpu_simd"));
    ck_assert_msg(allocations > 0 && locks > 0, "the interposed functions are not the ones in use");
    for (size_t i = 0; i < loop.scene.inputs.count; i++)
        loop.in[i] =
            (graft_input){loop.scene.inputs.at[i].data, .bytes = loop.scene.inputs.at[i].bytes};
    loop.out =
        (graft_output){loop.scene.expected.at[0].data, .bytes = loop.scene.expected.at[0].bytes};
    return loop;
}

static bool run_frames(frame_loop *loop) {
    size_t count = loop->scene.inputs.count;
    return graft_run(loop->executor, loop->in, count, &loop->out, 1, NULL) == GRAFT_OK &&
           graft_submit(loop->executor, loop->in, count, &loop->out, 1, NULL) == GRAFT_OK &&
           graft_wait(loop->executor, NULL) == GRAFT_OK;
}

static void end(frame_loop *loop) {
    graft_executor_destroy(loop->executor);
    scene_end(&loop->scene);
}

START_TEST(not_even_the_first_run_allocates) {
    frame_loop loop = begin(_i, 2);
    allocations = 0;
    bool ran = run_frames(&loop);
    int counted = allocations;
    ck_assert(ran);
    ck_assert_int_eq(counted, 0);
    end(&loop);
}
END_TEST

/* From here on, any system call but leaving kills the process. */
static bool forbid_system_calls(void) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                 &(struct sock_fprog){TEST_COUNT(filter), filter}) == 0;
}

START_TEST(one_thread_takes_no_lock_and_makes_no_system_call) {
    frame_loop loop = begin(_i, 1);
    pid_t child = fork();
    if (!child) {
        locks = 0;
        _exit(!forbid_system_calls() ? 1 : !run_frames(&loop) ? 2 : locks ? 3 : 0);
    }
    int status = -1;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
    end(&loop);
}
END_TEST

/* Counts Graft's threads in a state of /proc's, or with '?' in any. */
static int count_workers(char state) {
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    ck_assert_ptr_nonnull(tasks);
    for (const struct dirent *task; (task = readdir(tasks));) {
        char *path = test_format("/proc/self/task/%s/stat", task->d_name);
        FILE *file = task->d_name[0] == '.' ? NULL : fopen(path, "r");
        char actual;
        count += file && fscanf(file, "%*d (graft) %c", &actual) == 1 &&
                 (state == '?' || actual == state);
        if (file)
            (void)fclose(file);
        free(path);
    }
    closedir(tasks);
    return count;
}

START_TEST(the_pool_sleeps_between_runs) {
    frame_loop loop = begin(0, 3);
    ck_assert(run_frames(&loop));
    ck_assert_int_eq(count_workers('?'), 2);
    while (count_workers('S') != 2) /* a thread that never sleeps ends this by the test's timeout */
        sched_yield();
    end(&loop);
}
END_TEST

START_TEST(the_pool_respects_affinity) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ck_assert_int_eq(sched_setaffinity(0, sizeof one, &one), 0);
    frame_loop loop = begin(0, 0);
    ck_assert(run_frames(&loop));
    ck_assert_int_eq(count_workers('?'), 0);
    end(&loop);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_loop_test(tests, not_even_the_first_run_allocates, 0, 4);
    tcase_add_loop_test(tests, one_thread_takes_no_lock_and_makes_no_system_call, 0, 4);
    tcase_add_test(tests, the_pool_sleeps_between_runs);
    tcase_add_test(tests, the_pool_respects_affinity);
}

int main(void) {
    return test_main("guest", add);
}

#endif
