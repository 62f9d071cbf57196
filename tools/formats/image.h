/* Reads and writes PNG, JPEG and WebP files. */
#ifndef GRAFT_TOOLS_IMAGE_H
#define GRAFT_TOOLS_IMAGE_H

#include "sniff.h"

#include <stdio.h>

enum { MAX_CHANNELS = 4, IMAGE_WHITE = UINT16_MAX, IMAGE_MAX_PIXELS = 1 << 27 };
enum { GREY = 1, RGB = 3, RGBA = 4, BYTE_TO_SAMPLE = IMAGE_WHITE / UINT8_MAX };

/* BT.601's weights. */
#define LUMA_RED 0.299F
#define LUMA_GREEN 0.587F
#define LUMA_BLUE 0.114F

/* How a file's samples are to be shown. All zero means sRGB. */
typedef struct colour_space {
    unsigned char *profile; /* ICC */
    size_t profile_size;
    /* The rest is PNG's. */
    double gamma;             /* 0.45455 for a display's 2.2 */
    double chromaticities[8]; /* x and y of white, red, green and blue */
    bool is_srgb;
    int srgb_intent;
    unsigned char code_points[4]; /* cICP, which marks HDR pictures */
} colour_space;

typedef struct image {
    size_t width, height;
    size_t channels;   /* grey, grey and alpha, RGB, or RGBA */
    int depth;         /* the file's bits per sample: 8 or 16 */
    uint16_t *samples; /* interleaved rows, top first, from 0 to IMAGE_WHITE */
    colour_space colour;
} image;

/* Allocates samples for the picture's size, which must be within the limit. */
bool image_allocate(image *picture, graft_error *error);

/* Refuses a size past IMAGE_MAX_PIXELS. */
bool image_check_size(size_t width, size_t height, graft_error *error);

/* Frees the samples and the profile. */
void image_free(image *picture);

/* Reads a file that holds one picture, and turns it upright as its EXIF data asks. Free the picture
 * in any case. Messages do not name the file. */
bool image_decode(const unsigned char *bytes, size_t size, image *picture, graft_error *error);

/* The format must be able to hold a picture of this size and these channels. */
bool image_check_format(file_kind kind, const image *picture, graft_error *error);

/* Gives an encoder each row in turn, as uint8_t or uint16_t by the picture's depth. A row lasts
 * until the next call. NULL makes the encoder fail, with no message. */
typedef struct image_rows {
    const void *(*at)(void *user, size_t y);
    void *user;
} image_rows;

/* The picture's own samples are not looked at. Only PNG holds 16 bits. A failed write shows in the
 * stream's error flag. */
bool image_write(FILE *stream, file_kind kind, const image *picture, const image_rows *rows,
                 graft_error *error);

static inline uint8_t sample_to_byte(uint16_t sample) {
    return (uint8_t)((sample + BYTE_TO_SAMPLE / 2) / BYTE_TO_SAMPLE);
}

/* From 0 to IMAGE_WHITE at either depth. */
static inline uint16_t row_sample(const void *row, int depth, size_t index) {
    return depth == 16 ? ((const uint16_t *)row)[index]
                       : (uint16_t)(((const uint8_t *)row)[index] * BYTE_TO_SAMPLE);
}

static inline void row_set_sample(void *row, int depth, size_t index, uint16_t sample) {
    if (depth == 16)
        ((uint16_t *)row)[index] = sample;
    else
        ((uint8_t *)row)[index] = sample_to_byte(sample);
}

static inline bool channels_have_alpha(size_t channels) {
    return channels % 2 == 0;
}

/* Those of grey or RGB, without alpha. */
static inline size_t colour_channels(size_t channels) {
    return channels >= RGB ? RGB : GREY;
}

#endif
