/* If, Loop, Scan and functions. */
#include "support/support.h"
#include "writer.h"

/* x.squeeze(0) on a free batch, as PyTorch's TorchScript exporter writes it. */
#define SQUEEZE(batch)                                                                             \
    "opset 13; in x f32[N:" batch ",2]; const zero i64[1]=0; const one i64[1]=1; out y; "          \
    "Shape x s; Gather s,zero n; Equal n,one c; If c y; graph then_branch _ t; Squeeze x,zero t; " \
    "end; graph else_branch _ e; Identity x e; end"

#define EITHER(condition)                                                                          \
    "opset 13; in x f32[2]=1,2; " condition "; out y; If c y; graph then_branch _ t; Neg n t; "    \
    "end; graph else_branch _ x; end; Add x,x n"

/* Doubles x in each step, and stacks what it had before. `test` gives "more" from "i" and "twice".
 */
#define LOOP(sources, inputs, test, output)                                                        \
    "opset 13; const yes bool[]=1; " sources "; out " output "; Loop " inputs                      \
    ",x last,all; graph body i,c,x more,twice,x; Add x,x twice; " test "; end"
#define X "in x f32[2]=1,2; "
#define ALWAYS "Identity c more"
#define UP_TO_STEP(step) "const step i64[]=" step "; Less i,step more"
#define UNDER(bound) "const bound f32[]=" bound "; ReduceMax twice m keepdims=0; Less m,bound more"
#define ROWS "; const zero i64[]=0; Shape x s; Gather s,zero n"

#define SCAN(shape, attributes, output)                                                            \
    "opset 13; in x f32[" shape "]=1,2,3,4,5,6; const h f32[]=0; out " output                      \
    "; Scan h,x last,all num_scan_inputs=1 " attributes "; graph body h,row sum,sum; "             \
    "Add h,row sum; end"

#define LEAKY "function f Leaky a b slope=0.5; opset 13; LeakyRelu a b alpha=@slope; end; "

static const char *const cases[][2] = {
    {SQUEEZE("1"), "f32[2]=-3,4"},
    {SQUEEZE("2"), "f32[2,2]=-3,4,0,7"},
    {EITHER("in c bool[]=1"), "f32[2]=-2,-4"},
    {EITHER("in c bool[]=0"), "f32[2]=1,2"},
    {EITHER("const z f32[]=0; ReduceSum x s; Greater s,z c"), "f32[2]=-2,-4"},
    {EITHER("const z f32[]=0; ReduceSum x s; Less s,z c"), "f32[2]=1,2"},
    /* A branch that is never taken is never read. */
    {"opset 13; " X "Constant _ c value=bool[]=0; out y; If c y; graph then_branch _ t; Foo x t; "
     "end; graph else_branch _ y; Neg x y; end",
     "f32[2]=-1,-2"},
    /* Branches share a name, and the inner one reads two levels up. */
    {"opset 13; " X "in c bool[]=1; out y; If c y; graph then_branch _ r; const w f32[]=3; If c r; "
     "graph then_branch _ q; Mul n,w q; end; graph else_branch _ w; end; end; "
     "graph else_branch _ r; const w f32[]=5; Mul x,w r; end; Neg x n",
     "f32[2]=-3,-6"},

    {LOOP(X "const n i64[]=3", "n,_", ALWAYS, "last"), "f32[2]=8,16"},
    {LOOP(X "const n i64[]=3", "n,yes", ALWAYS, "all"), "f32[3,2]=1,2,2,4,4,8"},
    {LOOP(X "const n i64[]=0", "n,yes", ALWAYS, "last"), "f32[2]=1,2"},
    {LOOP(X "const n i64[]=-1", "n,yes", ALWAYS, "all"), "f32[0,2]="},
    {LOOP(X "const n i64[]=3; const no bool[]=0", "n,no", ALWAYS, "last"), "f32[2]=1,2"},
    {LOOP("in x f32[2,N:1]=1,2" ROWS, "n,yes", ALWAYS, "last"), "f32[2,1]=4,8"},
    {LOOP(X "opset 13", "_,yes", UP_TO_STEP("4"), "last"), "f32[2]=32,64"},
    {LOOP(X "opset 13", "_,yes", UP_TO_STEP("1"), "all"), "f32[2,2]=1,2,2,4"},
    {LOOP(X "const n i64[]=3", "n,yes", UP_TO_STEP("9"), "last"), "f32[2]=8,16"},
    {LOOP(X "const n i64[]=6", "n,yes", UP_TO_STEP("4"), "last"), "f32[2]=32,64"},
    {LOOP(X "const n i64[]=6", "n,yes", UNDER("10"), "last"), "f32[2]=8,16"},
    {LOOP(X "const n i64[]=6", "n,yes", UNDER("5"), "all"), "f32[2,2]=1,2,2,4"},
    {LOOP(X "const n i64[]=2", "n,yes", UNDER("99"), "all"), "f32[2,2]=1,2,2,4"},
    {LOOP(X "const n i64[]=2; in go bool[]=0", "n,go", ALWAYS, "all"), "f32[0,2]="},

    /* A Python list that grows once for each row. */
    {"opset 13; in x f32[2]=1,2" ROWS "; SequenceEmpty _ e; Loop n,_,e l; graph body i,c,a c,b; "
     "Gather x,i row; Neg row v; SequenceInsert a,v b; end; "
     "ConcatFromSequence l y axis=0 new_axis=1; out y",
     "f32[2]=-1,-2"},

    {SCAN("3,N:2", "", "all"), "f32[3,2]=1,2,4,6,9,12"},
    {SCAN("3,2", "scan_input_axes=[-1]", "last"), "f32[3]=3,7,11"},
    {SCAN("3,2", "scan_input_directions=[1]", "all"), "f32[3,2]=5,6,8,10,9,12"},
    {SCAN("3,2", "scan_output_directions=[1] scan_output_axes=[1]", "all"),
     "f32[2,3]=9,4,1,12,6,2"},

    {"opset 13; " LEAKY "in x f32[1]=-8; f:Leaky x b slope=0.25; f:Leaky b y; out y", "f32[1]=-1"},
    {"opset 13; " LEAKY "function f Outer a b; f:Leaky a b slope=@gain; end; in x f32[1]=-8; "
     "f:Outer x b gain=0.25; f:Outer b y; out y",
     "f32[1]=-1"},
    /* An input that is left out, an output that nobody reads, and the function's own opset. */
    {"opset 13; function f Cap a,low,high b,c; Clip a,low,high b; Foo a c; end; " X
     "const top f32[]=1.5; f:Cap x,_,top y,z; out y",
     "f32[2]=1,1.5"},
    {"opset 13; function f Row a b; opset 11; Unsqueeze a b axes=[0]; end; " X "f:Row x y; out y",
     "f32[1,2]=1,2"},
    {"opset 13; function f Pick c,a b; If c b; graph then_branch _ t; Constant _ k value=@k; "
     "Mul a,k t; end; graph else_branch _ a; end; end; " X
     "in c bool[]=1; f:Pick c,x b k=f32[]=2; f:Pick c,b y k=f32[]=5; out y",
     "f32[2]=10,20"},
};

static bool gives(model_run *run, const char *output) {
    graft_runtime *runtime = test_runtime();
    bool done = harness_run(run, runtime, "model.onnx", NULL) &&
                harness_agree(&run->job, run->outputs[0], writer_tensor(&run->job, output), 0, 0);
    graft_runtime_destroy(runtime);
    return done;
}

START_TEST(control_flow_gives_its_output) {
    model_run run = {.job = plain_job()};
    writer_save_model(&run, "model.onnx", cases[_i][0]);
    ck_assert_msg(gives(&run, cases[_i][1]), "%s: %s", cases[_i][0], run.job.message.data);
    harness_free(&run);
}
END_TEST

static const char *const over_free_axes[][2] = {
    {SCAN("T:3,2", "", "last"), "f32[2]=9,12"},
    {LOOP("in x f32[T:3,2]=1,1,1,1,1,2" ROWS, "n,yes", ALWAYS, "last"), "f32[3,2]=8,8,8,8,8,16"},
};

START_TEST(a_loop_over_a_free_axis_needs_the_shape) {
    model_run run = {.job = plain_job()};
    writer_save_model(&run, "model.onnx", over_free_axes[_i][0]);
    ck_assert(!gives(&run, over_free_axes[_i][1]));
    ck_assert_int_eq(run.job.status, GRAFT_UNSUPPORTED);
    test_assert_contains(run.job.message.data,
                         "depends on a free axis or on data: give the shapes");
    run.job.status = GRAFT_OK;
    run.options.shapes = &(graft_onnx_shape){"x", 2, {3, -1}};
    run.options.shape_count = 1;
    ck_assert_msg(gives(&run, over_free_axes[_i][1]), "%s", run.job.message.data);
    harness_free(&run);
}
END_TEST

/* The count is 1 at every size that the importer tries, and 2 at this one. */
START_TEST(a_count_that_changes_later_is_an_error) {
    model_run run = {.job = plain_job()};
    writer_save_model(&run, "model.onnx",
                      LOOP("in x f32[T:3]" ROWS "; const three i64[]=3; const one i64[]=1; "
                           "Equal n,three e; Cast e more to=7; Add one,more count",
                           "count,yes", ALWAYS, "last"));
    ck_assert(!gives(&run, "f32[3]=-12,16,0"));
    test_assert_contains(run.job.message.data, "takes another number of steps than at import");
    harness_free(&run);
}
END_TEST

START_TEST(steps_share_their_weights) {
    onnx_import import = writer_import(
        "opset 13; in x f32[1000]; const n i64[]=50; out y; Loop n,_,x y; graph body i,c,h c,b; "
        "const w f32[1000]; Constant _ k value=f32[1000]; Mul h,w a; Add a,k b; end",
        GRAFT_OK);
    ck_assert_uint_lt(import.weights_size, 3000 * sizeof(float));
    onnx_import_free(&import);
}
END_TEST

static const struct {
    const char *model;
    graft_status status;
    const char *cause;
} failures[] = {
    {"opset 13; " X "out y; function f F a b; f:F a b; end; f:F x y", GRAFT_INVALID, "32 levels"},
    {"opset 13; " X "out y; If x y; graph then_branch _ x; end", GRAFT_INVALID, "else_branch"},
    {"opset 13; " X "out y; If x y; graph then_branch _ x,x; end; graph else_branch _ x; end",
     GRAFT_INVALID, "\"then_branch\" has 0 inputs and 2 outputs"},
    {"opset 13; " X "out y; If x y; graph then_branch _ y; end; graph else_branch _ x; end",
     GRAFT_INVALID, "cycle"},
    {"opset 13; " X "out y; function f F a b; Add a,x b; end; f:F x y", GRAFT_INVALID,
     "\"x\" is used but never defined"},
    {"opset 13; " X "out y; Scan x y num_scan_inputs=2", GRAFT_INVALID, "num_scan_inputs"},
    {LOOP(X "opset 13", "_,_", ALWAYS, "last"), GRAFT_UNSUPPORTED, "more than 50000 steps"},
    {LOOP(X "in n i64[]=2", "n,_", "Foo c more", "last"), GRAFT_UNSUPPORTED, "(Foo)"},
    /* 50,000 steps of 50,000 steps, which emit next to nothing. */
    {"opset 13; " X "const n i64[]=50000; out y; Loop n,_,x y; graph body i,c,a c,b; Loop n,_,a b; "
     "graph body j,d,e d,e; end; end",
     GRAFT_INVALID, "exceeds the limit"},
};

START_TEST(bad_control_flow_is_explained) {
    writer_expect_failure(failures[_i].model, failures[_i].status, failures[_i].cause);
}
END_TEST

START_TEST(nesting_has_a_limit) {
    onnx_text text = plain_text();
    int levels = ONNX_MAX_DEPTH - 1 + _i;
    onnx_text_put(&text, "opset 13; in x bool[]; out y");
    for (int i = 0; i < levels; i++)
        onnx_text_put(&text, "; If x y; graph else_branch _ x; end; graph then_branch _ y");
    onnx_text_put(&text, "; Not x y");
    onnx_import import = writer_import(text.data, _i ? GRAFT_INVALID : GRAFT_OK);
    onnx_import_free(&import);
    free(text.data);
}
END_TEST

/* Each function calls the next one twice, and the last one does nothing. */
START_TEST(functions_that_multiply_are_stopped) {
    onnx_text text = plain_text();
    onnx_text_put(&text, "opset 13; " X "out y; f:F0 x y; function f F30 a a; end");
    for (int i = 0; i < 30; i++)
        onnx_text_print(&text, "; function f F%d a c; f:F%d a b; f:F%d b c; end", i, i + 1, i + 1);
    writer_expect_failure(text.data, GRAFT_INVALID, "exceeds the limit");
    free(text.data);
}
END_TEST

static void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, writer_enter_folder, writer_leave_folder);
    tcase_add_loop_test(tests, control_flow_gives_its_output, 0, TEST_COUNT(cases));
    tcase_add_loop_test(tests, a_loop_over_a_free_axis_needs_the_shape, 0,
                        TEST_COUNT(over_free_axes));
    tcase_add_test(tests, a_count_that_changes_later_is_an_error);
    tcase_add_test(tests, steps_share_their_weights);
    tcase_add_loop_test(tests, bad_control_flow_is_explained, 0, TEST_COUNT(failures));
    tcase_add_loop_test(tests, nesting_has_a_limit, 0, 2);
    tcase_add_test(tests, functions_that_multiply_are_stopped);
}

int main(void) {
    return test_main("onnx control flow", add_tests);
}
