/* Makes the rows of an output's file from its frame, so that they look like the input's. */
#ifndef GRAFT_TOOLS_PICTURE_ROWS_H
#define GRAFT_TOOLS_PICTURE_ROWS_H

#include "pixels.h"

/* The caller sets the first five members. It must not be moved while open. */
typedef struct picture_rows {
    const rgba_frame *frame;
    const source_image *original;
    image picture; /* as pixels_find_layout gave it; opening sets its channels and colour space */
    /* Returns once the frame has row `y`, or false if it never will. NULL: it has them all.
     * A frame that is waited for may be large, so it loses the rows that have been read. */
    bool (*wait)(void *user, size_t y);
    void *user;
    image_rows rows;
    void *row;
    bool restores;
} picture_rows;

/* Close it in any case. */
bool picture_rows_open(picture_rows *rows, graft_error *error);
void picture_rows_close(const picture_rows *rows);

#endif
