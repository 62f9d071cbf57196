/* Any bytes are either refused with a message, or read as frames that can be written as Y4M and
 * read again. */
#define _POSIX_C_SOURCE 200809L
#include "../../tools/formats/video.h"
#include "fuzz.h"

#include <stdlib.h>

static const void *own_row(void *user, size_t y) {
    const image *picture = user;
    return picture->samples + y * picture->width * picture->channels;
}

static void check_round_trip(const image *picture, const y4m_format *source) {
    char *bytes = NULL;
    size_t size = 0;
    graft_error error;
    FILE *stream = open_memstream(&bytes, &size);
    if (!stream)
        abort();
    y4m_format format = y4m_format_for(picture, source);
    image wide = *picture;
    wide.depth = 16;
    y4m_write_header(stream, &format);
    if (!y4m_write_frame(stream, &format, &wide, &(image_rows){own_row, &wide}, &error))
        abort();
    fclose(stream);
    video_reader video;
    image again;
    if (!(stream = fmemopen(bytes, size, "rb")) || !video_open(&video, stream, &error) ||
        !video_read(&video, &again, &error) || video_has_frame(&video) ||
        again.width != picture->width || again.height != picture->height)
        abort();
    image_free(&again);
    fclose(stream);
    free(bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    FILE *stream = size ? fmemopen((void *)data, size, "rb") : NULL;
    if (!stream)
        return 0;
    video_reader video;
    graft_error error;
    error.message[0] = '\0';
    bool good = video_open(&video, stream, &error);
    while (good && video_has_frame(&video)) {
        image picture;
        good = video_read(&video, &picture, &error);
        if (good && picture.width * picture.height <= size)
            check_round_trip(&picture, &video.format);
        image_free(&picture);
    }
    if (!good && !error.message[0])
        abort();
    fclose(stream);
    return 0;
}
