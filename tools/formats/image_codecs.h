/* What image.c asks of each format. */
#ifndef GRAFT_TOOLS_IMAGE_CODECS_H
#define GRAFT_TOOLS_IMAGE_CODECS_H

#include "image.h"

typedef struct decoding {
    const unsigned char *bytes;
    size_t size;
    /* The decoder sets these. */
    image *picture;
    uint32_t orientation; /* EXIF's, or 0 */
    size_t end;           /* where the picture, and what is attached to it, ends */
    graft_error *error;
} decoding;

bool decode_png(decoding *file);
bool decode_jpeg(decoding *file);
bool decode_webp(decoding *file);

bool encode_png(FILE *stream, const image *picture, const image_rows *rows, graft_error *error);
bool encode_jpeg(FILE *stream, const image *picture, const image_rows *rows, graft_error *error);
bool encode_webp(FILE *stream, const image *picture, const image_rows *rows, graft_error *error);

/* These return false. */
bool image_lacks_memory(graft_error *error);
bool image_refuse_animation(uint32_t frames, graft_error *error);

#endif
