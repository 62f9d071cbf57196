/* What `graft conform` does not reach in conv, matmul and attention: the kernels and tiles of each
 * kind of device, long sums, large weights, quantised weights, and values that are not finite. */
#include "game.h"
#include "layers.h"

#include <float.h>
#include <math.h>

/* ---- Kinds of device ---- */

typedef void pose_fn(vulkan_features *features);

static void processor(vulkan_features *features) {
    features->is_cpu = true;
}

/* With one core, the largest tiles suit small layers. */
static void small_gpu(vulkan_features *features) {
    features->is_cpu = false;
    features->compute_units = 1;
}

static void large_gpu(vulkan_features *features) {
    features->is_cpu = false;
    features->compute_units = 64;
}

static void least_gpu(vulkan_features *features) {
    small_gpu(features);
    features->max_invocations = 128;
    features->max_shared_bytes = 16 << 10;
    features->max_range = 64 << 10;
}

/* ---- Checks ---- */

static const graft_executor_options on_the_games_device = {
    .queue_domain = GRAFT_VULKAN, .device = &game.device, .queue = &game.queue};

/* Destroys the graph and the inputs. */
static void check(graft_graph *graph, graft_executor_options options, test_tensors *inputs,
                  size_t first_fixed, const char *kernel) {
    test_tensors expected = test_run_on(graph, "cpu_ref", inputs);
    graft_executor *executor = layer_executor(graph, options, inputs, first_fixed);
    test_tensors got = test_run(executor, inputs);
    char *chosen = layer_kernel(executor);
    test_assert_contains(chosen, kernel);
    const double error = test_error(&got.at[0], &expected.at[0]);
    ck_assert_msg(error <= test_tolerance(got.at[0].dtype), "%s is off by %g", chosen, error);
    free(chosen);
    test_tensors_free(&got);
    test_tensors_free(&expected);
    test_tensors_free(inputs);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
}

typedef struct layer_case {
    pose_fn *pose;
    const char *kernel;
    layer layer;
    int spoiled; /* 1: an element of x is infinite; 2: one of w */
} layer_case;

static void check_layer(graft_runtime *runtime, const layer_case *c,
                        graft_executor_options options) {
    graft_graph *graph = layer_graph(runtime, &c->layer);
    test_tensors inputs = test_random_inputs(graph, 1);
    if (c->spoiled)
        test_set(&inputs.at[c->spoiled - 1], 0, INFINITY);
    check(graph, options, &inputs, c->layer.run_time ? TEST_MAX_TENSORS : 1, c->kernel);
}

/* ---- Layers ---- */

/* clang-format off */
#define CONV(x, w, bias, ...) {"conv", "f32", x, w, bias, .attrs = __VA_ARGS__}
#define CONV16(x, w, bias, ...) {"conv", "f16", x, w, bias, .attrs = __VA_ARGS__}
#define MATMUL(x, w, bias, ...) {"matmul", "f32", x, w, bias, .attrs = __VA_ARGS__}
#define LAST .channels_last = true
#define RUN_TIME .run_time = true
#define UP "'transposed':true,'stride':2,'padding':1"

static const layer_case layers[] = {
    {small_gpu, "tiled 128x128", CONV("3,13,13,12", "124,12,3,3", "124", "'padding':1", LAST), 1},
    {small_gpu, "tiled 128x64", CONV16("3,9,5,6,4", "61,9,2,3,2", "61", "'padding':[1,1,0,0,1,1]"), 1},
    {small_gpu, "tiled 128x32", CONV("1,20,12,10", "20,19,3,3", "38", UP ",'groups':2", RUN_TIME), 1},
    {small_gpu, "tiled 64x64", MATMUL("2,1,70,61", "3,57,70", "57", "'transpose_a':true,'transpose_b':true", RUN_TIME), 0},
    {large_gpu, "tiled 32x64 split", CONV("1,4,4,256", "40,256,3,3", "40", "'padding':1", LAST), 0},
    {small_gpu, "direct", CONV("1,3,70,70", "10,3,3,3", "10", "'dilation':2,'padding':1"), 1},
    {large_gpu, "direct 3x64", MATMUL("3,515", "515,70", "3,70", ""), 0},
    {large_gpu, "split", MATMUL("1,20000", "20000,6", NULL, ""), 0},
    {small_gpu, "depthwise", CONV("2,9,14,22", "22,1,5,5", "22", "'groups':22,'stride':2,'padding':2", LAST), 1},
    {small_gpu, "tiled", CONV("2,32,9,7", "32,3,5,5", "3", UP), 1},
    {processor, "direct", CONV("1,19,18,32", "40,32,3,3", "40", "'padding':1", LAST), 1},
    /* One invocation's loops would be cut short. */
    {processor, "split", CONV("1,1,70003", "2,1,70000", NULL, ""), 0},
    /* The weights need several bindings. */
    {least_gpu, "direct", MATMUL("20,200", "200,300", "300", ""), 0},
    /* Padding is left out of a sum, and is not a zero that multiplies. */
    {small_gpu, "direct", CONV("1,16,6,6", "32,16,3,3", NULL, "'padding':1"), 2},
    {processor, "depthwise", CONV("1,4,6,6", "4,1,3,3", NULL, "'padding':1,'groups':4"), 2},
};

static const layer_case cooperative_layers[] = {
    {small_gpu, "cooperative 128x128", CONV16("2,11,11,12", "124,12,3,3", "124", "'padding':1", LAST), 1},
    {small_gpu, "cooperative 128x32", CONV16("1,20,12,10", "20,19,3,3", "38", UP ",'groups':2", RUN_TIME), 1},
    {large_gpu, "split", CONV16("1,4,4,512", "40,512,3,3", "40", "'padding':1", LAST), 0},
};
/* clang-format on */

START_TEST(each_kernel_agrees) {
    graft_runtime *runtime = layer_runtime(layers[_i].pose);
    check_layer(runtime, &layers[_i], on_the_games_device);
    graft_runtime_destroy(runtime);
}
END_TEST

static bool has_matrices;

static void note_matrices(vulkan_features *features) {
    has_matrices = features->matrix_shape_count > 0;
}

/* The game enables no features, so these have a device of their own. */
START_TEST(cooperative_matrices_agree_where_there_are_any) {
    graft_runtime *runtime = layer_runtime(note_matrices);
    check_layer(runtime, &(layer_case){NULL, "direct", MATMUL("9,4", "4,8", NULL, ""), 0},
                (graft_executor_options){0});
    graft_runtime_destroy(runtime);
    for (int i = 0; has_matrices && i < TEST_COUNT(cooperative_layers); i++) {
        runtime = layer_runtime(cooperative_layers[i].pose);
        check_layer(runtime, &cooperative_layers[i], (graft_executor_options){0});
        graft_runtime_destroy(runtime);
    }
}
END_TEST

START_TEST(what_cannot_be_bound_is_refused_with_the_reason) {
    graft_runtime *runtime = layer_runtime(least_gpu);
    graft_graph *graph = layer_graph(runtime, &(layer)CONV("1,4,80,80", "4,4,1,1", NULL, ""));
    graft_executor *executor;
    assert_fails(
        graft_executor_create(graph, GAME_OPTIONS(.backends = "vulkan"), &executor, &error),
        GRAFT_UNSUPPORTED, "102400 bytes");
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

/* ---- Quantised weights ---- */

START_TEST(quantised_constants_are_widened_at_prepare) {
    static const struct {
        const char *op, *x, *type, *w, *scale, *attrs;
    } cases[] = {{"conv", "1,6,5,5", "i8", "8,6,3,3", "8", "'axis':0"},
                 {"matmul", "5,10", "u8", "10,8", "3,8", "'axis':0,'block':4"}};
    graft_runtime *runtime = layer_runtime(NULL);
    graft_graph *graph = test_graph(
        runtime,
        "{'graft':1,'outputs':['layer'],'inputs':[{'name':'x','dtype':'f32','shape':[%s]},"
        "{'name':'q','dtype':'%s','shape':[%s]},{'name':'s','dtype':'f32','shape':[%s]},"
        "{'name':'z','dtype':'%s','shape':[%s]},{'name':'c','dtype':'i32','shape':[8]},"
        "{'name':'t','dtype':'f32','shape':[]}],'nodes':["
        "{'op':'dequantize','inputs':['q','s','z'],'outputs':['w'],'attrs':{%s}},"
        "{'op':'dequantize','inputs':['c','t'],'outputs':['b']},"
        "{'op':'%s','inputs':['x','w','b'],'outputs':['layer']}]}",
        cases[_i].x, cases[_i].type, cases[_i].w, cases[_i].scale, cases[_i].type, cases[_i].scale,
        cases[_i].attrs, cases[_i].op);
    test_tensors inputs = test_random_inputs(graph, 1);
    check(graph, on_the_games_device, &inputs, 1, "");
    ck_assert_int_eq(spy.dispatches, 1);
    graft_runtime_destroy(runtime);
}
END_TEST

START_TEST(weights_stored_as_f16_serve_an_f32_product) {
    graft_runtime *runtime = layer_runtime(small_gpu);
    graft_graph *graph = test_graph(
        runtime,
        "{'graft':1,'outputs':['layer'],'inputs':[{'name':'x','dtype':'f32','shape':[30,20]},"
        "{'name':'h','dtype':'f16','shape':[20,40]}],'nodes':["
        "{'op':'dequantize','inputs':['h'],'outputs':['w']},"
        "{'op':'matmul','inputs':['x','w'],'outputs':['layer']}]}");
    test_tensors inputs = test_random_inputs(graph, 1);
    check(graph, on_the_games_device, &inputs, 1, "tiled");
    ck_assert_int_eq(spy.dispatches, 1);
    graft_runtime_destroy(runtime);
}
END_TEST

/* ---- Attention ---- */

START_TEST(attention_agrees) {
    static const struct {
        pose_fn *pose;
        const char *dtype;
        int heads, queries, keys, depth;
        double hidden;
    } cases[] = {{processor, "f32", 2, 70, 45, 12, -INFINITY},
                 {processor, "f32", 1, 4, 6000, 128, -INFINITY},
                 {small_gpu, "f32", 3, 70, 77, 16, -FLT_MAX},
                 {large_gpu, "f16", 2, 19, 100, 37, -INFINITY}};
    graft_runtime *runtime = layer_runtime(cases[_i].pose);
    const size_t keys = (size_t)cases[_i].keys;
    graft_graph *graph = attention_graph(runtime, cases[_i].dtype, cases[_i].heads,
                                         cases[_i].queries, cases[_i].keys, cases[_i].depth);
    test_tensors inputs = test_random_inputs(graph, 1);
    /* Row 1 sees no key, and row 2 none in its first tiles. Row 3 has an infinite score. */
    for (size_t i = keys; i < 2 * keys + 40; i++)
        test_set(&inputs.at[3], i, cases[_i].hidden);
    test_set(&inputs.at[3], 3 * keys + 41, INFINITY);
    test_set(&inputs.at[0], inputs.at[0].count - 1, NAN);
    check(graph, on_the_games_device, &inputs, TEST_MAX_TENSORS, "attention");
    graft_runtime_destroy(runtime);
}
END_TEST

/* Heads that lie in one projection, a mask of bools, and PyTorch's guard for hidden rows. */
START_TEST(attention_reads_its_operands_where_they_lie) {
    graft_runtime *runtime = layer_runtime(_i ? small_gpu : processor);
    graft_graph *graph = test_graph(
        runtime,
        "{'graft':1,'outputs':['y'],'inputs':[{'name':'x','dtype':'f32','shape':[2,7,3,4]},"
        "{'name':'m','dtype':'bool','shape':[7,7]}],'constants':["
        "{'name':'low','dtype':'f32','shape':[],'values':['-inf']},"
        "{'name':'zero','dtype':'f32','shape':[],'values':[0]}],'nodes':["
        "{'op':'transpose','inputs':['x'],'outputs':['q'],'attrs':{'perm':[0,2,1,3]}},"
        "{'op':'transpose','inputs':['x'],'outputs':['k'],'attrs':{'perm':[0,2,3,1]}},"
        "{'op':'matmul','inputs':['q','k'],'outputs':['s']},"
        "{'op':'where','inputs':['m','s','low'],'outputs':['a']},"
        "{'op':'softmax','inputs':['a'],'outputs':['w']},"
        "{'op':'is_nan','inputs':['w'],'outputs':['n']},"
        "{'op':'where','inputs':['n','zero','w'],'outputs':['p']},"
        "{'op':'matmul','inputs':['p','q'],'outputs':['layer']},"
        "{'op':'transpose','inputs':['layer'],'outputs':['y'],'attrs':{'perm':[0,2,1,3]}}]}");
    test_tensors inputs = test_random_inputs(graph, 1);
    for (size_t i = 0; i < inputs.at[1].count; i++)
        test_set(&inputs.at[1], i, i % 7 < i / 7);
    check(graph, on_the_games_device, &inputs, TEST_MAX_TENSORS, "attention");
    graft_runtime_destroy(runtime);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_loop_test(tests, each_kernel_agrees, 0, TEST_COUNT(layers));
    tcase_add_test(tests, cooperative_matrices_agree_where_there_are_any);
    tcase_add_test(tests, what_cannot_be_bound_is_refused_with_the_reason);
    tcase_add_loop_test(tests, quantised_constants_are_widened_at_prepare, 0, 2);
    tcase_add_test(tests, weights_stored_as_f16_serve_an_f32_product);
    tcase_add_loop_test(tests, attention_agrees, 0, 4);
    tcase_add_loop_test(tests, attention_reads_its_operands_where_they_lie, 0, 2);
}

int main(void) {
    return game_main("vulkan products", add);
}
