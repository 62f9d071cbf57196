/* `graft conform` catches each faulty plugin, and `graft verify` names the node it gets wrong. */
#define _POSIX_C_SOURCE 200809L
#include "kit.h"

#ifdef _WIN32
#define BAD_ACCESS "access violation"
#else
#define BAD_ACCESS "Segmentation fault"
#endif

#define VERIFY "graft verify '" SOURCE_DIR "/tests/conform/verified.json' --plugin "

static const struct {
    const char *name;
    const char *reason; /* part of what conform must say */
    const char *needs;  /* part of the shrunk case; NULL if the fault leaves no case to replay */
} faults[] = {
    {"ignores_dilation", "is off by", "dilation"},
    {"flips_kernel", "is off by", "conv("},
    {"wrong_second_group", "is off by", "\"groups\": 2"},
    {"wrong_above_batch_one", "is off by", "f32[2,"},
    {"skips_border", "is off by", "padding"},
    {"reads_stale_workspace", "is off by", "conv("},
    {"ignores_transposed", "is off by", "transposed"},
    {"wrong_channels_last", "is off by", "_layout"},
    {"wrong_fused_relu", "is off by", "relu"},
    {"ignores_strides", "subject", "concat"},
    {"one_element_off", "sum of |x||w|", "conv("},
    {"keeps_first_weights", "differs from the reference", "conv("},
    {"misreads_first_part", "when the run is split", "conv("},
    {"forgets_bias_in_key", "is off by", "conv("},
    {"shares_scratch", "its executors share memory", "conv("},
    {"writes_past_end", "wrote past the end", "conv("},
    {"writes_before_start", "wrote before the start", "conv("},
    {"reads_past_end", "crashed", "conv("},
    {"overruns_workspace", "workspace", "conv("},
    {"modifies_input", "input", "conv("},
    {"needs_alignment", "crashed", "conv("},
    {"differs_between_runs", "a second run gave other bits", "conv("},
    {"leaks", "leaks", "conv("},
    {"allocates_in_run", "allocated memory during a run", "conv("},
    {"fails_in_run", "dilation is not written yet", "dilation"},
    {"crashes", "crashed: " BAD_ACCESS, "\"groups\": 2"},
    {"never_frees_instance", "never released", NULL},
    {"refuses_groups", "the table claims groups, but all", NULL},
    {"refuses_row", "the table claims this row, but all", NULL},
    {"mistyped_op", "never given an op of this name; did you mean 'unary'?", NULL},
    {"mistyped_attribute", "unknown attribute 'alhpa'; did you mean 'alpha'?", NULL},
    {"mistyped_function", "it lists function=tnah", NULL},
    {"admits_any_function", "it admits any function", NULL},
};

static const cJSON *conform(int status, const char *name, const char *options) {
    shell(status, "graft conform " FAULTY("%s") " --cases 300 --max-flops 1e6 --json %s", name,
          options);
    const cJSON *results = printed_json();
    ck_assert_int_eq(cJSON_IsFalse(member(results, "passed")), status);
    return results;
}

static const cJSON *first_failure(const char *name, const char *options) {
    return member(conform(1, name, options), "failures")->child;
}

START_TEST(the_plugin_without_a_fault_passes) {
    const cJSON *conv = find_item(conform(0, "sound", ""), "rows", "op", "conv");
    ck_assert_double_gt(number_member(conv, "channels_last"), 0);
    ck_assert_double_gt(number_member(conv, "fused"), 0);
    ck_assert_double_eq(number_member(conv, "refused"), 0);
    shell(0, "test ! -e conform-failures");
}
END_TEST

START_TEST(conform_catches_shrinks_and_replays) {
    const cJSON *failure = first_failure(faults[_i].name, "");
    test_assert_contains(text_member(failure, "reason"), faults[_i].reason);
    if (!faults[_i].needs)
        return;
    test_assert_contains(text_member(failure, "case"), faults[_i].needs);
    shell(1, "%s", text_member(failure, "replay"));
    expect_printed(faults[_i].reason);
    shell(0, "graft conform " FAULTY("sound") " --replay %s", text_member(failure, "saved"));
}
END_TEST

START_TEST(a_case_shrinks_to_the_least_that_shows_the_fault) {
    const cJSON *failure = first_failure("wrong_second_group", "--seed 5");
    test_assert_contains(text_member(failure, "case"),
                         "\nsubject = conv(x0 f32[1,2,1,1], w1 f32[2,1,1,1], \"groups\": 2)");
    shell(1, "cd %s && graft verify graph.json --in x0.npy --plugin " FAULTY("wrong_second_group"),
          text_member(failure, "saved"));
    expect_printed("First to differ: node 'subject'");
}
END_TEST

START_TEST(a_hang_fails_its_case_and_other_rows_go_on) {
    const cJSON *results = conform(1, "hangs", "--timeout 2 --cases 0 --max-flops 2e3");
    ck_assert_str_eq(text_member(member(results, "failures")->child, "outcome"), "hung");
    ck_assert_str_eq(text_member(find_item(results, "rows", "op", "unary"), "result"), "passed");
}
END_TEST

START_TEST(a_crash_while_opening_is_reported) {
    expect_refusal(1, "graft conform " FAULTY("crashes_on_open"), "while loading and opening");
    test_assert_contains(complained, "it crashed");
}
END_TEST

START_TEST(shared_scratch_is_found_on_one_core) {
    shell(1,
          "taskset -c $(taskset -cp $$ | grep -o '[0-9]*$') graft conform " FAULTY(
              "shares_scratch") " --op conv --cases 0 --max-flops 1e4 --threads 1 --seed %d",
          _i);
    expect_printed("its executors share memory");
}
END_TEST

START_TEST(a_replay_that_the_plugin_refuses_is_no_pass) {
    const cJSON *failure = first_failure("wrong_second_group", "");
    shell(0, "graft conform " FAULTY("refuses_groups") " --replay %s",
          text_member(failure, "saved"));
    expect_printed("refuses_groups 1 unverified");
}
END_TEST

START_TEST(a_plugin_that_admits_any_function_still_runs) {
    shell(0, VERIFY FAULTY("admits_any_function") " --verbose");
    expect_printed("conv+relu  admits_any_function");
    expect_printed("OK: ");
}
END_TEST

START_TEST(refusal_rates_are_printed) {
    shell(1, "graft conform " FAULTY("refuses_row") " --op unary --cases 0");
    expect_printed("100.0%");
    expect_printed("such as: not written yet");
}
END_TEST

/* In verified.json, each node is the first with the trait that it is named for. */
static const struct {
    const char *plugin, *node;
} wrong_numbers[] = {
    {"reads_stale_workspace", "kernel"},  {"flips_kernel", "kernel"},
    {"skips_border", "padded"},           {"ignores_dilation", "dilated"},
    {"wrong_second_group", "grouped"},    {"ignores_transposed", "transposed"},
    {"wrong_above_batch_one", "batched"}, {"wrong_fused_relu", "activated"},
    {"misreads_first_part", "kernel"},
};

START_TEST(verify_names_the_node) {
    shell(1, VERIFY FAULTY("%s"), wrong_numbers[_i].plugin);
    char *expected = test_format("First to differ: node '%s' (conv", wrong_numbers[_i].node);
    expect_printed(expected);
    expect_printed(wrong_numbers[_i].plugin);
    free(expected);
}
END_TEST

START_TEST(verify_blames_no_node_for_an_earlier_error) {
    shell(1, VERIFY FAULTY("ignores_dilation"));
    expect_printed("FAILED: 1 node differs");
    shell(0, VERIFY FAULTY("sound"));
}
END_TEST

/* Each step is within its bound, and their errors add up. */
START_TEST(verify_judges_the_whole_result) {
    shell(0,
          "{ echo '{\"graft\": 1, \"outputs\": [\"x30\"], \"inputs\": ['"
          "'{\"name\": \"x0\", \"dtype\": \"f32\", \"shape\": [1, 1, 9, 9]},'"
          "'{\"name\": \"w\", \"dtype\": \"f32\", \"shape\": [1, 1, 1, 1]}], \"nodes\": [';"
          " for i in $(seq 30); do printf '{\"op\": \"conv\", \"inputs\": [\"x%%d\", \"w\"], "
          "\"outputs\": [\"x%%d\"]}\\n' $((i - 1)) $i; done | paste -sd,; echo ']}'; } >deep.json");
    shell(1, "graft verify deep.json --plugin " FAULTY("drifts"));
    expect_printed("30 steps agree");
    expect_printed("FAILED: the whole result differs from the reference: output 'x30' is off by");
    shell(1, "graft verify deep.json --json --plugin " FAULTY("drifts"));
    ck_assert(cJSON_IsFalse(member(printed_json(), "ok")));
    ck_assert_double_eq_tol(number_member(printed_json(), "output_error"), 30 * 8e-6, 1e-5);
    shell(0, "graft verify deep.json --plugin " FAULTY("sound"));
    expect_printed("OK: the whole result agrees");
}
END_TEST

START_TEST(verify_does_not_call_a_result_of_nans_ok) {
    shell(0, "echo '{\"graft\": 1, \"outputs\": [\"y\"], \"inputs\": ['"
             "'{\"name\": \"x\", \"dtype\": \"f32\", \"shape\": [99]}], \"nodes\": ['"
             "'{\"op\": \"log\", \"inputs\": [\"x\"], \"outputs\": [\"t\"]},'"
             "'{\"op\": \"sqrt\", \"inputs\": [\"t\"], \"outputs\": [\"y\"]}]}' >nan.json"
             " && graft verify nan.json");
    expect_printed("UNVERIFIED: output 'y' is all NaN");
}
END_TEST

static void add(TCase *tests) {
    add_scratch_folder(tests);
    tcase_add_test(tests, the_plugin_without_a_fault_passes);
    tcase_add_loop_test(tests, conform_catches_shrinks_and_replays, 0, TEST_COUNT(faults));
    tcase_add_test(tests, a_case_shrinks_to_the_least_that_shows_the_fault);
    tcase_add_test(tests, a_hang_fails_its_case_and_other_rows_go_on);
    tcase_add_test(tests, a_crash_while_opening_is_reported);
    tcase_add_loop_test(tests, shared_scratch_is_found_on_one_core, 1, 6);
    tcase_add_test(tests, a_replay_that_the_plugin_refuses_is_no_pass);
    tcase_add_test(tests, verify_judges_the_whole_result);
    tcase_add_test(tests, verify_does_not_call_a_result_of_nans_ok);
    tcase_add_test(tests, a_plugin_that_admits_any_function_still_runs);
    tcase_add_test(tests, refusal_rates_are_printed);
    tcase_add_loop_test(tests, verify_names_the_node, 0, TEST_COUNT(wrong_numbers));
    tcase_add_test(tests, verify_blames_no_node_for_an_earlier_error);
}

int main(void) {
    /* These crashes are meant, and are for `graft conform` to report. */
    setenv("ASAN_OPTIONS", "handle_segv=0", 1);
    return test_main("faulty plugins", add);
}
