/* recurrent, dft, cumsum and random. */
#include "op_check.h"

#include <math.h>

typedef struct layer {
    int cell, directions; /* an LSTM, a GRU or an RNN */
    int steps, batch, in, hidden;
    bool bias, lengths, state, peepholes;
    const char *dtype;
} layer;

static node_case make_layer(op_check *check, layer l, const char *attrs) {
    static const char *const cells[] = {"lstm", "gru", "rnn"};
    const int rows = (int[]){4, 3, 1}[l.cell] * l.hidden, dirs = l.directions;
    const char *t = l.dtype;
    text state = text_of("%s[%d,%d,%d]", t, dirs, l.batch, l.hidden);
    text inputs =
        text_of("%s[%d,%d,%d] %s[%d,%d,%d] %s[%d,%d,%d] %s %s %s %s %s", t, l.steps, l.batch, l.in,
                t, dirs, rows, l.in, t, dirs, rows, l.hidden,
                l.bias ? text_of("%s[%d,%d]", t, dirs, 2 * rows).text : "-",
                l.lengths ? text_of("i32[%d]", l.batch).text : "-", l.state ? state.text : "-",
                l.state && !l.cell ? state.text : "-",
                l.peepholes && !l.cell ? text_of("%s[%d,%d]", t, dirs, 3 * l.hidden).text : "-");
    const char *direction = dirs == 2 ? "bidirectional" : pick(check, 0, 1) ? "reverse" : "forward";
    node_case made = make_case(check, "recurrent", 3, inputs.text, "'cell':'%s','direction':'%s'%s",
                               cells[l.cell], direction, attrs);
    /* As after training: larger weights would make the layer chaotic. */
    for (int input = 1; input <= 2; input++) {
        test_tensor *weights = &made.inputs.at[input];
        for (size_t i = 0; i < weights->count; i++)
            test_set(weights, i, test_get(weights, i) / sqrt((double)weights->shape[2]));
    }
    if (l.lengths)
        fill_whole(check, &made.inputs.at[3 + l.bias], 0, l.steps);
    return made;
}

START_TEST(recurrent_layers_agree) {
    static const char *const functions[] = {
        "sigmoid", "tanh",     "relu",   "softplus",         "hard_sigmoid", "leaky_relu",
        "elu",     "softsign", "affine", "thresholded_relu", "scaled_tanh"};
    op_check check = op_check_begin(_i);
    for (int round = 0; round < 90; round++) {
        layer l = {round % 3, .dtype = pick_float(&check)};
        l.directions = (int)pick(&check, 1, 2);
        l.steps = (int)pick(&check, 1, round % 5 ? 6 : 40);
        l.batch = (int)pick(&check, 1, round % 7 ? 3 : 30);
        l.in = (int)pick(&check, 1, 20);
        l.hidden = (int)pick(&check, 1, 70);
        l.bias = pick(&check, 0, 3);
        l.lengths = !pick(&check, 0, 2);
        l.state = pick(&check, 0, 1);
        l.peepholes = !pick(&check, 0, 3);
        text attrs = text_of(",'linear_before_reset':%s", pick_truth(&check));
        if (round < 3 * TEST_COUNT(functions))
            attrs = text_of("%s,'cell_activation':'%s','output_activation':'softsign','clip':0.9,"
                            "'gate_activation':'hard_sigmoid','input_forget':%s",
                            attrs.text, functions[round / 3], pick_truth(&check));
        check_case(&check, make_layer(&check, l, attrs.text), round % 2 ? 1 : NONE_FIXED);
    }
    graft_runtime_destroy(check.runtime);
}
END_TEST

/* Many parts, rows shared among workers, columns shared among them, and sums taken in spans. */
START_TEST(large_recurrent_layers_agree) {
    static const layer layers[] = {{0, 1, 3000, 1, 1, 20, true, .dtype = "f32"},
                                   {1, 2, 50, 27, 9, 24, true, true, true, .dtype = "f32"},
                                   {1, 1, 4, 2, 30, 370, true, .dtype = "f32"},
                                   {2, 1, 3, 1, 1300, 1200, .dtype = "f32"}};
    op_check check = op_check_begin(_i);
    for (int i = 0; i < TEST_COUNT(layers); i++)
        check_case(&check, make_layer(&check, layers[i], ""), 1);
    node_case made = make_layer(&check, (layer){0, 1, 3, 2, 1, 4, false, true, .dtype = "f32"}, "");
    test_set(&made.inputs.at[3], 1, 4);
    check_invalid(&check, made, "the length 4 is outside 0..3");
    graft_runtime_destroy(check.runtime);
}
END_TEST

START_TEST(transforms_of_any_length_agree) {
    op_check check = op_check_begin(_i);
    for (int length = 1; length <= 80; length++) {
        int kind = (int)pick(&check, 0, 3);
        int64_t shape[] = {pick(&check, 1, 20), length,
                           pick(&check, 0, 2) ? 1 : pick(&check, 2, 20),
                           kind == 1   ? 1
                           : kind == 3 ? 2
                                       : pick(&check, 1, 2)};
        shape[1] = pick(&check, 0, 1) ? length : pick(&check, 1, length + 3);
        text x = text_of("%s[%s]", pick_float(&check), list_of(shape, 4).text);
        check_node(&check, "dft", x.text, "'axis':1,'length':%d,'inverse':%s,'onesided':%s", length,
                   kind & 2 ? "true" : "false", kind & 1 ? "true" : "false");
    }
    check_case(&check, make_case(&check, "dft", 1, "f32[40,400,1]", "'onesided':true"), NONE_FIXED);
    check_case(&check, make_case(&check, "dft", 1, "f32[1,2003,2]", "%s", ""), NONE_FIXED);
    graft_runtime_destroy(check.runtime);
}
END_TEST

/* The reference's plain sums would take minutes here. */
START_TEST(a_long_prime_length_gives_a_tone_its_own_frequency) {
    enum { LENGTH = 100003, FREQUENCY = 4321 };
    op_check check = op_check_begin(_i);
    graft_graph *graph = test_node(check.runtime, "dft", "f32[100003,2]", "");
    test_tensors inputs = test_random_inputs(graph, 1);
    for (size_t i = 0; i < LENGTH; i++) {
        double angle = 2 * acos(-1) * (double)(i * FREQUENCY % LENGTH) / LENGTH;
        test_set(&inputs.at[0], 2 * i, cos(angle));
        test_set(&inputs.at[0], 2 * i + 1, sin(angle));
    }
    test_tensors found = test_run_on(graph, check.backend, &inputs);
    memset(inputs.at[0].data, 0, inputs.at[0].bytes);
    test_set(&inputs.at[0], 2 * FREQUENCY, LENGTH);
    ck_assert_double_le(test_error(&found.at[0], &inputs.at[0]), test_tolerance(GRAFT_F32));
    test_tensors_free(&inputs);
    test_tensors_free(&found);
    graft_graph_destroy(graph);
    graft_runtime_destroy(check.runtime);
}
END_TEST

START_TEST(running_sums_agree_and_do_not_drift) {
    static const char *const dtypes[] = {"f32", "f16", "u8", "i32", "i64"};
    op_check check = op_check_begin(_i);
    for (int round = 0; round < 40; round++) {
        int64_t shape[GRAFT_MAX_RANK];
        int rank = (int)pick(&check, 1, 4), axis = (int)pick(&check, 0, rank - 1);
        pick_shape(&check, shape, rank);
        check_node(&check, "cumsum",
                   text_of("%s[%s]", dtypes[round % 5], list_of(shape, rank).text).text,
                   "'axis':%d,'exclusive':%s,'reverse':%s", axis, round & 1 ? "true" : "false",
                   round & 2 ? "true" : "false");
    }
    node_case made = make_case(&check, "cumsum", 1, "f32[300000]", "'axis':0");
    for (size_t i = 0; i < made.inputs.at[0].count; i++)
        test_set(&made.inputs.at[0], i, 0.1);
    check_case(&check, made, NONE_FIXED);
    graft_runtime_destroy(check.runtime);
}
END_TEST

START_TEST(random_numbers_have_the_references_bits) {
    op_check check = op_check_begin(0);
    const char *attrs = _i ? "'shape':[7,9001],'distribution':'normal','mean':2"
                           : "'shape':[3,3],'dtype':'f16','high':3";
    graft_graph *graph = test_node(check.runtime, "random", "", attrs);
    check_graph(&check, graph, &(test_tensors){0}, 0, attrs);
    graft_graph_destroy(graph);
    graft_runtime_destroy(check.runtime);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_loop_test(tests, recurrent_layers_agree, 0, OP_ISAS);
    tcase_add_loop_test(tests, large_recurrent_layers_agree, 0, OP_ISAS);
    tcase_add_loop_test(tests, transforms_of_any_length_agree, 0, OP_ISAS);
    tcase_add_loop_test(tests, a_long_prime_length_gives_a_tone_its_own_frequency, 0, OP_ISAS);
    tcase_add_loop_test(tests, running_sums_agree_and_do_not_drift, 0, OP_ISAS);
    tcase_add_loop_test(tests, random_numbers_have_the_references_bits, 0, 2);
}

int main(void) {
    return test_main("cpu_simd sequences", add);
}
