/* What explain, verify, bench and plugins print. */
#include "user.h"

#ifdef _WIN32
#define BETWEEN ";"
#else
#define BETWEEN ":"
#endif

#define FLAWED " --plugin flawed.so --backends flawed,cpu_ref"
#define SMALL_UPSCALER " graphs/upscale.json --shape 1,3,12,16" ON_CPU

static int occurrences(const char *text, const char *part) {
    int count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

/* The line of the last output that begins with `start`, with runs of spaces made one. */
static const char *line_from(const char *start) {
    static char line[512];
    const char *at = strstr(printed, start);
    ck_assert_msg(at, "no \"%s\" in %.2000s", start, printed);
    size_t length = 0;
    for (at += at[0] == '\n'; *at != '\n' && length + 1 < sizeof line; at++) {
        if (at[0] != ' ' || at[1] != ' ')
            line[length++] = *at;
    }
    line[length] = '\0';
    return line;
}

/* y = last(middle(first(x))), by the three ops. */
static void write_chain(const char *first, const char *middle, const char *last) {
    write_graph("chain.json",
                "'inputs': [{'name': 'x', 'dtype': 'f32', 'shape': [4]}], 'outputs': ['y'],"
                "'nodes': [{'name': 'first', 'op': '%s', 'inputs': ['x'], 'outputs': ['a']},"
                "          {'name': 'middle', 'op': '%s', 'inputs': ['a'], 'outputs': ['b']},"
                "          {'name': 'last', 'op': '%s', 'inputs': ['b'], 'outputs': ['y']}]",
                first, middle, last);
}

static void write_fates(void) {
    write_graph("fates.json",
                "'inputs': [{'name': 'x', 'dtype': 'f32', 'shape': [2, 2]}], 'outputs': ['runs'],"
                "'constants': [{'name': 'c', 'dtype': 'f32', 'shape': [1], 'values': [2]}],"
                "'nodes': [{'op': 'sqrt', 'inputs': ['c'], 'outputs': ['folded']},"
                "          {'op': 'flatten', 'inputs': ['x'], 'outputs': ['view']},"
                "          {'op': 'exp', 'inputs': ['x'], 'outputs': ['unused']},"
                "          {'op': 'pow', 'inputs': ['view', 'folded'], 'outputs': ['runs']}]");
}

START_TEST(explain_tells_each_nodes_fate) {
    static const char *const idle[] = {"folded", "view", "unused"};
    write_fates();
    shell(0, "graft explain fates.json --json --backends cpu_ref");
    const cJSON *report = printed_json();
    for (int i = 0; i < TEST_COUNT(idle); i++) {
        const cJSON *node = find_item(report, "nodes", "name", idle[i]);
        ck_assert_str_eq(text_member(node, "fate"), idle[i]);
        ck_assert(cJSON_IsNull(member(node, "backend")));
    }
    const cJSON *node = find_item(report, "nodes", "name", "runs");
    ck_assert_str_eq(text_member(node, "op"), "pow");
    ck_assert_str_eq(text_member(node, "backend"), "cpu_ref");
    ck_assert_int_eq(cJSON_GetArraySize(member(node, "refusals")), 0);
    ck_assert_double_gt(number_member(member(report, "memory"), "total"), 0);

    shell(0, "graft explain fates.json --backends cpu_ref");
    ck_assert_str_eq(line_from("Computed"), "Computed once, before any run: folded");
    ck_assert_str_eq(line_from("Views"), "Views, which cost nothing: view");
    ck_assert_str_eq(line_from("Needed"), "Needed by no output: unused");
    ck_assert_str_eq(line_from("cpu_ref runs"), "cpu_ref runs 1 node");
    test_assert_contains(printed, "Memory: ");
}
END_TEST

START_TEST(explain_shows_fusion_and_refusals) {
    shell(0, "graft explain --deny cpu_simd:conv:transposed" SMALL_UPSCALER);
    ck_assert_str_eq(line_from("out  y"), "out y f32 [1,3,24,32]");
    test_assert_contains(line_from("+  features_act"), "features_act leaky_relu cpu_simd");
    test_assert_contains(line_from("enlarge"), "enlarge conv cpu_ref");
    test_assert_contains(line_from("! cpu_simd refused"), "transposed");
    ck_assert_int_eq(occurrences(printed, "refused"), 1);
    shell(0, "graft explain --no-fusion" SMALL_UPSCALER);
    ck_assert_int_eq(occurrences(printed, "+"), 0);
}
END_TEST

START_TEST(explain_says_once_that_a_backend_has_no_device) {
    write_chain("neg", "abs", "neg");
    shell(0, "graft explain chain.json --plugin absent.so --backends absent,cpu_ref");
    test_assert_contains(line_from("absent runs nothing: "), "there is no abacus");
    ck_assert_int_eq(occurrences(printed, "abacus"), 1);
}
END_TEST

START_TEST(a_symbol_is_bound_by_another_input_or_assumed) {
    write_graph("g.json", "'inputs': [{'name': 'a', 'dtype': 'f32', 'shape': ['N', 'L']},"
                          "           {'name': 'b', 'dtype': 'f32', 'shape': ['L']}],"
                          "'nodes': [{'op': 'add', 'inputs': ['a', 'b'], 'outputs': ['y']}],"
                          "'outputs': ['y']");
    shell(0, "graft explain g.json --shape a=2x5");
    ck_assert_str_eq(line_from("in   b"), "in b f32 [5]");
    ck_assert_str_eq(complained, "");
    shell(0, "graft explain g.json --shape 'b=(7,)'");
    test_assert_contains(complained, "input 'a' is [N,L]; taking [1,7]");
    write_graph("sound.json", "'inputs': [{'name': 'x', 'dtype': 'f32', 'shape': ['N', 2, 'L']}],"
                              "'outputs': ['x']");
    shell(0, "graft explain sound.json");
    test_assert_contains(complained, "taking [1,2,16384]");
}
END_TEST

START_TEST(the_drawing_colours_backends_and_joins_nodes) {
    write_chain("neg", "exp", "neg");
    shell(0, "graft explain chain.json --dot" FLAWED);
    ck_assert_int_eq(strncmp(printed, "digraph", 7), 0);
    ck_assert_int_eq(occurrences(printed, " -> "), 4);
    test_assert_contains(line_from("middle"), "exp: cpu_ref");
    char *colour = test_format("%s", strstr(line_from("first"), "fillcolor"));
    test_assert_contains(line_from("last"), colour);
    ck_assert_int_eq(occurrences(printed, colour), 2);
    free(colour);
}
END_TEST

START_TEST(the_drawing_leads_through_views_conversions_and_rewrites) {
    shell(0, "graft explain --dot --deny cpu_simd:conv:transposed" SMALL_UPSCALER);
    ck_assert_int_eq(occurrences(printed, " -> "), occurrences(printed, " [label=") - 1);
    shell(0, "graft explain graphs/modconv.json --dot" ON_CPU " >g.dot; "
             "for n in $(grep -o 'n[0-9]* .label' g.dot | cut -d' ' -f1); do "
             "grep -q \"$n ->\" g.dot || grep \"$n .label\" g.dot; done");
    /* Only the output leads nowhere. */
    ck_assert_int_eq(occurrences(printed, "label"), 1);
    test_assert_contains(printed, "label=\"y");
}
END_TEST

START_TEST(names_stay_text) {
    write_graph("odd.json", "'inputs': [{'name': 'x', 'dtype': 'f32', 'shape': [4]}],"
                            "'nodes': [{'name': '\\u001b[2J\\u0022];\\n\\\\&%%s\\u202e\\u00e9',"
                            "           'op': 'exp', 'inputs': ['x'], 'outputs': ['y']}],"
                            "'outputs': ['y']");
    shell(0, "graft explain odd.json");
    test_assert_contains(printed, "\\x1b[2J\"];\\x0a\\&%s\\u202e\xc3\xa9");
    shell(0, "graft explain odd.json --dot");
    test_assert_contains(printed, "\\\\x1b[2J\\\"];\\\\x0a\\\\&amp;%s\\\\u202e\xc3\xa9");
    shell(0, "cp odd.json '\xff.json'; graft explain '\xff.json' --json");
    ck_assert_str_eq(text_member(printed_json(), "model"), "\xef\xbf\xbd.json");
    char name[] = "\x1b[2J\"];\n\\&%s???\xc3\xa9";
    memcpy(strchr(name, '?'), (unsigned char[]){0xe2, 0x80, 0xae}, 3);
    ck_assert_str_eq(text_member(find_item(printed_json(), "nodes", "op", "exp"), "name"), name);
    expect_refusal(1, "graft explain odd.json --backends cpu_ref --deny cpu_ref", "[2J");
    ck_assert_ptr_null(strchr(complained, '\x1b'));
}
END_TEST

START_TEST(verify_passes_a_right_backend) {
    shell(0, "graft verify" SMALL_UPSCALER);
    test_assert_contains(line_from("OK: "), "with cpu_ref; the largest error is");
    shell(0, "graft verify --json" SMALL_UPSCALER);
    ck_assert(cJSON_IsTrue(member(printed_json(), "ok")));
    ck_assert_double_gt(number_member(printed_json(), "steps_compared"), 0);
    write_chain("neg", "abs", "neg");
    shell(0, "graft verify chain.json --backends cpu_ref --verbose");
    test_assert_contains(printed, "nothing was compared");
}
END_TEST

START_TEST(verify_names_the_first_wrong_node) {
    write_chain("neg", "abs", "abs");
    shell(1, "graft verify chain.json" FLAWED);
    test_assert_contains(line_from("First to differ"), "node 'middle' (abs");
    test_assert_contains(line_from("First to differ"), "on flawed");
    test_assert_contains(printed, "[2]");
    test_assert_contains(line_from("Also differs"), "node 'last'");
    ck_assert_str_eq(line_from("FAILED"), "FAILED: 2 nodes differ from cpu_ref");
    shell(1, "graft verify chain.json --json" FLAWED);
    ck_assert_str_eq(text_member(printed_json(), "first_bad_node"), "middle");
    shell(1, "graft verify chain.json --plugin flawed.so --backends flawed");
    test_assert_contains(line_from("First to differ"), "node 'middle'");
}
END_TEST

START_TEST(verify_finds_the_first_nan) {
    write_chain("neg", "sqrt", "neg");
    write_floats("x.npy", "(4,)", (float[]){-1, -2, 3, -4}, 4);
    shell(0, "graft verify chain.json --in x.npy" FLAWED);
    test_assert_contains(line_from("NaN or infinity first appears"), "'middle'");
    write_floats("x.npy", "(4,)", (float[]){-1, strtof("-inf", NULL), -3, -4}, 4);
    shell(0, "graft verify chain.json --in x.npy" FLAWED);
    test_assert_contains(line_from("NaN or infinity first appears"), "input 'x'");
}
END_TEST

START_TEST(bench_gives_its_figures) {
    shell(0, "graft bench --json --runs 7 --profile --threads 1 --no-fusion" SMALL_UPSCALER);
    const cJSON *result = printed_json();
    ck_assert_double_eq(number_member(result, "runs"), 7);
    ck_assert_double_gt(number_member(result, "min_ms"), 0);
    ck_assert_double_ge(number_member(result, "median_ms"), number_member(result, "min_ms"));
    ck_assert_double_ge(number_member(result, "p99_ms"), number_member(result, "median_ms"));
    ck_assert_double_gt(number_member(result, "prepare_ms"), 0);
    ck_assert_double_gt(number_member(result, "load_ms"), 0);
    const cJSON *step = find_item(result, "profile", "name", "refine1");
    double flops = number_member(step, "gflop_per_s") * number_member(step, "ms") * 1e6;
    ck_assert_double_eq_tol(flops, 2.0 * 12 * 16 * 16 * 16 * 9, 1);
    ck_assert_double_gt(number_member(step, "gb_per_s"), 0);

    shell(0, "graft bench --runs 3 --profile --threads 1" SMALL_UPSCALER);
    ck_assert_str_eq(line_from("step"), "step node op backend kernel ms share GFLOP/s GB/s");
    test_assert_contains(line_from("median"), "ms over 3 runs");
}
END_TEST

START_TEST(plugins_lists_what_is_usable) {
    shell(0, "mkdir more; cp absent.so more/absent" PLUGIN_SUFFIX
             "; echo junk >more/junk" PLUGIN_SUFFIX "; "
             "GRAFT_PLUGIN_PATH='" BETWEEN "nowhere" BETWEEN "more' graft plugins --json");
    test_assert_contains(complained, "nowhere");
    ck_assert_ptr_null(strstr(printed, "flawed")); /* which lies in the working directory */
    const cJSON *reference = find_item(printed_json(), "plugins", "name", "cpu_ref");
    ck_assert(cJSON_IsTrue(member(reference, "available")));
    ck_assert_int_gt(cJSON_GetArraySize(member(reference, "ops")), 15);
    const cJSON *absent = find_item(printed_json(), "plugins", "name", "absent");
    ck_assert(cJSON_IsFalse(member(absent, "available")));
    test_assert_contains(text_member(absent, "reason"), "abacus");
    ck_assert_int_eq(cJSON_GetArraySize(member(absent, "ops")), 2);
    ck_assert_str_eq(member(absent, "ops")->child->valuestring, "unary");
    const cJSON *junk = find_item(printed_json(), "plugins", "name", "junk");
    ck_assert(cJSON_IsFalse(member(junk, "available")));

    shell(2, "graft plugins --plugin more/junk" PLUGIN_SUFFIX);
    test_assert_contains(complained, "junk" PLUGIN_SUFFIX);
    test_assert_contains(line_from("\ncpu_ref"), "available, the reference");
}
END_TEST

START_TEST(plugins_reads_the_conv_matrix_from_the_rows) {
    static const char *const lines[][2] = {{"\nconv ", "conv flawed "},
                                           {"\nplain ", "plain f32 1-2D f"},
                                           {"\ngroups ", "groups f32 1-2D, f16 2D* "},
                                           {"\ndilation ", "dilation - "},
                                           {"\ntransposed ", "transposed f32 f16 1-3D "},
                                           {"\ngroups+t", "groups+transposed - "},
                                           {"\ndilation+t", "dilation+transposed f32 f16 1-3D* "}};
    shell(0, "graft plugins --plugin flawed.so --verbose");
    for (int i = 0; i < TEST_COUNT(lines); i++)
        test_assert_contains(line_from(lines[i][0]), lines[i][1]);
    test_assert_contains(printed, "groups=2.. kernel=3");
}
END_TEST

static void add(TCase *tests) {
    add_scratch_folder(tests);
    tcase_add_test(tests, explain_tells_each_nodes_fate);
    tcase_add_test(tests, explain_shows_fusion_and_refusals);
    tcase_add_test(tests, explain_says_once_that_a_backend_has_no_device);
    tcase_add_test(tests, a_symbol_is_bound_by_another_input_or_assumed);
    tcase_add_test(tests, the_drawing_colours_backends_and_joins_nodes);
    tcase_add_test(tests, the_drawing_leads_through_views_conversions_and_rewrites);
    tcase_add_test(tests, names_stay_text);
    tcase_add_test(tests, verify_passes_a_right_backend);
    tcase_add_test(tests, verify_names_the_first_wrong_node);
    tcase_add_test(tests, verify_finds_the_first_nan);
    tcase_add_test(tests, bench_gives_its_figures);
    tcase_add_test(tests, plugins_lists_what_is_usable);
    tcase_add_test(tests, plugins_reads_the_conv_matrix_from_the_rows);
}

int main(void) {
    return test_main("reports", add);
}
