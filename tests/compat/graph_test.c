/* v1/graph.json has every feature of the format, and every op with every attribute and choice, of
 * release 1.0. Each later release has a graph of what it added. They must always load, and give
 * what the expected.txt beside them holds: for each output a line with its name, type, rank, shape
 * and values. `graph_test GRAPH` wrote that file, with the cpu_ref of its release. */
#include "kept.h"

#include <graft/half.h>

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum { MOST_PORTS = 256, MOST_VALUES = 64 };

typedef struct outcome {
    graft_executor *executor;
    graft_output outputs[MOST_PORTS];
    int64_t values[MOST_PORTS][MOST_VALUES];
    size_t count;
} outcome;

/* It asserts nothing, since printing happens outside any test. */
static graft_status run(const char *path, const char *backends, bool no_rewrites, outcome *got,
                        graft_error *error) {
    static const int64_t target[] = {3, -1};
    static const graft_binding bindings[] = {
        {.size = sizeof *bindings, .name = "x", .rank = 4, .shape = {1, 2, 3, 4}},
        {.size = sizeof *bindings,
         .name = "target",
         .values = target,
         .values_size = sizeof target}};
    graft_executor_options options = {.size = sizeof options,
                                      .bindings = bindings,
                                      .binding_count = 2,
                                      .backends = backends,
                                      .no_rewrites = no_rewrites};
    graft_runtime *runtime;
    graft_graph *graph = NULL;
    graft_status status = graft_runtime_create(NULL, &runtime, error);
    status = status ? status : graft_plugin_load(runtime, KEPT_PLUGIN, error);
    status = status ? status : graft_graph_load(runtime, path, NULL, &graph, error);
    status = status ? status : graft_executor_create(graph, &options, &got->executor, error);
    graft_graph_destroy(graph);
    graft_runtime_destroy(runtime);
    for (; got->count < MOST_PORTS && graft_executor_output(got->executor, got->count);
         got->count++) {
        got->outputs[got->count].data = got->values[got->count];
        got->outputs[got->count].bytes = sizeof got->values[0];
    }

    float x[24];
    float row[4];
    for (int i = 0; i < 24; i++)
        row[i % 4] = x[i] = (float)(i * 7 % 24 - 11) / 4;
    graft_input inputs[] = {{x, sizeof x, 0, 0}, {row, sizeof row, 0, 0}, {NULL, 0, 0, 0}};
    return status ? status : graft_run(got->executor, inputs, 3, got->outputs, got->count, error);
}

static bool is_float(const graft_port *port) {
    return port->dtype == GRAFT_F32 || port->dtype == GRAFT_F16;
}

static double float_at(const graft_port *port, const void *values, size_t i) {
    return port->dtype == GRAFT_F32 ? ((const float *)values)[i]
                                    : graft_f16_to_f32(((const uint16_t *)values)[i]);
}

static int64_t integer_at(const graft_port *port, const void *values, size_t i) {
    if (port->dtype == GRAFT_I64)
        return ((const int64_t *)values)[i];
    return port->dtype == GRAFT_I32 ? ((const int32_t *)values)[i] : ((const uint8_t *)values)[i];
}

static void print_output(const graft_port *port, const void *values) {
    printf("%s %s %d", port->name, graft_dtype_name(port->dtype), port->rank);
    for (int axis = 0; axis < port->rank; axis++)
        printf(" %" PRId64, port->shape[axis]);
    for (size_t i = 0; i * graft_dtype_size(port->dtype) < port->bytes; i++) {
        if (is_float(port))
            printf(" %.7g", float_at(port, values, i));
        else
            printf(" %" PRId64, integer_at(port, values, i));
    }
    putchar('\n');
}

/* Gives the end of the line. */
static char *check_output(const graft_port *port, const void *values, char *line) {
    char start[128];
    int length = snprintf(start, sizeof start, "%s %s %d", port->name,
                          graft_dtype_name(port->dtype), port->rank);
    ck_assert_msg(strncmp(line, start, (size_t)length) == 0, "got '%s' for '%.40s'", start, line);
    line += length;
    for (int axis = 0; axis < port->rank; axis++)
        ck_assert_msg(strtoll(line, &line, 10) == port->shape[axis], "%s: axis %d", start, axis);
    double error = 0;
    double norm = 0;
    for (size_t i = 0; i * graft_dtype_size(port->dtype) < port->bytes; i++) {
        if (!is_float(port)) {
            ck_assert_msg(strtoll(line, &line, 10) == integer_at(port, values, i), "%s: %zu", start,
                          i);
            continue;
        }
        double wanted = strtod(line, &line);
        double got = float_at(port, values, i);
        error +=
            got == wanted || (isnan(got) && isnan(wanted)) ? 0 : (got - wanted) * (got - wanted);
        norm += isfinite(wanted) ? wanted * wanted : 0;
    }
    ck_assert_msg(sqrt(error) <= (port->dtype == GRAFT_F16 ? 2e-3 : 1e-5) * sqrt(norm),
                  "%s is off by %g", start, sqrt(error / norm));
    return line;
}

START_TEST(the_kept_graph_gives_the_kept_results) {
    static const char *const graphs[] = {KEPT_FOLDER "/graph.json", KEPT_FOLDER ".1/graph.json"};
    static const char *const results[] = {KEPT_FOLDER "/expected.txt",
                                          KEPT_FOLDER ".1/expected.txt"};
    outcome got = {0};
    must(run(graphs[_i / 4], _i & 2 ? "cpu_simd,cpu_ref,kept" : "cpu_ref,kept", _i % 2, &got,
             &error));
    char *expected = test_read_file(results[_i / 4], NULL);
    char *line = expected;
    for (size_t i = 0; i < got.count; i++) {
        line = check_output(graft_executor_output(got.executor, i), got.outputs[i].data, line);
        ck_assert_int_eq(*line++, '\n');
    }
    ck_assert_str_eq(line, "");
    free(expected);
    graft_executor_destroy(got.executor);
}
END_TEST

static void add(TCase *tests) {
    tcase_add_loop_test(tests, the_kept_graph_gives_the_kept_results, 0, 8);
}

static int print_all(const char *path) {
    outcome got = {0};
    graft_error error;
    graft_status status = run(path, "cpu_ref,kept", true, &got, &error);
    for (size_t i = 0; status == GRAFT_OK && i < got.count; i++)
        print_output(graft_executor_output(got.executor, i), got.outputs[i].data);
    if (status != GRAFT_OK)
        fprintf(stderr, "%s\n", error.message);
    graft_executor_destroy(got.executor);
    return status != GRAFT_OK;
}

int main(int argc, char **argv) {
    return argc > 1 ? print_all(argv[1]) : test_main("a graph of version 1", add);
}
