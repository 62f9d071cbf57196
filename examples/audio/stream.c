/* Streams audio through a causal, dilated network in blocks of 64 samples, and compares that with
 * one run over the whole signal: stream streaming.json offline.json
 *
 * Where offline.json pads a layer's input with zeros, streaming.json takes the samples before the
 * block as an input, and gives the next block's as an output. Port 0 is the audio. Each later pair
 * of ports is bound as state, so the executor carries it from block to block. */
#include <graft/graft.h>

#include <math.h>
#include <stdio.h>

enum { RATE = 48000, BLOCK = 64, SAMPLES = 750 * BLOCK };
enum { LAYERS = 4, PORTS = 1 + LAYERS };

#define TOLERANCE 1e-4

/* What an audio callback does. With one thread it allocates nothing, takes no lock and makes no
 * system call; graft_run would allocate if a backend failed, which graft_wait only reports. */
static graft_status process_block(graft_executor *effect, const float *in, float *out,
                                  graft_error *error) {
    graft_input inputs[PORTS] = {{in, .bytes = BLOCK * sizeof *in}};
    graft_output outputs[PORTS] = {{out, .bytes = BLOCK * sizeof *out}};
    graft_status status = graft_submit(effect, inputs, PORTS, outputs, PORTS, error);
    return status == GRAFT_OK ? graft_wait(effect, error) : status;
}

static graft_status prepare(graft_runtime *runtime, const char *path, int64_t samples,
                            graft_executor **executor, graft_error *error) {
    graft_graph *graph = NULL;
    graft_status status = graft_graph_load(runtime, path, NULL, &graph, error);
    graft_binding ports[PORTS] = {
        {.size = sizeof *ports, .name = "x", .rank = 3, .shape = {1, 1, samples}}};
    size_t count = 1;
    for (; count < PORTS && graft_graph_input(graph, count) && graft_graph_output(graph, count);
         count++)
        ports[count] = (graft_binding){.size = sizeof *ports,
                                       .name = graft_graph_input(graph, count)->name,
                                       .state = graft_graph_output(graph, count)->name};
    graft_executor_options options = {.size = sizeof options,
                                      .bindings = ports,
                                      .binding_count = count,
                                      .backends = "cpu_simd,cpu_ref"};
    if (status == GRAFT_OK)
        status = graft_executor_create(graph, &options, executor, error);
    graft_graph_destroy(graph);
    return status;
}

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

int main(int argc, char **argv) {
    static float signal[SAMPLES], streamed[SAMPLES], whole[SAMPLES];
    if (argc != 3) {
        fputs("Usage: stream streaming.json offline.json\n", stderr);
        return 2;
    }
    make_sweep(signal);

    graft_runtime_options options = {.size = sizeof options, .threads = 1};
    graft_input in = {signal, .bytes = sizeof signal};
    graft_output out = {whole, .bytes = sizeof whole};
    graft_runtime *runtime = NULL;
    graft_executor *live = NULL;
    graft_executor *offline = NULL;
    graft_error error;
    bool failed = graft_runtime_create(&options, &runtime, &error) ||
                  prepare(runtime, argv[1], BLOCK, &live, &error) ||
                  prepare(runtime, argv[2], SAMPLES, &offline, &error) ||
                  graft_run(offline, &in, 1, &out, 1, &error);
    for (int at = 0; !failed && at < SAMPLES; at += BLOCK)
        failed = process_block(live, signal + at, streamed + at, &error);
    graft_executor_destroy(offline);
    graft_executor_destroy(live);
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
