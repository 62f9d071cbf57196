/* Times deriving an executor for a new size, and its first run against its later ones:
 * replan graphs/upscale.json */
#define _POSIX_C_SOURCE 200809L
#include "clock.h"

#include <graft/graft.h>
#include <stdio.h>

enum { TRIALS = 21, RUNS = 3, FIGURES = 3 };

/* Each trial has a size of its own, as when a window is dragged. */
static bool measure(graft_executor **running, int64_t height, int64_t width, graft_error *error) {
    double figures[FIGURES][TRIALS];
    size_t bytes = sizeof(float) * 3 * (size_t)(height * width);
    float *memory = calloc(5, bytes);
    graft_input in = {.data = memory, .bytes = bytes};
    graft_output out = {.data = memory, .bytes = 4 * bytes, .offset = bytes};
    bool failed = !memory;
    for (int trial = 0; !failed && trial < TRIALS; trial++) {
        graft_binding size = {.size = sizeof size};
        graft_executor_options changes = {.size = sizeof changes};
        failed = graft_executor_get_binding(*running, &size, error);
        size.shape[2] = height - trial;
        size.shape[3] = width - trial;
        graft_executor_get_options(*running, &changes);
        changes.bindings = &size;
        changes.binding_count = 1;
        graft_executor *next = NULL;
        double start = milliseconds();
        failed = failed || graft_executor_derive(*running, &changes, &next, error);
        figures[0][trial] = milliseconds() - start;
        graft_executor_destroy(*running);
        *running = next;
        for (int run = 0; !failed && run < RUNS; run++) {
            start = milliseconds();
            failed = graft_run(next, &in, 1, &out, 1, error);
            figures[run ? 2 : 1][trial] = milliseconds() - start;
        }
    }
    free(memory);
    for (int i = 0; !failed && i < FIGURES; i++)
        qsort(figures[i], TRIALS, sizeof(double), by_value);
    if (!failed)
        printf("%dx%d: derive %.2f ms, first run %.2f ms, later run %.2f ms (medians of %d)\n",
               (int)width, (int)height, figures[0][TRIALS / 2], figures[1][TRIALS / 2],
               figures[2][TRIALS / 2], TRIALS);
    return !failed;
}

int main(int argc, char **argv) {
    graft_runtime *runtime = NULL;
    graft_graph *graph = NULL;
    graft_executor *running = NULL;
    graft_error error = {"out of memory"};
    graft_binding size = {.size = sizeof size, .rank = 4, .shape = {1, 3, 360, 640}};
    graft_executor_options options = {
        .size = sizeof options, .bindings = &size, .binding_count = 1, .backends = "cpu_simd"};
    bool failed = graft_runtime_create(NULL, &runtime, &error) ||
                  graft_graph_load(runtime, argv[argc - 1], NULL, &graph, &error) ||
                  graft_executor_create(graph, &options, &running, &error) ||
                  !measure(&running, 180, 320, &error) || !measure(&running, 360, 640, &error) ||
                  !measure(&running, 540, 960, &error);
    if (failed)
        fprintf(stderr, "%s\n", error.message);
    graft_executor_destroy(running);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
    return failed;
}
