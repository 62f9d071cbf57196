/* A flight towards a city at sunset. Edges are smoothed over one pixel, as in the photos that the
 * upscaler learned from. Lengths are in heights of the frame, from the middle of the horizon. */
#include "scene.h"

#include <math.h>
#include <stdint.h>

#define HORIZON 0.66F /* from the top */
#define SUN_HEIGHT 0.31F
#define SUN_RADIUS 0.25F
#define SUN_RAYS 28.0F
#define STOREY 0.022F

typedef struct colour {
    float red, green, blue;
} colour;

typedef struct view {
    float pixel; /* its length */
    float seconds;
} view;

static float saturate(float value) {
    return value < 0 ? 0 : value > 1 ? 1 : value;
}

static colour mix(colour from, colour to, float amount) {
    amount = saturate(amount);
    return (colour){from.red + (to.red - from.red) * amount,
                    from.green + (to.green - from.green) * amount,
                    from.blue + (to.blue - from.blue) * amount};
}

/* How much of a pixel of that length is covered by a shape whose edge is `depth` behind it. */
static float coverage(float depth, float pixel) {
    return saturate(0.5F + depth / pixel);
}

/* The same for stripes that begin at each whole number and have the width `duty`. */
static float stripes(float position, float duty, float pixel) {
    float ends[] = {position - pixel / 2, position + pixel / 2};
    for (int i = 0; i < 2; i++) {
        float whole = floorf(ends[i]);
        ends[i] = whole * duty + (ends[i] - whole < duty ? ends[i] - whole : duty);
    }
    return (ends[1] - ends[0]) / pixel;
}

/* A number in 0..1 that depends on the cell alone. */
static float chance(float x, float y) {
    uint32_t bits = (uint32_t)(int32_t)floorf(x) * 0x9E3779B1U + (uint32_t)(int32_t)floorf(y);
    bits = (bits ^ bits >> 15) * 0x85EBCA6BU;
    bits = (bits ^ bits >> 13) * 0xC2B2AE35U;
    return (float)(bits >> 16) / UINT16_MAX;
}

static colour sky(const view *at, float x, float y) {
    colour seen = mix((colour){238, 96, 112}, (colour){24, 18, 66}, y / 0.6F);
    float above = y - SUN_HEIGHT;
    float radius = sqrtf(x * x + above * above) + 1e-6F;
    if (radius > SUN_RADIUS + at->pixel)
        return seen;
    float per_radian = SUN_RAYS / 6.2831853F;
    float ray = atan2f(above, x) * per_radian + at->seconds / 2;
    colour sun = mix((colour){255, 226, 120}, (colour){226, 74, 84},
                     stripes(ray, 0.5F, at->pixel * per_radian / radius));
    return mix(seen, sun, coverage(SUN_RADIUS - radius, at->pixel));
}

/* One row of towers in front of `behind`; nearer ones are wider, darker and faster. */
static colour towers(const view *at, float x, float y, int windows, float tallest, colour wall,
                     colour behind) {
    float width = (float)windows * STOREY;
    float along = (x + at->seconds * width / 4) / width;
    float roof = tallest * (0.25F + 0.75F * chance(along, (float)windows));
    if (y > roof + at->pixel)
        return behind;
    float column = along * (float)windows;
    float storey = y / STOREY;
    float pane = at->pixel / STOREY;
    if (chance(column, storey) > 0.55F && y < roof - STOREY / 2)
        wall = mix(wall, (colour){255, 214, 140},
                   stripes(column - 0.25F, 0.45F, pane) * stripes(storey - 0.25F, 0.5F, pane));
    float inside = stripes(along - 0.05F, 0.9F, at->pixel / width);
    return mix(behind, wall, inside * coverage(roof - y, at->pixel));
}

static colour ground(const view *at, float x, float below) {
    const float line = 0.07F;
    float distance = 1 / (below + 0.06F);
    float across = stripes(x * distance * 1.6F + at->seconds / 3, line,
                           at->pixel * distance * 1.6F * (1 + fabsf(x) * distance / 2));
    float ahead =
        stripes(distance * 1.4F + at->seconds * 1.5F, line, at->pixel * distance * distance * 1.4F);
    colour base = mix((colour){74, 28, 92}, (colour){12, 10, 34}, below * 5);
    return mix(base, (colour){84, 228, 240}, across + ahead);
}

static colour shade(const view *at, float x, float y) {
    if (y < 0)
        return ground(at, x, -y);
    colour far = towers(at, x, y, 3, 0.25F, (colour){96, 46, 108}, sky(at, x, y));
    return towers(at, x, y, 5, 0.16F, (colour){26, 18, 54}, far);
}

void scene_draw(unsigned char *pixels, int width, int height, float seconds) {
    view at = {1 / (float)height, seconds};
    for (int row = 0; row < height; row++) {
        for (int column = 0; column < width; column++, pixels += 4) {
            colour seen = shade(&at, ((float)column - (float)width / 2) * at.pixel,
                                HORIZON - (float)row * at.pixel);
            pixels[0] = (unsigned char)seen.red;
            pixels[1] = (unsigned char)seen.green;
            pixels[2] = (unsigned char)seen.blue;
            pixels[3] = UINT8_MAX;
        }
    }
}
