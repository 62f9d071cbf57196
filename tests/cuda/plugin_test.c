/* cuda_native as a host meets it: replay, the host's own stream and memory, and failures. */
#include "fixture.h"

#define WITH_FALLBACK "cuda_native,cpu_ref"

static graft_runtime *runtime;
static graft_graph *graph;
static test_tensors inputs;

/* Weights are packed, a table is uploaded, and a sum takes workspace. */
static void set_up(void) {
    runtime = test_runtime();
    graph = test_graph(
        runtime, "{'graft':1,'inputs':[{'name':'x','dtype':'f32','shape':[1,8,6,5]},"
                 "{'name':'w','dtype':'f32','shape':[8,8,3,3]}],'nodes':["
                 "{'op':'conv','inputs':['x','w'],'outputs':['c'],'attrs':{'padding':1}},"
                 "{'op':'resize','inputs':['c'],'outputs':['r'],'attrs':{'scales':[1,1,2,2]}},"
                 "{'op':'group_norm','inputs':['r'],'outputs':['n']},"
                 "{'op':'transpose','inputs':['n'],'outputs':['y']}],'outputs':['y']}");
    inputs = test_random_inputs(graph, 1);
}

static void tear_down(void) {
    test_tensors_free(&inputs);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
    assert_device_is_clean();
}

static void assert_runs_right(graft_executor *executor, graft_dtype precision) {
    test_tensors results = test_run(executor, &inputs);
    ck_assert_double_le(error_of(graph, &inputs, &results), test_tolerance(precision));
    test_tensors_free(&results);
}

static void assert_refusal(const graft_executor *executor, const char *node, const char *words) {
    graft_report *report = NULL;
    ck_assert_int_eq(graft_report_create(executor, &report, NULL), GRAFT_OK);
    const graft_node_info *info = test_find_node(report, node);
    ck_assert_uint_gt(info->refusal_count, 0);
    test_assert_contains(info->refusals[0]->reason, words);
    graft_report_destroy(report);
}

static void assert_uses(const graft_executor *executor, const char *kernel) {
    char *kernels = kernels_of(executor);
    test_assert_contains(kernels, kernel);
    free(kernels);
}

START_TEST(a_run_is_one_replay_between_pinned_copies) {
    graft_executor *executor = test_executor_fixing(graph, "cuda_native", &inputs, 1);
    emulator_counts before = *emulator_count(), *after = emulator_count();
    assert_runs_right(executor, GRAFT_F32);
    ck_assert_int_eq(after->graph_launches - before.graph_launches, 1);
    ck_assert_int_eq(after->launches, before.launches);
    ck_assert_int_eq(after->uploads - before.uploads, 1);
    ck_assert_int_eq(after->downloads - before.downloads, 1);
    ck_assert_int_eq(after->pageable_copies, before.pageable_copies);
    ck_assert_int_eq(after->allocations, before.allocations);
    graft_executor_destroy(executor);
}
END_TEST

/* An embedding, a padding mask made from the tokens, attention and a norm. */
START_TEST(a_transformer_stays_on_the_device) {
    graft_graph *model = test_graph(
        runtime, "{'graft':1,'inputs':[{'name':'tokens','dtype':'i64','shape':[12]},"
                 "{'name':'table','dtype':'f32','shape':[201,16]}],"
                 "'constants':[{'name':'first','dtype':'i64','shape':[],'values':[100]},"
                 "{'name':'masked','dtype':'f32','shape':[],'values':[-3.4e38]}],'nodes':["
                 "{'op':'add','inputs':['tokens','first'],'outputs':['ids']},"
                 "{'op':'gather','inputs':['table','ids'],'outputs':['e']},"
                 "{'op':'less','inputs':['ids','first'],'outputs':['padding']},"
                 "{'op':'not','inputs':['padding'],'outputs':['mask']},"
                 "{'op':'matmul','inputs':['e','e'],'outputs':['s'],'attrs':{'transpose_b':true}},"
                 "{'op':'where','inputs':['mask','s','masked'],'outputs':['m']},"
                 "{'op':'softmax','inputs':['m'],'outputs':['p']},"
                 "{'op':'matmul','inputs':['p','e'],'outputs':['a']},"
                 "{'op':'layer_norm','inputs':['a'],'outputs':['y'],'attrs':{'epsilon':1e-12}}],"
                 "'outputs':['y']}");
    graft_executor_options options = {
        .backends = WITH_FALLBACK, .precision = _i ? GRAFT_PRECISION_F16 : GRAFT_PRECISION_GRAPH};
    graft_executor *executor = executor_with(model, options, "a transformer");
    test_tensors values = test_random_inputs(model, 1);
    emulator_counts before = *emulator_count(), *after = emulator_count();
    test_tensors results = test_run(executor, &values);
    ck_assert_int_eq(after->uploads - before.uploads, 2);
    ck_assert_int_eq(after->downloads - before.downloads, 1);
    ck_assert_double_le(error_of(model, &values, &results),
                        test_tolerance(_i ? GRAFT_F16 : GRAFT_F32));
    test_tensors_free(&results);
    test_set(&values.at[0], 3, 101);
    ck_assert_int_eq(test_try_run(executor, &values, &results, &(graft_error){""}), GRAFT_INVALID);
    test_tensors_free(&values);
    test_tensors_free(&results);
    graft_executor_destroy(executor);
    graft_graph_destroy(model);
}
END_TEST

START_TEST(the_order_of_threads_changes_no_bit) {
    graft_executor *executor = test_executor(graph, "cuda_native");
    test_tensors first = test_run(executor, &inputs);
    emulator_setup()->order = EMULATOR_SHUFFLED;
    test_tensors second = test_run(executor, &inputs);
    ck_assert_mem_eq(first.at[0].data, second.at[0].data, first.at[0].bytes);
    test_tensors_free(&first);
    test_tensors_free(&second);
    graft_executor_destroy(executor);
}
END_TEST

START_TEST(half_precision_keeps_f32_at_the_ends) {
    graft_executor_options options = {.backends = "cuda_native", .precision = GRAFT_PRECISION_F16};
    graft_executor *executor = executor_with(graph, options, "f16");
    ck_assert_int_eq(graft_executor_output(executor, 0)->dtype, GRAFT_F32);
    assert_uses(executor, "gemm_f16");
    assert_runs_right(executor, GRAFT_F16);
    graft_executor_destroy(executor);
}
END_TEST

/* graphs/modconv.json at a smaller size. Only the product's operands are converted. */
START_TEST(a_modulated_convolution_takes_few_launches) {
    const char *dtype = _i ? "f32" : "f16";
    graft_graph *modconv = test_graph(
        runtime,
        "{'graft':1,'inputs':[{'name':'x','dtype':'%s','shape':[2,32,4,4]},"
        "{'name':'w','dtype':'%s','shape':[32,16,3,3]},{'name':'s','dtype':'%s','shape':[2,1,1,1]}]"
        ","
        "'nodes':[{'op':'conv','inputs':['x','w'],'outputs':['c'],'attrs':{'transposed':true,"
        "'stride':2,'padding':1,'output_padding':1}},"
        "{'op':'mul','inputs':['c','s'],'outputs':['y']}],'outputs':['y']}",
        dtype, dtype, dtype);
    graft_executor_options options = {.backends = "cuda_native", .precision = GRAFT_PRECISION_F16};
    graft_executor *executor = executor_with(modconv, options, dtype);
    test_tensors values = test_random_inputs(modconv, 1);
    long before = emulator_count()->kernels;
    test_tensors results = test_run(executor, &values);
    ck_assert_int_eq(emulator_count()->kernels - before, _i ? 4 : 2);
    ck_assert_double_le(error_of(modconv, &values, &results), test_tolerance(GRAFT_F16));
    test_tensors_free(&values);
    test_tensors_free(&results);
    graft_executor_destroy(executor);
    graft_graph_destroy(modconv);
}
END_TEST

/* The exponential and the division stay in f32, after a product in f16. */
START_TEST(a_chain_crosses_between_the_float_types) {
    graft_graph *mixed =
        test_graph(runtime, "{'graft':1,'inputs':[{'name':'x','dtype':'f32','shape':[6,8]},"
                            "{'name':'w','dtype':'f32','shape':[8,8]}],'nodes':["
                            "{'op':'matmul','inputs':['x','w'],'outputs':['a']},"
                            "{'op':'exp','inputs':['a'],'outputs':['e']},"
                            "{'op':'div','inputs':['a','e'],'outputs':['y']}],'outputs':['y']}");
    graft_executor_options options = {.backends = "cuda_native", .precision = GRAFT_PRECISION_F16};
    graft_executor *executor = executor_with(mixed, options, "mixed");
    char *kernels = kernels_of(executor);
    test_assert_contains(kernels, "gemm_f16");
    ck_assert_msg(!strstr(strstr(kernels, "gemm_f16"), "convert"), "%s", kernels);
    test_tensors values = test_random_inputs(mixed, 1), results = test_run(executor, &values);
    ck_assert_double_le(error_of(mixed, &values, &results), test_tolerance(GRAFT_F16));
    test_tensors_free(&values);
    test_tensors_free(&results);
    free(kernels);
    graft_executor_destroy(executor);
    graft_graph_destroy(mixed);
}
END_TEST

static void note_plugin(void *note, const graft_plugin_info *info) {
    if (strcmp(info->name, "cuda_native") == 0)
        *(char **)note = test_format("%s: %s", info->available ? "yes" : "no", info->reason);
}

static void assert_listed_as(const char *words) {
    char *note = NULL;
    ck_assert_int_eq(graft_plugin_list(runtime, true, note_plugin, (void *)&note, NULL), GRAFT_OK);
    ck_assert_ptr_nonnull(note);
    test_assert_contains(note, words);
    free(note);
}

START_TEST(every_kernel_passes_its_known_answer_test) {
    static const int capabilities[] = {75, 80, 86, 90, 120};
    emulator_setup()->capability = capabilities[_i];
    emulator_setup()->driver_version = 13010;
    char *expected = test_format("yes: Emulated GPU 0, sm_%d, CUDA 13.1", capabilities[_i]),
         *note = NULL;
    ck_assert_int_eq(graft_plugin_list(runtime, true, note_plugin, (void *)&note, NULL), GRAFT_OK);
    ck_assert_str_eq(note, expected);
    free(note);
    free(expected);
}
END_TEST

START_TEST(a_broken_kernel_is_withdrawn) {
    static const char *const kernels[] = {
        "convert",        "elementwise",   "move",          "reduce",        "pool",
        "resize",         "conv_general",  "depthwise_f16", "depthwise_f32", "gemm_f16_128x128",
        "gemm_f32_64x64", "conv_sum_taps", "scalar",        "gemm_f16_tn",   "halo_f16_16"};
    emulator_setup()->broken = kernels[_i];
    char *expected = test_format("withdrawn: %s", kernels[_i]);
    assert_listed_as(expected);
    free(expected);
    graft_executor *executor = test_executor(graph, WITH_FALLBACK);
    assert_runs_right(executor, GRAFT_F32);
    graft_executor_destroy(executor);
}
END_TEST

START_TEST(the_general_kernel_stands_in_for_the_tuned_ones) {
    emulator_setup()->broken = "gemm";
    graft_executor *executor = test_executor(graph, "cuda_native");
    assert_uses(executor, "conv_general");
    assert_runs_right(executor, GRAFT_F32);
    graft_executor_destroy(executor);
}
END_TEST

START_TEST(a_withdrawal_gives_its_reason) {
    emulator_setup()->broken = "resize";
    graft_executor *executor = test_executor(graph, WITH_FALLBACK);
    assert_refusal(executor, "r", "resize was withdrawn: in its known-answer test");
    graft_executor_destroy(executor);
}
END_TEST

START_TEST(without_a_working_kernel_the_plugin_is_unavailable) {
    emulator_setup()->broken = "";
    assert_listed_as("no: no kernel works");
}
END_TEST

START_TEST(a_launch_beyond_the_gpu_is_a_refusal) {
    emulator_setup()->max_blocks = 4;
    graft_graph *wide = test_node(runtime, "relu", "f32[16384]", "");
    graft_executor *executor = test_executor(wide, WITH_FALLBACK);
    assert_refusal(executor, "y", "needs 8 blocks along x, and the GPU allows 4");
    graft_executor_destroy(executor);
    graft_graph_destroy(wide);
}
END_TEST

START_TEST(sizes_beyond_32_bits_are_refused) {
    static const char *const cases[][4] = {
        {"relu", "f16[65536,32768]", "", "2147483648 elements"},
        {"conv", "f16[1,1,4] f16[1,1,1]", "'padding':1000000000,'stride':1000000", "padded axis"},
        {"conv", "f16[1,1,2] f16[1,1,1]", "'transposed':true,'stride':40000", "stride of 40000"}};
    graft_graph *huge = test_node(runtime, cases[_i][0], cases[_i][1], cases[_i][2]);
    graft_executor_options options = {.size = sizeof options, .backends = "cuda_native"};
    graft_memory_info memory = {.size = sizeof memory};
    graft_error error = {""};
    ck_assert_int_eq(graft_executor_measure(huge, &options, &memory, &error), GRAFT_UNSUPPORTED);
    test_assert_contains(error.message, cases[_i][3]);
    graft_graph_destroy(huge);
}
END_TEST

START_TEST(a_lost_device_costs_only_speed) {
    graft_executor *executor = test_executor(graph, WITH_FALLBACK);
    ck_assert(test_ran_on(executor, "c", "cuda_native"));
    emulator_setup()->fault_at = emulator_count()->kernels + 2;
    assert_runs_right(executor, GRAFT_F32);
    ck_assert(test_ran_on(executor, "c", "cpu_ref"));
    assert_refusal(executor, "c", "CUDA_ERROR_ILLEGAL_ADDRESS");
    graft_executor_destroy(executor);
}
END_TEST

START_TEST(a_device_lost_while_it_opens_names_the_kernel) {
    emulator_setup()->fault_at = 2;
    assert_listed_as("no: while the kernel elementwise was tested");
}
END_TEST

static long calls_of_a_run(long fail_at, CUresult failure) {
    long before = emulator_count()->calls;
    emulator_setup()->fail_at = fail_at ? before + fail_at : 0;
    emulator_setup()->failure = failure;
    graft_executor *executor = test_executor_fixing(graph, WITH_FALLBACK, &inputs, 1);
    assert_runs_right(executor, GRAFT_F32);
    graft_executor_destroy(executor);
    return emulator_count()->calls - before;
}

START_TEST(any_call_may_fail_once_the_device_is_open) {
    calls_of_a_run(0, CUDA_SUCCESS);
    for (long call = 1;
         calls_of_a_run(call, _i ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_INVALID_VALUE) >= call;)
        ck_assert_int_lt(++call, 1000);
}
END_TEST

/* Up to and through the first known-answer test, after which the calls repeat. */
START_TEST(any_call_may_fail_while_the_device_opens) {
    for (long call = 1; emulator_count()->kernels < 2; call++) {
        emulator_count()->kernels = 0;
        emulator_setup()->fault_at = 2;
        calls_of_a_run(call, CUDA_ERROR_OUT_OF_MEMORY);
        tear_down();
        set_up();
    }
}
END_TEST

START_TEST(the_host_chooses_the_gpu) {
    emulator_setup()->devices = 2;
    graft_executor_options options = {.backends = WITH_FALLBACK, .device_index = 1 + _i};
    graft_executor *executor = executor_with(graph, options, "another GPU");
    assert_runs_right(executor, GRAFT_F32);
    if (_i)
        assert_refusal(executor, "c", "there is no GPU 2");
    else
        ck_assert(test_ran_on(executor, "c", "cuda_native"));
    graft_executor_destroy(executor);
}
END_TEST

#define DRIVER(call) ck_assert_int_eq(call, CUDA_SUCCESS)

/* Every buffer begins `offset` bytes into an allocation that ends where it does. */
static void run_in_device_memory(graft_executor *executor, CUstream stream, test_tensors *values,
                                 size_t offset) {
    size_t count = values->count - 1;
    CUdeviceptr memory[TEST_MAX_TENSORS];
    graft_input buffers[TEST_MAX_TENSORS];
    for (size_t i = 0; i <= count; i++) {
        DRIVER(cuMemAlloc(&memory[i], offset + values->at[i].bytes));
        DRIVER(
            cuMemcpyHtoDAsync(memory[i] + offset, values->at[i].data, values->at[i].bytes, stream));
        buffers[i] = (graft_input){(void *)memory[i], values->at[i].bytes, 0, offset};
    }
    graft_output output = {(void *)memory[count], values->at[count].bytes, 0, offset};
    graft_error error = {""};
    emulator_counts before = *emulator_count();
    ck_assert_msg(graft_run(executor, buffers, count, &output, 1, &error) == GRAFT_OK, "%s",
                  error.message);
    ck_assert_int_eq(emulator_count()->uploads + emulator_count()->downloads,
                     before.uploads + before.downloads);
    DRIVER(cuMemcpyDtoHAsync(values->at[count].data, memory[count] + offset, output.bytes, stream));
    for (size_t i = 0; i <= count; i++)
        DRIVER(cuMemFree(memory[i]));
}

static void check_in_device_memory(graft_graph *node, CUstream stream) {
    graft_binding bindings[] = {{.size = sizeof *bindings, .name = "y", .domain = "cuda"},
                                {.size = sizeof *bindings, .name = "x0", .domain = "cuda"},
                                {.size = sizeof *bindings, .name = "x1", .domain = "cuda"}};
    graft_executor_options options = {.bindings = bindings,
                                      .binding_count = TEST_COUNT(bindings),
                                      .backends = "cuda_native",
                                      .queue = stream};
    graft_executor *executor = executor_with(node, options, "in device memory");
    const graft_port *y = graft_executor_output(executor, 0);
    for (size_t elements = 0; elements < 2; elements++) {
        test_tensors values = test_random_inputs(node, 1 + elements), given = values;
        values.at[values.count++] = test_tensor_create(y->dtype, y->rank, y->shape);
        run_in_device_memory(executor, stream, &values, elements * graft_dtype_size(y->dtype));
        test_tensors results = {1, {values.at[given.count]}};
        ck_assert_double_le(error_of(node, &given, &results), test_tolerance(y->dtype));
        test_tensors_free(&values);
    }
    graft_executor_destroy(executor);
    graft_graph_destroy(node);
}

/* These nodes would use 16-byte accesses, were the buffers aligned for them. */
START_TEST(the_hosts_stream_and_buffers_are_used_as_they_are) {
    CUcontext context = NULL, current = NULL;
    CUstream stream = NULL;
    DRIVER(cuInit(0));
    DRIVER(cuDevicePrimaryCtxRetain(&context, 0));
    DRIVER(cuCtxPushCurrent(context));
    DRIVER(cuStreamCreate(&stream, 0));
    check_in_device_memory(
        test_node(runtime, "matmul", "f16[24,32] f16[16,32]", "'transpose_b':true"), stream);
    check_in_device_memory(test_node(runtime, "conv", "f32[2,8,1] f32[8,1,1]", "'groups':8"),
                           stream);
    check_in_device_memory(
        test_node(runtime, "conv", "f16[1,70,8] f16[70,4,2]", "'transposed':true"), stream);
    check_in_device_memory(test_node(runtime, "add", "f16[4,16] f16[16]", ""), stream);
    check_in_device_memory(test_node(runtime, "concat", "f32[2,8] f32[2,4]", "'axis':1"), stream);
    DRIVER(cuStreamDestroy(stream));
    DRIVER(cuCtxPopCurrent(&current));
    ck_assert_ptr_eq(current, context);
    DRIVER(cuDevicePrimaryCtxRelease(0));
}
END_TEST

static void add(TCase *tests) {
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, a_run_is_one_replay_between_pinned_copies);
    tcase_add_loop_test(tests, a_transformer_stays_on_the_device, 0, 2);
    tcase_add_test(tests, the_order_of_threads_changes_no_bit);
    tcase_add_test(tests, half_precision_keeps_f32_at_the_ends);
    tcase_add_loop_test(tests, a_modulated_convolution_takes_few_launches, 0, 2);
    tcase_add_test(tests, a_chain_crosses_between_the_float_types);
    tcase_add_loop_test(tests, every_kernel_passes_its_known_answer_test, 0, 5);
    tcase_add_loop_test(tests, a_broken_kernel_is_withdrawn, 0, 15);
    tcase_add_test(tests, the_general_kernel_stands_in_for_the_tuned_ones);
    tcase_add_test(tests, a_withdrawal_gives_its_reason);
    tcase_add_test(tests, without_a_working_kernel_the_plugin_is_unavailable);
    tcase_add_test(tests, a_launch_beyond_the_gpu_is_a_refusal);
    tcase_add_loop_test(tests, sizes_beyond_32_bits_are_refused, 0, 3);
    tcase_add_test(tests, a_lost_device_costs_only_speed);
    tcase_add_test(tests, a_device_lost_while_it_opens_names_the_kernel);
    tcase_add_loop_test(tests, any_call_may_fail_once_the_device_is_open, 0, 2);
    tcase_add_test(tests, any_call_may_fail_while_the_device_opens);
    tcase_add_loop_test(tests, the_host_chooses_the_gpu, 0, 2);
    tcase_add_test(tests, the_hosts_stream_and_buffers_are_used_as_they_are);
}

int main(void) {
    return test_main("cuda_native plugin", add);
}
