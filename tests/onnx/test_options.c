/* The options that change the graph: its outputs, its inputs' shapes and its weights' type. */
#include "support/support.h"
#include "writer.h"

static bool gives(model_run *run, const char *output, double absolute) {
    graft_runtime *runtime = test_runtime();
    bool done =
        harness_run(run, runtime, "model.onnx", NULL) &&
        harness_agree(&run->job, run->outputs[0], writer_tensor(&run->job, output), 0, absolute);
    graft_runtime_destroy(runtime);
    return done;
}

START_TEST(a_cut_drops_what_it_does_not_need) {
    model_run run = {.job = plain_job()};
    run.options = (graft_onnx_options){
        .outputs = (const char *[]){"t"}, .output_count = 1, .keep_inputs = _i};
    writer_save_model(&run, "model.onnx",
                      "opset 13; in x f32[2]=1,2; in z f32[2]; Neg x t; Foo t,z y; out y");
    run.input_count = _i ? 2 : 1;
    ck_assert_msg(gives(&run, "f32[2]=-1,-2", 0), "%s", run.job.message.data);
    harness_free(&run);
}
END_TEST

static const struct {
    graft_onnx_shape shape;
    const char *output;
    const char *cause;
} mistakes[] = {
    {{"x", 1, {2}}, "ghost", "no value \"ghost\""},
    {{"y", 1, {2}}, "y", "no input \"y\""},
    {{NULL, 1, {2}}, "y", "2 inputs"},
    {{"x", 2, {2, 2}}, "y", "has 1 axes, and not 2"},
};

START_TEST(a_mistake_in_the_options_is_named) {
    model_run run = {.job = plain_job()};
    run.options = (graft_onnx_options){.outputs = &mistakes[_i].output,
                                       .output_count = 1,
                                       .shapes = &mistakes[_i].shape,
                                       .shape_count = 1};
    writer_save_model(&run, "model.onnx", "opset 13; in x f32[2]; in z f32[2]; Add x,z y; out y");
    ck_assert(!gives(&run, "f32[2]", 0));
    ck_assert_int_eq(run.job.status, GRAFT_INVALID);
    test_assert_contains(run.job.message.data, mistakes[_i].cause);
    harness_free(&run);
}
END_TEST

static void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, writer_enter_folder, writer_leave_folder);
    tcase_add_loop_test(tests, a_cut_drops_what_it_does_not_need, 0, 2);
    tcase_add_loop_test(tests, a_mistake_in_the_options_is_named, 0, TEST_COUNT(mistakes));
}

int main(void) {
    return test_main("onnx options", add_tests);
}
