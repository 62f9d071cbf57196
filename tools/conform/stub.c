#include "stub.h"

#include "helper.h"

#include <graft/plugin.h>

#include <stdlib.h>

#define STUB_NAME "conform_stub"

static graft_status prepare(void *state, graft_step *step, graft_reason *reason) {
    (void)state, (void)step, (void)reason;
    return GRAFT_OK;
}

static graft_status run(void *kernel, const graft_call *call, graft_reason *reason) {
    (void)kernel, (void)call;
    return graft_fail(reason, GRAFT_KERNEL_FAILED, NULL, "the stub computes nothing");
}

/* An entry function takes no argument of ours, so the rows reach it here. */
static graft_plugin description = {.size = sizeof description,
                                   .abi_version = GRAFT_ABI_VERSION,
                                   .name = STUB_NAME,
                                   .version = "1",
                                   .prepare = prepare,
                                   .run = run};

static const graft_plugin *entry(uint32_t abi_version) {
    (void)abi_version;
    return &description;
}

/* The first row and row 0 trade places, so this maps both ways. */
static int swapped(const stub_backend *stub, int row) {
    if (stub->first_row == ANY_ROW || (row != 0 && row != stub->first_row))
        return row;
    return stub->first_row - row;
}

graft_status stub_open(stub_backend *stub, const plugin_table *table, int first_row,
                       graft_error *error) {
    *stub = (stub_backend){.first_row = first_row};
    stub->rows = blob_allocate(table->row_count * sizeof *stub->rows).data;
    for (int i = 0; i < (int)table->row_count; i++) {
        const plugin_row *row = &table->rows[swapped(stub, i)];
        stub->rows[i] = (graft_row)GRAFT_ROW(row->op, row->dtypes, row->ranks, 0, row->terms);
    }
    description.rows = stub->rows;
    description.row_count = table->row_count;
    graft_runtime_options options = {.size = sizeof options, .threads = 1};
    options.no_default_plugins = true;
    graft_status status = graft_runtime_create(&options, &stub->runtime, error);
    if (!status)
        status = helper_register(stub->runtime, error);
    if (!status)
        status = graft_plugin_register(stub->runtime, entry, error);
    if (status)
        stub_close(stub);
    return status;
}

void stub_close(stub_backend *stub) {
    graft_runtime_destroy(stub->runtime);
    free(stub->rows);
    *stub = (stub_backend){0};
}

static bool read_report(const stub_backend *stub, const graft_report *report, const char *name,
                        node_summary *seen) {
    bool runs = false;
    seen->flops = 0;
    for (size_t i = 0; i < report->node_count; i++) {
        const graft_node_info *node = report->nodes[i];
        seen->flops += node->flops;
        if (node->fate != GRAFT_FATE_RUNS || !node->backend || strcmp(node->name, name) != 0)
            continue;
        runs = true;
        seen->row = swapped(stub, node->row);
        seen->dtype = node->dtype;
        seen->shape.rank = node->rank;
        memcpy(seen->shape.size, node->shape, sizeof node->shape);
        snprintf(seen->attributes, sizeof seen->attributes, "%s", node->attributes);
    }
    return runs && extent_count(&seen->shape) > 0;
}

bool stub_describe(const stub_backend *stub, const graph_spec *graph, node_summary *seen) {
    graft_executor_options options = {
        .size = sizeof options, .backends = PLAIN_HELPER_NAME "," STUB_NAME, .no_rewrites = true};
    char name[NAME_BYTES];
    value_name(graph, graph->nodes[graph->node_count - 1].output, name);
    test_case empty;
    graph_spec_write(graph, false, &empty);
    graft_graph *loaded = NULL;
    graft_executor *executor = NULL;
    graft_report *report = NULL;
    bool admitted = !test_case_graph(&empty, stub->runtime, &loaded, NULL) &&
                    !graft_executor_create(loaded, &options, &executor, NULL) &&
                    !graft_report_create(executor, &report, NULL) &&
                    read_report(stub, report, name, seen);
    graft_report_destroy(report);
    graft_executor_destroy(executor);
    graft_graph_destroy(loaded);
    test_case_free(&empty);
    return admitted;
}

/* The core checks the names in a deny rule, whose terms are written as a row's are. */
bool stub_knows_terms(const stub_backend *stub, const plugin_row *row, graft_error *error) {
    static const char json[] = "{\"graft\": 1, \"nodes\": [], \"outputs\": [\"x\"], \"inputs\": "
                               "[{\"name\": \"x\", \"dtype\": \"f32\", \"shape\": [1]}]}";
    char rule[2 * TEXT_BYTES];
    snprintf(rule, sizeof rule, "*:%s:%s", row->op, row->terms);
    graft_executor_options options = {.size = sizeof options, .deny = rule};
    graft_graph *graph = NULL;
    graft_executor *executor = NULL;
    graft_error cause = {""};
    if (!graft_graph_load_memory(stub->runtime, json, strlen(json), NULL, &graph, &cause))
        (void)graft_executor_create(graph, &options, &executor, &cause);
    graft_executor_destroy(executor);
    graft_graph_destroy(graph);
    const char *unknown = strstr(cause.message, "unknown attribute");
    return !unknown || error_set(error, "it names an %s", unknown);
}
