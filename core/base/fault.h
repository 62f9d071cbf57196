/* Failures and the words for them.
 *
 * Inside the core a function that fails returns false or NULL, having raised a fault. A failure
 * without one means that memory ran out, so an allocation's result can simply be returned. */
#ifndef GRAFT_FAULT_H
#define GRAFT_FAULT_H

#include "base/memory.h"

#include <graft/graft.h>
#include <graft/plugin.h>

typedef struct fault {
    graft_status status;
    const char *file;        /* messages begin with these, where they are set */
    const char *kind, *name; /* such as "node" and its name */
    graft_error error;
} fault;

/* Keeps the first fault only. */
GRAFT_PRINTF(3, 4) void graft_raise(fault *into, graft_status status, const char *format, ...);
#define RAISE(into, ...) (graft_raise(into, __VA_ARGS__), false)
#define INVALID(into, ...) RAISE(into, GRAFT_INVALID, __VA_ARGS__)

static inline void graft_fault_about(fault *into, const char *kind, const char *name) {
    into->kind = kind;
    into->name = name;
}

/* Ends a public call. `memory` may be NULL. */
graft_status graft_conclude(bool succeeded, fault *raised, const heap *memory, graft_error *error);

/* End a public call that was used wrongly. */
graft_status graft_misuse(const char *message, graft_error *error);
graft_status graft_null_argument(const char *call, graft_error *error);

/* Makes sure that a plugin's reason for a status is a string, and not an empty one. */
void graft_reason_complete(graft_reason *reason, graft_status status);

/* Appends to a string, cutting it at a whole character if it does not fit. */
GRAFT_PRINTF(3, 4) void graft_append(char *text, size_t capacity, const char *format, ...);

typedef struct short_text {
    char text[240];
} short_text;

/* "[1,3,224,224]" */
short_text graft_shape_text(const int64_t *shape, size_t rank);

/* "4.1 ms" */
short_text graft_time_text(double milliseconds);

/* Finds the known word that is nearest to a mistyped one. */
typedef struct suggestion {
    const char *typed;
    size_t distance;
    short_text hint; /* "; did you mean 'x'?", or empty if nothing is near */
} suggestion;

/* `known` may be several words, as "a|b|c". */
void graft_suggest(suggestion *nearest, const char *known);

/* The position of a word among "a|b|c", or -1. */
int graft_choice_index(const char *choices, const char *word, size_t length);

#endif
