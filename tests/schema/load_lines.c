/* Loads each line of standard input as a graph, and prints "ok" or the refusal on a line. */
#define _POSIX_C_SOURCE 200809L
#include <graft/graft.h>

#include <stdio.h>
#include <stdlib.h>

int main(void) {
    static const char no_tensors[] = "\2\0\0\0\0\0\0\0{}";
    graft_graph_options options = {
        .size = sizeof options, .weights = no_tensors, .weights_size = sizeof no_tensors - 1};
    graft_runtime *runtime;
    if (graft_runtime_create(NULL, &runtime, NULL) != GRAFT_OK)
        return EXIT_FAILURE;
    char *line = NULL;
    size_t capacity = 0;
    for (ssize_t size; (size = getline(&line, &capacity, stdin)) > 0;) {
        graft_graph *graph;
        graft_error error = {"ok"};
        graft_graph_load_memory(runtime, line, (size_t)size, &options, &graph, &error);
        puts(error.message);
        graft_graph_destroy(graph);
    }
    free(line);
    graft_runtime_destroy(runtime);
    return EXIT_SUCCESS;
}
