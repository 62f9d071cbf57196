/* A plugin's capability table, copied out of the process that loaded the plugin. */
#ifndef GRAFT_CONFORM_ROWS_H
#define GRAFT_CONFORM_ROWS_H

#include <graft/graft.h>

enum { NAME_BYTES = 64, TEXT_BYTES = 2048 };

typedef struct plugin_row {
    char op[NAME_BYTES];
    uint32_t dtypes, ranks, layouts;
    char terms[TEXT_BYTES];
} plugin_row;

typedef struct plugin_table {
    char name[NAME_BYTES];
    char version[NAME_BYTES];
    char reference[NAME_BYTES]; /* the name of the reference plugin */
    bool on_device;
    size_t row_count;
    plugin_row *rows;
    char **examples; /* for each row, the example graph of its custom op, or NULL */
} plugin_table;

void plugin_table_free(plugin_table *table);

bool is_reference(const plugin_table *table);

/* The term after `term` in a list of terms, which ends in an empty one. */
const char *term_next(const char *term);

/* Finds the term for `name` in a list such as "groups stride=1..2", or returns NULL. */
const char *term_find(const char *terms, const char *name);

size_t term_name_length(const char *term);

/* Copies the value that follows `*cursor`, an '=' or a '|', and moves on to the next. */
bool term_next_value(const char **cursor, char text[NAME_BYTES]);

bool term_admits_word(const char *term, const char *word);

/* The admitted number that is nearest to `wanted`. */
double term_nearest(const char *term, double wanted);

#endif
