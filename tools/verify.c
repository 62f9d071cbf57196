/* graft verify */
#include "commands.h"
#include "describe.h"
#include "table.h"
#include "text.h"

#include <math.h>
#include <string.h>

typedef struct verdict {
    const graft_report *report;
    const char *input_not_finite;
    const graft_node_info *first_bad, *first_not_finite, *least_accurate;
    const graft_refusal *first_fault;
    size_t bad_nodes, steps_compared;
    char reference[64];
} verdict;

/* The backend took the node, and then gave other numbers than the reference. */
static bool is_fault(const graft_refusal *refusal) {
    return refusal->status == GRAFT_MISMATCH;
}

static const graft_refusal *fault_of(const graft_node_info *node) {
    for (size_t i = 0; i < node->refusal_count; i++) {
        if (is_fault(node->refusals[i]))
            return node->refusals[i];
    }
    return NULL;
}

static void note_reference(void *user, const graft_plugin_info *info) {
    verdict *found = user;
    if (info->reference)
        snprintf(found->reference, sizeof found->reference, "%s", info->name);
}

static bool is_compared(const verdict *found, size_t index) {
    const char *backend = found->report->nodes[index]->backend;
    return starts_step(found->report, index) && backend && strcmp(backend, found->reference) != 0;
}

static const char *find_input_not_finite(const job *work) {
    for (size_t i = 0; i < work->input_count; i++) {
        for (size_t j = 0; j < work->inputs[i].count; j++) {
            if (!isfinite(ndarray_get(&work->inputs[i], j)))
                return graft_executor_input(work->executor, i)->name;
        }
    }
    return NULL;
}

static verdict judge(const job *work) {
    verdict found = {.report = work->report, .input_not_finite = find_input_not_finite(work)};
    graft_plugin_list(work->loaded.runtime, false, note_reference, &found, NULL);
    for (size_t i = 0; i < work->report->node_count; i++) {
        const graft_node_info *node = work->report->nodes[i];
        if (fault_of(node) && found.bad_nodes++ == 0) {
            found.first_bad = node;
            found.first_fault = fault_of(node);
        }
        if (node->not_finite && !found.first_not_finite)
            found.first_not_finite = node;
        if (!is_compared(&found, i))
            continue;
        found.steps_compared++;
        if (!found.least_accurate || node->error > found.least_accurate->error)
            found.least_accurate = node;
    }
    return found;
}

static void fill_steps(table *rows, const void *source) {
    const verdict *found = source;
    table_titles(rows, "step|node|op|backend|error");
    for (size_t i = 0; i < found->report->node_count; i++) {
        const graft_node_info *node = found->report->nodes[i];
        if (!starts_step(found->report, i))
            continue;
        phrase ops = describe_step_ops(found->report, i);
        table_cell(rows, "%d", node->step);
        table_cell(rows, "%s", node->name);
        table_cell(rows, "%s", ops.text);
        table_cell(rows, "%s", runner_of(node));
        if (is_compared(found, i))
            table_cell(rows, "%.1e", node->error);
        else
            table_cell(rows, "-");
        table_note(rows, "%s", node->not_finite ? "NaN or infinity" : "");
    }
}

static void print_faults(const verdict *found) {
    for (size_t i = 0; i < found->report->node_count; i++) {
        const graft_node_info *node = found->report->nodes[i];
        for (size_t j = 0; j < node->refusal_count; j++) {
            const graft_refusal *refusal = node->refusals[j];
            if (is_fault(refusal))
                print_line(stdout, "%s: node '%s' (%s%s%s) on %s\n%s",
                           refusal == found->first_fault ? "First to differ" : "Also differs",
                           node->name, node->op, node->attributes[0] ? " " : "", node->attributes,
                           refusal->backend, refusal->reason);
        }
    }
}

static void print_plain(const job *work, const verdict *found, bool finished) {
    if (work->given->verbose && finished) {
        print_ports(work);
        table_print(">", fill_steps, found);
        putchar('\n');
    }
    print_faults(found);
    if (found->input_not_finite)
        print_line(stdout, "NaN or infinity first appears in input '%s'", found->input_not_finite);
    else if (found->first_not_finite)
        print_line(stdout, "NaN or infinity first appears in the step of node '%s' (%s)",
                   found->first_not_finite->name, found->first_not_finite->op);
    if (found->bad_nodes)
        print_line(stdout, "FAILED: %zu node%s from %s", found->bad_nodes,
                   found->bad_nodes == 1 ? " differs" : "s differ", found->reference);
    else if (finished && found->least_accurate)
        print_line(stdout, "OK: %zu step%s with %s; the largest error is %.1e, at '%s' on %s",
                   found->steps_compared, found->steps_compared == 1 ? " agrees" : "s agree",
                   found->reference, found->least_accurate->error, found->least_accurate->name,
                   found->least_accurate->backend);
    else if (finished)
        print_line(stdout, "OK, but nothing was compared: no backend but %s runs a node",
                   found->reference);
}

static void print_json(const job *work, const verdict *found, bool finished) {
    json_open_document(work);
    json_flag("ok", finished && !found->first_bad);
    json_number("steps_compared", (double)found->steps_compared);
    json_text("first_bad_node", found->first_bad ? found->first_bad->name : NULL);
    json_text("first_not_finite", found->input_not_finite || !found->first_not_finite
                                      ? found->input_not_finite
                                      : found->first_not_finite->name);
    fputs(",\n \"nodes\": [", stdout);
    for (size_t i = 0; i < work->report->node_count; i++) {
        const graft_node_info *node = work->report->nodes[i];
        json_open_node(i, node);
        if (is_compared(found, i))
            json_number("error", node->error);
        json_flag("not_finite", node->not_finite);
        putchar('}');
    }
    puts("]}");
}

static int verify(job *work) {
    int outcome = job_prepare(work, false, GRAFT_VERIFY_RESULTS);
    if (!outcome)
        outcome = job_allocate(work);
    if (outcome)
        return outcome;
    /* When the last backend of the list disagrees the run fails, but the report still tells. */
    outcome = job_run(work);
    if (outcome == EXIT_BAD_INPUT || job_report(work))
        return outcome ? outcome : EXIT_FAILED;
    verdict found = judge(work);
    if (work->given->json)
        print_json(work, &found, !outcome);
    else
        print_plain(work, &found, !outcome);
    return found.first_bad ? EXIT_FAILED : outcome;
}

int command_verify(const options *given) {
    return job_with(given, verify);
}
