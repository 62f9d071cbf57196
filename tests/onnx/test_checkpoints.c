/* A graph that was imported from one checkpoint, with the weights of another. */
#include "support/support.h"
#include "writer.h"

/* Each model has a %s for an initializer's elements, which differ between the checkpoints. */
static const struct {
    const char *model, *first, *second, *output;
} swaps[] = {
    {"const w f32[1,1]=2; const b f32[1]=%s; Gemm x,w,b y", "1", "100", "f32[2,1]=94,108"},
    {"const b f16[]=%s; Cast b c to=1; Add x,c y", "1", "100", "f32[2,1]=97,104"},
    {"const b f64[]=%s; Cast b c to=1; Add x,c y", "1", "100", "f32[2,1]=97,104"},
    {"const b bf16[1]=%s; Cast b c to=1; Add x,c y", "1", "100", "f32[2,1]=97,104"},
    {"const b i8[1]=%s; Cast b c to=1; Add x,c y", "1", "100", "f32[2,1]=97,104"},
    {"const b u8[1]=%s; Cast b c to=1; Add x,c y", "1", "100", "f32[2,1]=97,104"},
    {"const b bool[2,1]=%s; Neg x n; Where b,x,n y", "1,0", "0,1", "f32[2,1]=3,4"},
    {"const b f32[]=%s; Clip x,_,b y", "1", "2", "f32[2,1]=-3,2"},
    {"const b f32[]=%s; Identity b c; Clip x,c y", "1", "2", "f32[2,1]=2,4"},
    {"const b f64[]=%s; Cast b c to=1; Clip x,c y", "1", "2", "f32[2,1]=2,4"},
    {"const b f32[]=%s; const p i64[4]=1,0,0,0; Pad x,p,b y", "0", "9", "f32[3,1]=9,-3,4"},
    {"const b f32[2]=%s; Resize x,_,b y", "1,1", "2,1", "f32[4,1]=-3,-3,4,4"},
    {"const b f32[]=%s; Abs x a; Cast a i to=7; Pow i,b y", "2", "0.5", "i64[2,1]=1,2"},
    {"const a f32[1]=1; const b f32[1]=%s; Sum x,a,b y", "1", "100", "f32[2,1]=98,105"},
    {"const y f32[1]=%s", "1", "100", "f32[1]=100"},
};

static const char *describe(onnx_job *job, const char *model, const char *elements) {
    const char *gap = strstr(model, "%s");
    return onnx_format(job, "opset 15; in x f32[2,1]; out y; %.*s%s%s", (int)(gap - model), model,
                       elements, gap + strlen("%s"));
}

START_TEST(another_checkpoint_gives_its_own_result) {
    model_run run = {.job = plain_job()};
    onnx_import second =
        writer_import(describe(&run.job, swaps[_i].model, swaps[_i].second), GRAFT_OK);
    ck_assert_ptr_nonnull(second.weights);
    test_assert_contains((char *)second.weights + sizeof(uint64_t),
                         strstr(swaps[_i].model, "const b") ? "\"b\":" : "\"y\":");
    run.weights = second.weights;
    run.weights_size = second.weights_size;
    writer_save_model(&run, "model.onnx", describe(&run.job, swaps[_i].model, swaps[_i].first));
    graft_runtime *runtime = test_runtime();
    ck_assert_msg(harness_run(&run, runtime, "model.onnx", NULL) &&
                      harness_agree(&run.job, run.outputs[0],
                                    writer_tensor(&run.job, swaps[_i].output), 0, 0),
                  "%s: %s", swaps[_i].model, run.job.message.data);
    graft_runtime_destroy(runtime);
    onnx_import_free(&second);
    harness_free(&run);
}
END_TEST

/* Each model has a node `last`, which a rewrite turns into an op with this attribute. */
static const char *const rewritten[][2] = {
    {"opset 13; in x f32[8]; const three f32[]=3; const zero f32[]=0; const six f32[]=6; "
     "Add x,three a; Clip a,zero,six c; Mul x,c m; Div m,six y #last; out y",
     "hard_swish"},
    {"opset 13; in x f32[8]; const root f32[]=1.4142135; const one f32[]=1; const half f32[]=0.5; "
     "Div x,root d; Erf d e; Add e,one a; Mul x,a m; Mul m,half y #last; out y",
     "gelu"},
    {"opset 13; in style f16[2,1,4,1,1]; const w f16[1,5,4,3,3]; const two f16[]=2; "
     "const axes i64[3]=2,3,4; Mul w,style m; Pow m,two p; ReduceSum p,axes s #last; Sqrt s y; out "
     "y",
     "transpose_b"},
};

START_TEST(rewrites_see_numbers_in_the_weights) {
    onnx_import import = writer_import(rewritten[_i][0], GRAFT_OK);
    graft_runtime *runtime = test_runtime();
    graft_graph_options options = {sizeof options, NULL, import.weights, import.weights_size,
                                   .borrow_weights = true};
    graft_graph *graph = NULL;
    graft_report *report = NULL;
    ck_assert(
        !graft_graph_load_memory(runtime, import.json, import.json_size, &options, &graph, NULL));
    graft_executor *executor = test_executor(graph, NULL);
    ck_assert(!graft_report_create(executor, &report, NULL));
    test_assert_contains(test_find_node(report, "last")->attributes, rewritten[_i][1]);
    graft_report_destroy(report);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
    onnx_import_free(&import);
}
END_TEST

static void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, writer_enter_folder, writer_leave_folder);
    tcase_add_loop_test(tests, another_checkpoint_gives_its_own_result, 0, TEST_COUNT(swaps));
    tcase_add_loop_test(tests, rewrites_see_numbers_in_the_weights, 0, TEST_COUNT(rewritten));
}

int main(void) {
    return test_main("onnx checkpoints", add_tests);
}
