/* Prints rows in aligned columns. */
#ifndef GRAFT_TOOLS_TABLE_H
#define GRAFT_TOOLS_TABLE_H

#include <graft/graft.h>

typedef struct table table;

/* Gives the cells, row by row. It is called twice: to measure, and to print. */
typedef void table_fill_fn(table *rows, const void *source);

/* To standard output. `alignments` has '<' or '>' for each column; later ones go left. A column
 * with nothing in it takes no room. */
void table_print(const char *alignments, table_fill_fn *fill, const void *source);

void table_cell(table *rows, const char *format, ...) GRAFT_PRINTF(2, 3);
void table_end_row(table *rows);

/* A whole row of titles, separated by '|'. */
void table_titles(table *rows, const char *titles);

/* Ends the row with text that runs across the remaining columns. */
void table_note(table *rows, const char *format, ...) GRAFT_PRINTF(2, 3);

#endif
