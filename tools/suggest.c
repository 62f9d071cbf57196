#include "suggest.h"

#include <ctype.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { SHORTEST_ABBREVIATION = 4 };

static size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

static bool same_letter(char a, char b) {
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, changes and swaps of neighbours, ignoring case. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length) {
    size_t rows[3][SUGGEST_MAX_NAME + 1] = {{0}};
    for (size_t j = 0; j <= b_length; j++)
        rows[0][j] = j;
    for (size_t i = 1; i <= a_length; i++) {
        size_t *row = rows[i % 3];
        const size_t *above = rows[(i + 2) % 3];
        row[0] = i;
        for (size_t j = 1; j <= b_length; j++) {
            row[j] = smaller(smaller(above[j], row[j - 1]) + 1,
                             above[j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                row[j] = smaller(row[j], rows[(i + 1) % 3][j - 2] + 1);
        }
    }
    return rows[a_length % 3][b_length];
}

suggestion suggest_for(const char *typed, size_t length) {
    suggestion best = {.distance = SIZE_MAX};
    memcpy(best.typed, typed, smaller(length, SUGGEST_MAX_NAME));
    return best;
}

void suggest_consider(suggestion *best, const char *known) {
    size_t typed_length = strlen(best->typed);
    size_t known_length = strlen(known);
    if (known_length > SUGGEST_MAX_NAME)
        return;
    best->exact |= strcmp(best->typed, known) == 0;
    size_t distance = edit_distance(best->typed, typed_length, known, known_length);
    size_t shorter = smaller(typed_length, known_length);
    bool extends = shorter >= SHORTEST_ABBREVIATION && strncmp(best->typed, known, shorter) == 0;
    if (distance < best->distance && (extends || distance <= (typed_length + 2) / 3)) {
        best->distance = distance;
        snprintf(best->hint, sizeof best->hint, "; did you mean '%s'?", known);
    }
}
