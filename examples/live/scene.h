#ifndef LIVE_SCENE_H
#define LIVE_SCENE_H

/* Draws the scene as it is at `seconds` into tightly packed RGBA pixels. */
void scene_draw(unsigned char *pixels, int width, int height, float seconds);

#endif
