#include "rows.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

void plugin_table_free(plugin_table *table) {
    for (size_t i = 0; table->examples && i < table->row_count; i++)
        free(table->examples[i]);
    free(table->examples);
    free(table->rows);
    *table = (plugin_table){0};
}

bool is_reference(const plugin_table *table) {
    return strcmp(table->name, table->reference) == 0;
}

const char *term_next(const char *term) {
    term += strcspn(term, " ");
    return term + strspn(term, " ");
}

size_t term_name_length(const char *term) {
    return strcspn(term, "= ");
}

const char *term_find(const char *terms, const char *name) {
    size_t length = strlen(name);
    for (const char *term = terms; *term; term = term_next(term))
        if (term_name_length(term) == length && strncmp(term, name, length) == 0)
            return term;
    return NULL;
}

bool term_next_value(const char **cursor, char text[NAME_BYTES]) {
    if (**cursor != '=' && **cursor != '|')
        return false;
    size_t length = strcspn(++*cursor, "| ");
    size_t kept = length < NAME_BYTES ? length : NAME_BYTES - 1;
    memcpy(text, *cursor, kept);
    text[kept] = '\0';
    *cursor += length;
    return true;
}

bool term_admits_word(const char *term, const char *word) {
    const char *cursor = term + term_name_length(term);
    bool admitted = *cursor != '=';
    for (char text[NAME_BYTES]; term_next_value(&cursor, text);)
        admitted |= strcmp(text, word) == 0;
    return admitted;
}

static double parse_bound(const char *text, double if_absent) {
    if (!*text)
        return if_absent;
    return strcmp(text, "true") == 0 ? 1 : strtod(text, NULL);
}

double term_nearest(const char *term, double wanted) {
    const char *cursor = term + term_name_length(term);
    double nearest = wanted;
    double distance = INFINITY;
    for (char text[NAME_BYTES]; term_next_value(&cursor, text);) {
        char *dots = strstr(text, "..");
        if (dots)
            *dots = '\0';
        double low = parse_bound(text, -INFINITY);
        double high = dots ? parse_bound(dots + 2, INFINITY) : low;
        double candidate = fmin(fmax(wanted, low), high);
        if (fabs(candidate - wanted) < distance) {
            distance = fabs(candidate - wanted);
            nearest = candidate;
        }
    }
    return nearest;
}
