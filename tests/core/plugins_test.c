/* What the core makes of plugins that describe themselves or answer wrongly, and of custom ops. */
#include "puppet.h"

#include <graft/ext/custom_ops.h>
#include <graft/ext/replay.h>

#include <unistd.h>

/* vendor.halves: the first and the second half of a vector, the first being the smaller. */
static graft_status infer_halves(const graft_node *node, graft_reason *reason) {
    const graft_tensor *x = node->inputs[0];
    if (x->rank != 1)
        return graft_fail(reason, GRAFT_INVALID, NULL, "it needs a vector");
    for (int i = 0; i < 2; i++) {
        node->outputs[i]->dtype = x->dtype;
        node->outputs[i]->rank = 1;
        node->outputs[i]->shape[0] = (x->shape[0] + i) / 2 + graft_attr_int(node, "more");
    }
    return GRAFT_OK;
}

static graft_attr_spec more = {.name = "more", .type = GRAFT_ATTR_INT};
static graft_op_definition halves = {
    sizeof halves, "vendor.halves", 1, 1, 2, &more, 1, infer_halves, NULL, 0};
static graft_device_ext device;
static graft_replay_ext replay;

static const void *extension(void *instance, const char *id) {
    static const graft_custom_ops_ext ops = {sizeof ops, &halves, 1};
    (void)instance;
    if (strcmp(id, GRAFT_EXT_CUSTOM_OPS) == 0)
        return &ops;
    if (strcmp(id, GRAFT_EXT_DEVICE) == 0)
        return device.size ? &device : NULL;
    return replay.size ? &replay : NULL;
}

static graft_status fail_to_create(const graft_host *host, void **instance, graft_reason *reason) {
    (void)host, (void)instance, (void)reason;
    return GRAFT_KERNEL_FAILED;
}

static void expect_refusal(graft_runtime *runtime, graft_status status, const char *words) {
    assert_fails(graft_plugin_register(runtime, puppet_entry, &error), status, words);
}

/* Each step mends the last fault, and finds the next one. */
START_TEST(a_wrong_description_is_refused_with_its_cause) {
    graft_runtime *runtime = test_runtime();
    graft_row row = {0};
    puppet = (graft_plugin){sizeof puppet,         GRAFT_ABI_VERSION + 1,
                            "two words",           .flags = GRAFT_PLUGIN_REFERENCE,
                            .domain = "moon",      .rows = &row,
                            .row_count = 1,        .prepare = puppet.prepare,
                            .run = puppet.run,     .create = fail_to_create,
                            .extension = extension};
    expect_refusal(runtime, GRAFT_UNSUPPORTED, "it declines plugin ABI version 1");
    puppet.abi_version = 0;
    expect_refusal(runtime, GRAFT_INVALID, "does not state its ABI version");
    puppet.abi_version = GRAFT_ABI_VERSION;
    expect_refusal(runtime, GRAFT_INVALID, "its name must be");
    puppet.name = "puppet";
    expect_refusal(runtime, GRAFT_INVALID, "the reference must work in host memory");
    puppet.flags = 0;
    expect_refusal(runtime, GRAFT_INVALID, "do not begin with their size");
    row.size = sizeof row;
    expect_refusal(runtime, GRAFT_INVALID, "row 0 of its table names no op");
    row = (graft_row)GRAFT_ROW("conv", 0, 0, 0, "stride=1|");
    expect_refusal(runtime, GRAFT_INVALID, "malformed term");
    row.attributes = NULL;
    expect_refusal(runtime, GRAFT_KERNEL_FAILED, "it failed to start: kernel failed");
    puppet.create = NULL;
    expect_refusal(runtime, GRAFT_INVALID, "names the domain 'moon' but lacks");
    device.size = replay.size = sizeof(uint32_t);
    expect_refusal(runtime, GRAFT_INVALID, GRAFT_EXT_DEVICE " lacks a function");
    device = *(const graft_device_ext *)mock_device_extension(NULL, GRAFT_EXT_DEVICE);
    expect_refusal(runtime, GRAFT_INVALID, GRAFT_EXT_REPLAY " lacks a function");
    replay.size = 0;
    halves.name = "halves";
    more.name = NULL;
    expect_refusal(runtime, GRAFT_INVALID, "a name like 'vendor.name'");
    halves.name = "vendor.halves";
    expect_refusal(runtime, GRAFT_INVALID, "attribute 0 of its op 'vendor.halves' needs a name");
    more.name = "more";
    assert_ok(graft_plugin_register(runtime, puppet_entry, &error));
    assert_fails(graft_plugin_reload(runtime, "puppet", &error), GRAFT_UNSUPPORTED, "linked into");
    graft_runtime_destroy(runtime);
}
END_TEST

static const char *const wrong_answers[] = {"it claimed 2 nodes of the 1 offered",
                                            "it would use TF32",
                                            "bytes of workspace",
                                            "it chose the unknown layout 7",
                                            "a tensor that is not a constant",
                                            "row 0 of its table names no op"};
static int wrong_answer;

static graft_status open_wrongly(void *instance, graft_session *session, graft_reason *reason) {
    static const graft_row nameless = {.size = sizeof nameless};
    (void)instance, (void)reason;
    session->rows = wrong_answer == 5 ? &nameless : session->rows;
    return GRAFT_OK;
}

static graft_status answer_wrongly(void *state, graft_step *step, graft_reason *reason) {
    (void)state, (void)reason;
    graft_tensor *x = step->nodes[0]->inputs[0];
    step->claimed += wrong_answer == 0;
    step->accuracy = wrong_answer == 1 ? GRAFT_ACCURACY_TF32 : GRAFT_ACCURACY_STANDARD;
    step->workspace_bytes = wrong_answer == 2 ? SIZE_MAX : 0;
    x->layout = wrong_answer == 3 ? (graft_layout)7 : x->layout;
    return wrong_answer == 4 ? step->pack(step, x, "", 0, 1, NULL, NULL, &(graft_buffer){0})
                             : GRAFT_OK;
}

START_TEST(a_wrong_answer_passes_the_node_on) {
    wrong_answer = _i;
    puppet.open = open_wrongly;
    puppet.prepare = answer_wrongly;
    scene s = scene_of_node(puppet_runtime(), "neg", "f32[3]", "");
    graft_executor *executor = scene_executor(&s, OPTIONS(.backends = "puppet,cpu_ref"));
    test_assert_contains(scene_node(&s, executor, "y")->refusals[0]->reason, wrong_answers[_i]);
    assert_right(&s, executor);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

static graft_status run_halves(void *kernel, const graft_call *call, graft_reason *reason) {
    (void)kernel, (void)reason;
    const char *from = call->nodes[0]->inputs[0]->data;
    for (int i = 0; i < 2; i++) {
        const graft_tensor *half = call->nodes[0]->outputs[i];
        memcpy(half->data, from, half->buffer.bytes);
        from += half->buffer.bytes;
    }
    return GRAFT_OK;
}

/* The halves of `x` are swapped, and go between two more of it. */
static graft_graph *swap_halves(const char *terms, const char *shape, const char *node) {
    static graft_row row;
    row = (graft_row)GRAFT_ROW("vendor.halves", GRAFT_BIT(GRAFT_F32), 0, 0, terms);
    puppet.rows = &row;
    puppet.extension = extension;
    puppet.run = run_halves;
    graft_runtime *runtime = puppet_runtime();
    graft_graph *graph = test_graph(runtime,
                                    "{'graft':1,'inputs':[{'name':'x','dtype':'f32','shape':%s},"
                                    "{'name':'end','dtype':'f32','shape':[1]}],'nodes':[{'name':'"
                                    "custom',%s,'outputs':['a','b']},"
                                    "{'op':'concat','inputs':['b','a','end'],'outputs':['y'],'"
                                    "attrs':{'axis':0}}],'outputs':['y','a']}",
                                    shape, node);
    graft_runtime_destroy(runtime);
    return graph;
}

#define HALVES "'op':'vendor.halves','inputs':['x']"

START_TEST(a_custom_op_has_empty_outputs_only_if_its_row_says_so) {
    static const struct {
        const char *terms, *shape, *backend;
    } cases[] = {{"", "[4]", "puppet"},
                 {"", "[0]", NULL},
                 {"empty", "[0]", NULL},
                 {"empty", "[1]", "puppet"}};
    graft_graph *graph = swap_halves(cases[_i].terms, cases[_i].shape, HALVES);
    graft_executor *executor = test_executor(graph, NULL);
    graft_report *report;
    assert_ok(graft_report_create(executor, &report, &error));
    ck_assert_pstr_eq(test_find_node(report, "custom")->backend, cases[_i].backend);
    ck_assert(cases[_i].backend || test_find_node(report, "custom")->fate == GRAFT_FATE_FOLDED);
    test_tensors inputs = test_random_inputs(graph, 1);
    test_tensors outputs = test_run(executor, &inputs);
    size_t count = inputs.at[0].count;
    for (size_t i = 0; i < count; i++)
        ck_assert_double_eq(test_get(&outputs.at[0], i),
                            test_get(&inputs.at[0], (i + count / 2) % count));
    ck_assert_double_eq(test_get(&outputs.at[0], count), test_get(&inputs.at[1], 0));
    test_tensors_free(&inputs);
    test_tensors_free(&outputs);
    graft_report_destroy(report);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
}
END_TEST

static const struct {
    const char *shape, *node;
    graft_status status;
    const char *words;
} wrong_nodes[] = {
    {"[1]", HALVES, GRAFT_UNSUPPORTED, "puppet: empty=true is not supported"},
    {"[2,2]", HALVES, GRAFT_INVALID, "node 'custom': it needs a vector"},
    {"[2]", HALVES ",'attrs':{'more':-5}", GRAFT_INVALID, "gave its output 1 an impossible"},
    {"[2]", HALVES ",'attrs':{'mor':1}", GRAFT_INVALID, "did you mean 'more'?"},
    {"[2]", "'op':'vendor.halves','inputs':['x','x']", GRAFT_INVALID, "takes 1 to 1 inputs"},
    {"[2]", "'op':'vendor.thirds','inputs':['x']", GRAFT_UNSUPPORTED, "no listed plugin defines"}};

START_TEST(a_wrong_custom_node_is_refused_with_its_cause) {
    graft_graph *graph = swap_halves("", wrong_nodes[_i].shape, wrong_nodes[_i].node);
    graft_executor *executor;
    assert_fails(graft_executor_create(graph, NULL, &executor, &error), wrong_nodes[_i].status,
                 wrong_nodes[_i].words);
    graft_graph_destroy(graph);
}
END_TEST

/* How Graft spells the host's paths, and "." within one. */
#ifdef _WIN32
#define DRIVE "Z:"
#define HERE "/"
#else
#define DRIVE ""
#define HERE "/./"
#endif

static void note_unavailable(void *lines, const graft_plugin_info *info) {
    if (!info->available)
        test_append(lines, "%s: %s\n", info->name, strstr(info->reason, ": ") + strlen(": "));
}

START_TEST(a_plugin_whose_name_is_taken_is_listed_once) {
    static const char *const links[][2] = {{"a", "stamp1"}, {"a_again", "stamp1"}, {"b", "stamp2"}};
    char folder[] = BUILD_DIR "/tests/core/plugins-XXXXXX";
    char *paths[TEST_COUNT(links)];
    ck_assert_ptr_nonnull(mkdtemp(folder));
    for (int i = 0; i < TEST_COUNT(links); i++) {
        char *target = test_format("../.libs/%s" PLUGIN_SUFFIX, links[i][1]);
        paths[i] = test_format("%s/%s" PLUGIN_SUFFIX, folder, links[i][0]);
        ck_assert_int_eq(symlink(target, paths[i]), 0);
        free(target);
    }
    graft_runtime *runtime = test_runtime();
    assert_ok(graft_plugin_load_folder(runtime, folder, &error));
    assert_ok(graft_plugin_load_folder(runtime, folder, &error));
    char *listed = test_format("%s", "");
    char *wanted =
        test_format("b: a plugin named 'stamp' is already loaded, from " DRIVE "%s\n", paths[0]);
    assert_ok(graft_plugin_list(runtime, false, note_unavailable, &listed, &error));
    ck_assert_str_eq(listed, wanted);

    graft_graph *graph = test_node(runtime, "neg", "f32[1]", "");
    graft_executor *executor;
    assert_fails(graft_executor_create(graph, OPTIONS(.backends = "b"), &executor, &error),
                 GRAFT_UNSUPPORTED, "already loaded");
    ck_assert(remove(paths[0]) == 0 &&
              symlink(BUILD_DIR "/core/.libs/graft/cpu_ref" PLUGIN_SUFFIX, paths[0]) == 0);
    assert_fails(graft_plugin_reload(runtime, "stamp", &error), GRAFT_INVALID,
                 "now holds the plugin 'cpu_ref'");
    for (int i = 0; i < TEST_COUNT(links); i++) {
        ck_assert_int_eq(remove(paths[i]), 0);
        free(paths[i]);
    }
    ck_assert_int_eq(rmdir(folder), 0);
    assert_fails(graft_plugin_load_folder(runtime, folder, &error), GRAFT_IO_ERROR, "cannot read");
    free(listed);
    free(wanted);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

static const struct {
    const char *backends, *deny, *logged;
} misnamed[] = {
    {"cpu_smid,cpu_ref", "",
     "2 the option 'backends' names 'cpu_smid': no plugin of that name is loaded; did you mean "
     "'cpu_simd'?\n"},
    {"cpu_simd,ref", "", "/core/.libs/graft; did you mean 'cpu_ref'?"},
    {"", "*:conv,CPU_SIMD:neg",
     "2 the option 'deny' names 'CPU_SIMD': no plugin of that name is loaded; did you mean "
     "'cpu_simd'?\n"},
    {"opengl,cpu_ref", "opengl", "/core/.libs/graft\n"},
    {"cpu_ref", "cpu_simd,*:conv", NULL}};

START_TEST(a_name_that_matches_no_plugin_is_told_once) {
    ledger book = {0};
    graft_runtime_options hooks = ledger_options(&book);
    graft_runtime *runtime;
    assert_ok(graft_runtime_create(&hooks, &runtime, &error));
    scene s = scene_of_node(runtime, "neg", "f32[3]", "");
    book.log[0] = '\0';
    graft_executor *executor =
        scene_executor(&s, OPTIONS(.backends = misnamed[_i].backends, .deny = misnamed[_i].deny));
    const char *told = strstr(book.log, "2 the option");
    scene_node(&s, executor, "y");
    ck_assert_uint_eq(s.report->unknown_backend_count, misnamed[_i].logged != NULL);
    if (misnamed[_i].logged) {
        const graft_refusal *unknown = s.report->unknown_backends[0];
        char *line = test_format("'%s': %s\n", unknown->backend, unknown->reason);
        test_assert_contains(book.log, line);
        free(line);
        test_assert_contains(book.log, misnamed[_i].logged);
        ck_assert(told && !strstr(told + 1, "2 the option"));
    } else {
        ck_assert_ptr_null(told);
    }
    assert_right(&s, executor);
    assert_fails(graft_plugin_unload(s.runtime, "cpu_smid", &error), GRAFT_INVALID,
                 "did you mean 'cpu_simd'?");
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

static void note_paths(void *lines, const graft_plugin_info *info) {
    test_append(lines, "%s\n", info->path);
}

START_TEST(relative_paths_outlast_a_change_of_folder) {
    char folder[] = BUILD_DIR "/tests/core/plugins-XXXXXX";
    char *listed = NULL;
    ck_assert(mkdtemp(folder) && chdir(folder) == 0);
    ck_assert(symlink("../.libs/stamp1" PLUGIN_SUFFIX, "stamp" PLUGIN_SUFFIX) == 0 &&
              symlink(BUILD_DIR "/config.log", "bad" PLUGIN_SUFFIX) == 0);
    graft_runtime *runtime = test_runtime();
    assert_ok(graft_plugin_load_folder(runtime, ".", &error));
    char *nowhere = test_format("%s/nowhere: cannot", strrchr(folder, '/'));
    assert_fails(graft_plugin_load_folder(runtime, "nowhere", &error), GRAFT_IO_ERROR, nowhere);
    assert_fails(graft_plugin_load(runtime, "nowhere", &error), GRAFT_IO_ERROR, nowhere);
    assert_fails(graft_plugin_load_folder(runtime, "", &error), GRAFT_IO_ERROR, "empty");
    ck_assert_int_eq(chdir("/"), 0);
    assert_ok(graft_plugin_reload(runtime, "stamp", &error));
    assert_ok(graft_plugin_list(runtime, false, note_paths, &listed, &error));
    char *bad = test_format("%s" HERE "bad" PLUGIN_SUFFIX "\n", strrchr(folder, '/'));
    test_assert_contains(listed, bad);
    ck_assert(chdir(folder) == 0 && remove("stamp" PLUGIN_SUFFIX) == 0 &&
              remove("bad" PLUGIN_SUFFIX) == 0 && chdir("..") == 0 && rmdir(folder) == 0);
    free(nowhere);
    free(bad);
    free(listed);
    graft_runtime_destroy(runtime);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_loop_test(tests, a_name_that_matches_no_plugin_is_told_once, 0, TEST_COUNT(misnamed));
    tcase_add_test(tests, relative_paths_outlast_a_change_of_folder);
    tcase_add_test(tests, a_wrong_description_is_refused_with_its_cause);
    tcase_add_loop_test(tests, a_wrong_answer_passes_the_node_on, 0, TEST_COUNT(wrong_answers));
    tcase_add_loop_test(tests, a_custom_op_has_empty_outputs_only_if_its_row_says_so, 0, 4);
    tcase_add_loop_test(tests, a_wrong_custom_node_is_refused_with_its_cause, 0,
                        TEST_COUNT(wrong_nodes));
    tcase_add_test(tests, a_plugin_whose_name_is_taken_is_listed_once);
}

int main(void) {
    return test_main("plugins", add);
}
