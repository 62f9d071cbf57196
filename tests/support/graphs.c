/* Making graphs and running them. */
#include "support.h"

#include <math.h>

/* Reads the `error` in scope. */
#define ASSERT_OK(call)                                                                            \
    do {                                                                                           \
        graft_status outcome = (call);                                                             \
        ck_assert_msg(outcome == GRAFT_OK, "%s: %s", graft_status_name(outcome), error.message);   \
    } while (0)

graft_runtime *test_runtime(void) {
    graft_runtime *runtime = NULL;
    graft_error error = {""};
    ASSERT_OK(graft_runtime_create(NULL, &runtime, &error));
    return runtime;
}

/* Frees `json`. */
static graft_status load(graft_runtime *runtime, char *json, graft_graph **graph,
                         graft_error *error) {
    for (char *quote = strchr(json, '\''); quote; quote = strchr(quote, '\''))
        *quote = '"';
    graft_status status = graft_graph_load_memory(runtime, json, strlen(json), NULL, graph, error);
    free(json);
    return status;
}

graft_status test_try_graph(graft_runtime *runtime, graft_graph **graph, graft_error *error,
                            const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *json = test_vformat(format, arguments);
    va_end(arguments);
    return load(runtime, json, graph, error);
}

static graft_graph *must_load(graft_runtime *runtime, char *json) {
    graft_graph *graph = NULL;
    graft_error error = {""};
    ASSERT_OK(load(runtime, json, &graph, &error));
    return graph;
}

graft_graph *test_graph(graft_runtime *runtime, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *json = test_vformat(format, arguments);
    va_end(arguments);
    return must_load(runtime, json);
}

/* Adds an entry such as "i64[2]=0,1", of `length` characters, to the list that it belongs in. */
static void declare(const char *entry, int length, int index, char **inputs, char **constants) {
    int type_end = (int)strcspn(entry, "[");
    int shape_end = (int)strcspn(entry, "]") + 1;
    char **list = shape_end < length ? constants : inputs;
    test_append(list, "%s{'name':'x%d','dtype':'%.*s','shape':%.*s", **list ? "," : "", index,
                type_end, entry, shape_end - type_end, entry + type_end);
    if (list == constants)
        test_append(list, ",'values':[%.*s]", length - shape_end - 1, entry + shape_end + 1);
    test_append(list, "}");
}

static char *node_json(const char *op, const char *inputs, const char *attrs, size_t output_count) {
    char *outputs = test_format("'y'");
    for (size_t i = 1; i < output_count; i++)
        test_append(&outputs, ",'y%zu'", i);
    char *declared = test_format("%s", "");
    char *constants = test_format("%s", "");
    char *names = test_format("%s", "");
    for (int index = 0; *inputs; index++) {
        int length = (int)strcspn(inputs, " ");
        test_append(&names, "%s", index ? "," : "");
        if (*inputs == '-') {
            test_append(&names, "''");
        } else {
            test_append(&names, "'x%d'", index);
            declare(inputs, length, index, &declared, &constants);
        }
        inputs += length;
        inputs += strspn(inputs, " ");
    }
    char *json = test_format("{'graft':1,'inputs':[%s],'constants':[%s],'nodes':[{'op':'%s',"
                             "'inputs':[%s],'outputs':[%s],'attrs':{%s}}],'outputs':[%s]}",
                             declared, constants, op, names, outputs, attrs, outputs);
    free(outputs);
    free(declared);
    free(constants);
    free(names);
    return json;
}

char *test_node_json(const char *op, const char *inputs, const char *attrs) {
    return node_json(op, inputs, attrs, 1);
}

graft_graph *test_node_with_outputs(graft_runtime *runtime, const char *op, const char *inputs,
                                    const char *attrs, size_t output_count) {
    return must_load(runtime, node_json(op, inputs, attrs, output_count));
}

graft_graph *test_node(graft_runtime *runtime, const char *op, const char *inputs,
                       const char *attrs) {
    return must_load(runtime, test_node_json(op, inputs, attrs));
}

static graft_executor *create(graft_graph *graph, graft_executor_options options) {
    graft_executor *executor = NULL;
    graft_error error = {""};
    options.size = sizeof options;
    ASSERT_OK(graft_executor_create(graph, &options, &executor, &error));
    return executor;
}

graft_executor *test_executor(graft_graph *graph, const char *backends) {
    return create(graph, (graft_executor_options){.backends = backends});
}

size_t test_fix_inputs(const graft_graph *graph, const test_tensors *inputs, size_t first_fixed,
                       graft_binding *bindings) {
    size_t count = 0;
    for (size_t i = first_fixed; i < inputs->count; i++)
        bindings[count++] = (graft_binding){.size = sizeof(graft_binding),
                                            .name = graft_graph_input(graph, i)->name,
                                            .values = inputs->at[i].data,
                                            .values_size = inputs->at[i].bytes};
    return count;
}

graft_executor *test_executor_fixing(graft_graph *graph, const char *backends,
                                     const test_tensors *inputs, size_t first_fixed) {
    graft_binding bindings[TEST_MAX_TENSORS];
    size_t count = test_fix_inputs(graph, inputs, first_fixed, bindings);
    return create(graph, (graft_executor_options){
                             .backends = backends, .bindings = bindings, .binding_count = count});
}

static test_tensor *add_tensor(test_tensors *tensors, const graft_port *port) {
    ck_assert_uint_lt(tensors->count, TEST_MAX_TENSORS);
    tensors->at[tensors->count] = test_tensor_create(port->dtype, port->rank, port->shape);
    return &tensors->at[tensors->count++];
}

test_tensors test_random_inputs(const graft_graph *graph, uint64_t seed) {
    test_tensors inputs = {0};
    while (graft_graph_input(graph, inputs.count))
        test_fill_random(add_tensor(&inputs, graft_graph_input(graph, inputs.count)), &seed);
    return inputs;
}

graft_status test_try_run(graft_executor *executor, const test_tensors *inputs,
                          test_tensors *outputs, graft_error *error) {
    graft_input in[TEST_MAX_TENSORS] = {{0}};
    graft_output out[TEST_MAX_TENSORS] = {{0}};
    for (size_t i = 0; i < inputs->count; i++)
        in[i] = (graft_input){.data = inputs->at[i].data, .bytes = inputs->at[i].bytes};
    outputs->count = 0;
    for (size_t i = 0; graft_executor_output(executor, i); i++) {
        const test_tensor *output = add_tensor(outputs, graft_executor_output(executor, i));
        out[i] = (graft_output){.data = output->data, .bytes = output->bytes};
    }
    return graft_run(executor, in, inputs->count, out, outputs->count, error);
}

test_tensors test_run(graft_executor *executor, const test_tensors *inputs) {
    test_tensors outputs = {0};
    graft_error error = {""};
    ASSERT_OK(test_try_run(executor, inputs, &outputs, &error));
    return outputs;
}

static test_tensors run_once(graft_executor *executor, const test_tensors *inputs) {
    test_tensors outputs = test_run(executor, inputs);
    graft_executor_destroy(executor);
    return outputs;
}

test_tensors test_run_on(graft_graph *graph, const char *backends, const test_tensors *inputs) {
    return run_once(test_executor(graph, backends), inputs);
}

double test_against_reference(graft_graph *graph, const char *backends, uint64_t seed) {
    graft_executor_options as_written = {.backends = "cpu_ref", .no_rewrites = true};
    test_tensors inputs = test_random_inputs(graph, seed);
    test_tensors results = test_run_on(graph, backends, &inputs);
    test_tensors references = run_once(create(graph, as_written), &inputs);
    double worst = 0;
    for (size_t i = 0; i < results.count; i++)
        worst = fmax(worst, test_error(&results.at[i], &references.at[i]));
    test_tensors_free(&inputs);
    test_tensors_free(&results);
    test_tensors_free(&references);
    return worst;
}

const graft_node_info *test_find_node(const graft_report *report, const char *name) {
    size_t i = 0;
    while (i < report->node_count && strcmp(report->nodes[i]->name, name) != 0)
        i++;
    ck_assert_msg(i < report->node_count, "the report has no node %s", name);
    return report->nodes[i];
}

bool test_ran_on(const graft_executor *executor, const char *node, const char *backend) {
    graft_report *report = NULL;
    graft_error error = {""};
    ASSERT_OK(graft_report_create(executor, &report, &error));
    const char *actual = test_find_node(report, node)->backend;
    bool same = actual && strcmp(actual, backend) == 0;
    graft_report_destroy(report);
    return same;
}
