/* Every kernel gives the same bits when it is run part by part, as graft_poll runs it. */
#include "support/support.h"

static const struct {
    const char *op, *inputs, *attrs;
    size_t more_outputs;
} nodes[] = {
    {"conv", "f32[1,4,50,70] f32[6,4,3,3]", "'padding':1", 0},
    {"conv", "f16[1,4,50,70] f16[4,3,3,3]", "'transposed':true,'stride':2", 0},
    {"matmul", "f16[3,70,33] f16[33,300]", "", 0},
    {"matmul", "i32[170,33] i32[33,130]", "", 0},
    {"tanh", "f32[30011]", "", 0},
    {"add", "f32[37,1,53] f32[29,1]", "", 0},
    {"mul", "i32[37,1,53] i32[29,1]", "", 0},
    {"where", "bool[37,1,53] f32[29,1] f32[53]", "", 0},
    {"cast", "f32[30011]", "'to':'f16'", 0},
    {"pool", "f32[2,3,61,67]", "'function':'average','kernel':3", 0},
    {"reduce", "f32[37,29,83]", "'function':'mean','axes':[1]", 0},
    {"argmax", "f32[37,29,83]", "'axis':1", 0},
    {"cumsum", "f32[37,29,53]", "'axis':1", 0},
    {"softmax", "f32[37,29,53]", "'axis':1", 0},
    {"batch_norm", "f32[3,2,5003] f32[2] f32[2] f32[2] f32[2]=1,2", "", 0},
    {"group_norm", "f32[3,4,5003] f32[4] f32[4]", "'groups':2", 0},
    {"layer_norm", "f32[37,29,53] f32[29,1] f32[53]", "", 0},
    {"resize", "f32[1,2,37,29]", "'mode':'cubic','scales':[1,1,1.7,2]", 0},
    {"pad", "f32[37,29,53]", "'mode':'reflect','padding':[1,2,3,3,2,1]", 0},
    {"tile", "f32[37,29,5]", "'repeats':[2,1,3]", 0},
    {"depth_to_space", "f32[1,8,61,67]", "'block':2", 0},
    {"transpose", "f32[37,29,53]", "'perm':[2,0,1]", 0},
    {"concat", "f32[37,29,53] f32[37,3,53]", "'axis':1", 0},
    {"slice", "f32[77,29,53]", "'starts':[70,1],'ends':[0,28],'steps':[-1,1]", 0},
    {"gather", "f32[137,5,53] i64[4]=4,-1,0,2", "'axis':1", 0},
    {"scatter", "f32[137,5,53] i64[3]=4,-1,0 f32[137,3,53]",
     "'axis':1,'slices':true,'reduction':'add'", 0},
    {"quantize", "f32[5003,3] f32[3]=0.1,0.01,0.2", "", 0},
    {"random", "", "'shape':[30011],'distribution':'normal'", 0},
    {"dft", "f32[3,211,1]", "'axis':1", 0},
    {"grid_sample", "f32[2,3,9,9] f32[2,31,29,2]", "", 0},
    {"roi_align", "f32[1,3,9,9] f32[3,4] i64[3]=0,0,0", "'output_height':21,'output_width':19", 0},
    {"top_k", "f32[137,53,9]", "'k':5,'axis':1", 1},
    {"nonzero", "bool[137,53]", "", 1},
    {"non_max_suppression", "f32[2,300,4] f32[2,31,300]", "'max_per_class':40", 1},
    {"recurrent", "f32[99,3,5] f32[2,28,5] f32[2,28,7] - i32[3]=99,0,47",
     "'cell':'lstm','direction':'bidirectional'", 2}};

START_TEST(parts_give_the_whole) {
    graft_runtime *runtime = test_runtime();
    graft_graph *graph = test_node_with_outputs(runtime, nodes[_i].op, nodes[_i].inputs,
                                                nodes[_i].attrs, 1 + nodes[_i].more_outputs);
    test_tensors given = test_random_inputs(graph, 1), split = {0};
    test_tensors whole = test_run_on(graph, "cpu_ref", &given);
    graft_input inputs[TEST_MAX_TENSORS];
    graft_output outputs[TEST_MAX_TENSORS];
    for (size_t i = 0; i < given.count; i++)
        inputs[i] = (graft_input){given.at[i].data, .bytes = given.at[i].bytes};
    for (const test_tensor *like = whole.at; split.count < whole.count; like++) {
        split.at[split.count] = test_tensor_create(like->dtype, like->rank, like->shape);
        outputs[split.count] = (graft_output){split.at[split.count].data, .bytes = like->bytes};
        split.count++;
    }
    graft_executor *executor = test_executor(graph, "cpu_ref");
    ck_assert(!graft_submit(executor, inputs, given.count, outputs, split.count, NULL));
    int pauses = 0;
    graft_status status;
    while ((status = graft_poll(executor, 0, NULL)) == GRAFT_PENDING)
        pauses++;
    ck_assert_msg(status == GRAFT_OK && pauses >= 2, "%s paused %d times", nodes[_i].op, pauses);
    for (size_t i = 0; i < whole.count; i++)
        ck_assert_msg(!memcmp(split.at[i].data, whole.at[i].data, whole.at[i].bytes), "%s",
                      nodes[_i].op);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
    test_tensors_free(&given);
    test_tensors_free(&whole);
    test_tensors_free(&split);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_loop_test(tests, parts_give_the_whole, 0, TEST_COUNT(nodes));
}

int main(void) {
    return test_main("cpu_ref in parts", add);
}
