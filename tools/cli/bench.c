/* graft bench */
#include "../common/table.h"
#include "../common/text.h"
#include "commands.h"
#include "describe.h"

#include <stdlib.h>
#include <string.h>

enum { WARM_UP_MS = 200, TIMING_MS = 2000, FEWEST_RUNS = 5, MOST_RUNS = 100000 };
enum { MOST_PROFILED_RUNS = 21 };

typedef struct timing {
    size_t runs;
    double median, p99, fastest, first;
    double flops;
    double *step_ms; /* with --profile: the median of each node that starts a step */
    double steps_total;
    const graft_report *report;
} timing;

static int compare_times(const void *a, const void *b) {
    double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

static double sort_for_median(double *times, size_t count) {
    qsort(times, count, sizeof *times, compare_times);
    return (times[(count - 1) / 2] + times[count / 2]) / 2;
}

/* Lets caches, page tables and the processor's clock settle. */
static int warm_up(session *active, timing *result) {
    double start = now_ms();
    int outcome = session_run(active);
    result->first = now_ms() - start;
    while (!outcome && now_ms() - start < WARM_UP_MS)
        outcome = session_run(active);
    return outcome;
}

static int time_runs(session *active, timing *result) {
    size_t asked = active->given->runs;
    size_t most = asked ? asked : MOST_RUNS;
    double *times = malloc(most * sizeof *times);
    if (!times)
        return complain_of(GRAFT_OUT_OF_MEMORY, NULL);
    int outcome = EXIT_DONE;
    size_t runs = 0;
    double spent = 0;
    do {
        double start = now_ms();
        outcome = session_run(active);
        times[runs] = now_ms() - start;
        spent += times[runs++];
    } while (!outcome && runs < most && (asked || runs < FEWEST_RUNS || spent < TIMING_MS));
    result->runs = runs;
    result->median = sort_for_median(times, runs);
    result->p99 = times[(runs * 99 + 99) / 100 - 1];
    result->fastest = times[0];
    free(times);
    return outcome;
}

/* Timing each step slows a run, so the whole runs are timed first, on an executor without it. */
static int switch_to_profiling(session *active) {
    graft_executor_options changes = {.size = sizeof changes};
    graft_executor_get_options(active->executor, &changes);
    changes.profile = true;
    graft_executor *profiling = NULL;
    graft_error error;
    graft_status status = graft_executor_derive(active->executor, &changes, &profiling, &error);
    if (status != GRAFT_OK)
        return complain_of(status, error.message);
    graft_executor_destroy(active->executor);
    active->executor = profiling;
    int outcome = session_run(active);
    return outcome ? outcome : session_report(active);
}

/* Fills a row of `runs` times for each node. */
static int sample_steps(session *active, double *times, size_t runs) {
    size_t nodes = active->report->node_count;
    uint32_t recoveries = active->report->recoveries;
    for (size_t run = 0; run < runs; run++) {
        if (session_run(active) || session_report(active))
            return EXIT_FAILED;
        if (active->report->recoveries != recoveries)
            return complain(EXIT_FAILED, "a backend failed while the steps were being timed");
        if (active->report->node_count != nodes)
            return complain(EXIT_FAILED,
                            "the steps cannot be timed, since they change from run to run");
        for (size_t i = 0; i < nodes; i++)
            times[i * runs + run] = active->report->nodes[i]->milliseconds;
    }
    return EXIT_DONE;
}

static int time_steps(session *active, timing *result) {
    int outcome = switch_to_profiling(active);
    if (outcome)
        return outcome;
    size_t nodes = active->report->node_count;
    size_t runs = result->runs < MOST_PROFILED_RUNS ? result->runs : MOST_PROFILED_RUNS;
    double *times = calloc(nodes * runs + 1, sizeof *times);
    if (!times)
        return complain_of(GRAFT_OUT_OF_MEMORY, NULL);
    outcome = sample_steps(active, times, runs);
    for (size_t i = 0; i < nodes; i++) {
        times[i] = sort_for_median(times + i * runs, runs);
        result->steps_total += times[i];
    }
    result->step_ms = times;
    return outcome;
}

/* In billions a second. */
static double rate(double amount, double milliseconds) {
    return milliseconds > 0 ? amount / milliseconds / 1e6 : 0;
}

/* Decimals enough for three digits or more. */
static int decimals(double milliseconds) {
    return milliseconds < 0.01 ? 5 : milliseconds < 1 ? 4 : 2;
}

static void fill_profile(table *rows, const void *source) {
    const timing *result = source;
    table_titles(rows, "step|node|op|backend|kernel|ms|share|GFLOP/s|GB/s");
    for (size_t i = 0; i < result->report->node_count; i++) {
        const graft_node_info *node = result->report->nodes[i];
        if (!starts_step(result->report, i))
            continue;
        short_text ops = describe_step_ops(result->report, i);
        double spent = result->step_ms[i];
        table_cell(rows, "%d", node->step);
        table_cell(rows, "%s", node->name);
        table_cell(rows, "%s", ops.text);
        table_cell(rows, "%s", runner_of(node));
        table_cell(rows, "%s", node->kernel);
        table_cell(rows, "%.*f", decimals(result->steps_total) + 1, spent);
        table_cell(rows, "%.1f%%", spent > 0 ? 100 * spent / result->steps_total : 0);
        table_cell(rows, "%.1f", rate(node->flops, spent));
        table_cell(rows, "%.1f", rate(node->bytes, spent));
        table_end_row(rows);
    }
}

/* As "cpu_simd,cpu_ref", in the order that they first run. */
static short_text backends_used(const graft_report *report) {
    short_text list = {","};
    for (size_t i = 0; i < report->node_count; i++) {
        char entry[80];
        snprintf(entry, sizeof entry, ",%s,", runner_of(report->nodes[i]));
        if (report->nodes[i]->backend && !strstr(list.text, entry))
            text_append(list.text, sizeof list.text, "%s", entry + 1);
    }
    short_text trimmed;
    size_t length = strlen(list.text);
    snprintf(trimmed.text, sizeof trimmed.text, "%.*s", length > 1 ? (int)length - 2 : 0,
             list.text + 1);
    return trimmed;
}

static void print_plain(const session *active, const timing *result) {
    print_ports(active);
    if (result->step_ms) {
        table_print("><<<<>>>>", fill_profile, result);
        putchar('\n');
    }
    int digits = decimals(result->median);
    short_text backends = backends_used(active->report);
    printf("median   %.*f ms over %zu run%s (fastest %.*f, p99 %.*f, first %.*f)\n", digits,
           result->median, result->runs, result->runs == 1 ? "" : "s", digits, result->fastest,
           digits, result->p99, digits, result->first);
    print_line(stdout, "rate     %.1f GFLOP/s on %s", rate(result->flops, result->median),
               backends.text[0] ? backends.text : "no backend");
    printf("load     %.2f ms\nprepare  %.2f ms\n", active->loaded.load_ms, active->prepare_ms);
}

static void print_json_profile(const timing *result) {
    fputs(",\n \"profile\": [", stdout);
    for (size_t i = 0, printed = 0; i < result->report->node_count; i++) {
        const graft_node_info *node = result->report->nodes[i];
        if (!starts_step(result->report, i))
            continue;
        short_text ops = describe_step_ops(result->report, i);
        json_open_item(printed++, node->name);
        json_text("op", ops.text);
        json_text("backend", node->backend);
        json_text("kernel", node->kernel);
        json_number("ms", result->step_ms[i]);
        json_number("gflop_per_s", rate(node->flops, result->step_ms[i]));
        json_number("gb_per_s", rate(node->bytes, result->step_ms[i]));
        putchar('}');
    }
    putchar(']');
}

static void print_json(const session *active, const timing *result) {
    short_text backends = backends_used(active->report);
    json_open_document(active);
    printf(",\n \"runs\": %zu", result->runs);
    json_number("median_ms", result->median);
    json_number("p99_ms", result->p99);
    json_number("min_ms", result->fastest);
    json_number("first_ms", result->first);
    json_number("prepare_ms", active->prepare_ms);
    json_number("load_ms", active->loaded.load_ms);
    json_number("gflop", result->flops / 1e9);
    json_text("backends", backends.text);
    json_memory(&active->memory);
    if (result->step_ms)
        print_json_profile(result);
    puts("}");
}

static int measure(session *active, timing *result) {
    int outcome = session_prepare(active, false, GRAFT_VERIFY_OFF);
    if (!outcome)
        outcome = session_allocate(active);
    if (!outcome)
        outcome = warm_up(active, result);
    if (!outcome)
        outcome = time_runs(active, result);
    if (!outcome)
        outcome = active->given->profile ? time_steps(active, result) : session_report(active);
    return outcome;
}

static int bench(session *active) {
    timing result = {0};
    int outcome = measure(active, &result);
    if (!outcome) {
        result.report = active->report;
        for (size_t i = 0; i < active->report->node_count; i++)
            result.flops += active->report->nodes[i]->flops;
        (active->given->json ? print_json : print_plain)(active, &result);
    }
    free(result.step_ms);
    return outcome;
}

int command_bench(const options *given) {
    return session_with(given, bench);
}
