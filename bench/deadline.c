/* Times each graft_poll with a budget of 2 ms, on frames: deadline graphs/upscale.json */
#define _POSIX_C_SOURCE 200809L
#include "clock.h"

#include <graft/graft.h>
#include <stdio.h>
#include <string.h>

enum { BUDGET_MICROSECONDS = 2000, POLLS = 2000 };

typedef struct scenario {
    const char *name;
    int64_t height, width;
    const char *deny;
} scenario;

/* The polls of whole runs, or of a run's beginning where that alone has enough. */
static graft_status time_polls(graft_executor *executor, graft_input in, graft_output out,
                               double *times, graft_error *error) {
    graft_status status = GRAFT_OK;
    for (int i = 0; i < POLLS && (status == GRAFT_OK || status == GRAFT_PENDING); i++) {
        if (status == GRAFT_OK && (status = graft_submit(executor, &in, 1, &out, 1, error)))
            break;
        double start = milliseconds();
        status = graft_poll(executor, BUDGET_MICROSECONDS, error);
        times[i] = milliseconds() - start;
    }
    return status == GRAFT_PENDING ? GRAFT_OK : status;
}

static bool measure(graft_graph *graph, const scenario *tried, graft_error *error) {
    static double times[POLLS];
    graft_binding frames[] = {{sizeof *frames, .rank = 4,
                               .shape = {1, 3, tried->height, tried->width},
                               .pixels = GRAFT_PIXELS_RGBA8},
                              {sizeof *frames, .output = true, .pixels = GRAFT_PIXELS_RGBA8}};
    graft_executor_options options = {sizeof options, frames, 2, "cpu_simd,cpu_ref",
                                      .deny = tried->deny};
    graft_executor *executor;
    if (graft_executor_create(graph, &options, &executor, error))
        return false;
    graft_input in = {.bytes = graft_executor_input(executor, 0)->bytes};
    graft_output out = {.bytes = graft_executor_output(executor, 0)->bytes, .offset = in.bytes};
    unsigned char *memory = out.data = malloc(in.bytes + out.bytes);
    for (size_t i = 0; memory && i < in.bytes + out.bytes; i++)
        memory[i] = (unsigned char)(64 + (i * i >> 7) % 128);
    in.data = memory;
    bool timed = memory && !time_polls(executor, in, out, times, error);
    graft_executor_destroy(executor);
    free(memory);
    if (timed)
        printf("| %s | %.2f | %.2f | %.2f |\n", tried->name, percentile(times, POLLS, 50),
               percentile(times, POLLS, 99), percentile(times, POLLS, 100));
    return timed;
}

int main(int argc, char **argv) {
    static const scenario scenarios[] = {
        {"640x360 to 720p", 360, 640, NULL},
        {"720p to 1440p", 720, 1280, NULL},
        {"24 megapixels to 96", 4000, 6000, NULL},
        {"720p, the last layer on `cpu_ref`", 720, 1280, "cpu_simd:conv:transposed"},
        {"720p, all on `cpu_ref`", 720, 1280, "cpu_simd"}};
    graft_runtime *runtime = NULL;
    graft_graph *graph = NULL;
    graft_error error = {"out of memory"};
    bool failed = graft_runtime_create(NULL, &runtime, &error) ||
                  graft_graph_load(runtime, argv[argc - 1], NULL, &graph, &error);
    puts("| Frame | Median, ms | 99th percentile | Slowest |\n| --- | ---: | ---: | ---: |");
    for (size_t i = 0; !failed && i < sizeof scenarios / sizeof *scenarios; i++)
        failed = !measure(graph, &scenarios[i], &error);
    if (failed)
        fprintf(stderr, "%s\n", error.message);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
    return failed;
}
