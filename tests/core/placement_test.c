/* Tables, deny rules, refusals, fusion offers, layouts, devices and precision. */
#include "scene.h"

#define F32 GRAFT_BIT(GRAFT_F32)
#define CONV_2D "f32[1,4,6,6] f32[4,2,3,3]"

static const struct {
    const char *terms[2], *inputs, *attrs;
    const char *attribute, *words; /* NULL: accepted */
} table_cases[] = {
    {{""}, "f32[1,4,6,6] f32[4,4,3,3]", "'stride':[1,1],'groups':1", NULL, NULL},
    {{""}, CONV_2D, "'groups':2", "groups", "groups=2 is not supported"},
    {{"groups"}, CONV_2D, "'groups':2,'dilation':[1,2]", "dilation", "dilation=[1,2]"},
    {{"groups", "transposed"}, CONV_2D, "'groups':2", NULL, NULL},
    {{"groups", "transposed"}, CONV_2D, "'transposed':true", NULL, NULL},
    {{"groups", "transposed"},
     CONV_2D,
     "'transposed':true,'groups':2",
     "transposed",
     "transposed=true"},
    {{"groups stride=1..2"}, CONV_2D, "'groups':2,'stride':[2,3]", "stride", "(only 1..2)"},
    {{"groups=2.. stride=1|3"}, CONV_2D, "'groups':2,'stride':[1,3]", NULL, NULL},
    {{"groups kernel=..2"}, CONV_2D, "'groups':2", "kernel", "kernel=[3,3]"},
    {{"groups group_channels=1"}, CONV_2D, "'groups':2", "group_channels", "group_channels=2"},
    {{"groups in_channels=4 out_channels=4 batch=1"}, CONV_2D, "'groups':2", NULL, NULL},
    {{"groups constant_weights=1"}, CONV_2D, "'groups':2", "constant_weights", "=false"},
    {{"groups padding asymmetric_padding=0"},
     CONV_2D,
     "'groups':2,'padding':[1,0,1,1]",
     "asymmetric_padding",
     "=true"},
    {{"groups"}, "f16[1,4,6,6] f16[4,2,3,3]", "'groups':2", "dtype", "dtype=f16"},
    {{"groups"}, "f32[1,4,6] f32[4,2,3]", "'groups':2", "rank", "rank=3"},
};

START_TEST(a_node_must_fit_one_row_in_full) {
    graft_row rows[2];
    for (int i = 0; i < 2; i++)
        rows[i] = (graft_row)GRAFT_ROW("conv", F32, GRAFT_BIT(4), 0, table_cases[_i].terms[i]);
    mock.rows = rows;
    mock.row_count = rows[1].attributes ? 2 : 1;
    scene s =
        scene_of_node(mock_runtime(NULL), "conv", table_cases[_i].inputs, table_cases[_i].attrs);
    graft_executor *executor = scene_executor(&s, OPTIONS(.backends = "mock,cpu_ref"));
    const graft_node_info *y = scene_node(&s, executor, "y");
    ck_assert_str_eq(y->backend, table_cases[_i].attribute ? "cpu_ref" : "mock");
    ck_assert_uint_eq(y->refusal_count, table_cases[_i].attribute != NULL);
    if (y->refusal_count) {
        ck_assert_str_eq(y->refusals[0]->backend, "mock");
        ck_assert_int_eq(y->refusals[0]->cause, GRAFT_CAUSE_TABLE);
        ck_assert_str_eq(y->refusals[0]->attribute, table_cases[_i].attribute);
        test_assert_contains(y->refusals[0]->reason, table_cases[_i].words);
    }
    assert_right(&s, executor);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

static const struct {
    const char *rule;
    int moved;
} deny_cases[] = {{"mock", 11},
                  {"mock:conv", 6},
                  {"mock:leaky_relu", 5},
                  {"mock:unary", 5},
                  {"mock:relu", 0},
                  {"mock:conv:transposed", 1},
                  {"mock:conv:transposed+groups", 0},
                  {"*:conv:kernel=99", 0},
                  {"mock:*:stride=2..", 1},
                  {"mock:conv:in_channels=3, mock:conv:kernel=6", 2},
                  {"mock:conv:transposed=false", 5},
                  {"absent:conv", 0}};

START_TEST(a_deny_rule_moves_just_what_it_names) {
    scene s = scene_upscaler(mock_runtime(NULL), 5, 4);
    graft_executor *executor =
        scene_executor(&s, OPTIONS(.backends = "mock,cpu_ref", .deny = deny_cases[_i].rule));
    int moved = 0;
    ck_assert_int_eq(scene_count(&s, executor, NULL), 11);
    for (size_t i = 0; i < s.report->node_count; i++) {
        const graft_node_info *node = s.report->nodes[i];
        moved += strcmp(node->backend, "cpu_ref") == 0;
        if (node->refusal_count)
            ck_assert(node->refusals[0]->cause == GRAFT_CAUSE_DENIED &&
                      strstr(node->refusals[0]->reason, "denied by the rule"));
    }
    ck_assert_uint_eq(s.report->fallback_count, 0);
    ck_assert_int_eq(moved, deny_cases[_i].moved);
    assert_right(&s, executor);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

START_TEST(a_rewrite_does_not_hide_a_node_from_a_rule) {
    scene s = scene_of(mock_runtime(NULL), small_modconv);
    graft_executor *executor = scene_executor(
        &s, OPTIONS(.backends = "absent,cpu_simd,cpu_ref",
                    .deny = _i ? "cpu_simd:conv:transposed+groups" : "absent:conv:groups"));
    const graft_node_info *up = scene_node(&s, executor, "up");
    ck_assert_str_eq(up->backend, _i ? "cpu_ref" : "cpu_simd");
    ck_assert_int_eq(strstr(up->attributes, "groups=2") != NULL, _i);
    assert_right(&s, executor);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

START_TEST(a_mistyped_rule_is_an_error) {
    static const char *const cases[][2] = {{"mock:cnov", "did you mean 'conv'"},
                                           {"mock:conv:transpose", "did you mean 'transposed'"},
                                           {"mock:conv:groups=", "a term must be"},
                                           {"mock:conv:groups=1.5", "a term must be"},
                                           {":conv", "the form is"}};
    scene s = scene_of(mock_runtime(NULL), small_modconv);
    graft_executor *executor;
    for (int i = 0; i < TEST_COUNT(cases); i++)
        assert_fails(
            graft_executor_create(s.graph, OPTIONS(.deny = cases[i][0]), &executor, &error),
            GRAFT_INVALID, cases[i][1]);
    scene_end(&s);
}
END_TEST

START_TEST(when_nobody_is_left_every_reason_is_listed) {
    scene s = scene_of(mock_runtime(NULL), small_modconv);
    graft_executor *executor;
    mock_fail("vault", NULL, AT_OPEN, GRAFT_UNSUPPORTED);
    assert_fails(graft_executor_create(
                     s.graph,
                     OPTIONS(.backends = "vault,cpu_sind,mock", .deny = "mock:conv:transposed"),
                     &executor, &error),
                 GRAFT_UNSUPPORTED,
                 "node 'up': no backend can run this conv:\n  vault: an injected fault\n"
                 "  cpu_sind: no plugin of that name is loaded; did you mean 'cpu_simd'?\n"
                 "  mock: transposed=true is denied by the rule 'mock:conv:transposed'");
    ck_assert_ptr_null(executor);
    scene_end(&s);
}
END_TEST

START_TEST(a_refusal_at_prepare_is_recorded_and_logged) {
    ledger book = {0};
    graft_runtime_options hooks = ledger_options(&book);
    scene s = scene_upscaler(mock_runtime(&hooks), 4, 4);
    mock_fail("mock", "refine2", AT_PREPARE, GRAFT_UNSUPPORTED);
    graft_executor *executor = scene_executor(&s, OPTIONS(.backends = "mock,cpu_ref,vault"));
    ck_assert_str_eq(scene_node(&s, executor, "refine2")->refusals[0]->attribute, "injected");
    ck_assert_int_eq(scene_node(&s, executor, "refine2")->refusals[0]->cause, GRAFT_CAUSE_PREPARE);
    ck_assert(test_ran_on(executor, "refine2", "cpu_ref") &&
              test_ran_on(executor, "refine3", "mock"));
    ck_assert_str_eq(book.log, "1 node 'refine2': mock passes: an injected fault\n");
    ck_assert_msg(mock.devices == 0, "the order never reached the device");
    assert_right(&s, executor);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

START_TEST(deferring_finds_a_better_backend_or_comes_back) {
    static const char *const cases[][2] = {
        {"keeper,vault,cpu_ref", "vault"}, {"keeper,cpu_simd", "keeper"},
        {"keeper,cellar", "keeper"},       {"mock,cpu_ref", "mock"},
        {"mock,cpu_simd", "cpu_simd"},     {"mock", "mock"}};
    scene s = scene_upscaler(mock_runtime(NULL), 4, 4);
    for (int i = 0; i < TEST_COUNT(cases); i++) {
        mock_fail(cases[i][0][0] == 'k' ? "keeper" : "mock", "refine2", AT_PREPARE, GRAFT_DEFERRED);
        graft_executor *executor = scene_executor(&s, OPTIONS(.backends = cases[i][0]));
        const graft_node_info *node = scene_node(&s, executor, "refine2");
        ck_assert_str_eq(node->backend, cases[i][1]);
        ck_assert_uint_eq(node->refusal_count, strcmp(node->backend, mock.plugin) != 0);
        assert_right(&s, executor);
        graft_executor_destroy(executor);
    }
    scene_end(&s);
}
END_TEST

START_TEST(every_backend_that_deferred_is_asked_again) {
    scene s = scene_upscaler(mock_runtime(NULL), 4, 4);
    mock_fail(NULL, "refine2", AT_PREPARE, GRAFT_DEFERRED);
    mock.refuses_insisting = "keeper";
    graft_executor *executor =
        scene_executor(&s, OPTIONS(.backends = _i ? "keeper,vault" : "keeper,vault,cpu_simd"));
    const graft_node_info *node = scene_node(&s, executor, "refine2");
    ck_assert_str_eq(node->backend, "vault");
    ck_assert_uint_eq(node->refusal_count, 1);
    ck_assert_int_eq(node->refusals[0]->status, GRAFT_UNSUPPORTED);
    assert_right(&s, executor);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

START_TEST(an_offer_ends_at_what_the_rules_deny) {
    scene s = scene_upscaler(mock_runtime(NULL), 4, 4);
    mock.fuses = true;
    mock.refuses_fused = _i;
    graft_executor *executor =
        scene_executor(&s, OPTIONS(.backends = "mock,cpu_ref", .deny = "mock:conv:transposed"));
    ck_assert_uint_eq(mock.longest_offer, 10);
    ck_assert_int_eq(scene_node(&s, executor, "refine4_act")->step, _i ? 9 : 0);
    ck_assert(test_ran_on(executor, "features", "mock"));
    assert_right(&s, executor);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

START_TEST(a_fused_step_still_writes_what_others_read) {
    scene s = scene_of(
        mock_runtime(NULL),
        "{'graft':1,'inputs':[{'name':'x','dtype':'f32','shape':[2,3]}],'nodes':["
        "{'op':'exp','inputs':['x'],'outputs':['a']},{'op':'sin','inputs':['a'],'outputs':['b']},"
        "{'op':'cos','inputs':['b'],'outputs':['c']},{'op':'flatten','inputs':['b'],'outputs':['v']"
        ",'attrs':{'axis':0}},"
        "{'op':'neg','inputs':['v'],'outputs':['d']}],'outputs':['c','a','d','x','v']}");
    mock.fuses = true;
    graft_executor *executor = scene_executor(&s, OPTIONS(.backends = "mock"));
    ck_assert_uint_eq(mock.longest_offer, 3);
    assert_right(&s, executor);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

START_TEST(fusing_takes_nothing_from_an_earlier_backend) {
    static const graft_row rows[] = {GRAFT_ROW("conv", F32, 0, 0, "padding in_channels=16"),
                                     GRAFT_ROW("unary", F32, 0, 0, "function alpha")};
    mock.rows = rows;
    mock.row_count = 2;
    scene s = scene_upscaler(mock_runtime(NULL), 8, 8);
    mock_fail("mock", "features_act", _i ? AT_PREPARE : AT_NO_TIME, GRAFT_UNSUPPORTED);
    graft_executor *executor = scene_executor(&s, OPTIONS(.backends = "mock,cpu_simd"));
    ck_assert(test_ran_on(executor, "features", "cpu_simd") &&
              test_ran_on(executor, "refine1", "mock"));
    const graft_node_info *activation = scene_node(&s, executor, "features_act");
    ck_assert_str_eq(activation->backend, _i ? "cpu_simd" : "mock");
    ck_assert_uint_eq(activation->refusal_count, _i);
    ck_assert_int_eq(activation->step == 0, _i);
    assert_right(&s, executor);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

START_TEST(layouts_are_converted_only_at_borders) {
    scene s = scene_upscaler(mock_runtime(NULL), 12, 16);
    graft_executor *executor = scene_executor(
        &s, OPTIONS(.backends = "cpu_simd,cpu_ref", .deny = "cpu_simd:conv:transposed"));
    ck_assert_int_eq(scene_node(&s, executor, "refine2_act")->layout, GRAFT_LAYOUT_CHANNELS_LAST);
    ck_assert_int_le(scene_count(&s, executor, "convert"), 2);
    assert_right(&s, executor);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

START_TEST(values_cross_domains_only_when_they_must) {
    static const struct {
        const char *backends, *deny;
        int copies, devices;
    } cases[] = {{"vault", "", 2, 1},
                 {"keeper,vault", "", 2, 1},
                 {"keeper,cpu_simd", "", 12, 1},
                 {"vault,cpu_simd", "vault:conv:transposed", 2, 1},
                 {"vault,cellar", "vault:conv:transposed", 4, 2}};
    scene s = scene_upscaler(mock_runtime(NULL), 5, 6);
    graft_executor *executor =
        scene_executor(&s, OPTIONS(.backends = cases[_i].backends, .deny = cases[_i].deny));
    ck_assert_int_eq(scene_count(&s, executor, "copy"), cases[_i].copies);
    ck_assert_int_eq(mock.devices, cases[_i].devices);
    ck_assert_uint_gt(s.report->memory->device, 0);
    assert_right(&s, executor);
    ck_assert_int_eq(mock.copies, cases[_i].copies);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

START_TEST(consecutive_device_steps_are_replayed) {
    scene s = scene_upscaler(mock_runtime(NULL), 4, 4);
    graft_executor *executor = scene_executor(&s, OPTIONS(.backends = "keeper,vault"));
    mock.launches = 0;
    assert_right(&s, executor);
    ck_assert_int_eq(mock.replays, 1);
    ck_assert_int_eq(mock.launches, 0);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

START_TEST(a_provider_stays_while_its_device_is_used) {
    scene s = scene_upscaler(mock_runtime(NULL), 4, 4);
    graft_executor_destroy(scene_executor(&s, OPTIONS(.backends = "keeper,cpu_ref")));
    graft_executor *executor = scene_executor(&s, OPTIONS(.backends = "vault"));
    assert_ok(graft_plugin_unload(s.runtime, "keeper", &error));
    assert_ok(graft_plugin_unload(s.runtime, "vault", &error));
    ck_assert_int_eq(mock.devices, 1);
    assert_right(&s, executor);
    graft_executor_destroy(executor);
    ck_assert_int_eq(mock.devices + mock.blocks, 0);
    scene_end(&s);
}
END_TEST

START_TEST(half_precision_keeps_f32_at_the_ends) {
    scene s = scene_upscaler(mock_runtime(NULL), 6, 6);
    graft_executor *executor = scene_executor(
        &s, OPTIONS(.backends = _i ? "vault" : "cpu_simd", .precision = GRAFT_PRECISION_F16));
    ck_assert_int_eq(scene_node(&s, executor, "enlarge")->dtype, _i ? GRAFT_F16 : GRAFT_F32);
    ck_assert_int_eq(graft_executor_output(executor, 0)->dtype, GRAFT_F32);
    if (_i)
        ck_assert_int_eq(scene_count(&s, executor, "convert"), 2);
    ck_assert_double_le(scene_error(&s, executor), _i ? 1e-2 : 1e-5);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

START_TEST(the_host_may_keep_its_buffers_on_the_device) {
    scene s = scene_upscaler(mock_runtime(NULL), 3, 4);
    graft_binding bindings[] = {s.shape, {sizeof *bindings, .output = true, .domain = "vault"}};
    bindings[0].domain = "vault";
    graft_executor *executor = scene_executor(
        &s, OPTIONS(bindings, 2, .backends = _i ? "cpu_simd" : "vault", .queue = &s));
    ck_assert_ptr_eq(mock.host_queue, &s);
    ck_assert_int_eq(scene_count(&s, executor, "copy"), _i ? 2 : 0);
    test_tensor result = s.expected.at[0];
    void *handle = mock_device_allocate(4096);
    graft_input in = {handle, s.inputs.at[0].bytes, .offset = 4};
    graft_output out = {handle, result.bytes, .offset = 1024};
    memcpy(mock_address(&(graft_buffer){"vault", handle, in.offset, in.bytes}), s.inputs.at[0].data,
           in.bytes);
    assert_ok(graft_run(executor, &in, 1, &out, 1, &error));
    result.data = mock_address(&(graft_buffer){"vault", handle, out.offset, out.bytes});
    ck_assert_double_le(test_error(&result, &s.expected.at[0]), 1e-5);

    mock_fail(NULL, NULL, _i ? AT_COPY : AT_AWAIT, GRAFT_DEVICE_LOST);
    assert_fails(graft_run(executor, &in, 1, &out, 1, &error), GRAFT_DEVICE_LOST,
                 "'x' lies only on the device 'vault'");
    mock_device_release(handle);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

START_TEST(packs_are_made_once_per_graph) {
    scene s = scene_upscaler(mock_runtime(NULL), 4, 4);
    graft_executor *first = scene_executor(&s, OPTIONS(.backends = _i ? "vault" : "mock"));
    graft_executor *second;
    graft_binding larger = {sizeof larger, .rank = 4, .shape = {1, 3, 9, 7}};
    assert_ok(scene_derive(first, OPTIONS(&larger, 1), &second, &error));
    ck_assert_int_eq(graft_executor_output(second, 0)->shape[2], 18);
    ck_assert(test_ran_on(second, "enlarge", _i ? "vault" : "mock"));
    graft_executor_destroy(first);
    graft_executor_destroy(second);
    graft_executor_destroy(scene_executor(&s, OPTIONS(.backends = _i ? "vault" : "mock")));
    ck_assert_int_eq(mock.fills, 6);
    scene_end(&s);
}
END_TEST

START_TEST(the_arena_is_reused) {
    scene s = scene_upscaler(mock_runtime(NULL), 16, 16);
    graft_executor *executor = scene_executor(&s, OPTIONS(.backends = "cpu_ref"));
    ck_assert_int_eq(scene_count(&s, executor, NULL), 11);
    ck_assert_uint_lt(s.report->memory->arena, sizeof(float[16][16][16]) * 7);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_loop_test(tests, a_node_must_fit_one_row_in_full, 0, TEST_COUNT(table_cases));
    tcase_add_loop_test(tests, a_deny_rule_moves_just_what_it_names, 0, TEST_COUNT(deny_cases));
    tcase_add_loop_test(tests, a_rewrite_does_not_hide_a_node_from_a_rule, 0, 2);
    tcase_add_test(tests, a_mistyped_rule_is_an_error);
    tcase_add_test(tests, when_nobody_is_left_every_reason_is_listed);
    tcase_add_test(tests, a_refusal_at_prepare_is_recorded_and_logged);
    tcase_add_test(tests, deferring_finds_a_better_backend_or_comes_back);
    tcase_add_loop_test(tests, every_backend_that_deferred_is_asked_again, 0, 2);
    tcase_add_loop_test(tests, an_offer_ends_at_what_the_rules_deny, 0, 2);
    tcase_add_test(tests, a_fused_step_still_writes_what_others_read);
    tcase_add_loop_test(tests, fusing_takes_nothing_from_an_earlier_backend, 0, 2);
    tcase_add_test(tests, layouts_are_converted_only_at_borders);
    tcase_add_loop_test(tests, values_cross_domains_only_when_they_must, 0, 5);
    tcase_add_test(tests, consecutive_device_steps_are_replayed);
    tcase_add_test(tests, a_provider_stays_while_its_device_is_used);
    tcase_add_loop_test(tests, half_precision_keeps_f32_at_the_ends, 0, 2);
    tcase_add_loop_test(tests, the_host_may_keep_its_buffers_on_the_device, 0, 2);
    tcase_add_loop_test(tests, packs_are_made_once_per_graph, 0, 2);
    tcase_add_test(tests, the_arena_is_reused);
}

int main(void) {
    return test_main("placement", add);
}
