/* quantize and dequantize, alone and as the weights of other nodes. */
#include "op_check.h"

#include <graft/report.h>
#include <math.h>

enum { ONE_SCALE = -1 };
static const char *const stored[] = {"i8", "u8", "f16", "i32"};

static text scale_shape(const int64_t *shape, int rank, int axis, int block) {
    int64_t blocks[GRAFT_MAX_RANK];
    if (axis == ONE_SCALE || !block)
        return list_of(shape + (axis > 0 ? axis : 0), axis != ONE_SCALE);
    memcpy(blocks, shape, rank * sizeof *shape);
    blocks[axis] = (shape[axis] + block - 1) / block;
    return list_of(blocks, rank);
}

START_TEST(every_kind_of_scale_agrees) {
    op_check check = op_check_begin(_i);
    for (int round = 0; round < 48; round++) {
        int64_t shape[GRAFT_MAX_RANK];
        int rank = (int)pick(&check, 1, 4), axis = (int)pick(&check, ONE_SCALE, rank - 1);
        int block = round % 3 ? 0 : (int)pick(&check, 1, 5);
        pick_shape(&check, shape, rank);
        text x = list_of(shape, rank), scales = scale_shape(shape, rank, axis, block);
        text attrs = text_of("'axis':%d,'block':%d", axis, block);
        const char *real = pick_float(&check);
        for (int quantizes = 0; quantizes < 2; quantizes++) {
            const char *small = stored[round % (quantizes ? 2 : 4)];
            text inputs =
                text_of("%s[%s] %s[%s] %s", quantizes ? real : small, x.text, real, scales.text,
                        round % 5 ? text_of("%s[%s]", small, scales.text).text : "");
            check_node(&check, quantizes ? "quantize" : "dequantize", inputs.text, "%s",
                       attrs.text);
        }
    }
    check_node(&check, "dequantize", "f16[3,50]", "%s", "");
    check_node(&check, "quantize", "f32[6] f32[]=0.5 i8[]=-3", "%s", "");
    node_case made = make_case(&check, "quantize", 1, "f32[8] f32[]=0.5 i8[]=-3", "%s", "");
    for (size_t i = 0; i < 8; i++)
        test_set(&made.inputs.at[0], i,
                 (double[]){0.25, 0.75, -1.25, NAN, INFINITY, -1e30, 65, 66}[i]);
    check_case(&check, made, NONE_FIXED);
    graft_runtime_destroy(check.runtime);
}
END_TEST

/* A graph under construction. Its first input is `x`, and all others become constants. */
typedef struct model {
    op_check *check;
    char *inputs, *nodes;
    size_t small_bytes;
} model;

static model begin(op_check *check, const char *dtype, const char *shape) {
    return (model){check,
                   .inputs = test_format("{'name':'x','dtype':'%s','shape':[%s]}", dtype, shape)};
}

static void add_weights(model *m, const char *name, const char *dtype, const char *sizes, int axis,
                        int block) {
    int64_t shape[GRAFT_MAX_RANK], count = 1;
    int rank = 0;
    for (char *end = (char *)sizes; *end; end += *end == ',')
        count *= shape[rank++] = strtol(end, &end, 10);
    text scales = scale_shape(shape, rank, axis, block);
    test_append(
        &m->inputs,
        ",{'name':'%s.q','dtype':'%s','shape':[%s]},{'name':'%s.s','dtype':'f32','shape':[%s]},"
        "{'name':'%s.z','dtype':'%s','shape':[%s]}",
        name, dtype, sizes, name, scales.text, name, dtype, scales.text);
    test_append(&m->nodes,
                ",{'op':'dequantize','inputs':['%s.q','%s.s','%s.z'],'outputs':['%s'],"
                "'attrs':{'axis':%d,'block':%d}}",
                name, name, name, name, axis, block);
    m->small_bytes += count * (dtype[0] == 'f' ? 2 : 1);
}

static void add_node(model *m, const char *op, const char *inputs, const char *output,
                     const char *attrs) {
    test_append(&m->nodes, ",{'op':'%s','inputs':[%s],'outputs':['%s'],'attrs':{%s}}", op, inputs,
                output, attrs);
}

/* Fails unless the result agrees, and the value `w` never has memory of its own. Gives the packs'
 * bytes over those of the weights. */
static double check_model(model m, void (*adjust)(op_check *, test_tensors *)) {
    graft_graph *graph =
        test_graph(m.check->runtime, "{'graft':1,'inputs':[%s],'nodes':[%s],'outputs':['y']}",
                   m.inputs, m.nodes + 1);
    test_tensors inputs = test_random_inputs(graph, test_random(&m.check->seed));
    if (adjust)
        adjust(m.check, &inputs);
    graft_executor *executor = test_executor_fixing(graph, m.check->backend, &inputs, 1);
    test_tensors expected = test_run_on(graph, "cpu_ref", &inputs),
                 found = test_run(executor, &inputs);
    double error = test_error(&found.at[0], &expected.at[0]);
    ck_assert_msg(error <= test_tolerance(GRAFT_F32), "%s is off by %g: %s %s", m.check->backend,
                  error, m.inputs, m.nodes);
    graft_report *report = NULL;
    ck_assert_int_eq(graft_report_create(executor, &report, NULL), GRAFT_OK);
    size_t steps = 0;
    for (size_t i = 0; i < report->node_count; i++)
        steps += strcmp(report->nodes[i]->kernel, "elementwise") == 0;
    ck_assert_msg(steps == 0, "a dequantize node runs alone: %s %s", m.inputs, m.nodes);
    double growth = (double)report->memory->packed / (double)m.small_bytes;
    graft_report_destroy(report);
    test_tensors_free(&inputs);
    test_tensors_free(&expected);
    test_tensors_free(&found);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    free(m.inputs);
    free(m.nodes);
    return growth;
}

START_TEST(matrices_stay_small) {
    op_check check = op_check_begin(_i);
    for (int round = 0; round < 36; round++) {
        int rows = (int)pick(&check, 1, round % 2 ? 4 : 30), columns = (int)pick(&check, 1, 150);
        int depth = (int)pick(&check, 1, round % 7 ? 70 : 2500), transposed = round / 3 % 2;
        model m = begin(&check, "f32", text_of("%d,%d", rows, depth).text);
        add_weights(
            &m, "w", stored[round % 4],
            text_of("%d,%d", transposed ? columns : depth, transposed ? depth : columns).text,
            round % 3 == 0 ? ONE_SCALE
            : round % 11   ? !transposed
                           : transposed,
            round % 13 ? 0 : 4);
        add_weights(&m, "b", "i32", text_of("%d", columns).text, 0, 0);
        add_node(&m, "matmul", "'x','w','b'", "y", transposed ? "'transpose_b':true" : "");
        check_model(m, NULL);
    }
    for (int dtype = 0; dtype < 3; dtype++) {
        model m = begin(&check, "f32", "1,300");
        add_weights(&m, "w", stored[dtype], "300,256", 1, 0);
        add_node(&m, "matmul", "'x','w'", "y", "");
        ck_assert_double_lt(check_model(m, NULL), 1.1);
    }
    graft_runtime_destroy(check.runtime);
}
END_TEST

static void make_a_weight_infinite(op_check *check, test_tensors *inputs) {
    (void)check;
    test_set(&inputs->at[1], 0, INFINITY);
}

START_TEST(convolutions_stay_small) {
    static const struct {
        const char *x, *weights, *bias, *attrs;
        int axis;
        bool small;
    } layers[] = {
        {"1,32,19,21", "64,32,3,3", "64", "'padding':1", 0, true},
        {"2,140,5,4", "48,140,3,3", "48", "'padding':1,'stride':2", 0, true},
        {"1,24,1", "35,24,1", "35", "", 0, false},
        {"1,64,30", "64,32,5", "64", "'groups':2,'dilation':2", 0, true},
        {"1,64,6,7", "64,32,4,3", "64", "'transposed':true,'groups':2,'stride':[2,4]", 1, true},
        {"1,8,3,4,5", "17,8,2,2,2", "17", "", 0, false},
        {"1,20,9,9", "20,1,3,3", "20", "'groups':20,'padding':1", 0, false},
        {"1,20,9,9", "20,3,4,4", "3", "'transposed':true,'stride':2", 1, false},
        {"1,20,9", "20,32,4", "32", "'transposed':true,'stride':2", 0, false}};
    op_check check = op_check_begin(_i);
    for (int round = 0; round < 3 * TEST_COUNT(layers); round++) {
        const int i = round / 3;
        model m = begin(&check, "f32", layers[i].x);
        add_weights(&m, "w", stored[round % 3], layers[i].weights,
                    round % 4 ? layers[i].axis : ONE_SCALE, 0);
        add_weights(&m, "b", "i32", layers[i].bias, 0, 0);
        add_node(&m, "conv", "'x','w','b'", "c", layers[i].attrs);
        add_node(&m, "relu", "'c'", "y", "");
        double growth = check_model(m, NULL);
        ck_assert_msg(!layers[i].small || growth < 1.2, "layer %d grows %g times", i, growth);
    }
    model m = begin(&check, "f32", "1,16,40,40");
    add_weights(&m, "w", "i8", "48,16,1,1", 0, 0);
    add_weights(&m, "v", "u8", "48,1,3,3", 0, 0);
    add_node(&m, "conv", "'x','w'", "c", "");
    add_node(&m, "conv", "'c','v'", "y", "'groups':48,'padding':1");
    check_model(m, NULL);
    m = begin(&check, "f32", "1,4,5,5");
    add_weights(&m, "w", "f16", "32,4,3,3", 0, 0);
    add_node(&m, "conv", "'x','w'", "y", "'padding':1");
    check_model(m, make_a_weight_infinite);
    graft_runtime_destroy(check.runtime);
}
END_TEST

static void keep_indices_in_range(op_check *check, test_tensors *inputs) {
    fill_whole(check, &inputs->at[0], -9, 8);
}

START_TEST(embeddings_are_read_where_they_lie) {
    op_check check = op_check_begin(_i);
    for (int round = 0; round < 24; round++) {
        model m = begin(&check, "i64", "2,5");
        add_weights(&m, "w", stored[round % 4], "9,300", round % 3 - 1, round < 12 ? 0 : 7);
        add_node(&m, "gather", "'w','x'", "y", round % 5 ? "" : "'axis':1");
        ck_assert_double_eq(check_model(m, keep_indices_in_range), 0);
    }
    graft_runtime_destroy(check.runtime);
}
END_TEST

static void shrink_scales(op_check *check, test_tensors *inputs) {
    (void)check;
    for (size_t input = 2; input < inputs->count; input += 3)
        for (size_t i = 0; i < inputs->at[input].count; i++)
            test_set(&inputs->at[input], i, test_get(&inputs->at[input], i) / 500);
}

START_TEST(recurrent_weights_stay_small) {
    op_check check = op_check_begin(_i);
    for (int round = 0; round < 8; round++) {
        model m = begin(&check, "f32", round < 4 ? "6,1,50" : "3,5,50");
        add_weights(&m, "w", stored[round % 4], "2,192,50", round % 3 ? 1 : ONE_SCALE, 0);
        add_weights(&m, "r", stored[round % 4], "2,192,64", 1, 0);
        add_weights(&m, "b", "f16", "2,384", ONE_SCALE, 0);
        add_node(&m, "recurrent", "'x','w','r','b'", "y",
                 "'cell':'gru','direction':'bidirectional'");
        double growth = check_model(m, shrink_scales);
        ck_assert(round % 4 == 3 || growth < 1.2);
    }
    graft_runtime_destroy(check.runtime);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_loop_test(tests, every_kind_of_scale_agrees, 0, OP_ISAS);
    tcase_add_loop_test(tests, matrices_stay_small, 0, OP_ISAS);
    tcase_add_loop_test(tests, convolutions_stay_small, 0, OP_ISAS);
    tcase_add_loop_test(tests, embeddings_are_read_where_they_lie, 0, OP_ISAS);
    tcase_add_loop_test(tests, recurrent_weights_stay_small, 0, OP_ISAS);
}

int main(void) {
    return test_main("cpu_simd quantized", add);
}
