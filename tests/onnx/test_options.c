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

#define FIXED "opset 14; in x f32[1,1,1,2]; out y; "

static const char *const freed[][2] = {
    {FIXED "const s i64[2]=1,-1; Reshape x,s a; Reshape x,s b allowzero=1; Add a,b y",
     "f32[3,2]=2,4,6,8,10,12"},
    /* A constant's first axis is not the batch. */
    {FIXED "const w f32[2]=1,-1; const s i64[2]=1,2; Reshape w,s a; Mul x,a y",
     "f32[3,1,1,2]=1,-2,3,-4,5,-6"},
    {FIXED "const s i64[4]=1,1,1,1; Resize x,_,_,s a; Add x,a y", "f32[3,1,1,2]=2,3,6,7,10,11"},
    {FIXED "const s i64[1]=2; Reshape x,s y #flat", "'flat'"},
    {FIXED "const i i64[]=0; Gather x,i y", "no output grows"},
    {FIXED "const s i64[2]=2,-1; Reshape x,s y #mix", "'mix' grows along another axis"},
    {FIXED "const s i64[2]=-1,2; Reshape x,s y", "f32[3,2]=1,2,3,4,5,6"},
};

START_TEST(a_batch_is_freed_where_the_graph_allows) {
    model_run run = {.job = plain_job()};
    run.options.shapes = &(graft_onnx_shape){NULL, 4, {-1, 1, 1, 2}};
    run.options.shape_count = 1;
    writer_save_model(&run, "model.onnx", freed[_i][0]);
    run.inputs[0] = writer_tensor(&run.job, "f32[3,1,1,2]=1,2,3,4,5,6");
    if (strchr(freed[_i][1], '[')) {
        ck_assert_msg(gives(&run, freed[_i][1], 0), "%s", run.job.message.data);
    } else {
        ck_assert(!gives(&run, "", 0));
        ck_assert_int_eq(run.job.status, GRAFT_UNSUPPORTED);
        test_assert_contains(run.job.message.data, freed[_i][1]);
    }
    harness_free(&run);
}
END_TEST

/* Each multiplies a weight whose first output channel is 1000 times as large as the others, so one
 * scale for the tensor, or scales along another axis, would round those to nothing. */
static const struct {
    const char *input, *weight, *node;
    size_t run; /* elements of a channel that lie together */
} products[] = {
    {"f32[1,32]", "f32[32,32]", "MatMul x,w y", 1},
    {"f32[1,32]", "f32[32,32]", "Gemm x,w y transB=1", 32},
    {"f32[32,1]", "f32[32,32]", "MatMul w,x y", 32},
    {"f32[1,32]", "f32[32,32]", "Transpose w t; MatMul x,t y", 32},
    {"f32[1,32,1]", "f32[32,32,1]", "Conv x,w y", 32},
    {"f32[1,32,1]", "f32[32,32,1]", "ConvTranspose x,w y", 1},
    {"i64[1]=5", "f32[32,32]", "Gather w,x y", 32},
    {"f16[1,32]", "f16[32,32]", "MatMul x,w y", 1},
};

static size_t weights_size(graft_runtime *runtime, graft_dtype type) {
    graft_onnx_options options = {sizeof options, .weight_type = type};
    graft_onnx_files *files = NULL;
    ck_assert_int_eq(graft_onnx_convert(runtime, "model.onnx", &options, &files, NULL), GRAFT_OK);
    size_t size = files->weights_size;
    graft_onnx_files_destroy(files);
    return size;
}

START_TEST(small_weights_stay_close) {
    graft_dtype type = _i % 2 ? GRAFT_I8 : GRAFT_F16;
    int which = _i / 2;
    char *text = test_format("opset 13; in x %s; out y; %s; const w %s", products[which].input,
                             products[which].node, products[which].weight);
    for (size_t i = 0; i < 1024; i++)
        test_append(&text, "%c%g", i ? ',' : '=',
                    (double)(1 + i * 7 % 13) / (i / products[which].run % 32 ? 1000 : 1));
    graft_runtime *runtime = test_runtime();
    model_run run = {.job = plain_job()};
    writer_save_model(&run, "model.onnx", text);
    ck_assert(harness_run(&run, runtime, "model.onnx", NULL));
    const onnx_tensor *exact = run.outputs[0];
    run.options.weight_type = type;
    ck_assert_msg(harness_run(&run, runtime, "model.onnx", NULL) &&
                      harness_agree(&run.job, run.outputs[0], exact, _i % 2 ? 0.04 : 0.002, 0),
                  "%s", run.job.message.data);
    enum { HEADER_AND_SCALES = 400 };
    ck_assert_uint_le(weights_size(runtime, type),
                      1024 * graft_dtype_size(type) + HEADER_AND_SCALES);
    graft_runtime_destroy(runtime);
    harness_free(&run);
    free(text);
}
END_TEST

static const char *const kept_whole[] = {
    "const w f32[32,32]; Mul x,w y",
    "const w f32[32,32]; MatMul x,w y; out w",
    "const w f32[32,2]; MatMul x,w y",
    "const w f32[32,32]; MatMul x,w a; Add a,w y",
};

START_TEST(other_weights_stay_as_they_are) {
    char *text = test_format("opset 13; in x f32[1,32]; out y; %s", kept_whole[_i]);
    graft_runtime *runtime = test_runtime();
    model_run run = {.job = plain_job()};
    writer_save_model(&run, "model.onnx", text);
    ck_assert_uint_eq(weights_size(runtime, GRAFT_I8), weights_size(runtime, 0));
    graft_runtime_destroy(runtime);
    harness_free(&run);
    free(text);
}
END_TEST

START_TEST(an_input_without_a_shape_takes_any) {
    static const char *const runs[][2] = {
        {"f32[]=1", "f32[]=-1"}, {"f32[2]=1,2", "f32[2]=-1,-2"}, {"f32[1,1,1]=3", "f32[1,1,1]=-3"}};
    model_run run = {.job = plain_job()};
    writer_save_model(&run, "model.onnx", "opset 13; in x f32[1] shapeless; Neg x y; out y");
    run.inputs[0] = writer_tensor(&run.job, runs[_i][0]);
    ck_assert_msg(gives(&run, runs[_i][1], 0), "%s", run.job.message.data);
    harness_free(&run);
}
END_TEST

static void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, writer_enter_folder, writer_leave_folder);
    tcase_add_loop_test(tests, a_cut_drops_what_it_does_not_need, 0, 2);
    tcase_add_loop_test(tests, a_mistake_in_the_options_is_named, 0, TEST_COUNT(mistakes));
    tcase_add_loop_test(tests, an_input_without_a_shape_takes_any, 0, 3);
    tcase_add_loop_test(tests, a_batch_is_freed_where_the_graph_allows, 0, TEST_COUNT(freed));
    tcase_add_loop_test(tests, small_weights_stay_close, 0, 2 * TEST_COUNT(products));
    tcase_add_loop_test(tests, other_weights_stay_as_they_are, 0, TEST_COUNT(kept_whole));
}

int main(void) {
    return test_main("onnx options", add_tests);
}
