/* Shapes that data decides, and state. */
#include "scene.h"

/* The first `n` rows of relu(x), times weights, repeated as often as the largest of them says. */
static const char staged[] =
    "{'graft':1,'inputs':[{'name':'x','dtype':'f32','shape':[8,2]},{'name':'n','dtype':'i64','"
    "shape':[1]}],"
    "'constants':[{'name':'w','dtype':'f32','shape':[2,1],'values':[1,2]},"
    "{'name':'zero','dtype':'i64','shape':[1],'values':[0]}],'nodes':["
    "{'op':'relu','inputs':['x'],'outputs':['r']},"
    "{'op':'slice','inputs':['r','zero','n'],'outputs':['rows']},"
    "{'op':'matmul','inputs':['rows','w'],'outputs':['sums']},"
    "{'op':'concat','inputs':['sums','w'],'outputs':['some'],'attrs':{'axis':0}},"
    "{'op':'reduce','inputs':['some'],'outputs':['most'],'attrs':{'function':'max','axes':[0],'"
    "keep_dims':false}},"
    "{'op':'cast','inputs':['most'],'outputs':['times'],'attrs':{'to':'i64'}},"
    "{'op':'concat','inputs':['times','times'],'outputs':['repeats'],'attrs':{'axis':0}},"
    "{'op':'tile','inputs':['r','repeats'],'outputs':['tiled']}],'outputs':['r','sums','tiled']}";

static graft_status run_staged(graft_executor *executor, int64_t n, bool polling,
                               graft_error *why) {
    float x[8][2];
    float r[8][2];
    for (int i = 0; i < 8; i++) {
        x[i][0] = (float)i;
        x[i][1] = -1;
    }
    graft_input in[] = {{.data = x, .bytes = sizeof x}, {.data = &n, .bytes = sizeof n}};
    graft_output out[3] = {{.data = r, .bytes = sizeof r}};
    graft_status status = (polling ? graft_submit : graft_run)(executor, in, 2, out, 3, why);
    while (polling && (status == GRAFT_OK || status == GRAFT_PENDING))
        polling = (status = graft_poll(executor, 0, why)) == GRAFT_PENDING;
    if (status != GRAFT_OK)
        return status;
    const graft_port *sums = graft_executor_output(executor, 1);
    const graft_port *tiled = graft_executor_output(executor, 2);
    int64_t times = n > 3 ? n - 1 : 2;
    ck_assert(r[7][0] == 7 && r[7][1] == 0);
    ck_assert(sums->shape_varies && sums->rank == 2 && sums->shape[0] == n);
    for (int i = 0; i < n; i++)
        ck_assert_float_eq(((const float *)sums->data)[i], (float)i);
    ck_assert(tiled->shape[0] == 8 * times && tiled->shape[1] == 2 * times);
    ck_assert_float_eq(((const float *)tiled->data)[tiled->bytes / sizeof(float) - 2], 7);
    assert_ok(graft_verify_outputs(executor, in, 2, out, 3, NULL, &error));
    return status;
}

static const char *const orders[] = {"cpu_simd,cpu_ref", "cpu_ref", "vault"};

START_TEST(each_run_gives_its_own_shapes) {
    static const int64_t counts[] = {3, 8, 0, 3, 1, 2, 5, 6, 7, 8, 3};
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph *graph = test_graph(runtime, "%s", staged);
    graft_executor *executor = test_executor(graph, orders[_i / 2]);
    graft_report *report;
    ck_assert(!graft_executor_output(executor, 0)->shape_varies);
    ck_assert(graft_executor_output(executor, 1)->shape_varies);
    assert_ok(graft_report_create(executor, &report, &error));
    ck_assert_int_eq(test_find_node(report, "sums")->fate, GRAFT_FATE_LATER);
    graft_report_destroy(report);
    for (int i = 0; i < TEST_COUNT(counts); i++)
        assert_ok(run_staged(executor, counts[i], _i % 2, &error));
    assert_ok(graft_report_create(executor, &report, &error));
    ck_assert_int_eq(test_find_node(report, "sums")->fate, GRAFT_FATE_RUNS);
    ck_assert_int_eq(test_find_node(report, "tiled")->fate, GRAFT_FATE_RUNS);
    graft_report_destroy(report);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
    ck_assert_int_eq(mock.kernels + mock.blocks + mock.devices, 0);
}
END_TEST

START_TEST(a_later_stage_recovers_like_the_first) {
    graft_runtime *runtime = mock_runtime(NULL);
    graft_graph *graph = test_graph(runtime, "%s", staged);
    graft_executor *executor = test_executor(graph, "vault,cpu_ref");
    assert_ok(run_staged(executor, 2, false, &error));
    mock_fail("vault", "sums", AT_LAUNCH, _i ? GRAFT_DEVICE_LOST : GRAFT_KERNEL_FAILED);
    assert_ok(run_staged(executor, 5, false, &error));
    assert_ok(run_staged(executor, 2, false, &error));
    ck_assert(test_ran_on(executor, "sums", "cpu_ref"));
    ck_assert(test_ran_on(executor, "r", _i ? "cpu_ref" : "vault"));
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
    ck_assert_int_eq(mock.kernels + mock.blocks + mock.devices, 0);
}
END_TEST

static graft_status run_once(graft_executor *executor, int64_t n) {
    float x[8][2] = {{0}};
    float r[8][2];
    return graft_run(
        executor, (graft_input[]){{.data = x, .bytes = sizeof x}, {.data = &n, .bytes = sizeof n}},
        2, (graft_output[3]){{.data = r, .bytes = sizeof r}}, 3, NULL);
}

START_TEST(a_shape_that_was_seen_allocates_nothing_and_any_allocation_may_fail) {
    ledger book = {0};
    graft_runtime_options hooks = ledger_options(&book);
    graft_runtime *runtime = mock_runtime(&hooks);
    graft_graph *graph = test_graph(runtime, "%s", staged);
    long failures = 0;
    for (bool failed = true; failed; failures++) {
        graft_executor *executor = test_executor(graph, "cpu_ref");
        book.for_good = true;
        book.fail_at = book.calls + failures + 1;
        graft_status status = run_once(executor, 3);
        failed = status != GRAFT_OK;
        ck_assert(!failed || status == GRAFT_OUT_OF_MEMORY);
        book.fail_at = 0;
        ck_assert(!run_once(executor, 3) && !run_once(executor, 4));
        long calls = book.calls;
        ck_assert(!run_once(executor, 3) && !run_once(executor, 4));
        ck_assert_int_eq(book.calls, calls);
        graft_executor_destroy(executor);
    }
    ck_assert_int_gt(failures, 5);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
    ck_assert_int_eq(book.blocks, 0);
}
END_TEST

/* ---- select ---- */

/* Squeezing is valid only where the axis has size 1. */
START_TEST(a_branch_that_is_not_taken_is_never_bound) {
    graft_runtime *runtime = test_runtime();
    graft_graph *graph = test_graph(
        runtime,
        "{'graft':1,'inputs':[{'name':'x','dtype':'f32','shape':['N',2]}],"
        "'constants':[{'name':'one','dtype':'i64','shape':[1],'values':[1]}],'nodes':["
        "{'op':'shape','inputs':['x'],'outputs':['n'],'attrs':{'end':1}},"
        "{'op':'equal','inputs':['n','one'],'outputs':['alone']},"
        "{'op':'squeeze','inputs':['x'],'outputs':['row'],'attrs':{'axes':[0]}},"
        "{'op':'neg','inputs':['row'],'outputs':['a']},{'op':'abs','inputs':['x'],'outputs':['b']},"
        "{'op':'select','inputs':['alone','a','b'],'outputs':['y']}],'outputs':['y']}");
    graft_executor *executor;
    graft_report *report;
    assert_ok(graft_executor_create(
        graph, OPTIONS(&BINDING("x", .rank = 2, .shape = {1 + _i, 2}), 1), &executor, &error));
    ck_assert_int_eq(graft_executor_output(executor, 0)->rank, 1 + _i);
    assert_ok(graft_report_create(executor, &report, &error));
    ck_assert_int_eq(test_find_node(report, _i ? "a" : "b")->fate, GRAFT_FATE_UNUSED);
    ck_assert_int_eq(test_find_node(report, _i ? "b" : "a")->fate, GRAFT_FATE_RUNS);
    graft_report_destroy(report);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

START_TEST(data_may_pick_the_branch) {
    graft_runtime *runtime = test_runtime();
    graft_graph *graph = test_graph(
        runtime, "{'graft':1,'inputs':[{'name':'x','dtype':'f32','shape':[1]}],"
                 "'constants':[{'name':'two','dtype':'f32','shape':[1],'values':[2]}],'nodes':["
                 "{'op':'mul','inputs':['x','two'],'outputs':['d']},{'op':'less','inputs':['d','"
                 "two'],'outputs':['small']},"
                 "{'op':'neg','inputs':['d'],'outputs':['a']},"
                 "{'op':'concat','inputs':['x','d'],'outputs':['b'],'attrs':{'axis':0}},"
                 "{'op':'select','inputs':['small','a','b'],'outputs':['s']},"
                 "{'op':'add','inputs':['s','x'],'outputs':['y']}],'outputs':['y']}");
    graft_executor *executor = test_executor(graph, NULL);
    for (int i = 0; i < 4; i++) {
        float x = i % 2 ? (float)(4 + i) : (float)-i;
        assert_ok(graft_run(executor, &(graft_input){.data = &x, .bytes = sizeof x}, 1,
                            &(graft_output){0}, 1, &error));
        const graft_port *y = graft_executor_output(executor, 0);
        ck_assert_int_eq(y->shape[0], 1 + i % 2);
        ck_assert_float_eq(((const float *)y->data)[i % 2], i % 2 ? 3 * x : -x);
    }
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

/* ---- State ---- */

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

static void add(TCase *tests) {
    tcase_add_loop_test(tests, each_run_gives_its_own_shapes, 0, 2 * TEST_COUNT(orders));
    tcase_add_loop_test(tests, a_later_stage_recovers_like_the_first, 0, 2);
    tcase_add_test(tests, a_shape_that_was_seen_allocates_nothing_and_any_allocation_may_fail);
    tcase_add_loop_test(tests, a_branch_that_is_not_taken_is_never_bound, 0, 2);
    tcase_add_test(tests, data_may_pick_the_branch);
    tcase_add_loop_test(tests, blocks_give_the_result_of_the_whole, 0, 8 * TEST_COUNT(orders));
    tcase_add_test(tests, state_survives_failures_fallbacks_and_swaps);
    tcase_add_loop_test(tests, a_wrong_pair_is_refused, 0, 2);
}

int main(void) {
    return test_main("stages and state", add);
}
