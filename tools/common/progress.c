#include "progress.h"

#include "system.h"

#include <math.h>

enum { QUIET_MS = 300, REDRAW_MS = 100, CELLS = 30 };

static int drawn_width;

progress_bar progress_begin(const char *title) {
    return (progress_bar){title, system_is_terminal(stderr), now_ms(), 0};
}

void progress_update(progress_bar *bar, double share) {
    double spent = bar->on_terminal ? now_ms() - bar->start_ms : 0;
    if (spent < QUIET_MS || spent < bar->drawn_ms + REDRAW_MS || !(share > 0))
        return;
    share = fmin(share, 1);
    char cells[CELLS + 1] = "";
    for (int i = 0; i < CELLS; i++)
        cells[i] = i < share * CELLS ? '#' : '-';
    double seconds = ceil(spent * (1 - share) / share / 1000);
    bar->drawn_ms = spent;
    drawn_width = fprintf(stderr, "\r%s [%s] %3.0f%% %3.0f:%02.0f left ", bar->title, cells,
                          100 * share, floor(seconds / 60), fmod(seconds, 60));
    fflush(stderr);
}

void progress_end(void) {
    if (drawn_width > 0)
        fprintf(stderr, "\r%*s\r", drawn_width, "");
    fflush(stderr);
    drawn_width = 0;
}
