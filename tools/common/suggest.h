/* Finds the known name nearest to a mistyped one. */
#ifndef GRAFT_TOOLS_SUGGEST_H
#define GRAFT_TOOLS_SUGGEST_H

#include <stdbool.h>
#include <stddef.h>

enum { SUGGEST_MAX_NAME = 127 };

typedef struct suggestion {
    char typed[SUGGEST_MAX_NAME + 1];
    size_t distance;
    bool exact;                       /* the typed name is itself known */
    char hint[SUGGEST_MAX_NAME + 32]; /* "; did you mean 'x'?", or "" while nothing is near */
} suggestion;

/* For the first `length` bytes of `typed`. */
suggestion suggest_for(const char *typed, size_t length);

void suggest_consider(suggestion *best, const char *known);

#endif
