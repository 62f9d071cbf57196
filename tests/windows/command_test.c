/* The command, with Windows' paths and streams. */
#include "conform/kit.h"

#define ODD "\xc3\xa9t\xc3\xa9 \xe6\x97\xa5\xe6\x9c\xac"
#define HEADER "{'descr': '|u1', 'fortran_order': False, 'shape': (6,)}"

/* Text mode would turn the line ends, and stop at the Ctrl-Z. */
static const unsigned char bytes[] = {'\n', '\r', '\n', 0x1a, 0, 0xff};

static void write_inputs(void) {
    write_identity("u8", "6");
    write_npy("x.npy", 1, HEADER, bytes, sizeof bytes);
}

START_TEST(the_standard_streams_are_binary) {
    write_inputs();
    shell(0, "cat x.npy | graft run same.json --in /dev/stdin --out /dev/stdout | cat >y.npy");
    expect_npy("y.npy", "(6,)", bytes, sizeof bytes);
}
END_TEST

START_TEST(files_are_read_and_replaced_in_a_folder_with_any_name) {
    write_inputs();
    char *folder = NULL;
    for (int depth = 0; depth < (_i ? 40 : 1); depth++)
        test_append(&folder, ODD "/");
    shell(0,
          "d='%s'; mkdir -p \"$d\" && mv same.json x.npy \"$d\" && echo old >\"$d/y.npy\" && "
          "w=$(printf %%s \"Z:$PWD/$d\" | tr / '\\\\') && "
          "graft run \"${w}same.json\" --in \"${w}x.npy\" --out \"y=${w}y.npy\" >&2 && "
          "mv \"$d/y.npy\" . && ls -A \"$d\"",
          folder);
    ck_assert_str_eq(printed, "same.json\nx.npy\n");
    expect_npy("y.npy", "(6,)", bytes, sizeof bytes);
    free(folder);
}
END_TEST

START_TEST(names_that_differ_in_case_are_one_file) {
    write_graph("two.json", "'inputs': [{'name': 'x', 'dtype': 'f32', 'shape': [1]}],"
                            "'nodes': [{'op': 'neg', 'inputs': ['x'], 'outputs': ['y']},"
                            "{'op': 'neg', 'inputs': ['y'], 'outputs': ['z']}],"
                            "'outputs': ['y', 'z']");
    write_floats("x.npy", "(1,)", &(float){1}, 1);
    shell(2, "graft run two.json --in x.npy --out y=out.npy --out 'z=.\\OUT.npy'");
    shell(0, "test ! -e out.npy");
}
END_TEST

START_TEST(the_plugin_path_is_split_at_semicolons) {
    shell(0, "mkdir empty '" ODD "' && cp flawed.so '" ODD "/flawed.dll' && "
             "GRAFT_PLUGIN_PATH=\"Z:$PWD/empty;Z:$PWD/" ODD "\" graft plugins");
    expect_printed("flawed");
    ck_assert_str_eq(complained, "");
}
END_TEST

static const char *const faults[][2] = {
    {"crashes", "it crashed: access violation"},
    {"reads_past_end", "it crashed: access violation"},
    /* Last, since conform cannot look for it under Wine with AVX-512. */
    {"shares_scratch", "its executors share memory"},
};

START_TEST(a_faulty_plugin_costs_one_case_which_can_be_replayed) {
    shell(1, "graft conform " FAULTY("%s") " --cases 0 --max-flops 1e5 --save '" ODD "\\saved'",
          faults[_i][0]);
    expect_printed(faults[_i][1]);
    shell(1, "graft conform " FAULTY("%s") " --replay '" ODD "'/saved/*", faults[_i][0]);
    expect_printed(faults[_i][1]);
}
END_TEST

static void add(TCase *tests) {
    add_scratch_folder(tests);
    tcase_add_test(tests, the_standard_streams_are_binary);
    tcase_add_loop_test(tests, files_are_read_and_replaced_in_a_folder_with_any_name, 0, 2);
    tcase_add_test(tests, names_that_differ_in_case_are_one_file);
    tcase_add_test(tests, the_plugin_path_is_split_at_semicolons);
    tcase_add_loop_test(tests, a_faulty_plugin_costs_one_case_which_can_be_replayed, 0,
                        TEST_COUNT(faults) - (__builtin_cpu_supports("avx512f") != 0));
}

int main(void) {
    return test_main("windows command", add);
}
