/* Runs one model on Graft for compare.py. It loads a model exactly as the command does.
 *
 *   driver BACKENDS THREADS REWRITES MODEL CASE RESULTS [INPUT=OUTPUT...]
 *
 * The folder CASE has an in.NAME.npy for each input, with %2F for a slash in the name. Each pair at
 * the end is bound as state.
 *
 * Like peer.py, it prints "ready" and then answers each line of its standard input with one line.
 * What it prints begins with "> ".
 *   settings       a few words on how it runs the model
 *   load           the milliseconds from the model's file to something ready to run, and those of
 *                  the first run
 *   check          once: runs on the case's inputs, and writes each out.NAME.npy to the folder
 * RESULTS time SECONDS   the median milliseconds of the runs in that time, after one that is not
 * timed tail COUNT     the median, 99.9th percentile and longest of that many runs */
#include "../tools/cli/model.h"
#include "../tools/common/files.h"
#include "../tools/formats/npy.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_PORTS = 16, MAX_RUNS = 100000, FIRST_STATE_ARGUMENT = 7 };

typedef struct driver {
    const char *path, *case_folder, *results_folder;
    char **state_pairs; /* ends with NULL */
    uint32_t threads;
    graft_executor_options wanted;
    size_t input_count, output_count;
    graft_binding bindings[MAX_PORTS];
    ndarray arrays[MAX_PORTS], results[MAX_PORTS];
    graft_input inputs[MAX_PORTS];
    graft_output outputs[MAX_PORTS];
    model loaded;
    graft_executor *executor;
    graft_error error;
    double times[MAX_RUNS];
} driver;

typedef struct file_name {
    char text[4096];
} file_name;

static void require(bool holds, const driver *state) {
    if (holds)
        return;
    if (state->error.message[0])
        fprintf(stderr, "%s\n", state->error.message);
    exit(EXIT_FAILURE);
}

static file_name port_file(const char *folder, const char *kind, const char *name) {
    file_name path;
    size_t length = (size_t)snprintf(path.text, sizeof path, "%s/%s.", folder, kind);
    for (; *name && length < sizeof path - sizeof "%2F.npy"; name++)
        length += (size_t)sprintf(path.text + length, *name == '/' ? "%%2F" : "%c", *name);
    snprintf(path.text + length, sizeof ".npy", ".npy");
    return path;
}

static void read_input(driver *state, size_t i) {
    const graft_port *port = graft_graph_input(state->loaded.graph, i);
    ndarray *array = &state->arrays[i];
    unsigned char *bytes = NULL;
    size_t size = 0, length = strlen(port->name);
    require(file_read(port_file(state->case_folder, "in", port->name).text, &bytes, &size,
                      &state->error) &&
                npy_decode(bytes, size, port->dtype, array, &state->error),
            state);
    free(bytes);
    state->inputs[i] = (graft_input){.data = array->data, .bytes = array->bytes};
    graft_binding *binding = &state->bindings[i];
    *binding = (graft_binding){.size = sizeof *binding, .name = port->name, .rank = array->rank};
    memcpy(binding->shape, array->shape, sizeof array->shape);
    for (char **pair = state->state_pairs; *pair; pair++)
        if (strncmp(*pair, port->name, length) == 0 && (*pair)[length] == '=')
            binding->state = *pair + length + 1;
}

static void run(driver *state) {
    require(graft_run(state->executor, state->inputs, state->input_count, state->outputs,
                      state->output_count, &state->error) == GRAFT_OK,
            state);
}

/* Reading the inputs is not timed, as it is not for the other runtimes. */
static void load(driver *state) {
    double start = now_ms();
    require(model_open_runtime(&state->loaded, &(options){.threads = state->threads}) == 0, state);
    require(model_load(&state->loaded, state->path, &(model_request){0}) == 0, state);
    double load_ms = now_ms() - start;
    graft_graph *graph = state->loaded.graph;
    state->wanted.binding_count = state->input_count = graft_graph_input_count(graph);
    state->output_count = graft_graph_output_count(graph);
    require(state->input_count <= MAX_PORTS && state->output_count <= MAX_PORTS, state);
    for (size_t i = 0; i < state->input_count; i++)
        read_input(state, i);
    start = now_ms();
    require(graft_executor_create(graph, &state->wanted, &state->executor, &state->error) ==
                GRAFT_OK,
            state);
    printf("%f", load_ms + now_ms() - start);
    for (size_t i = 0; i < state->output_count; i++) {
        const graft_port *port = graft_executor_output(state->executor, i);
        ndarray *result = &state->results[i];
        require(port->shape_varies ||
                    ndarray_create(result, port->dtype, port->rank, port->shape, &state->error),
                state);
        state->outputs[i] = (graft_output){.data = result->data, .bytes = result->bytes};
    }
    start = now_ms();
    run(state);
    printf(" %f", now_ms() - start);
}

static void write_result(driver *state, const graft_port *port, const void *data) {
    for (size_t i = 0; i < state->input_count; i++) {
        const ndarray *kept = &state->arrays[i];
        if (!state->bindings[i].state || strcmp(state->bindings[i].state, port->name) != 0)
            continue;
        require(!graft_state_read(state->executor, i, kept->data, kept->bytes, &state->error),
                state);
        data = kept->data;
    }
    FILE *file = fopen(port_file(state->results_folder, "out", port->name).text, "wb");
    require(file, state);
    npy_write(file, port->dtype, port->rank, port->shape, data ? data : port->data);
    require(!ferror(file) && fclose(file) == 0, state);
}

static void check(driver *state) {
    for (size_t i = 0; i < state->input_count; i++)
        require(!state->bindings[i].state ||
                    graft_state_write(state->executor, i, state->arrays[i].data,
                                      state->arrays[i].bytes, &state->error) == GRAFT_OK,
                state);
    run(state);
    for (size_t i = 0; i < state->output_count; i++)
        write_result(state, graft_executor_output(state->executor, i), state->results[i].data);
    printf("written");
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Leaves the times sorted, and gives their number. */
static size_t time_runs(driver *state, double seconds, size_t most) {
    size_t count = 0;
    run(state);
    double start = now_ms(), last = start;
    do {
        run(state);
        double now = now_ms();
        state->times[count++] = now - last;
        last = now;
    } while (count < most && count < MAX_RUNS && last - start < seconds * 1e3);
    qsort(state->times, count, sizeof *state->times, ascending);
    return count;
}

static void obey(driver *state, const char *command) {
    const char *argument = command + strcspn(command, " ");
    const double *times = state->times;
    if (strcmp(command, "load\n") == 0) {
        load(state);
    } else if (strcmp(command, "check\n") == 0) {
        check(state);
    } else if (strncmp(command, "time", (size_t)(argument - command)) == 0) {
        printf("%f", times[time_runs(state, strtod(argument, NULL), MAX_RUNS) / 2]);
    } else if (strncmp(command, "tail", (size_t)(argument - command)) == 0) {
        size_t count = time_runs(state, INFINITY, strtoul(argument, NULL, 10));
        printf("%f %f %f", times[count / 2], times[count * 999 / 1000], times[count - 1]);
    } else {
        printf(state->wanted.no_rewrites ? "no rewrites" : "default");
    }
}

int main(int argc, char **argv) {
    static driver state;
    if (argc < FIRST_STATE_ARGUMENT) {
        fprintf(stderr,
                "usage: driver BACKENDS THREADS REWRITES MODEL CASE RESULTS [INPUT=OUTPUT...]\n");
        return 2;
    }
    state.wanted = (graft_executor_options){.size = sizeof state.wanted,
                                            .bindings = state.bindings,
                                            .backends = argv[1],
                                            .no_rewrites = strcmp(argv[3], "0") == 0};
    state.threads = (uint32_t)strtoul(argv[2], NULL, 10);
    state.path = argv[4];
    state.case_folder = argv[5];
    state.results_folder = argv[6];
    state.state_pairs = argv + FIRST_STATE_ARGUMENT;
    printf("> ready");
    char line[64];
    while (putchar('\n') != EOF && fflush(stdout) == 0 && fgets(line, sizeof line, stdin)) {
        printf("> ");
        obey(&state, line);
    }
    return 0;
}
