/* A case runs on two executors. In the first, the core checks each step on its own, in poisoned and
 * guarded memory. The second is what a host would make, and is checked from outside. */
#include "checks.h"

#include "compare.h"
#include "guarded.h"
#include "helper.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

typedef struct case_run {
    harness *host;
    const test_case *sample;
    verdict *result;
    graft_graph *graph;
    graft_executor *executor;
    char backends[4 * NAME_BYTES];

    guarded buffers[2 * MAX_PORTS]; /* the inputs, and then the outputs */
    size_t input_count, output_count;
    ndarray outputs[MAX_PORTS], expected[MAX_PORTS], magnitudes[MAX_PORTS];

    /* What the placement means for the bounds. */
    int ops, products;
    bool halves, custom;
    graft_accuracy accuracy;
} case_run;

GRAFT_PRINTF(3, 4) static bool conclude(case_run *t, outcome end, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(t->result->reason.message, sizeof t->result->reason.message, format, arguments);
    va_end(arguments);
    t->result->outcome = end;
    return false;
}

static bool same(const char *a, const char *b) {
    return a && strcmp(a, b) == 0;
}

/* ---- Placement ---- */

static graft_status create_executor(case_run *t, graft_verify verify, graft_error *error) {
    graft_executor_options options = {.size = sizeof options,
                                      .backends = t->backends,
                                      .precision = t->sample->precision,
                                      .no_rewrites = !strstr(t->sample->json.data, SLICES_NOTE),
                                      .verify = verify};
    graft_executor_destroy(t->executor);
    t->executor = NULL;
    return graft_executor_create(t->graph, &options, &t->executor, error);
}

/* Alone, the plugin cannot defer. The reference joins only if some node would be left over. */
static bool place(case_run *t) {
    const plugin_table *table = &t->host->table;
    graft_error error;
    snprintf(t->backends, sizeof t->backends, HELPER_NAME ",%s", table->name);
    graft_status status = create_executor(t, GRAFT_VERIFY_MEMORY, &error);
    if (status && !is_reference(table)) {
        text_append(t->backends, sizeof t->backends, ",%s", table->reference);
        status = create_executor(t, GRAFT_VERIFY_MEMORY, &error);
    }
    outcome end = status == GRAFT_UNSUPPORTED ? OUTCOME_REFUSED : OUTCOME_FAILED;
    return !status || conclude(t, end, "%s", error.message);
}

static const graft_refusal *refusal_of(const case_run *t, const graft_node_info *node) {
    const graft_refusal *last = NULL;
    for (size_t i = 0; i < node->refusal_count; i++)
        if (same(node->refusals[i]->backend, t->host->table.name))
            last = node->refusals[i];
    return last;
}

static void note_step(case_run *t, const graft_report *report, const graft_node_info *first) {
    char ops[sizeof t->result->fusion] = "";
    for (size_t i = 0; i < report->node_count; i++) {
        const graft_node_info *node = report->nodes[i];
        if (node->step != first->step || node->fate != GRAFT_FATE_RUNS)
            continue;
        text_append(ops, sizeof ops, "%s%s", ops[0] ? "+" : "", node->op);
        if (same(node->name, SUBJECT_NAME))
            snprintf(t->result->kernel, NAME_BYTES, "%s", first->kernel);
    }
    if (strchr(ops, '+') && !t->result->fusion[0])
        memcpy(t->result->fusion, ops, sizeof ops);
}

static void note_bounds(case_run *t, const graft_node_info *node) {
    t->halves |= node->dtype == GRAFT_F16;
    t->accuracy = node->accuracy > t->accuracy ? node->accuracy : t->accuracy;
    if (node->added || same(node->op, HELPER_OP) || same(node->op, "concat"))
        return;
    t->ops++;
    t->products += same(node->op, "conv") || same(node->op, "matmul");
    t->custom |= strchr(node->op, '.') != NULL;
}

/* A refusal that is not the plugin's own free choice is a fault. */
static bool judge_refusal(case_run *t, const graft_node_info *node, const graft_refusal *refusal) {
    if (refusal->status != GRAFT_UNSUPPORTED && refusal->status != GRAFT_DEFERRED)
        return conclude(t, OUTCOME_FAILED, "%s '%s': %s: %s", node->op, node->name,
                        graft_status_name(refusal->status), refusal->reason);
    return !same(node->name, SUBJECT_NAME) || same(node->backend, t->host->table.name) ||
           conclude(t, OUTCOME_REFUSED, "%s", refusal->reason);
}

/* Without a node under test, as for `convert` or an example, any node of the plugin's will do. */
static bool read_placement(case_run *t, const graft_report *report) {
    const plugin_table *table = &t->host->table;
    const char *declined = NULL;
    bool any = false;
    t->ops = t->products = 0;
    for (size_t i = 0; i < report->node_count; i++) {
        const graft_node_info *node = report->nodes[i];
        const graft_refusal *refusal = refusal_of(t, node);
        bool own = same(node->backend, table->name);
        if (refusal && !report->recoveries && !judge_refusal(t, node, refusal))
            return false;
        if (refusal && (!declined || refusal->status != GRAFT_UNSUPPORTED))
            declined = refusal->reason;
        any |= own || (node->fate == GRAFT_FATE_FOLDED && is_reference(table));
        if (own && node->step >= 0 && (i == 0 || node->step != report->nodes[i - 1]->step))
            note_step(t, report, node);
        t->result->channels_last |= own && node->layout == GRAFT_LAYOUT_CHANNELS_LAST;
        note_bounds(t, node);
    }
    if (report->recoveries)
        return conclude(t, OUTCOME_FAILED, "it accepted a node and then lost it: %s",
                        declined ? declined : "the run failed");
    return any || conclude(t, declined ? OUTCOME_REFUSED : OUTCOME_BYPASSED, "%s",
                           declined ? declined : "no node of the case reaches the plugin");
}

static bool check_placement(case_run *t) {
    graft_report *report = NULL;
    graft_error error;
    if (graft_report_create(t->executor, &report, &error))
        return conclude(t, OUTCOME_FAILED, "%s", error.message);
    bool placed = read_placement(t, report);
    graft_report_destroy(report);
    return placed;
}

/* ---- Runs ---- */

static const graft_port *port_of(const case_run *t, size_t buffer) {
    return buffer < t->input_count ? graft_executor_input(t->executor, buffer)
                                   : graft_executor_output(t->executor, buffer - t->input_count);
}

static void create_buffers(case_run *t) {
    t->input_count = graft_graph_input_count(t->graph);
    t->output_count = graft_graph_output_count(t->graph);
    for (size_t i = 0; i < t->input_count + t->output_count; i++)
        guarded_create(&t->buffers[i], port_of(t, i));
}

static void copy_reversed(ndarray *to, const ndarray *from) {
    size_t width = graft_dtype_size(from->dtype);
    for (size_t at = 0; at < from->bytes; at += width)
        memcpy((char *)to->data + at, (const char *)from->data + from->bytes - width - at, width);
}

/* The run at the start of the buffers gets other numbers, so that a kernel which keeps something of
 * its first inputs goes wrong in the next. */
static void fill_buffers(case_run *t, guarded_place where) {
    for (size_t i = 0; i < t->input_count + t->output_count; i++)
        guarded_move(&t->buffers[i], where);
    for (size_t i = 0; i < t->input_count; i++) {
        const ndarray *input = &t->sample->inputs[i];
        if (where == AT_START)
            copy_reversed(&t->buffers[i].array, input);
        else
            memcpy(t->buffers[i].array.data, input->data, input->bytes);
    }
}

static graft_status run_buffers(const case_run *t, graft_executor *executor, graft_error *error) {
    graft_input inputs[MAX_PORTS] = {{0}};
    graft_output outputs[MAX_PORTS] = {{0}};
    for (size_t i = 0; i < t->input_count + t->output_count; i++) {
        const ndarray *array = &t->buffers[i].array;
        if (i < t->input_count)
            inputs[i] = (graft_input){.data = array->data, .bytes = array->bytes};
        else
            outputs[i - t->input_count] =
                (graft_output){.data = array->data, .bytes = array->bytes};
    }
    return graft_run(executor, inputs, t->input_count, outputs, t->output_count, error);
}

static bool run_guarded(case_run *t, guarded_place where) {
    graft_error error;
    fill_buffers(t, where);
    graft_status status = run_buffers(t, t->executor, &error);
    if (status && (status != GRAFT_INVALID || where != AT_START))
        return conclude(t, OUTCOME_FAILED, "%s", error.message);
    for (size_t i = 0; i < t->input_count + t->output_count; i++) {
        const char *name = port_of(t, i)->name;
        const char *damage = guarded_damage(&t->buffers[i], where);
        if (damage)
            return conclude(t, OUTCOME_FAILED, "it wrote %s of '%s'", damage, name);
        if (i < t->input_count && where != AT_START &&
            !compare_bits(&t->buffers[i].array, &t->sample->inputs[i], &error))
            return conclude(t, OUTCOME_FAILED, "it modified the input '%s': %s", name,
                            error.message);
    }
    return true;
}

static void keep_outputs(const case_run *t, ndarray *kept) {
    for (size_t i = 0; i < t->output_count; i++) {
        const ndarray *output = &t->buffers[t->input_count + i].array;
        kept[i] = array_allocate(output->dtype, output->rank, output->shape);
        memcpy(kept[i].data, output->data, output->bytes);
    }
}

static bool check_as_host(case_run *t) {
    graft_error error;
    if (create_executor(t, GRAFT_VERIFY_OFF, &error))
        return conclude(t, OUTCOME_FAILED, "it accepted the case only once: %s", error.message);
    size_t allocations = t->host->allocations;
    if (!run_guarded(t, AT_START) || !run_guarded(t, AT_END))
        return false;
    keep_outputs(t, t->outputs);
    if (!run_guarded(t, MISALIGNED))
        return false;
    allocations = t->host->allocations - allocations;
    if (!check_placement(t))
        return false;
    for (size_t i = 0; i < t->output_count; i++)
        if (!compare_bits(&t->buffers[t->input_count + i].array, &t->outputs[i], &error))
            return conclude(t, OUTCOME_FAILED, "a second run gave other bits in '%s': %s",
                            graft_executor_output(t->executor, i)->name, error.message);
    return !allocations || conclude(t, OUTCOME_FAILED, "it allocated memory during a run");
}

/* ---- Numbers ---- */

/* Runs the nodes as written, in the plain layout, on the inputs that are in the buffers. */
static bool run_reference(case_run *t, graft_graph *graph, ndarray *kept) {
    char backends[2 * NAME_BYTES];
    snprintf(backends, sizeof backends, PLAIN_HELPER_NAME ",%s", t->host->table.reference);
    graft_executor_options options = {
        .size = sizeof options, .backends = backends, .no_rewrites = true, .no_fusion = true};
    graft_executor *executor = NULL;
    graft_error error;
    bool ran = !graft_executor_create(graph, &options, &executor, &error) &&
               !run_buffers(t, executor, &error);
    graft_executor_destroy(executor);
    if (!ran)
        return conclude(t, OUTCOME_FAILED, "the reference cannot run the case: %s", error.message);
    keep_outputs(t, kept);
    return true;
}

static void clear_signs(void *data, size_t bytes, graft_dtype dtype) {
    size_t width = graft_dtype_size(dtype);
    for (size_t at = width - 1; at < bytes; at += width)
        ((unsigned char *)data)[at] &= INT8_MAX;
}

/* The same product on absolute values gives each element's sum of |x||w|. */
static bool find_magnitudes(case_run *t) {
    graft_dtype dtype = t->outputs[0].dtype;
    test_case positive = {.json = t->sample->json,
                          .weights = blob_copy(t->sample->weights.data, t->sample->weights.bytes)};
    blob payload = weights_payload(positive.weights);
    clear_signs(payload.data, payload.bytes, dtype);
    for (size_t i = 0; i < t->input_count; i++)
        clear_signs(t->buffers[i].array.data, t->buffers[i].array.bytes, dtype);
    graft_graph *graph = NULL;
    graft_error error;
    bool found = test_case_graph(&positive, t->host->runtime, &graph, &error)
                     ? conclude(t, OUTCOME_FAILED, "%s", error.message)
                     : run_reference(t, graph, t->magnitudes);
    graft_graph_destroy(graph);
    free(positive.weights.data);
    return found;
}

static bool check_numbers(case_run *t) {
    if (t->custom)
        return conclude(t, OUTCOME_UNVERIFIED, "a custom op has no reference");
    if (!run_reference(t, t->graph, t->expected))
        return false;
    double tolerance = tolerance_for(t->ops > 1, t->halves, t->accuracy);
    for (size_t i = 0; i < t->output_count; i++) {
        const ndarray *output = &t->outputs[i], *expected = &t->expected[i];
        graft_error error;
        bool close = compare_norm(output, expected, tolerance, &error);
        /* A sum is at most the sum of its magnitudes, so passing against itself settles it. */
        if (close && t->ops == 1 && t->products == 1 && dtype_is_float(output->dtype) &&
            !compare_each(output, expected, expected, tolerance, &error)) {
            if (!t->magnitudes[0].data && !find_magnitudes(t))
                return false;
            close = compare_each(output, expected, &t->magnitudes[i], tolerance, &error);
        }
        if (!close)
            return conclude(t, OUTCOME_FAILED, "'%s' differs from the reference: %s",
                            graft_executor_output(t->executor, i)->name, error.message);
    }
    return true;
}

static void run_once(harness *host, const test_case *sample, verdict *result) {
    case_run *t = blob_allocate(sizeof *t).data;
    t->host = host;
    t->sample = sample;
    t->result = result;
    *result = (verdict){.outcome = OUTCOME_PASSED};
    graft_error error;
    if (test_case_graph(sample, host->runtime, &t->graph, &error)) {
        conclude(t, OUTCOME_FAILED, "%s", error.message);
    } else if (place(t) && check_placement(t)) {
        create_buffers(t);
        (void)(run_guarded(t, AT_END) && check_placement(t) && check_as_host(t) &&
               check_numbers(t));
    }
    for (size_t i = 0; i < t->input_count + t->output_count; i++)
        guarded_destroy(&t->buffers[i]);
    for (size_t i = 0; i < t->output_count; i++) {
        ndarray_free(&t->outputs[i]);
        ndarray_free(&t->expected[i]);
        ndarray_free(&t->magnitudes[i]);
    }
    graft_executor_destroy(t->executor);
    graft_graph_destroy(t->graph);
    free(t);
}

/* A plugin may keep something that it made for the case, such as a tuned plan, but only once. */
void check_case(harness *host, const test_case *sample, verdict *result) {
    size_t before = 0;
    for (int round = 0; round < 2; round++) {
        before = host->bytes_held;
        run_once(host, sample, result);
        if (result->outcome >= OUTCOME_FAILED || host->bytes_held <= before)
            return;
    }
    result->outcome = OUTCOME_FAILED;
    error_set(&result->reason,
              "it leaks %zu bytes each time that the case is prepared and released",
              host->bytes_held - before);
}
