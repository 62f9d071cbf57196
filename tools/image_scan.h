/* Walks the chunks of a PNG or JPEG file for what stb_image passes over: damage, sizes that the
 * data cannot fill, and the EXIF orientation. */
#ifndef GRAFT_TOOLS_IMAGE_SCAN_H
#define GRAFT_TOOLS_IMAGE_SCAN_H

#include <graft/graft.h>

enum { UPRIGHT = 1, LAST_ORIENTATION = 8 };

typedef struct image_facts {
    int orientation;
    size_t most_inflated; /* PNG: more bytes than its rows can fill; JPEG: 0 */
} image_facts;

/* `bytes` begins with the signature of one of the two formats. */
bool image_scan(const unsigned char *bytes, size_t size, image_facts *facts, graft_error *error);

/* Joins the compressed data of a PNG file that has passed the scan, and returns its size. */
size_t png_join_data(const unsigned char *bytes, unsigned char *joined);

#endif
