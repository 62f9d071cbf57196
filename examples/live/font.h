#ifndef LIVE_FONT_H
#define LIVE_FONT_H

#include <SDL.h>

enum { GLYPH_WIDTH = 7, GLYPH_HEIGHT = 13 };

/* Draws one line of ASCII in the renderer's colour, from its top left corner. */
void font_draw(SDL_Renderer *renderer, int x, int y, const char *text);

#endif
