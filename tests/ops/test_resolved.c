/* The shapes that ops infer, and which resolved attributes are away from their defaults. */
#include "support/support.h"

#define IMAGE "f32[2,4,7,8]"
#define CONV IMAGE " f32[6,4,3,3]"
#define DECONV IMAGE " f32[4,6,3,3]"
#define TRANSPOSED "'transposed':true,'stride':2,"

static const struct {
    const char *op, *inputs, *attrs, *shape;
    const char *resolved; /* NULL if no backend sees the node */
    double flops;         /* 0: not checked */
} examples[] = {
    {"conv", CONV, "'stride':[1,1],'padding':0,'groups':1", "[2,6,5,6]", "", 2 * 360 * 36},
    {"conv", CONV, "'padding':[1,2]", "[2,6,7,10]", "padding=[1,2,1,2]", 0},
    {"conv", CONV, "'stride':2,'auto_pad':'same_upper'", "[2,6,4,4]",
     "stride=[2,2] padding=[1,0,1,1]", 0},
    {"conv", CONV, "'stride':2,'dilation':2,'auto_pad':'same_lower'", "[2,6,4,4]",
     "stride=[2,2] dilation=[2,2] padding=[2,2,2,1]", 0},
    {"conv", CONV, "'stride':[7,8],'auto_pad':'same_upper'", "[2,6,1,1]", "stride=[7,8]", 0},
    {"conv", DECONV, TRANSPOSED "'auto_pad':'same_upper'", "[2,6,14,16]",
     "transposed=true stride=[2,2] padding=[0,0,1,1]", 2 * 448 * 54},
    {"conv", DECONV, TRANSPOSED "'auto_pad':'same_lower','dilation':2", "[2,6,14,16]",
     "transposed=true stride=[2,2] dilation=[2,2] padding=[2,2,1,1]", 0},
    {"conv", IMAGE " f32[4,6,1,1]", TRANSPOSED "'auto_pad':'same_upper'", "[2,6,14,16]",
     "transposed=true stride=[2,2] output_padding=[1,1]", 0},
    {"conv", DECONV, TRANSPOSED "'output_size':[12,18],'padding':5", "[2,6,12,18]",
     "transposed=true stride=[2,2] padding=[2,0,1,0] output_padding=[0,1]", 0},
    {"conv", DECONV, TRANSPOSED "'output_size':[12,17],'auto_pad':'same_upper'", "[2,6,12,17]",
     "transposed=true stride=[2,2] padding=[1,0,2,0]", 0},
    {"conv", "f32[0,4,7,8] f32[6,4,3,3]", "", "[0,6,5,6]", NULL, 0},
    {"pool", IMAGE, "'function':'max','count_include_pad':true", "[2,4,1,1]",
     "function=max kernel=[7,8]", 448},
    {"pool", IMAGE, "'function':'max','kernel':2,'stride':2,'padding':1,'ceil_mode':true",
     "[2,4,4,5]", "function=max kernel=[2,2] stride=[2,2] padding=[1,1,1,1] ceil_mode=true", 0},
    {"pool", "f32[1,1,2]", "'function':'max','kernel':3,'stride':2,'ceil_mode':true", "[1,1,1]",
     "function=max kernel=[3] stride=[2] ceil_mode=true", 0},
    {"matmul", "f32[3,2] f32[5,3,4]", "'transpose_a':true", "[5,2,4]", "transpose_a=true",
     2 * 40 * 3},
    {"relu", IMAGE, "", "[2,4,7,8]", "", 448},
    {"leaky_relu", IMAGE, "", "[2,4,7,8]", "alpha=0.01", 0},
    {"clip", IMAGE, "'alpha':0", "[2,4,7,8]", "alpha=0 beta=inf", 0},
    {"add", "f32[0,1] f32[3]", "", "[0,3]", NULL, 0},
    {"cast", "u8[2]", "'to':'f32'", "[2]", "", 0},
    {"reduce", IMAGE " i64[2]=-1,0", "'function':'sum'", "[1,4,7,1]", "function=sum axes=[0,3]", 0},
    {"reduce", IMAGE " i64[0]=", "'function':'max','keep_dims':false", "[]",
     "function=max axes=[0,1,2,3] keep_dims=false", 0},
    {"argmax", IMAGE, "'axis':-4", "[1,4,7,8]", "", 0},
    {"softmax", "f32[3]", "", "[3]", "axis=0", 0},
    {"group_norm", IMAGE, "'epsilon':1e-5", "[2,4,7,8]", "groups=4", 0},
    {"layer_norm", IMAGE, "'epsilon':0.5", "[2,4,7,8]", "axis=3 epsilon=0.5", 0},
    {"resize", "f32[5] - f32[1]=1.5", "'cubic_a':1,'antialias':true,'extrapolation':3,'roi':[1,2]",
     "[7]", "scales=[1.5]", 0},
    {"resize", "f32[4,8] - f32[0]= i64[1]=2", "'axes':1,'mode':'linear','rounding':'ceil'", "[4,2]",
     "mode=linear scales=[1,0.25]", 8 * 2},
    {"resize", "f32[4,9]", "'sizes':[2,9],'aspect':'not_larger'", "[2,5]", "scales=[0.5,0.5]", 0},
    {"pad", "f32[4,8] i64[2]=1,-2 f32[]=3 i32[1]=-1", "", "[4,7]", "padding=[0,1,0,-2] value=3", 0},
    {"pad", "f32[4]", "'padding':[0,1],'mode':'wrap','value':3", "[5]", "mode=wrap padding=[0,1]",
     0},
    {"depth_to_space", IMAGE, "'block':2,'order':'dcr'", "[2,1,14,16]", "block=2", 0},
    {"transpose", "f32[2,3]", "", "[3,2]", "perm=[1,0]", 0},
    {"concat", "f32[2] f32[3]", "'axis':-1", "[5]", "axis=0", 0},
    {"slice", "f32[4,8]", "'starts':[0,-3],'ends':[1,99],'steps':[9,1]", "[1,3]", "starts=[0,5]",
     0},
    {"slice", "f32[0]", "'starts':-1,'ends':-9,'steps':-1", "[0]", NULL, 0},
    {"recurrent", "f32[5,2,3] f32[1,4,3] f32[1,4,4]",
     "'cell':'rnn','gate_activation':'relu','input_forget':true,'cell_activation':'leaky_relu'",
     "[5,1,2,4]", "cell=rnn cell_activation=leaky_relu alpha=[0,0.01,0]", 2 * 5 * 2 * (12 + 16)},
    {"dft", "f32[3,5,2]", "'inverse':true,'onesided':true", "[3,8,1]",
     "length=8 axis=1 inverse=true onesided=true", 0},
    {"dequantize", "i8[2]=1,2 f32[1]=3", "'block':4", "[2]", "", 0},
    {"random", "i64[2]=2,3", "", "[2,3]", "stream=6319106794417359530", 0},
    {"reshape", IMAGE, "'shape':[0,-1,2]", "[2,112,2]", NULL, 0},
    {"reshape", "f32[3,0]", "'shape':[0,5],'allow_zero':true", "[0,5]", NULL, 0},
    {"reshape", "f32[1] i64[0]=", "", "[]", NULL, 0},
    {"flatten", IMAGE, "", "[2,224]", NULL, 0},
    {"flatten", IMAGE, "'axis':4", "[448,1]", NULL, 0},
    {"flatten", IMAGE, "'axis':-4", "[1,448]", NULL, 0},
    {"squeeze", "f32[1,3,1]", "", "[3]", NULL, 0},
    {"squeeze", "f32[1,3,1]", "'axes':-1", "[1,3]", NULL, 0},
    {"unsqueeze", "f32[2,3]", "'axes':[-1,1]", "[2,1,3,1]", NULL, 0},
};

START_TEST(a_node_resolves_as_documented) {
    graft_runtime *runtime = test_runtime();
    graft_graph *graph =
        test_node(runtime, examples[_i].op, examples[_i].inputs, examples[_i].attrs);
    graft_executor *executor = test_executor(graph, "cpu_ref");
    test_tensors inputs = test_random_inputs(graph, 0);
    test_tensors outputs = test_run(executor, &inputs);
    char *shape = test_shape_text(&outputs.at[0]);
    ck_assert_str_eq(shape, examples[_i].shape);

    graft_report *report = NULL;
    ck_assert_int_eq(graft_report_create(executor, &report, NULL), GRAFT_OK);
    if (examples[_i].resolved)
        ck_assert_str_eq(test_find_node(report, "y")->attributes, examples[_i].resolved);
    if (examples[_i].flops > 0)
        ck_assert_double_eq(test_find_node(report, "y")->flops, examples[_i].flops);

    graft_report_destroy(report);
    free(shape);
    test_tensors_free(&outputs);
    test_tensors_free(&inputs);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_loop_test(tests, a_node_resolves_as_documented, 0, TEST_COUNT(examples));
}

int main(void) {
    return test_main("resolved nodes", add);
}
