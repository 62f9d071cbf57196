/* What verifying lets pass, and what it catches. */
#include "puppet.h"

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
        scene_error(&s, executor);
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

static void add(TCase *tests) {
    tcase_add_loop_test(tests, a_sum_that_is_zero_is_measured_against_its_terms, 0, 5);
    tcase_add_loop_test(tests, the_mean_of_normalised_values_raises_no_alarm, 0, 12);
    tcase_add_loop_test(tests, a_right_result_does_not_excuse_a_stray_write, 0,
                        TEST_COUNT(trespasses));
}

int main(void) {
    return test_main("verifying", add);
}
