/* graft explain */
#include "../common/table.h"
#include "../common/text.h"
#include "commands.h"
#include "describe.h"
#include "dot.h"

#include <string.h>

enum { MAX_BACKENDS = 64, MOST_NAMES_LISTED = 8 };

typedef struct backend_tally {
    const char *name;
    size_t nodes, refusals;
    const char *reason; /* the one reason of all its refusals, or NULL if they differ */
} backend_tally;

typedef struct explanation {
    const graft_report *report;
    backend_tally backends[MAX_BACKENDS];
    size_t backend_count;
} explanation;

static size_t find_backend(const explanation *view, const char *name) {
    size_t i = 0;
    while (i < view->backend_count && strcmp(view->backends[i].name, name) != 0)
        i++;
    return i;
}

static backend_tally *tally_for(explanation *view, const char *name) {
    size_t i = find_backend(view, name);
    if (i == view->backend_count && i < MAX_BACKENDS)
        view->backends[view->backend_count++].name = name;
    return i < MAX_BACKENDS ? &view->backends[i] : NULL;
}

static void count_node(explanation *view, const graft_node_info *node) {
    for (size_t i = 0; i < node->refusal_count; i++) {
        const graft_refusal *refusal = node->refusals[i];
        backend_tally *tally = tally_for(view, refusal->backend);
        if (tally && tally->refusals++ == 0)
            tally->reason = refusal->reason;
        else if (tally && tally->reason && strcmp(tally->reason, refusal->reason) != 0)
            tally->reason = NULL;
    }
    backend_tally *tally = tally_for(view, runner_of(node));
    if (tally)
        tally->nodes++;
}

/* Such as one with no device: that is said once, and not at every node. */
static bool refuses_everything(const backend_tally *tally) {
    return tally->nodes == 0 && tally->refusals > 1 && tally->reason;
}

static const char *refusal_verb(graft_status status) {
    if (status == GRAFT_DEFERRED)
        return "passed it on";
    return status == GRAFT_UNSUPPORTED ? "refused" : "failed";
}

static void fill_refusals(table *rows, const explanation *view, const graft_node_info *node) {
    for (size_t i = 0; i < node->refusal_count; i++) {
        const graft_refusal *refusal = node->refusals[i];
        size_t backend = find_backend(view, refusal->backend);
        if ((backend < view->backend_count && refuses_everything(&view->backends[backend])) ||
            (node->measured && strstr(refusal->reason, node->measured)))
            continue;
        table_cell(rows, "%s", "");
        table_note(rows, "  ! %s %s: %s", refusal->backend, refusal_verb(refusal->status),
                   refusal->reason);
    }
}

static void fill_steps(table *rows, const void *source) {
    const explanation *view = source;
    const char *measured = "";
    table_titles(rows, "step|node|op|backend|kernel|output");
    for (size_t i = 0; i < view->report->node_count; i++) {
        const graft_node_info *node = view->report->nodes[i];
        if (node->step < 0)
            continue;
        if (node->measured && strcmp(node->measured, measured) != 0) {
            table_cell(rows, "%s", "");
            table_note(rows, "measured from here: %s", measured = node->measured);
        }
        bool first = starts_step(view->report, i);
        short_text output = describe_output(node);
        if (first)
            table_cell(rows, "%d", node->step);
        else
            table_cell(rows, "+");
        table_cell(rows, node->added ? "(%s)" : "%s", node->name);
        table_cell(rows, "%s", node->op);
        table_cell(rows, "%s", runner_of(node));
        table_cell(rows, "%s", first ? node->kernel : "");
        table_note(rows, "%s", output.text);
        if (node->f32_reason) {
            table_cell(rows, "%s", "");
            table_note(rows, "  stays in f32: %s", node->f32_reason);
        }
        fill_refusals(rows, view, node);
    }
}

static void print_legend(const graft_report *report) {
    bool fused = false, added = false;
    for (size_t i = 0; i < report->node_count; i++) {
        fused |= report->nodes[i]->step >= 0 && !starts_step(report, i);
        added |= report->nodes[i]->step >= 0 && report->nodes[i]->added;
    }
    if (fused || added)
        printf("\n%s%s%s\n", fused ? "+ fused into the step above" : "", fused && added ? "; " : "",
               added ? "(name) added by Graft" : "");
    putchar('\n');
}

static void print_backends(const explanation *view) {
    for (size_t i = 0; i < view->backend_count; i++) {
        const backend_tally *tally = &view->backends[i];
        if (refuses_everything(tally))
            print_line(stdout, "%s runs nothing: %s", tally->name, tally->reason);
        else if (tally->nodes)
            print_line(stdout, "%s runs %zu node%s", tally->name, tally->nodes,
                       tally->nodes == 1 ? "" : "s");
    }
}

static void print_idle_nodes(const session *active, graft_fate fate, const char *title) {
    size_t count = 0;
    size_t most = active->given->verbose ? SIZE_MAX : MOST_NAMES_LISTED;
    for (size_t i = 0; i < active->report->node_count; i++) {
        const graft_node_info *node = active->report->nodes[i];
        if (node->fate != fate || node->added || count++ >= most)
            continue;
        fputs(count == 1 ? title : ", ", stdout);
        print_text(stdout, node->name);
        fputs(node->merged_into ? " into " : "", stdout);
        print_text(stdout, node->merged_into ? node->merged_into : "");
    }
    if (count > most)
        printf(" and %zu more (--verbose lists them)", count - most);
    if (count)
        putchar('\n');
}

static void print_memory(const graft_memory_info *memory) {
    short_text arena = describe_bytes(memory->arena), weights = describe_bytes(memory->weights),
               packed = describe_bytes(memory->packed), total = describe_bytes(memory->total),
               device = describe_bytes(memory->device);
    printf("Memory: %s in all (values and workspace %s, weights %s, packed weights %s)", total.text,
           arena.text, weights.text, packed.text);
    if (memory->device)
        printf(", and %s on the device", device.text);
    putchar('\n');
}

static void print_plain(const session *active) {
    explanation view = {.report = active->report};
    size_t copies = 0, conversions = 0;
    for (size_t i = 0; i < active->report->node_count; i++) {
        const graft_node_info *node = active->report->nodes[i];
        copies += node->fate == GRAFT_FATE_COPY;
        conversions += node->fate == GRAFT_FATE_RUNS && strcmp(node->op, "convert") == 0;
        if (node->fate == GRAFT_FATE_RUNS)
            count_node(&view, node);
    }
    print_ports(active);
    table_print(">", fill_steps, &view);
    print_legend(active->report);
    print_backends(&view);
    print_idle_nodes(active, GRAFT_FATE_MERGED, "Merged by rewrites: ");
    print_idle_nodes(active, GRAFT_FATE_FOLDED, "Computed once, before any run: ");
    print_idle_nodes(active, GRAFT_FATE_VIEW, "Views, which cost nothing: ");
    print_idle_nodes(active, GRAFT_FATE_UNUSED, "Needed by no output: ");
    print_idle_nodes(
        active, GRAFT_FATE_LATER,
        "Placed once data decides their shapes (give --in for each input to see how): ");
    printf("Copies: %zu; conversions of layout or type: %zu\n", copies, conversions);
    print_memory(&active->memory);
}

static void print_json(const session *active) {
    json_open_document(active);
    fputs(",\n \"nodes\": [", stdout);
    for (size_t i = 0; i < active->report->node_count; i++) {
        json_open_node(i, active->report->nodes[i]);
        putchar('}');
    }
    putchar(']');
    json_memory(&active->memory);
    puts("}");
}

/* Nodes whose shapes depend on data are placed during a run. Random data might not suit them. */
static bool is_worth_running(const session *active) {
    for (size_t i = 0; i < active->input_count; i++) {
        if (!active->inputs[i].data && !active->input_states[i])
            return false;
    }
    return session_shapes_vary(active);
}

static int explain(session *active) {
    int outcome = session_prepare(active, false, GRAFT_VERIFY_OFF);
    if (!outcome && is_worth_running(active)) {
        outcome = session_allocate(active);
        if (!outcome)
            outcome = session_run(active);
    }
    if (!outcome)
        outcome = session_report(active);
    if (outcome)
        return outcome;
    if (active->given->dot)
        return dot_print(active);
    if (active->given->json)
        print_json(active);
    else
        print_plain(active);
    return EXIT_DONE;
}

int command_explain(const options *given) {
    return session_with(given, explain);
}
