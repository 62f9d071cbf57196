/* Checks, without a plug-in host, that a model gives the same sound block by block as in one run
 * over the whole signal: stream streaming.json offline.json
 *
 * Where offline.json pads a layer's input with zeros, streaming.json takes the samples before the
 * block as an input, and gives the next block's as an output. */
#include "effect.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { RATE = 48000, BLOCK = 64, SAMPLES = 750 * BLOCK };

#define TOLERANCE 1e-4

/* A tone that rises from 0 to 4 kHz. */
static void make_sweep(float *signal) {
    const double pi = acos(-1);
    for (int i = 0; i < SAMPLES; i++)
        signal[i] = (float)sin(pi * 4000 / RATE * i * i / SAMPLES);
}

static double relative_error(const float *result, const float *reference) {
    double difference = 0;
    double size = 0;
    for (int i = 0; i < SAMPLES; i++) {
        difference += pow(result[i] - reference[i], 2);
        size += pow(reference[i], 2);
    }
    return sqrt(difference / size);
}

/* `sound` holds the sweep and then the result, and has room for the effect's latency. */
static graft_status play(graft_runtime *runtime, const char *path, int64_t block,
                         float sound[2 * SAMPLES], graft_error *error) {
    graft_graph *graph = NULL;
    audio_effect effect = {0};
    make_sweep(sound);
    graft_status status = graft_graph_load(runtime, path, NULL, &graph, error);
    if (status == GRAFT_OK)
        status = effect_open(&effect, graph, block, error);
    size_t latency = effect.latency < SAMPLES ? effect.latency : SAMPLES;
    if (status == GRAFT_OK)
        status = effect_process(&effect, sound, sound, SAMPLES + latency, error);
    memmove(sound, sound + latency, SAMPLES * sizeof *sound);
    effect_close(&effect);
    graft_graph_destroy(graph);
    return status;
}

int main(int argc, char **argv) {
    static float streamed[2 * SAMPLES], whole[2 * SAMPLES];
    if (argc != 3) {
        fputs("Usage: stream streaming.json offline.json\n", stderr);
        return 2;
    }
    graft_runtime_options options = {.size = sizeof options, .threads = 1};
    graft_runtime *runtime = NULL;
    graft_error error;
    bool failed = graft_runtime_create(&options, &runtime, &error) ||
                  play(runtime, argv[1], BLOCK, streamed, &error) ||
                  play(runtime, argv[2], SAMPLES, whole, &error);
    graft_runtime_destroy(runtime);
    if (failed) {
        fprintf(stderr, "stream: %s\n", error.message);
        return 1;
    }

    double distance = relative_error(streamed, whole);
    bool matches = distance <= TOLERANCE;
    printf("A stream of %d blocks %s the offline result: relative error %.1e\n", SAMPLES / BLOCK,
           matches ? "matches" : "differs from", distance);
    return !matches;
}
