/* Every way in which a node can be invalid, and what it is told. */
#include "support/support.h"

#define IMAGE "f32[1,4,8,8]"
#define CONV IMAGE " f32[6,4,3,3]"
#define DECONV IMAGE " f32[4,6,3,3]"
#define TRANSPOSED "'transposed':true,"
#define MAX "'9223372036854775807'"

static const struct {
    const char *op, *inputs, *attrs, *message;
} refusals[] = {
    {"conv", "u8[1,1,1] u8[1,1,1]", "", "the input is u8, but must be f32 or f16"},
    {"conv", IMAGE " f16[6,4,3,3]", "", "input 1 is f16, but input 0 is f32"},
    {"conv", "f32[4,8] f32[6,8]", "", "the input has shape [4, 8], but must have 3 to 5 axes"},
    {"conv", IMAGE " f32[6,4,3]", "", "weights has shape [6, 4, 3], but must have 4 axes"},
    {"conv", CONV, "'stride':0", "stride is 0, but must be at least 1"},
    {"conv", CONV, "'dilation':[1,-2]", "dilation holds -2, but must be at least 1"},
    {"conv", CONV, "'padding':-1", "padding is -1, but must be at least 0"},
    {"conv", CONV, "'padding':4294967296", "padding is 4294967296, but must be at most 2147483647"},
    {"conv", CONV, "'stride':[1,1,1,1]",
     "stride is [1, 1, 1, 1], but the input has 2 spatial axes"},
    {"conv", CONV, "'padding':[1,2,3,4,5,6,7,8,9]",
     "padding is [1, 2, 3, 4, 5, 6, 7, 8, ...], but"},
    {"conv", CONV, "'padding':1,'auto_pad':'same_upper'",
     "padding is [1], but auto_pad is same_upper"},
    {"conv", CONV, "'dilation':2147483647,'auto_pad':'same_lower'",
     "would need 4294967294 of padding"},
    {"conv", CONV, "'groups':0", "groups is 0, but must be at least 1"},
    {"conv", CONV, "'groups':3", "groups is 3, which does not divide the 4 input channels"},
    {"conv", IMAGE " f32[6,1,3,3]", "'groups':4", "does not divide the 6 output channels"},
    {"conv", CONV, "'groups':2",
     "with groups 2 take 8 channels, but the input has shape [1, 4, 8, 8]"},
    {"conv", CONV " f32[4]", "", "bias has shape [4], but must be [6]"},
    {"conv", IMAGE " f32[6,4,0,3]", "", "weights of shape [6, 4, 0, 3] have an empty kernel"},
    {"conv", CONV, "'dilation':[1,4]", "spans 9 on spatial axis 1, but the padded input has 8"},
    {"conv", CONV, "'output_padding':1",
     "output_padding is [1], but the convolution is not transposed"},
    {"conv", CONV, "'output_size':6", "output_size is [6], but the convolution is not transposed"},
    {"conv", DECONV, TRANSPOSED "'stride':2,'output_padding':2",
     "output_padding comes to 2 on spatial axis 0, but must be below the stride (2)"},
    {"conv", DECONV, TRANSPOSED "'output_size':[10,12]",
     "output_padding comes to 2 on spatial axis 1"},
    {"conv", DECONV, TRANSPOSED "'padding':5", "removes 10 from spatial axis 0, which has only 10"},
    {"conv", DECONV, TRANSPOSED "'stride':2147483647", "the output would be too large"},
    {"conv", "f32[1,1,0] f32[1,1,3]", "'transposed':true", "spatial axis 0 of the input is empty"},
    {"pool", "u8[1,1,4]", "'function':'average'", "the input is u8, but must be f32 or f16"},
    {"pool", "i32[1,1,4]", "'function':'max'", "the input is i32, but must be f32, f16 or u8"},
    {"pool", "f32[1,1,0]", "'function':'max'", "spatial axis 0 of the input is empty"},
    {"pool", IMAGE, "'function':'max','kernel':0", "kernel is 0, but must be at least 1"},
    {"pool", IMAGE, "'function':'max','kernel':2,'padding':[0,2]",
     "must be below the kernel's span of 2 on spatial axis 1"},
    {"matmul", "f32[] f32[2]", "", "a has shape [], but must have 1 to 8 axes"},
    {"matmul", "f32[2,3] f32[4,5]", "",
     "[2, 3] and [4, 5] do not multiply: 3 columns against 4 rows"},
    {"matmul", "f32[2,1,3] f32[4,3,5]", "",
     "leading axes of [2, 1, 3] and [4, 3, 5] do not broadcast"},
    {"matmul", "f32[2,3] f32[3]", "'transpose_b':true", "transpose_b needs two axes"},
    {"matmul", "f32[1,3] f32[3,5] f32[2,5]", "",
     "bias has shape [2, 5], which does not broadcast to [1, 5]"},
    {"sigmoid", "i64[2]", "", "the input is i64, but must be f32 or f16"},
    {"not", "f32[2]", "", "the input is f32, but must be bool"},
    {"relu", "f32[2]", "'alpha':0.5", "alpha is 0.5, but relu has no alpha"},
    {"clip", "f32[2]", "'beta':'nan'", "beta is NaN"},
    {"add", "f32[2,3] f32[2]", "", "shapes [2, 3] and [2] do not broadcast"},
    {"where", "u8[2] f32[2] f32[2]", "", "condition is u8, but must be bool"},
    {"where", "bool[2] f32[2] i32[2]", "", "input 2 is i32, but input 1 is f32"},
    {"cast", "f32[2]", "", "give either the attribute to or a second input"},
    {"cast", "f32[2] u8[1]", "'to':'f32'", "give either the attribute to or a second input"},
    {"reduce", "bool[2]", "'function':'sum'",
     "the input is bool, but must be f32, f16, u8, i32, i64 or i8"},
    {"reduce", IMAGE, "'function':'sum','axes':4", "axes names axis 4, but the rank is 4"},
    {"reduce", IMAGE, "'function':'sum','axes':[3,-1]",
     "axes is [3, -1], which names axis 3 twice"},
    {"argmax", "f32[0,2]", "", "axis 0 of shape [0, 2] is empty"},
    {"softmax", "f32[2]", "'axis':-2", "axis is -2, but the input has shape [2]"},
    {"batch_norm", IMAGE " f32[4] f32[4] f32[4] f32[1,4]", "",
     "variance has shape [1, 4], but must be [4]"},
    {"group_norm", IMAGE, "'groups':3", "groups is 3, which does not divide the 4 channels"},
    {"group_norm", IMAGE, "'epsilon':-1", "epsilon is -1, but must be finite and not negative"},
    {"layer_norm", IMAGE " - f32[4]", "",
     "bias has shape [4], which does not broadcast to [1, 4, 8, 8]"},
    {"resize", IMAGE, "", "give either scales or sizes"},
    {"resize", "f32[2]", "'scales':2,'sizes':4", "give either scales or sizes"},
    {"resize", IMAGE, "'scales':[2,2]", "scales has length 2, but must have length 4"},
    {"resize", "f32[2]", "'scales':0", "scales holds 0, but must be finite and above 0"},
    {"resize", "f32[2]", "'scales':1e300", "the output would be too large"},
    {"resize", "f32[2]", "'sizes':-1", "sizes is -1, but must be at least 0"},
    {"resize", "f32[0]", "'sizes':3", "sizes asks for 3 on axis 0, where the input is empty"},
    {"resize", "f32[2]", "'sizes':3,'mode':'cubic','cubic_a':'inf'",
     "cubic_a is inf, but must be finite"},
    {"resize", "f32[2]", "'sizes':3,'coordinates':'tf_crop_and_resize','roi':[0,'inf']",
     "roi holds inf, but must be finite"},
    {"pad", IMAGE, "'padding':[1,1]", "padding has length 2, but must have length 8"},
    {"pad", "f32[3]", "'padding':[-2,-2]", "padding crops 4 from axis 0, which has only 3"},
    {"pad", "f32[3]", "'padding':[-3,1],'mode':'edge'",
     "mode is edge, but axis 0 has nothing to pad from"},
    {"depth_to_space", IMAGE, "'block':4",
     "block is 4, but 16 does not divide axis 1 of [1, 4, 8, 8]"},
    {"space_to_depth", IMAGE, "'block':3",
     "block is 3, but 3 does not divide axis 2 of [1, 4, 8, 8]"},
    {"transpose", IMAGE, "'perm':[0,1]", "perm has length 2, but must have length 4"},
    {"transpose", "f32[2,2]", "'perm':[1,1]", "perm is [1, 1], which names axis 1 twice"},
    {"concat", "f32[2,3] f32[2,4]", "'axis':0",
     "input 1 has shape [2, 4] and input 0 has [2, 3], but only axis 0 may differ"},
    {"slice", "f32[3]", "'starts':[0,0],'ends':[1,1]",
     "starts is [0, 0], but the input has shape [3]"},
    {"slice", IMAGE, "'starts':[0,0],'ends':1", "ends has length 1, but must have length 2"},
    {"slice", IMAGE, "'starts':0,'ends':1,'steps':0", "steps is [0], but must not hold 0"},
    {"gather", "f32[3] f32[1]", "", "indices is f32, but must be i32 or i64"},
    {"gather", "f32[1,1,1,1,1] i32[1,1,1,1,1]", "",
     "the output would have 9 axes, but the most is 8"},
    {"tile", "f32[3]", "'repeats':-1", "repeats is -1, but must be at least 0"},
    {"tile", "f32[3,3,3]", "'repeats':[" MAX "," MAX ",0]", "the output would be too large"},
    {"expand", "f32[3]", "'shape':[2]",
     "shape is [2], which does not broadcast with the input's [3]"},
    {"expand", "f32[1]", "'shape':[1,1,1,1,1,1,1,1,1]", "shape has 9 axes, but the most is 8"},
    {"range", "i64[]=0 i64[]=4 i64[]=0", "", "step is 0"},
    {"range", "f32[]=0 f32[]='inf' f32[]=1", "", "cannot count from 0 to inf in steps of 1"},
    {"range", "i64[2]=0,1 i64[]=4 i64[]=1", "", "start has shape [2], but must be a single number"},
    {"range", "i64[]=0 i64[]=" MAX " i64[]=1", "", "the output would be too large"},
    {"reshape", "f32[6]", "'shape':[4,-1]",
     "shape is [4, -1], which does not fit the 6 elements of [6]"},
    {"reshape", "f32[6]", "'shape':[-1,-1]", "shape is [-1, -1], but only one size may be -1"},
    {"reshape", "f32[6]", "'shape':[6,0]", "shape is [6, 0], but [6] has no axis 1 to copy"},
    {"reshape", "f32[0]", "'shape':[0,-1],'allow_zero':true", "does not fit the 0 elements"},
    {"reshape", "f32[6]", "'shape':[-2,-3]", "shape holds -2, but must be at least -1"},
    {"recurrent", "f32[5,2,3] f32[1,12,3] f32[1,12,4]", "'cell':'lstm'",
     "w has shape [1, 12, 3], but must be [1, 16, 3]"},
    {"recurrent", "f32[5,2,3] f32[1,4,3] f32[1,4,4] - - - f32[1,2,4]", "'cell':'rnn'",
     "only an lstm takes c0"},
    {"recurrent", "f32[5,2,3] f32[1,4,3] f32[1,4,4]", "'cell':'rnn','alpha':1",
     "alpha has length 1, but must have length 3"},
    {"dft", "f32[8,3]", "", "its last axis must be 1 (real) or 2 (complex)"},
    {"dft", "f32[8,2]", "'axis':1", "axis is the last"},
    {"grid_sample", IMAGE " f32[1,4,4,3]", "",
     "grid has shape [1, 4, 4, 3], but must be [1, 4, 4, 2]"},
    {"roi_align", IMAGE " f32[2,5] i64[2]", "", "boxes has shape [2, 5], but must be [2, 4]"},
    {"gather_elements", "f32[2,3] i64[2,4]", "", "on axis 1 is larger than the input's [2, 3]"},
    {"scatter", "f32[2,3] i64[4] f32[4]", "'slices':true",
     "updates has shape [4], but must be [4, 3]"},
    {"top_k", "f32[3]", "'k':4", "k is 4, but must be at most 3"},
    {"non_max_suppression", "f32[1,3,4] f32[1,1,3]", "'iou_threshold':2", "must be in 0..1"},
    {"quantize", "f32[2,3] f32[2]", "", "scale has shape [2], but must be [3]"},
    {"quantize", "f32[2,3] f32[] i8[]", "'to':'u8'", "zero_point is i8, but must be u8"},
    {"dequantize", "i8[2,5] f32[2,2]", "'block':2", "scale has shape [2, 2], but must be [2, 3]"},
    {"random", "", "'mean':3", "the uniform distribution has no mean"},
    {"flatten", "f32[6]", "'axis':2", "axis is 2, but the input has shape [6]"},
    {"squeeze", IMAGE, "'axes':1", "axis 1 of [1, 4, 8, 8] does not have size 1"},
    {"unsqueeze", IMAGE, "'axes':[0,1,2,3,4]", "the output would have 9 axes, but the most is 8"},
};

START_TEST(an_invalid_node_is_told_why) {
    graft_runtime *runtime = test_runtime();
    graft_graph *graph = NULL;
    graft_executor *executor = NULL;
    graft_error error = {""};
    char *json = test_node_json(refusals[_i].op, refusals[_i].inputs, refusals[_i].attrs);
    graft_status status = test_try_graph(runtime, &graph, &error, "%s", json);
    if (status == GRAFT_OK)
        status = graft_executor_create(graph, NULL, &executor, &error);
    test_assert_contains(error.message, refusals[_i].message);
    ck_assert_int_eq(status, GRAFT_INVALID);
    free(json);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_loop_test(tests, an_invalid_node_is_told_why, 0, TEST_COUNT(refusals));
}

int main(void) {
    return test_main("op refusals", add);
}
