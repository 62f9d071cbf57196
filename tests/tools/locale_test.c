/* A locale with a decimal comma changes nothing, in a host that has set it or in the command. */
#define _POSIX_C_SOURCE 200809L
#include "user.h"

#include <locale.h>
#include <stdio.h>

enum { SKIPPED = 77 };

#define GERMAN "de_DE"

static void check_host(void) {
    char *half = test_format("%.1f", 0.5);
    ck_assert_str_eq(half, "0,5");
    free(half);
}

START_TEST(the_library_reads_and_writes_decimal_points) {
    graft_runtime *runtime = test_runtime();
    graft_graph *graph = test_node(runtime, "leaky_relu", "f32[2]", "'alpha':0.25");
    graft_executor *executor = test_executor(graph, "cpu_ref");
    graft_report *report;
    ck_assert_int_eq(graft_report_create(executor, &report, NULL), GRAFT_OK);
    test_assert_contains(test_find_node(report, "y")->attributes, "alpha=0.25");
    graft_report_destroy(report);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);

    graph = test_node(runtime, "mul", "f32[1]=-1.5 f32[1]=2.5e-1", "");
    test_tensors results = test_run_on(graph, NULL, &(test_tensors){0});
    ck_assert_double_eq(test_get(&results.at[0], 0), -0.375);
    test_tensors_free(&results);
    graft_graph_destroy(graph);

    graph = test_node(runtime, "layer_norm", "f32[2]", "'epsilon':-0.5");
    graft_error error;
    ck_assert_int_eq(graft_executor_create(graph, NULL, &executor, &error), GRAFT_INVALID);
    test_assert_contains(error.message, "epsilon is -0.5");
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
    check_host();
}
END_TEST

START_TEST(the_command_reads_and_writes_decimal_points) {
    write_graph(
        "g.json",
        "'inputs': [{'name': 'x', 'dtype': 'f32', 'shape': [2]}], 'outputs': ['y'],"
        "'nodes': [{'op': 'elu', 'inputs': ['x'], 'outputs': ['y'], 'attrs': {'alpha': 0.5}}]");
    shell(0, "LC_ALL=" GERMAN " graft explain g.json --json --range -0.5,0.5");
    test_assert_contains(printed, "alpha=0.5");
    shell(0, "LC_ALL=" GERMAN " graft bench g.json --runs 1 --json");
    test_assert_contains(printed, "\"gflop\": 2e-09");
    ck_assert_double_gt(number_member(printed_json(), "median_ms"), 0);
#ifdef HAVE_ONNX
    shell(0,
          "cp " SOURCE_DIR "/tests/fuzz/onnx/arithmetic.onnx m.onnx; mkdir c; "
          "LC_ALL=C graft import m.onnx -o c/m.json && LC_ALL=" GERMAN
          " graft import m.onnx -o m.json && cmp m.json c/m.json && grep '[0-9]\\.[0-9]' m.json");
#endif
}
END_TEST

static void add(TCase *tests) {
    add_scratch_folder(tests);
    tcase_add_test(tests, the_library_reads_and_writes_decimal_points);
    tcase_add_test(tests, the_command_reads_and_writes_decimal_points);
}

/* `make check` compiles the locale, where the system has its source. */
int main(void) {
    if (setenv("LOCPATH", BUILD_DIR "/tests/tools/locales", 1) != 0 ||
        !setlocale(LC_NUMERIC, GERMAN)) {
        puts("skipped: there is no " GERMAN " locale; install Debian's locales package");
        return SKIPPED;
    }
    return test_main("decimal comma", add);
}
