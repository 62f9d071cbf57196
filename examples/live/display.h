/* The window: the picture before and after, the placement, the frame times and the journal. */
#ifndef LIVE_DISPLAY_H
#define LIVE_DISPLAY_H

#include "upscaler.h"

/* The picture has what the panels at the right and at the bottom leave. */
enum { PANEL_WIDTH = 336, PANEL_HEIGHT = 150, PLOT_FRAMES = 152 };

typedef struct frame_time {
    float total, graft; /* milliseconds */
} frame_time;

typedef struct display {
    SDL_Window *window;
    SDL_Renderer *renderer;
    SDL_Texture *before, *after;
    SDL_Point size;                /* of `before` */
    float divider;                 /* its place across the picture, from 0 to 1 */
    frame_time times[PLOT_FRAMES]; /* the newest last */
} display;

/* On failure, SDL_GetError gives the cause. Either way, close it. */
bool display_open(display *screen);
void display_close(display *screen);

/* The size of small frame whose enlargement fills the picture. */
SDL_Point display_wanted_size(const display *screen);

/* Copies a finished pair of frames, which then stays on show until the next. */
void display_take_frames(display *screen, const pipeline *finished);

void display_move_divider(display *screen, int x);
void display_add_time(display *screen, frame_time spent);

/* Draws everything but does not present it. `active` is NULL while it recovers. */
void display_draw(display *screen, const pipeline *active, journal *events);

#endif
