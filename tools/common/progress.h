/* A bar with the time that is left, for long work. It shows only on a terminal. */
#ifndef GRAFT_TOOLS_PROGRESS_H
#define GRAFT_TOOLS_PROGRESS_H

#include <stdbool.h>

typedef struct progress_bar {
    const char *title;
    bool on_terminal;
    double start_ms, drawn_ms;
} progress_bar;

progress_bar progress_begin(const char *title);

/* `share` goes from 0 to 1. It may be called very often. */
void progress_update(progress_bar *bar, double share);

/* Wipes the bar that is showing, if any. A later update draws it again. */
void progress_end(void);

#endif
