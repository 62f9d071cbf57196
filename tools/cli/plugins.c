/* graft plugins */
#include "../common/setup.h"
#include "../common/table.h"
#include "../common/text.h"
#include "commands.h"
#include "conv_support.h"
#include "describe.h"

#include <string.h>

enum { LINE_WIDTH = 100, INDENT = 2 };

/* A plugin's description lasts only for its visit, so each part of the output makes its own. */
typedef struct listing {
    graft_runtime *runtime;
    const options *given;
    table *rows;
    unsigned conv_kind;
    size_t count;
    graft_status status;
    graft_error error;
} listing;

static void visit_all(listing *list, void (*visit)(void *, const graft_plugin_info *)) {
    if (list->status == GRAFT_OK)
        list->status = graft_plugin_list(list->runtime, true, visit, list, &list->error);
}

static bool is_first_for_op(const graft_plugin_info *plugin, size_t index) {
    for (size_t i = 0; i < index; i++) {
        if (strcmp(plugin->rows[i]->op, plugin->rows[index]->op) == 0)
            return false;
    }
    return true;
}

static short_text dtypes_of(const graft_row *row, const char *quote, const char *separator) {
    short_text names = {""};
    for (graft_dtype dtype = GRAFT_F32; graft_dtype_size(dtype); dtype++) {
        if (row->dtypes & GRAFT_BIT(dtype))
            text_append(names.text, sizeof names.text, "%s%s%s%s", names.text[0] ? separator : "",
                        quote, graft_dtype_name(dtype), quote);
    }
    return names;
}

static short_text ranks_of(const graft_row *row) {
    short_text ranks = {""};
    for (int rank = 0; rank <= GRAFT_MAX_RANK; rank++) {
        if (!row->ranks || (row->ranks & GRAFT_BIT(rank)))
            text_append(ranks.text, sizeof ranks.text, "%s%d", ranks.text[0] ? "," : "", rank);
    }
    return ranks;
}

static bool takes_channels_last(const graft_row *row) {
    return row->layouts & GRAFT_BIT(GRAFT_LAYOUT_CHANNELS_LAST);
}

static void print_json_rows(const graft_plugin_info *plugin) {
    fputs(", \"rows\": [", stdout);
    for (size_t i = 0; i < plugin->row_count; i++) {
        const graft_row *row = plugin->rows[i];
        short_text dtypes = dtypes_of(row, "\"", ", "), ranks = ranks_of(row);
        printf("%s\n    {\"op\": ", i ? "," : "");
        print_json_string(stdout, row->op);
        printf(", \"dtypes\": [%s], \"ranks\": [%s]", dtypes.text, ranks.text);
        json_flag("channels_last", takes_channels_last(row));
        json_text("attributes", row->attributes ? row->attributes : "");
        putchar('}');
    }
    putchar(']');
}

static void print_json_plugin(void *user, const graft_plugin_info *plugin) {
    listing *list = user;
    json_open_item(list->count++, plugin->name);
    json_flag("available", plugin->available);
    json_text("reason", plugin->reason);
    json_text("version", plugin->version);
    json_text("path", plugin->path);
    json_text("domain", plugin->domain);
    json_number("priority", plugin->priority);
    json_flag("reference", plugin->reference);
    fputs(", \"ops\": [", stdout);
    for (size_t i = 0; i < plugin->row_count; i++) {
        if (is_first_for_op(plugin, i)) {
            fputs(i ? ", " : "", stdout);
            print_json_string(stdout, plugin->rows[i]->op);
        }
    }
    putchar(']');
    print_json_rows(plugin);
    putchar('}');
}

static void add_status(void *user, const graft_plugin_info *plugin) {
    table *rows = ((listing *)user)->rows;
    table_cell(rows, "%s", plugin->name);
    table_cell(rows, "%s", plugin->version ? plugin->version : "");
    table_cell(rows, "%d", plugin->priority);
    table_note(rows, "%s%s%s%s", plugin->available ? "available" : "unavailable",
               plugin->reference ? ", the reference" : "", plugin->reason[0] ? ": " : "",
               plugin->reason);
}

static void fill_statuses(table *rows, const void *source) {
    listing *list = *(listing *const *)source;
    list->rows = rows;
    table_titles(rows, "backend|version|priority|status");
    visit_all(list, add_status);
}

static void add_conv_cell(void *user, const graft_plugin_info *plugin) {
    const listing *list = user;
    conv_support support = conv_support_of(plugin, list->conv_kind % CONV_KINDS);
    if (plugin->row_count)
        table_cell(list->rows, "%s", list->conv_kind == CONV_KINDS ? plugin->name : support.text);
}

static void fill_conv_matrix(table *rows, const void *source) {
    static const struct {
        unsigned kind;
        const char *title;
    } lines[] = {{CONV_KINDS, "conv"},
                 {0, "plain"},
                 {CONV_GROUPS, "groups"},
                 {CONV_DILATION, "dilation"},
                 {CONV_TRANSPOSED, "transposed"},
                 {CONV_GROUPS | CONV_DILATION, "groups+dilation"},
                 {CONV_GROUPS | CONV_TRANSPOSED, "groups+transposed"},
                 {CONV_DILATION | CONV_TRANSPOSED, "dilation+transposed"},
                 {CONV_KINDS - 1, "all three"}};
    listing *list = *(listing *const *)source;
    list->rows = rows;
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        list->conv_kind = lines[i].kind;
        table_cell(rows, "%s", lines[i].title);
        visit_all(list, add_conv_cell);
        table_end_row(rows);
    }
}

static void fill_rows(table *rows, const void *source) {
    const graft_plugin_info *plugin = source;
    table_titles(rows, "  op|types|ranks|layouts|attributes");
    for (size_t i = 0; i < plugin->row_count; i++) {
        const graft_row *row = plugin->rows[i];
        short_text dtypes = dtypes_of(row, "", " "), ranks = ranks_of(row);
        table_cell(rows, "  %s", row->op);
        table_cell(rows, "%s", dtypes.text);
        table_cell(rows, "%s", row->ranks ? ranks.text : "any");
        table_cell(rows, "plain%s", takes_channels_last(row) ? ", channels last" : "");
        table_note(rows, "%s", row->attributes ? row->attributes : "");
    }
}

static void print_op_names(const graft_plugin_info *plugin) {
    size_t column = 0;
    for (size_t i = 0; i < plugin->row_count; i++) {
        const char *op = plugin->rows[i]->op;
        if (!is_first_for_op(plugin, i))
            continue;
        if (column + 1 + text_width(op) > LINE_WIDTH) {
            putchar('\n');
            column = 0;
        }
        column += (size_t)printf("%*s", column ? 1 : INDENT, "") + text_width(op);
        print_text(stdout, op);
    }
    putchar('\n');
}

static void print_ops(void *user, const graft_plugin_info *plugin) {
    if (!plugin->row_count)
        return;
    putchar('\n');
    print_line(stdout, "%s (%s)", plugin->name, plugin->path ? plugin->path : "linked in");
    if (((listing *)user)->given->verbose)
        table_print("", fill_rows, plugin);
    else
        print_op_names(plugin);
}

static void print_listing(listing *list) {
    if (list->given->json) {
        fputs("{\"plugins\": [", stdout);
        visit_all(list, print_json_plugin);
        puts("]}");
        return;
    }
    table_print("<<>", fill_statuses, &list);
    putchar('\n');
    table_print("", fill_conv_matrix, &list);
    puts("(* within limits, which --verbose shows)");
    visit_all(list, print_ops);
}

int command_plugins(const options *given) {
    /* No log: the listing itself says which plugins did not load. */
    graft_runtime_options wanted = {.size = sizeof wanted, .threads = 1};
    listing list = {.given = given};
    int outcome = runtime_open(&wanted, given->plugins.items, given->plugins.count, &list.runtime);
    if (list.runtime)
        print_listing(&list);
    graft_runtime_destroy(list.runtime);
    return list.status == GRAFT_OK ? outcome : complain_of(list.status, list.error.message);
}
