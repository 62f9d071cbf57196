/* A run takes nothing from the process: no allocation, and with one thread no lock or system call.
 * Nor do the process's forks, pinned threads and priorities harm Graft.
 * This program replaces malloc, which a sanitizer does too, so under one it is skipped. */
#include "puppet.h"
#include "support/counters.h"

#if !COUNTING

int main(void) {
    return 77;
}

#else

#include <dirent.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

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

static void expect_success_of(pid_t child) {
    int status = -1;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
}

START_TEST(one_thread_takes_no_lock_and_makes_no_system_call) {
    frame_loop loop = begin(_i, 1);
    pid_t child = fork();
    if (!child) {
        locks = 0;
        _exit(!forbid_system_calls() ? 1 : !run_frames(&loop) ? 2 : locks ? 3 : 0);
    }
    expect_success_of(child);
    end(&loop);
}
END_TEST

static pid_t workers[64];

/* Lists in `workers` Graft's threads in a state of /proc's, or with '?' in any. */
static int count_workers(char state) {
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    ck_assert_ptr_nonnull(tasks);
    for (const struct dirent *task; (task = readdir(tasks));) {
        char *path = test_format("/proc/self/task/%s/stat", task->d_name);
        FILE *file = task->d_name[0] == '.' ? NULL : fopen(path, "r");
        char actual;
        if (file && fscanf(file, "%*d (graft) %c", &actual) == 1 &&
            (state == '?' || actual == state) && count < TEST_COUNT(workers))
            workers[count++] = (pid_t)strtol(task->d_name, NULL, 10);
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

static void pin_this_thread(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ck_assert_int_eq(sched_setaffinity(0, sizeof one, &one), 0);
}

START_TEST(the_pool_respects_affinity) {
    pin_this_thread();
    frame_loop loop = begin(0, 0);
    ck_assert(run_frames(&loop));
    ck_assert_int_eq(count_workers('?'), 0);
    end(&loop);
}
END_TEST

/* As a player's process, which can lower a thread's priority but never raise it. */
static void drop_privileges(void) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {{0}};
    ck_assert_int_eq(syscall(SYS_capset, &header, none), 0);
    ck_assert_int_eq(setrlimit(RLIMIT_NICE, &(struct rlimit){0, 0}), 0);
}

typedef struct loader {
    int policy;
    uint32_t threads;
    frame_loop loop;
} loader;

static void *load_and_warm_up(void *argument) {
    loader *job = argument;
    pin_this_thread();
    ck_assert_int_eq(sched_setscheduler(0, job->policy, &(struct sched_param){0}), 0);
    if (job->policy != SCHED_IDLE)
        ck_assert_int_eq(setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + 1), 0);
    job->loop = begin(0, job->threads);
    ck_assert(run_frames(&job->loop));
    return NULL;
}

/* The whole process is niced first, which the workers must respect. */
START_TEST(workers_take_after_the_process_and_not_its_loader) {
    loader job = {.policy = _i % 2 ? SCHED_BATCH : SCHED_IDLE, .threads = _i % 2 ? 0 : 3};
    cpu_set_t cpus;
    pthread_t thread;
    ck_assert_int_eq(sched_getaffinity(0, sizeof cpus, &cpus), 0);
    ck_assert_int_eq(setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + 1), 0);
    if (_i / 2)
        drop_privileges();
    ck_assert_int_eq(pthread_create(&thread, NULL, load_and_warm_up, &job), 0);
    pthread_join(thread, NULL);
    ck_assert(run_frames(&job.loop));
    int wanted = job.threads ? (int)job.threads : CPU_COUNT(&cpus) < 64 ? CPU_COUNT(&cpus) : 64;
    while (count_workers('?') >= wanted) /* /proc lists a thread a moment past its end */
        sched_yield();
    ck_assert_int_eq(count_workers('?'), wanted - 1);
    for (int i = 0; i < wanted - 1; i++) {
        cpu_set_t own;
        ck_assert_int_eq(sched_getaffinity(workers[i], sizeof own, &own), 0);
        ck_assert(CPU_EQUAL(&own, &cpus));
        ck_assert_int_eq(sched_getscheduler(workers[i]), sched_getscheduler(0));
        ck_assert_int_eq(getpriority(PRIO_PROCESS, (id_t)workers[i]), getpriority(PRIO_PROCESS, 0));
    }
    allocations = 0;
    bool ran = run_frames(&job.loop);
    int counted = allocations;
    ck_assert(ran && !counted);
    end(&job.loop);
}
END_TEST

static atomic_bool stalled, forked;

static void *stall(void *unused) {
    for (stalled = true; !forked;)
        sched_yield();
    return unused;
}

START_TEST(a_pinned_main_thread_does_not_confine_the_workers) {
    cpu_set_t cpus;
    cpu_set_t own;
    pthread_t other;
    ck_assert_int_eq(sched_getaffinity(0, sizeof cpus, &cpus), 0);
    ck_assert_int_eq(pthread_create(&other, NULL, stall, NULL), 0);
    pin_this_thread();
    frame_loop loop = begin(1, 2);
    ck_assert_int_eq(count_workers('?'), 1);
    ck_assert_int_eq(sched_getaffinity(workers[0], sizeof own, &own), 0);
    ck_assert(CPU_EQUAL(&own, &cpus));
    forked = true;
    pthread_join(other, NULL);
    end(&loop);
}
END_TEST

static void stall_piece(void *argument, size_t piece, uint32_t worker) {
    (void)piece;
    if (worker)
        stall(argument);
    while (!stalled)
        sched_yield();
}

static graft_status run_until_forked(void *kernel, const graft_call *call, graft_reason *reason) {
    (void)kernel, (void)reason;
    call->workers->parallel_for(call->workers, 3, stall_piece, NULL);
    return GRAFT_OK;
}

static graft_status create_until_forked(const graft_host *host, void **instance,
                                        graft_reason *reason) {
    (void)host, (void)reason;
    *instance = stall(NULL);
    return GRAFT_OK;
}

static graft_executor *under_way;

static void *be_in_a_run(void *runtime) {
    float values[2] = {0};
    puppet.run = run_until_forked;
    assert_ok(graft_plugin_register(runtime, puppet_entry, &error));
    graft_graph *graph = test_node(runtime, "neg", "f32[1]", "");
    under_way = test_executor(graph, "puppet");
    graft_graph_destroy(graph);
    assert_ok(graft_run(under_way, &(graft_input){values, .bytes = sizeof *values}, 1,
                        &(graft_output){values + 1, .bytes = sizeof *values}, 1, &error));
    return NULL;
}

static void *hold_the_runtimes_lock(void *runtime) {
    puppet.create = create_until_forked;
    assert_ok(graft_plugin_register(runtime, puppet_entry, &error));
    return NULL;
}

START_TEST(the_child_of_a_fork_runs_and_destroys_what_it_inherits) {
    static void *(*const meanwhile[])(void *) = {stall, be_in_a_run, hold_the_runtimes_lock};
    enum { SECONDS_BEFORE_A_HANG_FAILS = 30 };
    bool child_runs = _i % 2;
    scene s = scene_upscaler(mock_runtime(&(graft_runtime_options){.threads = 3}), 24, 32);
    graft_executor *executor = scene_executor(&s, OPTIONS(.backends = "cpu_simd"));
    pthread_t other;
    ck_assert_int_eq(pthread_create(&other, NULL, meanwhile[_i / 2], s.runtime), 0);
    while (!stalled)
        sched_yield();
    pid_t child = fork();
    if (!child) {
        (void)signal(SIGALRM, SIG_DFL);
        alarm(SECONDS_BEFORE_A_HANG_FAILS);
    }
    forked = true;
    if (child) {
        pthread_join(other, NULL);
        expect_success_of(child);
    }
    if (child || child_runs) {
        assert_right(&s, executor);
        ck_assert_int_eq(count_workers('?'), 2);
        graft_executor *another = scene_executor(&s, OPTIONS(.backends = "cpu_simd"));
        assert_right(&s, another);
        graft_executor_destroy(another);
    }
    graft_executor_destroy(under_way);
    graft_executor_destroy(executor);
    scene_end(&s);
    if (!child)
        _exit(0);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_loop_test(tests, workers_take_after_the_process_and_not_its_loader, 0, 4);
    tcase_add_test(tests, a_pinned_main_thread_does_not_confine_the_workers);
    tcase_add_loop_test(tests, the_child_of_a_fork_runs_and_destroys_what_it_inherits, 0, 6);
    tcase_add_loop_test(tests, not_even_the_first_run_allocates, 0, 4);
    tcase_add_loop_test(tests, one_thread_takes_no_lock_and_makes_no_system_call, 0, 4);
    tcase_add_test(tests, the_pool_sleeps_between_runs);
    tcase_add_test(tests, the_pool_respects_affinity);
}

int main(void) {
    return test_main("guest", add);
}

#endif
