/* Bindings, buffers, pixels, deriving, reloading and misuse. */
#include "scene.h"

#include <math.h>
#include <unistd.h>

static const char symbolic[] =
    "{'graft':1,'inputs':[{'name':'a','dtype':'f32','shape':['N',4]},{'name':'b','dtype':'f32','"
    "shape':['N',1]},"
    "{'name':'to','dtype':'i64','shape':[2]}],'nodes':[{'op':'add','inputs':['a','b'],'outputs':['"
    "s']},"
    "{'op':'reshape','inputs':['s','to'],'outputs':['y']}],'outputs':['y']}";

START_TEST(bindings_give_symbols_and_fixed_values) {
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph *graph = test_graph(runtime, "%s", symbolic);
    ck_assert(graft_graph_input(graph, 2)->decides_shape &&
              !graft_graph_input(graph, 0)->decides_shape);
    int64_t to[] = {2, -1};
    graft_binding bindings[] = {BINDING("to", .values = to, .values_size = sizeof to),
                                BINDING("a", .rank = 2, .shape = {3, 4}),
                                BINDING("b", .rank = 2, .shape = {5, 1})};
    graft_executor *executor;
    graft_executor *derived;
    assert_fails(graft_executor_create(graph, OPTIONS(bindings, 3), &executor, &error),
                 GRAFT_INVALID,
                 "input 'b': its shape is [N,1] and came as [5,1], but N is already 3");
    assert_ok(graft_executor_create(graph, OPTIONS(bindings, 2), &executor, &error));
    ck_assert_int_eq(graft_executor_input(executor, 1)->shape[0], 3);
    ck_assert_int_eq(graft_executor_output(executor, 0)->shape[1], 6);
    to[0] = 7;
    assert_ok(scene_derive(executor, OPTIONS(&BINDING("a", .rank = 2, .shape = {5, 4}), 1),
                           &derived, &error));
    ck_assert_int_eq(graft_executor_output(derived, 0)->shape[1], 10);
    graft_executor_destroy(derived);

    const struct {
        graft_binding binding;
        const char *words;
    } wrong[] = {
        {BINDING("a", .rank = 2, .shape = {3, 5}), "expected the shape [N,4], but got [3,5]"},
        {BINDING("a", .rank = 2, .shape = {-3, 4}), "negative"},
        {BINDING("too"), "did you mean 'to'?"},
        {BINDING(NULL), "needs a name"},
        {BINDING("y", .rank = 1), "only an input"},
        {BINDING("to", .values = to, .values_size = 8), "have 8 bytes, but i64 [2] needs 16"},
        {BINDING("y", .pixels = GRAFT_PIXELS_RGBA8), "pixels need one image"},
        {{0}, "size is not set"}};
    graft_executor_options options = {.size = sizeof options};
    graft_executor_get_options(executor, &options);
    for (int i = 0; i < TEST_COUNT(wrong); i++) {
        graft_binding edited = wrong[i].binding;
        edited.inherited = true;
        options.bindings = &edited;
        options.binding_count = 1;
        assert_fails(graft_executor_derive(executor, &options, &derived, &error), GRAFT_INVALID,
                     wrong[i].words);
    }
    graft_runtime_destroy(runtime);
    graft_graph_destroy(graph);
    graft_executor_destroy(executor);
}
END_TEST

START_TEST(buffers_are_checked_on_every_run) {
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph *graph = test_node(runtime, "neg", "f32[4]", "");
    graft_executor *executor = test_executor(graph, "cpu_simd");
    float memory[9] = {1};
    const struct {
        graft_input in;
        graft_output out;
        const char *words;
    } wrong[] = {
        {{memory, .bytes = 12},
         {memory + 4, .bytes = 16},
         "input 'x0': its buffer has 12 bytes, but f32 [4] needs 16"},
        {{memory, .bytes = 16}, {NULL, .bytes = 16}, "output 'y': its buffer is NULL"},
        {{memory, .bytes = 16}, {memory + 4, .bytes = 16, .offset = 2}, "not aligned"},
        {{memory, .bytes = 16}, {memory + 3, .bytes = 16}, "overlaps that of the input 'x0'"},
        {{memory, .bytes = 16, .row_pitch = 16}, {memory + 4, .bytes = 16}, "not bound as pixels"}};
    for (int i = 0; i < TEST_COUNT(wrong); i++)
        assert_fails(graft_run(executor, &wrong[i].in, 1, &wrong[i].out, 1, &error), GRAFT_INVALID,
                     wrong[i].words);
    assert_fails(graft_run(executor, NULL, 0, &wrong[0].out, 1, &error), GRAFT_INVALID,
                 "0 and 1 were given");
    assert_fails(graft_run(NULL, NULL, 0, NULL, 0, &error), GRAFT_INVALID, "NULL");
    assert_ok(graft_run(executor, &wrong[1].in, 1, &wrong[0].out, 1, &error));
    ck_assert_float_eq(memory[4], -1);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

enum { WIDTH = 70, HEIGHT = 5, PITCH = 4 * WIDTH + 7, FRAME_BYTES = PITCH * HEIGHT - 7 };

START_TEST(pixels_go_in_and_come_out) {
    static const char *const types[] = {"f32[1,3,5,70]", "f16[4,5,70]", "u8[1,5,70,3]",
                                        "f32[1,1,5,70]"};
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph *graph =
        test_node(runtime, "clip", types[_i], _i == 2 ? "'beta':191" : "'beta':0.498");
    graft_binding bindings[] = {BINDING("x0", .pixels = GRAFT_PIXELS_RGBA8),
                                BINDING("y", .pixels = GRAFT_PIXELS_BGRA8)};
    for (int i = 0; _i != 2 && i < 2; i++) {
        bindings[i].black = -1;
        bindings[i].white = 1;
    }
    graft_executor *executor;
    assert_ok(graft_executor_create(graph, OPTIONS(bindings, 2), &executor, &error));
    unsigned char *in = malloc(FRAME_BYTES);
    unsigned char *out = memset(malloc(FRAME_BYTES), 77, FRAME_BYTES);
    uint64_t random = 1;
    for (int i = 0; i < FRAME_BYTES; i++)
        in[i] = (unsigned char)test_random_int(&random, 0, 255);
    assert_fails(graft_run(executor, &(graft_input){in, FRAME_BYTES - 1, PITCH, 0}, 1,
                           &(graft_output){out, FRAME_BYTES, PITCH, 0}, 1, &error),
                 GRAFT_INVALID, "needs");
    assert_fails(graft_run(executor, &(graft_input){in, FRAME_BYTES, WIDTH, 0}, 1,
                           &(graft_output){out, FRAME_BYTES, PITCH, 0}, 1, &error),
                 GRAFT_INVALID, "its row pitch is 70, but a row has 280 bytes");
    assert_ok(graft_run(executor, &(graft_input){in, FRAME_BYTES, PITCH, 0}, 1,
                        &(graft_output){out, FRAME_BYTES, PITCH, 0}, 1, &error));
    for (int i = 0; i < FRAME_BYTES; i++) {
        int byte = i % PITCH % 4;
        const unsigned char *pixel = in + i - byte;
        if (i % PITCH >= 4 * WIDTH)
            ck_assert_int_eq(out[i], 77);
        else if (byte == 3)
            ck_assert_int_eq(out[i], _i == 1 ? fmin(pixel[3], 191) : 255);
        else if (_i == 3)
            ck_assert_double_eq_tol(
                out[i], fmin(0.299 * pixel[0] + 0.587 * pixel[1] + 0.114 * pixel[2], 191), 0.501);
        else
            ck_assert_int_eq(out[i], fmin(pixel[2 - byte], 191));
    }
    free(in);
    free(out);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

#define NHWC                                                                                       \
    "{'graft':1,'inputs':[{'name':'x','dtype':'f32','shape':[1,%s,5,3]}],'outputs':['y'],'nodes':" \
    "[%s]}"
#define RELU "{'op':'relu','inputs':['x'],'outputs':['y']}"

/* Frames of three rows, whose tensors could also be read as three planes. */
START_TEST(channels_are_found_from_the_graph_or_the_binding) {
    static const struct {
        const char *rows, *nodes;
        int64_t stated;
    } cases[] = {{"'H'", RELU, 0},
                 {"3", RELU, -1},
                 {"3",
                  "{'op':'abs','inputs':['x'],'outputs':['a']},"
                  "{'op':'transpose','inputs':['a'],'outputs':['t'],'attrs':{'perm':[0,3,1,2]}},"
                  "{'op':'relu','inputs':['t'],'outputs':['y']}",
                  0}};
    graft_runtime *runtime = test_runtime();
    graft_graph *graph = test_graph(runtime, NHWC, cases[_i].rows, cases[_i].nodes);
    graft_binding bindings[] = {
        BINDING("x", .rank = 4, .shape = {1, 3, 5, 3}, .pixels = GRAFT_PIXELS_RGBA8),
        BINDING("y", .pixels = GRAFT_PIXELS_RGBA8)};
    graft_executor *executor;
    if (cases[_i].stated)
        assert_fails(graft_executor_create(graph, OPTIONS(bindings, 2), &executor, &error),
                     GRAFT_INVALID,
                     "does not show whether [1,3,5,3] has its channels first or last");
    bindings[0].channel_axis = bindings[1].channel_axis = cases[_i].stated;
    assert_ok(graft_executor_create(graph, OPTIONS(bindings, 2), &executor, &error));
    ck_assert_int_eq(graft_executor_input(executor, 0)->channel_axis, -1);
    ck_assert_int_eq(graft_executor_output(executor, 0)->channel_axis, _i == 2 ? -3 : -1);
    enum { ROW = 5 * 4, WIDE_ROW = 32 };
    unsigned char in[3][WIDE_ROW];
    unsigned char out[3][ROW];
    for (int i = 0; i < (int)sizeof in; i++)
        in[i / WIDE_ROW][i % WIDE_ROW] = (unsigned char)(i % 4 == 3 ? 255 : i);
    assert_ok(graft_run(executor, &(graft_input){in, sizeof in, WIDE_ROW, 0}, 1,
                        &(graft_output){out, sizeof out, 0, 0}, 1, &error));
    for (int row = 0; row < 3; row++)
        ck_assert_mem_eq(out[row], in[row], ROW);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

START_TEST(deriving_inherits_and_leaves_the_parent_alone) {
    scene s = scene_upscaler(mock_runtime(NULL), 3, 4);
    graft_executor *parent =
        scene_executor(&s, OPTIONS(.backends = "mock,vault", .deny = "mock:conv"));
    graft_executor *child;
    assert_fails(scene_derive(parent, OPTIONS(.backends = "mock"), &child, &error),
                 GRAFT_UNSUPPORTED, "denied");
    assert_ok(scene_derive(parent, OPTIONS(.deny = ""), &child, &error));
    ck_assert(test_ran_on(child, "enlarge", "mock") && test_ran_on(parent, "enlarge", "vault"));
    assert_right(&s, parent);
    graft_executor_destroy(parent);
    assert_right(&s, child);
    graft_executor_destroy(child);
    scene_end(&s);
}
END_TEST

START_TEST(deriving_changes_what_was_edited_and_nothing_else) {
    scene s = scene_upscaler(mock_runtime(NULL), 3, 4);
    graft_binding ports[] = {s.shape, BINDING("y", .domain = "vault")};
    ports[0].pixels = GRAFT_PIXELS_RGBA8;
    graft_executor *parent =
        scene_executor(&s, OPTIONS(ports, 2, "vault", "mock", GRAFT_PRECISION_F16, .threads = 1,
                                   .device_index = 1, .queue = &s, .no_fusion = true));
    graft_executor *child;
    graft_executor_options options = {.size = sizeof options};
    graft_binding edited[] = {BINDING(NULL), BINDING(NULL, .output = true)};
    graft_executor_get_options(parent, &options);
    assert_ok(graft_executor_get_binding(parent, &edited[0], &error));
    assert_ok(graft_executor_get_binding(parent, &edited[1], &error));
    ck_assert_str_eq(edited[1].domain, "vault");
    edited[0].shape[2] = 5;
    edited[1].domain = NULL;
    options.bindings = edited;
    options.binding_count = 1 + _i;
    if (_i) { /* zero and NULL are values like any other */
        options.precision = GRAFT_PRECISION_GRAPH;
        options.device_index = 0;
        options.queue = NULL;
        options.deny = NULL;
    }
    assert_ok(graft_executor_derive(parent, &options, &child, &error));

    graft_executor_get_options(child, &options);
    ck_assert(options.threads == 1 && options.no_fusion);
    ck_assert_str_eq(options.backends, "vault");
    ck_assert_str_eq(options.deny, _i ? "" : "mock");
    ck_assert_int_eq(options.precision, _i ? GRAFT_PRECISION_GRAPH : GRAFT_PRECISION_F16);
    ck_assert_int_eq(options.device_index, !_i);
    ck_assert_ptr_eq(options.queue, _i ? NULL : &s);
    ck_assert_uint_eq(graft_executor_input(child, 0)->bytes, sizeof(uint32_t[5][4]));
    assert_ok(graft_executor_get_binding(child, &edited[1], &error));
    ck_assert_pstr_eq(edited[1].domain, _i ? NULL : "vault");
    graft_executor_destroy(child);
    graft_executor_destroy(parent);
    scene_end(&s);
}
END_TEST

START_TEST(deriving_refuses_structs_that_were_made_afresh) {
    scene s = scene_upscaler(mock_runtime(NULL), 3, 4);
    graft_executor *parent = scene_executor(&s, OPTIONS(.threads = 1));
    graft_executor *child;
    assert_fails(graft_executor_derive(parent, OPTIONS(.backends = "cpu_ref"), &child, &error),
                 GRAFT_INVALID, "graft_executor_get_options");
    assert_fails(
        graft_executor_derive(parent, OPTIONS(&s.shape, 1, .inherited = true), &child, &error),
        GRAFT_INVALID, "graft_executor_get_binding");
    assert_fails(graft_executor_get_binding(parent, &BINDING("xx"), &error), GRAFT_INVALID,
                 "did you mean 'x'?");
    graft_executor_destroy(parent);
    scene_end(&s);
}
END_TEST

static void install_build(const char *path, int stamp) {
    size_t size;
    char *source =
        test_format(BUILD_DIR "/tests/core/.libs/stamp%d" PLUGIN_SUFFIX, stamp ? stamp : 1);
    char *bytes = test_read_file(source, &size);
    size = stamp ? size : size / 3; /* as if the linker were still writing it */
    (void)remove(path);
    FILE *file = fopen(path, "wb");
    ck_assert(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
    free(source);
    free(bytes);
}

static float stamp_of(graft_executor *executor) {
    float in = 9;
    float out = 0;
    assert_ok(graft_run(executor, &(graft_input){&in, .bytes = 4}, 1,
                        &(graft_output){&out, .bytes = 4}, 1, &error));
    return out;
}

static bool is_mapped(const char *path) {
#ifdef _WIN32
    return process_has_library(strrchr(path, '/') + 1);
#else
    char line[512];
    bool found = false;
    FILE *maps = fopen("/proc/self/maps", "r");
    ck_assert_ptr_nonnull(maps);
    while (fgets(line, sizeof line, maps))
        found |= strstr(line, path) != NULL;
    (void)fclose(maps);
    return found;
#endif
}

START_TEST(a_rebuilt_plugin_is_reloaded_while_the_old_one_runs) {
    char *path = test_format(BUILD_DIR "/tests/core/stamp-%d.so", (int)getpid());
    graft_runtime *runtime = test_runtime();
    graft_graph *graph = test_node(runtime, "neg", "f32[1]", "");
    graft_executor *generations[4];
    for (int i = 0; i < TEST_COUNT(generations); i++) {
        install_build(path, 1 + i % 2);
        assert_ok(i ? graft_plugin_reload(runtime, "stamp", &error)
                    : graft_plugin_load(runtime, path, &error));
        generations[i] = test_executor(graph, "stamp,cpu_ref");
    }
    assert_fails(graft_plugin_load(runtime, path, &error), GRAFT_INVALID, "already loaded");
    install_build(path, 0);
    assert_fails(graft_plugin_reload(runtime, "stamp", &error), GRAFT_IO_ERROR, "cut short");
    assert_ok(graft_plugin_unload(runtime, "stamp", &error));
    assert_fails(graft_plugin_unload(runtime, "stamp", &error), GRAFT_INVALID,
                 "no plugin named 'stamp'");
    graft_executor *without;
    assert_ok(graft_executor_derive(generations[0], NULL, &without, &error));
    for (int i = 0; i < TEST_COUNT(generations); i++) {
        ck_assert(is_mapped(path));
        ck_assert_float_eq(stamp_of(generations[i]), 1 + i % 2);
        graft_executor_destroy(generations[i]);
    }
    ck_assert(!is_mapped(path));
    ck_assert_float_eq(stamp_of(without), -9);

    install_build(path, 3);
    assert_ok(graft_plugin_load(runtime, path, &error));
    assert_fails(graft_plugin_reload(runtime, "stamp", &error), GRAFT_UNSUPPORTED, "resident");
    graft_executor_destroy(without);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
    ck_assert(is_mapped(path) && remove(path) == 0);
    free(path);
}
END_TEST

START_TEST(the_headers_state_the_librarys_version) {
    char *version =
        test_format("%d.%d.%d", GRAFT_VERSION_MAJOR, GRAFT_VERSION_MINOR, GRAFT_VERSION_PATCH);
    ck_assert_str_eq(graft_version(), version);
    free(version);
}
END_TEST

START_TEST(wrong_options_are_refused_with_their_cause) {
    scene s = scene_of_node(mock_runtime(NULL), "neg", "f32[1,3,2,2]", "");
    graft_binding twice[] = {BINDING("x0"), BINDING(NULL)};
    const struct {
        const graft_executor_options *options;
        const char *words;
    } wrong[] = {
        {&(graft_executor_options){0}, "size is not set"},
        {OPTIONS(.precision = (graft_precision)3), "unknown value"},
        {OPTIONS(.backends = " , "), "names none"},
        {OPTIONS(NULL, 1), "'bindings' is NULL"},
        {OPTIONS(twice, 2), "binding 'x0': it is given twice"},
        {OPTIONS(&BINDING(NULL, .rank = GRAFT_MAX_RANK + 1), 1), "its rank is 9"},
        {OPTIONS(&BINDING(NULL, .pixels = GRAFT_PIXELS_RGBA8, .white = NAN), 1), "not valid"},
        {OPTIONS(&BINDING(NULL, .pixels = GRAFT_PIXELS_RGBA8, .state = "y"), 1), "only one of"},
        {OPTIONS(&BINDING(NULL, .pixels = GRAFT_PIXELS_RGBA8, .image = true), 1),
         "needs 'domain'"}};
    graft_executor *executor;
    for (int i = 0; i < TEST_COUNT(wrong); i++)
        assert_fails(graft_executor_create(s.graph, wrong[i].options, &executor, &error),
                     GRAFT_INVALID, wrong[i].words);
    assert_fails(graft_executor_measure(s.graph, NULL, &(graft_memory_info){0}, &error),
                 GRAFT_INVALID, "size is not set");
    assert_ok(graft_plugin_unload(s.runtime, "cpu_ref", &error));
    assert_fails(
        graft_executor_create(s.graph, OPTIONS(.verify = GRAFT_VERIFY_RESULTS), &executor, &error),
        GRAFT_UNSUPPORTED, "needs the reference");
    scene_end(&s);
}
END_TEST

START_TEST(a_long_message_is_cut_between_characters) {
    scene s = scene_of_node(mock_runtime(NULL), "neg", "f32[1]", "");
    char *name = test_format("%.*s", _i, "xx");
    for (size_t i = 0; i < sizeof(graft_error); i++)
        test_append(&name, "幅");
    graft_executor *executor;
    graft_error why;
    ck_assert_int_eq(graft_executor_create(s.graph, OPTIONS(&BINDING(name), 1), &executor, &why),
                     GRAFT_INVALID);
    ck_assert_uint_gt(strlen(why.message), sizeof why - 8);
    ck_assert_str_eq(why.message + strlen(why.message) - strlen("幅"), "幅");
    free(name);
    scene_end(&s);
}
END_TEST

START_TEST(a_call_that_makes_nothing_leaves_null) {
    void *stale = &stale;
    graft_runtime *runtime = stale;
    graft_graph *graphs[] = {stale, stale};
    graft_executor *executors[] = {stale, stale};
    graft_report *report = stale;
    graft_runtime_options half_of_the_hooks = ledger_options(NULL);
    half_of_the_hooks.release = NULL;
    assert_fails(graft_runtime_create(&half_of_the_hooks, &runtime, &error), GRAFT_INVALID,
                 "or neither");
    assert_fails(graft_graph_load(NULL, "", NULL, &graphs[0], &error), GRAFT_INVALID, "NULL");
    assert_fails(graft_graph_load_memory(NULL, "", 0, NULL, &graphs[1], &error), GRAFT_INVALID,
                 "NULL");
    assert_fails(graft_executor_create(NULL, NULL, &executors[0], &error), GRAFT_INVALID, "NULL");
    assert_fails(graft_executor_derive(NULL, NULL, &executors[1], &error), GRAFT_INVALID, "NULL");
    assert_fails(graft_report_create(NULL, &report, &error), GRAFT_INVALID, "NULL");
    ck_assert(!runtime && !graphs[0] && !graphs[1] && !executors[0] && !executors[1] && !report);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_test(tests, bindings_give_symbols_and_fixed_values);
    tcase_add_test(tests, buffers_are_checked_on_every_run);
    tcase_add_loop_test(tests, pixels_go_in_and_come_out, 0, 4);
    tcase_add_loop_test(tests, channels_are_found_from_the_graph_or_the_binding, 0, 3);
    tcase_add_test(tests, deriving_inherits_and_leaves_the_parent_alone);
    tcase_add_loop_test(tests, deriving_changes_what_was_edited_and_nothing_else, 0, 2);
    tcase_add_test(tests, deriving_refuses_structs_that_were_made_afresh);
    tcase_add_test(tests, a_rebuilt_plugin_is_reloaded_while_the_old_one_runs);
    tcase_add_test(tests, the_headers_state_the_librarys_version);
    tcase_add_test(tests, wrong_options_are_refused_with_their_cause);
    tcase_add_loop_test(tests, a_long_message_is_cut_between_characters, 0, 3);
    tcase_add_test(tests, a_call_that_makes_nothing_leaves_null);
}

int main(void) {
    return test_main("executors", add);
}
