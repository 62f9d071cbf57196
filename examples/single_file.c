/* An executable that holds Graft, the CPU plugins, a graph and its weights, and opens no file:
 *
 *   cc single_file.c -DGRAPHS="\"$(pkg-config --variable=graphsdir graft)\"" \
 *       -Wl,-Bstatic -lgraft-plugins -lgraft -Wl,-Bdynamic,--as-needed \
 *       $(pkg-config --static --cflags --libs graft-plugins)
 *
 * The second line makes the linker take the archives where the shared library is installed too. */
#include <graft/graft.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef _WIN32
#define DATA_START ".section .rdata,\"dr\""
#define DATA_END ".text"
#else
#define DATA_START ".pushsection .rodata"
#define DATA_END ".popsection"
#endif

/* Stands in for a game's asset pack. Weights that are aligned can be used where they lie. */
#define EMBED(name, file)                                                                          \
    __asm__(DATA_START "\n.balign 64\n" #name "_start: .incbin \"" GRAPHS "/" file "\"\n" #name    \
                       "_end:\n" DATA_END);                                                        \
    extern const char name##_start[], name##_end[]

EMBED(json, "upscale.json");
EMBED(weights, "upscale.safetensors");

enum { SIDE = 32, MOST_DRIFT = 3 };

int main(void) {
    static const unsigned char orange[4] = {230, 140, 40, 255};
    static unsigned char small[SIDE][SIDE][4], big[2 * SIDE][2 * SIDE][4];
    for (int i = 0; i < SIDE * SIDE; i++)
        memcpy(small[i / SIDE][i % SIDE], orange, sizeof orange);

    graft_runtime_options no_files = {.size = sizeof no_files, .no_default_plugins = true};
    graft_graph_options assets = {.size = sizeof assets,
                                  .name = "upscale",
                                  .weights = weights_start,
                                  .weights_size = (uintptr_t)weights_end - (uintptr_t)weights_start,
                                  .borrow_weights = true};
    size_t text_size = (uintptr_t)json_end - (uintptr_t)json_start;
    graft_binding frames[] = {
        {sizeof *frames, .rank = 4, .shape = {1, 3, SIDE, SIDE}, .pixels = GRAFT_PIXELS_RGBA8},
        {sizeof *frames, .output = true, .pixels = GRAFT_PIXELS_RGBA8}};
    graft_executor_options options = {sizeof options, frames, 2, .backends = "cpu_simd"};
    graft_input in = {small, .bytes = sizeof small};
    graft_output out = {big, .bytes = sizeof big};

    graft_runtime *runtime = NULL;
    graft_graph *graph = NULL;
    graft_executor *executor = NULL;
    graft_error error;
    bool failed =
        graft_runtime_create(&no_files, &runtime, &error) ||
        graft_plugin_register(runtime, graft_cpu_ref_entry, &error) ||
        graft_plugin_register(runtime, graft_cpu_simd_entry, &error) ||
        graft_graph_load_memory(runtime, json_start, text_size, &assets, &graph, &error) ||
        graft_executor_create(graph, &options, &executor, &error) ||
        graft_run(executor, &in, 1, &out, 1, &error);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
    if (failed) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }

    const unsigned char *centre = big[SIDE][SIDE];
    printf("%d %d %d became %d %d %d\n", orange[0], orange[1], orange[2], centre[0], centre[1],
           centre[2]);
    for (size_t i = 0; i < sizeof orange; i++)
        failed |= abs(centre[i] - orange[i]) > MOST_DRIFT;
    return failed;
}
