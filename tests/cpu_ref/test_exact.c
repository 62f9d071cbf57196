/* Results that must be exact: integers, conversions, special values and empty inputs. */
#include "support/support.h"

#define MAX "'9223372036854775807'"
#define MIN "'-9223372036854775808'"

#define BOXES "f32[1,3,4]=0,0,2,2,2,1,0,0,5,5,6,6" /* the first two share half their union */

/* `result` lists the outputs as `inputs` does the inputs. */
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
    {"sign", "f32[4]=-0.5,0,3,'nan'", "", "f32[4]=-1,0,1,'nan'"},
    {"sign", "i64[3]=" MIN ",0,7", "", "i64[3]=-1,0,1"},
    {"is_nan", "f16[3]='nan','inf',1", "", "bool[3]=1,0,0"},
    {"is_inf", "f32[4]='nan','inf','-inf',1", "", "bool[4]=0,1,1,0"},
    {"bit_and", "i32[2]=-1,12 i32[]=10", "", "i32[2]=10,8"},
    {"bit_or", "u8[2]=128,12 u8[]=10", "", "u8[2]=138,14"},
    {"bit_xor", "i8[2]=5,-128 i8[]=-1", "", "i8[2]=-6,127"},
    {"shift_left", "u8[3]=3,3,3 u8[3]=1,7,200", "", "u8[3]=6,128,0"},
    {"shift_left", "i64[3]=1,1,1 i64[3]=63,64,-1", "", "i64[3]=" MIN ",0,0"},
    {"shift_right", "i32[4]=-8,-8,8,8 i32[4]=1,99,2,-1", "", "i32[4]=-4,-1,2,0"},
    {"argmax", "i8[4]=3,-2,-2,5", "'largest':false", "i64[1]=1"},
    {"argmax", "f32[4]=3,-2,-2,5", "'largest':false,'select_last':true", "i64[1]=2"},
    {"argmax", "f32[3]=1,'nan',0", "'largest':false", "i64[1]=1"},
    {"cumsum", "i64[3]='9007199254740993',1,2 i32[]=0", "",
     "i64[3]='9007199254740993','9007199254740994','9007199254740996'"},
    {"cumsum", "f32[2,2]=1,2,3,'inf'", "'axis':1,'exclusive':true,'reverse':true",
     "f32[2,2]=2,0,'inf',0"},
    {"top_k", "f32[5]=1,3,'nan',3,2 i64[1]=3", "", "f32[3]='nan',3,3 i64[3]=2,1,3"},
    {"top_k", "i32[3,2]=2,5,1,5,1,4", "'k':2,'axis':0,'largest':false",
     "i32[2,2]=1,4,1,5 i64[2,2]=1,2,2,0"},
    {"top_k", "f32[2]", "'k':0", "f32[0]= i64[0]="},
    {"nonzero", "f32[2,2]=0,'nan',-0.0,3", "", "i64[2,4]=0,1,0,0,1,1,0,0 i64[1]=2"},
    {"nonzero", "bool[0,2]", "", "i64[2,0]= i64[1]=0"},
    {"non_max_suppression", BOXES " f32[1,2,3]=3,2,1,1,1,0 i64[]=" MAX " f32[]=0.25 f32[]=0", "",
     "i64[6,3]=0,0,0,0,0,2,0,1,0,0,0,0,0,0,0,0,0,0 i64[1]=3"},
    {"non_max_suppression", BOXES " f32[1,1,3]=1,2,0", "'max_per_class':2,'iou_threshold':0.5",
     "i64[2,3]=0,0,1,0,0,0 i64[1]=2"},
    {"non_max_suppression", "f32[1,2,4]=0,0,2,2,2,0,2,2 f32[1,1,2]=1,2",
     "'max_per_class':2,'center_point_box':true", "i64[2,3]=0,0,1,0,0,0 i64[1]=2"},
    {"non_max_suppression", BOXES " f32[1,1,3]", "", "i64[0,3]= i64[1]=0"},
    {"gather_elements", "u8[2,3]=1,2,3,4,5,6 i32[1,4]=-1,0,0,1", "'axis':1", "u8[1,4]=3,1,1,2"},
    {"gather_elements", "u8[2,3]=1,2,3,4,5,6 i64[2,2]=1,0,0,1", "", "u8[2,2]=4,2,1,5"},
    {"scatter", "f32[2,2]=1,2,3,4 i64[2,1]=-1,1 f32[2,1]=7,8", "", "f32[2,2]=1,2,8,4"},
    {"scatter", "i32[2,2]=1,2,3,4 i32[2]=1,1 i32[2,2]=1,2,3,4",
     "'axis':1,'slices':true,'reduction':'add'", "i32[2,2]=1,5,3,11"},
    {"scatter", "f32[2]=2,3 i64[2]=0,0 f32[2]=4,5", "'reduction':'mul'", "f32[2]=40,3"},
    {"scatter", "i8[2]=2,3 i64[2]=0,1 i8[2]=-4,5", "'reduction':'min'", "i8[2]=-4,3"},
    {"scatter", "f32[2]=2,3 i64[2]=0,1 f32[2]='nan',5", "'reduction':'max'", "f32[2]='nan',5"},
    {"quantize", "f32[6]=1,3,-1000,'inf','nan',-3 f32[]=2 u8[]=101", "",
     "u8[6]=101,103,0,255,101,99"},
    {"quantize", "f16[2,2]=1,1,-300,300 f16[2]=0.5,0.25", "'to':'i8'", "i8[2,2]=2,4,-128,127"},
    {"dequantize", "i8[2,3]=-128,1,2,3,4,5 f32[2,2]=1,2,3,4 i8[2,2]=127,0,1,1", "'block':2",
     "f32[2,3]=-255,-126,4,6,9,16"},
    {"dequantize", "i32[2,1]=100000,-7 f16[2]=0.25,2", "'axis':0", "f16[2,1]=24992,-14"},
    {"dequantize", "f16[2]=0.5,'inf'", "", "f32[2]=0.5,'inf'"},
    {"grid_sample", "f32[1,1,2]=1,3 f32[1,5,1]=0,1e30,'nan','inf',-1", "",
     "f32[1,1,5]=2,0,'nan','nan',0.5"},
    {"recurrent", "f32[0,1,1] f32[1,1,1] f32[1,1,1]", "'cell':'rnn'", "f32[0,1,1,1]= f32[1,1,1]=0"},
    {"shape", "f32[2,3,4]", "", "i64[3]=2,3,4"},
    {"shape", "f32[2,3,4]", "'start':-2,'end':-1", "i64[1]=3"},
    {"shape", "f32[2,3,4]", "'start':1,'end':0", "i64[0]="},
};

/* What ONNX Runtime 1.32 gives, for what PyTorch's fixtures cannot spell. */
static const example rounded_examples[] = {
    {"recurrent",
     "f32[3,3,1]=0,1,-0.75,1,-0.5,-0.25,0.75,-0.25,0 f32[2,4,1]=-1,0.5,0,-0.25,0.5,-0.5,0,-0.75 "
     "f32[2,4,1]=-0.25,-0.5,-0.5,0.5,-0.5,0,1,1 "
     "f32[2,8]=0.5,0,-0.5,-0.75,1,0,-0.75,0.25,0.5,0.25,0.75,-1,0,0,-1,0.25 i32[3]=3,2,0 "
     "f32[2,3,1]=0.75,0.25,-0.5,0.75,0,0 f32[2,3,1]=0.5,-0.75,0.75,0.25,0.5,-0.5 "
     "f32[2,3]=0.5,-0.5,-0.75,0.75,0.75,0.75",
     "'cell':'lstm','direction':'bidirectional','clip':0.75",
     "f32[3,2,3,1]=0.03018625,-0.315903,0,-0.2194799,-0.1431169,0,-0.2340285,-0.2522764,0,-0."
     "1608242,0.02021008,0,-0.3307721,0,0,-0.07475483,0,0 "
     "f32[2,3,1]=-0.3307721,-0.2522764,0,-0.2194799,-0.1431169,0 "
     "f32[2,3,1]=-0.5321433,-0.5062529,0,-0.5101866,-0.4169352,0"},
    {"recurrent",
     "f32[2,1,2]=0,-0.5,-1,0.25 f32[1,4,2]=0.5,0.75,-0.5,-0.5,0.25,0.5,1,-0.75 "
     "f32[1,4,1]=0,0.75,-0.25,0.25 f32[1,8]=-1,0.25,0.75,0.75,0.75,0.25,-0.5,0.5",
     "'cell':'lstm','input_forget':true,'gate_activation':'hard_sigmoid','cell_activation':'"
     "softsign','output_activation':'scaled_tanh','alpha':[0.25,0,2],'beta':[0.5,0,0.75]",
     "f32[2,1,1,1]=0.2176032,0.197055 f32[1,1,1]=0.197055 f32[1,1,1]=0.1739376"},
    {"recurrent",
     "f32[2,1,1]=-0.5,0.75 f32[1,6,1]=-0.75,0.75,-0.75,-0.25,-0.25,0.5 "
     "f32[1,6,2]=-0.75,-0.25,-1,-0.5,-0.25,-0.75,0.25,-0.25,0.5,0.25,-0.25,0.75 "
     "f32[1,12]=0.25,0.5,-0.25,0,-0.5,1,-0.5,-0.5,-0.75,-0.5,0.5,0.5 - f32[1,1,2]=-0.75,-0.25",
     "'cell':'gru','direction':'reverse'",
     "f32[2,1,1,2]=-0.298405,0.3914976,-0.4963864,-0.01914541 f32[1,1,2]=-0.298405,0.3914976 "
     "f32[1,1,2]=0,0"},
    {"recurrent",
     "f32[2,1,1]=-0.25,0.25 f32[1,2,1]=0,0.25 f32[1,2,2]=0.75,0.5,-0.25,0 "
     "f32[1,4]=-0.25,-0.75,-0.5,-0.5",
     "'cell':'rnn','cell_activation':'leaky_relu'",
     "f32[2,1,1,2]=-0.0075,-0.013125,-0.007621875,-0.01185625 f32[1,1,2]=-0.007621875,-0.01185625"},
    {"roi_align",
     "f32[2,1,3,3]=-0.25,-0.25,0.25,1,0.5,0.5,0.5,0.25,0.75,0.5,0,-0.75,0,-0.5,-0.75,0,0.5,-0.5 "
     "f32[2,4]=0.5,0,2.5,3,-2,1,1,1.25 i64[2]=1,0",
     "'output_width':2", "f32[2,1,1,2]=0.08333334,-0.3333333,0,0.5117188"},
    {"roi_align",
     "f32[2,1,3,3]=-0.25,-0.25,0.25,1,0.5,0.5,0.5,0.25,0.75,0.5,0,-0.75,0,-0.5,-0.75,0,0.5,-0.5 "
     "f32[2,4]=0.5,0,2.5,3,-2,1,1,1.25 i64[2]=1,0",
     "'output_height':2,'sampling_ratio':2,'spatial_scale':0.5,'mode':'max','coordinates':'output_"
     "half_pixel'",
     "f32[2,1,2,1]=0.203125,0.15625,0.875,0.875"},
};

static test_tensors evaluate(graft_runtime *runtime, const char *op, const char *inputs,
                             const char *attrs, size_t output_count) {
    graft_graph *graph = test_node_with_outputs(runtime, op, inputs, attrs, output_count);
    test_tensors given = test_random_inputs(graph, 0);
    test_tensors outputs = test_run_on(graph, "cpu_ref", &given);
    test_tensors_free(&given);
    graft_graph_destroy(graph);
    return outputs;
}

static void check_example(const example *e, double allowed) {
    graft_runtime *runtime = test_runtime();
    size_t count = 1;
    for (const char *space = e->result; (space = strchr(space, ' ')); space++)
        count++;
    test_tensors actual = evaluate(runtime, e->op, e->inputs, e->attrs, count);
    const char *rest = e->result;
    for (size_t i = 0; i < count; i++) {
        char *result = test_format("%.*s", (int)strcspn(rest, " "), rest);
        test_tensors wanted = evaluate(runtime, "identity", result, "", 1);
        ck_assert_int_eq(actual.at[i].dtype, wanted.at[0].dtype);
        ck_assert_msg(test_error(&actual.at[i], &wanted.at[0]) <= allowed, "%s of %s is not %s",
                      e->op, e->inputs, result);
        if (actual.at[i].dtype == GRAFT_I64)
            ck_assert_mem_eq(actual.at[i].data, wanted.at[0].data, wanted.at[0].bytes);
        rest += strlen(result) + 1;
        free(result);
        test_tensors_free(&wanted);
    }
    test_tensors_free(&actual);
    graft_runtime_destroy(runtime);
}

START_TEST(gives_the_exact_result) {
    check_example(&examples[_i], 0);
}
END_TEST

START_TEST(agrees_with_onnx_runtime) {
    check_example(&rounded_examples[_i], test_tolerance(GRAFT_F32));
}
END_TEST

/* `result` is the message. */
static const example bad_values[] = {
    {"div", "i32[2] i32[2]=1,0", "", "integer division by zero at element 1"},
    {"mod", "u8[2] u8[]=0", "", "integer division by zero at element 0"},
    {"gather", "f32[3] i64[2]=0,3", "", "index 3 is out of range for axis 0 of size 3"},
    {"gather", "f32[2,3] i32[]=-4", "'axis':1", "index -4 is out of range for axis 1 of size 3"},
    {"gather", "f32[3] i64[]=" MIN, "", "index -9223372036854775808 is out of range"},
    {"gather_elements", "f32[3] i64[1]=3", "", "index 3 is out of range for axis 0 of size 3"},
    {"scatter", "f32[3] i64[1]=-4 f32[1]", "", "index -4 is out of range for axis 0 of size 3"},
    {"roi_align", "f32[1,1,2,2] f32[1,4] i64[1]=1", "", "index 1 is out of range for axis 0"},
    {"roi_align", "f32[1,1,2,2] f32[1,4]=0,0,1e9,1 i64[1]=0", "", "needs more than 4096 samples"},
    {"roi_align", "f32[1,1,2,2] f32[1,4]=0,0,'nan',1 i64[1]=0", "", "box 0 is not finite"},
    {"recurrent", "f32[2,1,1] f32[1,1,1] f32[1,1,1] - i32[1]=3", "'cell':'rnn'",
     "length 3 is out of range for 2 steps"},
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
    tcase_add_loop_test(tests, agrees_with_onnx_runtime, 0, TEST_COUNT(rounded_examples));
    tcase_add_loop_test(tests, blames_bad_values_on_the_input, 0, TEST_COUNT(bad_values));
}

int main(void) {
    return test_main("cpu_ref exact", add);
}
