/* Reads PNG and JPEG files, and writes PNG. */
#ifndef GRAFT_TOOLS_IMAGE_H
#define GRAFT_TOOLS_IMAGE_H

#include <graft/graft.h>
#include <stdio.h>

enum { MAX_CHANNELS = 4, IMAGE_WHITE = UINT16_MAX, IMAGE_MAX_PIXELS = 1 << 27 };

typedef struct image {
    size_t width, height;
    size_t channels;   /* grey, grey and alpha, RGB, or RGBA */
    uint16_t *samples; /* interleaved rows, top first, from 0 to IMAGE_WHITE */
} image;

/* Turns the picture upright as its EXIF data asks. Messages do not name the file. */
bool image_decode(const unsigned char *bytes, size_t size, image *picture, graft_error *error);
void image_free(image *picture);

/* Writes interleaved 8-bit samples. A failed write shows in the stream's error flag. */
bool image_write_png(FILE *stream, const uint8_t *samples, size_t width, size_t height,
                     size_t channels, graft_error *error);

static inline bool channels_have_alpha(size_t channels) {
    return channels % 2 == 0;
}

#endif
