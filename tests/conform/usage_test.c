/* The options of `graft conform`, and its answers to bad ones. */
#include "kit.h"

#define SOUND FAULTY("sound")
#define FLIPS FAULTY("flips_kernel")

static const struct {
    const char *arguments, *message;
} bad_usage[] = {
    {"", "needs the name or the path of a plugin"},
    {"cpu_ref cpu_simd", "unexpected argument 'cpu_simd'"},
    {"cpu_smid", "no plugin is named 'cpu_smid'; did you mean 'cpu_simd'?"},
    {"./missing.so", "missing.so"},
    {"cpu_ref --case 3", "did you mean '--cases'?"},
    {"cpu_ref --cases", "--cases needs a value"},
    {"cpu_ref --cases 1.5", "--cases takes a whole number"},
    {"cpu_ref --threads=0", "--threads takes a whole number from 1"},
    {"cpu_ref --max-flops nan", "--max-flops takes a number"},
    {"cpu_ref --json=yes", "--json takes no value"},
    {"cpu_ref --op cnov", "cpu_ref has no row for 'cnov'"},
    {"cpu_ref --op pad,cnov", "cpu_ref has no row for 'cnov'"},
    {"cpu_ref --precision f16", "--precision goes with --replay"},
    {"cpu_ref --replay absent", "absent/graph.json"},
};

START_TEST(bad_usage_is_explained) {
    shell(2, "graft conform %s", bad_usage[_i].arguments);
    test_assert_contains(complained, bad_usage[_i].message);
}
END_TEST

START_TEST(help_lists_the_options) {
    shell(0, "graft conform --help");
    expect_printed("--max-flops");
}
END_TEST

START_TEST(a_seed_fixes_the_cases) {
    shell(0, "for seed in 7 7 8; do graft conform " SOUND
             " --cases 60 --max-flops 1e5 --seed $seed | cksum; done | uniq | wc -l");
    ck_assert_str_eq(printed, "2\n");
}
END_TEST

START_TEST(a_plugin_is_found_by_name_on_the_plugin_path) {
    shell(0, "mkdir more && cp " SOUND " more/sound" PLUGIN_SUFFIX
             " && GRAFT_PLUGIN_PATH=more graft conform sound --op unary "
             "--cases 9 --json");
    ck_assert_int_eq(cJSON_GetArraySize(member(printed_json(), "rows")), 1);
    ck_assert_str_eq(text_member(member(printed_json(), "rows")->child, "op"), "unary");
}
END_TEST

START_TEST(a_file_replaces_the_installed_plugin_of_its_name) {
    shell(0, "graft conform '%s/core/.libs/graft/cpu_ref" PLUGIN_SUFFIX "' --op tile --cases 0",
          BUILD_DIR);
}
END_TEST

START_TEST(the_replay_command_survives_a_shell) {
    shell(1, "graft conform " FLIPS " --op conv --json --save \"it's a/new folder\"");
    shell(1, "%s", text_member(member(printed_json(), "failures")->child, "replay"));
    expect_printed("FAIL the saved case");
}
END_TEST

START_TEST(a_failure_is_reported_though_it_cannot_be_saved) {
    shell(1, "touch file && graft conform " FLIPS " --op conv --save file/cases");
    test_assert_contains(complained, "the failing case was not saved");
    expect_printed("subject = conv(");
}
END_TEST

/* Both shrink to the same graph, with other numbers. */
START_TEST(a_saved_case_does_not_replace_another) {
    shell(0, "for seed in 1 2; do graft conform " FAULTY(
                 "writes_past_end") " --op conv --seed $seed >/dev/null; done; "
                                    "cat conform-failures/*/graph.json | grep -c '\"conv\"'; "
                                    "cksum conform-failures/*/graph.json | cut -d' ' -f1 | uniq | "
                                    "wc -l");
    ck_assert_str_eq(printed, "2\n1\n");
}
END_TEST

static void add(TCase *tests) {
    add_scratch_folder(tests);
    tcase_add_loop_test(tests, bad_usage_is_explained, 0, TEST_COUNT(bad_usage));
    tcase_add_test(tests, a_saved_case_does_not_replace_another);
    tcase_add_test(tests, help_lists_the_options);
    tcase_add_test(tests, a_seed_fixes_the_cases);
    tcase_add_test(tests, a_plugin_is_found_by_name_on_the_plugin_path);
    tcase_add_test(tests, a_file_replaces_the_installed_plugin_of_its_name);
    tcase_add_test(tests, the_replay_command_survives_a_shell);
    tcase_add_test(tests, a_failure_is_reported_though_it_cannot_be_saved);
}

int main(void) {
    return test_main("conform's options", add);
}
