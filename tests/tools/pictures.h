/* Writes the forms of image file that stb_image_write cannot, and reads what the command wrote. */
#ifndef GRAFT_TESTS_TOOLS_PICTURES_H
#define GRAFT_TESTS_TOOLS_PICTURES_H

#include "user.h"

enum { PNG_GREY = 0, PNG_RGB = 2, PNG_PALETTE = 3, PNG_GREY_ALPHA = 4, PNG_RGBA = 6 };

typedef struct byte_string {
    const char *data;
    size_t size;
} byte_string;

#define BYTES(literal)                                                                             \
    { literal, sizeof(literal) - 1 }

typedef struct png_file {
    uint32_t width, height;
    int depth, colour_type;
    byte_string rows; /* as the format packs them, without filter bytes */
    byte_string palette, transparency, exif;
    int surplus; /* zeros that follow the rows, which are then compressed */
} png_file;

void write_png(const char *path, const png_file *png);

/* 8-bit RGB at the best quality. `exif` may be empty. */
void write_jpeg(const char *path, int width, int height, const uint8_t *rgb, byte_string exif);

typedef struct picture {
    int width, height, channels;
    uint8_t *samples; /* the caller frees them */
} picture;

picture read_picture(const char *path);

/* The file must be exactly this. */
void expect_picture(const char *path, int width, int height, int channels, const void *samples);

#endif
