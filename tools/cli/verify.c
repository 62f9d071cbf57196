/* graft verify */
#include "../common/table.h"
#include "../common/text.h"
#include "commands.h"
#include "describe.h"

#include <math.h>
#include <string.h>

typedef struct verdict {
    const graft_report *report;
    const char *input_not_finite;
    const graft_node_info *first_bad, *first_not_finite, *least_accurate, *first_unverified;
    const graft_refusal *first_fault;
    size_t bad_nodes, steps_compared;
    char reference[64];

    bool finished;         /* the run did, and the rest is set */
    graft_status outputs;  /* GRAFT_MISMATCH if the whole result is wrong */
    graft_error complaint; /* unless that is GRAFT_OK */
    graft_comparison furthest;
    const char *output_not_finite; /* one without a single finite element */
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

/* A custom op that only its own plugin defines has nothing to be compared with. */
static bool is_unverified(const verdict *found, size_t index) {
    const graft_node_info *node = found->report->nodes[index];
    return starts_step(found->report, index) && node->backend && !node->compared_with &&
           strcmp(node->backend, found->reference) != 0;
}

static const char *find_input_not_finite(const session *active) {
    for (size_t i = 0; i < active->input_count; i++) {
        for (size_t j = 0; j < active->inputs[i].count; j++) {
            if (!isfinite(ndarray_get(&active->inputs[i], j)))
                return graft_executor_input(active->executor, i)->name;
        }
    }
    return NULL;
}

static const char *find_output_not_finite(const session *active) {
    for (size_t i = 0; i < active->output_count; i++) {
        size_t j = 0;
        while (j < active->outputs[i].count && !isfinite(ndarray_get(&active->outputs[i], j)))
            j++;
        if (j && j == active->outputs[i].count)
            return graft_executor_output(active->executor, i)->name;
    }
    return NULL;
}

static void judge_outputs(const session *active, verdict *found) {
    found->finished = true;
    found->furthest.size = sizeof found->furthest;
    found->outputs = graft_verify_outputs(
        active->executor, active->input_buffers, active->input_count, active->output_buffers,
        active->output_count, &found->furthest, &found->complaint);
    found->output_not_finite = find_output_not_finite(active);
}

static verdict judge_steps(const session *active) {
    verdict found = {.report = active->report, .input_not_finite = find_input_not_finite(active)};
    graft_plugin_list(active->loaded.runtime, false, note_reference, &found, NULL);
    for (size_t i = 0; i < active->report->node_count; i++) {
        const graft_node_info *node = active->report->nodes[i];
        if (fault_of(node) && found.bad_nodes++ == 0) {
            found.first_bad = node;
            found.first_fault = fault_of(node);
        }
        if (node->not_finite && !found.first_not_finite)
            found.first_not_finite = node;
        if (is_unverified(&found, i) && !found.first_unverified)
            found.first_unverified = node;
        if (!node->compared_with)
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
        short_text ops = describe_step_ops(found->report, i);
        table_cell(rows, "%d", node->step);
        table_cell(rows, "%s", node->name);
        table_cell(rows, "%s", ops.text);
        table_cell(rows, "%s", runner_of(node));
        if (node->compared_with)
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

static bool has_failed(const verdict *found) {
    return !found->finished || found->first_bad || found->outputs != GRAFT_OK;
}

static const char *furthest_output(const session *active, const verdict *found) {
    return graft_executor_output(active->executor, found->furthest.output)->name;
}

/* False, with the reason, if a part of the result escaped the check. */
static bool is_conclusive(const session *active, const verdict *found, graft_error *reason) {
    const graft_node_info *node = found->first_unverified;
    if (node)
        return error_set(reason,
                         "node '%s' (%s) on %s has no reference: no other plugin defines "
                         "and runs its op",
                         node->name, node->op, node->backend);
    if (found->output_not_finite)
        return error_set(reason,
                         "output '%s' is all NaN or infinite, on %s too; give inputs that "
                         "suit the model with --in",
                         found->output_not_finite, found->reference);
    /* Zeros would be off by 1, so the check could hardly have told them from this. */
    return found->furthest.error < 0.5 ||
           error_set(reason, "rounding decides output '%s', on %s too",
                     furthest_output(active, found), found->reference);
}

static void print_steps_line(const verdict *found) {
    const graft_node_info *worst = found->least_accurate;
    if (!worst) {
        puts("Step by step, nothing was compared: no node ran on a backend besides its reference");
        return;
    }
    bool one_reference = true;
    for (size_t i = 0; i < found->report->node_count; i++) {
        const char *name = found->report->nodes[i]->compared_with;
        one_reference &= !name || strcmp(name, worst->compared_with) == 0;
    }
    print_line(stdout, "%zu step%s with %s; the largest error is %.1e, at '%s' on %s",
               found->steps_compared, found->steps_compared == 1 ? " agrees" : "s agree",
               one_reference ? worst->compared_with : "their references", worst->error, worst->name,
               worst->backend);
}

static void print_conclusion(const session *active, const verdict *found) {
    graft_error reason;
    if (found->bad_nodes) {
        print_line(stdout, "FAILED: %zu node%s from %s", found->bad_nodes,
                   found->bad_nodes == 1 ? " differs" : "s differ",
                   strchr(found->first_bad->op, '.') ? "the reference" : found->reference);
        return;
    }
    if (!found->finished)
        return;
    print_steps_line(found);
    if (found->outputs != GRAFT_OK)
        print_line(stdout, "FAILED: %s: %s",
                   found->outputs == GRAFT_MISMATCH ? "the whole result differs from the reference"
                                                    : "the whole result could not be compared",
                   found->complaint.message);
    else if (!is_conclusive(active, found, &reason))
        print_line(stdout, "UNVERIFIED: %s", reason.message);
    else
        print_line(stdout,
                   "OK: the whole result agrees with %s; the largest error is %.1e, in '%s'%s",
                   found->reference, found->furthest.error, furthest_output(active, found),
                   found->furthest.error > found->furthest.bound
                       ? ", which rounding moves as much in the reference"
                       : "");
}

static void print_plain(const session *active, const verdict *found) {
    if (active->given->verbose && found->finished) {
        print_ports(active);
        table_print(">", fill_steps, found);
        putchar('\n');
    }
    print_faults(found);
    if (found->input_not_finite)
        print_line(stdout, "NaN or infinity first appears in input '%s'", found->input_not_finite);
    else if (found->first_not_finite)
        print_line(stdout, "NaN or infinity first appears in the step of node '%s' (%s)",
                   found->first_not_finite->name, found->first_not_finite->op);
    print_conclusion(active, found);
}

static void print_json(const session *active, const verdict *found) {
    graft_error reason = found->complaint;
    bool ok = !has_failed(found) && is_conclusive(active, found, &reason);
    bool compared = found->finished && (!found->outputs || found->outputs == GRAFT_MISMATCH);
    json_open_document(active);
    json_flag("ok", ok);
    json_text("result", ok ? "passed" : has_failed(found) ? "failed" : "unverified");
    json_text("reason", reason.message[0] ? reason.message : NULL);
    json_text("output", compared ? furthest_output(active, found) : NULL);
    json_number("output_error", compared ? found->furthest.error : NAN);
    json_number("steps_compared", (double)found->steps_compared);
    json_text("first_bad_node", found->first_bad ? found->first_bad->name : NULL);
    json_text("first_not_finite", found->input_not_finite || !found->first_not_finite
                                      ? found->input_not_finite
                                      : found->first_not_finite->name);
    fputs(",\n \"nodes\": [", stdout);
    for (size_t i = 0; i < active->report->node_count; i++) {
        const graft_node_info *node = active->report->nodes[i];
        json_open_node(i, node);
        if (node->compared_with)
            json_number("error", node->error);
        json_text("compared_with", node->compared_with);
        json_flag("not_finite", node->not_finite);
        putchar('}');
    }
    puts("]}");
}

static int verify(session *active) {
    int outcome = session_prepare(active, false, GRAFT_VERIFY_RESULTS);
    if (!outcome)
        outcome = session_allocate(active);
    if (outcome)
        return outcome;
    /* When the last backend of the list disagrees the run fails, but the report still tells. */
    outcome = session_run(active);
    if (!outcome)
        outcome = session_collect(active, true);
    if (outcome == EXIT_BAD_INPUT || session_report(active))
        return outcome ? outcome : EXIT_FAILED;
    verdict found = judge_steps(active);
    if (!outcome)
        judge_outputs(active, &found);
    if (active->given->json)
        print_json(active, &found);
    else
        print_plain(active, &found);
    return has_failed(&found) ? EXIT_FAILED : EXIT_DONE;
}

int command_verify(const options *given) {
    return session_with(given, verify);
}
