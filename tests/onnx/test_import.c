/* What an import writes, and what it refuses. */
#include "support/support.h"
#include "writer.h"

START_TEST(the_graph_is_readable) {
    onnx_import import = writer_import(
        "opset 13; in x f32[batch:1,1,_:4,4]; const w f32[2,1,3,3]; Constant _ b "
        "value=f32[2]=0.1,-2; "
        "const s i64[2]=0,-1; Conv x,w,b t #conv1 pads=[1,1,1,1] strides=[1,1] group=1; "
        "LeakyRelu t u alpha=0.2; Reshape u,s y #flat; out y",
        GRAFT_OK);
    for (char *c = (char *)import.json; *c; c++)
        *c = *c == '"' ? '\'' : *c;
    ck_assert_str_eq(
        import.json,
        "{\n  'graft': 1,\n  'weights': 'model.safetensors',\n  'inputs': [\n"
        "    {'name': 'x', 'dtype': 'f32', 'shape': ['batch', 1, 'axis2_of_x', 4]}\n"
        "  ],\n  'constants': [\n"
        "    {'name': 'b', 'dtype': 'f32', 'shape': [2], 'values': [0.1, -2]}\n"
        "  ],\n  'nodes': [\n"
        "    {'name': 'conv1', 'op': 'conv', 'inputs': ['x', 'w', 'b'], 'outputs': ['t'], "
        "'attrs': {'padding': [1, 1, 1, 1]}},\n"
        "    {'op': 'leaky_relu', 'inputs': ['t'], 'outputs': ['u'], 'attrs': {'alpha': 0.2}},\n"
        "    {'name': 'flat', 'op': 'reshape', 'inputs': ['u'], 'outputs': ['y'], "
        "'attrs': {'shape': [0, -1]}}\n"
        "  ],\n  'outputs': ['y']\n}\n");
    ck_assert_uint_eq(import.json_size, strlen(import.json));
    onnx_import_free(&import);
}
END_TEST

#define X "opset 13; out y; in x f32[2,2]; "

/* Each of these must also load. */
static const char *const written[][2] = {
    {X "Softmax x a #twin; Neg a y #twin", "\"name\": \"twin/neg\""},
    {X "Neg x a; Abs a y #a", "\"name\": \"a/neg\""},
    {X "Gemm x,x y #fc alpha=2.0", "\"name\": \"fc\", \"op\": \"matmul\""},
    {X "Neg x fc/matmul; Gemm x,fc/matmul y #fc alpha=2.0", "[\"fc/matmul_1\"]"},
    {X "Neg x a\"\\/\xc3\xa9; Abs a\"\\/\xc3\xa9 y", "[\"a\\\"\\\\/\xc3\xa9\"]"},
    {X "Neg x \x1b\n\xff\xed\xa0\x80; Abs \x1b\n\xff\xed\xa0\x80 y", "[\"%1B%0A%FF%ED%A0%80\"]"},
    {X "const w f32[9,1,1]; in w f32[9,1,1]; Add x,w y", "\"shape\": [2, 2]}\n  ]"},
    {X "const __metadata__ f32[9,1,1]; Add x,__metadata__ y", "\"constants\""},
    {X "const unused f64[3]=1; Neg x y", "\"neg\""},
    {X "in z f32[-1,N:1]=0; Add x,z y", "[\"axis0_of_z\", \"N\"]"},
    {X "in z f32[N:1]; in w f32[N:1]; Neg x y", "\"loose_symbols\": true"},
    {X "in q i16[2]; Neg q unused; Neg x y", "\"shape\": [2, 2]}\n  ]"},
    {X "in h f16[2]; const three f16[]=3; Pow h,three c; Tanh c y", "[\"h\", \"three\"]"},
    {X "Neg x y; out x; out y", "\"outputs\": [\"y\", \"x\"]\n}"},
    {X "const q i8[2]; Cast q a to=1; Cast q y to=1; out a", "[\"q\"], \"outputs\": [\"y\"]"},
    {X "Constant _ b value=f32[]=6; Identity b c; Clip x,_,c y", "\"attrs\": {\"beta\": 6}"},
    {X "const b f32[]=6; Clip x,_,b y", "\"clip\", \"inputs\": [\"x\", \"\", \"b\"]"},
    {X "acme:Blur x,_,x y,_ #b up=2 gain=0.5 pad=[1,2] taps=[0.25,1] mode=soft",
     "{\"name\": \"b\", \"op\": \"acme.Blur\", \"inputs\": [\"x\", \"\", \"x\"], "
     "\"outputs\": [\"y\", \"b/custom\"], \"attrs\": {\"up\": 2, \"gain\": 0.5, \"pad\": [1, 2], "
     "\"taps\": [0.25, 1], \"mode\": \"soft\"}}"},
};

START_TEST(names_and_attributes_survive) {
    onnx_import import = writer_import(written[_i][0], GRAFT_OK);
    test_assert_contains(import.json, written[_i][1]);
    graft_runtime *runtime = test_runtime();
    graft_graph_options options = {sizeof options, NULL, import.weights, import.weights_size,
                                   .borrow_weights = true};
    graft_graph *graph = NULL;
    graft_error error;
    graft_status status =
        graft_graph_load_memory(runtime, import.json, import.json_size, &options, &graph, &error);
    ck_assert_msg(status == GRAFT_OK, "%s", error.message);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
    onnx_import_free(&import);
}
END_TEST

START_TEST(an_unbound_input_takes_a_shared_size) {
    onnx_import import =
        writer_import("opset 13; in a f32[N:1]; in b f32[N:1]; Add a,b y; out y", GRAFT_OK);
    graft_runtime *runtime = test_runtime();
    graft_graph *graph = NULL;
    graft_executor *executor = NULL;
    graft_binding second = {sizeof second, "b", .rank = 1, .shape = {7}};
    graft_executor_options options = {sizeof options, .bindings = &second, .binding_count = 1};
    ck_assert(!graft_graph_load_memory(runtime, import.json, import.json_size, NULL, &graph, NULL));
    ck_assert(!graft_executor_create(graph, &options, &executor, NULL));
    ck_assert_int_eq(graft_executor_input(executor, 0)->shape[0], 7);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
    onnx_import_free(&import);
}
END_TEST

START_TEST(weights_are_aligned_without_holes) {
    onnx_import import = writer_import("opset 13; const a u8[9]; const b f32[9]; const c f32[16]; "
                                       "const d i64[9]; out a; out b; out c; out d",
                                       GRAFT_OK);
    uint64_t header = 0;
    memcpy(&header, import.weights, sizeof header);
    ck_assert_uint_eq(((uintptr_t)import.weights + sizeof header + header) % 64, 0);
    ck_assert_uint_eq(import.weights_size, sizeof header + header + 181);
    char *text = test_format("%.*s", (int)header, (char *)import.weights + sizeof header);
    test_assert_contains(text, "\"F32\", \"shape\": [16], \"data_offsets\": [0, 64]");
    test_assert_contains(text, "\"I64\", \"shape\": [9], \"data_offsets\": [64, 136]");
    test_assert_contains(text, "\"F32\", \"shape\": [9], \"data_offsets\": [136, 172]");
    test_assert_contains(text, "\"U8\", \"shape\": [9], \"data_offsets\": [172, 181]");
    free(text);
    onnx_import_free(&import);
}
END_TEST

static const char *const unsupported[][2] = {
    {X "Resize x,_,x y mode=area", "mode=\"area\" is not supported"},
    {X "Relu x y shiny=1", "the attribute \"shiny\" is not supported"},
    {X "AveragePool x a,y kernel_shape=[2]", "only its first output"},
    {X "SequenceConstruct x,x y", "is a sequence"},
    {X "in i i64[]=0; SequenceConstruct x,x s; SequenceAt s,i y", "not a constant"},
    {X "in i i64[1]; const w u8[2,8]; com.microsoft:GatherBlockQuantized w,i,x y gather_axis=1",
     "a matrix's rows"},
    {X "in i i64[1]; const w u8[2,8]; com.microsoft:GatherBlockQuantized w,i,x y bits=3",
     "2, 4 or 8 bits"},
    {X "com.microsoft.nchwc:ReorderInput x y", "extended level"},
    {X "MaxPool x y kernel_shape=[2,2,2,2]", "4 spatial axes"},
    {X "BatchNormalization x,x,x,x,x y training_mode=1", "training"},
    {X "BatchNormalization x,x,x,x,x y,mean,variance", "training"},
    {"opset 7; out y; in x f32[2,2]; BatchNormalization x,x,x,x,x y spatial=0", "spatial=0"},
    {X "const on bool[]=1; Dropout x,_,on y", "training"},
    {X "Cast x y to=5", "the type int16"},
    {X "const w i16[2]; Add x,w y", "\"w\" has the type int16"},
    {X "const w f32[1,1,1,1,1,1,1,1,1]; Add x,w y", "more than 8 axes"},
    {X "in i i32[2]; Sigmoid i y", "not supported on the type int32"},
    {X "in i i32[2,2]; Gemm i,i y alpha=0.5", "fractional"},
    {X "in q i16[2]; Neg q y", "input \"q\" has the type int16: cast it"},
    {X "ai.onnx.ml:Scaler x y", "the domain ai.onnx.ml"},
    {X "acme:Blur x y taps=f32[2]", "the attribute \"taps\""},
    {"opset 1000; in y f32[1]; out y", "opset 1000"},
};

START_TEST(what_graft_lacks_is_refused) {
    writer_expect_failure(unsupported[_i][0], GRAFT_UNSUPPORTED, unsupported[_i][1]);
}
END_TEST

START_TEST(one_message_lists_every_cause_and_then_every_node) {
    onnx_import import = writer_import(
        "opset 99; in x f32[2]; in q i16[2]; out y; out q; Foo x a; Foo a b; Relu b c shiny=1; "
        "If x y; graph then_branch _ t; Bar c t; end; graph else_branch _ e; Foo c e; end",
        GRAFT_UNSUPPORTED);
    static const char *const parts[] = {"\n  the model uses opset 99", "\n  input \"q\"",
                                        "\n  node \"a\" (Foo): ",      "(3 nodes)",
                                        "\n  node \"c\" (Relu): ",     "\n  node \"t\" (Bar): ",
                                        "\n  like \"a\": \"b\", \"e\""};
    const char *rest = import.message;
    for (int i = 0; i < TEST_COUNT(parts); i++) {
        test_assert_contains(rest, parts[i]);
        rest = strstr(rest, parts[i]);
    }
    onnx_import_free(&import);
}
END_TEST

START_TEST(a_common_cause_hides_no_other) {
    enum { NODES = 60000 };
    onnx_text description = plain_text();
    onnx_text_print(&description, "opset 13; in v0 f32[2]; out y; Bar v%d y", NODES);
    for (int i = 0; i < NODES; i++)
        onnx_text_print(&description, "; Foo v%d v%d", i, i + 1);
    writer_expect_failure(description.data, GRAFT_UNSUPPORTED, "(60000 nodes)\n  node \"y\" (Bar)");
    writer_expect_failure(description.data, GRAFT_UNSUPPORTED, "\"v1000\" and 59000 more");
    free(description.data);
}
END_TEST

static const char *const invalid[][2] = {
    {X "Neg y a; Neg a y", "cycle"},
    {X "Neg ghost y", "\"ghost\" is used but never defined"},
    {X "Neg x a", "\"y\" is used but never defined"},
    {X "Neg x y; Abs x y", "\"y\" is defined twice"},
    {X "Add x y", "input 1 is missing"},
    {X "Concat x,_ y axis=0", "input 1 is missing"},
    {X "Neg x,x y", "more than 1 inputs"},
    {X "Cast x y", "\"to\" is missing"},
    {X "Softmax x y axis=last", "\"axis\" has the wrong type"},
    {X "Conv x,x y strides=[0]", "\"strides\" has an element below 1"},
    {X "MaxPool x y kernel_shape=[2,2] pads=[1,1]", "\"pads\" has 2 elements and not 4"},
    {X "Split x y,z split=[9223372036854775807,1]", "too large"},
    {X "const y f32[3]=1,2", "does not match its shape"},
    {X "const y i64[2]=1,2,3 typed", "does not match its shape"},
    {X "const y i64[3]=-1,2 typed", "does not match its shape"},
    {X "const y i64[1000000000000]=1 typed",
     SIZE_MAX > UINT32_MAX ? "does not match its shape" : "impossible shape"},
    {X "const y f32[-1]=1", "impossible shape"},
    {X "const y f32[4294967296,4294967296]=", "impossible shape"},
    {"opset 13; in x f32[1]", "no outputs"},
    {"in y f32[1]; out y", "no opset"},
};

START_TEST(invalid_models_are_explained) {
    writer_expect_failure(invalid[_i][0], GRAFT_INVALID, invalid[_i][1]);
}
END_TEST

/* Listed last to first, which would take recursion as deep as the chain. */
START_TEST(a_long_chain_imports) {
    enum { NODES = 100000 };
    onnx_text description = plain_text();
    onnx_text_print(&description, "opset 13; in v0 f32[2]; out v%d", NODES);
    for (int i = NODES; i > 0; i--)
        onnx_text_print(&description, "; Neg v%d v%d #same", i - 1, i);
    onnx_import import = writer_import(description.data, GRAFT_OK);
    test_assert_contains(import.json, "[\"v100000\"]}\n  ]");
    free(description.data);
    onnx_import_free(&import);
}
END_TEST

static void add_tests(TCase *tests) {
    tcase_add_checked_fixture(tests, writer_enter_folder, writer_leave_folder);
    tcase_add_test(tests, the_graph_is_readable);
    tcase_add_loop_test(tests, names_and_attributes_survive, 0, TEST_COUNT(written));
    tcase_add_test(tests, an_unbound_input_takes_a_shared_size);
    tcase_add_test(tests, weights_are_aligned_without_holes);
    tcase_add_loop_test(tests, what_graft_lacks_is_refused, 0, TEST_COUNT(unsupported));
    tcase_add_test(tests, one_message_lists_every_cause_and_then_every_node);
    tcase_add_test(tests, a_common_cause_hides_no_other);
    tcase_add_loop_test(tests, invalid_models_are_explained, 0, TEST_COUNT(invalid));
    tcase_add_test(tests, a_long_chain_imports);
}

int main(void) {
    return test_main("onnx import", add_tests);
}
