#include "op_check.h"

#include <stdio.h>

/* With AVX-512, cpu_simd itself has 16 lanes, and it is AVX2 that would go untested. */
static const char *other_width(void) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f"))
        return "simd_avx2";
#endif
    return "simd_wide";
}

op_check op_check_begin(int isa) {
    const char *const backends[] = {"cpu_simd", "simd_portable", other_width()};
    op_check check = {test_runtime(), backends[isa], (uint64_t)isa + 1};
    graft_error error = {""};
    text path = text_of("%s/tests/cpu_simd/.libs/%s" PLUGIN_SUFFIX, BUILD_DIR, check.backend);
    if (isa > 0)
        ck_assert_msg(graft_plugin_load(check.runtime, path.text, &error) == GRAFT_OK, "%s",
                      error.message);
    return check;
}

text text_of(const char *format, ...) {
    text result;
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(result.text, sizeof result.text, format, arguments);
    va_end(arguments);
    if (length >= (int)sizeof result.text)
        ck_abort_msg("too long: %s", result.text);
    return result;
}

text list_of(const int64_t *values, int count) {
    text list = {""};
    for (int i = 0; i < count; i++)
        list = text_of("%s%s%lld", list.text, i ? "," : "", (long long)values[i]);
    return list;
}

int64_t pick(op_check *check, int64_t least, int64_t most) {
    return test_random_int(&check->seed, least, most);
}

void pick_shape(op_check *check, int64_t *shape, int rank) {
    static const int64_t sizes[] = {1, 1, 2, 3, 3, 4, 5, 7, 8, 9, 16, 17, 33, 40, 67, 131};
    enum { MOST_ELEMENTS = 6000 };
    int64_t count;
    do {
        count = 1;
        for (int axis = 0; axis < rank; axis++)
            count *= shape[axis] = sizes[pick(check, 0, TEST_COUNT(sizes) - 1)];
    } while (count > MOST_ELEMENTS);
}

const char *pick_float(op_check *check) {
    return pick(check, 0, 3) ? "f32" : "f16";
}

const char *pick_truth(op_check *check) {
    return pick(check, 0, 1) ? "true" : "false";
}

void fill_whole(op_check *check, test_tensor *tensor, int64_t least, int64_t most) {
    for (size_t i = 0; i < tensor->count; i++)
        test_set(tensor, i, (double)pick(check, least, most));
}

/* Frees both results. */
static void compare(const op_check *check, test_tensors found, test_tensors expected, double slack,
                    const char *what) {
    for (size_t i = 0; i < found.count; i++) {
        const test_tensor *result = &found.at[i];
        double error = test_error(result, &expected.at[i]);
        ck_assert_msg(error <= slack * test_tolerance(result->dtype),
                      "%s: output %zu is off by %g: %.1000s", check->backend, i, error, what);
        /* A double cannot hold every i64. */
        ck_assert_msg(result->dtype != GRAFT_I64 || !result->bytes ||
                          memcmp(result->data, expected.at[i].data, result->bytes) == 0,
                      "%s: output %zu differs: %.1000s", check->backend, i, what);
    }
    test_tensors_free(&expected);
    test_tensors_free(&found);
}

void check_graph(op_check *check, graft_graph *graph, const test_tensors *inputs, double slack,
                 const char *what) {
    test_tensors expected = test_run_on(graph, "cpu_ref", inputs);
    compare(check, test_run_on(graph, check->backend, inputs), expected, slack, what);
}

node_case make_case(op_check *check, const char *op, int outputs, const char *inputs,
                    const char *attrs, ...) {
    va_list arguments;
    va_start(arguments, attrs);
    char *formatted = test_vformat(attrs, arguments);
    va_end(arguments);
    char *single = test_node_json(op, inputs, formatted);
    const char *names = (const char *[]){"'y'", "'y','y2'", "'y','y2','y3'"}[outputs - 1];
    const char *first = strstr(single, "'y'");
    node_case made = {.json = test_format("%.*s%s],'attrs':{%s}}],'outputs':[%s]}",
                                          (int)(first - single), single, names, formatted, names)};
    made.graph = test_graph(check->runtime, "%s", made.json);
    made.inputs = test_random_inputs(made.graph, test_random(&check->seed));
    free(single);
    free(formatted);
    return made;
}

static void free_case(node_case *made, graft_executor *executor) {
    graft_executor_destroy(executor);
    test_tensors_free(&made->inputs);
    graft_graph_destroy(made->graph);
    free(made->json);
}

void check_case(op_check *check, node_case made, size_t first_fixed) {
    test_tensors expected = test_run_on(made.graph, "cpu_ref", &made.inputs);
    graft_executor *executor =
        test_executor_fixing(made.graph, check->backend, &made.inputs, first_fixed);
    compare(check, test_run(executor, &made.inputs), expected, 1, made.json);
    free_case(&made, executor);
}

void check_invalid(op_check *check, node_case made, const char *message) {
    graft_executor *executor = test_executor(made.graph, check->backend);
    test_tensors outputs;
    graft_error error = {""};
    ck_assert_int_eq(test_try_run(executor, &made.inputs, &outputs, &error), GRAFT_INVALID);
    test_assert_contains(error.message, message);
    test_tensors_free(&outputs);
    free_case(&made, executor);
}

static void check_json(op_check *check, const char *json) {
    graft_graph *graph = test_graph(check->runtime, "%s", json);
    test_tensors inputs = test_random_inputs(graph, test_random(&check->seed));
    check_graph(check, graph, &inputs, 1, json);
    test_tensors_free(&inputs);
    graft_graph_destroy(graph);
}

/* The parts of a graph that wraps the node of test_node_json. */
typedef struct wrapping {
    char *inputs, *nodes, *outputs;
    bool concatenated;
} wrapping;

/* Makes `name` an output, by a transpose to NHWC so that nothing asks for it in the plain layout,
 * and perhaps first by a concatenation, which cpu_simd lets the core drop. */
static void wrap_output(wrapping *parts, const char *name, int rank) {
    int64_t perm[GRAFT_MAX_RANK] = {0};
    for (int axis = 1; axis < rank; axis++)
        perm[axis] = axis == rank - 1 ? 1 : axis + 1;
    if (parts->concatenated)
        test_append(&parts->nodes,
                    ",{'op':'slice','inputs':['%s'],'outputs':['%s.first'],"
                    "'attrs':{'starts':[0],'ends':[1],'axes':[1]}},"
                    "{'op':'concat','inputs':['%s.first','%s'],'outputs':['%s.wide'],"
                    "'attrs':{'axis':1}}",
                    name, name, name, name, name);
    test_append(&parts->nodes,
                ",{'op':'transpose','inputs':['%s%s'],'outputs':['%s.out'],'attrs':{'perm':[%s]}}",
                name, parts->concatenated ? ".wide" : "", name, list_of(perm, rank).text);
    test_append(&parts->outputs, ",'%s.out'", name);
}

/* An input that arrives as NHWC is channels last once it has been transposed. */
static void wrap_input(wrapping *parts, const graft_port *port) {
    int rank = port->rank;
    int64_t shape[GRAFT_MAX_RANK], perm[GRAFT_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        perm[axis] = rank < 3 || axis == 0 ? axis : axis == 1 ? rank - 1 : axis - 1;
        shape[perm[axis]] = port->shape[axis];
    }
    test_append(&parts->inputs, ",{'name':'%s%s','dtype':'%s','shape':[%s]}", port->name,
                rank < 2 ? "" : ".in", graft_dtype_name(port->dtype), list_of(shape, rank).text);
    if (rank < 2)
        return;
    test_append(&parts->nodes,
                ",{'op':'transpose','inputs':['%s.in'],'outputs':['%s'],'attrs':{'perm':[%s]}}",
                port->name, port->name, list_of(perm, rank).text);
    if (parts->concatenated)
        wrap_output(parts, port->name, rank);
}

static void check_wrapped(op_check *check, const char *json, bool concatenated) {
    graft_graph *bare = test_graph(check->runtime, "%s", json);
    graft_executor *executor = test_executor(bare, check->backend);
    int output_rank = graft_executor_output(executor, 0)->rank;
    wrapping parts = {.nodes = test_format("%s", ""), .concatenated = concatenated};
    for (size_t i = 0; i < graft_graph_input_count(bare); i++)
        wrap_input(&parts, graft_graph_input(bare, i));
    if (output_rank < 2)
        test_append(&parts.outputs, ",'y'");
    else
        wrap_output(&parts, "y", output_rank);
    const char *middle = strstr(json, "'constants'"), *end = strstr(json, "],'outputs':['y']}");
    char *wrapped =
        test_format("{'graft':1,'inputs':[%s],%.*s%s],'outputs':[%s]}", parts.inputs + 1,
                    (int)(end - middle), middle, parts.nodes, parts.outputs + 1);
    check_json(check, wrapped);
    free(wrapped);
    free(parts.inputs);
    free(parts.nodes);
    free(parts.outputs);
    graft_executor_destroy(executor);
    graft_graph_destroy(bare);
}

void check_node(op_check *check, const char *op, const char *inputs, const char *attrs, ...) {
    va_list arguments;
    va_start(arguments, attrs);
    char *formatted = test_vformat(attrs, arguments);
    va_end(arguments);
    char *json = test_node_json(op, inputs, formatted);
    check_json(check, json);
    check_wrapped(check, json, false);
    check_wrapped(check, json, true);
    free(json);
    free(formatted);
}
