/* The game loop: input, the scene, the upscaler and the window. */
#ifndef LIVE_GAME_H
#define LIVE_GAME_H

#include "display.h"

typedef struct game {
    journal events;
    display screen;
    upscaler *upscaler;
    const pipeline *finished; /* the one that finished a picture in the last frame, or NULL */
} game;

/* On failure `error` has the cause. Either way, close it. */
bool game_open(game *self, const char *graph_path, graft_error *error);
void game_close(game *self);

/* Does one frame. False when the user has asked to quit. */
bool game_frame(game *self);

#endif
