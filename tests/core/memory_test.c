/* The host's allocator: measuring, the limit, and failures. */
#include "scene.h"

#include <cJSON.h>
#include <errno.h>

START_TEST(memory_can_be_measured_and_capped) {
    ledger book = {0};
    graft_runtime_options hooks = ledger_options(&book);
    graft_binding shape = BINDING(NULL, .rank = 4, .shape = {1, 3, 200, 200});
    graft_memory_info needed = {sizeof needed, .total = 0};
    for (int round = 0; round < 3; round++) {
        hooks.memory_limit = round == 2 ? needed.total - needed.arena / 2
                             : round    ? needed.total + needed.total / 50
                                        : 0;
        graft_runtime *runtime = mock_runtime(&hooks);
        graft_graph *graph;
        graft_executor *executor = NULL;
        graft_executor_options *options = OPTIONS(&shape, 1, .backends = "cpu_simd");
        assert_ok(graft_graph_load(runtime, UPSCALER, NULL, &graph, &error));
        if (round == 0)
            assert_ok(graft_executor_measure(graph, options, &needed, &error));
        if (round == 2)
            assert_fails(graft_executor_create(graph, options, &executor, &error),
                         GRAFT_OUT_OF_MEMORY, "memory limit");
        else
            assert_ok(graft_executor_create(graph, options, &executor, &error));
        if (round == 0)
            ck_assert_uint_eq(book.bytes, needed.total);
        graft_executor_destroy(executor);
        graft_graph_destroy(graph);
        graft_runtime_destroy(runtime);
        ck_assert_uint_eq(book.bytes, 0);
    }
}
END_TEST

/* The limit has room for the weights, but not for the copy that `mock` packs. */
START_TEST(a_node_that_the_limit_moves_is_reported) {
    ledger book = {0};
    graft_runtime_options hooks = ledger_options(&book);
    hooks.memory_limit = sizeof(float[512][512]) * 3 / 2;
    graft_runtime *runtime = mock_runtime(&hooks);
    graft_graph *graph = test_node(runtime, "conv", "f32[1,512,1] f32[512,512,1]", "");
    test_tensors inputs = test_random_inputs(graph, 1);
    graft_binding fixed =
        BINDING("x1", .values = inputs.at[1].data, .values_size = inputs.at[1].bytes);
    graft_executor *executor;
    graft_report *report;
    assert_fails(graft_executor_create(graph, OPTIONS(&fixed, 1, "mock"), &executor, &error),
                 GRAFT_OUT_OF_MEMORY, "mock: no memory for 1048576 bytes of packed weights");
    book.log[0] = '\0';
    assert_ok(graft_executor_create(graph, OPTIONS(&fixed, 1, "mock,cpu_ref"), &executor, &error));
    test_assert_contains(book.log,
                         "2 node 'y': mock failed, so a later backend is tried: no memory");
    assert_ok(graft_report_create(executor, &report, &error));
    ck_assert_uint_eq(report->fallback_count, 1);
    ck_assert_int_eq(test_find_node(report, "y")->refusals[0]->status, GRAFT_OUT_OF_MEMORY);
    graft_report_destroy(report);
    test_tensors_free(&inputs);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

/* Four 3x3 convolutions with fixed weights, on an image of any size. */
typedef struct stack_of_convs {
    graft_runtime *runtime;
    graft_graph *graph;
    unsigned char *weights;
} stack_of_convs;

static stack_of_convs load_convs(const graft_runtime_options *hooks, int channels) {
    size_t bytes = sizeof(float[3][3]) * (size_t)(channels * channels);
    char *header = NULL;
    for (size_t i = 0; i < 4; i++)
        test_append(
            &header,
            "%c\"w%zu\":{\"dtype\":\"F32\",\"shape\":[%d,%d,3,3],\"data_offsets\":[%zu,%zu]}",
            i ? ',' : '{', i, channels, channels, i * bytes, (i + 1) * bytes);
    test_append(&header, "}");
    uint64_t length = strlen(header);
    size_t size = sizeof length + length + 4 * bytes;
    stack_of_convs made = {mock_runtime(hooks), .weights = calloc(size, 1)};
    memcpy(made.weights, &length, sizeof length);
    memcpy(made.weights + sizeof length, header, length + 1); /* the values overwrite its end */
    uint64_t random = 1;
    for (size_t at = sizeof length + length; at < size; at += sizeof(float))
        memcpy(made.weights + at, &(float){(float)test_random_real(&random)}, sizeof(float));
    char *json = test_format("{\"graft\":1,\"inputs\":[{\"name\":\"v0\",\"dtype\":\"f32\","
                             "\"shape\":[1,%d,\"H\",\"W\"]}],"
                             "\"outputs\":[\"v4\"],\"nodes\":[",
                             channels);
    for (int i = 0; i < 4; i++)
        test_append(&json,
                    "{\"op\":\"conv\",\"inputs\":[\"v%d\",\"w%d\"],\"outputs\":[\"v%d\"],\"attrs\":"
                    "{\"padding\":1}}%s",
                    i, i, i + 1, i < 3 ? "," : "]}");
    graft_graph_options options = {sizeof options, .weights = made.weights, .weights_size = size};
    assert_ok(
        graft_graph_load_memory(made.runtime, json, strlen(json), &options, &made.graph, &error));
    free(header);
    free(json);
    return made;
}

static graft_status create_at(const stack_of_convs *convs, int64_t side, graft_executor **executor,
                              graft_error *error) {
    int64_t channels = graft_graph_input(convs->graph, 0)->shape[1];
    graft_binding shape = BINDING(NULL, .rank = 4, .shape = {1, channels, side, side});
    return graft_executor_create(convs->graph, OPTIONS(&shape, 1, "cpu_simd,cpu_ref"), executor,
                                 error);
}

static void unload_convs(const stack_of_convs *convs) {
    graft_graph_destroy(convs->graph);
    graft_runtime_destroy(convs->runtime);
    free(convs->weights);
}

START_TEST(a_larger_limit_is_never_worse_and_a_quoted_one_works) {
    stack_of_convs convs = load_convs(NULL, 64);
    size_t least_that_worked = 0;
    size_t quoted = 0;
    size_t fallbacks = SIZE_MAX;
    for (size_t limit = 600000; limit < 6000000; limit += 100000) {
        graft_executor *executor;
        graft_report *report;
        graft_error refusal;
        graft_runtime_set_memory_limit(convs.runtime, limit);
        if (create_at(&convs, 48, &executor, &refusal) != GRAFT_OK) {
            ck_assert_msg(!least_that_worked, "%zu works, but not %zu", least_that_worked, limit);
            const char *figure = strstr(refusal.message, "it needs ");
            if (!figure)
                continue;
            quoted = strtoull(figure + strlen("it needs "), NULL, 10);
            graft_runtime_set_memory_limit(convs.runtime, quoted);
            assert_ok(create_at(&convs, 48, &executor, &error));
            graft_executor_destroy(executor);
            continue;
        }
        least_that_worked = least_that_worked ? least_that_worked : limit;
        graft_runtime_set_memory_limit(convs.runtime, 0);
        assert_ok(graft_report_create(executor, &report, &error));
        ck_assert_uint_le(report->memory->total, limit);
        ck_assert_uint_le(report->fallback_count, fallbacks);
        fallbacks = report->fallback_count;
        /* Weights, plain packs and two images leave room to spare by then. */
        ck_assert_msg(!fallbacks || limit < 3000000, "a node left cpu_simd under %zu", limit);
        graft_report_destroy(report);
        graft_executor_destroy(executor);
    }
    ck_assert(least_that_worked && quoted);
    unload_convs(&convs);
}
END_TEST

/* Even the leanest kernel of cpu_simd rearranges a layer's weights in its workspace. */
START_TEST(the_reference_runs_what_no_workspace_fits) {
    enum { CHANNELS = 256, ROOM = 500000 };
    stack_of_convs convs = load_convs(NULL, CHANNELS);
    graft_runtime_set_memory_limit(convs.runtime,
                                   sizeof(float[4][CHANNELS][CHANNELS][3][3]) + ROOM);
    graft_executor *executor;
    assert_ok(create_at(&convs, 8, &executor, &error));
    graft_executor_destroy(executor);
    unload_convs(&convs);
}
END_TEST

/* With `_i`, each executor is made while the one before it still exists. */
START_TEST(packs_for_other_sizes_are_freed) {
    static const int64_t sides[] = {64, 2, 5, 8, 12, 20, 33, 100, 64};
    ledger book = {0};
    graft_runtime_options hooks = ledger_options(&book);
    stack_of_convs convs = load_convs(&hooks, 128);
    graft_executor *current = NULL;
    size_t at_first = 0;
    for (int i = 0; i < TEST_COUNT(sides); i++) {
        graft_executor *next;
        if (!_i)
            graft_executor_destroy(current);
        assert_ok(create_at(&convs, sides[i], &next, &error));
        if (_i)
            graft_executor_destroy(current);
        current = next;
        at_first = i ? at_first : book.bytes;
    }
    ck_assert_uint_le(book.bytes, at_first + at_first / 50);
    graft_executor_destroy(current);
    unload_convs(&convs);
}
END_TEST

START_TEST(a_tiny_node_takes_little_memory_to_plan) {
    enum { NODES = 2000, MOST_BYTES_EACH = 8000 };
    ledger book = {0};
    graft_runtime_options hooks = ledger_options(&book);
    graft_runtime *runtime = mock_runtime(&hooks);
    char *nodes = NULL;
    for (int i = 0; i < NODES; i++)
        test_append(&nodes, "%s{'op':'conv','inputs':['v%d','w'],'outputs':['v%d']}", i ? "," : "",
                    i, i + 1);
    graft_graph *graph =
        test_graph(runtime,
                   "{'graft':1,'inputs':[{'name':'v0','dtype':'f32','shape':[1,1,2,2]}],'constants'"
                   ":[{'name':'w',"
                   "'dtype':'f32','shape':[1,1,1,1],'values':[1]}],'nodes':[%s],'outputs':['v%d']}",
                   nodes, NODES);
    graft_executor *executor = test_executor(graph, "cpu_simd");
    ck_assert_uint_le(book.bytes / NODES, MOST_BYTES_EACH);
    free(nodes);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

/* ---- Failing each allocation in turn ---- */

static const struct {
    bool upscaler, for_good; /* `for_good`: every later allocation fails too, until a call does */
    graft_precision precision;
    graft_verify verify;
} lives[] = {{.upscaler = true},
             {.precision = GRAFT_PRECISION_F16},
             {.for_good = true},
             {.verify = GRAFT_VERIFY_MEMORY}};

typedef struct life {
    ledger book;
    const scene *answer;
    double tolerance;
    graft_error error;
    int setbacks;
} life;

/* True if the call should be made again, which must then succeed: memory is back by then. */
static bool ran_out(life *one, graft_status status) {
    if (status == GRAFT_OK)
        return false;
    ck_assert_msg(status == GRAFT_OUT_OF_MEMORY && one->book.fail_at && one->error.message[0],
                  "after call %ld, %s: %s", one->book.calls, graft_status_name(status),
                  one->error.message);
    one->book.fail_at = 0;
    one->setbacks++;
    return true;
}

#define SURVIVE(one, call)                                                                         \
    while (ran_out(one, call)) {                                                                   \
    }

static graft_status run_and_check(life *one, graft_executor *executor) {
    test_tensors results;
    graft_status status = test_try_run(executor, &one->answer->inputs, &results, &one->error);
    if (status == GRAFT_OK)
        ck_assert_double_le(test_error(&results.at[0], &one->answer->expected.at[0]),
                            one->tolerance);
    test_tensors_free(&results);
    return status;
}

static void visit(void *user, const graft_plugin_info *info) {
    (void)user;
    ck_assert_ptr_nonnull(info->name);
}

static graft_runtime *start(life *one) {
    graft_runtime_options hooks = ledger_options(&one->book);
    graft_runtime *runtime;
    graft_error *error = &one->error;
    hooks.threads = 1;
    hooks.no_default_plugins = true;
    SURVIVE(one, graft_runtime_create(&hooks, &runtime, error));
    SURVIVE(one, graft_plugin_load(runtime, BUILD_DIR "/core/.libs/graft/cpu_simd" PLUGIN_SUFFIX,
                                   error));
    SURVIVE(one, graft_plugin_register(runtime, graft_cpu_ref_entry, error));
    SURVIVE(one, graft_plugin_register(runtime, vault_entry, error));
    return runtime;
}

/* Load, plan, run through a kernel's failure, reload, swap, and run both. Gives the recoveries. */
static uint32_t live(life *one, int kind) {
    const graft_binding *shape = &one->answer->shape;
    graft_error *error = &one->error;
    graft_runtime *runtime = start(one);
    graft_graph *graph;
    graft_executor *first;
    graft_executor *second;
    graft_report *report;
    SURVIVE(one, shape->size ? graft_graph_load(runtime, UPSCALER, NULL, &graph, error)
                             : test_try_graph(runtime, &graph, error, "%s", small_modconv));
    graft_executor_options *options =
        OPTIONS(shape, !!shape->size, "vault,cpu_simd,cpu_ref", "vault:unary",
                lives[kind].precision, .verify = lives[kind].verify);
    SURVIVE(one, graft_executor_create(graph, options, &first, error));
    SURVIVE(one, run_and_check(one, first));
    SURVIVE(one, graft_plugin_reload(runtime, "cpu_simd", error));
    SURVIVE(one, scene_derive(first, OPTIONS(.backends = "cpu_simd"), &second, error));
    SURVIVE(one, run_and_check(one, first));
    SURVIVE(one, graft_report_create(first, &report, error));
    graft_executor_destroy(first);
    SURVIVE(one, run_and_check(one, second));
    SURVIVE(one, graft_plugin_list(runtime, true, visit, NULL, error));
    uint32_t recoveries = report->recoveries;
    graft_report_destroy(report);
    graft_executor_destroy(second);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
    ck_assert(one->book.blocks == 0 && mock.kernels + mock.blocks + mock.devices == 0);
    return recoveries;
}

START_TEST(every_allocation_may_fail_and_all_goes_on_afterwards) {
    scene s = lives[_i].upscaler ? scene_upscaler(test_runtime(), 1, 2)
                                 : scene_of(test_runtime(), small_modconv);
    mock_fail("vault", lives[_i].upscaler ? "enlarge" : "up", AT_LAUNCH, GRAFT_KERNEL_FAILED);
    life easy = {.answer = &s, .tolerance = lives[_i].precision ? 1e-2 : 1e-5};
    ck_assert_uint_eq(live(&easy, _i), 1);
    long setbacks = 0;
    for (long failing = 1; failing <= easy.book.calls; failing++) {
        life hard = {
            {.fail_at = failing, .for_good = lives[_i].for_good}, &s, .tolerance = easy.tolerance};
        live(&hard, _i);
        setbacks += hard.setbacks;
    }
    ck_assert_int_gt(setbacks, 0);
    printf("%ld allocations failed in turn, and %ld of them failed a call\n", easy.book.calls,
           setbacks);
    scene_end(&s);
}
END_TEST

START_TEST(so_may_those_for_the_default_plugins) {
    ledger book = {.fail_at = 1};
    graft_runtime_options hooks = ledger_options(&book);
    for (; book.calls >= book.fail_at - 1; book.fail_at++) {
        graft_runtime *runtime;
        book.calls = 0;
        graft_status status = graft_runtime_create(&hooks, &runtime, NULL);
        ck_assert_int_eq(status, book.calls >= book.fail_at ? GRAFT_OUT_OF_MEMORY : GRAFT_OK);
        graft_runtime_destroy(runtime);
        ck_assert_int_eq(book.blocks, 0);
    }
}
END_TEST

static size_t parser_allocations_left;

static void *scarce_malloc(size_t bytes) {
    if (parser_allocations_left-- > 0)
        return malloc(bytes);
    errno = ENOMEM;
    return NULL;
}

START_TEST(so_may_those_of_the_json_parser) {
    graft_runtime *runtime = test_runtime();
    graft_graph *graph = NULL;
    size_t failures = 0;
    graft_error error = {""};
    cJSON_InitHooks(&(cJSON_Hooks){scarce_malloc, free});
    for (; !graph; failures += !graph) {
        parser_allocations_left = failures;
        graft_status status = graft_graph_load(runtime, UPSCALER, NULL, &graph, &error);
        ck_assert_msg(status == (graph ? GRAFT_OK : GRAFT_OUT_OF_MEMORY), "%s", error.message);
    }
    cJSON_InitHooks(NULL);
    ck_assert_uint_gt(failures, 100);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_test(tests, so_may_those_of_the_json_parser);
    tcase_add_test(tests, memory_can_be_measured_and_capped);
    tcase_add_test(tests, a_node_that_the_limit_moves_is_reported);
    tcase_add_test(tests, a_larger_limit_is_never_worse_and_a_quoted_one_works);
    tcase_add_test(tests, the_reference_runs_what_no_workspace_fits);
    tcase_add_loop_test(tests, packs_for_other_sizes_are_freed, 0, 2);
#ifndef __SANITIZE_ADDRESS__ /* under which a region gives each allocation a block of its own */
    tcase_add_test(tests, a_tiny_node_takes_little_memory_to_plan);
#else
    (void)a_tiny_node_takes_little_memory_to_plan;
#endif
    tcase_add_loop_test(tests, every_allocation_may_fail_and_all_goes_on_afterwards, 0,
                        TEST_COUNT(lives));
    tcase_add_test(tests, so_may_those_for_the_default_plugins);
}

int main(void) {
    return test_main("memory", add);
}
