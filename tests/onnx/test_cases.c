/* Runs the models of cases.txt: each opset's meanings, and what other runtimes got wrong. */
#define _POSIX_C_SOURCE 200809L
#include "support/support.h"
#include "writer.h"

static const char *const orders[] = {"cpu_ref", NULL};

static void check_case(graft_runtime *runtime, const char *backends, const char *description,
                       char *outputs, onnx_text *failures) {
    model_run run = {.job = plain_job()};
    writer_save_model(&run, "model.onnx", description);
    bool agrees = harness_run(&run, runtime, "model.onnx", backends);
    char *rest = NULL;
    size_t index = 0;
    for (char *output = strtok_r(outputs, " ", &rest); output && agrees;
         output = strtok_r(NULL, " ", &rest)) {
        ck_assert_uint_lt(index, run.output_count);
        const onnx_tensor *expected = writer_tensor(&run.job, output);
        double tolerance = test_tolerance(onnx_type_of(expected->type)->dtype);
        agrees = harness_agree(&run.job, run.outputs[index++], expected, tolerance,
                               test_tolerance(GRAFT_F32));
    }
    if (!agrees)
        onnx_text_print(failures, "\n%s\n    %s", description, run.job.message.data);
    harness_free(&run);
}

START_TEST(every_case_gives_its_output) {
    graft_runtime *runtime = test_runtime();
    char *text = test_read_file(SOURCE_DIR "/tests/onnx/cases.txt", NULL);
    onnx_text failures = plain_text();
    size_t count = 0;
    char *rest = NULL;
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        if (*line == '#')
            continue;
        check_case(runtime, orders[_i], line, strtok_r(NULL, "\n", &rest), &failures);
        count++;
    }
    ck_assert_uint_gt(count, 0);
    ck_assert_msg(!failures.size, "%.3000s", failures.data);
    free(text);
    graft_runtime_destroy(runtime);
}
END_TEST

/* A 2x2 nearest-neighbour upscale of the pattern, whose size comes from the input's shape. */
START_TEST(one_import_serves_every_resolution) {
    model_run run = {.job = plain_job()};
    writer_save_model(&run, "model.onnx",
                      "opset 13; in x f32[N:1,1,_:1,_:1]; const two i64[4]=1,1,2,2; Shape x s; "
                      "Mul s,two sizes; Resize x,_,_,sizes y; out y");
    graft_runtime *runtime = test_runtime();
    static const char *const runs[][2] = {{"f32[1,1,1,2]=1,2", "f32[1,1,2,4]=1,1,2,2,1,1,2,2"},
                                          {"f32[2,1,1,1]=1,2", "f32[2,1,2,2]=1,1,1,1,2,2,2,2"}};
    for (int i = 0; i < TEST_COUNT(runs); i++) {
        run.inputs[0] = writer_tensor(&run.job, runs[i][0]);
        ck_assert_msg(
            harness_run(&run, runtime, "model.onnx", NULL) &&
                harness_agree(&run.job, run.outputs[0], writer_tensor(&run.job, runs[i][1]), 0, 0),
            "%s", run.job.message.data);
    }
    graft_runtime_destroy(runtime);
    harness_free(&run);
}
END_TEST

/* The test allows each mean four standard errors or more. */
static const struct {
    const char *draw;
    const char *mean;
} draws[] = {
    {"RandomNormal _ r shape=[1,20000] mean=3.0 scale=0.5", "f32[]=3"},
    {"RandomNormalLike p a scale=0.5; Mul a,a r", "f32[]=0.25"},
    {"RandomUniform _ r shape=[20000] low=1.0 high=2.0", "f32[]=1.5"},
    {"RandomUniformLike p a; RandomUniformLike p b; Sub a,b d; Abs d r", "f32[]=0.3333"},
    {"Bernoulli p r", "f32[]=0.2"},
    {"in l f32[1,3]=5,6.0986,-inf; Multinomial l c sample_size=20000; Cast c r to=1", "f32[]=0.75"},
};

START_TEST(random_ops_have_their_means) {
    model_run run = {.job = plain_job()};
    writer_save_model(&run, "model.onnx",
                      onnx_format(&run.job,
                                  "opset 15; in x f32[1]=0.2; const n i64[1]=20000; Expand x,n p; "
                                  "%s; ReduceMean r y keepdims=0; out y",
                                  draws[_i].draw));
    graft_runtime *runtime = test_runtime();
    ck_assert_msg(harness_run(&run, runtime, "model.onnx", NULL) &&
                      harness_agree(&run.job, run.outputs[0],
                                    writer_tensor(&run.job, draws[_i].mean), 0, 0.015),
                  "%s", run.job.message.data);
    graft_runtime_destroy(runtime);
    harness_free(&run);
}
END_TEST

/* Flattened, the coordinates (0, 3) would be the index of the element at (1, 0). */
START_TEST(a_coordinate_out_of_range_fails_the_run) {
    static const char *const nodes[] = {"GatherND x,i y", "in u f32[1]; ScatterND x,i,u y"};
    model_run run = {.job = plain_job()};
    writer_save_model(
        &run, "model.onnx",
        onnx_format(&run.job, "opset 13; in x f32[2,3]; in i i64[1,2]=0,3; %s; out y", nodes[_i]));
    graft_runtime *runtime = test_runtime();
    ck_assert(!harness_run(&run, runtime, "model.onnx", NULL));
    test_assert_contains(run.job.message.data, "index");
    graft_runtime_destroy(runtime);
    harness_free(&run);
}
END_TEST

static void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, writer_enter_folder, writer_leave_folder);
    tcase_add_loop_test(tests, every_case_gives_its_output, 0, TEST_COUNT(orders));
    tcase_add_loop_test(tests, random_ops_have_their_means, 0, TEST_COUNT(draws));
    tcase_add_loop_test(tests, a_coordinate_out_of_range_fails_the_run, 0, 2);
    tcase_add_test(tests, one_import_serves_every_resolution);
}

int main(void) {
    return test_main("onnx cases", add_tests);
}
