/* Runs one model on Graft for compare.py. It loads a model exactly as the command does.
 *
 *   driver THREADS REWRITES MODEL OUTPUT INPUT.npy...
 *
 * Like peer.py, it prints "ready" and then answers each line of its standard input with one line:
 *   settings       a few words on how it runs the model
 *   load           the milliseconds from the model's file to something ready to run, and those of
 *                  the first run
 *   check          runs, and writes the bare values of the result to OUTPUT
 *   time SECONDS   the milliseconds of each run in that time, after one that is not timed */
#include "../tools/cli/model.h"
#include "../tools/common/files.h"
#include "../tools/formats/npy.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_INPUTS = 8, MAX_RUNS = 1 << 12, FIRST_INPUT_ARGUMENT = 5 };

typedef struct driver {
    const char *path, *output_path;
    uint32_t threads;
    bool rewrites;
    size_t input_count;
    graft_binding bindings[MAX_INPUTS];
    ndarray arrays[MAX_INPUTS], result;
    graft_input inputs[MAX_INPUTS];
    model loaded;
    graft_executor *executor;
    graft_error error;
} driver;

static void require(bool holds, const driver *state) {
    if (holds)
        return;
    if (state->error.message[0])
        fprintf(stderr, "%s\n", state->error.message);
    exit(EXIT_FAILURE);
}

static void add_input(driver *state, const char *path) {
    size_t i = state->input_count++, size = 0;
    unsigned char *bytes = NULL;
    ndarray *array = &state->arrays[i];
    require(file_read(path, &bytes, &size, &state->error), state);
    require(npy_decode(bytes, size, GRAFT_F32, array, &state->error), state);
    free(bytes);
    state->inputs[i] = (graft_input){.data = array->data, .bytes = array->bytes};
    state->bindings[i] = (graft_binding){.size = sizeof(graft_binding), .rank = array->rank};
    memcpy(state->bindings[i].shape, array->shape, sizeof array->shape);
}

static void run(driver *state) {
    graft_output output = {.data = state->result.data, .bytes = state->result.bytes};
    require(graft_run(state->executor, state->inputs, state->input_count, &output, 1,
                      &state->error) == GRAFT_OK,
            state);
}

static void load(driver *state) {
    double start = now_ms();
    require(model_open_runtime(&state->loaded, &(options){.threads = state->threads}) == 0, state);
    require(model_load(&state->loaded, state->path, &(model_request){0}) == 0, state);
    graft_graph *graph = state->loaded.graph;
    for (size_t i = 0; i < state->input_count && i < graft_graph_input_count(graph); i++)
        state->bindings[i].name = graft_graph_input(graph, i)->name;
    /* Without cpu_ref in the list, a node that would fall back to it is an error. */
    graft_executor_options wanted = {.size = sizeof wanted,
                                     .bindings = state->bindings,
                                     .binding_count = state->input_count,
                                     .backends = "cpu_simd",
                                     .no_rewrites = !state->rewrites};
    require(graft_executor_create(graph, &wanted, &state->executor, &state->error) == GRAFT_OK,
            state);
    printf("%f", now_ms() - start);
    const graft_port *port = graft_executor_output(state->executor, 0);
    require(ndarray_create(&state->result, port->dtype, port->rank, port->shape, &state->error),
            state);
    start = now_ms();
    run(state);
    printf(" %f", now_ms() - start);
}

static void check(driver *state) {
    run(state);
    FILE *file = fopen(state->output_path, "wb");
    require(file && fwrite(state->result.data, state->result.bytes, 1, file) == 1, state);
    require(fclose(file) == 0, state);
    printf("written");
}

static void time_runs(driver *state, double seconds) {
    double ends[MAX_RUNS + 1];
    size_t count = 0;
    run(state);
    ends[0] = now_ms();
    do {
        run(state);
        ends[++count] = now_ms();
    } while (count < MAX_RUNS && ends[count] - ends[0] < seconds * 1e3);
    for (size_t i = 0; i < count; i++)
        printf("%f ", ends[i + 1] - ends[i]);
}

static void obey(driver *state, const char *command) {
    static const char time_command[] = "time ";
    if (strcmp(command, "load\n") == 0)
        load(state);
    else if (strcmp(command, "check\n") == 0)
        check(state);
    else if (strncmp(command, time_command, strlen(time_command)) == 0)
        time_runs(state, strtod(command + strlen(time_command), NULL));
    else
        printf(state->rewrites ? "default" : "no rewrites");
}

int main(int argc, char **argv) {
    static driver state;
    if (argc <= FIRST_INPUT_ARGUMENT || argc > FIRST_INPUT_ARGUMENT + MAX_INPUTS) {
        fprintf(stderr, "usage: driver THREADS REWRITES MODEL OUTPUT INPUT.npy...\n");
        return 2;
    }
    state.threads = (uint32_t)strtoul(argv[1], NULL, 10);
    state.rewrites = strcmp(argv[2], "0") != 0;
    state.path = argv[3];
    state.output_path = argv[4];
    for (int i = FIRST_INPUT_ARGUMENT; i < argc; i++)
        add_input(&state, argv[i]);
    printf("ready");
    char line[64];
    while (putchar('\n') != EOF && fflush(stdout) == 0 && fgets(line, sizeof line, stdin))
        obey(&state, line);
    return 0;
}
