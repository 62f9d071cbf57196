#include "fixture.h"

#include <math.h>

void assert_device_is_clean(void) {
    CUcontext current = NULL;
    ck_assert_int_eq(cuCtxGetCurrent(&current), CUDA_SUCCESS);
    ck_assert_ptr_null(current);
    ck_assert_int_eq(emulator_count()->violations, 0);
    ck_assert_int_eq(emulator_count()->objects, 0);
}

graft_executor *executor_with(graft_graph *graph, graft_executor_options options,
                              const char *what) {
    graft_executor *executor = NULL;
    graft_error error = {""};
    options.size = sizeof options;
    ck_assert_msg(graft_executor_create(graph, &options, &executor, &error) == GRAFT_OK, "%s: %s",
                  what, error.message);
    return executor;
}

double error_of(graft_graph *graph, const test_tensors *inputs, const test_tensors *outputs) {
    test_tensors references = test_run_on(graph, "cpu_ref", inputs);
    double worst = 0;
    for (size_t i = 0; i < outputs->count; i++)
        worst = fmax(worst, test_error(&outputs->at[i], &references.at[i]));
    test_tensors_free(&references);
    return worst;
}

char *kernels_of(const graft_executor *executor) {
    graft_report *report = NULL;
    ck_assert_int_eq(graft_report_create(executor, &report, NULL), GRAFT_OK);
    char *kernels = test_format(" ");
    for (size_t i = 0; i < report->node_count; i++)
        if (report->nodes[i]->kernel && *report->nodes[i]->kernel)
            test_append(&kernels, "%s ", report->nodes[i]->kernel);
    graft_report_destroy(report);
    return kernels;
}
