/* The plugin template and the custom op. */
#include "kit.h"

#define TEMPLATE "'" KIT_DIR "/example.so'"
#define UPFIRDN "'" KIT_DIR "/upfirdn2d.so'"
#define CUSTOM(name) "'" KIT_DIR "/custom/" name ".so'"
#define UPSAMPLE "'" EXAMPLES_DIR "/plugin_custom_op/upsample"

START_TEST(the_template_conforms) {
    shell(0, "graft conform " TEMPLATE " --cases 100 --max-flops 2e6");
    expect_printed("kernels: direct");
}
END_TEST

START_TEST(the_template_falls_back_by_attribute) {
    static const char *const blamed[] = {NULL, "groups", "dilation", "transposed"};
    shell(0, "graft explain " MIXED " --json --plugin " TEMPLATE " --backends example,cpu_ref");
    const cJSON *nodes = member(printed_json(), "nodes");
    ck_assert_int_eq(cJSON_GetArraySize(nodes), TEST_COUNT(blamed));
    for (int i = 0; i < TEST_COUNT(blamed); i++) {
        const cJSON *node = cJSON_GetArrayItem(nodes, i);
        ck_assert_str_eq(text_member(node, "backend"), blamed[i] ? "cpu_ref" : "example");
        if (blamed[i])
            ck_assert_str_eq(text_member(member(node, "refusals")->child, "attribute"), blamed[i]);
    }
}
END_TEST

START_TEST(the_matrix_and_the_drawing_show_the_template) {
    shell(0, "graft plugins --plugin " TEMPLATE " | tr -s ' '");
    expect_printed(" f32 2D ");
    shell(0, "graft explain " MIXED " --dot --plugin " TEMPLATE " --backends example,cpu_ref"
             " | grep -o 'fillcolor=[^], ]*' | grep -v white | sort -u | wc -l");
    ck_assert_str_eq(printed, "2\n");
}
END_TEST

static graft_runtime *runtime_with_upfirdn(void) {
    graft_runtime *runtime = test_runtime();
    graft_error error;
    ck_assert_msg(!graft_plugin_load(runtime, KIT_DIR "/upfirdn2d.so", &error), "%s",
                  error.message);
    return runtime;
}

/* A transposed convolution inserts the zeros and filters; a slice then crops and decimates. */
START_TEST(upfirdn2d_equals_built_in_ops) {
    graft_runtime *runtime = runtime_with_upfirdn();
    graft_graph *graph = test_graph(
        runtime,
        "{'graft': 1, 'outputs': ['custom', 'built_in'],"
        " 'inputs': [{'name': 'x', 'dtype': 'f32', 'shape': [2, 1, 7, 9]},"
        "            {'name': 'f', 'dtype': 'f32', 'shape': [4, 5]}],"
        " 'constants': [{'name': 'gain', 'dtype': 'f32', 'shape': [], 'values': [1.5]}],"
        " 'nodes': [{'op': 'stylegan.upfirdn2d', 'inputs': ['x', 'f'], 'outputs': ['custom'],"
        "            'attrs': {'up': 3, 'down': 2, 'padding': [2, 1, -1, 0], 'gain': 1.5}},"
        "  {'op': 'reshape', 'inputs': ['f'], 'outputs': ['w'], 'attrs': {'shape': [1, 1, 4, 5]}},"
        "  {'op': 'conv', 'inputs': ['x', 'w'], 'outputs': ['full'],"
        "   'attrs': {'transposed': true, 'stride': 3, 'output_padding': 2}},"
        "  {'op': 'slice', 'inputs': ['full'], 'outputs': ['kept'],"
        "   'attrs': {'axes': [2, 3], 'starts': [4, 2], 'ends': [-3, -3], 'steps': [2, 2]}},"
        "  {'op': 'mul', 'inputs': ['kept', 'gain'], 'outputs': ['built_in']}]}");
    test_tensors inputs = test_random_inputs(graph, 1);
    test_tensors outputs = test_run_on(graph, "upfirdn2d,cpu_ref", &inputs);
    ck_assert_double_le(test_error(&outputs.at[0], &outputs.at[1]), test_tolerance(GRAFT_F32));
    test_tensors_free(&inputs);
    test_tensors_free(&outputs);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

static const struct {
    const char *inputs, *attrs, *message;
} bad_nodes[] = {
    {"f32[1,1,4] f32[2,2]", "", "needs an image of rank 4"},
    {"f32[1,1,4,4] f32[2,2]", "'down': 0", "down=0"},
    {"f32[1,1,4,4] f32[2,2]", "'up': 1000000000000", "up=1000000000000"},
    {"f32[1,1,4,4] f32[2,2]", "'padding': [1, 1]", "padding has 2 numbers"},
    {"f32[1,1,4,4] f32[2,2]", "'padding': [0, 0, -2, -1]", "does not fit"},
    {"f32[1,1,4,4] f32[2,2]", "'gian': 2", "gain"},
};

START_TEST(upfirdn2d_refuses_bad_nodes) {
    graft_runtime *runtime = runtime_with_upfirdn();
    graft_graph *graph =
        test_node(runtime, "stylegan.upfirdn2d", bad_nodes[_i].inputs, bad_nodes[_i].attrs);
    graft_executor *executor = NULL;
    graft_error error;
    ck_assert_int_eq(graft_executor_create(graph, NULL, &executor, &error), GRAFT_INVALID);
    test_assert_contains(error.message, bad_nodes[_i].message);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

START_TEST(a_custom_op_is_checked_and_reported_as_unverified) {
    shell(0, "graft conform " UPFIRDN " --json");
    const cJSON *row = member(printed_json(), "rows")->child;
    ck_assert_str_eq(text_member(row, "result"), "unverified");
    ck_assert_double_gt(number_member(row, "accepted"), 0);
    ck_assert_str_eq(text_member(printed_json(), "result"), "unverified");
    ck_assert(cJSON_IsFalse(member(printed_json(), "passed")));
}
END_TEST

#define VERIFY_UPSAMPLE "graft verify " UPSAMPLE ".json' --shape 1,3,8,8 --plugin "

START_TEST(verify_says_when_a_custom_op_has_no_reference) {
    shell(0, VERIFY_UPSAMPLE CUSTOM("defines_it_and_returns_42"));
    expect_printed("UNVERIFIED: node ");
    ck_assert_ptr_null(strstr(printed, "agree"));
    shell(0, VERIFY_UPSAMPLE CUSTOM("defines_it_and_returns_42") " --json");
    ck_assert(cJSON_IsFalse(member(printed_json(), "ok")));
}
END_TEST

START_TEST(a_custom_op_passes_against_its_definer) {
    shell(0, "graft conform " CUSTOM("computes_it") " --plugin " UPFIRDN);
    expect_printed("computes_it 1.0 passed: 4 cases");
    shell(0, VERIFY_UPSAMPLE CUSTOM("computes_it") " --plugin " UPFIRDN);
    expect_printed("agrees with upfirdn2d");
    expect_printed("OK: ");
}
END_TEST

START_TEST(a_wrong_custom_op_fails_against_its_definer) {
    const char *name = _i ? "returns_42" : "defines_it_and_returns_42";
    shell(1, "graft conform " CUSTOM("%s") " --plugin " UPFIRDN " --json", name);
    shell(1, "%s", text_member(member(printed_json(), "failures")->child, "replay"));
    expect_printed("is 42, not");
    shell(1, VERIFY_UPSAMPLE CUSTOM("%s") " --plugin " UPFIRDN, name);
    expect_printed("is 42, not");
    expect_printed("FAILED: 1 node differs");
    ck_assert_ptr_null(strstr(printed, "Also differs"));
}
END_TEST

START_TEST(a_custom_op_that_nobody_defines_fails) {
    shell(1, "graft conform " CUSTOM("computes_it"));
    expect_printed("no loaded plugin defines this op");
}
END_TEST

#ifdef HAVE_ONNX
START_TEST(the_onnx_node_gives_the_same_picture) {
    shell(0,
          "for kind in json onnx; do graft run " UPSAMPLE "'.$kind --plugin " UPFIRDN
          " --in '%s/graphs/photo.png' --out $kind.png || exit; done; "
          "cmp json.png onnx.png",
          SOURCE_DIR);
}
END_TEST
#endif

static void add(TCase *tests) {
    add_scratch_folder(tests);
    tcase_add_test(tests, the_template_conforms);
    tcase_add_test(tests, the_template_falls_back_by_attribute);
    tcase_add_test(tests, the_matrix_and_the_drawing_show_the_template);
    tcase_add_test(tests, upfirdn2d_equals_built_in_ops);
    tcase_add_loop_test(tests, upfirdn2d_refuses_bad_nodes, 0, TEST_COUNT(bad_nodes));
    tcase_add_test(tests, a_custom_op_is_checked_and_reported_as_unverified);
    tcase_add_test(tests, verify_says_when_a_custom_op_has_no_reference);
    tcase_add_test(tests, a_custom_op_passes_against_its_definer);
    tcase_add_loop_test(tests, a_wrong_custom_op_fails_against_its_definer, 0, 2);
    tcase_add_test(tests, a_custom_op_that_nobody_defines_fails);
#ifdef HAVE_ONNX
    tcase_add_test(tests, the_onnx_node_gives_the_same_picture);
#endif
}

int main(void) {
    return test_main("plugin examples", add);
}
