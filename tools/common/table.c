#include "table.h"

#include "text.h"

#include <stdarg.h>
#include <string.h>

/* A longer cell pushes the rest of its own row along, rather than every row. */
enum { MAX_COLUMNS = 32, WIDEST_COLUMN = 48, GAP = 2, MAX_TEXT = 4096 };

struct table {
    const char *alignments;
    bool printing;
    size_t widths[MAX_COLUMNS];
    size_t column;
    size_t spaces_owed; /* printed only before text, so that no line ends in spaces */
};

static void put(table *rows, const char *text) {
    if (rows->printing && *text) {
        printf("%*s", (int)rows->spaces_owed, "");
        print_text(stdout, text);
        rows->spaces_owed = 0;
    }
}

static void add_cell(table *rows, const char *text) {
    size_t column = rows->column < MAX_COLUMNS - 1 ? rows->column++ : rows->column;
    size_t width = text_width(text);
    size_t *widest = &rows->widths[column];
    if (width > *widest)
        *widest = width < WIDEST_COLUMN ? width : WIDEST_COLUMN;
    size_t slack = *widest > width ? *widest - width : 0;
    bool right = column < strlen(rows->alignments) && rows->alignments[column] == '>';
    rows->spaces_owed += right ? slack : 0;
    put(rows, text);
    rows->spaces_owed += (right ? 0 : slack) + (*widest ? GAP : 0);
}

void table_cell(table *rows, const char *format, ...) {
    char text[MAX_TEXT];
    va_list list;
    va_start(list, format);
    vsnprintf(text, sizeof text, format, list);
    va_end(list);
    add_cell(rows, text);
}

void table_end_row(table *rows) {
    if (rows->printing)
        putchar('\n');
    rows->column = rows->spaces_owed = 0;
}

void table_titles(table *rows, const char *titles) {
    for (size_t length = 0; *titles; titles += length + (titles[length] == '|')) {
        length = strcspn(titles, "|");
        table_cell(rows, "%.*s", (int)length, titles);
    }
    table_end_row(rows);
}

void table_note(table *rows, const char *format, ...) {
    char text[MAX_TEXT];
    va_list list;
    va_start(list, format);
    vsnprintf(text, sizeof text, format, list);
    va_end(list);
    put(rows, text);
    table_end_row(rows);
}

void table_print(const char *alignments, table_fill_fn *fill, const void *source) {
    table rows = {.alignments = alignments};
    fill(&rows, source);
    rows.printing = true;
    fill(&rows, source);
}
