/* reduce, argmax, softmax and the norms, and what holds for every plan. */
#include "op_check.h"

#include <math.h>

enum { ROUNDS = 40 };

START_TEST(reductions_agree) {
    static const char *const functions[] = {"max", "min", "l2", "sum", "mean"};
    static const char *const numbers[] = {"f32", "u8", "i8", "i32", "i64"};
    op_check check = op_check_begin(_i);
    for (int round = 0; round < ROUNDS; round++) {
        int64_t shape[GRAFT_MAX_RANK], axes[GRAFT_MAX_RANK];
        int rank = (int)pick(&check, 1, 5), count = 0, axis = (int)pick(&check, 0, rank - 1);
        pick_shape(&check, shape, rank);
        for (int i = 0; i < rank; i++)
            if (i == axis || !pick(&check, 0, 2))
                axes[count++] = i;
        text x = text_of("%s[%s]", pick_float(&check), list_of(shape, rank).text);
        check_node(&check, "reduce", x.text, "'function':'%s','axes':[%s],'keep_dims':%s",
                   functions[round % TEST_COUNT(functions)], list_of(axes, count).text,
                   pick_truth(&check));
        check_node(&check, "softmax", x.text, "'axis':%d,'log':%s", axis, pick_truth(&check));
        const char *keep = pick_truth(&check);
        check_node(&check, "argmax",
                   text_of("%s%s", numbers[round % TEST_COUNT(numbers)], x.text + 3).text,
                   "'axis':%d,'keep_dims':%s,'select_last':%s,'largest':%s", axis, keep,
                   pick_truth(&check), round % 3 ? "true" : "false");
        check_node(&check, "reduce", text_of("%s%s", numbers[1 + round % 4], x.text + 3).text,
                   "'function':'%s','axes':[%s],'keep_dims':%s",
                   round < 4 ? "prod" : functions[round % TEST_COUNT(functions)],
                   list_of(axes, count).text, keep);
        check_node(&check, "reduce", text_of("bool%s", x.text + 3).text,
                   "'function':'%s','axes':[%d]", functions[round % 2], axis);
    }
    check_node(&check, "reduce", "f32[3,37,9]", "'function':'prod','axes':[2]");
    check_node(&check, "reduce", "f32[1,3,150,150]", "'function':'l2','axes':[2,3]");
    check_node(&check, "softmax", "f32[1,300,300]", "'axis':1");
    graft_runtime_destroy(check.runtime);
}
END_TEST

START_TEST(norms_agree) {
    op_check check = op_check_begin(_i);
    for (int round = 0; round < ROUNDS; round++) {
        int64_t shape[GRAFT_MAX_RANK];
        int rank = (int)pick(&check, 2, 5), axis = (int)pick(&check, 0, rank - 1);
        pick_shape(&check, shape, rank);
        int members = (int)pick(&check, 1, 3), groups = (int)shape[1];
        shape[1] *= members;
        const char *dtype = pick_float(&check);
        text x = text_of("%s[%s]", dtype, list_of(shape, rank).text);
        text each = text_of("%s[%d]", dtype, groups * members);
        text last = text_of("%s[%s]", dtype, list_of(shape + axis, rank - axis).text);
        const char *c = each.text;
        check_node(&check, "batch_norm", text_of("%s %s %s %s %s", x.text, c, c, c, c).text,
                   "'epsilon':1.5");
        check_node(&check, "group_norm", text_of("%s %s %s", x.text, round % 3 ? c : "-", c).text,
                   "'groups':%d", groups);
        check_node(&check, "layer_norm",
                   text_of("%s %s %s", x.text, last.text, round % 3 ? last.text : "").text,
                   "'axis':%d", axis);
    }
    graft_runtime_destroy(check.runtime);
}
END_TEST

/* Checks an op on 300 x 300 pixels of `offset` plus noise, one of which is `outlier`. */
static void check_hard_input(op_check *check, const char *op, const char *attrs, double offset,
                             double outlier) {
    for (int channels_last = 0; channels_last < 2; channels_last++) {
        graft_graph *graph =
            test_graph(check->runtime,
                       "{'graft':1,'inputs':[{'name':'x','dtype':'f32','shape':[%s]}],'nodes':["
                       "{'op':'transpose','inputs':['x'],'outputs':['t'],'attrs':{'perm':[%s]}},"
                       "{'op':'%s','inputs':['t'],'outputs':['y'],'attrs':{%s}}],'outputs':['y']}",
                       channels_last ? "1,300,300,2" : "1,2,300,300",
                       channels_last ? "0,3,1,2" : "0,1,3,2", op, attrs);
        test_tensors inputs = test_random_inputs(graph, 1);
        for (size_t i = 0; i < inputs.at[0].count; i++)
            test_set(&inputs.at[0], i, i ? offset + test_get(&inputs.at[0], i) : outlier);
        check_graph(check, graph, &inputs, 1, text_of("%s %s near %g", op, attrs, offset).text);
        test_tensors_free(&inputs);
        graft_graph_destroy(graph);
    }
}

START_TEST(statistics_survive_large_means_outliers_and_nan) {
    op_check check = op_check_begin(_i);
    check_hard_input(&check, "group_norm", "", 1e5, 1e5);
    check_hard_input(&check, "group_norm", "'groups':1", 0, 1e4);
    check_hard_input(&check, "group_norm", "", 0, NAN);
    check_hard_input(&check, "reduce", "'function':'mean','axes':[2,3]", 1000, 0);
    check_hard_input(&check, "reduce", "'function':'max','axes':[2,3]", 0, NAN);
    check_hard_input(&check, "pool", "'function':'max','kernel':[2,2],'stride':2", 0, NAN);
    check_hard_input(&check, "argmax", "'axis':1", 0, NAN);
    check_hard_input(&check, "softmax", "'axis':1", 1000, -INFINITY);
    graft_runtime_destroy(check.runtime);
}
END_TEST

static graft_graph *residual_block(graft_runtime *runtime, const char *shape) {
    return test_graph(runtime,
                      "{'graft':1,'inputs':[{'name':'x','dtype':'f32','shape':[%s]}],'nodes':["
                      "{'op':'group_norm','inputs':['x'],'outputs':['n']},"
                      "{'op':'add','inputs':['n','x'],'outputs':['s']},"
                      "{'op':'silu','inputs':['s'],'outputs':['y']}],'outputs':['y']}",
                      shape);
}

static graft_graph *lstm(graft_runtime *runtime, int steps) {
    return test_node(runtime, "recurrent",
                     text_of("f32[%d,1,1] f32[2,160,1] f32[2,160,40]", steps).text,
                     "'cell':'lstm','direction':'bidirectional'");
}

START_TEST(a_norm_takes_the_sum_and_the_activation_after_it) {
    op_check check = op_check_begin(_i);
    graft_graph *graph = residual_block(check.runtime, "2,5,9,11");
    ck_assert_double_le(test_against_reference(graph, check.backend, 1), test_tolerance(GRAFT_F32));
    graft_executor *executor = test_executor(graph, check.backend);
    graft_report *report = NULL;
    ck_assert_int_eq(graft_report_create(executor, &report, NULL), GRAFT_OK);
    ck_assert_int_eq(test_find_node(report, "n")->step, test_find_node(report, "y")->step);
    graft_report_destroy(report);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(check.runtime);
}
END_TEST

START_TEST(neither_threads_nor_slices_of_time_change_a_bit) {
    op_check check = op_check_begin(0);
    graft_graph *graph =
        _i ? lstm(check.runtime, 3000) : residual_block(check.runtime, "1,7,500,500");
    test_tensors inputs = test_random_inputs(graph, 1);
    test_tensors whole = test_run_on(graph, check.backend, &inputs);
    graft_executor_options options = {
        .size = sizeof options, .backends = check.backend, .threads = 1};
    graft_executor *executor = NULL;
    ck_assert_int_eq(graft_executor_create(graph, &options, &executor, NULL), GRAFT_OK);
    test_tensors sliced = {1, {test_tensor_create(GRAFT_F32, 4, whole.at[0].shape)}};
    graft_input given[TEST_MAX_TENSORS];
    for (size_t i = 0; i < inputs.count; i++)
        given[i] = (graft_input){.data = inputs.at[i].data, .bytes = inputs.at[i].bytes};
    graft_output output = {.data = sliced.at[0].data, .bytes = sliced.at[0].bytes};
    ck_assert_int_eq(graft_submit(executor, given, inputs.count, &output, 1, NULL), GRAFT_OK);
    int polls = 1;
    while (graft_poll(executor, 0, NULL) == GRAFT_PENDING)
        polls++;
    ck_assert_int_gt(polls, 4);
    ck_assert(memcmp(whole.at[0].data, output.data, output.bytes) == 0);
    test_tensors_free(&inputs);
    test_tensors_free(&whole);
    test_tensors_free(&sliced);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(check.runtime);
}
END_TEST

static void count_loops(void *user, uint32_t count, void (*job)(void *, uint32_t), void *argument) {
    ++*(int *)user;
    for (uint32_t i = 0; i < count; i++)
        job(argument, i);
}

START_TEST(only_large_tensors_wake_threads) {
    int loops = 0;
    graft_runtime_options options = {
        .size = sizeof options, .threads = 4, .user = &loops, .parallel_for = count_loops};
    graft_runtime *runtime = NULL;
    ck_assert_int_eq(graft_runtime_create(&options, &runtime, NULL), GRAFT_OK);
    graft_graph *graph = _i / 2 ? lstm(runtime, _i % 2 ? 500 : 16)
                                : residual_block(runtime, _i ? "1,8,128,128" : "1,8,32,32");
    test_tensors inputs = test_random_inputs(graph, 1);
    test_tensors outputs = test_run_on(graph, "cpu_simd", &inputs);
    ck_assert_int_eq(loops > 0, _i % 2);
    test_tensors_free(&inputs);
    test_tensors_free(&outputs);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_loop_test(tests, reductions_agree, 0, OP_ISAS);
    tcase_add_loop_test(tests, norms_agree, 0, OP_ISAS);
    tcase_add_loop_test(tests, statistics_survive_large_means_outliers_and_nan, 0, OP_ISAS);
    tcase_add_loop_test(tests, a_norm_takes_the_sum_and_the_activation_after_it, 0, OP_ISAS);
    tcase_add_loop_test(tests, neither_threads_nor_slices_of_time_change_a_bit, 0, 2);
    tcase_add_loop_test(tests, only_large_tensors_wake_threads, 0, 4);
}

int main(void) {
    return test_main("cpu_simd statistics", add);
}
