/* Times some rows of a crowd of 200 beside an executor that is made for them. It takes the `crowd`
 * workload with its rows freed:
 *
 *   graft import model.onnx -o crowd.json --shape x=N,96 --shape h=1,N,128 --shape c=1,N,128
 *   crowd crowd.json */
#define _POSIX_C_SOURCE 200809L
#include "clock.h"

#include <graft/crowd.h>
#include <stdio.h>

enum { MOST_ROWS = 200, SENSES = 96, MEMORY = 128, PORTS = 3, TURNS = 2001 };

static float senses[MOST_ROWS * SENSES], actions[MOST_ROWS * SENSES];
static const graft_input inputs[PORTS] = {{senses, .bytes = sizeof senses}};
static const graft_output outputs[PORTS] = {{actions, .bytes = sizeof actions}};

static graft_binding ports[] = {
    {sizeof *ports, "x", .rank = 2, .shape = {MOST_ROWS, SENSES}},
    {sizeof *ports, "h", .rank = 3, .shape = {1, MOST_ROWS, MEMORY}, .state = "next_h"},
    {sizeof *ports, "c", .rank = 3, .shape = {1, MOST_ROWS, MEMORY}, .state = "next_c"}};

int main(int argc, char **argv) {
    static const size_t counts[] = {1, 7, 20, 21, 90, 161, 200};
    static double times[2][TURNS];
    graft_executor_options options = {sizeof options, .bindings = ports, .binding_count = PORTS};
    graft_runtime *runtime = NULL;
    graft_graph *graph = NULL;
    graft_crowd *crowd = NULL;
    graft_error error;
    for (int i = 0; i < MOST_ROWS * SENSES; i++)
        senses[i] = (float)(i % 17 - 8) / 8;
    bool failed = graft_runtime_create(NULL, &runtime, &error) ||
                  graft_graph_load(runtime, argv[argc - 1], NULL, &graph, &error) ||
                  graft_crowd_create(graph, &options, MOST_ROWS, &crowd, &error);
    for (size_t i = 0; !failed && i < sizeof counts / sizeof *counts; i++) {
        graft_executor *exact = NULL;
        ports[0].shape[0] = ports[1].shape[1] = ports[2].shape[1] = (int64_t)counts[i];
        failed = graft_executor_create(graph, &options, &exact, &error);
        for (int turn = 0; !failed && turn < TURNS; turn++) {
            double start = milliseconds();
            failed = graft_run(exact, inputs, PORTS, outputs, PORTS, &error);
            double middle = milliseconds();
            failed |= graft_crowd_run(crowd, counts[i], inputs, PORTS, outputs, PORTS, &error) != 0;
            times[0][turn] = middle - start;
            times[1][turn] = milliseconds() - middle;
        }
        graft_executor_destroy(exact);
        double alone = percentile(times[0], TURNS, 50), among = percentile(times[1], TURNS, 50);
        if (!failed)
            printf("%zu rows: %.4f ms, against %.4f; %.2fx\n", counts[i], among, alone,
                   among / alone);
    }
    if (failed)
        fprintf(stderr, "%s\n", error.message);
    graft_crowd_destroy(crowd);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
    return failed;
}
