#define _POSIX_C_SOURCE 200809L
#include "results.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* Fewer refusals than this could all have had another cause. */
enum { REFUSALS_THAT_DISPROVE = 12 };

void results_create(results *all, const plugin_table *table, const conform_options *options) {
    *all = (results){.table = table, .quiet = options->json};
    all->rows = blob_allocate(table->row_count * sizeof *all->rows).data;
    for (size_t i = 0; i < table->row_count; i++)
        all->rows[i].selected =
            !options->replay_folder && conform_options_include(options, table->rows[i].op);
}

void results_free(results *all) {
    for (size_t i = 0; i < all->failure_count; i++) {
        free(all->failures[i].what);
        free(all->failures[i].reason);
        free(all->failures[i].folder);
        free(all->failures[i].replay);
    }
    free(all->failures);
    free(all->counters);
    free(all->rows);
}

static void count_trait(results *all, counter_kind kind, int row, const char *label, size_t length,
                        bool accepted) {
    if (!length)
        return;
    counter wanted = {.kind = kind, .row = row};
    snprintf(wanted.label, sizeof wanted.label, "%.*s", (int)length, label);
    size_t i = 0;
    while (i < all->counter_count &&
           (all->counters[i].kind != kind || all->counters[i].row != row ||
            strcmp(all->counters[i].label, wanted.label) != 0))
        i++;
    if (i == all->counter_count) {
        all->counters = must_have(realloc(all->counters, ++all->counter_count * sizeof wanted));
        all->counters[i] = wanted;
    }
    all->counters[i].offered++;
    all->counters[i].accepted += accepted;
}

/* A claim is a type, an attribute, or one of the words that an attribute may be. */
static void count_claims(results *all, const node_summary *subject, bool accepted) {
    const char *dtype = graft_dtype_name(subject->dtype);
    if (all->table->rows[subject->row].dtypes & GRAFT_BIT(subject->dtype))
        count_trait(all, COUNT_CLAIM, subject->row, dtype, strlen(dtype), accepted);
    for (const char *term = subject->attributes; *term; term = term_next(term)) {
        size_t length = term_name_length(term);
        bool is_word = term[length] == '=' && isalpha((unsigned char)term[length + 1]);
        count_trait(all, COUNT_CLAIM, subject->row, term, is_word ? strcspn(term, " ") : length,
                    accepted);
    }
}

void results_count(results *all, const node_summary *subject, const verdict *result) {
    all->unverified |= result->outcome == OUTCOME_UNVERIFIED;
    if (result->outcome == OUTCOME_BYPASSED)
        return;
    all->cases++;
    if (subject->row == ANY_ROW)
        return;
    row_result *row = &all->rows[subject->row];
    bool accepted = result->outcome != OUTCOME_REFUSED;
    row->cases++;
    row->accepted += accepted;
    if (!accepted && !row->refused++)
        text_append(row->refusal, sizeof row->refusal, "%s", result->reason.message);
    count_claims(all, subject, accepted);
    if (!accepted)
        return;
    if (result->outcome == OUTCOME_UNVERIFIED && !row->unverified[0])
        text_append(row->unverified, sizeof row->unverified, "%s", result->reason.message);
    row->channels_last += result->channels_last;
    row->fused += result->fusion[0] != '\0';
    count_trait(all, COUNT_KERNEL, ANY_ROW, result->kernel, strlen(result->kernel), true);
    count_trait(all, COUNT_FUSION, ANY_ROW, result->fusion, strlen(result->fusion), true);
}

static char *copy_text(const char *text) {
    return text ? must_have(strdup(text)) : NULL;
}

void results_add_failure(results *all, failure found) {
    if (!all->quiet)
        results_print_failure(&found);
    if (found.row != ANY_ROW)
        all->rows[found.row].failed++;
    all->failures = must_have(realloc(all->failures, (all->failure_count + 1) * sizeof found));
    all->failures[all->failure_count++] = (failure){found.row,
                                                    found.outcome,
                                                    copy_text(found.what),
                                                    copy_text(found.reason),
                                                    copy_text(found.folder),
                                                    copy_text(found.replay)};
}

void results_fail_row(results *all, int row, graft_error *reason) {
    char what[2 * NAME_BYTES];
    snprintf(what, sizeof what, "row %d, %s", row, all->table->rows[row].op);
    results_add_failure(
        all,
        (failure){.row = row, .outcome = OUTCOME_FAILED, .what = what, .reason = reason->message});
}

void results_judge_rows(results *all) {
    graft_error reason;
    for (size_t i = 0; i < all->table->row_count; i++) {
        const row_result *row = &all->rows[i];
        if (!row->selected || row->accepted || row->failed || row->unverified[0])
            continue;
        if (row->cases)
            error_set(&reason, "the table claims this row, but all %u cases were refused: %s",
                      row->cases, row->refusal);
        else
            error_set(&reason, "no case fits this row; check its terms, or raise --max-flops");
        results_fail_row(all, (int)i, &reason);
    }
    for (size_t i = 0; i < all->counter_count; i++) {
        const counter *claim = &all->counters[i];
        if (claim->kind != COUNT_CLAIM || claim->accepted ||
            claim->offered < REFUSALS_THAT_DISPROVE || !all->rows[claim->row].accepted)
            continue;
        error_set(&reason, "the table claims %s, but all %u cases with it were refused",
                  claim->label, claim->offered);
        results_fail_row(all, claim->row, &reason);
    }
}

const char *row_result_word(const row_result *row) {
    if (row->failed)
        return "failed";
    return row->unverified[0] ? "unverified" : "passed";
}
