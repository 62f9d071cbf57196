#include "game.h"

#include "scene.h"

#include <stdio.h>

/* Graft's share of a frame. A backend that needs longer gets the picture done over several. */
enum { BUDGET_MICROSECONDS = 12000 };

static double milliseconds(void) {
    return 1000.0 * (double)SDL_GetPerformanceCounter() / (double)SDL_GetPerformanceFrequency();
}

bool game_open(game *self, const char *graph_path, graft_error *error) {
    *self = (game){0};
    if (SDL_Init(SDL_INIT_VIDEO) != 0 || !display_open(&self->screen)) {
        snprintf(error->message, sizeof error->message, "cannot open a window: %s", SDL_GetError());
        return false;
    }
    SDL_Point size = display_wanted_size(&self->screen);
    settings first = {.width = size.x, .height = size.y};
    self->upscaler = upscaler_create(graph_path, first, &self->events, error);
    return self->upscaler;
}

void game_close(game *self) {
    upscaler_destroy(self->upscaler);
    display_close(&self->screen);
    SDL_Quit();
}

/* Whether the key means anything. */
static bool apply_key(settings *wanted, SDL_Keycode key) {
    switch (key) {
    case SDLK_b:
        wanted->skipped++;
        return true;
    case SDLK_d:
        wanted->deny_transposed = !wanted->deny_transposed;
        return true;
    case SDLK_f:
        wanted->inject_failure = true;
        return true;
    case SDLK_r:
        wanted->reload = true;
        return true;
    default:
        return false;
    }
}

static bool handle_input(game *self) {
    settings *wanted = upscaler_wanted(self->upscaler);
    for (SDL_Event event; SDL_PollEvent(&event);) {
        bool pressed = event.type == SDL_KEYDOWN && !event.key.repeat;
        if (event.type == SDL_QUIT || (pressed && event.key.keysym.sym == SDLK_ESCAPE))
            return false;
        if (pressed && apply_key(wanted, event.key.keysym.sym))
            upscaler_request(self->upscaler);
        if (event.type == SDL_MOUSEMOTION && (event.motion.state & SDL_BUTTON_LMASK))
            display_move_divider(&self->screen, event.motion.x);
    }
    SDL_Point size = display_wanted_size(&self->screen);
    if (size.x != wanted->width || size.y != wanted->height) {
        wanted->width = size.x;
        wanted->height = size.y;
        upscaler_request(self->upscaler);
    }
    return true;
}

bool game_frame(game *self) {
    double start = milliseconds();
    if (!handle_input(self))
        return false;

    pipeline *active = upscaler_begin_frame(self->upscaler);
    if (active && !active->running)
        scene_draw(active->small, active->made_for.width, active->made_for.height,
                   (float)SDL_GetTicks() / 1000);
    double before_graft = milliseconds();
    self->finished = active && pipeline_advance(active, BUDGET_MICROSECONDS) ? active : NULL;
    double in_graft = milliseconds() - before_graft;

    if (self->finished)
        display_take_frames(&self->screen, self->finished);
    display_draw(&self->screen, active, &self->events);
    SDL_RenderPresent(self->screen.renderer);
    display_add_time(&self->screen, (frame_time){(float)(milliseconds() - start), (float)in_graft});
    return true;
}
