/* Prints docs/support.md from the tables of the bundled plugins: support_page CURRENT_PAGE
 * What the current page says of a plugin that was not built is kept. */
#include "../../tools/cli/conv_support.h"
#include "../../tools/common/files.h"
#include "../../tools/common/text.h"

#include <stdlib.h>
#include <string.h>

enum { BACKENDS = 5, REFERENCE = BACKENDS - 1, LINE_BYTES = 1024 };

static const char *const backends[BACKENDS] = {"cudnn", "cuda_native", "vulkan", "cpu_simd",
                                               "cpu_ref"};

typedef struct page {
    graft_runtime *runtime;
    const char *current;
    const char *backend; /* the one being visited for */
    bool built;
    const char *op; /* of the line being printed; NULL in the table of convolutions */
    unsigned conv_kind;
    void (*print)(struct page *state, const graft_plugin_info *plugin);
} page;

static void visit(void *user, const graft_plugin_info *plugin) {
    page *state = user;
    if (plugin->available && strcmp(plugin->name, state->backend) == 0) {
        state->built = true;
        state->print(state, plugin);
    }
}

/* False if the plugin was not built. */
static bool print_for(page state, int backend, void (*print)(page *, const graft_plugin_info *)) {
    state.backend = backends[backend];
    state.print = print;
    state.built = false;
    graft_plugin_list(state.runtime, false, visit, &state, NULL);
    return state.built;
}

static void print_types(uint32_t dtypes) {
    for (graft_dtype dtype = GRAFT_F32; graft_dtype_size(dtype); dtype++)
        if (dtypes & GRAFT_BIT(dtype))
            printf(" %s", graft_dtype_name(dtype));
    fputs(dtypes ? " |" : " - |", stdout);
}

static void print_cell(page *state, const graft_plugin_info *plugin) {
    if (!state->op) {
        conv_support support = conv_support_of(plugin, state->conv_kind);
        printf(" `%s` |", support.text);
        return;
    }
    uint32_t dtypes = 0;
    for (size_t i = 0; i < plugin->row_count; i++)
        if (strcmp(plugin->rows[i]->op, state->op) == 0)
            dtypes |= plugin->rows[i]->dtypes;
    print_types(dtypes);
}

/* The next line of `text` that has this first cell, from the end of that cell. */
static const char *find_line(const char *text, const char *label) {
    char start[LINE_BYTES];
    snprintf(start, sizeof start, "\n| %s |", label);
    const char *line = strstr(text, start);
    return line ? line + strlen(start) : NULL;
}

static void print_matrix_line(const page *state, const char *label) {
    const char *kept = find_line(state->current, label);
    printf("| %s |", label);
    for (int backend = 0; backend < BACKENDS; backend++) {
        size_t length = kept ? strcspn(kept, "|\n") : 0;
        if (!print_for(*state, backend, print_cell))
            printf("%.*s|", length ? (int)length : 3, length ? kept : " - ");
        kept = length && kept[length] == '|' ? kept + length + 1 : NULL;
    }
    putchar('\n');
}

static void print_matrix_head(const char *title) {
    printf("| %s |", title);
    for (int backend = 0; backend < BACKENDS; backend++)
        printf(" %s |", backends[backend]);
    puts("\n| --- | --- | --- | --- | --- | --- |");
}

static void print_convolutions(page state) {
    static const char *const kinds[CONV_KINDS] = {
        [0] = "plain",
        [CONV_GROUPS] = "groups",
        [CONV_DILATION] = "dilation",
        [CONV_TRANSPOSED] = "transposed",
        [CONV_GROUPS | CONV_DILATION] = "groups and dilation",
        [CONV_GROUPS | CONV_TRANSPOSED] = "groups and transposed",
        [CONV_DILATION | CONV_TRANSPOSED] = "dilation and transposed",
        [CONV_KINDS - 1] = "all three"};
    puts("## Convolution\n\nA `*` marks limits that the rows below give.\n");
    print_matrix_head("With");
    for (state.conv_kind = 0; state.conv_kind < CONV_KINDS; state.conv_kind++)
        print_matrix_line(&state, kinds[state.conv_kind]);
}

/* The reference has one row for each op. */
static void print_ops(page *state, const graft_plugin_info *reference) {
    for (size_t i = 0; i < reference->row_count; i++) {
        state->op = reference->rows[i]->op;
        if (i == 0 || strcmp(state->op, reference->rows[i - 1]->op) != 0)
            print_matrix_line(state, state->op);
    }
}

static void print_rows(page *state, const graft_plugin_info *plugin) {
    for (size_t i = 0; i < plugin->row_count; i++) {
        const graft_row *row = plugin->rows[i];
        printf("| %s | %s |", state->backend, row->op);
        print_types(row->dtypes);
        for (int rank = 0; rank <= GRAFT_MAX_RANK; rank++)
            if (row->ranks & GRAFT_BIT(rank))
                printf(" %d", rank);
        printf("%s | %s | ", row->ranks ? "" : " any",
               row->layouts & GRAFT_BIT(GRAFT_LAYOUT_CHANNELS_LAST) ? "yes" : "no");
        for (const char *letter = row->attributes; letter && *letter; letter++)
            printf(*letter == '|' ? "\\%c" : "%c", *letter);
        puts(" |");
    }
}

static void print_page(page state) {
    puts("# What each backend supports\n\n"
         "`make support-page` generates this page from the plugins' tables. A node that fits no "
         "row\n"
         "of a backend goes to the next one, from left to right. `graft plugins --verbose` shows "
         "the\n"
         "tables as they are on your machine, where a device or a library may narrow them.\n"
         "`vulkan` takes part only when the host names it or gives it a device.\n");
    print_convolutions(state);
    puts("\n## Types of each op\n");
    print_matrix_head("Op");
    print_for(state, REFERENCE, print_ops);
    puts("\n## Rows\n\n[plugins.md](plugins.md#the-table) explains the terms.\n\n"
         "| Backend | Op | Types | Ranks | Channels-last | Terms |\n"
         "| --- | --- | --- | --- | --- | --- |");
    for (int backend = 0; backend < BACKENDS; backend++) {
        const char *kept = print_for(state, backend, print_rows) ? "" : state.current;
        while ((kept = find_line(kept, backends[backend])))
            printf("| %s |%.*s\n", backends[backend], (int)strcspn(kept, "\n"), kept);
    }
}

int main(int argc, char **argv) {
    if (argc != 2)
        return complain(EXIT_BAD_INPUT, "usage: support_page CURRENT_PAGE");
    graft_error error;
    unsigned char *bytes = NULL;
    size_t size = 0;
    page state = {0};
    if (!file_read(argv[1], &bytes, &size, &error))
        return complain(EXIT_BAD_INPUT, "%s", error.message);
    char *current = calloc(size + 1, 1);
    graft_status status =
        current ? graft_runtime_create(NULL, &state.runtime, &error) : GRAFT_OUT_OF_MEMORY;
    if (status == GRAFT_OK) {
        state.current = memcpy(current, bytes, size);
        print_page(state);
    }
    int outcome = status ? complain_of(status, current ? error.message : NULL) : EXIT_DONE;
    graft_runtime_destroy(state.runtime);
    free(current);
    free(bytes);
    return outcome;
}
