#include "harness.h"

#include <stdio.h>

graft_runtime *runtime;

static void open_runtime(void) {
    runtime = test_runtime();
}

static void close_runtime(void) {
    graft_runtime_destroy(runtime);
    CUcontext context = NULL;
    ck_assert_int_eq(cuCtxGetCurrent(&context), CUDA_SUCCESS);
    ck_assert_ptr_null(context);
    ck_assert_int_eq(emulator_count()->violations, 0);
    ck_assert_int_eq(emulator_count()->objects, 0);
    ck_assert_int_eq(stand_in_count()->objects, 0);
}

void harness_restart(void) {
    close_runtime();
    open_runtime();
}

void harness_open_plugin(void) {
    graft_graph *graph = test_node(runtime, "relu", "f32[1,1,1]", "");
    graft_executor_destroy(test_executor(graph, "cudnn"));
    graft_graph_destroy(graph);
    stand_in_count()->plans = stand_in_count()->executions = stand_in_count()->notes = 0;
}

/* cuDNN takes a second to load its engines, so the process that forks the tests does that once. */
static void load_engines(void) {
    open_runtime();
    harness_open_plugin();
    close_runtime();
    *stand_in_count() = (stand_in_counts){0};
    *emulator_count() = (emulator_counts){0};
}

void harness_attach(TCase *tests) {
    tcase_add_unchecked_fixture(tests, load_engines, NULL);
    tcase_add_checked_fixture(tests, open_runtime, close_runtime);
}

graft_executor *executor_with(graft_graph *graph, const char *backends, graft_precision precision) {
    graft_executor_options options = {
        .size = sizeof options, .backends = backends, .precision = precision};
    graft_executor *executor = NULL;
    graft_error error;
    ck_assert_msg(graft_executor_create(graph, &options, &executor, &error) == GRAFT_OK, "%s",
                  error.message);
    return executor;
}

double error_of(graft_graph *graph, graft_executor *executor) {
    test_tensors inputs = test_random_inputs(graph, 1);
    test_tensors expected = test_run_on(graph, "cpu_ref", &inputs);
    test_tensors results = test_run(executor, &inputs);
    double error = test_error(&results.at[0], &expected.at[0]);
    test_tensors_free(&inputs);
    test_tensors_free(&expected);
    test_tensors_free(&results);
    return error;
}

placement placement_of(const graft_executor *executor, const char *name) {
    graft_report *report = NULL;
    ck_assert_int_eq(graft_report_create(executor, &report, NULL), GRAFT_OK);
    const graft_node_info *node = test_find_node(report, name);
    placement found = {.accuracy = node->accuracy, .step = node->step};
    snprintf(found.backend, sizeof found.backend, "%s", node->backend ? node->backend : "");
    snprintf(found.kernel, sizeof found.kernel, "%s", node->kernel ? node->kernel : "");
    for (size_t i = 0; i < node->refusal_count; i++) {
        const graft_refusal *refusal = node->refusals[i];
        if (strcmp(refusal->backend, "cudnn") != 0)
            continue;
        found.refusal = refusal->status;
        snprintf(found.attribute, sizeof found.attribute, "%s", refusal->attribute);
        snprintf(found.reason, sizeof found.reason, "%s", refusal->reason);
    }
    graft_report_destroy(report);
    return found;
}

placement place_and_check(graft_graph *graph, const char *backends) {
    graft_executor *executor = test_executor(graph, backends);
    ck_assert_double_le(error_of(graph, executor),
                        test_tolerance(graft_executor_output(executor, 0)->dtype));
    placement found = placement_of(executor, "y");
    graft_executor_destroy(executor);
    return found;
}
