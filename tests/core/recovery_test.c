/* Failures at run time, at every step of a real graph. */
#include "scene.h"

static const char *const nodes[] = {"features", "features_act", "refine1", "refine1_act",
                                    "refine2",  "refine2_act",  "refine3", "refine3_act",
                                    "refine4",  "refine4_act",  "enlarge"};
static const graft_status failures[] = {GRAFT_KERNEL_FAILED, GRAFT_OUT_OF_MEMORY, GRAFT_UNSUPPORTED,
                                        GRAFT_DEVICE_LOST};

static void fail_at(const char *backend, const char *node, mock_moment moment,
                    graft_status status) {
    ledger book = {0};
    graft_runtime_options hooks = ledger_options(&book);
    scene s = scene_upscaler(mock_runtime(&hooks), 3, 4);
    char *backends = test_format("%s,cpu_simd", backend);
    /* A recorded step is never launched again, so that fault has to be there from the start. */
    mock_fail(backend, node, moment == AT_AWAIT ? AT_NO_TIME : moment, status);
    graft_executor *executor = scene_executor(&s, OPTIONS(.backends = backends));
    mock_fail(backend, node, moment, status);
    assert_right(&s, executor);
    test_assert_contains(book.log, "an injected fault");

    bool all_moved = status == GRAFT_DEVICE_LOST && strcmp(backend, "vault") == 0;
    for (int i = 0; i < TEST_COUNT(nodes); i++)
        ck_assert(
            test_ran_on(executor, nodes[i], all_moved || nodes[i] == node ? "cpu_simd" : backend));
    test_assert_contains(scene_node(&s, executor, node)->refusals[0]->reason, "an injected fault");
    ck_assert_int_eq(scene_node(&s, executor, node)->refusals[0]->cause,
                     all_moved              ? GRAFT_CAUSE_UNAVAILABLE
                     : moment == AT_PREPARE ? GRAFT_CAUSE_PREPARE
                                            : GRAFT_CAUSE_RUN);
    mock.faults = 0;
    assert_right(&s, executor);
    ck_assert_int_eq(mock.faults, 0);
    graft_executor_destroy(executor);
    free(backends);
    scene_end(&s);
    ck_assert_int_eq(book.blocks, 0);
}

START_TEST(any_failure_at_any_step_costs_only_speed) {
    for (int i = 0; i < TEST_COUNT(failures); i++) {
        for (mock_moment moment = AT_PREPARE; moment <= AT_AWAIT; moment++) {
            fail_at("vault", nodes[_i], moment, failures[i]);
            fail_at("mock", nodes[_i], moment, failures[i]);
        }
    }
}
END_TEST

START_TEST(a_failed_copy_or_allocation_leaves_the_device) {
    for (int skip = 0, faults = 1; faults; skip++) {
        scene s = scene_upscaler(mock_runtime(NULL), 3, 4);
        mock_fail(NULL, NULL, _i % 2 ? AT_COPY : AT_ALLOCATE,
                  _i / 2 ? GRAFT_DEVICE_LOST : GRAFT_OUT_OF_MEMORY);
        mock.skip = skip;
        mock.faults = 0;
        graft_executor *executor = scene_executor(&s, OPTIONS(.backends = "keeper,cpu_simd"));
        assert_right(&s, executor);
        faults = mock.faults;
        ck_assert(faults || skip > 5);
        ck_assert(test_ran_on(executor, "enlarge", faults ? "cpu_simd" : "keeper"));
        graft_executor_destroy(executor);
        scene_end(&s);
    }
}
END_TEST

START_TEST(other_executors_learn_that_a_device_is_lost) {
    scene s = scene_upscaler(mock_runtime(NULL), 3, 4);
    graft_executor *first = scene_executor(&s, OPTIONS(.backends = "vault,cpu_simd"));
    graft_executor *second = scene_executor(&s, OPTIONS(.backends = "keeper,cpu_simd"));
    mock_fail("vault", NULL, AT_AWAIT, GRAFT_DEVICE_LOST);
    assert_right(&s, first);
    mock.copies = 0;
    assert_right(&s, second);
    ck_assert_int_eq(mock.copies, 0);
    ck_assert_int_eq(scene_node(&s, second, "enlarge")->refusals[0]->status, GRAFT_DEVICE_LOST);
    graft_executor_destroy(first);
    graft_executor_destroy(second);
    scene_end(&s);
}
END_TEST

START_TEST(with_nobody_left_the_failure_is_returned) {
    scene s = scene_upscaler(mock_runtime(NULL), 3, 4);
    graft_executor *executor = scene_executor(&s, OPTIONS(.backends = "mock"));
    mock_fail("mock", "refine1", AT_LAUNCH, GRAFT_KERNEL_FAILED);
    for (int again = 0; again < 2; again++) {
        test_tensors results;
        assert_fails(test_try_run(executor, &s.inputs, &results, &error), GRAFT_KERNEL_FAILED,
                     "node 'refine1': no backend can run this conv:\n  mock: an injected fault");
        test_tensors_free(&results);
        ck_assert_uint_eq(scene_node(&s, executor, "refine1")->refusal_count, 1);
    }
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

START_TEST(bad_input_data_moves_nothing) {
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph *graph = test_node(runtime, "gather", "f32[4] i64[1]", "");
    graft_executor *executor = test_executor(graph, _i ? "vault,cpu_ref" : "mock,cpu_ref");
    float values[] = {1, 2, 3, 4};
    int64_t index = 4;
    float result = 0;
    graft_input in[] = {{values, .bytes = sizeof values}, {&index, .bytes = sizeof index}};
    graft_output out = {&result, .bytes = sizeof result};
    assert_fails(graft_run(executor, in, 2, &out, 1, &error), GRAFT_INVALID, "4");
    index = -2;
    assert_ok(graft_run(executor, in, 2, &out, 1, &error));
    ck_assert_float_eq(result, 3);
    ck_assert(test_ran_on(executor, "y", _i ? "vault" : "mock"));
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

START_TEST(a_host_with_a_deadline_recovers_when_it_likes) {
    ledger book = {0};
    graft_runtime_options hooks = ledger_options(&book);
    scene s = scene_upscaler(mock_runtime(&hooks), 3, 4);
    graft_executor *executor =
        scene_executor(&s, OPTIONS(.backends = _i ? "vault,cpu_simd" : "mock,cpu_simd"));
    test_tensor result = test_tensor_create(GRAFT_F32, 4, s.expected.at[0].shape);
    graft_input in = {s.inputs.at[0].data, .bytes = s.inputs.at[0].bytes};
    graft_output out = {result.data, .bytes = result.bytes};
    mock_fail(NULL, "refine3", AT_AWAIT, GRAFT_KERNEL_FAILED);
    long calls = book.calls;

    assert_ok(graft_submit(executor, &in, 1, &out, 1, &error));
    assert_fails(graft_submit(executor, &in, 1, &out, 1, &error), GRAFT_INVALID, "still under way");
    int polls = 0;
    while (graft_poll(executor, 0, NULL) == GRAFT_PENDING)
        polls++;
    ck_assert_int_eq(polls, _i ? 1 : 6);
    assert_fails(graft_wait(executor, &error), GRAFT_KERNEL_FAILED, "an injected fault");
    assert_fails(graft_submit(executor, &in, 1, &out, 1, &error), GRAFT_KERNEL_FAILED,
                 "an injected fault");
    ck_assert_int_eq(book.calls, calls);
    ck_assert_str_eq(book.log, "");

    assert_ok(graft_recover(executor, &error));
    assert_ok(graft_submit(executor, &in, 1, &out, 1, &error));
    assert_ok(graft_wait(executor, &error));
    ck_assert_double_le(test_error(&result, &s.expected.at[0]), 1e-5);
    ck_assert_str_eq(scene_node(&s, executor, "refine3")->backend, "cpu_simd");
    ck_assert_uint_eq(s.report->recoveries, 1);
    assert_ok(graft_submit(executor, &in, 1, &out, 1, &error));
    graft_executor_destroy(executor);
    free(result.data);
    scene_end(&s);
}
END_TEST

START_TEST(a_recording_that_submit_gives_up_is_logged_later) {
    ledger book = {0};
    graft_runtime_options options = ledger_options(&book);
    scene s = scene_upscaler(mock_runtime(&options), 3, 4);
    mock.amends = true;
    s.shape.domain = "vault";
    graft_executor *executor = scene_executor(&s, OPTIONS(.backends = "vault"));
    graft_input in = {.data = mock_device_allocate(s.inputs.at[0].bytes), s.inputs.at[0].bytes};
    graft_output out = {.data = s.expected.at[0].data, s.expected.at[0].bytes};
    memset(mock_address(&(graft_buffer){"vault", (void *)in.data, 0, in.bytes}), 0, in.bytes);
    book.log[0] = '\0';
    mock_fail("vault", "features", AT_LAUNCH, GRAFT_KERNEL_FAILED);
    assert_ok(graft_submit(executor, &in, 1, &out, 1, &error));
    assert_fails(graft_wait(executor, &error), GRAFT_KERNEL_FAILED, "injected");
    ck_assert_str_eq(book.log, "");
    (void)graft_recover(executor, NULL);
    test_assert_contains(book.log, "were not recorded");
    mock_device_release((void *)in.data);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

START_TEST(verifying_blames_the_one_wrong_node) {
    for (int kind = 0; kind < 3; kind++) {
        scene s = scene_upscaler(mock_runtime(NULL), 3, 4);
        const char *backend = kind ? "mock" : "vault";
        mock.fuses = kind == 2;
        graft_executor *executor = scene_executor(
            &s, OPTIONS(.backends = kind ? "mock,cpu_ref" : "vault,cpu_ref",
                        .verify = _i % 2 ? GRAFT_VERIFY_MEMORY : GRAFT_VERIFY_RESULTS));
        mock_fail(backend, nodes[_i], AT_RESULT, GRAFT_KERNEL_FAILED);
        assert_right(&s, executor);
        for (int i = 0; i < TEST_COUNT(nodes); i++)
            ck_assert_uint_eq(scene_node(&s, executor, nodes[i])->refusal_count, i == _i);
        const graft_refusal *refusal = scene_node(&s, executor, nodes[_i])->refusals[0];
        ck_assert_int_eq(refusal->status, GRAFT_MISMATCH);
        test_assert_contains(refusal->reason, "element [0,0,0,0]");
        graft_executor_destroy(executor);
        scene_end(&s);
    }
}
END_TEST

static void add(TCase *tests) {
    tcase_add_test(tests, a_recording_that_submit_gives_up_is_logged_later);
    tcase_add_loop_test(tests, any_failure_at_any_step_costs_only_speed, 0, TEST_COUNT(nodes));
    tcase_add_loop_test(tests, a_failed_copy_or_allocation_leaves_the_device, 0, 4);
    tcase_add_test(tests, other_executors_learn_that_a_device_is_lost);
    tcase_add_test(tests, with_nobody_left_the_failure_is_returned);
    tcase_add_loop_test(tests, bad_input_data_moves_nothing, 0, 2);
    tcase_add_loop_test(tests, a_host_with_a_deadline_recovers_when_it_likes, 0, 2);
    tcase_add_loop_test(tests, verifying_blames_the_one_wrong_node, 0, TEST_COUNT(nodes));
}

int main(void) {
    return test_main("recovery", add);
}
