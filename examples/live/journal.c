#include "journal.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void journal_add(journal *events, bool warning, const char *format, ...) {
    journal_line line = {.warning = warning};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line.text, sizeof line.text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s\n", line.text);

    SDL_AtomicLock(&events->lock);
    memmove(events->lines, events->lines + 1, (JOURNAL_LINES - 1) * sizeof line);
    events->lines[JOURNAL_LINES - 1] = line;
    SDL_AtomicUnlock(&events->lock);
}

void journal_read(journal *events, journal_line lines[JOURNAL_LINES]) {
    SDL_AtomicLock(&events->lock);
    memcpy(lines, events->lines, sizeof events->lines);
    SDL_AtomicUnlock(&events->lock);
}
