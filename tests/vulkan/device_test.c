/* The Vulkan plugin as a guest: when it is opened, what a run costs, limits and failures. */
#include "game.h"

/* Steps that no fusion joins, each of which needs the one before. */
#define CHAIN(shape)                                                                               \
    "{'graft':1,'inputs':[{'name':'x','dtype':'f32','shape':" shape "}],'outputs':['y'],'nodes':[" \
    "{'op':'softmax','inputs':['x'],'name':'a','outputs':['a'],'attrs':{'axis':0}},"               \
    "{'op':'softmax','inputs':['a'],'name':'b','outputs':['b'],'attrs':{'axis':1}},"               \
    "{'op':'softmax','inputs':['b'],'name':'y','outputs':['y'],'attrs':{'axis':0}}]}"

static scene chain(void) {
    return scene_of(test_runtime(), CHAIN("[300,40]"));
}

static graft_executor *on_the_games_device(scene *s, const char *backends) {
    return scene_executor(s, GAME_OPTIONS(.backends = backends));
}

static void end(scene *s, graft_executor *executor) {
    graft_executor_destroy(executor);
    scene_end(s);
}

START_TEST(it_takes_nodes_only_when_it_is_asked_for) {
    scene s = chain();
    int stream;
    const struct {
        const graft_executor_options *options;
        bool taken;
    } cases[] = {{OPTIONS(.threads = 1), false},
                 {OPTIONS(.queue = &stream), false},
                 {OPTIONS(.backends = "vulkan"), true},
                 {OPTIONS(.backends = "vulkan", .queue = &stream), true},
                 {GAME_OPTIONS(.backends = NULL), true}};
    graft_executor *executor = scene_executor(&s, cases[_i].options);
    ck_assert(test_ran_on(executor, "y", "vulkan") == cases[_i].taken);
    const graft_node_info *node = scene_node(&s, executor, "y");
    for (size_t i = 0; i < node->refusal_count; i++)
        ck_assert_str_ne(node->refusals[i]->backend, "vulkan");
    assert_right(&s, executor);
    end(&s, executor);
}
END_TEST

START_TEST(without_a_driver_it_says_why_and_steps_aside) {
    scene s = chain();
    setenv("VK_DRIVER_FILES", "/nonexistent.json", 1);
    graft_executor *executor = scene_executor(&s, OPTIONS(.backends = "vulkan,cpu_ref"));
    unsetenv("VK_DRIVER_FILES");
    test_assert_contains(scene_node(&s, executor, "y")->refusals[0]->reason, "driver");
    assert_right(&s, executor);
    end(&s, executor);
}
END_TEST

START_TEST(a_wrong_description_is_refused_with_its_cause) {
    scene s = chain();
    graft_vulkan_device wrong[] = {game.device, game.device, game.device, game.device};
    const char *words[] = {"needs all of", "frames_in_flight is 9", "family 99", "needs its size"};
    wrong[0].queue = NULL;
    wrong[1].frames_in_flight = 9;
    wrong[2].queue_family = 99;
    wrong[3].size = 0;
    graft_executor *executor;
    for (int i = 0; i < TEST_COUNT(wrong); i++)
        assert_fails(graft_executor_create(s.graph,
                                           OPTIONS(.backends = "vulkan", .device = &wrong[i],
                                                   .queue_domain = GRAFT_VULKAN),
                                           &executor, &error),
                     i == 3 ? GRAFT_INVALID : GRAFT_UNSUPPORTED, words[i]);
    assert_fails(graft_executor_create(s.graph, OPTIONS(.device = &game.device), &executor, &error),
                 GRAFT_INVALID, "'queue_domain'");
    scene_end(&s);
}
END_TEST

START_TEST(executors_share_the_device_and_the_last_lets_it_go) {
    scene s = chain();
    graft_executor *first = on_the_games_device(&s, "vulkan");
    int pipelines = spy.pipelines;
    graft_executor *second = on_the_games_device(&s, "vulkan");
    ck_assert_int_eq(spy.pipelines, pipelines);
    graft_executor_destroy(first);
    assert_right(&s, second);
    graft_executor_destroy(second);
    ck_assert_int_eq(spy.live_allocations, 0);
    scene_end(&s);
}
END_TEST

START_TEST(a_run_is_one_submission_of_one_recording_and_allocates_nothing) {
    ledger book = {0};
    graft_runtime_options options = ledger_options(&book);
    graft_runtime *runtime;
    assert_ok(graft_runtime_create(&options, &runtime, &error));
    scene s = scene_of(runtime, CHAIN("[300,40]"));
    graft_executor *executor = on_the_games_device(&s, "vulkan");
    const spy_state before = spy;
    const long calls = book.calls;
    for (int i = 0; i < 5; i++)
        assert_right(&s, executor);
    ck_assert_int_eq(spy.submissions - before.submissions, 5);
    ck_assert_int_eq(spy.replays - before.replays, 5);
    ck_assert_int_eq(spy.dispatches, before.dispatches);
    ck_assert_int_eq(spy.allocations, before.allocations);
    ck_assert_int_eq(book.calls, calls);
    end(&s, executor);
    ck_assert_int_eq(book.blocks, 0);
}
END_TEST

START_TEST(steps_that_share_nothing_have_no_barrier_between_them) {
    scene s =
        scene_of(test_runtime(), "{'graft':1,'inputs':[{'name':'x','dtype':'f32','shape':[64]}],"
                                 "'outputs':['a','b','y'],'nodes':["
                                 "{'op':'exp','inputs':['x'],'name':'a','outputs':['a']},"
                                 "{'op':'tanh','inputs':['x'],'name':'b','outputs':['b']},"
                                 "{'op':'neg','inputs':['x'],'name':'y','outputs':['y']}]}");
    graft_executor *warm = on_the_games_device(&s, "vulkan");
    const spy_state before = spy;
    graft_executor *executor =
        scene_executor(&s, GAME_OPTIONS(.backends = "vulkan", .no_fusion = true));
    ck_assert_int_eq(spy.dispatches - before.dispatches, 3);
    ck_assert_int_le(spy.barriers - before.barriers, 0);
    assert_right(&s, executor);
    graft_executor_destroy(warm);
    end(&s, executor);
}
END_TEST

START_TEST(validation_catches_a_barrier_that_is_removed) {
    scene s = chain();
    graft_executor *sound = on_the_games_device(&s, "vulkan");
    assert_right(&s, sound);
    ck_assert_int_eq(game.complaints, 0);
    spy.drop_barriers = true;
    graft_executor *flawed = on_the_games_device(&s, "vulkan");
    ck_assert_int_gt(game.hazards, 0);
    game.complaints -= game.hazards;
    graft_executor_destroy(flawed);
    end(&s, sound);
}
END_TEST

START_TEST(a_dispatch_is_split_at_the_limit_on_groups) {
    scene s = scene_of(test_runtime(), CHAIN("[300,400]"));
    spy.group_limit = 3;
    graft_executor *executor = on_the_games_device(&s, "vulkan");
    assert_right(&s, executor);
    ck_assert_uint_eq(spy.most_groups, 3);
    end(&s, executor);
}
END_TEST

/* With the least work there are more parts than a recording or a frame holds. */
START_TEST(long_work_is_submitted_in_parts) {
    scene s = scene_of(test_runtime(), CHAIN("[600,400]"));
    game.device.part_work = _i ? 1 : 100000;
    graft_executor *executor = on_the_games_device(&s, "vulkan");
    const int before = spy.submissions;
    assert_right(&s, executor);
    ck_assert_int_gt(spy.submissions - before, _i ? 256 : 5);
    assert_right(&s, executor);
    end(&s, executor);
}
END_TEST

START_TEST(a_tensor_past_the_range_of_a_binding_is_split_or_refused) {
    scene s = scene_of(test_runtime(), CHAIN("[600,400]"));
    spy.range_limit = 1 << 19;
    graft_executor *executor = on_the_games_device(&s, "vulkan,cpu_ref");
    if (!test_ran_on(executor, "y", "vulkan"))
        test_assert_contains(scene_node(&s, executor, "y")->refusals[0]->reason, "524288");
    assert_right(&s, executor);
    end(&s, executor);
}
END_TEST

/* The weight is larger than the staging memory for uploads, and verifying copies more than the plan
 * has reserved. */
START_TEST(copies_larger_than_the_staging_memory_arrive_whole) {
    graft_runtime *runtime = test_runtime();
    graft_graph *graph = test_node(runtime, "add", "f32[2200001] f32[2200001]", "");
    test_tensors inputs = test_random_inputs(graph, 1);
    graft_binding fixed =
        BINDING("x1", .values = inputs.at[1].data, .values_size = inputs.at[1].bytes);
    graft_executor *executor;
    assert_ok(graft_executor_create(
        graph, GAME_OPTIONS(&fixed, 1, .backends = "vulkan", .verify = GRAFT_VERIFY_MEMORY),
        &executor, &error));
    test_tensors outputs = test_run(executor, &inputs);
    const float *a = inputs.at[0].data, *b = inputs.at[1].data, *sums = outputs.at[0].data;
    size_t wrong = 0;
    for (size_t i = 0; i < outputs.at[0].count; i++)
        wrong += sums[i] != (float)(a[i] + b[i]);
    ck_assert_uint_eq(wrong, 0);
    test_tensors_free(&inputs);
    test_tensors_free(&outputs);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

START_TEST(a_device_without_room_falls_back) {
    scene s = scene_of_node(test_runtime(), "exp", "f32[3000000]", "");
    spy.allocation_limit = 16 << 20;
    graft_executor *executor = on_the_games_device(&s, "vulkan,cpu_simd");
    test_assert_contains(scene_node(&s, executor, "y")->refusals[0]->reason, "no room");
    assert_right(&s, executor);
    end(&s, executor);
}
END_TEST

/* Each submission fails in turn: those of the known-answer tests, of uploads, and of two runs. */
START_TEST(a_failure_at_any_submission_costs_only_speed) {
    scene s = chain();
    spy.failure = _i ? VK_ERROR_DEVICE_LOST : VK_ERROR_OUT_OF_DEVICE_MEMORY;
    graft_executor *executor = on_the_games_device(&s, "vulkan");
    const int opening = spy.submissions;
    graft_executor_destroy(executor);
    const int moments[] = {1, 2, opening, opening + 1, opening + 2};
    for (int i = 0; i < TEST_COUNT(moments); i++) {
        spy.submissions = 0;
        spy.fail_submission = moments[i];
        executor = on_the_games_device(&s, "vulkan,cpu_ref");
        assert_right(&s, executor);
        assert_right(&s, executor);
        ck_assert_int_ge(spy.submissions, spy.fail_submission);
        if (_i) {
            ck_assert(test_ran_on(executor, "y", "cpu_ref"));
            test_assert_contains(scene_node(&s, executor, "y")->refusals[0]->reason, "lost");
        }
        graft_executor_destroy(executor);
    }
    scene_end(&s);
}
END_TEST

static char *stored;
static size_t stored_bytes;

static void store_cache(void *user, const void *cache, size_t bytes) {
    ++*(int *)user;
    free(stored);
    stored = memcpy(malloc(bytes), cache, stored_bytes = bytes);
}

START_TEST(the_host_stores_the_pipeline_cache_and_a_damaged_one_is_ignored) {
    scene s = chain();
    int stores = 0;
    graft_vulkan_device device = {.size = sizeof device, .get_instance_proc_addr = spy_find};
    device = _i ? game.device : device;
    device.store_cache = store_cache;
    device.user = &stores;
    const graft_executor_options *options =
        OPTIONS(.queue_domain = GRAFT_VULKAN, .device = &device);
    graft_executor *executor = scene_executor(&s, options);
    graft_executor_destroy(scene_executor(&s, options));
    graft_executor_destroy(executor);
    ck_assert_int_eq(stores, 1);
    device.store_cache = NULL;
    device.cache = stored;
    for (size_t cut = 0; cut < 2; cut++) {
        device.cache_bytes = stored_bytes - cut;
        executor = scene_executor(&s, options);
        ck_assert_uint_eq(spy.cache_bytes, cut ? 0 : stored_bytes - sizeof(uint64_t));
        ck_assert(test_ran_on(executor, "y", "vulkan"));
        assert_right(&s, executor);
        graft_executor_destroy(executor);
    }
    free(stored);
    stored = NULL;
    scene_end(&s);
}
END_TEST

static int locked_submissions, submissions_at_lock;

static void lock_queue(void *user) {
    ck_assert(!*(bool *)user);
    *(bool *)user = true;
    submissions_at_lock = spy.submissions;
}

static void unlock_queue(void *user) {
    ck_assert(*(bool *)user);
    *(bool *)user = false;
    locked_submissions += spy.submissions - submissions_at_lock;
}

START_TEST(the_hosts_lock_surrounds_every_submission) {
    scene s = chain();
    bool locked = false;
    game.device.user = &locked;
    game.device.lock_queue = lock_queue;
    game.device.unlock_queue = unlock_queue;
    graft_executor *executor = on_the_games_device(&s, "vulkan");
    assert_right(&s, executor);
    end(&s, executor);
    ck_assert_int_eq(locked_submissions, spy.submissions);
}
END_TEST

START_TEST(it_can_be_linked_statically) {
    graft_runtime *runtime;
    graft_runtime_options options = {.size = sizeof options, .no_default_plugins = true};
    assert_ok(graft_runtime_create(&options, &runtime, &error));
    assert_ok(graft_plugin_register(runtime, graft_cpu_ref_entry, &error));
    assert_ok(graft_plugin_register(runtime, graft_vulkan_entry, &error));
    scene s = scene_of(runtime, CHAIN("[300,40]"));
    graft_executor *executor = on_the_games_device(&s, "vulkan");
    assert_right(&s, executor);
    end(&s, executor);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_loop_test(tests, it_takes_nodes_only_when_it_is_asked_for, 0, 5);
    tcase_add_test(tests, without_a_driver_it_says_why_and_steps_aside);
    tcase_add_test(tests, a_wrong_description_is_refused_with_its_cause);
    tcase_add_test(tests, executors_share_the_device_and_the_last_lets_it_go);
    tcase_add_test(tests, a_run_is_one_submission_of_one_recording_and_allocates_nothing);
    tcase_add_test(tests, steps_that_share_nothing_have_no_barrier_between_them);
    if (game.validated)
        tcase_add_test(tests, validation_catches_a_barrier_that_is_removed);
    tcase_add_test(tests, a_dispatch_is_split_at_the_limit_on_groups);
    tcase_add_loop_test(tests, long_work_is_submitted_in_parts, 0, 2);
    tcase_add_test(tests, a_tensor_past_the_range_of_a_binding_is_split_or_refused);
    tcase_add_test(tests, copies_larger_than_the_staging_memory_arrive_whole);
    tcase_add_test(tests, a_device_without_room_falls_back);
    tcase_add_loop_test(tests, a_failure_at_any_submission_costs_only_speed, 0, 2);
    tcase_add_loop_test(tests, the_host_stores_the_pipeline_cache_and_a_damaged_one_is_ignored, 0,
                        2);
    tcase_add_test(tests, the_hosts_lock_surrounds_every_submission);
    tcase_add_test(tests, it_can_be_linked_statically);
}

int main(void) {
    return game_main("vulkan's device", add);
}
