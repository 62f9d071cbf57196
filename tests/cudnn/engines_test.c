/* What the plugin finds out by running cuDNN: wrong answers, lost NaNs and the fastest engine. */
#include "harness.h"

#include <math.h>

#define LAYER "f16[1,64,14,14] f16[64,64,3,3]"

START_TEST(a_cudnn_that_answers_wrongly_steps_aside) {
    static const struct {
        stand_in_flaw flaw;
        const char *subject;
    } cases[] = {{FLAW_SWAPS_PADDING, "test of asymmetric padding in f32"},
                 {FLAW_FLIPS_FILTER, "test of asymmetric padding in f32"},
                 {FLAW_MIXES_GROUPS, "test of groups in f32"},
                 {FLAW_MIXES_GROUPS_BACKWARD, "test of transposed groups in f32"},
                 {FLAW_OUTPUT_PADDING_FIRST, "test of output_padding in f32"},
                 {FLAW_SKIPS_LAST_SUM, "test of a fused bias and sum in f32"},
                 {FLAW_SKIPS_NAN, "test of NaN in f32"}};
    stand_in_setup()->flaw = cases[_i].flaw;
    graft_graph *graph = test_node(runtime, "conv", "f32[1,4,6,6] f32[4,2,3,3] f32[4]",
                                   "'groups':2,'padding':[2,0,0,1]");
    placement y = place_and_check(graph, "cudnn,cuda_native");
    ck_assert_str_eq(y.backend, "cuda_native");
    test_assert_contains(y.reason, cases[_i].subject);
    graft_graph_destroy(graph);
}
END_TEST

/* Checks that a NaN gets through a convolution and its ReLU, and tells how the former ran. */
static placement place_relu(const char *type, bool transposed) {
    graft_graph *graph = test_graph(
        runtime,
        "{'graft':1,'inputs':[{'name':'x','dtype':'%s','shape':[2,8,5,7]},"
        "{'name':'w','dtype':'%s','shape':[8,8,3,3]},{'name':'b','dtype':'%s','shape':[8]}],"
        "'nodes':[{'op':'conv','inputs':['x','w','b'],'outputs':['c'],'attrs':{'transposed':%s}},"
        "{'op':'relu','inputs':['c'],'outputs':['y']}],'outputs':['y']}",
        type, type, type, transposed ? "true" : "false");
    test_tensors inputs = test_random_inputs(graph, 1);
    test_set(&inputs.at[0], 0, NAN);
    graft_executor *executor = test_executor(graph, "cudnn");
    test_tensors results = test_run(executor, &inputs);
    ck_assert(isnan(test_get(&results.at[0], 0)));
    ck_assert(!isnan(test_get(&results.at[0], results.at[0].count - 1)));
    placement found = placement_of(executor, "c");
    test_tensors_free(&inputs);
    test_tensors_free(&results);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    return found;
}

START_TEST(a_relu_is_fused_only_if_it_keeps_nan) {
    const char *type = _i % 2 ? "f16" : "f32";
    bool drops = _i / 2;
    stand_in_setup()->flaw = drops ? FLAW_RELU_DROPS_NAN : FLAW_NONE;
    test_assert_contains(place_relu(type, false).kernel,
                         drops ? "forward+bias, engine" : "forward+bias+relu, engine");
    test_assert_contains(place_relu(type, true).kernel, "then epilogue");
}
END_TEST

/* The engine of a real layer need not be the one that passed the known-answer test. */
START_TEST(each_engine_must_keep_nan) {
    harness_open_plugin();
    stand_in_setup()->flaw = FLAW_RELU_DROPS_NAN;
    test_assert_contains(place_relu("f16", false).kernel, "forward+bias, engine");
}
END_TEST

/* The engines in the order in which they first ran. */
static int64_t seen[64], favourite;
static int seen_count;
static long usual_microseconds = 100, favourite_microseconds;

static long microseconds_of(int64_t engine) {
    int i = 0;
    while (i < seen_count && seen[i] != engine)
        i++;
    if (i == seen_count)
        seen[seen_count++] = engine;
    return favourite_microseconds && engine == favourite ? favourite_microseconds
                                                         : usual_microseconds;
}

static graft_executor *plan_layer(void) {
    graft_graph *graph = test_node(runtime, "conv", LAYER, "'padding':1");
    harness_open_plugin();
    stand_in_setup()->microseconds = microseconds_of;
    seen_count = 0;
    graft_executor *executor = test_executor(graph, "cudnn");
    stand_in_setup()->microseconds = NULL;
    graft_graph_destroy(graph);
    return executor;
}

static void assert_engine(graft_executor *executor, int64_t engine) {
    char *name = test_format("forward, engine %d", (int)engine);
    placement y = placement_of(executor, "y");
    ck_assert_str_eq(y.kernel, name);
    free(name);
    graft_executor_destroy(executor);
}

/* Leaves the last engine that is timed as the favourite, and returns the first. */
static int64_t find_rivals(void) {
    graft_executor *executor = plan_layer();
    ck_assert_int_gt(seen_count, 1);
    favourite = seen[seen_count - 1];
    int64_t first = seen[0];
    assert_engine(executor, first);
    harness_restart();
    return first;
}

START_TEST(a_clearly_faster_engine_wins) {
    int64_t first = find_rivals();
    favourite_microseconds = _i ? 99 : 90;
    assert_engine(plan_layer(), _i ? first : favourite);
}
END_TEST

START_TEST(executors_of_one_runtime_get_the_same_engine) {
    find_rivals();
    favourite_microseconds = 50;
    graft_executor *earlier = plan_layer();
    favourite_microseconds = 500;
    graft_graph *graph = test_node(runtime, "conv", LAYER, "'padding':1");
    stand_in_setup()->microseconds = microseconds_of;
    assert_engine(test_executor(graph, "cudnn"), favourite);
    ck_assert_int_eq(stand_in_count()->handles, 3);
    assert_engine(earlier, favourite);
    graft_graph_destroy(graph);
}
END_TEST

START_TEST(timing_is_bounded) {
    enum { RUNS_OF_AN_ENGINE = 4, MOST_ENGINES = 8 };
    usual_microseconds = _i ? 1000000 : 1;
    graft_executor_destroy(plan_layer());
    ck_assert_int_eq(stand_in_count()->executions, RUNS_OF_AN_ENGINE * (_i ? 1L : MOST_ENGINES));
}
END_TEST

static void add_tests(TCase *tests) {
    harness_attach(tests);
    tcase_add_loop_test(tests, a_cudnn_that_answers_wrongly_steps_aside, 0, 7);
    tcase_add_loop_test(tests, a_relu_is_fused_only_if_it_keeps_nan, 0, 4);
    tcase_add_test(tests, each_engine_must_keep_nan);
    tcase_add_loop_test(tests, a_clearly_faster_engine_wins, 0, 2);
    tcase_add_test(tests, executors_of_one_runtime_get_the_same_engine);
    tcase_add_loop_test(tests, timing_is_bounded, 0, 2);
}

int main(void) {
    return test_main("cudnn engines", add_tests);
}
