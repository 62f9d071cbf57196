/* YUV4MPEG2 video, which is a line of text and then raw frames. Messages do not name the file. */
#ifndef GRAFT_TOOLS_Y4M_H
#define GRAFT_TOOLS_Y4M_H

#include "image.h"

enum { Y4M_LONGEST_TAGS = 512 };

typedef struct y4m_format {
    size_t width, height;
    size_t chroma_width, chroma_height; /* the pixels that share a sample of colour; 0: grey */
    int bits;
    bool full_range;
    char colour[16];             /* the header's C, such as "420jpeg" */
    char tags[Y4M_LONGEST_TAGS]; /* the rest, such as the frame rate, each after a space */
} y4m_format;

bool y4m_read_header(FILE *stream, y4m_format *format, graft_error *error);

/* Gives grey or RGB. Free the picture in any case. */
bool y4m_read_frame(FILE *stream, const y4m_format *format, image *picture, graft_error *error);

/* The format for such pictures, when they were made from `source`, which may be all zero. */
y4m_format y4m_format_for(const image *picture, const y4m_format *source);

/* A failed write shows in the stream's error flag. Alpha is left out. */
void y4m_write_header(FILE *stream, const y4m_format *format);
bool y4m_write_frame(FILE *stream, const y4m_format *format, const image *picture,
                     const image_rows *rows, graft_error *error);

#endif
