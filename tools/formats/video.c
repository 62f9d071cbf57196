#include "video.h"

#include "../common/text.h"
#include "image_codecs.h"

#include <stdlib.h>
#include <string.h>

enum { PNG_FIRST_BYTE = 0x89, SIGNATURE_BYTES = 8, CHUNK_HEAD = 8, CHUNK_CRC = 4 };
enum { LARGEST_PNG = 1 << 30 };

static int peek(FILE *stream) {
    return ungetc(getc(stream), stream);
}

bool video_open(video_reader *video, FILE *stream, graft_error *error) {
    int first = peek(stream);
    *video = (video_reader){stream, .kind = first == 'Y' ? KIND_Y4M : KIND_PNG};
    if (first == 'Y')
        return y4m_read_header(stream, &video->format, error);
    if (first == PNG_FIRST_BYTE)
        return true;
    unsigned char start[SNIFF_BYTES];
    file_type type = sniff(start, fread(start, 1, sizeof start, stream));
    type.advice = "give ffmpeg '-f yuv4mpegpipe' or '-f image2pipe -c:v png'";
    return sniff_refuse(&type, "a Y4M or PNG stream", error);
}

bool video_has_frame(const video_reader *video) {
    return peek(video->stream) != EOF;
}

typedef struct png_bytes {
    unsigned char *bytes;
    size_t size, capacity;
} png_bytes;

static bool read_more(FILE *stream, png_bytes *file, uint64_t count, graft_error *error) {
    if (file->size + count > LARGEST_PNG)
        return error_set(error, "the PNG file is damaged, or past the limit of 1 GiB");
    size_t end = file->size + (size_t)count;
    if (end > file->capacity) {
        file->capacity = end + file->capacity / 2;
        unsigned char *larger = realloc(file->bytes, file->capacity);
        if (!larger)
            return image_lacks_memory(error);
        file->bytes = larger;
    }
    file->size += fread(file->bytes + file->size, 1, (size_t)count, stream);
    return file->size == end || error_set(error, "the PNG file is truncated");
}

/* Reads no further than its last chunk, so that a live stream is not held up. */
static bool read_png(FILE *stream, png_bytes *file, graft_error *error) {
    if (!read_more(stream, file, SIGNATURE_BYTES, error))
        return false;
    file_type type = sniff(file->bytes, file->size);
    if (type.kind != KIND_PNG)
        return sniff_refuse(&type, "a PNG image", error);
    for (bool is_last = false; !is_last;) {
        if (!read_more(stream, file, CHUNK_HEAD, error))
            return false;
        const unsigned char *head = file->bytes + file->size - CHUNK_HEAD;
        uint64_t length = (uint32_t)head[0] << 24 | head[1] << 16 | head[2] << 8 | head[3];
        is_last = memcmp(head + 4, "IEND", 4) == 0;
        if (!read_more(stream, file, length + CHUNK_CRC, error))
            return false;
    }
    return true;
}

bool video_read(const video_reader *video, image *picture, graft_error *error) {
    if (video->kind == KIND_Y4M)
        return y4m_read_frame(video->stream, &video->format, picture, error);
    *picture = (image){0};
    png_bytes file = {0};
    bool done = read_png(video->stream, &file, error) &&
                image_decode(file.bytes, file.size, picture, error);
    free(file.bytes);
    return done;
}
