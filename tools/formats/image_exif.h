/* Reads EXIF data with libexif. What is damaged counts as absent, as it does in viewers. */
#ifndef GRAFT_TOOLS_IMAGE_EXIF_H
#define GRAFT_TOOLS_IMAGE_EXIF_H

#include <stddef.h>
#include <stdint.h>

/* What comes before EXIF data in a JPEG file, and in some WebP files. */
#define EXIF_PREFIX "Exif\0"

/* 0 if there is none. The data may begin with EXIF_PREFIX. */
uint32_t exif_orientation(const unsigned char *data, size_t size);

/* The bytes of the previews, gain maps and other views that a JPEG file's multi-picture (MPF)
 * index lists after the picture itself. */
size_t exif_attached_bytes(const unsigned char *index, size_t size);

#endif
