#include "picture_rows.h"

#include "../common/system.h"
#include "../formats/image_alpha.h"
#include "../formats/image_codecs.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { ALPHA = 3, ROWS_PER_RELEASE = 128 };

static const uint8_t *frame_row(const picture_rows *rows, size_t y) {
    const rgba_frame *frame = rows->frame;
    return !rows->wait || rows->wait(rows->user, y)
               ? (uint8_t *)frame->pixels + y * (frame_bytes(frame) / frame->layout.height)
               : NULL;
}

static bool is_colourless(const picture_rows *rows) {
    int depth = rows->frame->depth;
    for (size_t y = 0; y < rows->picture.height; y++) {
        const void *row = frame_row(rows, y);
        for (size_t at = 0; row && at < rows->picture.width * RGBA; at += RGBA) {
            uint16_t red = row_sample(row, depth, at);
            if (red != row_sample(row, depth, at + 1) || red != row_sample(row, depth, at + 2))
                return false;
        }
    }
    return true;
}

/* Undoes the bleeding of colours. Textures may keep data under zero alpha. */
static void restore_hidden_colour(const picture_rows *rows, size_t pixel, uint16_t *colour) {
    const image *source = &rows->original->picture;
    const uint16_t *own = source->samples + pixel * source->channels;
    for (size_t channel = 0; channel < RGB; channel++)
        colour[channel] = own[source->channels < RGB ? 0 : channel];
    if (rows->frame->layout.channels == GREY)
        colour[0] = (uint16_t)lroundf(LUMA_RED * (float)colour[0] + LUMA_GREEN * (float)colour[1] +
                                      LUMA_BLUE * (float)colour[2]);
}

static void make_pixel(const picture_rows *rows, const void *from, size_t x, size_t y) {
    const image *picture = &rows->picture, *source = &rows->original->picture;
    int depth = picture->depth;
    size_t colours = colour_channels(picture->channels), pixel = y * picture->width + x;
    uint16_t samples[RGBA];
    for (size_t channel = 0; channel < RGBA; channel++)
        samples[channel] = row_sample(from, depth, x * RGBA + channel);
    if (picture->channels > colours && rows->frame->layout.channels != RGBA)
        samples[ALPHA] = (uint16_t)lround(IMAGE_WHITE * image_resized_alpha(source, picture, x, y));
    if (rows->restores && !samples[ALPHA] && !image_alpha(source, pixel))
        restore_hidden_colour(rows, pixel, samples);
    samples[colours] = samples[ALPHA];
    for (size_t channel = 0; channel < picture->channels; channel++)
        row_set_sample(rows->row, depth, x * picture->channels + channel, samples[channel]);
}

static const void *make_row(void *user, size_t y) {
    const picture_rows *rows = user;
    const uint8_t *from = frame_row(rows, y);
    uint8_t *to = rows->row;
    size_t width = rows->picture.width, channels = rows->picture.channels;
    if (!from)
        return NULL;
    if (rows->wait && y % ROWS_PER_RELEASE == 0)
        system_has_used(rows->frame->pixels, (size_t)(from - (uint8_t *)rows->frame->pixels));
    if (rows->picture.depth == 8 && !channels_have_alpha(channels)) {
        for (size_t x = 0; x < width; x++) /* each pixel covers the surplus of the one before */
            memcpy(to + x * channels, from + x * RGBA, RGBA);
    } else {
        for (size_t x = 0; x < width; x++)
            make_pixel(rows, from, x, y);
    }
    return to;
}

bool picture_rows_open(picture_rows *rows, graft_error *error) {
    image *picture = &rows->picture;
    const image *source = &rows->original->picture;
    rows->restores =
        source->samples && source->width == picture->width && source->height == picture->height &&
        colour_channels(picture->channels) == colour_channels(rows->original->layout.channels);
    if (source->width && source->channels < RGB && picture->channels >= RGB && is_colourless(rows))
        picture->channels -= RGB - GREY;
    picture->colour = source->colour;
    rows->rows = (image_rows){make_row, rows};
    rows->row = calloc(picture->width * RGBA, sizeof(uint16_t));
    return rows->row || image_lacks_memory(error);
}

void picture_rows_close(const picture_rows *rows) {
    free(rows->row);
}
