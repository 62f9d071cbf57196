/* State that an executor keeps between runs. */
#include "scene.h"

static const char *const orders[] = {"cpu_simd,cpu_ref", "cpu_ref", "vault"};

enum { CHANNELS = 2, HISTORY = 6, LENGTH = 48 };

/* A causal convolution over blocks of any length, and a running total. */
static const char streaming[] =
    "{'graft':1,'inputs':[{'name':'x','dtype':'f32','shape':[1,2,'T']},{'name':'h','dtype':'f32','"
    "shape':[1,2,6]},"
    "{'name':'total','dtype':'f32','shape':[1,1,1]}],"
    "'constants':[{'name':'w','dtype':'f32','shape':[1,2,3],'values':[1,2,3,4,5,6]}],'nodes':["
    "{'op':'concat','inputs':['h','x'],'outputs':['window'],'attrs':{'axis':2}},"
    "{'op':'slice','inputs':['window'],'outputs':['next_h'],'attrs':{'starts':[-6],'ends':[9999],'"
    "axes':[2]}},"
    "{'op':'conv','inputs':['window','w'],'outputs':['y'],'attrs':{'dilation':3}},"
    "{'op':'reduce','inputs':['y'],'outputs':['sum'],'attrs':{'function':'sum'}},"
    "{'op':'add','inputs':['total','sum'],'outputs':['next_total']}],'outputs':['y','next_h','next_"
    "total']}";

static float sample(int channel, int time) {
    return time < 0 ? 0 : (float)((time * 7 + channel * 3) % 11);
}

static float filtered(int time) {
    float sum = 0;
    for (int i = 0; i < 3 * CHANNELS; i++)
        sum += (float)(i + 1) * sample(i / 3, time - HISTORY + i % 3 * 3);
    return sum;
}

static graft_executor *make_stream(graft_graph *graph, const graft_executor_options *given,
                                   int block) {
    graft_binding bindings[] = {BINDING("x", .rank = 3, .shape = {1, CHANNELS, block}),
                                BINDING("h", .state = "next_h"),
                                BINDING("total", .state = "next_total")};
    graft_executor_options options = *given;
    options.bindings = bindings;
    options.binding_count = 3;
    graft_executor *executor;
    assert_ok(graft_executor_create(graph, &options, &executor, &error));
    return executor;
}

static graft_status run_block(graft_executor *executor, int time) {
    int block = (int)graft_executor_input(executor, 0)->shape[2];
    float x[CHANNELS * LENGTH];
    float y[LENGTH];
    for (int i = 0; i < CHANNELS * block; i++)
        x[i] = sample(i / block, time + i % block);
    graft_status status = graft_run(executor, (graft_input[3]){{.data = x, .bytes = sizeof x}}, 3,
                                    (graft_output[3]){{.data = y, .bytes = sizeof y}}, 3, NULL);
    for (int i = 0; status == GRAFT_OK && i < block; i++)
        ck_assert_float_eq(y[i], filtered(time + i));
    return status;
}

static void assert_state_at(graft_executor *executor, int time) {
    float history[CHANNELS * HISTORY];
    float total;
    assert_ok(graft_state_read(executor, 1, history, sizeof history, &error));
    assert_ok(graft_state_read(executor, 2, &total, sizeof total, &error));
    for (int i = 0; i < CHANNELS * HISTORY; i++)
        ck_assert_float_eq(history[i], sample(i / HISTORY, time - HISTORY + i % HISTORY));
    for (int i = 0; i < time; i++)
        total -= filtered(i);
    ck_assert_float_eq(total, 0);
}

START_TEST(blocks_give_the_result_of_the_whole) {
    static const int blocks[] = {1, 4, 6, 16};
    int block = blocks[_i % 4];
    bool as_written = _i / 4 % 2;
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph *graph = test_graph(runtime, "%s", streaming);
    graft_executor *executor =
        make_stream(graph,
                    OPTIONS(.backends = orders[_i / 8], .no_rewrites = as_written,
                            .verify = block == 4 ? GRAFT_VERIFY_MEMORY : GRAFT_VERIFY_OFF),
                    block);
    for (int round = 0; round < 2; round++) {
        for (int time = 0; time < LENGTH; time += block)
            ck_assert_int_eq(run_block(executor, time), GRAFT_OK);
        assert_state_at(executor, LENGTH);
        assert_ok(graft_state_reset(executor, &error));
    }
    graft_report *report;
    assert_ok(graft_report_create(executor, &report, &error));
    ck_assert_int_eq(test_find_node(report, "window")->fate,
                     as_written ? GRAFT_FATE_RUNS : GRAFT_FATE_VIEW);
    ck_assert_int_eq(test_find_node(report, "next_h")->fate,
                     as_written ? GRAFT_FATE_RUNS : GRAFT_FATE_MERGED);
    graft_report_destroy(report);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

START_TEST(state_survives_failures_fallbacks_and_swaps) {
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph *graph = test_graph(runtime, "%s", streaming);
    graft_executor *first = make_stream(graph, OPTIONS(.backends = "vault,cpu_ref"), 4);
    graft_executor *unused;
    graft_executor *second;
    ck_assert_int_eq(run_block(first, 0), GRAFT_OK);
    graft_cancel(first);
    ck_assert_int_eq(run_block(first, 4), GRAFT_CANCELLED);
    assert_state_at(first, 4);

    assert_ok(scene_derive(first, OPTIONS(.backends = "cpu_ref"), &unused, &error));
    assert_ok(scene_derive(unused, OPTIONS(&BINDING("x", .shape = {1, CHANNELS, 5}), 1, "cpu_simd"),
                           &second, &error));
    graft_executor_destroy(unused);
    mock_fail("vault", "next_total", AT_LAUNCH, GRAFT_DEVICE_LOST);
    ck_assert_int_eq(run_block(first, 4), GRAFT_OK);
    ck_assert(test_ran_on(first, "y", "cpu_ref"));
    graft_executor_destroy(first);
    ck_assert_int_eq(run_block(second, 8), GRAFT_OK);
    assert_state_at(second, 13);

    float history[CHANNELS * HISTORY];
    for (int i = 0; i < CHANNELS * HISTORY; i++)
        history[i] = sample(i / HISTORY, 30 - HISTORY + i % HISTORY);
    assert_fails(graft_state_write(second, 1, history, 4, &error), GRAFT_INVALID, "exactly");
    assert_fails(graft_state_write(second, 0, history, 4, &error), GRAFT_INVALID,
                 "not bound as state");
    assert_ok(graft_state_write(second, 1, history, sizeof history, &error));
    ck_assert_int_eq(run_block(second, 30), GRAFT_OK);
    graft_executor_destroy(second);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

START_TEST(a_wrong_pair_is_refused) {
    static const char *const cases[][2] = {
        {"next_hh", "did you mean 'next_h'"},
        {"y", "it is f32 [1,2,6], but the output 'y' is f32 [1,1,4]"}};
    graft_runtime *runtime = test_runtime();
    graft_graph *graph = test_graph(runtime, "%s", streaming);
    graft_binding bindings[] = {BINDING("x", .rank = 3, .shape = {1, CHANNELS, 4}),
                                BINDING("h", .state = cases[_i][0])};
    graft_executor *executor;
    assert_fails(graft_executor_create(graph, OPTIONS(bindings, 2), &executor, &error),
                 GRAFT_INVALID, cases[_i][1]);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

/* As a host does while its window is resized, and before any of them has run. */
START_TEST(executors_that_were_never_used_keep_no_state) {
    enum { BYTES = 1 << 20 };
    ledger book = {0};
    graft_runtime_options hooks = ledger_options(&book);
    graft_runtime *runtime = mock_runtime(&hooks);
    graft_graph *graph = test_node(runtime, "neg", "f32[262144]", "");
    graft_executor *executor;
    assert_ok(graft_executor_create(graph, OPTIONS(&BINDING(.state = "y"), 1), &executor, &error));
    for (int i = 0; i < 10; i++) {
        graft_executor *old = executor;
        assert_ok(graft_executor_derive(old, NULL, &executor, &error));
        graft_executor_destroy(old);
    }
    ck_assert_uint_lt(book.bytes, (size_t)5 * BYTES);
    assert_ok(graft_run(executor, &(graft_input){0}, 1, &(graft_output){0}, 1, &error));
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
    ck_assert_int_eq(book.blocks, 0);
}
END_TEST

/* As in a voice detector that picks its network by the sample rate. */
START_TEST(state_may_come_from_a_later_stage) {
    graft_runtime *runtime = test_runtime();
    graft_graph *graph = test_graph(
        runtime, "{'graft':1,'inputs':[{'name':'h','dtype':'i64','shape':[2]},"
                 "{'name':'n','dtype':'i64','shape':[1]}],'nodes':["
                 "{'op':'add','inputs':['h','n'],'outputs':['sum']},"
                 "{'op':'tile','inputs':['sum','n'],'outputs':['next']}],'outputs':['next']}");
    graft_executor *executor;
    assert_ok(graft_executor_create(graph, OPTIONS(&BINDING("h", .state = "next"), 1), &executor,
                                    &error));
    int64_t n = 1;
    int64_t h[2];
    graft_input in[2] = {[1] = {.data = &n, .bytes = sizeof n}};
    for (int i = 0; i < 3; i++)
        assert_ok(graft_run(executor, in, 2, &(graft_output){0}, 1, &error));
    n = 2;
    assert_fails(graft_run(executor, in, 2, &(graft_output){0}, 1, &error), GRAFT_INVALID,
                 "the state of 'h': it is i64 [2], but the output 'next' is i64 [4]");
    assert_ok(graft_state_read(executor, 0, h, sizeof h, &error));
    ck_assert(h[0] == 3 && h[1] == 3);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

/* In f16, this total would stop at 2,048. */
START_TEST(a_running_total_keeps_its_digits_under_f16) {
    scene s =
        scene_of_text("t[2,1];x[1,1];w:[1,1];h=matmul x w;g=sigmoid h;"
                      "u=slice t {'starts':[0],'ends':[1]};a=add u g;y=concat a g {'axis':0};");
    graft_executor *executor = scene_executor(
        &s, OPTIONS(&BINDING("t", .state = "y"), 1, "vault", .precision = GRAFT_PRECISION_F16));
    float total[2] = {2048};
    graft_input in[2] = {[1] = {.data = &(float){0}, .bytes = sizeof(float)}};
    assert_ok(graft_state_write(executor, 0, total, sizeof total, &error));
    for (int i = 0; i < 10; i++)
        assert_ok(graft_run(executor, in, 2, &(graft_output){0}, 1, &error));
    assert_ok(graft_state_read(executor, 0, total, sizeof total, &error));
    ck_assert_float_eq(total[0], 2053);
    ck_assert_int_eq(scene_node(&s, executor, "h")->dtype, GRAFT_F16);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

/* ---- Random histories, against passing the values by hand ---- */

/* Two histories in a row, the second of a pool over the first. */
static graft_graph *random_stream(graft_runtime *runtime, uint64_t *random) {
    static const char *const extras[] = {"copy", "window", "flat", "x"};
    bool is_cache = test_random_int(random, 0, 2) == 0; /* time comes before the channels */
    int batch = test_random_int(random, 0, 4) ? 1 : 2;
    int width = (int)test_random_int(random, 1, 5);
    int block = (int)test_random_int(random, 1, 7);
    int history = (int)test_random_int(random, 1, 5);
    const char *type = test_random_int(random, 0, 2) ? "f32" : "f16";
    const char *last = test_random_int(random, 0, 1) ? ",2" : "";
    char *shapes[2];
    for (int i = 0; i < 2; i++) {
        int length = i ? history : block;
        shapes[i] = test_format("'dtype':'%s','shape':[%d,%d,%d%s]", type, batch,
                                is_cache ? length : width, is_cache ? width : length, last);
    }
    char *axis = test_format("%d", is_cache ? 1 : 2);
    char *end = test_format("{'starts':[%d],'ends':[99],'axes':[%s]}", -history, axis);
    char *pool = test_format("{'function':'max','kernel':[%d%s]}", is_cache ? 1 : history + 1,
                             *last ? ",1" : "");
    graft_graph *graph = test_graph(
        runtime,
        "{'graft':1,'inputs':[{'name':'x',%s},{'name':'g',%s},{'name':'h',%s}],'nodes':["
        "{'op':'concat','inputs':['g','x'],'outputs':['window'],'attrs':{'axis':%s}},"
        "{'op':'slice','inputs':['window'],'outputs':['next_g'],'attrs':%s},"
        "{'op':'pool','inputs':['window'],'outputs':['most'],'attrs':%s},"
        "{'op':'neg','inputs':['most'],'outputs':['least']},"
        "{'op':'concat','inputs':['h','least'],'outputs':['second'],'attrs':{'axis':%s}},"
        "{'op':'slice','inputs':['second'],'outputs':['next_h'],'attrs':%s},"
        "{'op':'pool','inputs':['second'],'outputs':['y'],'attrs':%s},"
        "{'op':'flatten','inputs':['second'],'outputs':['flat']},"
        "{'op':'identity','inputs':['next_g'],'outputs':['copy']}],"
        "'outputs':['y','next_g','next_h','%s']}",
        shapes[0], shapes[1], shapes[1], axis, end, pool, axis, end, pool,
        extras[test_random_int(random, 0, TEST_COUNT(extras) - 1)]);
    char *texts[] = {shapes[0], shapes[1], axis, end, pool};
    for (int i = 0; i < TEST_COUNT(texts); i++)
        free(texts[i]);
    return graph;
}

START_TEST(state_gives_what_passing_it_by_hand_gives) {
    uint64_t random = (uint64_t)_i;
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph *graph = random_stream(runtime, &random);
    graft_binding pairs[] = {BINDING("g", .state = "next_g"), BINDING("h", .state = "next_h")};
    graft_executor *by_hand = test_executor(graph, "cpu_ref");
    graft_executor *executor;
    assert_ok(graft_executor_create(graph, OPTIONS(pairs, 2, orders[_i % 3]), &executor, &error));
    test_tensors inputs = test_random_inputs(graph, random);
    for (int run = 0; run < 16; run++) {
        for (size_t i = 1; run % 11 == 0 && i < 3; i++)
            assert_ok(
                graft_state_write(executor, i, inputs.at[i].data, inputs.at[i].bytes, &error));
        graft_executor *old = executor;
        if (run == 7) {
            assert_ok(
                scene_derive(old, OPTIONS(.backends = orders[_i / 3 % 3]), &executor, &error));
            graft_executor_destroy(old);
        }
        test_fill_random(&inputs.at[0], &random);
        test_tensors wanted = test_run(by_hand, &inputs);
        test_tensors results = test_run(executor, &inputs);
        for (size_t i = 1; i < 3; i++) {
            assert_ok(
                graft_state_read(executor, i, results.at[i].data, results.at[i].bytes, &error));
            memcpy(inputs.at[i].data, wanted.at[i].data, wanted.at[i].bytes);
        }
        for (size_t i = 0; i < wanted.count; i++)
            ck_assert_mem_eq(results.at[i].data, wanted.at[i].data, wanted.at[i].bytes);
        test_tensors_free(&wanted);
        test_tensors_free(&results);
    }
    test_tensors_free(&inputs);
    graft_executor_destroy(by_hand);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_loop_test(tests, blocks_give_the_result_of_the_whole, 0, 8 * TEST_COUNT(orders));
    tcase_add_test(tests, state_survives_failures_fallbacks_and_swaps);
    tcase_add_loop_test(tests, a_wrong_pair_is_refused, 0, 2);
    tcase_add_test(tests, executors_that_were_never_used_keep_no_state);
    tcase_add_test(tests, state_may_come_from_a_later_stage);
    tcase_add_test(tests, a_running_total_keeps_its_digits_under_f16);
    tcase_add_loop_test(tests, state_gives_what_passing_it_by_hand_gives, 0, 60);
}

int main(void) {
    return test_main("state", add);
}
