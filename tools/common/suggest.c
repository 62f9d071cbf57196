#include "suggest.h"

#include "../../core/base/edit_distance.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

enum { SHORTEST_ABBREVIATION = 4 };
_Static_assert((int)SUGGEST_MAX_NAME <= EDIT_LONGEST_WORD, "a name must fit edit_distance");

static size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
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
