#include "op_check.h"

#include <math.h>

static const char *const unary_functions[] = {
    "relu",   "leaky_relu", "clip", "hard_sigmoid", "hard_swish", "elu",   "sigmoid",
    "silu",   "tanh",       "gelu", "gelu_tanh",    "softplus",   "mish",  "erf",
    "sqrt",   "reciprocal", "exp",  "log",          "sin",        "cos",   "floor",
    "ceil",   "round",      "neg",  "abs",          "tan",        "asin",  "acos",
    "atan",   "sinh",       "cosh", "asinh",        "acosh",      "atanh", "sign",
    "is_nan", "is_inf"};
static const char *const binary_functions[] = {"add",   "sub",  "mul",    "div", "mod",
                                               "fmod",  "pow",  "min",    "max", "prelu",
                                               "equal", "less", "greater"};
static const char *const dtypes[] = {"f32", "f16", "u8", "i8", "i32", "i64", "bool"};
static const double special_values[] = {0,     -0.0,     1,         -1,      0.5,  -1.5,
                                        2.5,   255.5,    70000,     8388609, -3e9, 1e19,
                                        -1e19, INFINITY, -INFINITY, NAN};
enum { SPECIAL_COUNT = TEST_COUNT(special_values) };

/* The norm over a tensor would hide a bad element behind a large one. */
static void check_each_element(op_check *check, graft_graph *graph, const test_tensors *inputs,
                               double least, const char *what) {
    test_tensors expected = test_run_on(graph, "cpu_ref", inputs);
    test_tensors found = test_run_on(graph, check->backend, inputs);
    double tolerance = test_tolerance(found.at[0].dtype);
    for (size_t i = 0; i < found.at[0].count; i++) {
        double want = test_get(&expected.at[0], i), got = test_get(&found.at[0], i);
        bool near = isfinite(want) && fabs(got - want) <= tolerance * fmax(fabs(want), least);
        if (!(want == got || near || (isnan(want) && isnan(got))))
            ck_abort_msg("%s: %s of %.9g (element %zu) is %.9g, not %.9g", check->backend, what,
                         test_get(&inputs->at[0], i), i, got, want);
    }
    test_tensors_free(&expected);
    test_tensors_free(&found);
}

START_TEST(unary_functions_are_accurate_over_their_whole_range) {
    op_check check = op_check_begin(_i);
    for (int f = 0; f < TEST_COUNT(unary_functions); f++) {
        graft_graph *graph = test_node(check.runtime, unary_functions[f], "f32[4001]", "");
        test_tensors inputs = test_random_inputs(graph, 1);
        for (size_t i = 0; i < inputs.at[0].count; i++) {
            int exponent = (int)(i % 2 ? pick(&check, -3, 7) : pick(&check, -60, 60));
            test_set(&inputs.at[0], i,
                     i < SPECIAL_COUNT ? special_values[i]
                                       : ldexp(test_get(&inputs.at[0], i), exponent));
        }
        /* These two reach zero by cancelling, in the reference too. */
        bool cancels = strstr(unary_functions[f], "gelu") || strstr(unary_functions[f], "hard");
        check_each_element(&check, graph, &inputs, cancels ? 1e-2 : 1e-30, unary_functions[f]);
        test_tensors_free(&inputs);
        graft_graph_destroy(graph);
    }
    graft_runtime_destroy(check.runtime);
}
END_TEST

START_TEST(binary_functions_agree_on_special_values) {
    op_check check = op_check_begin(_i);
    text shapes = text_of("f32[%d,%d] f32[%d,%d]", SPECIAL_COUNT, SPECIAL_COUNT, SPECIAL_COUNT,
                          SPECIAL_COUNT);
    for (int f = 0; f < TEST_COUNT(binary_functions); f++) {
        graft_graph *graph = test_node(check.runtime, binary_functions[f], shapes.text, "");
        test_tensors inputs = test_random_inputs(graph, 1);
        for (size_t i = 0; i < inputs.at[0].count; i++) {
            test_set(&inputs.at[0], i, special_values[i / SPECIAL_COUNT]);
            test_set(&inputs.at[1], i, special_values[i % SPECIAL_COUNT]);
        }
        check_each_element(&check, graph, &inputs, 1e-30, binary_functions[f]);
        test_tensors_free(&inputs);
        graft_graph_destroy(graph);
    }
    graft_runtime_destroy(check.runtime);
}
END_TEST

START_TEST(casts_round_saturate_and_wrap) {
    op_check check = op_check_begin(_i);
    for (int to = 0; to < TEST_COUNT(dtypes); to++) {
        text attrs = text_of("'to':'%s'", dtypes[to]);
        for (int from = 0; from < TEST_COUNT(dtypes); from++)
            check_node(&check, "cast", text_of("%s[2,5,3,37]", dtypes[from]).text, "%s",
                       attrs.text);
        graft_graph *graph = test_node(check.runtime, "cast", "f32[37]", attrs.text);
        test_tensors inputs = test_random_inputs(graph, 1);
        for (size_t i = 0; i < inputs.at[0].count; i++)
            test_set(&inputs.at[0], i, special_values[i % SPECIAL_COUNT]);
        check_each_element(&check, graph, &inputs, 0, attrs.text);
        test_tensors_free(&inputs);
        graft_graph_destroy(graph);
    }
    graft_runtime_destroy(check.runtime);
}
END_TEST

/* A tensor that broadcasts to `shape`. */
static text pick_operand(op_check *check, const char *dtype, const int64_t *shape, int rank) {
    int64_t own[GRAFT_MAX_RANK];
    bool whole = pick(check, 0, 1);
    int dropped = whole ? 0 : (int)pick(check, 0, rank) / 2;
    for (int axis = dropped; axis < rank; axis++)
        own[axis - dropped] = whole || pick(check, 0, 1) ? shape[axis] : 1;
    return text_of("%s[%s]", dtype, list_of(own, rank - dropped).text);
}

START_TEST(operands_broadcast) {
    op_check check = op_check_begin(_i);
    for (int round = 0; round < 100; round++) {
        int64_t shape[GRAFT_MAX_RANK];
        int rank = (int)pick(&check, 0, 5);
        pick_shape(&check, shape, rank);
        const char *dtype = pick_float(&check);
        text mask = pick_operand(&check, "bool", shape, rank);
        text a = pick_operand(&check, dtype, shape, rank);
        text both = text_of("%s %s", a.text, pick_operand(&check, dtype, shape, rank).text);
        check_node(&check, binary_functions[round % TEST_COUNT(binary_functions)], both.text, "%s",
                   "");
        if (round % 4 == 0)
            check_node(&check, "where", text_of("%s %s", mask.text, both.text).text, "%s", "");
        if (round < TEST_COUNT(unary_functions))
            check_node(&check, unary_functions[round], a.text, "%s", "");
    }
    check_node(&check, "pow", "f32[3,50] f32[1]=3", "%s", "");
    check_node(&check, "pow", "f16[3,50] f16[1,1,1]=2", "%s", "");
    check_node(&check, "and", "bool[3,50] bool[50]", "%s", "");
    check_node(&check, "or", "bool[3,50] bool[3,1]", "%s", "");
    check_node(&check, "not", "bool[3,50]", "%s", "");
    check_node(&check, "less", "u8[3,50] u8[3,50]", "%s", "");
    check_node(&check, "mul", "f32[2,24,41,43] f32[2,24,1,1]", "%s", "");
    graft_runtime_destroy(check.runtime);
}
END_TEST

/* Half of the elements get any bits at all, so that they wrap. */
static void scramble(op_check *check, test_tensor *tensor) {
    size_t size = graft_dtype_size(tensor->dtype);
    for (size_t i = 0; tensor->dtype != GRAFT_BOOL && i < tensor->count; i += 2)
        memcpy((char *)tensor->data + i * size, &(uint64_t){test_random(&check->seed)}, size);
}

START_TEST(integers_are_exact_and_wrap) {
    static const char *const integers[] = {"u8", "i8", "i32", "i64"};
    static const char *const functions[] = {
        "add",     "sub",    "mul",     "div",        "mod",        "fmod",
        "pow",     "min",    "max",     "equal",      "less",       "greater",
        "bit_and", "bit_or", "bit_xor", "shift_left", "shift_right"};
    static const char *const unary[] = {"relu", "neg", "abs", "sign", "clip"};
    op_check check = op_check_begin(_i);
    for (int round = 0; round < 4 * TEST_COUNT(functions); round++) {
        const int64_t shape[] = {3, pick(&check, 1, 9), pick(&check, 30, 70)};
        const char *dtype = integers[round % 4];
        text a = text_of("%s[%s]", dtype, list_of(shape, 3).text);
        text both = text_of("%s %s", a.text, pick_operand(&check, dtype, shape, 3).text);
        node_case made = make_case(&check, functions[round / 4], 1, both.text, "%s", "");
        for (int input = 0; input < 2; input++) {
            test_tensor *tensor = &made.inputs.at[input];
            scramble(&check, tensor);
            for (size_t i = 0; i < tensor->count; i++)
                if (test_get(tensor, i) == 0)
                    test_set(tensor, i, 1);
        }
        check_case(&check, made, NONE_FIXED);
        if (round >= 4 * TEST_COUNT(unary))
            continue;
        made = make_case(&check, unary[round / 4], 1, a.text, "%s",
                         round / 4 == 4 ? "'alpha':-20.5,'beta':300" : "");
        scramble(&check, &made.inputs.at[0]);
        check_case(&check, made, NONE_FIXED);
        check_node(&check, "where",
                   text_of("%s %s", pick_operand(&check, "bool", shape, 3).text, both.text).text,
                   "%s", "");
    }
    node_case made = make_case(&check, "div", 1, "i64[9] i64[9]", "%s", "");
    fill_whole(&check, &made.inputs.at[1], -1, -1);
    *(int64_t *)made.inputs.at[0].data = INT64_MIN;
    check_case(&check, made, NONE_FIXED);
    made = make_case(&check, "mod", 1, "i32[200,999] i32[200,999]", "%s", "");
    fill_whole(&check, &made.inputs.at[1], 1, 9);
    test_set(&made.inputs.at[1], 150000, 0);
    check_invalid(&check, made, "division by zero");
    graft_runtime_destroy(check.runtime);
}
END_TEST

START_TEST(integer_matrices_multiply) {
    op_check check = op_check_begin(_i);
    check_node(&check, "matmul", "i32[2,1,5,7] i32[3,7,19] i32[19]", "%s", "");
    check_node(&check, "matmul", "i64[2,7,5] i64[19,7]", "'transpose_a':true,'transpose_b':true");
    check_node(&check, "matmul", "u8[7] u8[2,3,7,9]", "%s", "");
    check_node(&check, "matmul", "i8[2,5,7] i8[7]", "%s", "");
    check_node(&check, "matmul", "i64[7] i64[7]", "%s", "");
    check_node(&check, "matmul", "i32[90,70] i32[70,50]", "%s", "");
    graft_runtime_destroy(check.runtime);
}
END_TEST

/* Random graphs whose nodes read any earlier value, so that runs outgrow a program's registers and
 * views, and values in the middle of a run are needed after it. */
START_TEST(chains_of_any_length_fuse) {
    static const char *const unary[] = {"relu", "neg", "abs", "floor"};
    static const char *const binary[] = {"add", "sub", "min", "max"};
    enum { INPUTS = 14, OUTPUTS = 14 };
    op_check check = op_check_begin(_i);
    for (int round = 0; round < 20; round++) {
        const int64_t shape[] = {2, 9, 70};
        const char *dtype = pick_float(&check);
        char *inputs = NULL, *nodes = NULL, *outputs = NULL;
        for (int i = 0; i < INPUTS; i++) {
            text operand = pick_operand(&check, "", shape, i + 1 < INPUTS ? 3 : 0);
            test_append(&inputs, ",{'name':'v%d','dtype':'%s','shape':%s}", i, dtype,
                        i + 1 < INPUTS ? operand.text : "[2,9,70]");
        }
        int end = INPUTS + (int)pick(&check, 2, 40), output_count = 0;
        for (int i = INPUTS; i < end; i++) {
            if (pick(&check, 0, 2))
                test_append(&nodes, ",{'op':'%s','inputs':['v%d','v%d'],'outputs':['v%d']}",
                            binary[pick(&check, 0, 3)], i - 1, (int)pick(&check, 0, i - 1), i);
            else
                test_append(&nodes, ",{'op':'%s','inputs':['v%d'],'outputs':['v%d']}",
                            unary[pick(&check, 0, 3)], i - 1, i);
            if (i + 1 == end || (pick(&check, 0, round % 5) == 0 && ++output_count < OUTPUTS))
                test_append(&outputs, ",'v%d'", i);
        }
        graft_graph *graph =
            test_graph(check.runtime, "{'graft':1,'inputs':[%s],'nodes':[%s],'outputs':[%s]}",
                       inputs + 1, nodes + 1, outputs + 1);
        test_tensors values = test_random_inputs(graph, round);
        check_graph(&check, graph, &values, 0, nodes); /* these ops round alike everywhere */
        test_tensors_free(&values);
        graft_graph_destroy(graph);
        free(inputs);
        free(nodes);
        free(outputs);
    }
    graft_runtime_destroy(check.runtime);
}
END_TEST

START_TEST(a_cast_to_an_integer_takes_effect_inside_a_chain) {
    op_check check = op_check_begin(_i);
    graft_graph *graph =
        test_graph(check.runtime,
                   "{'graft':1,'inputs':[{'name':'x','dtype':'u8','shape':[3,99]}],"
                   "'constants':[{'name':'k','dtype':'f32','shape':[],'values':[1.25]}],'nodes':["
                   "{'op':'cast','inputs':['x'],'outputs':['a'],'attrs':{'to':'f32'}},"
                   "{'op':'mul','inputs':['a','k'],'outputs':['b']},"
                   "{'op':'cast','inputs':['b'],'outputs':['c'],'attrs':{'to':'u8'}},"
                   "{'op':'cast','inputs':['c'],'outputs':['y'],'attrs':{'to':'f32'}}],"
                   "'outputs':['y']}");
    ck_assert_double_eq(test_against_reference(graph, check.backend, 1), 0);
    graft_graph_destroy(graph);
    graft_runtime_destroy(check.runtime);
}
END_TEST

static void count_closed_rows(void *rows, const graft_plugin_info *plugin) {
    static const char *const strings[] = {"function", "mode", "order", "coordinates", "rounding"};
    for (size_t i = 0; strncmp(plugin->name, "cpu_", 4) == 0 && i < plugin->row_count; i++) {
        char *terms = test_format(" %s ", plugin->rows[i]->attributes);
        for (int name = 0; name < TEST_COUNT(strings); name++)
            ck_assert_msg(!strstr(terms, text_of(" %s ", strings[name]).text),
                          "%s admits any %s of %s", plugin->name, strings[name],
                          plugin->rows[i]->op);
        ++*(int *)rows;
        free(terms);
    }
}

/* Else a function that a later core adds would be run as some other one. */
START_TEST(tables_list_the_values_of_every_string) {
    graft_runtime *runtime = test_runtime();
    int rows = 0;
    ck_assert_int_eq(graft_plugin_list(runtime, false, count_closed_rows, &rows, NULL), GRAFT_OK);
    ck_assert_int_gt(rows, 0);
    graft_runtime_destroy(runtime);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_test(tests, tables_list_the_values_of_every_string);
    tcase_add_loop_test(tests, unary_functions_are_accurate_over_their_whole_range, 0, OP_ISAS);
    tcase_add_loop_test(tests, binary_functions_agree_on_special_values, 0, OP_ISAS);
    tcase_add_loop_test(tests, casts_round_saturate_and_wrap, 0, OP_ISAS);
    tcase_add_loop_test(tests, operands_broadcast, 0, OP_ISAS);
    tcase_add_loop_test(tests, integers_are_exact_and_wrap, 0, OP_ISAS);
    tcase_add_loop_test(tests, integer_matrices_multiply, 0, OP_ISAS);
    tcase_add_loop_test(tests, chains_of_any_length_fuse, 0, OP_ISAS);
    tcase_add_loop_test(tests, a_cast_to_an_integer_takes_effect_inside_a_chain, 0, OP_ISAS);
}

int main(void) {
    return test_main("cpu_simd elementwise", add);
}
