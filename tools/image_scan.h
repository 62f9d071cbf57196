/* Walks the chunks of a PNG or JPEG file for what stb_image passes over: damage, sizes that the
 * data cannot fill, and the EXIF orientation. */
#ifndef GRAFT_TOOLS_IMAGE_SCAN_H
#define GRAFT_TOOLS_IMAGE_SCAN_H

#include <graft/graft.h>

enum { UPRIGHT = 1, LAST_ORIENTATION = 8 };

/* `bytes` begins with the signature of one of the two formats. */
bool image_scan(const unsigned char *bytes, size_t size, int *orientation, graft_error *error);

#endif
