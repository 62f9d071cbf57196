/* Crowds against executors that are made for each number of rows. */
#include "scene.h"

#include <graft/crowd.h>

enum { MOST = 37, WIDTH = 3 };

/* Its memory has two layers, so the rows of that are not on the first axis. */
static const char policy[] =
    "{'graft':1,'inputs':[{'name':'x','dtype':'f32','shape':['N',3]},"
    "{'name':'h','dtype':'f32','shape':[2,'N',3]}],'constants':["
    "{'name':'w','dtype':'f32','shape':[3,3],'values':[1,2,-3,-4,5,6,7,-8,0]}],'nodes':["
    "{'op':'matmul','inputs':['x','w'],'outputs':['a']},"
    "{'op':'add','inputs':['h','a'],'outputs':['b']},{'op':'sin','inputs':['b'],'outputs':['next']}"
    ","
    "{'op':'reduce','inputs':['next'],'outputs':['c'],'attrs':{'function':'sum','axes':[0],"
    "'keep_dims':false}},%s],'outputs':['y','next']}";

static graft_status create(graft_graph *graph, int64_t rows, graft_crowd **crowd,
                           graft_executor **executor, graft_error *error) {
    graft_binding ports[] = {
        {sizeof *ports, "x", .rank = 2, .shape = {rows, WIDTH}},
        {sizeof *ports, "h", .rank = 3, .shape = {2, rows, WIDTH}, .state = crowd ? "next" : NULL}};
    graft_executor_options options = {sizeof options, .bindings = ports, .binding_count = 2};
    return crowd ? graft_crowd_create(graph, &options, (size_t)rows, crowd, error)
                 : graft_executor_create(graph, &options, executor, error);
}

static size_t place_in_state(size_t index, size_t rows) {
    return index / (rows * WIDTH) * MOST * WIDTH + index % (rows * WIDTH);
}

START_TEST(any_number_of_rows_runs_without_allocating) {
    ledger book = {0};
    graft_runtime_options hooks = ledger_options(&book);
    graft_runtime *runtime = mock_runtime(&hooks);
    graft_graph *graph =
        test_graph(runtime, policy, "{'op':'softmax','inputs':['c'],'outputs':['y']}");
    graft_crowd *crowd;
    ck_assert(!create(graph, MOST, &crowd, NULL, NULL));
    ck_assert(graft_crowd_axis(crowd, false, 1) == 1 && graft_crowd_axis(crowd, true, 0) == 0);
    const float *state = graft_crowd_state(crowd, 1);
    float expected[2 * MOST * WIDTH] = {0};
    uint64_t seed = 1;
    for (int64_t turn = 1; turn <= MOST; turn++) {
        int64_t rows = turn * 11 % MOST + 1;
        test_tensors in = {2,
                           {test_tensor_create(GRAFT_F32, 2, (int64_t[]){rows, WIDTH}),
                            test_tensor_create(GRAFT_F32, 3, (int64_t[]){2, rows, WIDTH})}};
        test_fill_random(&in.at[0], &seed);
        for (size_t i = 0; i < in.at[1].count; i++)
            test_set(&in.at[1], i, expected[place_in_state(i, (size_t)rows)]);
        graft_executor *exact;
        ck_assert(!create(graph, rows, NULL, &exact, NULL));
        test_tensors out = test_run(exact, &in);
        for (size_t i = 0; i < out.at[1].count; i++)
            expected[place_in_state(i, (size_t)rows)] = (float)test_get(&out.at[1], i);

        test_tensor y = test_tensor_create(GRAFT_F32, 2, in.at[0].shape);
        size_t before = book.calls;
        ck_assert(!graft_crowd_run(crowd, (size_t)rows,
                                   (graft_input[2]){{in.at[0].data, .bytes = y.bytes}}, 2,
                                   (graft_output[2]){{y.data, .bytes = y.bytes}}, 2, NULL));
        ck_assert_int_eq(book.calls, before);
        ck_assert_double_le(test_error(&y, &out.at[0]), 1e-5);
        for (int i = 0; i < TEST_COUNT(expected); i++)
            ck_assert_double_eq_tol(state[i], expected[i], 1e-5);
        free(y.data);
        test_tensors_free(&in);
        test_tensors_free(&out);
        graft_executor_destroy(exact);
    }
    graft_input none[2] = {0};
    ck_assert(!graft_crowd_run(crowd, 0, none, 2, (graft_output[2]){0}, 2, NULL));
    ck_assert_int_eq(graft_crowd_run(crowd, 1, none, 2, (graft_output[2]){0}, 2, NULL),
                     GRAFT_INVALID);
    graft_error error;
    ck_assert(graft_crowd_run(crowd, MOST + 1, none, 2, (graft_output[2]){0}, 2, &error));
    test_assert_contains(error.message, "room for 37 rows, not 38");
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
    graft_crowd_destroy(crowd);
    ck_assert_int_eq(book.blocks, 0);
}
END_TEST

START_TEST(an_output_without_rows_is_written_for_no_rows_too) {
    graft_runtime *runtime = test_runtime();
    graft_graph *graph = test_graph(runtime, policy, "{'op':'neg','inputs':['w'],'outputs':['y']}");
    graft_crowd *crowd;
    float y[WIDTH * WIDTH] = {0};
    assert_ok(create(graph, MOST, &crowd, NULL, &error));
    assert_ok(graft_crowd_run(crowd, 0, (graft_input[2]){0}, 2,
                              (graft_output[2]){{y, .bytes = sizeof y}}, 2, &error));
    ck_assert(y[0] == -1 && y[7] == 8);
    graft_crowd_destroy(crowd);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

static const char *const mixers[] = {
    "{'op':'softmax','name':'mixer','inputs':['c'],'outputs':['y'],'attrs':{'axis':0}}",
    "{'op':'matmul','name':'mixer','inputs':['c','c'],'outputs':['y'],'attrs':{'transpose_b':true}"
    "}",
    "{'op':'pad','name':'mixer','inputs':['c'],'outputs':['y'],'attrs':{'padding':[1,0,-1,0]}}",
    "{'op':'shape','inputs':['c'],'outputs':['s'],'attrs':{'end':1}},{'op':'cast','inputs':['s','c'"
    "],"
    "'outputs':['n']},{'op':'div','name':'mixer','inputs':['c','n'],'outputs':['y']}",
    /* The number of rows, by way of another axis. */
    "{'op':'shape','inputs':['c'],'outputs':['s'],'attrs':{'end':1}},"
    "{'op':'reduce','inputs':['c'],'outputs':['r'],'attrs':{'function':'sum','axes':[1]}},"
    "{'op':'expand','inputs':['r','s'],'outputs':['e']},{'op':'reduce','name':'mixer','inputs':['e'"
    "],'outputs':['y'],'attrs':{'function':'sum','axes':[1]}}",
    /* It shows only in few rows. */
    "{'op':'shape','inputs':['c'],'outputs':['s'],'attrs':{'end':1}},"
    "{'op':'cast','inputs':['s','c'],'outputs':['n']},"
    "{'op':'clip','inputs':['n'],'outputs':['m'],'attrs':{'beta':8}},"
    "{'op':'div','name':'mixer','inputs':['c','m'],'outputs':['y']}",
    "{'op':'shape','name':'mixer','inputs':['c'],'outputs':['y']}"};

START_TEST(rows_that_affect_each_other_are_refused) {
    graft_runtime *runtime = test_runtime();
    graft_graph *graph = test_graph(runtime, policy, mixers[_i]);
    graft_crowd *crowd;
    graft_error error;
    ck_assert_int_eq(create(graph, MOST, &crowd, NULL, &error), GRAFT_UNSUPPORTED);
    test_assert_contains(error.message,
                         _i + 1 < TEST_COUNT(mixers) ? "node 'mixer'" : "output 'y'");
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

START_TEST(every_allocation_may_fail) {
    ledger book = {0};
    graft_runtime_options hooks = ledger_options(&book);
    graft_runtime *runtime = mock_runtime(&hooks);
    graft_graph *graph = test_graph(runtime, policy, "{'op':'neg','inputs':['c'],'outputs':['y']}");
    for (long failing = 1; book.calls >= book.fail_at; failing++) {
        graft_crowd *crowd;
        book.fail_at = book.calls + failing;
        graft_status status = create(graph, 3, &crowd, NULL, NULL);
        ck_assert(!status || (status == GRAFT_OUT_OF_MEMORY && book.calls >= book.fail_at));
        graft_crowd_destroy(crowd);
    }
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
    ck_assert_int_eq(book.blocks, 0);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_test(tests, any_number_of_rows_runs_without_allocating);
    tcase_add_test(tests, an_output_without_rows_is_written_for_no_rows_too);
    tcase_add_test(tests, every_allocation_may_fail);
    tcase_add_loop_test(tests, rows_that_affect_each_other_are_refused, 0, TEST_COUNT(mixers));
}

int main(void) {
    return test_main("crowd", add);
}
