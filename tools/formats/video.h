/* Reads the frames of a stream that ffmpeg can pipe: Y4M, or PNG files one after another. Messages
 * do not name the file. */
#ifndef GRAFT_TOOLS_VIDEO_H
#define GRAFT_TOOLS_VIDEO_H

#include "y4m.h"

typedef struct video_reader {
    FILE *stream;
    file_kind kind;    /* KIND_Y4M or KIND_PNG */
    y4m_format format; /* all zero for PNG */
} video_reader;

/* The stream stays the caller's. */
bool video_open(video_reader *video, FILE *stream, graft_error *error);

/* Waits for the next frame to begin. False at the end of the stream, or if reading it fails. */
bool video_has_frame(const video_reader *video);

/* Free the picture in any case. */
bool video_read(const video_reader *video, image *picture, graft_error *error);

#endif
