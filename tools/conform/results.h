/* What the cases showed, row by row, and how it is printed. */
#ifndef GRAFT_CONFORM_RESULTS_H
#define GRAFT_CONFORM_RESULTS_H

#include "checks.h"
#include "stub.h"

typedef struct row_result {
    bool selected;
    unsigned cases, accepted, refused, failed, channels_last, fused;
    char unverified[ATTRS_BYTES]; /* why its numbers were not checked, or "" */
    char refusal[ATTRS_BYTES];    /* the first reason given */
} row_result;

typedef enum counter_kind { COUNT_CLAIM, COUNT_KERNEL, COUNT_FUSION } counter_kind;

/* How often the cases of a row had some trait, and how often those were accepted. */
typedef struct counter {
    counter_kind kind;
    int row;
    char label[2 * NAME_BYTES];
    unsigned offered, accepted;
} counter;

typedef struct failure {
    int row; /* ANY_ROW if the plugin as a whole is to blame */
    outcome outcome;
    char *what, *reason;
    char *folder, *replay; /* NULL unless a case was saved */
} failure;

typedef struct results {
    const plugin_table *table;
    row_result *rows;
    counter *counters;
    size_t counter_count;
    failure *failures;
    size_t failure_count;
    unsigned cases, hard_cases, hard_cases_skipped;
    bool unverified; /* the numbers of some case were not checked */
    bool quiet;      /* failures are not printed as they are found */
} results;

void results_create(results *all, const plugin_table *table, const conform_options *options);
void results_free(results *all);

/* Counts one case. `subject` is its node under test, and has at least the row. */
void results_count(results *all, const node_summary *subject, const verdict *result);

/* The strings are copied. */
void results_add_failure(results *all, failure found);

void results_fail_row(results *all, int row, graft_error *reason);

/* Fails each row without accepted cases, and each claim of a row that was refused every time. */
void results_judge_rows(results *all);

const char *row_result_word(const row_result *row);

void results_print_failure(const failure *found);
void results_print(const results *all);
void results_print_json(const results *all);

#endif
