/* The last few things that happened, written from any thread. A zeroed one is empty. */
#ifndef LIVE_JOURNAL_H
#define LIVE_JOURNAL_H

#include <SDL.h>
#include <stdbool.h>

enum { JOURNAL_LINES = 7 };

typedef struct journal_line {
    bool warning;
    char text[256];
} journal_line;

typedef struct journal {
    SDL_SpinLock lock;
    journal_line lines[JOURNAL_LINES]; /* the newest last */
} journal;

/* Also prints the line on standard error. */
void journal_add(journal *events, bool warning, const char *format, ...) SDL_PRINTF_VARARG_FUNC(3);

void journal_read(journal *events, journal_line lines[JOURNAL_LINES]);

#endif
