/* What verifying lets pass, and what it catches. */
#include "puppet.h"

#include <math.h>

/* Runs a graph of one output, and judges that. `instead`, unless NULL, replaces every element. */
static graft_status verify_run(const scene *s, graft_executor *executor, const float *instead,
                               graft_error *error) {
    graft_input inputs[2];
    size_t count = graft_graph_input_count(s->graph);
    for (size_t i = 0; i < count; i++)
        inputs[i] = (graft_input){.data = s->inputs.at[i].data,
                                  .bytes = graft_executor_input(executor, i)->bytes};
    graft_output output = {.bytes = graft_executor_output(executor, 0)->bytes};
    float *numbers = output.data = malloc(output.bytes);
    graft_status status = graft_run(executor, inputs, count, &output, 1, error);
    for (size_t i = 0; instead && i < output.bytes / sizeof *numbers; i++)
        numbers[i] = *instead;
    if (status == GRAFT_OK)
        status = graft_verify_outputs(executor, inputs, count, &output, 1, NULL, error);
    free(numbers);
    return status;
}

static float puppet_mean;

static graft_status write_mean(void *kernel, const graft_call *call, graft_reason *reason) {
    (void)kernel, (void)reason;
    *(float *)call->nodes[0]->outputs[0]->data = puppet_mean;
    return GRAFT_OK;
}

START_TEST(a_sum_that_is_zero_is_measured_against_its_terms) {
    static const struct {
        float last, mean;
        bool passes;
    } cases[] = {{-2, 0, true},
                 {-2, 3e-7F, true},
                 {-2, 1e-4F, false},
                 {-1, 0.25F, true},
                 {-1, 0.25001F, false}};
    static const graft_row row = GRAFT_ROW("reduce", GRAFT_BIT(GRAFT_F32), 0, 0, "function axes");
    puppet.rows = &row;
    puppet.run = write_mean;
    puppet_mean = cases[_i].mean;
    scene s = scene_of_node(puppet_runtime(), "reduce", "f32[40000]", "'function':'mean'");
    /* So many that small random changes to them average out, and would explain no error. */
    for (size_t i = 0; i < s.inputs.at[0].count; i++)
        test_set(&s.inputs.at[0], i, (float[]){1, 2, -1, cases[_i].last}[i % 4]);
    graft_executor *executor =
        scene_executor(&s, OPTIONS(.backends = "puppet,cpu_ref", .verify = GRAFT_VERIFY_RESULTS));
    scene_error(&s, executor);
    const graft_node_info *y = scene_node(&s, executor, "y");
    ck_assert_str_eq(y->backend, cases[_i].passes ? "puppet" : "cpu_ref");
    ck_assert_double_lt(y->error, 1e-6);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

/* The relu makes the reference exactly zero wherever rounding left its mean negative. */
START_TEST(the_mean_of_normalised_values_raises_no_alarm) {
    static const int lengths[] = {2, 3, 51, 99, 561, 100000};
    char *json =
        test_format("{'graft':1,'inputs':[{'name':'x','dtype':'%s','shape':[%d]}],'nodes':["
                    "{'op':'layer_norm','inputs':['x'],'outputs':['n']},"
                    "{'op':'reduce','inputs':['n'],'outputs':['m'],'attrs':{'function':'mean'}},"
                    "{'op':'relu','inputs':['m'],'outputs':['y']}],'outputs':['y']}",
                    _i % 2 ? "f16" : "f32", lengths[_i / 2]);
    scene s = scene_of(test_runtime(), json);
    graft_executor *executor =
        scene_executor(&s, OPTIONS(.backends = "cpu_simd,cpu_ref", .verify = GRAFT_VERIFY_RESULTS));
    for (uint64_t seed = 1; seed <= (lengths[_i / 2] < 1000 ? 200 : 3); seed++) {
        test_fill_random(&s.inputs.at[0], &(uint64_t){seed});
        assert_ok(verify_run(&s, executor, NULL, &error));
    }
    ck_assert_str_eq(scene_node(&s, executor, "m")->backend, "cpu_simd");
    ck_assert_uint_eq(s.report->recoveries, 0);
    free(json);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

static const char *const trespasses[] = {"it wrote past the end of its output 'y', at byte 12",
                                         "it wrote before the start of its output 'y', at byte -1",
                                         "it modified its input 'x0', at byte 1",
                                         "it wrote past the end of its workspace, at byte 8"};
static int trespass;

static graft_status ask_for_workspace(void *state, graft_step *step, graft_reason *reason) {
    (void)state, (void)reason;
    step->workspace_bytes = 8;
    return GRAFT_OK;
}

static graft_status negate_and_trespass(void *kernel, const graft_call *call,
                                        graft_reason *reason) {
    (void)kernel, (void)reason;
    float *x = call->nodes[0]->inputs[0]->data;
    float *y = call->nodes[0]->outputs[0]->data;
    for (int i = 0; i < 3; i++)
        y[i] = -x[i];
    char *places[] = {(char *)(y + 3), (char *)y - 1, (char *)x + 1,
                      (char *)graft_buffer_data(&call->workspace) + 8};
    *places[trespass] ^= 1;
    return GRAFT_OK;
}

START_TEST(a_right_result_does_not_excuse_a_stray_write) {
    trespass = _i;
    puppet.prepare = ask_for_workspace;
    puppet.run = negate_and_trespass;
    scene s = scene_of_node(puppet_runtime(), "neg", "f32[3]", "");
    graft_executor *executor =
        scene_executor(&s, OPTIONS(.backends = "puppet,cpu_ref", .verify = GRAFT_VERIFY_MEMORY));
    scene_error(&s, executor);
    const graft_node_info *y = scene_node(&s, executor, "y");
    ck_assert_str_eq(y->backend, "cpu_ref");
    ck_assert_str_eq(y->refusals[0]->reason, trespasses[_i]);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

/* A right product in f16, for any dense matrices. */
static graft_status multiply_halves(void *kernel, const graft_call *call, graft_reason *reason) {
    (void)kernel, (void)reason;
    const graft_tensor *a = call->nodes[0]->inputs[0], *b = call->nodes[0]->inputs[1];
    const int64_t depth = a->shape[1], columns = b->shape[1];
    for (int64_t at = 0; at < a->shape[0] * columns; at++) {
        float sum = 0;
        for (int64_t k = 0; k < depth; k++)
            sum += graft_f16_to_f32(((const uint16_t *)a->data)[at / columns * depth + k]) *
                   graft_f16_to_f32(((const uint16_t *)b->data)[k * columns + at % columns]);
        ((uint16_t *)call->nodes[0]->outputs[0]->data)[at] = graft_f32_to_f16(sum);
    }
    return GRAFT_OK;
}

/* p = a b in f16, and then `after`, which makes y. */
static graft_executor *multiply_in_f16(scene *s, int side, const char *after) {
    static const graft_row row = GRAFT_ROW("matmul", GRAFT_BIT(GRAFT_F16), GRAFT_BIT(2), 0, "");
    puppet.rows = &row;
    puppet.flags = GRAFT_PLUGIN_FAST_F16;
    puppet.run = multiply_halves;
    char *json = test_format(
        "{'graft':1,'outputs':['y'],'inputs':[{'name':'a','dtype':'f32','shape':[%d,32]},"
        "{'name':'b','dtype':'f32','shape':[32,%d]}],"
        "'constants':[{'name':'zero','dtype':'f32','shape':[],'values':[0]}],"
        "'nodes':[{'op':'matmul','inputs':['a','b'],'outputs':['p']},%s]}",
        side, side, after);
    *s = scene_of(puppet_runtime(), json);
    free(json);
    graft_executor *executor =
        scene_executor(s, OPTIONS(.backends = "puppet,cpu_ref", .precision = GRAFT_PRECISION_F16,
                                  .verify = GRAFT_VERIFY_RESULTS));
    ck_assert_str_eq(scene_node(s, executor, "p")->backend, "puppet");
    return executor;
}

#define RELU "{'op':'relu','inputs':['p'],'outputs':['y']}"

/* The product overflows or underflows in f16, where the reference for its step does so too. */
START_TEST(a_result_that_left_the_range_of_f16_fails) {
    scene s;
    graft_executor *executor = multiply_in_f16(&s, 8, RELU);
    for (size_t input = 0; input < 2; input++)
        for (size_t i = 0; i < s.inputs.at[input].count; i++)
            test_set(&s.inputs.at[input], i, _i ? 300 : 1e-6);
    assert_fails(verify_run(&s, executor, NULL, &error), GRAFT_MISMATCH,
                 _i ? "output 'y' is off by inf" : "output 'y' is off by 1 ");
    ck_assert_str_eq(scene_node(&s, executor, "p")->compared_with, "cpu_ref");
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

/* The last product before a threshold stays in f32, so this comes between. */
#define SQUARE "{'op':'matmul','inputs':['p','p'],'outputs':['q']},"

/* All but the first are at times beyond the bound, although nothing is wrong. */
static const struct {
    int side, seeds;
    const char *after;
} sensitive[] = {
    {32, 5, RELU},
    {1, 200, "{'op':'neg','inputs':['p'],'outputs':['y']}"},
    {64, 10,
     "{'op':'argmax','inputs':['p'],'outputs':['i'],'attrs':{'axis':1}},"
     "{'op':'cast','inputs':['i'],'outputs':['y'],'attrs':{'to':'f32'}}"},
    {80, 10,
     SQUARE "{'op':'greater','inputs':['q','zero'],'outputs':['m']},"
            "{'op':'cast','inputs':['m'],'outputs':['y'],'attrs':{'to':'f32'}}"},
    {32, 10, SQUARE "{'op':'floor','inputs':['q'],'outputs':['y']}"},
};

START_TEST(a_right_f16_result_passes_and_zeros_or_nans_do_not) {
    scene s;
    graft_executor *executor = multiply_in_f16(&s, sensitive[_i].side, sensitive[_i].after);
    assert_fails(verify_run(&s, executor, &(float){0}, &error), GRAFT_MISMATCH, "off by 1 ");
    assert_fails(verify_run(&s, executor, &(float){NAN}, &error), GRAFT_MISMATCH, "off by inf");
    for (uint64_t seed = 1; seed <= (uint64_t)sensitive[_i].seeds; seed++) {
        test_fill_random(&s.inputs.at[0], &(uint64_t){seed});
        assert_ok(verify_run(&s, executor, NULL, &error));
    }
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

START_TEST(verifying_outputs_checks_its_arguments) {
    scene s = scene_of_node(test_runtime(), "neg", "f32[1,3,2,2]", "");
    graft_executor *executor = scene_executor(&s, OPTIONS(.threads = 1));
    float x[12] = {0}, y[12] = {0};
    graft_input input = {.data = x, .bytes = sizeof x};
    graft_output output = {.data = y, .bytes = sizeof y - 1};
    assert_fails(graft_verify_outputs(executor, &input, 1, &output, 1, NULL, &error), GRAFT_INVALID,
                 "its buffer has 47 bytes");
    assert_fails(graft_verify_outputs(NULL, &input, 1, &output, 1, NULL, &error), GRAFT_INVALID,
                 "NULL");
    graft_executor_destroy(executor);
    executor = scene_executor(
        &s, OPTIONS(.bindings = &BINDING(.pixels = GRAFT_PIXELS_RGBA8), .binding_count = 1));
    assert_fails(graft_verify_outputs(executor, &input, 1, &output, 1, NULL, &error),
                 GRAFT_UNSUPPORTED, "must be a tensor in host memory");
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_loop_test(tests, a_result_that_left_the_range_of_f16_fails, 0, 2);
    tcase_add_loop_test(tests, a_right_f16_result_passes_and_zeros_or_nans_do_not, 0,
                        TEST_COUNT(sensitive));
    tcase_add_test(tests, verifying_outputs_checks_its_arguments);
    tcase_add_loop_test(tests, a_sum_that_is_zero_is_measured_against_its_terms, 0, 5);
    tcase_add_loop_test(tests, the_mean_of_normalised_values_raises_no_alarm, 0, 12);
    tcase_add_loop_test(tests, a_right_result_does_not_excuse_a_stray_write, 0,
                        TEST_COUNT(trespasses));
}

int main(void) {
    return test_main("verifying", add);
}
