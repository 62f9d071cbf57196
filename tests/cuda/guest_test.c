/* Recording on the GPU, and what the host's other threads notice of it. */
#include "cuda_common/provider.h"
#include "fixture.h"

#include <graft/ext/device.h>
#include <math.h>
#include <pthread.h>

#define WITH_FALLBACK "cuda_native,cpu_ref"
#define DRIVER(call) ck_assert_int_eq(call, CUDA_SUCCESS)

static graft_runtime *runtime;
static graft_graph *graph;
static test_tensors inputs;
static CUcontext context;
static CUstream stream;
static char *logged;

static void keep_log(void *user, graft_log_level level, const char *message) {
    (void)user, (void)level;
    test_append(&logged, "%s\n", message);
}

/* Three steps of one launch each, of which the middle one touches no port. */
static void set_up(void) {
    logged = test_format(" ");
    graft_runtime_options options = {.size = sizeof options, .log = keep_log};
    ck_assert_int_eq(graft_runtime_create(&options, &runtime, NULL), GRAFT_OK);
    graph = test_graph(runtime,
                       "{'graft':1,'inputs':[{'name':'x','dtype':'f32','shape':[4,6]}],'nodes':["
                       "{'op':'tile','inputs':['x'],'outputs':['a'],'attrs':{'repeats':[2,1]}},"
                       "{'op':'sin','inputs':['a'],'outputs':['b']},"
                       "{'op':'transpose','inputs':['b'],'outputs':['y']}],'outputs':['y']}");
    inputs = test_random_inputs(graph, 1);
    DRIVER(cuInit(0));
    DRIVER(cuDevicePrimaryCtxRetain(&context, 0));
    DRIVER(cuCtxPushCurrent(context));
    DRIVER(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
}

static void tear_down(void) {
    emulator_setup()->failing_call = NULL;
    test_tensors_free(&inputs);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
    DRIVER(cuStreamDestroy(stream));
    DRIVER(cuCtxPopCurrent(NULL));
    DRIVER(cuDevicePrimaryCtxRelease(0));
    free(logged);
    assert_device_is_clean();
}

static void assert_runs_right(graft_executor *executor) {
    test_tensors results = test_run(executor, &inputs);
    ck_assert_double_le(error_of(graph, &inputs, &results), test_tolerance(GRAFT_F32));
    test_tensors_free(&results);
}

static void *use_the_gpu(void *unused) {
    graft_executor *executor = test_executor(graph, "cuda_native");
    assert_runs_right(executor);
    graft_executor_destroy(executor);
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
    DRIVER(cuThreadExchangeStreamCaptureMode(&mode));
    ck_assert_int_eq(mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
    return unused;
}

static void on_another_thread(void *(*work)(void *)) {
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, work, NULL), 0);
    ck_assert_int_eq(pthread_join(thread, NULL), 0);
}

static long synchronised, refused;

static void *synchronise(void *unused) {
    DRIVER(cuCtxPushCurrent(context));
    ++*(cuCtxSynchronize() == CUDA_SUCCESS ? &synchronised : &refused);
    DRIVER(cuCtxPopCurrent(NULL));
    return unused;
}

static void let_the_host_synchronise(void) {
    emulator_setup()->meanwhile = NULL;
    on_another_thread(synchronise);
    emulator_setup()->meanwhile = let_the_host_synchronise;
}

START_TEST(the_emulator_refuses_to_synchronise_during_any_capture) {
    CUgraph captured = NULL;
    DRIVER(cuStreamBeginCapture(stream, (CUstreamCaptureMode)_i));
    on_another_thread(synchronise);
    ck_assert_int_eq(refused, 1);
    ck_assert_int_eq(cuStreamEndCapture(stream, &captured), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}
END_TEST

START_TEST(the_host_may_synchronise_the_device_at_any_moment) {
    graft_executor_destroy(test_executor(graph, "cuda_native"));
    emulator_setup()->meanwhile = let_the_host_synchronise;
    use_the_gpu(NULL);
    emulator_setup()->meanwhile = NULL;
    ck_assert_int_eq(refused, 0);
    ck_assert_int_gt(synchronised, 0);
    ck_assert_int_eq(emulator_count()->graph_launches, 1);
}
END_TEST

START_TEST(the_hosts_own_capture_survives) {
    CUgraph captured = NULL;
    DRIVER(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    on_another_thread(use_the_gpu);
    DRIVER(cuStreamEndCapture(stream, &captured));
    DRIVER(cuGraphDestroy(captured));
}
END_TEST

static const char *const recording_calls[] = {"cuGraphCreate", "cuGraphAddKernelNode",
                                              "cuGraphInstantiate", "cuGraphUpload"};

START_TEST(a_failed_recording_costs_only_speed_and_says_why) {
    emulator_setup()->failing_call = recording_calls[_i];
    emulator_setup()->failure = CUDA_ERROR_OUT_OF_MEMORY;
    graft_executor *executor = test_executor(graph, "cuda_native");
    test_assert_contains(logged, "from node 'a' on were not recorded");
    test_assert_contains(logged, recording_calls[_i]);
    assert_runs_right(executor);
    ck_assert_int_eq(emulator_count()->graph_launches, 0);
    graft_executor_destroy(executor);
}
END_TEST

START_TEST(a_device_lost_while_recording_is_not_used_again) {
    emulator_setup()->failing_call = recording_calls[_i];
    emulator_setup()->failure = CUDA_ERROR_LAUNCH_TIMEOUT;
    graft_executor *executor = test_executor(graph, WITH_FALLBACK);
    long kernels = emulator_count()->kernels;
    assert_runs_right(executor);
    ck_assert_int_eq(emulator_count()->kernels, kernels);
    graft_report *report = NULL;
    ck_assert_int_eq(graft_report_create(executor, &report, NULL), GRAFT_OK);
    const graft_refusal *refusal = test_find_node(report, "a")->refusals[0];
    ck_assert_int_eq(refusal->status, GRAFT_DEVICE_LOST);
    test_assert_contains(refusal->reason, "CUDA_ERROR_LAUNCH_TIMEOUT");
    graft_report_destroy(report);
    graft_executor_destroy(executor);
}
END_TEST

enum { SLOT_BYTES = 256, SLOTS = 4 };

static void run_between(graft_executor *executor, CUdeviceptr x, CUdeviceptr y, uint64_t seed) {
    const graft_port *port = graft_executor_output(executor, 0);
    test_tensors given = test_random_inputs(graph, seed);
    test_tensors results = {1, {test_tensor_create(port->dtype, port->rank, port->shape)}};
    graft_input input = {.data = (void *)x, .bytes = given.at[0].bytes};
    graft_output output = {.data = (void *)y, .bytes = port->bytes};
    DRIVER(cuMemcpyHtoDAsync(x, given.at[0].data, input.bytes, stream));
    ck_assert_int_eq(graft_run(executor, &input, 1, &output, 1, NULL), GRAFT_OK);
    DRIVER(cuMemcpyDtoHAsync(results.at[0].data, y, output.bytes, stream));
    ck_assert_double_le(error_of(graph, &given, &results), test_tolerance(GRAFT_F32));
    test_tensors_free(&given);
    test_tensors_free(&results);
}

/* With _i, the driver refuses to update a node, and the steps run one by one. */
START_TEST(a_recording_follows_the_hosts_buffers) {
    static const struct {
        size_t x, y;
        long updates;
    } runs[] = {{0, 1, 2}, {0, 1, 0}, {2, 1, 2}, {2, 3, 2}, {3, 2, 2}};
    graft_binding ports[] = {{.size = sizeof *ports, .name = "x", .domain = "cuda"},
                             {.size = sizeof *ports, .name = "y", .domain = "cuda"}};
    graft_executor_options options = {
        .bindings = ports, .binding_count = 2, .backends = "cuda_native", .queue = stream};
    graft_executor *executor = executor_with(graph, options, "in device memory");
    CUdeviceptr memory = 0;
    DRIVER(cuMemAlloc(&memory, (size_t)SLOTS * SLOT_BYTES));
    emulator_setup()->failing_call = _i ? "cuGraphExecKernelNodeSetParams" : NULL;
    emulator_setup()->failure = CUDA_ERROR_INVALID_VALUE;
    for (int i = 0; i < TEST_COUNT(runs); i++) {
        emulator_counts before = *emulator_count(), *after = emulator_count();
        run_between(executor, memory + runs[i].x * SLOT_BYTES, memory + runs[i].y * SLOT_BYTES, i);
        ck_assert_int_eq(after->graph_launches - before.graph_launches, !_i);
        ck_assert_int_eq(after->launches - before.launches, _i ? 3 : 0);
        ck_assert_int_eq(after->node_updates - before.node_updates, _i ? 0 : runs[i].updates);
    }
    ck_assert_int_eq(strstr(logged, "not recorded") != NULL, _i);
    graft_executor_destroy(executor);
    DRIVER(cuMemFree(memory));
}
END_TEST

/* Another maker's plugin for `sin`, which hands its queue to the driver as a stream. */
static graft_status prepare_sine(void *state, graft_step *step, graft_reason *reason) {
    (void)state, (void)reason;
    step->recordable = true;
    return GRAFT_OK;
}

static void compute_sine(const void *arguments) {
    const graft_node *node = arguments;
    for (int64_t i = 0; i < graft_element_count(node->inputs[0]); i++)
        ((float *)node->outputs[0]->data)[i] = sinf(((const float *)node->inputs[0]->data)[i]);
}

static graft_status run_sine(void *kernel, const graft_call *call, graft_reason *reason) {
    (void)kernel, (void)reason;
    DRIVER(emulator_enqueue(call->queue, compute_sine, call->nodes[0], sizeof(graft_node), 1));
    return GRAFT_OK;
}

static const void *device_alone(void *instance, const char *id) {
    return strcmp(id, GRAFT_EXT_DEVICE) == 0 ? cuda_provider_extension(instance, id) : NULL;
}

static const graft_plugin *sine_entry(uint32_t abi_version) {
    static const graft_row row = GRAFT_ROW("unary", GRAFT_BIT(GRAFT_F32), 0, 0, "function=sin");
    static const graft_plugin plugin = {.size = sizeof plugin,
                                        .abi_version = GRAFT_ABI_VERSION,
                                        .name = "sine",
                                        .version = "1",
                                        .domain = CUDA_DOMAIN,
                                        .rows = &row,
                                        .row_count = 1,
                                        .prepare = prepare_sine,
                                        .run = run_sine,
                                        .create = cuda_provider_create,
                                        .extension = device_alone};
    (void)abi_version;
    return &plugin;
}

START_TEST(another_makers_plugin_always_gets_a_real_stream) {
    ck_assert_int_eq(graft_plugin_register(runtime, sine_entry, NULL), GRAFT_OK);
    graft_executor_destroy(test_executor(graph, "cuda_native")); /* makes that the provider */
    graft_executor *executor = test_executor(graph, "sine,cuda_native");
    ck_assert(test_ran_on(executor, "b", "sine"));
    assert_runs_right(executor);
    graft_executor_destroy(executor);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, the_emulator_refuses_to_synchronise_during_any_capture, 0, 3);
    tcase_add_test(tests, the_host_may_synchronise_the_device_at_any_moment);
    tcase_add_test(tests, the_hosts_own_capture_survives);
    tcase_add_loop_test(tests, a_failed_recording_costs_only_speed_and_says_why, 0,
                        TEST_COUNT(recording_calls));
    tcase_add_loop_test(tests, a_device_lost_while_recording_is_not_used_again, 0,
                        TEST_COUNT(recording_calls));
    tcase_add_loop_test(tests, a_recording_follows_the_hosts_buffers, 0, 2);
    tcase_add_test(tests, another_makers_plugin_always_gets_a_real_stream);
}

int main(void) {
    return test_main("cuda as a guest", add);
}
