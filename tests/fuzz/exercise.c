/* Takes a graph as far as it will go: load, plan, report and run. */
#include "../../tools/common/random.h"
#include "fuzz.h"

#include <graft/half.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_PORTS = 8,
    MOST_BYTES = 1 << 18,
    MOST_WORK = 1 << 22,
    MOST_REFERENCE_WORK = 1 << 18,
    MEMORY_LIMIT = 16 << 20,
    THREADS = 3,
    LARGEST_SYMBOL = 12
};

/* Work is split as for several threads, but runs on one, so that every finding repeats. */
static void one_after_another(void *user, uint32_t count, void (*job)(void *, uint32_t),
                              void *argument) {
    (void)user;
    while (count--)
        job(argument, count);
}

/* ASan cannot see a kernel stray within the arena, but verification does. */
static void abort_on_stray_write(void *user, graft_log_level level, const char *message) {
    (void)user;
    if (level == GRAFT_LOG_WARNING &&
        (strstr(message, ": it wrote ") || strstr(message, ": it modified its "))) {
        fprintf(stderr, "%s\n", message);
        abort();
    }
}

graft_runtime *fuzz_runtime(void) {
    static graft_runtime *runtime;
    graft_runtime_options options = {.size = sizeof options,
                                     .threads = THREADS,
                                     .no_default_plugins = true,
                                     .memory_limit = MEMORY_LIMIT,
                                     .log = abort_on_stray_write,
                                     .parallel_for = one_after_another};
    if (!runtime && (graft_runtime_create(&options, &runtime, NULL) ||
                     graft_plugin_register(runtime, graft_cpu_ref_entry, NULL) ||
                     graft_plugin_register(runtime, graft_cpu_simd_entry, NULL)))
        abort();
    return runtime;
}

static bool succeeded(graft_status status, const graft_error *error) {
    if (status != GRAFT_OK && !error->message[0])
        abort();
    return status == GRAFT_OK;
}

graft_graph *fuzz_load(const void *json, size_t json_size, const graft_graph_options *options) {
    graft_graph *graph = NULL;
    graft_error error = {""};
    graft_status status =
        graft_graph_load_memory(fuzz_runtime(), json, json_size, options, &graph, &error);
    return succeeded(status, &error) ? graph : NULL;
}

static bool one_in(uint64_t *state, int64_t odds) {
    return random_between(state, 1, odds) == 1;
}

/* Of exactly the size needed, so that ASan sees any access past the end. Integers are small enough
 * to serve as sizes, and some of them as indices. */
static graft_input make_input(graft_dtype dtype, const graft_binding *bound, uint64_t *state) {
    double bytes = (double)graft_dtype_size(dtype);
    for (int axis = 0; axis < bound->rank; axis++)
        bytes *= (double)bound->shape[axis];
    if (bytes > MOST_BYTES)
        return (graft_input){0};
    char *data = malloc((size_t)bytes);
    for (size_t at = 0; at < (size_t)bytes; at += graft_dtype_size(dtype)) {
        union {
            int64_t whole;
            float f32;
            uint16_t f16;
        } element = {random_between(state, 0, 3)};
        if (dtype == GRAFT_F32)
            element.f32 = (float)random_uniform(state, -1, 1);
        if (dtype == GRAFT_F16)
            element.f16 = graft_f32_to_f16((float)random_uniform(state, -1, 1));
        memcpy(data + at, &element, graft_dtype_size(dtype));
    }
    return (graft_input){.data = data, .bytes = (size_t)bytes};
}

static bool is_quick(const graft_executor *executor, const graft_executor_options *options) {
    graft_report *report;
    if (graft_report_create(executor, &report, NULL) != GRAFT_OK)
        return false;
    double work = 0;
    for (size_t i = 0; i < report->node_count; i++)
        work += report->nodes[i]->flops + report->nodes[i]->bytes;
    graft_report_destroy(report);
    return work < (options->verify || options->backends ? MOST_REFERENCE_WORK : MOST_WORK);
}

static void run(graft_executor *executor, const graft_input *inputs, size_t input_count) {
    graft_output outputs[MOST_PORTS];
    size_t count = 0;
    for (const graft_port *port; (port = graft_executor_output(executor, count)); count++)
        outputs[count] = (graft_output){
            .data = port->bytes <= MOST_BYTES ? malloc(port->bytes) : NULL, .bytes = port->bytes};
    graft_error error = {""};
    succeeded(graft_run(executor, inputs, input_count, outputs, count, &error), &error);
    while (count--)
        free(outputs[count].data);
}

static graft_executor_options pick_options(uint64_t *state) {
    graft_executor_options options = {.size = sizeof options};
    options.backends = one_in(state, 8) ? "cpu_ref" : NULL;
    options.threads = (uint32_t)random_between(state, 1, THREADS);
    options.no_rewrites = one_in(state, 8);
    options.no_fusion = one_in(state, 8);
    options.verify = one_in(state, 3) ? GRAFT_VERIFY_MEMORY : GRAFT_VERIFY_OFF;
    return options;
}

static void bind_and_run(graft_graph *graph, uint64_t *state) {
    graft_binding bindings[MOST_PORTS];
    graft_input inputs[MOST_PORTS];
    size_t count = graft_graph_input_count(graph);
    int64_t symbol = random_between(state, 1, LARGEST_SYMBOL);
    bool fix_weights = !one_in(state, 3);
    for (size_t i = 0; i < count; i++) {
        const graft_port *port = graft_graph_input(graph, i);
        bindings[i] =
            (graft_binding){.size = sizeof *bindings, .name = port->name, .rank = port->rank};
        for (int axis = 0; axis < port->rank; axis++)
            bindings[i].shape[axis] = port->symbols[axis] ? symbol : port->shape[axis];
        inputs[i] = make_input(port->dtype, &bindings[i], state);
        if (port->decides_shape || (i && fix_weights)) {
            bindings[i].values = inputs[i].data;
            bindings[i].values_size = inputs[i].bytes;
        }
    }
    graft_executor_options options = pick_options(state);
    options.bindings = bindings;
    options.binding_count = count;
    graft_executor *executor = NULL;
    graft_error error = {""};
    if (succeeded(graft_executor_create(graph, &options, &executor, &error), &error) &&
        is_quick(executor, &options))
        run(executor, inputs, count);
    graft_executor_destroy(executor);
    while (count--)
        free((void *)inputs[count].data);
}

void fuzz_exercise(const void *json, size_t json_size, const void *weights, size_t weights_size) {
    graft_graph_options options = {.size = sizeof options,
                                   .weights = weights,
                                   .weights_size = weights_size,
                                   .borrow_weights = true};
    graft_graph *graph = fuzz_load(json, json_size, &options);
    uint64_t state = 0;
    for (size_t i = 0; i < json_size; i++)
        state = 31 * state + ((const uint8_t *)json)[i];
    if (graph && graft_graph_input_count(graph) <= MOST_PORTS &&
        graft_graph_output_count(graph) <= MOST_PORTS)
        bind_and_run(graph, &state);
    graft_graph_destroy(graph);
}
