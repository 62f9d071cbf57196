/* Convolutions that the real cuDNN plans and the stand-in computes, against cpu_ref. */
#include "harness.h"

#include <inttypes.h>

enum { MAX_AXES = 3, FEATURE_COMBINATIONS = 1 << 6 };
enum { TRANSPOSED = 1, GROUPED = 2, DILATED = 4, STRIDED = 8, BIASED = 16, HALF = 32 };

static const int capabilities[] = {75, 80, 90, 120};

#define INEXACT_NOTES                                                                              \
    (NOTE(DOWN_CONVERT_INPUTS) | NOTE(REDUCED_PRECISION_REDUCTION) | NOTE(NONDETERMINISTIC) |      \
     NOTE(FFT) | NOTE(WINOGRAD_TILE_6x6) | NOTE(WINOGRAD_TILE_13x13))

static void append_list(char **text, const char *before, const int64_t *values, int count,
                        const char *after) {
    test_append(text, "%s", before);
    for (int i = 0; i < count; i++)
        test_append(text, "%s%" PRId64, i ? "," : "", values[i]);
    test_append(text, "%s", after);
}

typedef struct window {
    int64_t size[MAX_AXES], kernel[MAX_AXES], stride[MAX_AXES], dilation[MAX_AXES];
    int64_t padding[2 * MAX_AXES], output_padding[MAX_AXES];
} window;

static window random_window(int axes, int features, uint64_t *state) {
    window w = {0};
    for (int i = 0; i < axes; i++) {
        w.kernel[i] = test_random_int(state, 1, 5 - axes);
        w.stride[i] = features & STRIDED ? test_random_int(state, 1 + (i == 0), 3) : 1;
        w.dilation[i] = features & DILATED ? test_random_int(state, 1 + (i == 0), 3) : 1;
        int64_t before = w.padding[i] = test_random_int(state, 0, 2);
        int64_t after = w.padding[axes + i] = test_random_int(state, 0, 2);
        int64_t span = (w.kernel[i] - 1) * w.dilation[i] + 1, least = span - before - after;
        if (features & TRANSPOSED) {
            int64_t valid = w.stride[i] > w.dilation[i] ? w.stride[i] : w.dilation[i];
            int64_t within_cudnn = w.stride[i] + after;
            w.output_padding[i] =
                test_random_int(state, 0, (valid < within_cudnn ? valid : within_cudnn) - 1);
            least = (1 - least + w.stride[i] - 1) / w.stride[i] + 1;
        }
        w.size[i] = (least > 1 ? least : 1) + test_random_int(state, 0, 12 / (axes * axes));
    }
    return w;
}

static char *random_conv(int axes, int features, uint64_t *state) {
    static const int64_t widths[] = {1, 2, 3, 4, 8};
    const char *type = features & HALF ? "f16" : "f32";
    int64_t groups = features & GROUPED ? test_random_int(state, 2, 4) : 1;
    int64_t in = widths[test_random_int(state, 0, TEST_COUNT(widths) - 1)];
    int64_t out = widths[test_random_int(state, 0, TEST_COUNT(widths) - 1)];
    window w = random_window(axes, features, state);
    char *inputs =
        test_format("%s[%" PRId64 ",%" PRId64, type, test_random_int(state, 1, 2), groups * in);
    append_list(&inputs, ",", w.size, axes, "] ");
    test_append(&inputs, "%s[%" PRId64 ",%" PRId64, type,
                groups * (features & TRANSPOSED ? in : out), features & TRANSPOSED ? out : in);
    append_list(&inputs, ",", w.kernel, axes, "]");
    if (features & BIASED)
        test_append(&inputs, " %s[%" PRId64 "]", type, groups * out);
    char *attrs = test_format("'groups':%" PRId64, groups);
    append_list(&attrs, ",'stride':[", w.stride, axes, "]");
    append_list(&attrs, ",'dilation':[", w.dilation, axes, "]");
    append_list(&attrs, ",'padding':[", w.padding, 2 * axes, "]");
    if (features & TRANSPOSED)
        append_list(&attrs, ",'transposed':true,'output_padding':[", w.output_padding, axes, "]");
    char *json = test_node_json("conv", inputs, attrs);
    free(inputs);
    free(attrs);
    return json;
}

/* With cudnn as the whole list, a case that it does not plan fails the test. */
static void check_random_conv(int axes, int features, uint64_t *state) {
    char *json = random_conv(axes, features, state);
    graft_graph *graph = test_graph(runtime, "%s", json);
    test_tensors inputs = test_random_inputs(graph, test_random(state));
    size_t first_constant = test_random_int(state, 0, 1) ? 1 : inputs.count;
    stand_in_count()->notes = 0;
    graft_executor *executor = test_executor_fixing(graph, "cudnn", &inputs, first_constant);
    test_tensors results = test_run(executor, &inputs);
    test_tensors expected = test_run_on(graph, "cpu_ref", &inputs);
    double error = test_error(&results.at[0], &expected.at[0]);
    ck_assert_msg(error <= test_tolerance(results.at[0].dtype), "%g for %s", error, json);
    uint32_t forbidden = INEXACT_NOTES | (features & HALF ? NOTE(WINOGRAD) : NOTE(TENSOR_CORE));
    ck_assert_msg(!(stand_in_count()->notes & forbidden), "an inexact engine ran %s", json);
    graft_executor_destroy(executor);
    test_tensors_free(&inputs);
    test_tensors_free(&results);
    test_tensors_free(&expected);
    graft_graph_destroy(graph);
    free(json);
}

START_TEST(every_combination_is_planned_and_right) {
    uint64_t state = (uint64_t)_i;
    emulator_setup()->capability = capabilities[_i];
    harness_open_plugin();
    for (int axes = 1; axes <= MAX_AXES; axes++)
        for (int features = 0; features < FEATURE_COMBINATIONS; features++)
            check_random_conv(axes, features, &state);
    ck_assert_int_ge(stand_in_count()->executions, (long)MAX_AXES * FEATURE_COMBINATIONS);
}
END_TEST

/* `c` is a convolution of `x`, and `z` has its shape. */
static graft_graph *layer(const char *type, bool bias, const char *attrs, const char *nodes,
                          const char *outputs) {
    return test_graph(runtime,
                      "{'graft':1,'inputs':[{'name':'x','dtype':'%s','shape':[2,8,5,7]},"
                      "{'name':'w','dtype':'%s','shape':[8,8,3,3]},"
                      "{'name':'b','dtype':'%s','shape':[8]},"
                      "{'name':'z','dtype':'%s','shape':[2,8,5,7]}],'nodes':[{'op':'conv',"
                      "'inputs':['x','w'%s],'outputs':['c'],'attrs':{'padding':1%s}},%s],"
                      "'outputs':[%s]}",
                      type, type, type, type, bias ? ",'b'" : "", attrs, nodes, outputs);
}

#define NODE(op, inputs, output) "{'op':'" op "','inputs':[" inputs "],'outputs':['" output "']}"
#define RELU NODE("relu", "'c'", "y")
#define LEAKY "{'op':'leaky_relu','inputs':['c'],'outputs':['y'],'attrs':{'alpha':0.2}}"
#define CLIP "{'op':'clip','inputs':['c'],'outputs':['y'],'attrs':{'alpha':-0.5,'beta':1}}"
#define SUM_RELU(inputs) NODE("add", inputs, "s") "," NODE("relu", "'s'", "y")
#define BACKWARD ",'transposed':true"

static const struct fusion {
    const char *attrs, *nodes, *outputs, *kernel;
    bool bias, one_step;
} fusions[] = {
    {"", RELU, "'y'", "forward+bias+relu, engine", true, true},
    {"", SUM_RELU("'c','z'"), "'y'", "forward+bias+add+relu, engine", true, true},
    {"", SUM_RELU("'x','c'"), "'y'", "forward+bias+add+relu, engine", true, true},
    {"", NODE("add", "'z','c'", "y"), "'y'", "forward+bias+add, engine", true, true},
    {"", SUM_RELU("'c','c'"), "'y'", "forward+bias, engine", true, false},
    {"", RELU, "'y','c'", "forward+bias, engine", true, false},
    {"", LEAKY, "'y'", "forward+bias, engine", true, false},
    {"", RELU, "'y'", "forward, engine", false, false},
    {BACKWARD, RELU, "'y'", "then epilogue", true, true},
    {BACKWARD, LEAKY, "'y'", "then epilogue", true, true},
    {BACKWARD, CLIP, "'y'", "then epilogue", true, true},
    {BACKWARD, SUM_RELU("'z','c'"), "'y'", "then epilogue", true, true},
};

START_TEST(what_follows_a_convolution_is_fused) {
    const struct fusion *test = &fusions[_i / 2];
    bool half = _i % 2;
    graft_graph *graph =
        layer(half ? "f16" : "f32", test->bias, test->attrs, test->nodes, test->outputs);
    graft_executor *executor = test_executor(graph, "cudnn");
    placement conv = placement_of(executor, "c");
    test_assert_contains(conv.kernel, test->kernel);
    ck_assert_int_eq(placement_of(executor, "y").step == conv.step, test->one_step);
    ck_assert_double_le(error_of(graph, executor), test_tolerance(half ? GRAFT_F16 : GRAFT_F32));
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
}
END_TEST

#define WIDE_LAYER "f32[1,64,14,14] f32[64,64,3,3] f32[64]"

START_TEST(tensor_cores_take_f32_only_when_asked) {
    static const graft_precision precisions[] = {GRAFT_PRECISION_GRAPH, GRAFT_PRECISION_TF32,
                                                 GRAFT_PRECISION_F16};
    bool exact = precisions[_i] == GRAFT_PRECISION_GRAPH;
    graft_graph *graph = test_node(runtime, "conv", WIDE_LAYER, "'padding':1");
    graft_executor *executor = executor_with(graph, "cudnn", precisions[_i]);
    stand_in_count()->notes = 0;
    double error = error_of(graph, executor);
    ck_assert_int_eq(graft_executor_output(executor, 0)->dtype, GRAFT_F32);
    ck_assert_int_eq(!(stand_in_count()->notes & NOTE(TENSOR_CORE)), exact);
    ck_assert_int_eq(error <= test_tolerance(GRAFT_F32), exact);
    ck_assert_double_le(error, test_tolerance(GRAFT_F16));
    ck_assert_int_eq(placement_of(executor, "y").accuracy == GRAFT_ACCURACY_TF32,
                     precisions[_i] == GRAFT_PRECISION_TF32);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
}
END_TEST

START_TEST(a_winograd_engine_says_so) {
    graft_graph *graph = test_node(runtime, "conv", "f32[1,4,6,6] f32[4,4,3,3]", "");
    stand_in_setup()->added_notes = NOTE(WINOGRAD) | NOTE(WINOGRAD_TILE_4x4);
    ck_assert_int_eq(place_and_check(graph, "cudnn").accuracy, GRAFT_ACCURACY_WINOGRAD);
    graft_graph_destroy(graph);
}
END_TEST

START_TEST(winograd_is_kept_from_a_result_that_must_be_exact) {
    graft_graph *graph = layer("f32", false, "", NODE("floor", "'c'", "y"), "'y'");
    stand_in_setup()->added_notes = NOTE(WINOGRAD);
    graft_executor *executor = test_executor(graph, "cudnn,cpu_ref");
    test_assert_contains(placement_of(executor, "c").reason, "inexact");
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
}
END_TEST

START_TEST(a_plan_serves_equal_layers_and_later_executors) {
    graft_graph *graph =
        layer("f16", true, "",
              "{'op':'conv','inputs':['c','w','b'],'outputs':['y'],'attrs':{'padding':1}}", "'y'");
    graft_graph *single = layer("f16", true, "", NODE("identity", "'c'", "y"), "'y'");
    place_and_check(single, "cudnn");
    graft_graph_destroy(single);
    long plans = stand_in_count()->plans;
    for (int round = 0; round < 2; round++)
        place_and_check(graph, "cudnn");
    ck_assert_int_eq(stand_in_count()->plans, plans);
    ck_assert_int_eq(stand_in_count()->handles, 1);
    graft_executor *first = test_executor(graph, "cudnn"), *second = test_executor(graph, "cudnn");
    ck_assert_int_eq(stand_in_count()->handles, 2);
    graft_executor_destroy(first);
    graft_executor_destroy(second);
    graft_graph_destroy(graph);
}
END_TEST

START_TEST(unused_plans_are_dropped_and_used_ones_kept) {
    enum { SHAPES = 150 };
    graft_graph *kept = test_node(runtime, "conv", "f32[1,2,3] f32[3,2,1]", "");
    graft_executor *executor = test_executor(kept, "cudnn");
    long objects[2] = {0};
    for (int size = 1; size <= SHAPES; size++) {
        char *inputs = test_format("f32[1,2,%d] f32[2,2,1]", size);
        graft_graph *graph = test_node(runtime, "conv", inputs, "");
        graft_executor_destroy(test_executor(graph, "cudnn"));
        graft_graph_destroy(graph);
        free(inputs);
        objects[size == SHAPES] = stand_in_count()->objects;
    }
    ck_assert_int_eq(objects[1], objects[0]);
    ck_assert_double_le(error_of(kept, executor), test_tolerance(GRAFT_F32));
    graft_executor_destroy(executor);
    graft_graph_destroy(kept);
}
END_TEST

START_TEST(a_run_plans_and_allocates_nothing) {
    graft_graph *graph = layer("f16", true, BACKWARD, RELU, "'y'");
    graft_executor *executor = test_executor(graph, "cudnn");
    ck_assert_double_le(error_of(graph, executor), test_tolerance(GRAFT_F16));
    stand_in_counts before = *stand_in_count();
    long allocations = emulator_count()->allocations;
    ck_assert_double_le(error_of(graph, executor), test_tolerance(GRAFT_F16));
    ck_assert_int_eq(stand_in_count()->plans, before.plans);
    ck_assert_int_eq(stand_in_count()->variant_packs, before.variant_packs);
    ck_assert_int_eq(emulator_count()->allocations, allocations);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
}
END_TEST

typedef struct device_host {
    CUcontext context;
    CUstream stream;
    CUdeviceptr memory;
} device_host;

#define CU(call) ck_assert_int_eq(call, CUDA_SUCCESS)

/* Every buffer lies `shift` bytes into its slot. */
static void check_device_run(const device_host *host, graft_graph *graph, graft_executor *executor,
                             size_t slot, size_t shift) {
    test_tensors inputs = test_random_inputs(graph, shift);
    test_tensors expected = test_run_on(graph, "cpu_ref", &inputs);
    test_tensor *y = &expected.at[0], result = test_tensor_create(y->dtype, y->rank, y->shape);
    graft_input in[TEST_MAX_TENSORS];
    for (size_t i = 0; i < inputs.count; i++) {
        CUdeviceptr address = host->memory + (i + 1) * slot + shift;
        in[i] = (graft_input){.data = (void *)(uintptr_t)address, .bytes = inputs.at[i].bytes};
        CU(cuMemcpyHtoDAsync(address, inputs.at[i].data, inputs.at[i].bytes, host->stream));
    }
    graft_output out = {.data = (void *)(uintptr_t)(host->memory + shift), .bytes = y->bytes};
    graft_error error;
    ck_assert_msg(!graft_run(executor, in, inputs.count, &out, 1, &error), "%s", error.message);
    CU(cuMemcpyDtoHAsync(result.data, host->memory + shift, result.bytes, host->stream));
    CU(cuStreamSynchronize(host->stream));
    ck_assert_double_le(test_error(&result, y), test_tolerance(y->dtype));
    free(result.data);
    test_tensors_free(&inputs);
    test_tensors_free(&expected);
}

START_TEST(device_buffers_may_move_and_need_only_natural_alignment) {
    enum { SLOT = 4096, PORTS = 5 };
    static const char *const names[PORTS] = {"x", "w", "b", "z", "y"};
    bool half = _i % 2;
    device_host host;
    CU(cuInit(0));
    CU(cuDevicePrimaryCtxRetain(&host.context, 0));
    CU(cuCtxPushCurrent(host.context));
    CU(cuStreamCreate(&host.stream, CU_STREAM_NON_BLOCKING));
    CU(cuMemAlloc(&host.memory, (size_t)SLOT * PORTS));
    graft_binding bindings[PORTS];
    for (int i = 0; i < PORTS; i++)
        bindings[i] = (graft_binding){.size = sizeof *bindings, .name = names[i], .domain = "cuda"};
    graft_graph *graph =
        layer(half ? "f16" : "f32", true, _i / 2 ? BACKWARD : "", SUM_RELU("'c','z'"), "'y'");
    graft_executor_options options = {.size = sizeof options,
                                      .bindings = bindings,
                                      .binding_count = PORTS,
                                      .backends = "cudnn",
                                      .queue = host.stream};
    graft_executor *executor = NULL;
    graft_error error;
    ck_assert_msg(!graft_executor_create(graph, &options, &executor, &error), "%s", error.message);
    check_device_run(&host, graph, executor, SLOT, 0);
    check_device_run(&host, graph, executor, SLOT, half ? 2 : 4);
    long packs = stand_in_count()->variant_packs;
    check_device_run(&host, graph, executor, SLOT, half ? 2 : 4);
    ck_assert_int_eq(stand_in_count()->variant_packs, packs);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    CU(cuMemFree(host.memory));
    CU(cuStreamDestroy(host.stream));
    CU(cuCtxPopCurrent(NULL));
    CU(cuDevicePrimaryCtxRelease(0));
}
END_TEST

static void add_tests(TCase *tests) {
    harness_attach(tests);
    tcase_add_loop_test(tests, every_combination_is_planned_and_right, 0, TEST_COUNT(capabilities));
    tcase_add_loop_test(tests, what_follows_a_convolution_is_fused, 0, 2 * TEST_COUNT(fusions));
    tcase_add_loop_test(tests, tensor_cores_take_f32_only_when_asked, 0, 3);
    tcase_add_test(tests, a_winograd_engine_says_so);
    tcase_add_test(tests, winograd_is_kept_from_a_result_that_must_be_exact);
    tcase_add_test(tests, a_plan_serves_equal_layers_and_later_executors);
    tcase_add_test(tests, unused_plans_are_dropped_and_used_ones_kept);
    tcase_add_test(tests, a_run_plans_and_allocates_nothing);
    tcase_add_loop_test(tests, device_buffers_may_move_and_need_only_natural_alignment, 0, 4);
}

int main(void) {
    return test_main("cudnn convolutions", add_tests);
}
