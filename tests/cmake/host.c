/* Upscales an orange frame on cpu_simd alone, and fails unless it stays orange: host GRAPH
 * The plugins are linked in, or with LOADS_PLUGINS found beside the library. */
#include <graft/graft.h>
#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 96, MOST_DRIFT = 3 };

static bool start(graft_runtime **runtime, graft_error *error) {
#ifdef LOADS_PLUGINS
    return !graft_runtime_create(NULL, runtime, error);
#else
    graft_runtime_options linked = {sizeof linked, .no_default_plugins = true};
    return !graft_runtime_create(&linked, runtime, error) &&
           !graft_plugin_register(*runtime, graft_cpu_ref_entry, error) &&
           !graft_plugin_register(*runtime, graft_cpu_simd_entry, error);
#endif
}

int main(int argc, char **argv) {
    static const float orange[3] = {230, 140, 40};
    static float in[3][SIDE * SIDE], out[3][2 * SIDE][2 * SIDE];
    for (int i = 0; i < 3 * SIDE * SIDE; i++)
        in[i % 3][i / 3] = orange[i % 3] / 255;
    graft_binding image = {sizeof image, .rank = 4, .shape = {1, 3, SIDE, SIDE}};
    graft_executor_options options = {sizeof options, &image, 1, .backends = "cpu_simd"};

    graft_runtime *runtime = NULL;
    graft_graph *graph = NULL;
    graft_executor *executor = NULL;
    graft_error error;
    bool failed = !start(&runtime, &error) ||
                  graft_graph_load(runtime, argv[argc - 1], NULL, &graph, &error) ||
                  graft_executor_create(graph, &options, &executor, &error) ||
                  graft_run(executor, &(graft_input){in, .bytes = sizeof in}, 1,
                            &(graft_output){out, .bytes = sizeof out}, 1, &error);
    if (failed)
        fprintf(stderr, "%s\n", error.message);
    for (int i = 0; i < 3 && !failed; i++) {
        float centre = out[i][SIDE][SIDE] * 255;
        printf("%g became %g\n", orange[i], centre);
        failed = !(centre > orange[i] - MOST_DRIFT && centre < orange[i] + MOST_DRIFT);
    }
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
    return failed;
}
