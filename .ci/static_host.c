/* Prepares a graph with nothing but the static libraries. */
#include <graft/graft.h>
#include <stdio.h>

int main(int argc, char **argv) {
    graft_runtime_options options = {.size = sizeof options, .no_default_plugins = true};
    graft_executor_options on_simd = {.size = sizeof on_simd, .backends = "cpu_simd"};
    graft_runtime *runtime = NULL;
    graft_graph *graph = NULL;
    graft_executor *executor = NULL;
    graft_error error = {"usage: static_host GRAPH"};
    bool failed = argc != 2 || graft_runtime_create(&options, &runtime, &error) ||
                  graft_plugin_register(runtime, graft_cpu_ref_entry, &error) ||
                  graft_plugin_register(runtime, graft_cpu_simd_entry, &error) ||
                  graft_graph_load(runtime, argv[1], NULL, &graph, &error) ||
                  graft_executor_create(graph, &on_simd, &executor, &error);
    if (failed)
        fprintf(stderr, "%s\n", error.message);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
    return failed;
}
