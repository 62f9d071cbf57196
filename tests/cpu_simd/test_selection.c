/* The ops whose inputs' values say what to read: indexing, ranking and sampling. */
#include "op_check.h"

#include <math.h>

enum { ROUNDS = 50 };
static const char *const numbers[] = {"f32", "i64", "f16", "u8", "i8", "i32", "f32"};

static const char *pick_number(op_check *check) {
    return numbers[pick(check, 0, TEST_COUNT(numbers) - 1)];
}

static void sprinkle(op_check *check, test_tensor *tensor, double value) {
    for (size_t i = 0; i < tensor->count; i += (size_t)pick(check, 1, 200))
        test_set(tensor, i, value);
}

START_TEST(elements_are_gathered_and_scattered) {
    static const char *const reductions[] = {"none", "add", "min", "max", "mul"};
    op_check check = op_check_begin(_i);
    for (int round = 0; round < ROUNDS; round++) {
        int64_t shape[GRAFT_MAX_RANK], picked[GRAFT_MAX_RANK];
        int rank = (int)pick(&check, 1, 4), axis = (int)pick(&check, 0, rank - 1);
        pick_shape(&check, shape, rank);
        bool slices = round % 4 == 0, smaller = round % 4 == 1;
        for (int i = 0; i < rank; i++)
            picked[i] = i == axis ? pick(&check, 1, 6)
                        : smaller ? pick(&check, 1, shape[i])
                                  : shape[i];
        const char *dtype = pick_number(&check);
        text part = list_of(picked, rank);
        text both =
            text_of("%s[%s] %s[%s]", dtype, list_of(shape, rank).text, round % 3 ? "i64" : "i32",
                    slices ? list_of(picked + axis, 1).text : part.text);
        node_case cases[] = {
            make_case(&check, slices ? "gather" : "gather_elements", 1, both.text, "'axis':%d",
                      axis),
            make_case(&check, "scatter", 1, text_of("%s %s[%s]", both.text, dtype, part.text).text,
                      "'axis':%d,'slices':%s,'reduction':'%s'", axis, slices ? "true" : "false",
                      reductions[round % TEST_COUNT(reductions)])};
        for (int i = 0; i < TEST_COUNT(cases); i++) {
            fill_whole(&check, &cases[i].inputs.at[1], -shape[axis], shape[axis] - 1);
            check_case(&check, cases[i], NONE_FIXED);
        }
    }
    node_case made =
        make_case(&check, "scatter", 1, "f32[9,700] i64[99,700] f32[99,700]", "%s", "");
    fill_whole(&check, &made.inputs.at[1], 0, 8);
    check_case(&check, made, NONE_FIXED);
    made = make_case(&check, "scatter", 1, "f32[9] i64[3] f32[3]", "%s", "");
    fill_whole(&check, &made.inputs.at[1], -10, -10);
    check_invalid(&check, made, "index -10 is out of range");
    check_case(&check, make_case(&check, "scatter", 1, "f32[9] i64[0] f32[0]", "%s", ""),
               NONE_FIXED);
    graft_runtime_destroy(check.runtime);
}
END_TEST

START_TEST(top_k_keeps_ties_in_order_and_nan_on_top) {
    op_check check = op_check_begin(_i);
    for (int round = 0; round < ROUNDS; round++) {
        int64_t shape[] = {pick(&check, 1, 5), pick(&check, 1, 1500), round % 2 ? 1 : 3};
        int k = (int)pick(&check, 1, round % 5 && shape[1] > 9 ? 9 : shape[1]);
        const char *dtype = pick_number(&check);
        node_case made =
            make_case(&check, "top_k", 2, text_of("%s[%s]", dtype, list_of(shape, 3).text).text,
                      "'axis':1,'k':%d,'largest':%s", k, pick_truth(&check));
        if (dtype[0] == 'f' && round % 3 == 0)
            sprinkle(&check, &made.inputs.at[0], NAN);
        check_case(&check, made, NONE_FIXED);
    }
    graft_runtime_destroy(check.runtime);
}
END_TEST

START_TEST(nonzero_agrees) {
    static const char *const inputs[] = {"f32[]",      "bool[0,3]",   "u8[37]",
                                         "i64[5,1,9]", "f16[3,40,7]", "bool[3,200,211]"};
    op_check check = op_check_begin(_i);
    for (int round = 0; round < 2 * TEST_COUNT(inputs); round++) {
        node_case made = make_case(&check, "nonzero", 2, inputs[round / 2], "%s", "");
        fill_whole(&check, &made.inputs.at[0], 0, round % 2);
        sprinkle(&check, &made.inputs.at[0], 1);
        check_case(&check, made, NONE_FIXED);
    }
    graft_runtime_destroy(check.runtime);
}
END_TEST

START_TEST(suppression_agrees) {
    op_check check = op_check_begin(_i);
    for (int round = 0; round < ROUNDS; round++) {
        int batch = (int)pick(&check, 1, 2), classes = (int)pick(&check, 1, 20);
        int count = round ? (int)pick(&check, 1, 400) : 0, most = (int)pick(&check, 0, 60);
        const char *dtype = pick_float(&check);
        text inputs =
            text_of("%s[%d,%d,4] %s[%d,%d,%d]", dtype, batch, count, dtype, batch, classes, count);
        node_case made = make_case(
            &check, "non_max_suppression", 2, inputs.text,
            "'max_per_class':%d,'iou_threshold':%g,'score_threshold':%g,'center_point_box':%s",
            most, round % 5 / 4.0, round % 3 - 1.25, pick_truth(&check));
        if (round % 2) /* ratios that equal the threshold, and empty boxes */
            fill_whole(&check, &made.inputs.at[0], 0, 6);
        check_case(&check, made, NONE_FIXED);
    }
    graft_runtime_destroy(check.runtime);
}
END_TEST

static void cancel_first(void *executor, uint32_t count, void (*job)(void *, uint32_t),
                         void *argument) {
    graft_cancel(*(graft_executor **)executor);
    for (uint32_t i = 0; i < count; i++)
        job(argument, i);
}

/* Their lengths would be whatever the workspace held. */
START_TEST(a_cancelled_suppression_joins_no_lists) {
    graft_executor *executor = NULL;
    graft_runtime_options options = {
        .size = sizeof options, .threads = 4, .user = &executor, .parallel_for = cancel_first};
    graft_runtime *runtime = NULL;
    ck_assert_int_eq(graft_runtime_create(&options, &runtime, NULL), GRAFT_OK);
    graft_graph *graph = test_node(runtime, "non_max_suppression", "f32[1,999,4] f32[1,80,999]",
                                   "'max_per_class':5");
    executor = test_executor(graph, "cpu_simd");
    test_tensors inputs = test_random_inputs(graph, 1), outputs;
    ck_assert_int_eq(test_try_run(executor, &inputs, &outputs, NULL), GRAFT_CANCELLED);
    ck_assert_double_eq(test_get(&outputs.at[0], 0), -1); /* as it was poisoned */
    test_tensors_free(&inputs);
    test_tensors_free(&outputs);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

START_TEST(grids_are_sampled_alike) {
    static const char *const modes[] = {"linear", "nearest", "cubic"};
    static const char *const paddings[] = {"zeros", "border", "reflection"};
    op_check check = op_check_begin(_i);
    for (int round = 0; round < 108; round++) {
        int axes = 1 + round / 9 % 3;
        int64_t shape[5] = {pick(&check, 1, 2), pick(&check, 1, round % 4 ? 5 : 90)};
        int64_t grid[5] = {shape[0]};
        for (int i = 0; i < axes; i++) {
            shape[2 + i] = pick(&check, 1, 7);
            grid[1 + i] = pick(&check, 2, axes == 1 ? 50 : 7);
        }
        grid[1 + axes] = axes;
        const char *dtype = pick_float(&check);
        text inputs = text_of("%s[%s] %s[%s]", dtype, list_of(shape, 2 + axes).text, dtype,
                              list_of(grid, 2 + axes).text);
        text attrs = text_of("'mode':'%s','padding_mode':'%s','align_corners':%s", modes[round % 3],
                             paddings[round / 3 % 3], pick_truth(&check));
        if (round % 5 == 0)
            check_node(&check, "grid_sample", inputs.text, "%s", attrs.text);
        node_case made = make_case(&check, "grid_sample", 1, inputs.text, "%s", attrs.text);
        test_tensor *points = &made.inputs.at[1];
        for (size_t i = 0; i < points->count; i++)
            test_set(points, i, test_get(points, i) * (i % 5 ? 1.2 : 9));
        sprinkle(&check, points, (double[]){-1, 0, NAN, 60000, -INFINITY}[round % 5]);
        check_case(&check, made, NONE_FIXED);
    }
    check_node(&check, "grid_sample", "f32[2,3,3,4000] f32[2,50,70,2]", "%s", "");
    graft_runtime_destroy(check.runtime);
}
END_TEST

START_TEST(regions_are_aligned_alike) {
    op_check check = op_check_begin(_i);
    for (int round = 0; round < ROUNDS; round++) {
        const char *dtype = pick_float(&check);
        text inputs =
            text_of("%s[2,%d,9,13] %s[6,4] i64[6]", dtype, (int)pick(&check, 1, 90), dtype);
        node_case made =
            make_case(&check, "roi_align", 1, inputs.text,
                      "'mode':'%s','coordinates':'%s','sampling_ratio':%d,'output_height':%d,"
                      "'output_width':3,'spatial_scale':16",
                      round & 1 ? "max" : "average", round & 2 ? "half_pixel" : "output_half_pixel",
                      round % 3, 1 + round % 5);
        fill_whole(&check, &made.inputs.at[2], 0, 1);
        if (round == 0) {
            test_set(&made.inputs.at[2], 5, 2);
            check_invalid(&check, made, "batch index 2 is out of range");
        } else if (round == 1) {
            test_set(&made.inputs.at[1], 5, NAN);
            check_invalid(&check, made, "box 1 is not finite");
        } else {
            check_case(&check, made, NONE_FIXED);
        }
    }
    graft_runtime_destroy(check.runtime);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_loop_test(tests, elements_are_gathered_and_scattered, 0, OP_ISAS);
    tcase_add_loop_test(tests, top_k_keeps_ties_in_order_and_nan_on_top, 0, OP_ISAS);
    tcase_add_loop_test(tests, nonzero_agrees, 0, OP_ISAS);
    tcase_add_loop_test(tests, suppression_agrees, 0, OP_ISAS);
    tcase_add_test(tests, a_cancelled_suppression_joins_no_lists);
    tcase_add_loop_test(tests, grids_are_sampled_alike, 0, OP_ISAS);
    tcase_add_loop_test(tests, regions_are_aligned_alike, 0, OP_ISAS);
}

int main(void) {
    return test_main("cpu_simd selection", add);
}
