/* What may happen at once. CI also runs this under ThreadSanitizer. */
#include "puppet.h"

#include <dirent.h>
#include <fenv.h>
#include <float.h>
#include <graft/tune.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>

enum { THREADS = 4, FRAMES = 10, SIDE = 40 };

static int count_threads(void) {
#ifdef _WIN32
    return process_thread_count();
#else
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    ck_assert_ptr_nonnull(tasks);
    for (const struct dirent *task; (task = readdir(tasks));)
        count += task->d_name[0] != '.';
    closedir(tasks);
    return count;
#endif
}

static void at_once(void *(*body)(void *), void *arguments, size_t stride, size_t count) {
    pthread_t threads[THREADS];
    for (size_t i = 0; i < count; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, body, (char *)arguments + i * stride),
                         0);
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

static void *make_and_run(void *argument) {
    const scene *s = argument;
    for (int i = 0; i < FRAMES; i++) {
        graft_executor *executor = scene_executor(s, OPTIONS(.backends = i ? "cpu_simd" : "vault"));
        assert_right(s, executor);
        graft_executor_destroy(executor);
    }
    return NULL;
}

START_TEST(executors_of_one_graph_run_at_once) {
    scene s = scene_upscaler(mock_runtime(NULL), 16, SIDE);
    at_once(make_and_run, &s, 0, THREADS);
    scene_end(&s);
}
END_TEST

typedef struct swap {
    const scene *scene;
    const graft_executor *parent;
    _Atomic(graft_executor *) ready;
} swap;

static void *derive_frames(void *argument) {
    swap *shared = argument;
    for (int i = 0; i < FRAMES; i++) {
        graft_executor *derived;
        assert_ok(graft_plugin_reload(shared->scene->runtime, "cpu_simd", &error));
        assert_ok(scene_derive(shared->parent,
                               OPTIONS(.deny = i % 2 ? "cpu_simd:conv:transposed" : ""), &derived,
                               &error));
        while (!atomic_compare_exchange_weak(&shared->ready, &(graft_executor *){NULL}, derived))
            sched_yield();
    }
    return NULL;
}

START_TEST(deriving_and_reloading_go_on_beside_frames) {
    scene s = scene_upscaler(mock_runtime(NULL), 16, SIDE);
    graft_executor *parent = scene_executor(&s, OPTIONS(.backends = "cpu_simd,cpu_ref"));
    swap shared = {&s, parent, NULL};
    pthread_t deriver;
    ck_assert_int_eq(pthread_create(&deriver, NULL, derive_frames, &shared), 0);
    for (int swaps = 0; swaps < FRAMES;) {
        graft_executor *next = atomic_exchange(&shared.ready, NULL);
        assert_right(&s, next ? next : parent);
        swaps += next != NULL;
        graft_executor_destroy(next);
    }
    pthread_join(deriver, NULL);
    graft_executor_destroy(parent);
    scene_end(&s);
}
END_TEST

static void *tune_and_derive(void *argument) {
    swap *shared = argument;
    graft_tuning *tuned;
    graft_executor *derived;
    graft_executor_options options = {.size = sizeof options};
    assert_ok(graft_tune(shared->parent, NULL, &tuned, &error));
    graft_executor_get_options(shared->parent, &options);
    options.tuning = tuned->text;
    assert_ok(graft_executor_derive(shared->parent, &options, &derived, &error));
    graft_tuning_destroy(tuned);
    shared->ready = derived;
    return NULL;
}

START_TEST(tuning_goes_on_beside_frames) {
    scene s = scene_upscaler(mock_runtime(NULL), 4, 6);
    graft_executor *parent = scene_executor(&s, OPTIONS(.backends = "cpu_simd,vault"));
    swap shared = {&s, parent, NULL};
    pthread_t tuner;
    ck_assert_int_eq(pthread_create(&tuner, NULL, tune_and_derive, &shared), 0);
    while (!shared.ready)
        assert_right(&s, parent);
    pthread_join(tuner, NULL);
    graft_executor_destroy(parent);
    assert_right(&s, shared.ready);
    graft_executor_destroy(shared.ready);
    scene_end(&s);
}
END_TEST

typedef struct job {
    void (*work)(void *argument, uint32_t i);
    void *argument;
    uint32_t index;
} job;

static struct {
    enum { IN_ORDER, BACKWARDS, ON_THREADS } style;
    int loops;
    int cancel_at; /* the loop before which another thread cancels */
    graft_executor *executor;
} host;

static void *do_job(void *argument) {
    const job *own = argument;
    own->work(own->argument, own->index);
    return NULL;
}

static void *cancel(void *executor) {
    graft_cancel(executor);
    return NULL;
}

static void host_parallel_for(void *user, uint32_t count, void (*work)(void *, uint32_t),
                              void *argument) {
    (void)user;
    job jobs[THREADS];
    ck_assert_uint_le(count, THREADS);
    if (++host.loops == host.cancel_at)
        at_once(cancel, host.executor, 0, 1);
    for (uint32_t i = 0; i < count; i++) {
        jobs[i] = (job){work, argument, host.style == BACKWARDS ? count - 1 - i : i};
        if (host.style != ON_THREADS)
            work(argument, jobs[i].index);
    }
    if (host.style == ON_THREADS)
        at_once(do_job, jobs, sizeof *jobs, count);
}

static scene scene_on_host_jobs(void) {
    return scene_upscaler(mock_runtime(&(graft_runtime_options){.threads = THREADS,
                                                                .parallel_for = host_parallel_for}),
                          SIDE, SIDE);
}

START_TEST(the_hosts_jobs_may_run_in_any_way) {
    int threads = count_threads();
    scene s = scene_on_host_jobs();
    graft_executor *executor = scene_executor(&s, OPTIONS(.backends = "cpu_simd"));
    test_tensors first = test_run(executor, &s.inputs);
    ck_assert_double_le(test_error(&first.at[0], &s.expected.at[0]), 1e-5);
    ck_assert_int_eq(count_threads(), threads);
    for (host.style = BACKWARDS; host.style <= ON_THREADS; host.style++) {
        host.loops = 0;
        test_tensors again = test_run(executor, &s.inputs);
        ck_assert_int_gt(host.loops, 0);
        ck_assert(memcmp(again.at[0].data, first.at[0].data, first.at[0].bytes) == 0);
        test_tensors_free(&again);
    }
    test_tensors_free(&first);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

START_TEST(a_run_is_cancelled_from_another_thread) {
    scene s = scene_on_host_jobs();
    host.executor = scene_executor(&s, OPTIONS(.backends = "cpu_simd"));
    host.cancel_at = host.loops + 1;
    test_tensors results;
    assert_fails(test_try_run(host.executor, &s.inputs, &results, &error), GRAFT_CANCELLED,
                 "cancelled");
    ck_assert_double_gt(test_error(&results.at[0], &s.expected.at[0]), 1);
    test_tensors_free(&results);
    assert_right(&s, host.executor);
    graft_executor_destroy(host.executor);
    scene_end(&s);
}
END_TEST

START_TEST(a_cancel_between_runs_ends_the_next_one_alone) {
    scene s = scene_upscaler(mock_runtime(NULL), 3, 4);
    graft_executor *executor = scene_executor(&s, OPTIONS(.backends = _i ? "vault" : "mock"));
    test_tensor result = test_tensor_create(GRAFT_F32, 4, s.expected.at[0].shape);
    graft_input in = {s.inputs.at[0].data, .bytes = s.inputs.at[0].bytes};
    graft_output out = {result.data, .bytes = result.bytes};
    mock.launches = 0;
    graft_cancel(executor);
    graft_cancel(executor);
    assert_ok(graft_submit(executor, &in, 1, &out, 1, &error));
    assert_fails(graft_wait(executor, &error), GRAFT_CANCELLED, "cancelled");
    graft_cancel(executor);
    assert_fails(graft_run(executor, &in, 1, &out, 1, &error), GRAFT_CANCELLED, "cancelled");
    ck_assert_int_eq(mock.launches + mock.copies, 0);
    assert_right(&s, executor);
    free(result.data);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

START_TEST(a_run_spread_over_frames_gives_the_same_bits) {
    scene s = scene_upscaler(mock_runtime(NULL), 8, 8);
    graft_binding large = {sizeof large, .rank = 4, .shape = {1, 3, 180, 320}};
    graft_executor *executor = scene_executor(&s, OPTIONS(&large, 1, .backends = "cpu_simd"));
    test_tensors inputs = {1, {test_tensor_create(GRAFT_F32, 4, large.shape)}};
    test_fill_random(&inputs.at[0], &(uint64_t){2});
    test_tensors whole = test_run(executor, &inputs);
    graft_output out = {calloc(1, whole.at[0].bytes), .bytes = whole.at[0].bytes};
    assert_ok(graft_submit(executor, &(graft_input){inputs.at[0].data, .bytes = inputs.at[0].bytes},
                           1, &out, 1, &error));
    int frames = 1;
    while (graft_poll(executor, 0, NULL) == GRAFT_PENDING)
        frames++;
    assert_ok(graft_wait(executor, &error));
    ck_assert_msg(frames > scene_node(&s, executor, "enlarge")->step + 1, "no step was split");
    ck_assert(memcmp(out.data, whole.at[0].data, out.bytes) == 0);
    free(out.data);
    test_tensors_free(&inputs);
    test_tensors_free(&whole);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

/* ---- A host with its own floating-point habits ---- */

static atomic_int calls, spoilt_calls, pieces_begun;

static void take_up_habits(void) {
    fesetround(FE_TOWARDZERO);
    feclearexcept(FE_ALL_EXCEPT);
    feraiseexcept(FE_OVERFLOW);
    feenableexcept(FE_INVALID | FE_DIVBYZERO); /* most ARM processors cannot trap */
#ifdef __SSE__
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040); /* flush subnormals */
#elif defined(__aarch64__)
    __asm__ volatile("msr fpcr, %0" : : "r"(UINT64_C(7) << 22)); /* and still round to zero */
#endif
}

static bool keeps_subnormals(void) {
    volatile float least = FLT_MIN;
    least /= 2;
    return least * 2 == FLT_MIN;
}

static void check_habits(void) {
    ck_assert_int_eq(fetestexcept(FE_OVERFLOW | FE_INVALID | FE_DIVBYZERO), FE_OVERFLOW);
    ck_assert_int_eq(fegetround(), FE_TOWARDZERO);
    ck_assert(!keeps_subnormals());
}

static void compute(void) {
    volatile float zero = 0;
    volatile float three = 3;
    calls++;
    spoilt_calls +=
        1 / three != 0x1.555556p-2F || !keeps_subnormals() || !isnan(1 / zero - three / zero);
}

static void *do_job_with_habits(void *argument) {
    take_up_habits();
    do_job(argument);
    check_habits();
    return NULL;
}

static void jobs_with_habits(void *user, uint32_t count, void (*work)(void *, uint32_t),
                             void *argument) {
    (void)user;
    job jobs[THREADS];
    for (uint32_t i = 0; i < count; i++)
        jobs[i] = (job){work, argument, i};
    at_once(do_job_with_habits, jobs, sizeof *jobs, count);
    take_up_habits();
}

/* Waiting for the others gives each worker one piece. */
static void compute_piece(void *argument, size_t piece, uint32_t worker) {
    (void)argument, (void)piece;
    if (worker)
        compute();
    for (pieces_begun++; pieces_begun < THREADS;)
        sched_yield();
}

static graft_status compute_in_jobs(void *kernel, const graft_call *call, graft_reason *reason) {
    (void)kernel, (void)reason;
    call->workers->parallel_for(call->workers, THREADS, compute_piece, NULL);
    compute();
    return GRAFT_OK;
}

START_TEST(jobs_compute_in_the_default_floating_point_state) {
    puppet.run = compute_in_jobs;
    graft_runtime *runtime = mock_runtime(
        &(graft_runtime_options){.threads = THREADS, .parallel_for = _i ? jobs_with_habits : NULL});
    assert_ok(graft_plugin_register(runtime, puppet_entry, &error));
    take_up_habits();
    scene s = scene_of_node(runtime, "neg", "f32[3]", "");
    graft_executor *executor = scene_executor(&s, OPTIONS(.backends = "puppet"));
    fesetenv(FE_DFL_ENV);
    test_tensors results = test_run(executor, &s.inputs);
    ck_assert_int_eq(calls, THREADS);
    ck_assert_int_eq(spoilt_calls, 0);
    test_tensors_free(&results);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

static const graft_plugin *compute_at_entry(uint32_t abi_version) {
    compute();
    return puppet_entry(abi_version);
}

static graft_status compute_at_open(void *instance, graft_session *session, graft_reason *reason) {
    (void)instance, (void)session, (void)reason;
    compute();
    return GRAFT_OK;
}

static void compute_at_end(void *instance) {
    (void)instance;
    compute();
}

static void visit_with_habits(void *user, const graft_plugin_info *info) {
    (void)user, (void)info;
    check_habits();
}

START_TEST(so_do_plugins_as_they_come_and_go) {
    puppet.open = compute_at_open;
    puppet.close = puppet.destroy = compute_at_end;
    take_up_habits();
    graft_runtime *runtime = test_runtime();
    assert_ok(graft_plugin_register(runtime, compute_at_entry, &error));
    assert_ok(graft_plugin_list(runtime, true, visit_with_habits, NULL, &error));
    if (_i)
        assert_ok(graft_plugin_unload(runtime, "puppet", &error));
    graft_runtime_destroy(runtime);
    check_habits();
    fesetenv(FE_DFL_ENV);
    ck_assert_int_eq(calls, 4);
    ck_assert_int_eq(spoilt_calls, 0);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_loop_test(tests, jobs_compute_in_the_default_floating_point_state, 0, 2);
    tcase_add_loop_test(tests, so_do_plugins_as_they_come_and_go, 0, 2);
    tcase_add_test(tests, executors_of_one_graph_run_at_once);
    tcase_add_test(tests, deriving_and_reloading_go_on_beside_frames);
    tcase_add_test(tests, tuning_goes_on_beside_frames);
    tcase_add_test(tests, the_hosts_jobs_may_run_in_any_way);
    tcase_add_test(tests, a_run_is_cancelled_from_another_thread);
    tcase_add_loop_test(tests, a_cancel_between_runs_ends_the_next_one_alone, 0, 2);
    tcase_add_test(tests, a_run_spread_over_frames_gives_the_same_bits);
}

int main(void) {
    return test_main("threads", add);
}
