/* Upscales a grey 640x360 frame: embed graphs/upscale.json */
#include <graft/graft.h>
#include <stdio.h>
#include <string.h>

static unsigned char small[360][640][4], big[720][1280][4];

int main(int argc, char **argv) {
    graft_binding frames[] = {
        {sizeof *frames, .rank = 4, .shape = {1, 3, 360, 640}, .pixels = GRAFT_PIXELS_RGBA8},
        {sizeof *frames, .output = true, .pixels = GRAFT_PIXELS_RGBA8}};
    graft_executor_options options = {sizeof options, .bindings = frames, .binding_count = 2};
    graft_input in = {small, .bytes = sizeof small};
    graft_output out = {big, .bytes = sizeof big};
    memset(small, 128, sizeof small);

    graft_runtime *runtime = NULL;
    graft_graph *graph = NULL;
    graft_executor *executor = NULL;
    graft_error error;
    bool failed = graft_runtime_create(NULL, &runtime, &error) ||
                  graft_graph_load(runtime, argv[argc - 1], NULL, &graph, &error) ||
                  graft_executor_create(graph, &options, &executor, &error) ||
                  graft_run(executor, &in, 1, &out, 1, &error); /* once a frame */
    if (failed)
        fprintf(stderr, "%s\n", error.message);
    else
        printf("The centre of the 1280x720 frame has red %d\n", big[360][640][0]);

    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
    return failed;
}
