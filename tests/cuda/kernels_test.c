/* Each of cuda_native's kernels is chosen where it should be, and agrees with cpu_ref: in both
 * types and both layouts, on old and new GPUs, and whatever the order of the threads. */
#include "fixture.h"

#include <ctype.h>
#include <math.h>

/* In `inputs` and `kernel`, @ is the type. */
typedef struct node_case {
    const char *op, *inputs, *attrs;
    const char *kernel; /* part of the step's name */
} node_case;

#define UP "'transposed':true,"

static const node_case cases[] = {
    /* Implicit GEMM: each tile, ragged edges, and sums longer than the pipeline. */
    {"conv", "@[1,32,15,17] @[120,32,3,3] @[120]", "'padding':1", "gemm_@"},
    {"conv", "@[2,16,11,11] @[61,16,3,2]", "'padding':[1,0,1,1]", "x64"},
    {"conv", "@[1,24,9,13] @[56,24,3,3] @[56]", "'stride':2,'dilation':[1,2]", "gemm_@_64x64"},
    {"conv", "@[1,16,250] @[12,16,5] @[12]", "'dilation':9,'padding':18", "gemm_@_128x16"},
    {"conv", "@[2,16,4,5,6] @[16,8,2,3,3]", "'groups':2,'padding':2,'dilation':2", "gemm_@"},
    /* Bounds that fill their word, that need no test, and that do not fit. */
    {"conv", "@[1,8,3,2,3] @[5,8,9,9,9]", "'padding':4", "gemm_@"},
    {"conv", "@[1,2,130,131] @[5,2,129,129]", "", "gemm_@"},
    {"conv", "@[1,2,3,2] @[5,2,129,129]", "'padding':64", "conv_general"},
    /* Channels that do not fill 16 bytes are gathered one by one. */
    {"conv", "@[1,3,20,21] @[32,3,7,7] @[32]", "'stride':2,'padding':3", "gemm_@"},
    {"conv", "@[2,15,6,7] @[21,5,3,3] @[21]", "'groups':3,'padding':1", "gemm_@"},
    /* Phases with different taps, with none, and with a stride that shares a factor with the
     * dilation. */
    {"conv", "@[1,32,5,6] @[32,24,3,3]", UP "'groups':2,'stride':2,'padding':1,'output_padding':1",
     "gemm_@"},
    {"conv", "@[1,8,4,3] @[8,9,2,1] @[9]", UP "'stride':[3,5],'output_padding':[2,4]", "gemm_@"},
    {"conv", "@[2,8,9] @[8,8,7] @[8]", UP "'stride':6,'dilation':4,'padding':[5,2]", "gemm_@"},
    {"conv", "@[1,8,3,2,3] @[8,8,4,3,2]", UP "'stride':[2,5,1],'dilation':[1,3,2]", "gemm_@"},
    /* Few channels. */
    {"conv", "@[2,32,9,10] @[3,32,5,5] @[3]", "'padding':2", "+conv_sum_taps"},
    {"conv", "@[1,14,7,9] @[14,1,9,9] @[1]", UP "'stride':2,'padding':4,'output_padding':1",
     "+conv_sum_taps"},
    {"conv", "@[2,24,9,8] @[24,1,3,5] @[24]", "'groups':24,'stride':[2,1],'padding':2",
     "depthwise_@"},
    {"conv", "@[1,16,30] @[16,1,16]", UP "'groups':16,'stride':3,'padding':4", "depthwise_@"},
    {"conv", "@[1,11,3,4,5] @[11,1,2,3,4]", UP "'groups':11,'stride':2,'dilation':3",
     "depthwise_@"},
    {"conv", "@[2,6,7,8] @[18,1,3,3] @[18]", "'groups':6,'padding':1", "conv_general"},
    {"conv", "@[1,6,3,4,5] @[6,3,2,3,2]", UP "'groups':3,'stride':2,'dilation':2", "conv_general"},

    {"matmul", "@[1,200] @[130,200] @[130]", "'transpose_b':true", "gemm_@_128x16"},
    {"matmul", "@[3,20,40] @[40,33] @[20,1]", "", "gemm_@"},
    {"matmul", "@[2,1,19,5] @[3,19,30] @[3,1,30]", "'transpose_a':true", "gemm_@"},
    {"matmul", "@[24] @[2,24,9]", "", "gemm_@"},

    {"gelu", "@[2,9,5,7]", "", "elementwise"},
    {"sub", "@[2,16,1,3] @[2,16,5,3]", "", "elementwise"},
    {"prelu", "@[2,12,5,4] @[12,1,1]", "", "elementwise"},
    {"mul", "@[2,1,3,1,2,1] @[1,3,1,2,1,9]", "", "elementwise"},
    {"batch_norm", "@[2,3,10] @[3] @[3] @[3] @[3]=1,0.5,2", "", "elementwise"},
    {"cast", "@[2,3,10]", "'to':'u8'", "scalar"},
    {"less", "@[2,9,5] @[9,1]", "", "scalar"},
    {"mod", "@[2,9,5] @[5]", "", "scalar"},

    {"pool", "@[2,16,9,8]", "'function':'max','kernel':3,'stride':2,'padding':1", "pool"},
    {"pool", "@[1,5,4,6,7]",
     "'function':'average','kernel':3,'stride':2,'padding':1,'ceil_mode':true,"
     "'count_include_pad':true",
     "pool"},
    {"pool", "@[2,20,31,33]", "'function':'average'", "reduce"},
    {"reduce", "@[2,3,9000]", "'function':'l2','axes':[0,2]", "reduce"},
    {"reduce", "@[3,10,4,5]", "'function':'min','axes':[1,3],'keep_dims':false", "reduce"},
    {"argmax", "@[2,300,3]", "'axis':1,'select_last':true", "reduce"},
    {"softmax", "@[2,7,300]", "", "reduce+elementwise"},
    {"softmax", "@[2,19,4,5]", "'axis':1,'log':true", "reduce+elementwise"},
    {"group_norm", "@[1,16,50,51] @[16] @[16]", "", "reduce+elementwise"},
    {"group_norm", "@[2,12,7,3] - @[12]", "'groups':3", "reduce+elementwise"},
    {"layer_norm", "@[3,4,6,10] @[1,10] @[6,10]", "'axis':2", "reduce+elementwise"},

    {"resize", "@[2,16,5,7]", "'scales':[1,1,2,1.5]", "resize"},
    {"resize", "@[1,9,5,7]", "'mode':'linear','sizes':[1,9,12,4]", "resize"},
    {"resize", "@[1,5,6,3]", "'mode':'cubic','scales':[1,2,2,1],'exclude_outside':true", "resize"},
    {"pad", "@[1,8,4,5]", "'mode':'reflect','padding':[0,0,3,9,0,0,2,-1]", "move"},
    {"pad", "@[2,8,4]", "'value':1.5,'padding':[1,0,-1,0,0,2]", "move"},
    {"depth_to_space", "@[2,18,3,4]", "'block':3,'order':'crd'", "move"},
    {"space_to_depth", "@[2,8,4,6]", "'block':2,'order':'dcr'", "move"},
    {"transpose", "@[2,8,4,6]", "'perm':[0,2,3,1]", "move"},
    {"concat", "@[2,8,3,4] @[2,3,3,4] @[2,16,3,4]", "'axis':1", "move"},
    {"slice", "@[2,16,9]", "'starts':[8,7],'ends':[16,0],'axes':[1,2],'steps':[1,-2]", "move"},
    {"gather", "@[2,9,16] i64[2,2]=8,-9,0,-1", "'axis':1", "move"},
    {"gather", "@[2,3,5] i32[]=-2", "'axis':2", "move"},
    {"tile", "@[2,3,4]", "'repeats':[2,1,3]", "move"},
    {"expand", "@[1,8,1,3]", "'shape':[2,8,4,3]", "move"},
};

/* In f16, with constant weights. */
static const node_case halo_cases[] = {
    {"conv", "@[2,32,15,31] @[32,32,3,3] @[32]", "'padding':1", "halo_f16_32"},
    {"conv", "@[1,12,17,30] @[12,12,3,3] @[12]", "'padding':[1,0,2,1]", "halo_f16_16"},
    {"conv", "@[1,24,9,20] @[3,24,5,5] @[3]", "'padding':2", "halo_f16_8"},
    {"conv", "@[1,3,40,45] @[70,3,7,7] @[70]", "'stride':2,'padding':3", "halo_f16_32"},
    {"conv", "@[1,1,20,20] @[20,1,1,1]", "", "halo_f16_32"},
    {"conv", "@[2,16,300] @[12,16,5] @[12]", "'dilation':9,'padding':18", "halo_f16_16"},
    {"conv", "@[1,32,6,7,8] @[18,16,3,3,3]", "'groups':2,'padding':1,'dilation':[1,1,2]",
     "halo_f16_16"},
    {"conv", "@[1,15,9,14] @[21,5,3,2] @[21]", "'groups':3,'padding':1", "halo_f16_8"},
    {"conv", "@[1,32,9,18] @[32,24,3,3] @[48]",
     UP "'groups':2,'stride':2,'padding':1,'output_padding':1", "halo_f16_32"},
    {"conv", "@[2,8,150] @[8,8,7] @[8]", UP "'stride':6,'dilation':4,'padding':[5,2]",
     "halo_f16_8"},
    {"conv", "@[1,8,4,5,6] @[8,9,4,3,2]", UP "'stride':[2,5,1],'dilation':[1,3,2]", "halo_f16_16"},
    /* Too many channels, a tile that would hold mostly unread pixels, and boxes mostly empty. */
    {"conv", "@[1,40,9,9] @[8,40,3,3]", "", "gemm_f16"},
    {"conv", "@[1,16,40,40] @[16,16,3,3]", "'dilation':19", "gemm_f16"},
    {"conv", "@[9,16,3,3] @[16,16,3,3]", "'padding':1", "gemm_f16"},
};

/* In f16, with a plain input and weights that change. */
static const node_case unpacked_cases[] = {
    {"conv", "@[3,200,6,8] @[200,24,3,3] @[24]", UP "'stride':2,'padding':1,'output_padding':1",
     "gemm_f16_tn+conv_sum_taps"},
    {"conv", "@[1,60,24] @[60,6,4]", UP "'groups':3,'stride':3,'dilation':2",
     "gemm_f16_tn+conv_sum_taps"},
};

/* With many multiprocessors to fill, a long sum over few outputs is split. */
static const node_case split_cases[] = {
    {"conv", "@[1,256,4,4] @[24,256,3,3] @[24]", "'padding':1", "+elementwise"},
    {"conv", "@[1,1024,3] @[1024,8,5]", UP "'groups':2,'stride':2", "+elementwise"},
    {"matmul", "@[2,3,3001] @[2,3001,20] @[20]", "", "+elementwise"},
};

/* A grid has at most 65,535 blocks along y and z, so no axis of a tensor may be mapped to those. */
static const node_case long_cases[] = {
    {"conv", "@[66000,1,2] @[1,1,2]", "", "depthwise"},
    {"conv", "@[1,66000,1] @[66000,2,1]", UP "'groups':66000", "conv_general"},
    {"conv", "@[1,2,66000,1] @[2,2,1,1]", "", "gemm"},
    {"softmax", "@[66000,2]", "", "reduce"},
    {"transpose", "@[66000,2]", "", "move"},
};

typedef struct case_setup {
    const char *dtype;
    int capability;
    emulator_order order;
    bool channels_last, constant_weights;
} case_setup;

static const case_setup setups[] = {
    {"f16", 90, EMULATOR_FORWARD, false, false}, {"f32", 120, EMULATOR_REVERSE, false, true},
    {"f16", 86, EMULATOR_REVERSE, true, true},   {"f32", 90, EMULATOR_SHUFFLED, true, false},
    {"f16", 75, EMULATOR_SHUFFLED, true, false}, {"f32", 75, EMULATOR_FORWARD, true, true}};

/* Frees `text`. */
static char *replaced(char *text, const char *old, const char *replacement) {
    char *result = test_format("%s", "");
    const char *rest = text;
    for (const char *at; (at = strstr(rest, old)); rest = at + strlen(old))
        test_append(&result, "%.*s%s", (int)(at - rest), rest, replacement);
    test_append(&result, "%s", rest);
    free(text);
    return result;
}

static char *typed(const char *text, const char *dtype) {
    return replaced(test_format("%s", text), "@", dtype);
}

/* Puts a depthwise convolution before the node and a concatenation after it, so that its input has
 * its channels last, and its output may. */
static char *between_neighbours(char *json, const char *inputs, const char *dtype) {
    const char *shape = strchr(inputs, '[');
    int rank = 1;
    for (const char *at = shape; *at != ']'; at++)
        rank += *at == ',';
    if (rank < 3 || rank > 5)
        return json;
    long channels = strtol(strchr(shape, ',') + 1, NULL, 10);
    char *weights = test_format(",{'name':'w','dtype':'%s','shape':[%ld,1%.*s]}],'constants'",
                                dtype, channels, 2 * (rank - 2), ",1,1,1");
    char *nodes = test_format("'nodes':[{'op':'conv','inputs':['x0','w'],'outputs':['x'],'attrs':{"
                              "'groups':%ld}},{'op':'concat','inputs':['y','y'],'outputs':['z'],"
                              "'attrs':{'axis':0}},",
                              channels);
    json = replaced(json, "'inputs':['x0'", "'inputs':['x'");
    json = replaced(json, "'outputs':['y']}", "'outputs':['z']}");
    json = replaced(json, "],'constants'", weights);
    json = replaced(json, "'nodes':[", nodes);
    free(weights);
    free(nodes);
    return json;
}

static void check_case(graft_runtime *runtime, const node_case *test, case_setup setup) {
    const char *dtype = setup.dtype;
    char *inputs = typed(test->inputs, dtype), *kernel = typed(test->kernel, dtype);
    char *what = test_format("%s %s {%s}", test->op, inputs, test->attrs);
    char *json = test_node_json(test->op, inputs, test->attrs);
    if (setup.channels_last)
        json = between_neighbours(json, inputs, dtype);
    graft_graph *graph = test_graph(runtime, "%s", json);
    test_tensors values = test_random_inputs(graph, setup.capability);
    graft_executor *executor = test_executor_fixing(graph, "cuda_native", &values,
                                                    setup.constant_weights ? 1 : values.count);
    test_tensors results = test_run(executor, &values);

    graft_report *report = NULL;
    ck_assert_int_eq(graft_report_create(executor, &report, NULL), GRAFT_OK);
    const char *chosen = test_find_node(report, "y")->kernel;
    bool fused = setup.channels_last && strcmp(kernel, "elementwise") == 0 && !*chosen;
    ck_assert_msg(fused || strstr(chosen, kernel), "%s ran as '%s', not %s", what, chosen, kernel);
    double error = error_of(graph, &values, &results);
    ck_assert_msg(error <= test_tolerance(values.at[0].dtype), "%s on %s is off by %g", what,
                  chosen, error);

    graft_report_destroy(report);
    test_tensors_free(&values);
    test_tensors_free(&results);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    free(inputs), free(kernel), free(what), free(json);
}

static void check_cases(const node_case *all, int count, case_setup setup, int multiprocessors) {
    emulator_setup()->capability = setup.capability;
    emulator_setup()->order = setup.order;
    emulator_setup()->multiprocessors = multiprocessors;
    graft_runtime *runtime = test_runtime();
    for (int i = 0; i < count; i++)
        check_case(runtime, &all[i], setup);
    graft_runtime_destroy(runtime);
    assert_device_is_clean();
}

START_TEST(each_kernel_is_chosen_and_right) {
    emulator_setup()->broken = "halo"; /* which would take most of the small convolutions */
    check_cases(cases, TEST_COUNT(cases), setups[_i], 2);
}
END_TEST

START_TEST(few_channels_take_a_halo_tile) {
    static const case_setup with_constants[] = {{"f16", 90, EMULATOR_FORWARD, false, true},
                                                {"f16", 86, EMULATOR_REVERSE, true, true},
                                                {"f16", 75, EMULATOR_SHUFFLED, true, true}};
    check_cases(halo_cases, TEST_COUNT(halo_cases), with_constants[_i], 2);
}
END_TEST

START_TEST(changing_weights_are_read_as_they_lie) {
    case_setup setup = {"f16", _i ? 89 : 90, EMULATOR_SHUFFLED, false, false};
    check_cases(unpacked_cases, TEST_COUNT(unpacked_cases), setup, 2);
}
END_TEST

/* The widest tile would have a GeForce's multiprocessor to itself. */
START_TEST(a_multiprocessor_holds_two_tiles) {
    static const struct {
        int capability;
        const char *widest;
    } gpus[] = {{80, "gemm_f16_128x128"},
                {90, "gemm_f16_128x128"},
                {86, "gemm_f16_128x64"},
                {120, "gemm_f16_128x64"},
                {75, "gemm_f16_64x64"}};
    const node_case tiles[] = {
        {"conv", "@[1,72,250] @[250,72,3] @[250]", "'padding':1", gpus[_i].widest},
        {"conv", "@[1,72,250] @[30,72,3] @[30]", "'padding':1", "gemm_f16_128x32"}};
    case_setup setup = {"f16", gpus[_i].capability, EMULATOR_REVERSE, true, true};
    check_cases(tiles, TEST_COUNT(tiles), setup, 1);
}
END_TEST

/* Neither padded channels nor a missing last term may multiply an infinity by zero. */
START_TEST(an_infinity_reaches_only_the_outputs_that_read_it) {
    graft_runtime *runtime = test_runtime();
    graft_graph *graph = test_node(runtime, "conv", "f16[1,3,12,12] f16[5,3,3,3]", "'padding':1");
    test_tensors inputs = test_random_inputs(graph, 1);
    test_set(&inputs.at[0], 65, INFINITY);
    graft_executor *executor = test_executor_fixing(graph, "cuda_native", &inputs, _i ? 1 : 2);
    test_tensors results = test_run(executor, &inputs);
    ck_assert_double_le(error_of(graph, &inputs, &results), test_tolerance(GRAFT_F16));
    test_tensors_free(&inputs);
    test_tensors_free(&results);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

START_TEST(small_images_split_the_sum) {
    check_cases(split_cases, TEST_COUNT(split_cases), setups[_i], 132);
}
END_TEST

START_TEST(axes_may_be_longer_than_a_grid) {
    check_cases(long_cases, TEST_COUNT(long_cases), setups[0], 132);
}
END_TEST

/* ---- Masks and indices ---- */

#define I64_EDGES "i64[7,1]=0,1,-1,3,-7,9007199254740992,-9223372036854775808"
#define I32_DIVISORS "i32[6]=1,-1,3,-7,2147483647,-2147483648"

/* Each list of values is the graph's input, so that nothing is folded. */
static const struct {
    const char *op, *inputs, *attrs;
} exact_cases[] = {
    {"add", I64_EDGES " i64[2]=-1,4611686018427387904", ""},
    {"sub", "u8[5,9] u8[9]", ""},
    {"mul", "i32[6,1]=0,-1,65536,46341,2147483647,-2147483648 " I32_DIVISORS, ""},
    {"div", I64_EDGES " i64[4]=1,-1,2,-3", ""},
    {"div", "i32[3,1]=-2147483648,7,-7 " I32_DIVISORS, ""},
    {"mod", I64_EDGES " i64[4]=1,-1,2,-3", ""},
    {"fmod", "i32[9,1] " I32_DIVISORS, ""},
    {"pow", "i32[5,1]=1,-1,2,-3,10 i32[6]=0,1,5,40,-1,-2", ""},
    {"min", "i64[4,9] i64[4,1]", ""},
    {"max", "u8[4,9] u8[9]", ""},
    {"equal", I64_EDGES " i64[3]=0,-7,4294967296", ""},
    {"equal", "bool[4,9] bool[9]", ""},
    {"equal", "f16[3,1]=0,1.5,-2 f16[3]=-0.0,1.5,2", ""},
    {"greater", "i32[4,9] i32[9]", ""},
    {"and", "bool[4,1,3] bool[9,3]", ""},
    {"or", "bool[4,9] bool[9]", ""},
    {"not", "bool[300]", ""},
    {"neg", I64_EDGES, ""},
    {"abs", I32_DIVISORS, ""},
    {"relu", I64_EDGES, ""},
    {"clip", "i32[40]", "'alpha':-20.5,'beta':1e12"},
    {"where", "bool[2,1,5,5] f32[2,3,5,5] f32[]=-3.4e38", ""},
    {"where", "bool[5] f16[3,1] f16[3,5]", ""},
    {"where", "bool[7,9] " I64_EDGES " i64[9]", ""},
    {"cast", "f32[7]=0,-0.9,2.5,-3e9,3e9,1e30,-1e30", "'to':'i32'"},
    {"cast", "f32[7]=0,-0.9,2.5,-3e9,3e9,1e30,-1e30", "'to':'i64'"},
    {"cast", "f16[4]=0,-0.0,0.25,-300", "'to':'bool'"},
    {"cast", I64_EDGES, "'to':'bool'"},
    {"cast", I64_EDGES, "'to':'u8'"},
    {"cast", I64_EDGES, "'to':'f32'"},
    {"cast", "bool[40]", "'to':'f16'"},
    {"gather", "i64[7,4] i64[3]=6,-7,2", ""},
    {"gather", "bool[3,7] i32[2,2]=6,-7,2,2", "'axis':1"},
    {"pad", "i32[3,4]", "'value':-7,'padding':[1,0,0,2]"},
    {"pad", "bool[2,16]", "'value':1,'padding':[1,0,1,0]"},
    {"reduce", "i64[3,40,2]", "'function':'sum','axes':[1]"},
    {"reduce", "bool[40,2]", "'function':'max','axes':[1]"},
    {"reduce", "i32[3,40,2]", "'function':'min','axes':[0,2]"},
    {"argmax", "i32[2,3]=5,1,5,-2,-2,-3", "'axis':1"},
    {"argmax", "i64[2,3]=5,1,5,-2,-2,-3", "'axis':1,'select_last':true"},
};

/* The node, with a graph input in place of each list of values. Fills `values` with those lists,
 * and with random numbers where there is none. */
static graft_graph *node_with_inputs(graft_runtime *runtime, const char *op, const char *inputs,
                                     const char *attrs, test_tensors *values) {
    char *bare = NULL;
    for (const char *at = inputs; *at; at += strcspn(at, " "), at += *at == ' ')
        test_append(&bare, "%s%.*s", bare ? " " : "", (int)strcspn(at, "= "), at);
    graft_graph *graph = test_node(runtime, op, bare, attrs);
    free(bare);
    *values = test_random_inputs(graph, 1);
    char *at = (char *)inputs;
    for (test_tensor *value = values->at; value < values->at + values->count; value++, at++) {
        at += strcspn(at, "= ");
        for (size_t i = 0; *at == '=' || *at == ','; i++)
            test_set(value, i, strtod(at + 1, &at));
    }
    return graph;
}

START_TEST(masks_and_indices_equal_the_reference) {
    graft_runtime *runtime = test_runtime();
    for (int i = 0; i < TEST_COUNT(exact_cases); i++) {
        test_tensors values;
        graft_graph *graph = node_with_inputs(runtime, exact_cases[i].op, exact_cases[i].inputs,
                                              exact_cases[i].attrs, &values);
        test_tensors results = test_run_on(graph, "cuda_native", &values);
        test_tensors expected = test_run_on(graph, "cpu_ref", &values);
        ck_assert_msg(memcmp(results.at[0].data, expected.at[0].data, expected.at[0].bytes) == 0,
                      "%s %s differs", exact_cases[i].op, exact_cases[i].inputs);
        test_tensors_free(&values);
        test_tensors_free(&results);
        test_tensors_free(&expected);
        graft_graph_destroy(graph);
    }
    graft_runtime_destroy(runtime);
    assert_device_is_clean();
}
END_TEST

/* The emulator faults on a read beyond an allocation. */
START_TEST(a_bad_value_ends_the_run_and_spares_the_next) {
    static const char *const bad[][3] = {
        {"gather", "f32[5,8] i64[2]=0,5", "index 5 is out of range for axis 0 of size 5"},
        {"gather", "f16[5,3] i32[2]=-6,1", "index -6 is out"},
        {"gather", "f32[5,8] i64[1]=4294967297", "index 4294967297 is out"},
        {"gather", "u8[5] i64[1]=-9223372036854775808", "index -9223372036854775808 is out"},
        {"div", "i32[3] i32[3]=1,0,1", "integer division by zero"},
        {"mod", "i64[3] i64[]=0", "integer division by zero"},
        {"pow", "i32[]=0 i32[]=-1", "integer division by zero"}};
    graft_runtime *runtime = test_runtime();
    for (int i = 0; i < TEST_COUNT(bad); i++) {
        test_tensors values, results;
        graft_error error = {""};
        graft_graph *graph = node_with_inputs(runtime, bad[i][0], bad[i][1], "", &values);
        graft_executor *executor = test_executor(graph, "cuda_native");
        ck_assert_int_eq(test_try_run(executor, &values, &results, &error), GRAFT_INVALID);
        test_assert_contains(error.message, "node 'y' on cuda_native");
        test_assert_contains(error.message, bad[i][2]);
        test_tensors_free(&results);
        for (size_t at = 0; at < values.at[1].count; at++)
            test_set(&values.at[1], at, 2);
        results = test_run(executor, &values);
        ck_assert_double_eq(error_of(graph, &values, &results), 0);
        test_tensors_free(&values);
        test_tensors_free(&results);
        graft_executor_destroy(executor);
        graft_graph_destroy(graph);
    }
    graft_runtime_destroy(runtime);
    assert_device_is_clean();
}
END_TEST

/* ---- Chains ---- */

#define NODE(op, inputs, output, attrs)                                                            \
    ",{'op':'" op "','inputs':[" inputs "],'outputs':['" output "'],'attrs':{" attrs "}}"

/* Nodes that follow a convolution, whose output is `c`. */
static const struct {
    const char *nodes, *outputs;
    int steps;
} chains[] = {
    {NODE("mul", "'c','style'", "a", "") NODE("add", "'noise','a'", "b", "")
         NODE("leaky_relu", "'b'", "d", "'alpha':0.2") NODE("sub", "'x','d'", "y", ""),
     "'y'", 1},
    /* A value that is read twice is kept, but there is room for only one. */
    {NODE("sigmoid", "'c'", "a", "") NODE("mul", "'c','a'", "y", ""), "'y'", 1},
    {NODE("mul", "'c','c'", "y", ""), "'y'", 1},
    {NODE("tanh", "'c'", "a", "") NODE("relu", "'a'", "b", "") NODE("add", "'b','a'", "d", "")
         NODE("mul", "'d','c'", "y", ""),
     "'y'", 2},
    /* A value that is needed later ends the chain, and so does a larger shape. */
    {NODE("relu", "'c'", "a", "") NODE("neg", "'a'", "y", ""), "'a','y'", 2},
    {NODE("add", "'c','more'", "y", ""), "'y'", 2},
    /* So does a function that is not a link. */
    {NODE("greater", "'c','noise'", "a", "") NODE("where", "'a','c','x'", "y", ""), "'y'", 3},
    {NODE("fmod", "'x','noise'", "a", "") NODE("max", "'c','a'", "y", ""), "'y'", 3},
    {NODE("group_norm", "'c'", "a", "") NODE("relu", "'a'", "b", "")
         NODE("add", "'b','x'", "y", ""),
     "'y'", 2},
};

static int count_steps(const graft_executor *executor) {
    char *kernels = replaced(kernels_of(executor), " convert_direct", "");
    kernels = replaced(kernels, " convert_tiled", "");
    int steps = 0;
    for (const char *at = kernels; *at; at++)
        steps += *at == ' ' && isalpha((unsigned char)at[1]);
    free(kernels);
    return steps;
}

START_TEST(elementwise_nodes_join_the_kernel_before_them) {
    graft_runtime *runtime = test_runtime();
    for (int i = 0; i < TEST_COUNT(chains); i++) {
        graft_graph *graph = test_graph(
            runtime,
            "{'graft':1,'inputs':[{'name':'x','dtype':'f32','shape':[2,16,5,6]},"
            "{'name':'w','dtype':'f32','shape':[16,16,1,1]},"
            "{'name':'style','dtype':'f32','shape':[2,16,1,1]},"
            "{'name':'noise','dtype':'f32','shape':[5,6]},"
            "{'name':'more','dtype':'f32','shape':[3,1,1,1,1]}],"
            "'nodes':[{'op':'conv','inputs':['x','w'],'outputs':['c']}%s],'outputs':[%s]}",
            chains[i].nodes, chains[i].outputs);
        graft_executor *executor = executor_with(
            graph, (graft_executor_options){.backends = "cuda_native", .no_rewrites = true},
            chains[i].nodes);
        ck_assert_msg(count_steps(executor) == chains[i].steps, "%s took %d steps", chains[i].nodes,
                      count_steps(executor));
        ck_assert_double_le(test_against_reference(graph, "cuda_native", 1),
                            test_tolerance(GRAFT_F32));
        graft_executor_destroy(executor);
        graft_graph_destroy(graph);
    }
    graft_runtime_destroy(runtime);
    assert_device_is_clean();
}
END_TEST

START_TEST(norms_keep_their_digits_when_the_mean_is_large) {
    graft_runtime *runtime = test_runtime();
    graft_graph *graph = test_node(runtime, "group_norm", "f32[1,2,100,100]", "");
    test_tensors inputs = test_random_inputs(graph, 1);
    for (size_t i = 0; i < inputs.at[0].count; i++)
        test_set(&inputs.at[0], i, 10000 + test_get(&inputs.at[0], i));
    test_tensors results = test_run_on(graph, "cuda_native", &inputs);
    ck_assert_double_le(error_of(graph, &inputs, &results), test_tolerance(GRAFT_F32));
    test_tensors_free(&inputs);
    test_tensors_free(&results);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

/* Each has a sum, a square or an epsilon that is beyond f16, and a result that is not. */
START_TEST(kernels_compute_f16_nodes_in_f32) {
    static const char *const nodes[] = {
        NODE("layer_norm", "'x'", "y", ""),
        NODE("group_norm", "'x'", "y", "'groups':1"),
        NODE("sub", "'x','x'", "a", "") NODE("layer_norm", "'a'", "y", "'epsilon':1e-12"),
        NODE("softmax", "'x'", "y", "'log':true"),
        NODE("reduce", "'x'", "y", "'function':'l2'"),
        NODE("reduce", "'x'", "y", "'function':'mean'"),
        NODE("pool", "'x'", "y", "'function':'average','kernel':200")};
    graft_runtime *runtime = test_runtime();
    for (int i = 0; i <= TEST_COUNT(nodes); i++) {
        bool chain = i == TEST_COUNT(nodes);
        graft_graph *graph = test_graph(
            runtime,
            "{'graft':1,'inputs':[{'name':'x','dtype':'f16','shape':[1,2,300]}],"
            "'nodes':[%s],'outputs':['y']}",
            1 + (chain ? NODE("mul", "'x','x'", "a", "") NODE("sqrt", "'a'", "y", "") : nodes[i]));
        test_tensors inputs = test_random_inputs(graph, 1);
        for (size_t at = 0; at < inputs.at[0].count; at++)
            test_set(&inputs.at[0], at, 1000 + 500 * test_get(&inputs.at[0], at));
        test_tensors results = test_run_on(graph, "cuda_native", &inputs);
        /* The reference would round the square to f16. */
        double error =
            chain ? test_error(&results.at[0], &inputs.at[0]) : error_of(graph, &inputs, &results);
        ck_assert_msg(error <= test_tolerance(GRAFT_F16), "case %d is off by %g", i, error);
        test_tensors_free(&inputs);
        test_tensors_free(&results);
        graft_graph_destroy(graph);
    }
    graft_runtime_destroy(runtime);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_loop_test(tests, each_kernel_is_chosen_and_right, 0, TEST_COUNT(setups));
    tcase_add_loop_test(tests, few_channels_take_a_halo_tile, 0, 3);
    tcase_add_loop_test(tests, changing_weights_are_read_as_they_lie, 0, 2);
    tcase_add_loop_test(tests, a_multiprocessor_holds_two_tiles, 0, 5);
    tcase_add_loop_test(tests, an_infinity_reaches_only_the_outputs_that_read_it, 0, 2);
    tcase_add_loop_test(tests, small_images_split_the_sum, 0, TEST_COUNT(setups));
    tcase_add_test(tests, axes_may_be_longer_than_a_grid);
    tcase_add_test(tests, masks_and_indices_equal_the_reference);
    tcase_add_test(tests, a_bad_value_ends_the_run_and_spares_the_next);
    tcase_add_test(tests, kernels_compute_f16_nodes_in_f32);
    tcase_add_test(tests, elementwise_nodes_join_the_kernel_before_them);
    tcase_add_test(tests, norms_keep_their_digits_when_the_mean_is_large);
}

int main(void) {
    return test_main("cuda_native kernels", add);
}
