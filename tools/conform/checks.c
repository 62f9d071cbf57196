/* In a case's first executor, the core checks each step on its own, in poisoned and guarded memory.
 * The second is what a host would make, and is checked from outside. Two more then run at once.
 * Accuracy is always judged by the core. */
#include "checks.h"

#include "guarded.h"
#include "helper.h"
#include "interrupt.h"
#include "isolation.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

/* An executor and a caller's buffers for it. */
typedef struct caller {
    graft_executor *executor;
    guarded buffers[2 * MAX_PORTS]; /* the inputs, and then the outputs */
    graft_input inputs[MAX_PORTS];
    graft_output outputs[MAX_PORTS];
    graft_status status; /* of the last run */
    graft_error error;
} caller;

typedef struct case_run {
    harness *host;
    const test_case *sample;
    verdict *result;
    graft_graph *graph;
    char backends[2 * TEXT_BYTES];
    size_t input_count, output_count;
    caller main, other;
    ndarray kept[MAX_PORTS]; /* the outputs of an earlier run */
    bool compared;           /* in the last run, each of the plugin's steps had a reference */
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

static graft_status create_executor(const case_run *t, caller *of, graft_verify verify,
                                    uint32_t threads, graft_error *error) {
    graft_executor_options options = {.size = sizeof options,
                                      .backends = t->backends,
                                      .precision = t->sample->precision,
                                      .no_rewrites = !strstr(t->sample->json.data, SLICES_NOTE),
                                      .threads = threads,
                                      .verify = verify};
    graft_executor_destroy(of->executor);
    return graft_executor_create(t->graph, &options, &of->executor, error);
}

static bool has_custom_op(const case_run *t) {
    graft_report *report = NULL;
    bool found = false;
    if (graft_report_create(t->main.executor, &report, NULL) == GRAFT_OK)
        for (size_t i = 0; i < report->node_count; i++)
            found |= strchr(report->nodes[i]->op, '.') && !same(report->nodes[i]->op, HELPER_OP);
    graft_report_destroy(report);
    return found;
}

/* Alone, the plugin cannot defer. The others join only if some node would be left over, or if one
 * of them may be the reference for a custom op. */
static bool place(case_run *t) {
    const plugin_table *table = &t->host->table;
    graft_error error;
    snprintf(t->backends, sizeof t->backends, HELPER_NAME "," PLAIN_HELPER_NAME ",%s", table->name);
    graft_status status = create_executor(t, &t->main, GRAFT_VERIFY_MEMORY, 0, &error);
    if (status || has_custom_op(t)) {
        text_append(t->backends, sizeof t->backends, ",%s%s", table->reference, t->host->others);
        status = create_executor(t, &t->main, GRAFT_VERIFY_MEMORY, 0, &error);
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
    t->compared = true;
    for (size_t i = 0; i < report->node_count; i++) {
        const graft_node_info *node = report->nodes[i];
        const graft_refusal *refusal = refusal_of(t, node);
        bool own = same(node->backend, table->name);
        if (refusal && !report->recoveries && !judge_refusal(t, node, refusal))
            return false;
        if (refusal && (!declined || refusal->status != GRAFT_UNSUPPORTED))
            declined = refusal->reason;
        any |= own || (node->fate == GRAFT_FATE_FOLDED && is_reference(table));
        if (own && node->step >= 0 && (i == 0 || node->step != report->nodes[i - 1]->step)) {
            note_step(t, report, node);
            t->compared &= node->compared_with || is_reference(table);
        }
        if (own && node->row >= 0)
            t->result->rows |= row_bit(node->row);
        t->result->channels_last |= own && node->layout == GRAFT_LAYOUT_CHANNELS_LAST;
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
    if (graft_report_create(t->main.executor, &report, &error))
        return conclude(t, OUTCOME_FAILED, "%s", error.message);
    bool placed = read_placement(t, report);
    graft_report_destroy(report);
    return placed;
}

/* ---- Runs ---- */

static const graft_port *port_of(const case_run *t, size_t buffer) {
    return buffer < t->input_count
               ? graft_executor_input(t->main.executor, buffer)
               : graft_executor_output(t->main.executor, buffer - t->input_count);
}

static void create_buffers(case_run *t) {
    t->input_count = graft_graph_input_count(t->graph);
    t->output_count = graft_graph_output_count(t->graph);
    for (size_t i = 0; i < t->input_count + t->output_count; i++) {
        guarded_create(&t->main.buffers[i], port_of(t, i));
        guarded_create(&t->other.buffers[i], port_of(t, i));
    }
}

static void copy_reversed(ndarray *to, const ndarray *from) {
    size_t width = graft_dtype_size(from->dtype);
    for (size_t at = 0; at < from->bytes; at += width)
        memcpy((char *)to->data + at, (const char *)from->data + from->bytes - width - at, width);
}

/* The run at the start of the buffers gets other numbers, so that a kernel which keeps something of
 * its first inputs goes wrong in the next. */
static void fill_buffers(const case_run *t, caller *of, guarded_place where) {
    for (size_t i = 0; i < t->input_count + t->output_count; i++) {
        ndarray *array = &of->buffers[i].array;
        guarded_move(&of->buffers[i], where);
        if (i >= t->input_count) {
            of->outputs[i - t->input_count] =
                (graft_output){.data = array->data, .bytes = array->bytes};
            continue;
        }
        of->inputs[i] = (graft_input){.data = array->data, .bytes = array->bytes};
        if (where == AT_START)
            copy_reversed(array, &t->sample->inputs[i]);
        else
            memcpy(array->data, t->sample->inputs[i].data, array->bytes);
    }
}

static void run_buffers(const case_run *t, caller *of) {
    of->status = graft_run(of->executor, of->inputs, t->input_count, of->outputs, t->output_count,
                           &of->error);
}

/* Describes the first element that differs. */
static bool same_bits(const ndarray *result, const ndarray *expected, graft_error *error) {
    if (memcmp(result->data, expected->data, result->bytes) == 0)
        return true;
    const unsigned char *a = result->data, *b = expected->data;
    size_t byte = 0;
    while (a[byte] == b[byte])
        byte++;
    size_t index = byte / graft_dtype_size(result->dtype), rest = index;
    int64_t position[GRAFT_MAX_RANK] = {0};
    for (int axis = result->rank - 1; axis >= 0; axis--) {
        position[axis] = (int64_t)(rest % (size_t)result->shape[axis]);
        rest /= (size_t)result->shape[axis];
    }
    shape_text shown = shape_format(result->rank, position, NULL);
    return error_set(error, "element %s is %.9g and should be %.9g", shown.text,
                     ndarray_get(result, index), ndarray_get(expected, index));
}

static bool run_guarded(case_run *t, guarded_place where) {
    graft_error error;
    fill_buffers(t, &t->main, where);
    run_buffers(t, &t->main);
    if (t->main.status && (t->main.status != GRAFT_INVALID || where != AT_START))
        return conclude(t, OUTCOME_FAILED, "%s", t->main.error.message);
    for (size_t i = 0; i < t->input_count + t->output_count; i++) {
        const char *name = port_of(t, i)->name;
        const char *damage = guarded_damage(&t->main.buffers[i], where);
        if (damage)
            return conclude(t, OUTCOME_FAILED, "it wrote %s of '%s'", damage, name);
        if (i < t->input_count && where != AT_START &&
            !same_bits(&t->main.buffers[i].array, &t->sample->inputs[i], &error))
            return conclude(t, OUTCOME_FAILED, "it modified the input '%s': %s", name,
                            error.message);
    }
    return true;
}

static void keep_outputs(case_run *t) {
    for (size_t i = 0; i < t->output_count; i++) {
        const ndarray *output = &t->main.buffers[t->input_count + i].array;
        ndarray_free(&t->kept[i]);
        t->kept[i] = array_allocate(output->dtype, output->rank, output->shape);
        memcpy(t->kept[i].data, output->data, output->bytes);
    }
}

static bool check_repeated(case_run *t, const char *which_run) {
    graft_error error;
    if (strstr(t->sample->json.data, "\"random\""))
        return true; /* each run draws new numbers, so only the reference can judge them */
    for (size_t i = 0; i < t->output_count; i++)
        if (!same_bits(&t->main.buffers[t->input_count + i].array, &t->kept[i], &error))
            return conclude(t, OUTCOME_FAILED, "%s gave other bits in '%s': %s", which_run,
                            port_of(t, t->input_count + i)->name, error.message);
    return true;
}

static bool create_unverified(case_run *t, caller *of, uint32_t threads) {
    graft_error error;
    return !create_executor(t, of, GRAFT_VERIFY_OFF, threads, &error) ||
           conclude(t, OUTCOME_FAILED, "it accepted the case only once: %s", error.message);
}

static bool check_as_host(case_run *t) {
    if (!create_unverified(t, &t->main, 0))
        return false;
    size_t allocations = t->host->allocations;
    if (!run_guarded(t, AT_START) || !run_guarded(t, AT_END))
        return false;
    keep_outputs(t);
    if (!run_guarded(t, MISALIGNED))
        return false;
    allocations = t->host->allocations - allocations;
    if (!check_placement(t) || !check_repeated(t, "a second run"))
        return false;
    if (allocations)
        return conclude(t, OUTCOME_FAILED, "it allocated memory during a run");
    graft_error error;
    return !graft_verify_outputs(t->main.executor, t->main.inputs, t->input_count, t->main.outputs,
                                 t->output_count, NULL, &error) ||
           conclude(t, OUTCOME_FAILED, "the result differs from the reference: %s", error.message);
}

/* ---- Two executors at once ---- */

static void run_main(void *argument) {
    case_run *t = argument;
    run_buffers(t, &t->main);
}

static void run_other(void *argument) {
    case_run *t = argument;
    run_buffers(t, &t->other);
}

static void add_trap(interruption *plan, const guarded *buffer, size_t offset) {
    if (buffer->array.bytes)
        plan->traps[plan->trap_count++] = (const char *)buffer->array.data + offset;
}

/* A run is stopped in the middle of its kernels while another executor runs on other numbers. With
 * one thread each, both are worker 0. A device's kernels cannot be stopped in this way. */
static bool check_isolation(case_run *t) {
    if (t->host->table.on_device || !faults_keep_registers())
        return true;
    if (!create_unverified(t, &t->main, 1) || !run_guarded(t, AT_END) ||
        !create_unverified(t, &t->other, 1))
        return false;
    keep_outputs(t);
    fill_buffers(t, &t->main, AT_END);
    fill_buffers(t, &t->other, AT_START);
    const guarded *first = &t->main.buffers[0], *output = &t->main.buffers[t->input_count];
    interruption plan = {.first = run_main, .second = run_other, .argument = t};
    add_trap(&plan, first, first->array.bytes / 2);
    add_trap(&plan, output, 0);
    add_trap(&plan, output, output->array.bytes / 2);
    run_interrupted(&plan);
    if (t->main.status)
        return conclude(t, OUTCOME_FAILED, "%s", t->main.error.message);
    return check_repeated(t, "its executors share memory: a run that overlapped another's");
}

/* ---- A whole case ---- */

static void run_checks(case_run *t) {
    if (!place(t) || !check_placement(t))
        return;
    create_buffers(t);
    if (!run_guarded(t, AT_END) || !check_placement(t))
        return;
    bool compared = t->compared;
    if (check_as_host(t) && check_isolation(t) && !compared)
        conclude(t, OUTCOME_UNVERIFIED,
                 "no other plugin defines and runs its op, so its numbers were not checked");
}

static void run_once(harness *host, const test_case *sample, verdict *result) {
    case_run *t = blob_allocate(sizeof *t).data;
    t->host = host;
    t->sample = sample;
    t->result = result;
    *result = (verdict){.outcome = OUTCOME_PASSED};
    graft_error error;
    if (test_case_graph(sample, host->runtime, &t->graph, &error))
        conclude(t, OUTCOME_FAILED, "%s", error.message);
    else
        run_checks(t);
    for (size_t i = 0; i < t->input_count + t->output_count; i++) {
        guarded_destroy(&t->main.buffers[i]);
        guarded_destroy(&t->other.buffers[i]);
    }
    for (size_t i = 0; i < t->output_count; i++)
        ndarray_free(&t->kept[i]);
    graft_executor_destroy(t->main.executor);
    graft_executor_destroy(t->other.executor);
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
