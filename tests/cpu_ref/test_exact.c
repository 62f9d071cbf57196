/* Results that must be exact: integers, conversions, special values and empty inputs. */
#include "support/support.h"

#define MAX "'9223372036854775807'"
#define MIN "'-9223372036854775808'"

typedef struct example {
    const char *op, *inputs, *attrs, *result;
} example;

static const example examples[] = {
    {"add", "i64[2]='9007199254740993'," MAX " i64[]=1", "", "i64[2]='9007199254740994'," MIN},
    {"sub", "u8[2]=3,200 u8[1]=5", "", "u8[2]=254,195"},
    {"mul", "i32[2]=65536,-7 i32[]=65536", "", "i32[2]=0,-458752"},
    {"div", "i64[3]=7,-7," MIN " i64[3]=2,2,-1", "", "i64[3]=3,-3," MIN},
    {"mod", "i64[4]=7,-7,7," MIN " i64[4]=3,3,-3,-1", "", "i64[4]=1,2,-2,0"},
    {"fmod", "i64[4]=7,-7,7," MIN " i64[4]=3,3,-3,-1", "", "i64[4]=1,-1,1,0"},
    {"pow", "i64[5]=3,-1,2,0,-2 i64[5]=39,-3,-1,0,3", "", "i64[5]='4052555153018976267',-1,0,1,-8"},
    {"min", "i32[2]=1,-5 i32[]=0", "", "i32[2]=0,-5"},
    {"max", "f32[3]='nan',1,3 f32[3]=1,'nan',2", "", "f32[3]='nan','nan',3"},
    {"min", "f32[3]='nan',1,3 f32[3]=1,'nan',2", "", "f32[3]='nan','nan',2"},
    {"equal", "i64[2]='9007199254740993',4 i64[2]='9007199254740992',4", "", "bool[2]=0,1"},
    {"less", "u8[3]=1,2,200 u8[]=2", "", "bool[3]=1,0,0"},
    {"greater", "i32[3]=1,2,3 i32[]=2", "", "bool[3]=0,0,1"},
    {"and", "bool[2,1]=0,1 bool[2]=0,1", "", "bool[2,2]=0,0,0,1"},
    {"or", "bool[2,1]=0,1 bool[2]=0,1", "", "bool[2,2]=0,1,1,1"},
    {"not", "bool[2]=0,1", "", "bool[2]=1,0"},
    {"relu", "f32[3]='nan','-inf','inf'", "", "f32[3]='nan',0,'inf'"},
    {"relu", "i64[2]=-1," MAX, "", "i64[2]=0," MAX},
    {"clip", "i64[3]=-4,2," MAX, "'alpha':0", "i64[3]=0,2," MAX},
    {"clip", "f32[3]=-4,'nan',9", "'alpha':3,'beta':1", "f32[3]=1,'nan',1"},
    {"neg", "i64[2]=5," MIN, "", "i64[2]=-5," MIN},
    {"abs", "i32[2]=5,-6", "", "i32[2]=5,6"},
    {"round", "f32[4]=0.5,1.5,2.5,-2.5", "", "f32[4]=0,2,2,-2"},
    {"sigmoid", "f32[2]=-1000,1000", "", "f32[2]=0,1"},
    {"softplus", "f32[2]=-1000,1000", "", "f32[2]=0,1000"},
    {"where", "bool[2,1]=1,0 i64[2]=1," MAX " i64[]=7", "", "i64[2,2]=1," MAX ",7,7"},
    {"cast", "f32[5]=-1.9,1.9,'nan',1e30,'-inf'", "'to':'i64'", "i64[5]=-1,1,0," MAX "," MIN},
    {"cast", "f32[2]=3e9,-3e9", "'to':'i32'", "i32[2]=2147483647,-2147483648"},
    {"cast", "f16[3]=-3,254.5,300", "'to':'u8'", "u8[3]=0,254,255"},
    {"cast", "i32[2]=-1,257", "'to':'u8'", "u8[2]=255,1"},
    {"cast", "i32[2]=0,256", "'to':'bool'", "bool[2]=0,1"},
    {"cast", "f32[3]=0,0.25,'nan'", "'to':'bool'", "bool[3]=0,1,1"},
    {"cast", "f32[2]=2049,70000", "'to':'f16'", "f16[2]=2048,'inf'"},
    {"cast", "bool[2]=0,1", "'to':'f32'", "f32[2]=0,1"},
    {"cast", "u8[1]=9 f16[3]", "", "f16[1]=9"},
    {"cast", "f32[3]=-300,-5.5,300", "'to':'i8'", "i8[3]=-128,-5,127"},
    {"cast", "i8[2]=-128,127", "'to':'i32'", "i32[2]=-128,127"},
    {"add", "i8[2]=-128,127 i8[]=1", "", "i8[2]=-127,-128"},
    {"range", "i8[]=-2 i8[]=-7 i8[]=-2", "", "i8[3]=-2,-4,-6"},
    {"matmul", "i32[1,2]=16777217,46341 i32[2,1]=3,46340", "", "i32[1,1]=-2097193705"},
    {"range", "i64[]=10 i64[]=3 i64[]=-3", "", "i64[3]=10,7,4"},
    {"range", "i64[]=" MIN " i64[]=" MAX " i64[]=" MAX, "",
     "i64[3]=" MIN ",-1,'9223372036854775806'"},
    {"range", "i32[]=1 i32[]=1 i32[]=1", "", "i32[0]="},
    {"range", "u8[]=250 u8[]=255 u8[]=4", "", "u8[2]=250,254"},
    {"range", "f16[]=1 f16[]=2.25 f16[]=0.5", "", "f16[3]=1,1.5,2"},
    {"matmul", "i64[1,2]='9007199254740993',2 i64[2,2]=1,0,0,3 i64[2]=0,1", "",
     "i64[1,2]='9007199254740993',7"},
    {"matmul", "f32[2,0] f32[0,2] f32[2]=1,2", "", "f32[2,2]=1,2,1,2"},
    {"conv", "f32[1,0,2] f32[1,0,1] f32[1]=3", "", "f32[1,1,2]=3,3"},
    {"conv", "f32[1,1,0] f32[1,1,1]=2 f32[1]=3", "'padding':1", "f32[1,1,2]=3,3"},
    {"conv", "f32[1,1,5]=1,2,3,4,5 f32[1,1,2]=1,10", "'dilation':3,'auto_pad':'same_upper'",
     "f32[1,1,5]=30,41,52,3,4"},
    {"conv", "f32[1,1,2]=1,2 f32[1,1,3]=1,10,100",
     "'transposed':true,'stride':2,'auto_pad':'same_lower'", "f32[1,1,4]=10,102,20,200"},
    {"conv", "f32[1,1,2]=1,2 f32[1,1,1]=3 f32[1]=1", "'transposed':true,'stride':2,'output_size':4",
     "f32[1,1,4]=4,1,7,1"},
    {"pool", "u8[1,1,3]=0,200,7", "'function':'max','kernel':2,'padding':[1,0]",
     "u8[1,1,3]=0,200,200"},
    {"pool", "f32[1,1,3]=1,'nan',2", "'function':'max'", "f32[1,1,1]='nan'"},
    {"pool", "f32[1,1,3]=3,6,9",
     "'function':'average','kernel':3,'stride':2,'padding':[0,1],'ceil_mode':true,'count_include_"
     "pad':true",
     "f32[1,1,2]=6,4.5"},
    {"pool", "f32[1,1,3]=2,4,8", "'function':'average','kernel':2,'dilation':2,'padding':1",
     "f32[1,1,3]=4,5,4"},
    {"reduce", "i64[2]='9007199254740993',2", "'function':'sum'", "i64[1]='9007199254740995'"},
    {"reduce", "i32[2]=-4,-3", "'function':'mean'", "i32[1]=-3"},
    {"reduce", "i32[3]=2,-4,3", "'function':'prod'", "i32[1]=-24"},
    {"reduce", "i32[3]=2,-4,3", "'function':'min'", "i32[1]=-4"},
    {"reduce", "i32[2]=3,-4", "'function':'l2'", "i32[1]=5"},
    {"reduce", "bool[2,2]=0,1,0,0", "'function':'max','axes':1,'keep_dims':false", "bool[2]=1,0"},
    {"reduce", "f32[2]=-3,4", "'function':'l2','empty_means_none':true", "f32[2]=3,4"},
    {"reduce", "f32[0]", "'function':'max'", "f32[1]='-inf'"},
    {"reduce", "f32[0]", "'function':'prod'", "f32[1]=1"},
    {"reduce", "i64[0]", "'function':'min'", "i64[1]=" MAX},
    {"reduce", "bool[0]", "'function':'max'", "bool[1]=0"},
    {"reduce", "bool[0]", "'function':'min'", "bool[1]=1"},
    {"argmax", "i32[4]=1,5,5,2", "", "i64[1]=1"},
    {"argmax", "f32[4]=1,5,5,2", "'select_last':true,'keep_dims':false", "i64[]=2"},
    {"argmax", "f32[3]=1,'nan',5", "", "i64[1]=1"},
    {"softmax", "f32[3]=10000,'-inf',10000", "", "f32[3]=0.5,0,0.5"},
    {"resize", "u8[2]=0,255", "'mode':'linear','sizes':4", "u8[4]=0,64,191,255"},
    {"resize", "u8[2]=0,255", "'mode':'cubic','sizes':4", "u8[4]=0,58,197,255"},
    {"resize", "f32[2]='inf',1", "'scales':2", "f32[4]='inf','inf',1,1"},
    {"resize", "f32[4]=1,2,3,4",
     "'sizes':2,'coordinates':'tf_half_pixel_for_nn','rounding':'floor'", "f32[2]=2,4"},
    {"pad", "i64[1]=" MAX, "'padding':[1,0],'value':-2", "i64[2]=-2," MAX},
    {"pad", "f32[0]", "'padding':[1,1],'value':4", "f32[2]=4,4"},
    {"pad", "u8[1]=6", "'padding':[1,1],'mode':'reflect'", "u8[3]=6,6,6"},
    {"slice", "i32[3]=1,2,3", "'starts':1,'ends':[" MAX "]", "i32[2]=2,3"},
    {"slice", "i32[3]=1,2,3", "'starts':[" MAX "],'ends':[" MIN "],'steps':-1", "i32[3]=3,2,1"},
    {"slice", "i32[3]=1,2,3", "'starts':2,'ends':[" MIN "],'steps':[" MIN "]", "i32[1]=3"},
    {"gather", "u8[2,3]=1,2,3,4,5,6 i32[2,1]=-1,0", "'axis':1", "u8[2,2,1]=3,1,6,4"},
    {"gather", "f32[2,2]=1,2,3,4 i64[]=1", "", "f32[2]=3,4"},
    {"shape", "f32[2,3,4]", "", "i64[3]=2,3,4"},
    {"shape", "f32[2,3,4]", "'start':-2,'end':-1", "i64[1]=3"},
    {"shape", "f32[2,3,4]", "'start':1,'end':0", "i64[0]="},
};

static test_tensor evaluate(graft_runtime *runtime, const char *op, const char *inputs,
                            const char *attrs) {
    graft_graph *graph = test_node(runtime, op, inputs, attrs);
    test_tensors given = test_random_inputs(graph, 0);
    test_tensors outputs = test_run_on(graph, "cpu_ref", &given);
    test_tensors_free(&given);
    graft_graph_destroy(graph);
    return outputs.at[0];
}

START_TEST(gives_the_exact_result) {
    const example *e = &examples[_i];
    graft_runtime *runtime = test_runtime();
    test_tensor actual = evaluate(runtime, e->op, e->inputs, e->attrs);
    test_tensor wanted = evaluate(runtime, "identity", e->result, "");
    ck_assert_int_eq(actual.dtype, wanted.dtype);
    ck_assert_msg(test_error(&actual, &wanted) == 0, "%s of %s is not %s", e->op, e->inputs,
                  e->result);
    if (actual.dtype == GRAFT_I64)
        ck_assert_mem_eq(actual.data, wanted.data, wanted.bytes);
    free(actual.data);
    free(wanted.data);
    graft_runtime_destroy(runtime);
}
END_TEST

/* `result` is the message. */
static const example bad_values[] = {
    {"div", "i32[2] i32[2]=1,0", "", "integer division by zero at element 1"},
    {"mod", "u8[2] u8[]=0", "", "integer division by zero at element 0"},
    {"gather", "f32[3] i64[2]=0,3", "", "index 3 is out of range for axis 0 of size 3"},
    {"gather", "f32[2,3] i32[]=-4", "'axis':1", "index -4 is out of range for axis 1 of size 3"},
    {"gather", "f32[3] i64[]=" MIN, "", "index -9223372036854775808 is out of range"},
};

START_TEST(blames_bad_values_on_the_input) {
    const example *e = &bad_values[_i];
    graft_runtime *runtime = test_runtime();
    graft_graph *graph = test_node(runtime, e->op, e->inputs, e->attrs);
    graft_executor *executor = test_executor(graph, "cpu_ref");
    test_tensors inputs = test_random_inputs(graph, 0);
    test_tensors outputs;
    graft_error error;
    ck_assert_int_eq(test_try_run(executor, &inputs, &outputs, &error), GRAFT_INVALID);
    test_assert_contains(error.message, e->result);
    test_tensors_free(&inputs);
    test_tensors_free(&outputs);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_loop_test(tests, gives_the_exact_result, 0, TEST_COUNT(examples));
    tcase_add_loop_test(tests, blames_bad_values_on_the_input, 0, TEST_COUNT(bad_values));
}

int main(void) {
    return test_main("cpu_ref exact", add);
}
