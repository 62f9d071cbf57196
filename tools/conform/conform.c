/* Decides which cases each row gets, and runs them. */
#include "conform.h"
#include "../common/text.h"

#include "../common/system.h"
#include "results.h"
#include "shrink.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { EXAMPLE_CASES = 4, PLANNED_DRAWS = 12, MOST_DRAWS = 400 };

/* A case gets one more timeout for each such amount of work. */
#define FLOPS_PER_TIMEOUT 5e7

typedef struct suite {
    conform_options options;
    plugin_table table;
    worker child;
    stub_backend stub;
    builder builder;
    recipe plan;
    results results;
    unsigned planned; /* cases in all, about */
    bool on_terminal;
} suite;

static void show_progress(const suite *c, const char *activity) {
    if (!c->on_terminal)
        return;
    fputs("\r\033[K", stderr);
    if (!activity)
        return;
    unsigned done = c->results.cases;
    fprintf(stderr, "%u of %u cases, %zu failed: ", done, c->planned > done ? c->planned : done,
            c->results.failure_count);
    print_text(stderr, activity);
}

/* ---- One case ---- */

static void describe_case(const suite *c, char *text, size_t size) {
    const graph_spec *graph = &c->builder.graph;
    for (int i = 0; i < graph->node_count; i++) {
        const node_spec *node = &graph->nodes[i];
        char name[NAME_BYTES];
        value_name(graph, node->output, name);
        text_append(text, size, "\n%s = %s(", name, node->op);
        for (int j = 0; j < node->input_count; j++) {
            if (node->inputs[j] == NO_VALUE)
                continue;
            const value_spec *value = &graph->values[node->inputs[j]];
            shape_text shape = shape_format(value->shape.rank, value->shape.size, NULL);
            value_name(graph, node->inputs[j], name);
            text_append(text, size, "%s%s %s%s", j ? ", " : "", name,
                        graft_dtype_name(value->dtype), shape.text);
        }
        text_append(text, size, "%s)", node->attrs);
    }
}

static uint64_t add_to_hash(uint64_t hash, const void *data, size_t bytes) {
    for (size_t i = 0; i < bytes; i++) {
        hash ^= ((const unsigned char *)data)[i];
        hash = random_next(&hash);
    }
    return hash;
}

static void report_failure(suite *c, int row, const test_case *sample, verdict *result,
                           char *what) {
    char folder[PATH_BYTES], replay[3 * PATH_BYTES] = "";
    /* Named by its contents, a case never lands on the files of another. */
    uint64_t hash = add_to_hash(0, sample->json.data, sample->json.bytes);
    hash = add_to_hash(hash, sample->weights.data, sample->weights.bytes);
    for (size_t i = 0; i < sample->input_count; i++)
        hash = add_to_hash(hash, sample->inputs[i].data, sample->inputs[i].bytes);
    snprintf(folder, sizeof folder, "%s/%s-%08x", c->options.save_folder, c->table.name,
             (unsigned)hash);
    conform_options_replay(&c->options, folder, sample->precision, replay, sizeof replay);
    graft_error error;
    bool saved = test_case_save(sample, c->stub.runtime, folder, &error);
    show_progress(c, NULL);
    if (!saved)
        complain(EXIT_DONE, "warning: the failing case was not saved: %s", error.message);
    results_add_failure(&c->results, (failure){row, result->outcome, what, result->reason.message,
                                               saved ? folder : NULL, saved ? replay : NULL});
}

/* Runs the case that the builder holds. */
static void run_built_case(suite *c, const char *kind) {
    node_summary subject = c->builder.subject;
    double seconds = c->options.timeout * (1 + c->builder.flops / FLOPS_PER_TIMEOUT);
    test_case sample;
    verdict result;
    graph_spec_write(&c->builder.graph, true, &sample);
    show_progress(c, c->plan.row->op);
    worker_try(&c->child, &sample, seconds, &result);
    results_count(&c->results, &subject, &result);
    if (result.outcome >= OUTCOME_FAILED) {
        show_progress(c, "shrinking a failure");
        shrink(&c->builder, &c->child, &c->plan, &sample, &result);
        char what[2 * TEXT_BYTES];
        snprintf(what, sizeof what, "row %d, %s, shrunk to:", subject.row, kind);
        describe_case(c, what, sizeof what);
        report_failure(c, subject.row, &sample, &result, what);
    }
    test_case_free(&sample);
}

static bool has_given_up(const suite *c, int row) {
    return c->results.rows[row].failed >= c->options.max_failures;
}

/* ---- The cases of a row ---- */

static size_class draw_size(uint64_t *random) {
    int64_t percent = random_between(random, 0, 99);
    if (percent < 60)
        return percent < 8 ? SIZE_EDGE : SIZE_SMALL;
    return percent < 96 ? SIZE_MEDIUM : SIZE_LARGE;
}

/* Draws until the row admits a case: at first as planned, and then of any size and function. */
static bool draw_case(suite *c, int row, uint32_t ordinal, bool edge) {
    uint64_t random = c->options.seed;
    random = random_next(&random) ^ ((uint64_t)row << 32) ^ ordinal;
    size_class size = edge ? SIZE_EDGE : draw_size(&random);
    for (int draw = 0; draw < MOST_DRAWS; draw++) {
        if (draw >= PLANNED_DRAWS) {
            size = draw_size(&random);
            ordinal++;
        }
        c->plan.row = &c->table.rows[row];
        c->plan.seed = random_next(&random);
        c->plan.ordinal = ordinal;
        c->plan.size = size;
        c->plan.frozen = false;
        c->plan.choice_count = 0;
        if (build_case(&c->builder, &c->plan))
            return true;
    }
    return false;
}

static void run_example(suite *c, int row) {
    const char *json = c->table.examples[row];
    char what[2 * NAME_BYTES];
    snprintf(what, sizeof what, "row %d, the example of %s", row, c->table.rows[row].op);
    for (int i = 0; i < EXAMPLE_CASES && !has_given_up(c, row); i++) {
        test_case sample;
        verdict result = {.outcome = OUTCOME_FAILED};
        if (test_case_of_example(&sample, c->stub.runtime, json, c->options.seed + i,
                                 &result.reason))
            worker_try(&c->child, &sample, c->options.timeout, &result);
        if (result.outcome == OUTCOME_PASSED && !(result.rows & row_bit(row))) {
            result.outcome = OUTCOME_UNVERIFIED;
            error_set(&result.reason, "the example of its op ran on another row");
        }
        results_count(&c->results, &(node_summary){.row = row}, &result);
        if (result.outcome >= OUTCOME_FAILED)
            report_failure(c, row, &sample, &result, what);
        test_case_free(&sample);
    }
}

/* The rows of one op split its share of the sweep. */
static double row_weight(const suite *c, size_t row) {
    const op_generator *op = generator_find(c->table.rows[row].op);
    if (!op || !c->results.rows[row].selected)
        return 0;
    int rows = 0;
    for (size_t i = 0; i < c->table.row_count; i++)
        rows += strcmp(c->table.rows[i].op, op->op) == 0;
    return (double)op->weight / rows;
}

static uint32_t sweep_cases(const suite *c, size_t row) {
    double before = 0, own = row_weight(c, row), total = 0;
    for (size_t i = 0; i < c->table.row_count; i++) {
        before = i == row ? total : before;
        total += row_weight(c, i);
    }
    double scale = total > 0 ? c->options.cases / total : 0;
    return (uint32_t)(round((before + own) * scale) - round(before * scale));
}

/* False if the row claims something for which there can be no case. */
static bool is_testable(const suite *c, int row, graft_error *reason) {
    const plugin_row *claim = &c->table.rows[row];
    if (strchr(claim->op, '.'))
        return c->table.examples[row] ||
               error_set(reason,
                         "no loaded plugin defines this op with an example graph; check its "
                         "name, load its definer with --plugin, or give it an example");
    if (!generator_find(claim->op))
        return error_set(reason, "plugins are never given an op of this name%s",
                         generator_nearest(claim->op).hint);
    const char *function = term_find(claim->terms, "function");
    if (function && function[term_name_length(function)] != '=')
        return error_set(reason, "it admits any function, even one that a later Graft adds; list "
                                 "those that its kernels have, as function=NAME|NAME");
    return stub_knows_terms(&c->stub, claim, reason);
}

static void run_row(suite *c, int row) {
    const op_generator *op = generator_find(c->table.rows[row].op);
    if (!op) {
        run_example(c, row);
        return;
    }
    c->builder.unknown_value[0] = '\0';
    uint32_t count = (uint32_t)op->edge_cases + sweep_cases(c, row);
    for (uint32_t i = 0; i < count && !has_given_up(c, row); i++) {
        bool edge = i < (uint32_t)op->edge_cases;
        if (draw_case(c, row, i, edge))
            run_built_case(c, edge ? "an edge case" : "a random case");
        else if (!c->results.rows[row].cases)
            break;
    }
    if (c->builder.unknown_value[0]) {
        graft_error reason;
        error_set(&reason, "it lists %s, which the op does not have", c->builder.unknown_value);
        results_fail_row(&c->results, row, &reason);
    }
}

static void run_hard_cases(suite *c) {
    const char *why;
    for (size_t i = 0; (why = hard_case(i, &c->plan)); i++) {
        if (!build_case(&c->builder, &c->plan) || has_given_up(c, c->builder.subject.row)) {
            c->results.hard_cases_skipped++;
            continue;
        }
        char kind[TEXT_BYTES];
        snprintf(kind, sizeof kind, "a hard case (%s)", why);
        c->results.hard_cases++;
        run_built_case(c, kind);
    }
}

/* ---- The whole ---- */

static int select_row(suite *c, int row) {
    graft_error error;
    stub_close(&c->stub);
    graft_status status = stub_open(&c->stub, &c->table, row, &error);
    return status ? complain_of(status, error.message) : EXIT_DONE;
}

static int run_table(suite *c) {
    int status = conform_options_check_ops(&c->options, &c->table);
    if (status)
        return status;
    if (!c->table.row_count)
        return complain(EXIT_FAILED, "the table of %s is empty", c->table.name);
    if ((status = select_row(c, ANY_ROW)))
        return status;
    bool any_conv = false;
    for (size_t row = 0; row < c->table.row_count; row++) {
        const op_generator *op = generator_find(c->table.rows[row].op);
        if (!c->results.rows[row].selected)
            continue;
        graft_error reason;
        if (strcmp(c->table.rows[row].op, "pixels") == 0) {
            text_append(c->results.rows[row].unverified, sizeof c->results.rows[row].unverified,
                        "no graph can name its op, which the core adds for frames");
            continue;
        }
        if (!is_testable(c, (int)row, &reason)) {
            results_fail_row(&c->results, (int)row, &reason);
            continue;
        }
        any_conv |= op && op->generate == generate_conv;
        c->planned += op ? (unsigned)op->edge_cases + sweep_cases(c, row) : EXAMPLE_CASES;
    }
    for (size_t i = 0; any_conv && hard_case(i, &c->plan); i++)
        c->planned++;

    for (int row = 0; row < (int)c->table.row_count && !status; row++)
        if (c->results.rows[row].selected && !c->results.rows[row].failed &&
            !c->results.rows[row].unverified[0] && !(status = select_row(c, row)))
            run_row(c, row);
    if (any_conv && !status && !(status = select_row(c, ANY_ROW)))
        run_hard_cases(c);
    show_progress(c, NULL);
    if (!status)
        results_judge_rows(&c->results);
    return status;
}

static int replay(suite *c) {
    int status = select_row(c, ANY_ROW);
    if (status)
        return status;
    test_case sample;
    verdict result;
    if (test_case_load(&sample, c->stub.runtime, c->options.replay_folder, &result.reason)) {
        sample.precision = c->options.precision;
        worker_try(&c->child, &sample, c->options.timeout, &result);
        results_count(&c->results, &(node_summary){.row = ANY_ROW}, &result);
        if (result.outcome != OUTCOME_PASSED && result.outcome < OUTCOME_FAILED) {
            c->results.unverified = true;
            complain(EXIT_DONE, "warning: the case is unverified: %s", result.reason.message);
        }
        if (result.outcome >= OUTCOME_FAILED)
            results_add_failure(&c->results, (failure){.row = ANY_ROW,
                                                       .outcome = result.outcome,
                                                       .what = "the saved case",
                                                       .reason = result.reason.message});
    } else {
        status = complain(EXIT_BAD_INPUT, "%s", result.reason.message);
    }
    test_case_free(&sample);
    return status;
}

static int run_suite(suite *c) {
    c->builder.table = &c->table;
    c->builder.stub = &c->stub;
    c->builder.max_flops = c->options.max_flops;
    c->on_terminal = system_is_terminal(stderr);
    results_create(&c->results, &c->table, &c->options);
    int status = c->options.replay_folder ? replay(c) : run_table(c);
    verdict closing;
    worker_finish(&c->child, &closing);
    if (status)
        return status;
    if (closing.outcome >= OUTCOME_FAILED)
        results_add_failure(&c->results, (failure){.row = ANY_ROW,
                                                   .outcome = closing.outcome,
                                                   .what = "shutting the plugin down",
                                                   .reason = closing.reason.message});
    if (c->options.json)
        results_print_json(&c->results);
    else
        results_print(&c->results);
    return c->results.failure_count ? EXIT_FAILED : EXIT_DONE;
}

int conform_main(char **argv) {
    suite *c = blob_allocate(sizeof *c).data;
    c->child.options = &c->options;
    int status = conform_options_parse(&c->options, argv);
    if (!status && c->options.help)
        conform_options_print_help();
    else if (!status && !(status = worker_start(&c->child, &c->table)))
        status = run_suite(c);
    results_free(&c->results);
    stub_close(&c->stub);
    plugin_table_free(&c->table);
    conform_options_free(&c->options);
    free(c);
    return status;
}
