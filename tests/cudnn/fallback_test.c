/* When cuDNN refuses, is weak, or fails, the node moves on, with a reason. */
#include "cudnn/known_bad.h"
#include "harness.h"

#include <stdio.h>

#define BOTH "cudnn,cuda_native"
#define WITH_CPU "cudnn,cpu_ref"
#define PLAIN_LAYER "f16[1,16,6,6] f16[16,16,3,3]"

static placement place_conv(const char *inputs, const char *attrs, const char *backends) {
    graft_graph *graph = test_node(runtime, "conv", inputs, attrs);
    placement found = place_and_check(graph, backends);
    graft_graph_destroy(graph);
    return found;
}

START_TEST(a_refused_node_goes_to_cuda_native_without_the_host) {
    graft_graph *graph = test_graph(
        runtime,
        "{'graft':1,'inputs':[{'name':'x','dtype':'f16','shape':[1,16,9,9]},"
        "{'name':'w','dtype':'f16','shape':[16,16,3,3]}],'nodes':["
        "{'op':'conv','inputs':['x','w'],'outputs':['a']},"
        "{'op':'conv','inputs':['a','w'],'outputs':['b'],'attrs':{'dilation':2,'padding':1}},"
        "{'op':'conv','inputs':['b','w'],'outputs':['y']}],'outputs':['y']}");
    stand_in_setup()->refused = CUDNN_ATTR_CONVOLUTION_DILATIONS;
    graft_executor *executor = test_executor(graph, NULL);
    ck_assert(test_ran_on(executor, "a", "cudnn"));
    ck_assert(test_ran_on(executor, "b", "cuda_native"));
    ck_assert(test_ran_on(executor, "y", "cudnn"));
    emulator_counts before = *emulator_count();
    ck_assert_double_le(error_of(graph, executor), test_tolerance(GRAFT_F16));
    ck_assert_int_eq(emulator_count()->uploads - before.uploads, 2);
    ck_assert_int_eq(emulator_count()->downloads - before.downloads, 1);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
}
END_TEST

START_TEST(a_refusal_has_our_attribute_and_cudnns_words) {
    static const struct {
        cudnnBackendAttributeName_t refused;
        const char *attribute, *term;
    } cases[] = {{CUDNN_ATTR_CONVOLUTION_DILATIONS, "dilation", "for dilation=1,2 on sm_90"},
                 {CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, "stride", "for stride=3,1 on sm_90"},
                 {CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, "padding", "for padding=2,2,2,2 on sm_90"},
                 {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, "", "kernel=3,3 groups=2 stride=3,1"}};
    stand_in_setup()->refused = cases[_i].refused;
    placement y = place_conv("f16[1,16,6,6] f16[16,8,3,3] f16[16]",
                             "'groups':2,'dilation':[1,2],'stride':[3,1],'padding':2", WITH_CPU);
    ck_assert_str_eq(y.backend, "cpu_ref");
    ck_assert_int_eq(y.refusal, GRAFT_UNSUPPORTED);
    ck_assert_str_eq(y.attribute, cases[_i].attribute);
    test_assert_contains(y.reason, cases[_i].term);
    test_assert_contains(y.reason, ": CUDNN_STATUS_NOT_SUPPORTED");
    test_assert_contains(y.reason, "; Reason: ");
}
END_TEST

START_TEST(what_cudnn_cannot_express_is_refused) {
    static const char *const cases[][3] = {
        {"'transposed':true,'dilation':3,'output_padding':2,'padding':1", "output_padding",
         "output_padding=2"},
        {"'stride':2000000000,'padding':2000000000", "padding", "32 bits"}};
    placement y = place_conv("f32[1,2,5] f32[2,2,3]", cases[_i][0], WITH_CPU);
    ck_assert_int_eq(y.refusal, GRAFT_UNSUPPORTED);
    ck_assert_str_eq(y.attribute, cases[_i][1]);
    test_assert_contains(y.reason, cases[_i][2]);
}
END_TEST

START_TEST(weak_cases_prefer_cuda_native_but_run_without_it) {
    static const char *const cases[][3] = {
        {"f16[1,8,6,6] f16[8,1,3,3]", "'groups':8", "depthwise"},
        {"f16[1,8,6] f16[8,1,4]", "'groups':8,'transposed':true,'stride':2", "depthwise"},
        {"f16[1,16,4,4] f16[16,8,3,3]", "'groups':2,'transposed':true", "grouped transposed"}};
    placement y = place_conv(cases[_i][0], cases[_i][1], BOTH);
    ck_assert_str_eq(y.backend, "cuda_native");
    ck_assert_int_eq(y.refusal, GRAFT_DEFERRED);
    ck_assert_str_eq(y.attribute, "groups");
    test_assert_contains(y.reason, cases[_i][2]);
    ck_assert_str_eq(place_conv(cases[_i][0], cases[_i][1], WITH_CPU).backend, "cudnn");
}
END_TEST

START_TEST(inexact_engines_are_passed_over) {
    static const uint32_t notes[] = {NOTE(DOWN_CONVERT_INPUTS),
                                     NOTE(REDUCED_PRECISION_REDUCTION),
                                     NOTE(NONDETERMINISTIC),
                                     NOTE(FFT),
                                     NOTE(WINOGRAD),
                                     NOTE(TYPE_COUNT) /* one from a later version */};
    harness_open_plugin();
    stand_in_setup()->added_notes = notes[_i];
    placement y = place_conv(PLAIN_LAYER, "", WITH_CPU);
    test_assert_contains(y.reason, "inexact or nondeterministic");
    ck_assert_int_eq(stand_in_count()->executions, 0);
}
END_TEST

START_TEST(workspace_is_capped) {
    stand_in_setup()->added_workspace = (256 << 20) + 1;
    test_assert_contains(place_conv(PLAIN_LAYER, "", WITH_CPU).reason, "over the workspace cap");
    stand_in_setup()->added_workspace = 100000;
    ck_assert_str_eq(place_conv(PLAIN_LAYER, "", WITH_CPU).backend, "cudnn");
}
END_TEST

START_TEST(a_known_bad_row_holds_for_its_versions_alone) {
    static const struct {
        size_t version;
        bool bad;
    } versions[] = {{90701, false}, {90800, true}, {91499, true}, {91500, false}};
    stand_in_setup()->version = versions[_i].version;
    placement y = place_conv("f16[1,8,4,4,4] f16[8,8,3,3,3] f16[8]", "", "cudnn");
    test_assert_contains(y.kernel, versions[_i].bad ? "then epilogue" : "forward+bias");
    test_assert_contains(place_conv(PLAIN_LAYER " f16[16]", "", "cudnn").kernel, "forward+bias");
}
END_TEST

START_TEST(a_known_bad_row_must_fit_in_full) {
    dnn_problem forward = {.axis_count = 2}, backward = {.axis_count = 3, .transposed = true};
    ck_assert(dnn_is_known_bad(92300, 120, &forward, 58));
    ck_assert(!dnn_is_known_bad(92200, 120, &forward, 58));
    ck_assert(!dnn_is_known_bad(92300, 90, &forward, 58));
    ck_assert(!dnn_is_known_bad(92300, 120, &forward, 57));
    ck_assert(!dnn_is_known_bad(92300, 120, &backward, 58));
    ck_assert(dnn_is_known_bad(91900, 75, &backward, 23));
    backward.axis_count = 2;
    ck_assert(!dnn_is_known_bad(91900, 75, &backward, 23));
}
END_TEST

START_TEST(an_engine_that_does_not_launch_gives_way_to_the_next) {
    place_conv(PLAIN_LAYER, "", "cudnn");
    int64_t first = stand_in_setup()->broken_engine = stand_in_count()->engine;
    harness_restart();
    ck_assert_str_eq(place_conv(PLAIN_LAYER, "", WITH_CPU).backend, "cudnn");
    ck_assert_int_ne(stand_in_count()->engine, first);
}
END_TEST

START_TEST(a_failed_run_moves_the_node_to_cuda_native) {
    graft_graph *graph = test_node(runtime, "conv", PLAIN_LAYER, "");
    graft_executor *executor = test_executor(graph, BOTH);
    ck_assert_double_le(error_of(graph, executor), test_tolerance(GRAFT_F16));
    stand_in_setup()->broken_engine = stand_in_count()->engine;
    ck_assert_double_le(error_of(graph, executor), test_tolerance(GRAFT_F16));
    placement y = placement_of(executor, "y");
    ck_assert_str_eq(y.backend, "cuda_native");
    ck_assert_int_eq(y.refusal, GRAFT_KERNEL_FAILED);
    test_assert_contains(y.reason, "CUDNN_STATUS_EXECUTION_FAILED_CUDART: the test made");
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
}
END_TEST

/* In a known-answer test, in the trials of two engines, and in the run. */
START_TEST(a_lost_device_moves_the_node_to_the_cpu) {
    if (_i > 0)
        harness_open_plugin();
    emulator_setup()->fault_at = emulator_count()->kernels + (_i > 0 ? _i : 5);
    placement y = place_conv(PLAIN_LAYER, "", WITH_CPU);
    ck_assert_str_eq(y.backend, "cpu_ref");
    ck_assert_int_eq(y.refusal, GRAFT_DEVICE_LOST);
    test_assert_contains(y.reason, "CUDA_ERROR_ILLEGAL_ADDRESS");
}
END_TEST

static long *count_of_calls(bool driver) {
    emulator_setup()->failure = CUDA_ERROR_OUT_OF_MEMORY;
    return driver ? &emulator_count()->calls : &stand_in_count()->calls;
}

/* Each round has a new shape, which has no plan yet. */
START_TEST(any_call_may_fail_once_the_plugin_is_open) {
    long *calls = count_of_calls(_i);
    long *fail_at = _i ? &emulator_setup()->fail_at : &stand_in_setup()->fail_at;
    harness_open_plugin();
    do {
        char *inputs = test_format("f16[1,8,2,%ld] f16[8,8,1,1] f16[8]", ++*fail_at);
        *calls = 0;
        place_conv(inputs, "", WITH_CPU);
        free(inputs);
    } while (*calls >= *fail_at);
    ck_assert_int_gt(*fail_at, 50);
}
END_TEST

/* The calls repeat after the first known-answer test, so later ones are only sampled. */
START_TEST(a_call_may_fail_while_the_plugin_opens) {
    long *calls = count_of_calls(_i);
    long *fail_at = _i ? &emulator_setup()->fail_at : &stand_in_setup()->fail_at;
    do {
        harness_restart();
        *calls = 0;
        *fail_at += 1 + *fail_at / (_i ? 8 : 4);
        place_conv("f16[1,8,3,3] f16[8,8,1,1] f16[8]", "", WITH_CPU);
    } while (*calls >= *fail_at);
    ck_assert_int_gt(*fail_at, 50);
}
END_TEST

static void copy_reason(void *user, const graft_plugin_info *info) {
    if (strcmp(info->name, "cudnn") == 0)
        snprintf(((graft_error *)user)->message, sizeof(graft_error), "%s, %zu rows: %s",
                 info->available ? "available" : "unavailable", info->row_count, info->reason);
}

START_TEST(the_list_of_plugins_says_what_cudnn_found) {
    static const char *const expected[] = {
        "available, 4 rows: cuDNN 9.12.3 on Emulated GPU 0, sm_90, CUDA 13.1",
        "unavailable, 4 rows: cudnnCreate gave CUDNN_STATUS_NOT_INITIALIZED: no handles",
        "unavailable, 4 rows: the NVIDIA driver finds no GPU"};
    emulator_setup()->driver_version = 13010;
    stand_in_setup()->version = 91203;
    stand_in_setup()->no_handles = _i == 1;
    emulator_setup()->devices = _i != 2;
    graft_error found = {""};
    ck_assert_int_eq(graft_plugin_list(runtime, true, copy_reason, &found, NULL), GRAFT_OK);
    ck_assert_str_eq(found.message, expected[_i]);
    ck_assert_str_eq(place_conv(PLAIN_LAYER, "", WITH_CPU).backend, _i ? "cpu_ref" : "cudnn");
}
END_TEST

static void add_tests(TCase *tests) {
    harness_attach(tests);
    tcase_add_test(tests, a_refused_node_goes_to_cuda_native_without_the_host);
    tcase_add_loop_test(tests, a_refusal_has_our_attribute_and_cudnns_words, 0, 4);
    tcase_add_loop_test(tests, what_cudnn_cannot_express_is_refused, 0, 2);
    tcase_add_loop_test(tests, weak_cases_prefer_cuda_native_but_run_without_it, 0, 3);
    tcase_add_loop_test(tests, inexact_engines_are_passed_over, 0, 6);
    tcase_add_test(tests, workspace_is_capped);
    tcase_add_loop_test(tests, a_known_bad_row_holds_for_its_versions_alone, 0, 4);
    tcase_add_test(tests, a_known_bad_row_must_fit_in_full);
    tcase_add_test(tests, an_engine_that_does_not_launch_gives_way_to_the_next);
    tcase_add_test(tests, a_failed_run_moves_the_node_to_cuda_native);
    tcase_add_loop_test(tests, a_lost_device_moves_the_node_to_the_cpu, 0, 13);
    tcase_add_loop_test(tests, any_call_may_fail_once_the_plugin_is_open, 0, 2);
    tcase_add_loop_test(tests, a_call_may_fail_while_the_plugin_opens, 0, 2);
    tcase_add_loop_test(tests, the_list_of_plugins_says_what_cudnn_found, 0, 3);
}

int main(void) {
    return test_main("cudnn fallback", add_tests);
}
