/* Each rewrite gives the result of the graph as written, and leaves the work that it should. */
#include "scene.h"

#define X "x[2,4,5,6];"
#define NORM "g:[6];h:[6];m:[6];v:[6];y=batch_norm c g h m v;"
#define CENTRED "m=reduce x {'function':'mean','axes':[-1]};d=sub x m;"
#define DEVIATION "v=reduce p {'function':'mean','axes':[3]};e=1e-2;a=add v e;r=sqrt a;"
#define STYLED                                                                                     \
    "x[2,4,3,3];s[2,1,4,1,1];w:[1,5,4,3,3];e=1e-8;a=mul w s;q=mul a a;"                            \
    "r=reduce q {'function':'sum','axes':[2,3,4]};p=add r e;d=sqrt p;b=div a d;u=reshape x "       \
    "{'shape':[1,8,3,3]};"

static const struct {
    const char *graph;
    const char *work; /* the ops that run, in order; a unary node by its function */
} cases[] = {
    {X "w:[6,4,3,3];c=conv x w;" NORM, "conv"},
    {X "w:[6,2,3,3];b:[6];c=conv x w b {'groups':2,'stride':2};" NORM, "conv"},
    {X "w:[4,3,3,2];b:[6];c=conv x w b {'groups':2,'transposed':true};" NORM, "conv"},
    {X "w[6,4,3,3];c=conv x w;" NORM, "conv batch_norm"},
    {X "w:[6,4,3,3];k:[6,1,1];j=2;c=conv x w;d=mul k c;y=add d j;", "conv"},
    {X "w:[6,4,1,1];k=0.7;j=-2;c=conv x w;r=relu c;m=mul k r;y=add m j;", "conv clip"},
    {X "w:[6,4,1,1];k=6;c=conv x w;r=clip c {'alpha':-1,'beta':0.5};y=div r k;", "conv clip"},
    {X "w:[6,4,1,1];k=-2;c=conv x w;r=relu c;y=mul r k;", "conv relu mul"},
    {X "w:[4,4,3,3];k:[4];c=conv x w;y=mul c k;", "conv mul"},
    {X "w:[6,4,3,3];k=2;c=conv x w;d=mul c k;y=add d c;", "conv mul add"},
    {X "w:[6,4,3,3];p=pad x {'padding':[0,0,1,2,0,0,3,0]};y=conv p w {'padding':1};", "conv"},
    {X "w:[6,4,3,3];p=pad x {'padding':[0,0,1,2,0,0,3,0]};c=conv p w;" NORM, "conv"},
    {X "w:[6,4,3,3];p=pad x {'padding':[0,0,1,1,0,0,1,1],'value':1};y=conv p w;", "pad conv"},
    {X "w:[6,4,3,3];p=pad x {'padding':[0,0,1,1,0,0,1,1],'mode':'reflect'};y=conv p w;",
     "pad conv"},
    {X "w:[6,5,3,3];p=pad x {'padding':[0,1,1,1,0,0,1,1]};y=conv p w;", "pad conv"},
    {X "w:[6,4,3,3];p=pad x {'padding':[0,0,-1,1,0,0,1,1]};y=conv p w;", "pad conv"},
    {X "w:[4,6,3,3];p=pad x {'padding':[0,0,1,1,0,0,1,1]};y=conv p w {'transposed':true};",
     "pad conv"},
    {X "w:[6,3];b:[3];m=matmul x w;y=add b m;", "matmul"},
    {X "a=identity x;b=cast a {'to':'f32'};c=concat b {'axis':1};d=exp x;e=tile c "
       "{'repeats':[1,1,1,1]};y=relu e;",
     "relu"},
    {X "a=slice x {'starts':[9],'ends':[-9],'steps':[-1]};y=relu a;", "slice relu"},
    {X "a=relu x;b=flatten a;c=reshape b {'shape':[8,30]};d=unsqueeze c {'axes':[0]};y=exp d;",
     "relu exp"},
    {X "a=transpose x {'perm':[0,2,3,1]};b=transpose a {'perm':[0,3,1,2]};y=relu b;", "relu"},
    {X "a=transpose x {'perm':[0,2,3,1]};y=transpose a {'perm':[1,0,2,3]};", "transpose"},
    {"x[2,3];a=transpose x;b=flatten a {'axis':0};c=cast b {'to':'f32'};"
     "d=reshape c {'shape':[3,2]};e=transpose d;y=relu e;",
     "relu"},
    {"x[];a=transpose x;y=relu a;", "relu"},
    {"x[1,4,1,3];a=transpose x {'perm':[2,1,0,3]};b=flatten a;y=relu b;", "relu"},
    {X "s=shape x;c=cast s {'to':'f32'};r=reduce c {'function':'prod'};y=div x r;", "div"},
    {X "s=sigmoid x;y=mul s x;", "silu"},
    {X "z[2,4,5,6];s=sigmoid z;y=mul s x;", "sigmoid mul"},
    {X "z[2,4,5,6];p=mul x z;s=sigmoid p;y=mul p s;", "mul silu"},
    {X "s=softplus x;t=tanh s;y=mul x t;", "mish"},
    {X "s=hard_sigmoid x {'alpha':0.16666667};y=mul x s;", "hard_swish"},
    {X "s=hard_sigmoid x;y=mul x s;", "hard_sigmoid mul"},
    {X "k=3;j=6;a=add x k;c=clip a {'alpha':0,'beta':6};m=mul x c;y=div m j;", "hard_swish"},
    {X "k=3;j=6;a=add x k;c=clip a {'alpha':0,'beta':5};m=mul x c;y=div m j;", "add clip mul div"},
    {X "r=1.4142135;o=1;h=0.5;d=div x r;e=erf d;a=add e o;m=mul x a;y=mul m h;", "gelu"},
    {X "r=0.70710678;o=1;h=0.5;m=mul h x;d=mul x r;e=erf d;a=add o e;y=mul m a;", "gelu"},
    {X "t=3;k=0.044715;r=0.79788456;o=1;h=0.5;p=pow x t;q=mul k p;s=add x q;u=mul r s;v=tanh u;"
       "a=add o v;m=mul x a;y=mul h m;",
     "gelu_tanh"},
    {X CENTRED "t=2;p=pow d t;" DEVIATION "n=div d r;g:[6];h:[6];s=mul n g;y=add h s;",
     "div"}, /* a rewritten node keeps its op's name */
    {X CENTRED "c=sub x m;p=mul c c;" DEVIATION "i=reciprocal r;n=mul i d;g:[5,6];y=mul n g;",
     "mul mul"},
    {X CENTRED "p=mul x x;" DEVIATION "y=div d r;", "mean mul mean add sqrt sub div"},
    {X "m=reduce x {'function':'mean','axes':[2]};d=sub x m;p=mul d d;" DEVIATION "y=div d r;",
     "mean sub mul mean add sqrt div"},
    {X "g:[6];h:[6];n=layer_norm x g h;s=mul n g;y=add s h;", "layer_norm mul add"},
    {"b[3,1,1];w:[3,40,30];t=mul b w;s=reduce t {'function':'sum','axes':[0]};y=relu s;",
     "reduce relu"},
    {"b[40,1];w:[40,40,30];t=mul b w;y=reduce t {'function':'sum','axes':[0]};", "mul sum"},
    {X "k=0.2;m=mul x k;y=max m x;", "leaky_relu"},
    {X "k=2;m=mul x k;y=max m x;", "mul max"},
    {STYLED "k=reshape b {'shape':[10,4,3,3]};i:[10];y=conv u k i {'groups':2,'padding':1};",
     "mul reduce add sqrt mul conv div add"},
    {STYLED "t=transpose b {'perm':[0,2,1,3,4]};k=reshape t {'shape':[8,5,3,3]};"
            "y=conv u k {'groups':2,'transposed':true,'stride':2};",
     "mul reduce add sqrt mul conv div"},
    {"x[1,4,7];s[1,1,4,1];w:[1,4,4,3];a=mul w s;k=reshape a {'shape':[4,4,3]};y=conv x k;",
     "mul conv"},
    {"x[1,8,7];s[2,1,1,3];w:[1,4,4,3];a=mul w s;k=reshape a {'shape':[8,4,3]};y=conv x k "
     "{'groups':2};",
     "mul conv"},
    {"x[1,2,3,4];a=relu x;b=exp x;c=concat a b {'axis':1};d=sin x;e=concat d c {'axis':1};y=neg e;",
     "relu exp sin neg"},
    {"x[1,2,3,4];a=relu x;y=concat a a {'axis':1};", "relu concat"},
    {X "a=relu x;b=exp x;y=concat a b {'axis':1};", "relu exp concat"},
    {X "w:[4,4,1,1];n[2,1,5,6];c=conv x w;e=exp n;y=add c e;", "exp conv add"},
};

START_TEST(it_equals_the_graph_as_written) {
    scene s = scene_of_text(cases[_i].graph);
    graft_executor *executor = scene_executor(&s, OPTIONS(.backends = "cpu_ref"));
    char *work = test_format("%s", "");
    int count = scene_count(&s, executor, NULL);
    for (int i = 0; i < count; i++) {
        const graft_node_info *node = s.report->nodes[i];
        const char *function = strstr(node->attributes, "function=");
        const char *word = function ? function + strlen("function=") : node->op;
        test_append(&work, "%s%.*s", i ? " " : "", (int)strcspn(word, " "), word);
    }
    ck_assert_str_eq(work, cases[_i].work);
    assert_right(&s, executor);
    graft_executor_destroy(executor);
    static const char *const others[] = {"cpu_simd,cpu_ref", "vault"};
    for (int i = 0; i < TEST_COUNT(others); i++) {
        executor = scene_executor(&s, OPTIONS(.backends = others[i]));
        assert_right(&s, executor);
        graft_executor_destroy(executor);
    }
    free(work);
    scene_end(&s);
}
END_TEST

START_TEST(the_report_names_the_users_own_nodes) {
    scene s =
        scene_of_text(X "z:[6,4,3,3];w=neg z;p=pad x {'padding':[0,0,1,1,0,0,1,1]};i=identity "
                        "p;c=conv i w;u=exp x;" NORM);
    graft_executor *executor = scene_executor(&s, OPTIONS(.backends = "mock"));
    ck_assert_int_eq(scene_node(&s, executor, "c")->fate, GRAFT_FATE_RUNS);
    ck_assert_uint_eq(s.report->node_count, 6);
    ck_assert_str_eq(test_find_node(s.report, "c")->attributes, "padding=[1,1,1,1]");
    ck_assert_str_eq(test_find_node(s.report, "p")->merged_into, "c");
    ck_assert_str_eq(test_find_node(s.report, "y")->merged_into, "c");
    ck_assert_str_eq(test_find_node(s.report, "y")->backend, "mock");
    ck_assert_int_eq(test_find_node(s.report, "w")->fate, GRAFT_FATE_FOLDED);
    ck_assert_int_eq(test_find_node(s.report, "i")->fate, GRAFT_FATE_VIEW);
    ck_assert_int_eq(test_find_node(s.report, "u")->fate, GRAFT_FATE_UNUSED);
    /* The folded weights are the graph's, so a second executor finds their pack. */
    graft_executor_destroy(scene_executor(&s, OPTIONS(.backends = "mock")));
    ck_assert_int_eq(mock.fills, 1);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

START_TEST(a_concatenation_of_convolutions_is_written_in_place) {
    scene s =
        scene_of_text(X "w:[16,4,1,1];v:[8,24,1,1];k:[8,4,3,3];a=conv x w;b=conv x k {'padding':1};"
                        "c=concat a b {'axis':1};y=conv c v;");
    graft_executor *executor = scene_executor(
        &s, OPTIONS(.backends = "cpu_simd", .verify = _i ? GRAFT_VERIFY_MEMORY : GRAFT_VERIFY_OFF));
    ck_assert_int_eq(scene_node(&s, executor, "c")->fate, GRAFT_FATE_VIEW);
    assert_right(&s, executor);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

START_TEST(a_concatenation_on_the_host_is_whole_before_it_goes_back_to_the_device) {
    scene s = scene_of_text("x[1,2,3,4];a=relu x;b=exp x;c=concat a b {'axis':1};y=neg c;");
    graft_executor *executor =
        scene_executor(&s, OPTIONS(.backends = "vault,cpu_ref", .deny = "vault:concat"));
    ck_assert_int_eq(scene_node(&s, executor, "c")->fate, GRAFT_FATE_VIEW);
    assert_right(&s, executor);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

/* With one channel both layouts have the same bytes, but not once they lie in a wider tensor. */
START_TEST(a_kernel_is_never_given_the_strides_of_another_layout) {
    scene s = scene_of_text(X "w:[1,4,1,1];a=conv x w;b=conv x w;y=concat a b {'axis':1};");
    graft_executor *executor =
        scene_executor(&s, OPTIONS(.backends = "cpu_simd,cpu_ref", .deny = "cpu_simd:concat"));
    ck_assert_int_eq(scene_node(&s, executor, "a")->layout, GRAFT_LAYOUT_CHANNELS_LAST);
    ck_assert_int_eq(scene_node(&s, executor, "y")->fate, GRAFT_FATE_RUNS);
    assert_right(&s, executor);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

/* Each convolution could take in every padding, one at a time. */
START_TEST(rewriting_takes_memory_in_proportion_to_the_graph) {
    enum { COUNT = 200 };
    char *text = test_format("x[1,1,1];w:[1,1,1];p0=relu x;s0=relu x;");
    for (int i = 0; i < COUNT; i++)
        test_append(&text, "p%d=pad p%d {'padding':[0,0,0,0,0,1]};", i + 1, i);
    for (int i = 0; i < COUNT; i++)
        test_append(&text, "c%d=conv p%d w;s%d=add s%d c%d;", i, COUNT, i + 1, i, i);
    test_append(&text, "y=neg s%d;", COUNT);
    scene s = scene_of_text(text);
    graft_executor *executor = scene_executor(&s, OPTIONS(.backends = "cpu_ref"));
    ck_assert_int_eq(scene_node(&s, executor, "y")->fate, GRAFT_FATE_RUNS);
    ck_assert_uint_lt(s.report->memory->total, 16 << 20);
    assert_right(&s, executor);
    graft_executor_destroy(executor);
    scene_end(&s);
    free(text);
}
END_TEST

START_TEST(a_large_constant_is_not_folded) {
    graft_runtime *runtime = mock_runtime(&(graft_runtime_options){.memory_limit = 8 << 20});
    graft_graph *graph = test_node(runtime, "expand", "f32[]=1", "'shape':[10000,10000]");
    graft_executor *executor = test_executor(graph, "cpu_ref");
    ck_assert(test_ran_on(executor, "y", "cpu_ref"));
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

/* Tied weights: a table of embeddings, which the last layer reads transposed and the middle
 * reshaped. */
START_TEST(each_reader_of_quantised_weights_follows_its_own_dequantize) {
    scene s =
        scene_of(mock_runtime(NULL),
                 "{'graft':1,'inputs':[{'name':'x','dtype':'f32','shape':[4,3]}],'constants':["
                 "{'name':'q','dtype':'i8','shape':[3,2],'values':[1,-2,3,-4,5,-6]},"
                 "{'name':'s','dtype':'f32','shape':[3],'values':[0.5,0.25,2]}],'nodes':["
                 "{'op':'dequantize','inputs':['q','s'],'outputs':['w'],'attrs':{'axis':0}},"
                 "{'op':'transpose','inputs':['w'],'outputs':['t']},"
                 "{'op':'reshape','inputs':['w'],'outputs':['r'],'attrs':{'shape':[1,3,2]}},"
                 "{'op':'matmul','inputs':['x','w'],'outputs':['a']},{'op':'matmul','inputs':['a','"
                 "t'],'outputs':['b']},"
                 "{'op':'matmul','inputs':['b','r'],'outputs':['y']}],'outputs':['y']}");
    graft_executor *executor = scene_executor(&s, OPTIONS(.backends = "cpu_ref"));
    assert_right(&s, executor);
    ck_assert_int_eq(scene_node(&s, executor, "a")->step, 1);
    ck_assert_int_eq(scene_node(&s, executor, "b")->step, 3);
    ck_assert_int_eq(scene_node(&s, executor, "y")->step, 5);
    graft_executor_destroy(executor);
    scene_end(&s);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_loop_test(tests, it_equals_the_graph_as_written, 0, TEST_COUNT(cases));
    tcase_add_test(tests, the_report_names_the_users_own_nodes);
    tcase_add_loop_test(tests, a_concatenation_of_convolutions_is_written_in_place, 0, 2);
    tcase_add_test(tests, a_concatenation_on_the_host_is_whole_before_it_goes_back_to_the_device);
    tcase_add_test(tests, a_kernel_is_never_given_the_strides_of_another_layout);
    tcase_add_test(tests, rewriting_takes_memory_in_proportion_to_the_graph);
    tcase_add_test(tests, each_reader_of_quantised_weights_follows_its_own_dequantize);
    tcase_add_test(tests, a_large_constant_is_not_folded);
}

int main(void) {
    return test_main("rewrites", add);
}
