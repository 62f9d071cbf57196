/* The closing matrix, for people and as JSON. */
#include "results.h"

#include "../common/table.h"

#include <string.h>

enum { LINE_WIDTH = 100, MOST_LABELS = 40 };

static const char *const outcome_words[] = {
    [OUTCOME_FAILED] = "failed", [OUTCOME_CRASHED] = "crashed", [OUTCOME_HUNG] = "hung"};

typedef struct type_list {
    char text[NAME_BYTES];
} type_list;

static type_list list_types(uint32_t dtypes) {
    type_list list = {""};
    for (graft_dtype dtype = GRAFT_F32; dtype <= GRAFT_LAST_DTYPE; dtype++)
        if (dtypes & GRAFT_BIT(dtype))
            text_append(list.text, sizeof list.text, "%s%s", list.text[0] ? "," : "",
                        graft_dtype_name(dtype));
    return list;
}

static double refusal_rate(const row_result *row) {
    return row->cases ? (double)row->refused / row->cases : 0;
}

void results_print_failure(const failure *found) {
    print_line(stdout, "FAIL %s\n%s", found->what, found->reason);
    if (found->replay)
        print_line(stdout, "  replay: %s", found->replay);
    putchar('\n');
    fflush(stdout);
}

static void fill_matrix(table *cells, const void *source) {
    const results *all = source;
    table_titles(cells, "row|op|types|cases|refused|channels-last|fused|result|terms");
    for (size_t i = 0; i < all->table->row_count; i++) {
        const row_result *row = &all->rows[i];
        const plugin_row *claim = &all->table->rows[i];
        if (!row->selected)
            continue;
        type_list types = list_types(claim->dtypes);
        table_cell(cells, "%zu", i);
        table_cell(cells, "%s", claim->op);
        table_cell(cells, "%s", types.text);
        table_cell(cells, "%u", row->cases);
        table_cell(cells, "%.1f%%", 100 * refusal_rate(row));
        table_cell(cells, "%u", row->channels_last);
        table_cell(cells, "%u", row->fused);
        table_cell(cells, "%s", row_result_word(row));
        table_note(cells, "%s", claim->terms);
    }
}

static void print_matrix(const results *all) {
    table_print("><<>>>>", fill_matrix, all);
    putchar('\n');
    for (size_t i = 0; i < all->table->row_count; i++) {
        const row_result *row = &all->rows[i];
        if (row->refused)
            print_line(stdout, "row %zu refused %u, such as: %s", i, row->refused, row->refusal);
        if (row->unverified[0])
            print_line(stdout, "row %zu is unverified: %s", i, row->unverified);
    }
}

static void print_labels(const results *all, counter_kind kind, const char *title) {
    size_t count = 0, column = 0;
    for (size_t i = 0; i < all->counter_count; i++) {
        const counter *trait = &all->counters[i];
        if (trait->kind != kind || count++ >= MOST_LABELS)
            continue;
        char item[sizeof trait->label + NAME_BYTES];
        snprintf(item, sizeof item, " %s (%u)", trait->label, trait->accepted);
        if (count == 1)
            column = (size_t)printf("%s:", title);
        else if (column + strlen(item) > LINE_WIDTH)
            column = (size_t)printf("\n ") - 1;
        print_text(stdout, item);
        column += strlen(item);
    }
    if (count > MOST_LABELS)
        printf(" and %zu more", count - MOST_LABELS);
    if (count)
        putchar('\n');
}

static const char *result_word(const results *all, const char *failed) {
    return all->failure_count ? failed : all->unverified ? "unverified" : "passed";
}

void results_print(const results *all) {
    bool any_row = false;
    for (size_t i = 0; i < all->table->row_count; i++)
        any_row |= all->rows[i].selected;
    if (any_row)
        print_matrix(all);
    print_labels(all, COUNT_KERNEL, "kernels");
    print_labels(all, COUNT_FUSION, "fusions");
    if (all->hard_cases || all->hard_cases_skipped)
        printf("hard convolutions: %u run, %u beyond the table or the limits\n", all->hard_cases,
               all->hard_cases_skipped);
    if (is_reference(all->table))
        puts("This plugin is the reference, so its numbers were compared only with its own.");
    print_line(stdout, "%s %s %s: %u case%s, %zu failure%s", all->table->name, all->table->version,
               result_word(all, "FAILED"), all->cases, all->cases == 1 ? "" : "s",
               all->failure_count, all->failure_count == 1 ? "" : "s");
}

/* ---- JSON ---- */

static void print_member(const char *prefix, const char *key, const char *text) {
    printf("%s\"%s\": ", prefix, key);
    print_json_string(stdout, text);
}

static void print_json_rows(const results *all) {
    const char *separator = "";
    for (size_t i = 0; i < all->table->row_count; i++) {
        const row_result *row = &all->rows[i];
        if (!row->selected)
            continue;
        type_list types = list_types(all->table->rows[i].dtypes);
        printf("%s\n  {\"row\": %zu", separator, i);
        print_member(", ", "op", all->table->rows[i].op);
        print_member(", ", "types", types.text);
        print_member(", ", "terms", all->table->rows[i].terms);
        print_member(", ", "result", row_result_word(row));
        printf(", \"cases\": %u, \"accepted\": %u, \"refused\": %u, \"refusal_rate\": %g, "
               "\"channels_last\": %u, \"fused\": %u}",
               row->cases, row->accepted, row->refused, refusal_rate(row), row->channels_last,
               row->fused);
        separator = ",";
    }
}

static void print_json_labels(const results *all, counter_kind kind, const char *key) {
    const char *separator = "";
    printf(",\n \"%s\": {", key);
    for (size_t i = 0; i < all->counter_count; i++) {
        if (all->counters[i].kind != kind)
            continue;
        fputs(separator, stdout);
        print_json_string(stdout, all->counters[i].label);
        printf(": %u", all->counters[i].accepted);
        separator = ", ";
    }
    putchar('}');
}

void results_print_json(const results *all) {
    print_member("{", "plugin", all->table->name);
    print_member(", ", "result", result_word(all, "failed"));
    printf(", \"passed\": %s, \"cases\": %u, \"hard_cases\": %u, \"hard_cases_skipped\": %u,\n"
           " \"rows\": [",
           all->failure_count || all->unverified ? "false" : "true", all->cases, all->hard_cases,
           all->hard_cases_skipped);
    print_json_rows(all);
    fputs("],\n \"failures\": [", stdout);
    for (size_t i = 0; i < all->failure_count; i++) {
        const failure *found = &all->failures[i];
        printf("%s\n  {\"row\": %d", i ? "," : "", found->row);
        print_member(", ", "outcome", outcome_words[found->outcome]);
        print_member(", ", "case", found->what);
        print_member(", ", "reason", found->reason);
        print_member(", ", "saved", found->folder);
        print_member(", ", "replay", found->replay);
        putchar('}');
    }
    putchar(']');
    print_json_labels(all, COUNT_KERNEL, "kernels");
    print_json_labels(all, COUNT_FUSION, "fusions");
    puts("}");
}
