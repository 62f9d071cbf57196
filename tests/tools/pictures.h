/* Writes image files as cameras and editors do, and reads what the command wrote. */
#ifndef GRAFT_TESTS_TOOLS_PICTURES_H
#define GRAFT_TESTS_TOOLS_PICTURES_H

#include "user.h"

#include <stdio.h>

#include <jpeglib.h>

#define ANY_RGB "1, 3, 'H', 'W'"

enum { PNG_GREY = 0, PNG_RGB = 2, PNG_PALETTE = 3, PNG_GREY_ALPHA = 4, PNG_RGBA = 6 };

typedef struct byte_string {
    const char *data;
    size_t size;
} byte_string;

#define BYTES(literal)                                                                             \
    { literal, sizeof(literal) - 1 }

/* EXIF data that holds only an orientation, given as a string of one byte. */
#define EXIF(orientation) "MM\0*\0\0\0\x08\0\1\x01\x12\0\3\0\0\0\1\0" orientation "\0\0\0\0\0\0"

typedef struct png_file {
    uint32_t width, height;
    int depth, colour_type;
    byte_string rows; /* as the format packs them, without filter bytes */
    bool interlaced;  /* then `rows` holds the passes, with filter bytes */
    byte_string palette, transparency, profile;
    byte_string before[2], after; /* more chunks around the rows: each one's name, then its data */
    int surplus;                  /* zeros that follow the rows */
} png_file;

#define PNG(w, h, bits, type, data)                                                                \
    .width = (w), .height = (h), .depth = (bits), .colour_type = (type), .rows = BYTES(data)

void write_png(const char *path, const png_file *png);

typedef struct jpeg_file {
    int width, height, channels;
    const uint8_t *samples;
    J_COLOR_SPACE stored; /* 0: the usual space for that many channels */
    bool progressive, arithmetic, restarts, no_huffman_tables, no_adobe_marker;
    byte_string markers[2]; /* each one's code, then its data */
    byte_string profile;
} jpeg_file;

/* At the best quality. */
void write_jpeg(const char *path, const jpeg_file *jpeg);

typedef struct webp_file {
    int width, height, frames; /* no frames: a still picture */
    const uint8_t *rgba;
    bool lossy;
    byte_string exif, profile;
} webp_file;

void write_webp(const char *path, const webp_file *webp);

typedef struct picture {
    int width, height, channels, depth;
    uint8_t *samples; /* the caller frees them. Of 16 bits, the high byte comes first */
    char profile[8192];
    size_t profile_size;
    double gamma, red_x; /* PNG's gAMA and part of its cHRM, or 0 */
} picture;

/* PNG, JPEG or WebP, by the name's ending. */
picture read_picture(const char *path);

/* The file must be exactly this. */
void expect_picture(const char *path, int width, int height, int channels, const void *samples);

#endif
